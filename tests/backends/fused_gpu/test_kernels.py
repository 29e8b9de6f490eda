"""The kernels against `edge_list` in float64, on the paths that only they have."""

import pytest
import torch

from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.backends import Attention, get_backend
from gnn_impls.backends.fused_gpu import FusedGpu, additive_attention, schedule
from gnn_impls.graph import WeightedEdges

FUSED = FusedGpu()
both_models = pytest.mark.parametrize("model", ["gcn", "gat"])


@pytest.fixture(autouse=True)
def _unwritten_memory_is_nan():
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def inputs_for(model, edges, heads=2, channels=3, dtype=torch.float64):
    """The features, the bias, then the edge weights or the two attention vectors."""
    row = (heads * channels,) if model == "gcn" else (heads, channels)
    shapes = [row, (edges.count,)] if model == "gcn" else [row] * 3
    wide = torch.promote_types(dtype, torch.float32)
    tensors = [torch.randn(edges.num_nodes, *row, dtype=dtype)]
    tensors += [torch.randn(shape, dtype=wide) / channels**0.5 for shape in shapes]
    return [tensor.to(edges.device).requires_grad_() for tensor in tensors]


def aggregate(backend, edges, features, bias, *rest, slope=0.2, dropout=0.0):
    if len(rest) == 1:
        layout = backend.prepare_gcn(WeightedEdges(edges, *rest, False, bias.dtype))
        return backend.gcn_with_bias(layout, features, bias)
    layout = backend.prepare_gat(edges, bias.dtype)
    return backend.gat_with_bias(layout, features, Attention(*rest, slope, dropout), bias)


def assert_matches_edge_list(edges, inputs, **options):
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    out = aggregate(FUSED, edges, *inputs, **options)
    expected = aggregate(get_backend("edge_list"), edges, *exact, **options)
    grad = torch.randn_like(out)
    found = [out, *torch.autograd.grad(out, inputs, grad)]
    wanted = [expected, *torch.autograd.grad(expected, exact, grad.double())]
    for ours, theirs in zip(found, wanted, strict=True):
        tolerance = {"rtol": 1e-10, "atol": 1e-10} if ours.dtype == torch.float64 else {}
        torch.testing.assert_close(ours, theirs.to(ours.dtype), **tolerance)
    with torch.no_grad():
        torch.testing.assert_close(aggregate(FUSED, edges, *inputs, **options), out)


@both_models
@pytest.mark.parametrize(("heads", "channels"), [(1, 1), (3, 5), (8, 8), (5, 33), (1, 130)])
def test_any_shape_with_the_tiles_of_a_card(edges, card_tiles, model, heads, channels):
    assert_matches_edge_list(edges, inputs_for(model, edges, heads, channels))


@both_models
def test_a_hub_whose_merge_takes_several_steps(edges, card_tiles, monkeypatch, model):
    monkeypatch.setattr(schedule, "MIN_PIECE_EDGES", 2)
    index = torch.tensor([[0, 1, 2], [0, 0, 0]], device=edges.device).repeat_interleave(7, dim=1)
    star = Graph.from_edge_index(index)._edges
    assert_matches_edge_list(star, inputs_for(model, star, 2, 64))


def test_programs_share_the_attention_vectors_gradient(edges, card_tiles, monkeypatch):
    monkeypatch.setattr(additive_attention, "SUMMING_PROGRAMS", 2)
    assert_matches_edge_list(edges, inputs_for("gat", edges, 2, 64))


@pytest.mark.parametrize("slope", [0.0, 1.0, -0.7, 3.0])
def test_any_negative_slope(edges, slope):
    assert_matches_edge_list(edges, inputs_for("gat", edges), slope=slope)


def test_scores_far_beyond_the_range_of_exp(edges):
    h, bias, src, dst = inputs_for("gat", edges)
    assert_matches_edge_list(edges, [h, bias, src * 2000, dst * 2000])


@both_models
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_are_summed_in_float32(edges, model, dtype):
    inputs = inputs_for(model, edges, dtype=dtype)
    assert aggregate(FUSED, edges, *inputs).dtype == torch.float32
    assert_matches_edge_list(edges, inputs)


@both_models
@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges(device, model, nodes):
    empty = Graph.from_edge_index(torch.zeros(2, 0, dtype=torch.int64, device=device), nodes)._edges
    assert_matches_edge_list(empty, inputs_for(model, empty))


