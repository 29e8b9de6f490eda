import json
import os
import sys
from contextlib import nullcontext

import pytest
import torch
from torch_geometric.data import Data

import gnn_impls
from tests.suite.cli.commands import EXAMPLE, LAYERS, TINY, json_from_process, linux_only

EDGES = torch.tensor([[0, 1, 2], [1, 2, 0]])


@pytest.mark.usefixtures("any_load")
def test_a_signed_graph_and_the_example_plugin(gnn_bench, signed_csv, tmp_path):
    flags = ["--mode", "inference", "--device", "cpu", "--threads", 1, "--heads", 2]
    status, out, err = gnn_bench(
        "compare", signed_csv, *flags, "--plugin", EXAMPLE, "--backend", "segment,pyg"
    )
    assert status == 0
    assert "4 nodes, 5 edges" in err
    gcn, gat = ([x for x in out.splitlines() if x.startswith(f"{m} ")] for m in ("gcn", "gat"))
    assert len(gcn) == len(gat) == 2
    for line in gcn:
        assert "unavailable" in line and "node cy" in line and "--ignore-weights" in line
    assert all(line.endswith(("ok", "ok, noisy")) for line in gat)
    assert "Your plug-in segment ran as GAT 64→2 heads of 8. In inference, it" in out
    assert "layer = GATConv(64, 8, heads=2" in out.splitlines()[-1]
    (folder,) = (tmp_path / "results" / "runs").iterdir()
    for name in ("results.csv", "report.md", "report.html"):
        assert "segment" in (folder / name).read_text()


@pytest.mark.usefixtures("any_load")
def test_layers_from_a_file_race_at_their_own_widths(gnn_bench, tmp_path):
    layers = [f"--layer={LAYERS}:GuideGCN", f"--layer={LAYERS}:HalvesGAT(7, 3, 'transposed')"]
    flags = ["--mode", "inference", "--device", "cpu", "--backend", "coo", "--json"]
    status, out, _ = gnn_bench("compare", TINY, *layers, *flags, "--out", tmp_path / "o")
    document = json.loads(out)
    assert status == 1
    assert {(c["backend"], c["in_channels"]): c["status"] for c in document["results"]} == {
        **{("coo", 5): "ok", ("GuideGCN", 5): "ok"},
        **{("coo", 7): "ok", ("HalvesGAT", 7): "mismatch"},
    }
    right, wrong = document["verdict"][:2]
    assert right.startswith("Your layer GuideGCN ran as GCN 5→8")
    assert (
        "gave wrong numbers" in wrong and "softmax runs over the edges that a node sends" in wrong
    )
    assert document["advice"][1]["code"][:2] == [
        "ours = gnn_impls.GATConv(7, 3, bias=False, backend='coo')",
        "gnn_impls.check(layer).copy_weights(ours)",
    ]
    assert "Your layer GuideGCN" in (tmp_path / "o" / "report.html").read_text()


@pytest.mark.slow
def test_from_python_on_a_path_and_a_busy_machine(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gnn_impls.suite.store.schema.ENOUGH_CPU", 9)
    (path := tmp_path / "edges.csv").write_text("a,b\nb,c\nc,d\n")
    with pytest.warns(UserWarning, match="busy") if sys.platform == "linux" else nullcontext():
        results = gnn_impls.compare(path, backends=["coo", "pyg"], models="gcn", modes="inference")
    assert "edges.csv: 4 nodes, 3 edges" in capsys.readouterr().err
    assert list(results.columns[:5]) == ["model", "mode", "backend", "seconds", "speedup"]
    coo, pyg = results.itertuples()
    assert (coo.speedup, pyg.speedup) == (pytest.approx(pyg.ratio / coo.ratio), 1)


@pytest.mark.slow
def test_from_python_on_a_data_object(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # The plug-in imports a module that only this process's import path leads to.
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    plugin = tmp_path / "mine.py"
    plugin.write_text("import segment_backend\nclass Mine(segment_backend.Segment): name = 'mine'")
    data = Data(edge_index=EDGES, edge_weight=torch.tensor([1.0, 2.0, 3.0]), num_nodes=5)
    results = gnn_impls.compare(
        data, backends="mine", models="gcn", modes="training", device="cpu", plugins=plugin
    )
    (cell,) = results.itertuples()
    assert (cell.backend, cell.status, cell.checked) == ("mine", "ok", "full")
    assert (cell.nodes, cell.edges) == (5, 3)
    assert not (tmp_path / "results").exists() and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        (EDGES, {"heads": 0}, "heads"),
        (EDGES, {"heads": 1025}, "heads .* at most 1,024"),
        (EDGES, {"in_channels": 10**9}, "in_channels .* at most 65,536"),
        (EDGES, {"heads": 512, "out_channels": 512}, "heads times out_channels"),
        (EDGES, {"threads": 10**5}, "threads .* at most"),
        (EDGES, {"threads": 0}, "threads"),
        (EDGES, {"models": "chebyshev"}, "not a known model"),
        (EDGES, {"max_seconds": 0}, "max_seconds"),
        (EDGES, {"max_seconds": "2"}, "max_seconds"),
        (EDGES, {"backends": "nope"}, "nope"),
        (EDGES.float(), {}, "edge_index"),
        ("edges.csv", {}, "no such file"),
        (Data(num_nodes=3), {}, "edge_index"),
        (Data(edge_index=EDGES[:, :0], num_nodes=0), {}, "no nodes"),
    ],
)
def test_bad_input_from_python(graph, options, cause):
    with pytest.raises(ValueError, match=cause):
        gnn_impls.compare(graph, **options)


def test_a_back_end_that_workers_cannot_load_is_refused():
    gnn_impls.register_backend(type("Local", (gnn_impls.Backend,), {"name": "local"}))
    with pytest.raises(ValueError, match="only in this process"):
        gnn_impls.compare(EDGES, backends=["local"])


@pytest.mark.parametrize("flag", ["--threads", "--heads", "--in-channels", "--out-channels"])
def test_a_senseless_count_is_refused_before_the_graph_is_read(refusal, flag):
    assert "at most" in refusal("compare", "no such file.csv", flag, 10**6)


@linux_only
def test_without_llvmlite_on_a_latin_1_name_the_leanest_peer_is_timed_past_the_limit(
    tmp_path, monkeypatch
):
    (tmp_path / "llvmlite.py").write_text("raise ImportError('its library is missing')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(EXAMPLE.parents[1])]))
    graph = tmp_path / os.fsdecode(b"caf\xe9.csv")
    graph.write_text("".join(f"{a},{b}\n" for a in range(20) for b in range(a)))
    flags = ["--model", "gcn", "--mode", "inference", "--device", "cpu", "--max-seconds", 1e-9]
    backends = ["--backend", "fused_cpu", "auto", "pyg", "pyg_sparse"]
    status, document = json_from_process(
        "compare", graph, *flags, *backends, "--out", tmp_path / "o"
    )
    assert status == 0
    assert {cell["backend"]: cell["status"] for cell in document["results"]} == {
        "fused_cpu": "unavailable",
        "auto": "too_slow",
        "pyg": "too_slow",
        "pyg_sparse": "ok",
    }
    assert "caf" in (tmp_path / "o" / "report.html").read_text()
