import io
import json
import sys
from types import SimpleNamespace

import psutil
import pytest

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cli import main
from tests.suite.cli.commands import TINY, linux_only


@pytest.mark.parametrize(("flags", "edges"), [([], 5), (["--undirected"], 8)])
def test_counts_and_memory(gnn_bench, signed_csv, flags, edges):
    status, out, _ = gnn_bench("info", signed_csv, "--json", *flags)
    facts = json.loads(out)
    assert (status, facts["nodes"], facts["edges"]) == (0, 4, edges)
    assert facts["density"] == pytest.approx(edges / 12)
    assert {"article", "dense", "edge_list", "pyg"} <= set(facts["predicted_bytes"])


def test_the_layers_that_the_figures_assume(gnn_bench, signed_csv):
    out = gnn_bench("info", signed_csv).out
    assert "GCN from 64 features to 64\n" in out and "GAT from 64 features to 8 heads of 8" in out
    out = gnn_bench("info", signed_csv, "--model", "gat", "--heads", 1, "--in-channels", 5).out
    assert "GAT from 5 features to 1 head of 8" in out and "GCN" not in out


@pytest.mark.parametrize("model", MODELS)
def test_each_model(gnn_bench, model):
    facts = json.loads(gnn_bench("info", TINY, "--model", model, "--json").out)
    assert [layer["model"] for layer in facts["layers"]] == [model]
    assert list(facts["predicted_bytes"]["edge_list"]) == [
        f"{model} inference",
        f"{model} training",
    ]


def test_what_fits_is_marked(gnn_bench, monkeypatch):
    """The dense matrix alone takes 1.5 GiB."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**30))
    graph = "uniform-n20000-e80000"
    facts = json.loads(gnn_bench("info", graph, "--json").out)
    assert facts["free_bytes"] == 2**30
    assert all(facts["fits"]["edge_list"].values()) and not any(facts["fits"]["dense"].values())
    rows = {line.split()[0]: line for line in gnn_bench("info", graph).out.splitlines() if line}
    assert (rows["dense"].count("TOO LARGE"), rows["edge_list"].count("fits")) == (4, 4)


def test_the_format_flag(gnn_bench, refusal, tmp_path):
    (tmp_path / "lists.csv").write_text("a;b\nb;c;d\nc;a;d\n")
    assert "--format" in refusal("info", "lists.csv")
    facts = json.loads(gnn_bench("info", "lists.csv", "--format", "adjacency_list", "--json").out)
    assert (facts["nodes"], facts["edges"]) == (4, 5)


@pytest.mark.parametrize(("flag", "nodes"), [("--bipartite", 4), ("--no-bipartite", 2)])
def test_a_table_of_two_kinds(gnn_bench, refusal, tmp_path, flag, nodes):
    (tmp_path / "plays.csv").write_text("user,song\n1,2\n2,1\n")
    assert flag in refusal("info", "plays.csv")
    assert json.loads(gnn_bench("info", "plays.csv", flag, "--json").out)["nodes"] == nodes


def test_run_says_how_it_read_a_file_and_keeps_the_flag_for_resume(
    gnn_bench, monkeypatch, tmp_path
):
    def stop(*_, arguments, **__):
        raise ValueError(f"stopped with {arguments}")

    monkeypatch.setattr("gnn_impls.suite.runner.run.run_plan", stop)
    (tmp_path / "plays.csv").write_text("user,song\n1,2\n2,1\n")
    first, *_, last = gnn_bench("run", "--graph", "plays.csv", "--no-bipartite").err.splitlines()
    assert first.startswith("plays.csv: ") and "one set of nodes (--bipartite)" in first
    assert "'bipartite': False" in last


@pytest.mark.parametrize(("flag", "value"), [("--model", "nope"), ("--heads", "99999")])
def test_a_wrong_layer_is_refused_before_the_file_is_read(refusal, flag, value):
    assert value in refusal("info", "missing.csv", flag, value)


def test_the_text_warns_of_a_negative_degree_until_weights_are_ignored(gnn_bench, signed_csv):
    assert "node cy" in gnn_bench("info", signed_csv).out
    status, out, _ = gnn_bench("info", signed_csv, "--ignore-weights")
    assert status == 0 and "predicted memory" in out and "node cy" not in out


@pytest.mark.parametrize(
    ("encoding", "name", "shown"),
    [
        ("cp1252", "東.csv", rb"\u6771.csv"),
        pytest.param("utf-8", "caf\udce9.csv", rb"caf\udce9.csv", marks=linux_only),
    ],
    ids=["cp1252", "a Latin-1 name"],
)
def test_what_stdout_cannot_encode_is_escaped(monkeypatch, signed_csv, encoding, name, shown):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    assert main(["info", str(signed_csv.rename(signed_csv.with_name(name)))]) == 0
    assert shown in stdout.buffer.getvalue()
