import subprocess
import sys

import pytest
import torch

from gnn_impls import Backend, GATConv, GCNConv, Graph, available_backends, register_backend
from gnn_impls.backends import BackendUnavailable, dispatch, registry
from gnn_impls.data.generators import uniform
from gnn_impls.memory import peak_bytes

EDGES = torch.tensor([[0], [1]])


class OnlyGcn(Backend):
    name = "only_gcn"

    def gcn(self, layout, x):
        edges, coefficients = layout
        return torch.zeros_like(x).index_add(
            0, edges.target, coefficients[:, None] * x[edges.source]
        )


def test_a_back_end_may_write_one_aggregation():
    register_backend(OnlyGcn)
    layer, x = GCNConv(3, 3, backend="only_gcn"), torch.randn(2, 3)
    out = layer(x, EDGES)
    layer.backend = "dense"
    torch.testing.assert_close(out, layer(x, EDGES))
    with pytest.raises(BackendUnavailable, match="no GAT aggregation"):
        GATConv(3, 3, backend="only_gcn")(x, EDGES)


def test_our_names_cannot_be_taken():
    with pytest.raises(ValueError, match="taken"):
        register_backend(type("Thief", (OnlyGcn,), {"name": "pyg"}))


def test_entry_points_are_found_and_a_broken_one_harms_no_other(tmp_path, monkeypatch, request):
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info" / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info" / "entry_points.txt").write_text(
        "[gnn_impls.backends]\ngood = gnn_impls.backends.dense:Dense\nbroken = nowhere:Kernel\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._entry_points.cache_clear()
    request.addfinalizer(registry._entry_points.cache_clear)
    assert {"good", "dense"} <= set(available_backends())
    assert "nowhere" in registry.why_unavailable("broken", torch.device("cpu"))


@pytest.mark.parametrize(
    ("layer", "graph", "expected"),
    [
        (GCNConv(1, 1), uniform(600, 3000), "fused_cpu"),
        (GCNConv(1, 1), uniform(300, 1200), "csr"),
        (GCNConv(1, 1), uniform(64, 256), "dense"),
        (GCNConv(1, 1), uniform(600, 600 * 599), "dense"),
        (GCNConv(1, 1), Graph.complete(600), "dense"),
        (GATConv(1, 1), uniform(600, 600 * 599), "fused_cpu"),
    ],
)
def test_auto_follows_the_crossover(layer, graph, expected):
    assert dispatch.prepare(graph, layer._request())[0].name == expected


def test_the_coo_backward_builds_no_dense_matrix():
    layer, x = GATConv(1, 1, backend="coo"), torch.randn(30_000, 1)
    assert peak_bytes(lambda: layer(x, EDGES).sum().backward()) < 30_000**2 / 4


@pytest.mark.slow
def test_the_layers_load_nothing_heavy_beyond_pyg():
    code = (
        "import sys, torch_geometric.nn; before = set(sys.modules); "
        "from gnn_impls import GCNConv, GAT, Graph, accelerate; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "matplotlib", "asv", "llvmlite", "triton", "platformdirs"} & set(loaded)
