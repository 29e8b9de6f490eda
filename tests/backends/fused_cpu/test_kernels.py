import threading

import pytest
import torch
from torch.testing import assert_close

from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.backends.fused_cpu.linear import linear
from gnn_impls.backends.fused_cpu.runtime import launch
from gnn_impls.backends.fused_cpu.schedule import FIRST, HUB_EDGES, LAST, schedules
from gnn_impls.backends.fused_cpu.vectors import exp
from gnn_impls.data.generators import power_law, uniform
from gnn_impls.suite.equivalence.cases import Case, all_cases
from gnn_impls.suite.equivalence.check import _against_reference
from gnn_impls.suite.equivalence.errors import error

HUB = next(case for case in all_cases() if case.name == "gcn-hub-default")


def run(layer, graph):
    x = torch.linspace(-9, 9, graph.num_nodes * 6).sin().view(-1, 6).requires_grad_()
    out = layer(x, graph)
    return [out.detach(), *torch.autograd.grad(out.square().sum(), [x, *layer.parameters()])]


@pytest.fixture(params=["gcn", "gat"])
def layer(request):
    kind = GCNConv(6, 64) if request.param == "gcn" else GATConv(6, 8, 8)
    kind.backend = "fused_cpu"
    return kind


@pytest.mark.parametrize(
    ("heads", "channels"), [(0, 1), (0, 301), (1, 1), (4, 16), (20, 9), (35, 2), (2, 150), (1, 700)]
)
def test_any_width_and_head_count(heads, channels):
    options = {"out_channels": channels} | ({"heads": heads} if heads else {})
    model = "gat" if heads else "gcn"
    case = Case("", model, HUB.nodes, HUB.edges, options, not heads, torch.float32)
    assert _against_reference(case, "fused_cpu", "cpu")[1] < 1e-4


@pytest.mark.parametrize(
    ("rows", "inner", "width"), [(256, 16, 16), (1031, 64, 64), (9001, 80, 144)]
)
def test_the_linear_map(rows, inner, width):
    x, weight = (
        torch.randn(inner, rows).T.requires_grad_(),
        torch.randn(width, inner).requires_grad_(),
    )
    grad = torch.randn(rows, width)
    out, exact = linear(x, weight), x.double() @ weight.double().T
    actual = out, *torch.autograd.grad(out, (x, weight), grad)
    expected = exact, *torch.autograd.grad(exact, (x, weight), grad.double())
    assert max(map(error, actual, expected)) < 1e-6
    first = torch.autograd.grad(linear(x, weight).sum(), x, create_graph=True)[0]
    assert_close(torch.autograd.grad(first.sum(), weight)[0], torch.full_like(weight, rows))


def test_the_slices_of_a_wide_head_are_dropped_together():
    layer = GATConv(1, 300, 2, dropout=0.5, bias=False, backend="fused_cpu")
    kept = layer(torch.ones(200, 1), torch.empty(2, 0).long()).view(400, 300) != 0
    assert torch.equal(kept.any(1), kept.all(1))
    assert 0.4 < kept.float().mean() < 0.6


def _exponentials(chunk, x, out, rows):
    for row in range(rows):
        out[row] = exp(x[row])


@pytest.mark.parametrize(("dtype", "lowest"), [(torch.float32, -87), (torch.float64, -708)])
def test_exp_keeps_its_stated_error(dtype, lowest):
    x = torch.linspace(lowest, 0, 800_000, dtype=dtype).view(-1, 8)
    x[0, :4] = torch.tensor([-torch.inf, torch.nan, lowest - 1, 0])
    out = torch.empty_like(x)
    launch(_exponentials, 1, x, out, len(x))
    assert_close(out[0, :4], torch.tensor([0, torch.nan, 0, 1], dtype=dtype), equal_nan=True)
    assert (out[1:] / x[1:].double().exp() - 1).abs().max() < 3 * torch.finfo(dtype).eps


def test_the_bits_depend_on_neither_the_run_nor_the_threads(layer):
    graph, before = power_law(5000, 200_000), torch.get_num_threads()
    first = run(layer, graph)
    assert all(map(torch.equal, first, run(layer, graph)))
    try:
        torch.set_num_threads(before + 1)
        assert torch.equal(first[0], run(layer, graph)[0])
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
    graph, x = uniform(2000, 30_000), torch.randn(2000, 6)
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
    by_target, _ = schedules(Graph.from_edge_index(torch.stack([leaves, leaves * 0]))._edges)
    edges = by_target.spans[:, LAST] - by_target.spans[:, FIRST]
    shares = [int(part.sum()) for part in edges.tensor_split(by_target.bounds[1:-1])]
    assert edges.max() == HUB_EDGES
    assert sum(shares) == len(leaves)
    assert max(shares) < len(leaves) / 20


@pytest.mark.parametrize("graph", [Graph.from_edge_index(HUB.edge_index()), Graph.complete(60)])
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


@pytest.mark.parametrize("edges", [HUB.edge_index(), torch.tensor([[0, 59], [1, 1]])])
def test_the_ops_pass_opcheck(edges):
    by_target, by_source = schedules(Graph.from_edge_index(edges, 60)._edges)
    ops, count = torch.ops.gnn_impls, edges.shape[1]

    def leaves(*shapes):
        return [torch.randn(shape, requires_grad=True) for shape in shapes]

    x, bias, weight = leaves((60, 7), (7,), (count,))
    torch.library.opcheck(ops.gcn_cpu, (x, bias, weight, *by_target, torch.ones(count), *by_source))
    torch.library.opcheck(ops.edge_dots_cpu, (x.detach(), x.detach(), *by_target))
    inputs, seed = leaves((60, 3, 5), (3, 5), (3, 5), (3, 5)), torch.tensor(1)
    torch.library.opcheck(ops.gat_cpu, (*inputs, seed, *by_target, *by_source, 0.2, 0.5, True))
    plain = [tensor.detach() for tensor in inputs]
    torch.library.opcheck(ops.gat_cpu, (*plain, None, *by_target, *by_source, 0.2, 0.0, False))
    out, *saved = ops.gat_cpu(*plain, seed, *by_target, *by_source, 0.2, 0.5, True)
    torch.library.opcheck(
        ops.gat_cpu_backward, (out, *plain[:3], seed, *by_source, *saved, 0.2, 0.5)
    )
