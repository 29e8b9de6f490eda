"""The kernels against the same formulas in plain torch and float64, on each of their paths."""

import pytest
import torch

from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.aggregations import Attention, PairAttention, WeightedSum
from gnn_impls.aggregations.pairs import Listed
from gnn_impls.backends.fused_gpu import FusedGpu, additive_attention, schedule
from gnn_impls.graph import Edges, WeightedEdges

FUSED = FusedGpu()
# "gat+" has a score on each edge, and is given its targets' scores.
every_kind = pytest.mark.parametrize("kind", ["gcn", "gat", "gat+", "pair"])
every_attention = pytest.mark.parametrize("kind", ["gat", "gat+", "pair"])
both_layers = pytest.mark.parametrize("layer_type", [GCNConv, GATConv])


@pytest.fixture(autouse=True)
def _unwritten_memory_is_nan():
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def inputs_for(kind, edges, heads=2, channels=3, dtype=torch.float64):
    def rows(count, *shape):
        return torch.randn(count, *shape, dtype=dtype, device=edges.device)

    def numbers(*shape):
        wide = torch.promote_types(dtype, torch.float32)
        return torch.randn(shape, dtype=wide, device=edges.device) / channels**0.5

    h, (bias, first, second) = rows(edges.num_sources, heads, channels), numbers(3, heads, channels)
    if kind == "gcn":
        return WeightedSum(x=h.flatten(1), bias=bias.flatten(), coefficients=numbers(edges.count))
    if kind == "gat":
        return Attention(first, second, 0.2, x=h, bias=bias)
    targets = rows(edges.num_targets, heads, channels)
    if kind == "gat+":
        return Attention(first, second, 0.2, 0.0, targets, rows(edges.count, heads), x=h, bias=bias)
    return PairAttention(targets, first, 0.2, x=h, bias=bias)


def kernels_and_layout(edges, inputs):
    kernels = FUSED.kernels(type(inputs))
    if isinstance(inputs, WeightedSum):
        weight = inputs.coefficients
        return kernels, kernels.prepare(WeightedEdges(edges, weight, False, weight.dtype))
    return kernels, kernels.prepare(edges)


def with_settings(inputs, slope=0.2, dropout=0.0):
    seed = torch.randint(2**62, (1,), device=inputs.x.device) if dropout else None
    return inputs.changed(negative_slope=slope, dropout=dropout, seed=seed)


def given(inputs):
    return [name for name in inputs.operands if getattr(inputs, name) is not None]


def assert_matches_plain_torch(edges, inputs, **options):
    (kernels, layout), inputs = kernels_and_layout(edges, inputs), with_settings(inputs, **options)
    wanted = given(inputs)
    out, saved = kernels.forward(layout, inputs, True)
    grad = torch.randn_like(out)
    grads = kernels.backward(layout, inputs, tuple(saved), grad, set(wanted))
    assert out.dtype == torch.promote_types(inputs.x.dtype, torch.float32)

    keep = None
    if inputs.dropout:
        keep = FUSED.kept(layout, out.shape[1], inputs).double()
        keep /= 1 - inputs.dropout or 1
    exact = inputs.holding(
        t if t is None else t.double().clone().requires_grad_() for t in inputs.tensors()
    )
    expected = exact.formula(Listed(edges.source, edges.target, edges.num_targets), keep)
    slopes = torch.autograd.grad(expected, [getattr(exact, name) for name in wanted], grad.double())
    found = [out, kernels.forward(layout, inputs, False)[0], *(grads[name] for name in wanted)]
    tolerance = {"rtol": 1e-10, "atol": 1e-10} if out.dtype == torch.float64 else {}
    for ours, theirs in zip(found, [expected, expected, *slopes], strict=True):
        torch.testing.assert_close(ours, theirs.to(ours.dtype), **tolerance)


@every_kind
@pytest.mark.parametrize(("heads", "channels"), [(1, 1), (3, 5), (8, 8), (3, 33), (1, 130)])
def test_any_shape_with_the_tiles_of_a_card(edges, card_tiles, kind, heads, channels):
    edges = Edges(edges.index[:, 12:28].contiguous() % 5, 6, edges.device)  # still with hubs
    assert_matches_plain_torch(edges, inputs_for(kind, edges, heads, channels))


@pytest.mark.parametrize("kind", ["gcn", "gat+", "pair"])
def test_bipartite_graphs_without_a_bias(bipartite, kind):
    assert_matches_plain_torch(bipartite, inputs_for(kind, bipartite).changed(bias=None))


@pytest.mark.parametrize("kind", ["gcn", "gat", "pair"])
def test_a_hub_whose_merge_takes_several_steps(edges, card_tiles, monkeypatch, kind):
    monkeypatch.setattr(schedule, "MIN_PIECE_EDGES", 1)
    star = Edges(
        torch.stack([torch.arange(18) % 3, torch.zeros(18).long()]).to(edges.device),
        3,
        edges.device,
    )
    assert_matches_plain_torch(star, inputs_for(kind, star, 2, 64))