@pytest.mark.parametrize("layer_type", [GCNConv, GATConv])
def test_a_complete_graph_is_never_listed(edges, layer_type):
    layer = layer_type(3, 4, backend="fused_gpu").to(edges.device, torch.float64)
    graph = Graph.complete(15).to(edges.device)
    x = torch.randn(15, 3, dtype=torch.float64, device=edges.device, requires_grad=True)
    out = layer(x, graph)
    (grad,) = torch.autograd.grad(out.sin().sum(), x)
    assert "pairs" not in graph._edges._cache
    layer.backend = "edge_list"
    expected = layer(x, graph)
    torch.testing.assert_close(
        (out, grad), (expected, *torch.autograd.grad(expected.sin().sum(), x))
    )


@both_models
def test_the_output_may_be_changed_in_place(edges, model):
    inputs = inputs_for(model, edges)
    found, wanted = (
        torch.autograd.grad(relu(aggregate(FUSED, edges, *inputs)).sum(), inputs)
        for relu in (torch.relu_, torch.relu)
    )
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def test_gcn_has_a_second_derivative_in_its_features(edges):
    x, bias, weight = inputs_for("gcn", edges)
    results = []
    for backend in (FUSED, get_backend("edge_list")):
        out = aggregate(backend, edges, x, bias, weight.detach())
        (grad,) = torch.autograd.grad(out.sin().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(grad.square().sum(), x))
    torch.testing.assert_close(*results)


def kept_attention(graph, dropout, heads=4):
    """[target, head, source] how many times its own attention an edge passed on."""
    nodes = graph.num_nodes
    h = torch.eye(nodes, device=graph.device)[:, None].expand(-1, heads, -1)
    zero = torch.zeros(heads, nodes, device=graph.device)
    return aggregate(FUSED, graph._edges, h, zero, zero, zero, dropout=dropout) * nodes


@pytest.mark.parametrize("listed", [False, True])
def test_dropout_draws_are_independent_and_rescaled(device, listed):
    graph = Graph.complete(64).to(device)
    if listed:
        graph = Graph.from_edge_index(graph.edge_index)
    first, second = (kept_attention(graph, 0.25) for _ in range(2))
    kept = first != 0
    torch.testing.assert_close(first, kept / 0.75)
    # 16,384 draws: each bound is about five standard deviations.
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.017)
    others = [
        second != 0,
        kept.transpose(0, 2).roll(1, 1),
        *(kept.roll(1, dim) for dim in range(3)),
    ]
    for other in others:
        assert (kept & other).float().mean().item() == pytest.approx(0.75**2, abs=0.03)


def test_repeated_edges_are_dropped_one_by_one(device):
    graph = Graph.from_edge_index(torch.zeros(2, 1000, dtype=torch.int64, device=device))
    assert (kept_attention(graph, 0.5) - 1).abs().max() < 0.16


def test_dropout_of_one_leaves_the_bias(edges):
    h, bias, *vectors = inputs_for("gat", edges)
    out = aggregate(FUSED, edges, h, bias, *vectors, dropout=1.0)
    assert torch.equal(out, bias.expand_as(out))
    assert not torch.autograd.grad(out.sum(), h)[0].any()


@pytest.mark.parametrize("complete", [False, True])
def test_the_backward_drops_the_same_edges(edges, complete):
    edges = Graph.complete(8).to(edges.device)._edges if complete else edges

    def seeded(*inputs):
        torch.manual_seed(1)
        return aggregate(FUSED, edges, *inputs, dropout=0.4)

    inputs = inputs_for("gat", edges, 2, 3 if complete else 130)
    grad = torch.randn_like(inputs[0])
    nudges = [torch.randn_like(tensor) * 1e-7 for tensor in inputs]
    above, below = (seeded(*map(move, inputs, nudges)) for move in (torch.add, torch.sub))
    slopes = torch.autograd.grad(seeded(*inputs), inputs, grad)
    predicted = sum(product.sum().item() for product in map(torch.mul, slopes, nudges))
    assert ((above - below) * grad).sum().item() / 2 == pytest.approx(predicted, rel=1e-6, abs=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("make", [lambda: GCNConv(4, 4), lambda: GATConv(4, 4, dropout=0.5)])
def test_a_warm_call_on_the_last_card_never_waits_for_it(edges, make):
    card = torch.device("cuda", torch.cuda.device_count() - 1)
    layer, graph, x = make().to(card), Graph(edges).to(card), torch.randn(12, 4, device=card)
    layer.backend = "fused_gpu"
    layer(x, graph).sum().backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        layer(x, graph).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
