import threading

import pytest
import torch
from torch.testing import assert_close

from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.backends.fused_cpu.equal import BLOCK, equal
from gnn_impls.backends.fused_cpu.kernels.schedule import FIRST, LAST
from gnn_impls.backends.fused_cpu.linear import multiply, outer
from gnn_impls.backends.fused_cpu.schedule import MIN_HUB_EDGES, schedule_of
from gnn_impls.backends.fused_cpu.weighted_sum import read_rows
from gnn_impls.data.generators import power_law, uniform
from gnn_impls.suite.equivalence.errors import error


def run(layer, graph):
    x = torch.linspace(-9, 9, graph.num_nodes * 64).sin().view(-1, 64).requires_grad_()
    out = layer(x, graph)
    return [out.detach(), *torch.autograd.grad(out.square().sum(), [x, *layer.parameters()])]


@pytest.fixture(params=["gcn", "gat"])
def layer(request):
    kind = GCNConv(64, 64) if request.param == "gcn" else GATConv(64, 8, 8)
    kind.backend = "fused_cpu"
    return kind


@pytest.mark.parametrize(
    ("rows", "inner", "width"), [(1024, 1, 1), (1024, 5, 7), (1031, 64, 64), (9001, 80, 147)]
)
def test_the_linear_map(rows, inner, width):
    x, weight, grad = (
        torch.randn(inner, rows).T,
        torch.randn(width, inner),
        torch.randn(rows, width),
    )
    assert error(multiply(x, weight.T), x.double() @ weight.double().T) < 1e-6
    assert error(outer(x, grad), x.double().T @ grad.double()) < 1e-6


def test_the_parts_of_a_wide_head_are_dropped_together():
    layer = GATConv(1, 300, 2, dropout=0.5, bias=False, backend="fused_cpu")
    kept = layer(torch.ones(200, 1), torch.empty(2, 0).long()).view(400, 300) != 0
    assert torch.equal(kept.any(1), kept.all(1))
    assert 0.4 < kept.float().mean() < 0.6


@pytest.mark.parametrize("generate", [uniform, power_law])
def test_the_bits_depend_on_neither_the_run_nor_the_threads(layer, generate):
    graph, before = generate(5000, 200_000), torch.get_num_threads()
    first = run(layer, graph)
    assert all(map(torch.equal, first, run(layer, graph)))
    try:
        torch.set_num_threads(before + 1)
        assert all(map(torch.equal, first, run(layer, graph)))
        assert torch.get_num_threads() == before + 1
    finally:
        torch.set_num_threads(before)


def test_two_python_threads_at_once(layer):
    expected, graph, results = run(layer, uniform(2000, 30_000)), uniform(2000, 30_000), []
    threads = [
        threading.Thread(target=lambda: results.extend(run(layer, graph) for _ in range(10)))
        for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close(results, [expected] * 20)


def test_in_forked_data_loader_workers(layer):
    graph, x = uniform(2000, 30_000), torch.randn(2000, 64)
    expected = layer.requires_grad_(False)(x, graph)  # the parent's threads are running now
    loader = torch.utils.data.DataLoader(
        [0, 1],
        num_workers=2,
        collate_fn=lambda _: layer(x, graph),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(list(loader), [expected] * 2)


def test_chunks_are_balanced_on_a_star():
    leaves = torch.arange(1, 200_000)
    by_target = schedule_of(Graph.from_edge_index(torch.stack([leaves, leaves * 0]))._edges)
    edges = by_target.spans[: by_target.rows, LAST] - by_target.spans[: by_target.rows, FIRST]
    shares = [int(part.sum()) for part in edges.tensor_split(by_target.bounds[1:-1])]
    assert edges.max() == MIN_HUB_EDGES
    assert sum(shares) == len(leaves)
    assert max(shares) < len(leaves) / 20


@pytest.mark.parametrize("graph", [uniform(60, 900), Graph.complete(60)])
def test_the_backward_drops_what_the_forward_dropped(graph):
    layer = GATConv(6, 5, 3, dropout=0.5, backend="fused_cpu").double()

    def seeded(x):
        torch.manual_seed(3)
        return layer(x, graph)

    x = torch.randn(60, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(seeded, x, eps=1e-8, fast_mode=True)
    assert not torch.equal(layer(x, graph), layer(x, graph))


def test_heads_and_edges_are_dropped_independently():
    layer = GATConv(1, 2, 35, dropout=0.3, bias=False, backend="fused_cpu")
    kept = (layer(torch.ones(20_000, 1), torch.empty(2, 0).long())[:, ::2] != 0).double()
    assert (kept.mean(0) - 0.7).abs().max() < 0.02
    with_next_edge = torch.cat([kept[1:], kept[:-1]], dim=1)
    assert (with_next_edge.T.corrcoef() - torch.eye(70)).abs().max() < 0.04


@pytest.mark.parametrize(
    "form", [torch.clone, torch.Tensor.int, lambda edges: edges.T.contiguous().T]
)
def test_equal_sees_a_change_anywhere(form):
    kept = torch.randint(1000, (2, 100_003))
    assert equal(form(kept), kept)
    for place in ((0, 0), (0, 77_777), (1, -1)):
        changed = form(kept)
        changed[place] += 1
        assert not equal(changed, kept)
    for moved in (kept.flip(0), kept.roll(1, 1), kept.roll(BLOCK, 1)):
        assert not equal(form(moved), kept)


def test_equal_sees_the_upper_half_of_an_index():
    kept = torch.randint(1000, (2, BLOCK // 2))
    for bit in (32, 63):
        changed = kept.clone()
        changed[1, 5] ^= torch.tensor(1) << bit
        assert not equal(changed, kept)


@pytest.mark.parametrize("by_source", [False, True])
def test_the_floor_reads_each_neighbour(by_source):
    edges, rows = uniform(2000, 30_000)._edges, torch.rand(2000, 16)
    read = rows[edges.target if by_source else edges.source]
    assert_close(
        read_rows(edges, rows, by_source, prefetch=True).sum(0), read.sum(0), rtol=1e-4, atol=0
    )