def test_programs_share_the_attention_vectors_gradient(edges, card_tiles, monkeypatch):
    monkeypatch.setattr(additive_attention, "SUMMING_PROGRAMS", 2)
    assert_matches_plain_torch(edges, inputs_for("gat", edges, 2, 64))


@pytest.mark.parametrize("kind", ["gat", "pair"])
@pytest.mark.parametrize("slope", [0.0, -0.7, 3.0])
def test_any_negative_slope(edges, kind, slope):
    assert_matches_plain_torch(edges, inputs_for(kind, edges), slope=slope)


@pytest.mark.parametrize(("kind", "vector"), [("gat", "src"), ("pair", "vector")])
def test_scores_far_beyond_the_range_of_exp(edges, kind, vector):
    inputs = inputs_for(kind, edges)
    getattr(inputs, vector).mul_(2000)
    assert_matches_plain_torch(edges, inputs)


@every_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_are_summed_in_float32(edges, kind, dtype):
    assert_matches_plain_torch(edges, inputs_for(kind, edges, dtype=dtype))


@every_kind
def test_inputs_may_be_strided(edges, kind):
    inputs = inputs_for(kind, edges, 2, 4)
    spread = (t if t is None else torch.stack([t, t + 1], -1)[..., 0] for t in inputs.tensors())
    assert_matches_plain_torch(edges, inputs.holding(spread))


@pytest.mark.parametrize("kind", ["gcn", "gat+", "pair"])
@pytest.mark.parametrize(("sources", "targets"), [(0, 0), (0, 3), (3, 0), (3, 3)])
def test_no_edges(device, kind, sources, targets):
    index = torch.zeros(2, 0, dtype=torch.int64, device=device)
    empty = Edges(index, sources, device, num_targets=targets)
    assert_matches_plain_torch(empty, inputs_for(kind, empty))


@every_attention
@pytest.mark.parametrize(("dropout", "channels"), [(0.4, 3), (0.4, 260), (1.0, 3)])
def test_both_passes_drop_the_edges_that_kept_names(edges, kind, dropout, channels):
    assert_matches_plain_torch(edges, inputs_for(kind, edges, 2, channels), dropout=dropout)


@every_attention
def test_dropout_and_edge_scores_on_a_complete_graph(edges, kind):
    complete = Edges(None, 8, edges.device)
    assert_matches_plain_torch(complete, inputs_for(kind, complete), dropout=0.4)


def test_dropout_draws_are_independent(device):
    complete = Edges(None, 64, device)
    inputs = inputs_for("gat", complete)
    kept, again = (
        FUSED.kept(complete, 4, with_settings(inputs, dropout=0.25)).view(64, 64, 4)
        for _ in range(2)
    )
    # 16,384 draws: each bound is about five standard deviations.
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.017)
    for other in [again, kept.transpose(0, 1).roll(1, 2), *(kept.roll(1, dim) for dim in range(3))]:
        assert (kept & other).float().mean().item() == pytest.approx(0.75**2, abs=0.03)


@every_kind
def test_inference_builds_no_schedule_by_source(edges, monkeypatch, kind):
    monkeypatch.delattr(schedule, "by_source")
    inputs = inputs_for(kind, edges)
    kernels, layout = kernels_and_layout(edges, inputs)
    assert kernels.forward(layout, inputs, False)[0].isfinite().all()


@every_kind
def test_the_output_may_be_changed_in_place(edges, kind):
    inputs = inputs_for(kind, edges)
    kernels, layout = kernels_and_layout(edges, inputs)
    out, saved = kernels.forward(layout, inputs, True)
    assert out._base is None
    assert out.data_ptr() not in [tensor.data_ptr() for tensor in saved]


@both_layers
def test_a_complete_graph_is_never_listed(edges, monkeypatch, layer_type):
    layer = layer_type(3, 4, backend="edge_list").to(edges.device, torch.float64)
    x = torch.randn(15, 3, dtype=torch.float64, device=edges.device, requires_grad=True)

    def output_and_gradient():
        out = layer(x, Graph.complete(15).to(edges.device))
        return out, *torch.autograd.grad(out.sin().sum(), x)

    expected = output_and_gradient()
    layer.backend = "fused_gpu"
    monkeypatch.delattr(Edges, "index")
    torch.testing.assert_close(output_and_gradient(), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("make", [lambda: GCNConv(4, 4), lambda: GATConv(4, 4, dropout=0.5)])
def test_a_warm_call_on_the_last_card_never_waits_for_it(edges, make):
    card = torch.device("cuda", torch.cuda.device_count() - 1)
    graph = Graph.from_edge_index(edges.index.to(card), 12)
    layer, x = make().to(card), torch.randn(12, 4, device=card)
    layer.backend = "fused_gpu"
    layer(x, graph).sum().backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        layer(x, graph).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
