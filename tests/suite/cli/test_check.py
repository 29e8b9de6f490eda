import json
import shlex
import shutil

import pytest

from tests.suite.cli.commands import EXAMPLE, FAULTY, LAYERS

CHECK = ["check", "--device", "cpu"]


@pytest.mark.slow
def test_the_example_plugin_passes(gnn_bench):
    status, out, _ = gnn_bench(*CHECK, "--plugin", EXAMPLE, "--backend", "segment")
    assert status == 0, out
    assert out.splitlines()[-1].startswith("segment") and out.endswith(" ok\n")
    assert "cases: it has no pair attention" in out and "it takes no edge features" in out


@pytest.mark.slow
def test_a_wrong_plugin_gets_a_small_graph_and_a_command_that_repeats_it(gnn_bench, tmp_path):
    plugin = shutil.copy(FAULTY, tmp_path / "it's mine.py")
    status, out, _ = gnn_bench(*CHECK, "--plugin", plugin, "--backend", "transposed")
    assert status == 1
    program, *arguments = shlex.split(out.partition("  repeat ")[2])
    assert program == "gnn-bench"

    status, again, _ = gnn_bench(*arguments, "--json")
    failure = json.loads(again)["results"][0]["failure"]
    assert status == 1
    assert failure["nodes"] <= 4 and failure["error"] > failure["tolerance"]
    assert f"differs  {failure['tensor']}" in out
    assert ", ".join(f"{source}->{target}" for source, target in failure["edges"]) in out


def test_plugins_that_print_or_raise_leave_one_json_document(gnn_bench):
    status, out, _ = gnn_bench(*CHECK, "--plugin", FAULTY, "--backend", "raises,chatty", "--json")
    raises, chatty = json.loads(out)["results"]
    assert (status, chatty["status"]) == (1, "ok")
    assert "the kernel gave up" in json.dumps(raises["failure"])


def test_checking_nothing_is_no_success(refusal):
    message = refusal(*CHECK, "--plugin", FAULTY, "--backend", "chatty", "--model", "gat")
    assert "no GAT aggregation" in message


def test_a_users_layers(gnn_bench, refusal):
    status, out, _ = gnn_bench("check", "--layer", f"{LAYERS}:SpmmGCN", "--graph-as", "dense")
    assert status == 0 and out.startswith("SpmmGCN is a correct GCN") and "a dense matrix" in out
    status, out, _ = gnn_bench(
        "check", "--layer", f"{LAYERS}:HalvesGAT(flaw='transposed')", "--json"
    )
    (entry,) = json.loads(out)["layers"]
    assert (status, entry["passed"]) == (1, False) and "softmax" in entry["mistakes"][0]
    assert "--backend does not apply" in refusal("check", "--layer", "a.py:A", "--backend", "csr")
    assert "not a Python file" in refusal("check", "--layer", "missing.py:A")


def test_a_layer_that_is_built_with_its_graph(gnn_bench, refusal):
    layer = f"{LAYERS.with_name('planted_layers.py')}:OneGraphGCN"
    status, out, _ = gnn_bench("check", "--layer", f"{layer}(16, 8, adj)")
    assert status == 0 and out.startswith("OneGraphGCN is a correct GCN.")
    assert refusal("check", "--layer", layer).strip().endswith("OneGraphGCN(inputs, outputs, adj)'")
