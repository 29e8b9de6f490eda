"""Each aggregation's output and gradients, against its formula in plain torch and float64."""

import functools
import re

import pytest
import torch

from gnn_impls.aggregations import Attention, DotAttention, PairAttention, WeightedSum
from gnn_impls.backends.fused_cpu import FusedCpu, linear, weighted_sum
from gnn_impls.backends.fused_cpu.jit import code, runtime
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.schedule import MIN_HUB_EDGES, schedule_of
from gnn_impls.graph import Edges, WeightedEdges

BACKEND, DEVICE = FusedCpu(), torch.device("cpu")


@pytest.fixture(autouse=True)
def _small_graphs_are_treated_as_large(monkeypatch):
    monkeypatch.setattr(linear, "MIN_ROWS", 100)
    monkeypatch.setattr(runtime, "CHUNK_WORK", 2**13)


def graph(kind):
    """Every listed kind has repeated edges, self-loops and nodes without edges."""
    if kind == "complete":
        return Edges(None, 23, DEVICE)
    sources, targets = (230, 110) if kind.startswith("bipartite") else (230, 230)
    count = {"hubs": 9000, "empty": 0}.get(kind, 900)
    index = torch.stack(
        [torch.randint(sources - 5, (count,)), torch.randint(targets - 5, (count,))]
    )
    index[:, :10] = 3
    if kind == "hubs":
        index[1, : 2 * MIN_HUB_EDGES + 9] = 7
        index[0, -MIN_HUB_EDGES - 9 :] = 8
    edges = Edges(index, sources, DEVICE, num_targets=targets if sources != targets else None)
    return edges.with_self_loops() if kind.endswith("looped") else edges


def leaf(*shape, scale=1.0):
    """Not contiguous, where the shape allows it."""
    values = scale * torch.randn(shape[::-1])
    return values.permute(*reversed(range(len(shape)))).requires_grad_()


def check(layout, inputs, dropout=0.0, tolerance=2e-5):
    if dropout:
        inputs = inputs.changed(dropout=dropout, seed=torch.tensor([77]))
    kernels, keep = layout.kernels, None
    named = zip(inputs.operands, inputs.tensors(), strict=True)
    wanted = {name for name, t in named if t is not None and t.requires_grad}
    with torch.no_grad():
        out, saved = kernels.forward(layout.own, inputs, True)
        grad = torch.randn_like(out)
        read = inputs.changed(**dict.fromkeys(inputs.unread(wanted)))
        grads = kernels.backward(layout.own, read, saved, grad, wanted)
        inferred = kernels.forward(layout.own, inputs, False)[0]
    if dropout:
        keep = BACKEND.kept(layout.own, out.shape[1], inputs).double() / (1 - dropout)
    exact = inputs.holding(
        t if t is None else t.detach().double().requires_grad_() for t in inputs.tensors()
    )
    expected = exact.formula(layout.pairs(), keep)
    pairs = {"out": (out, expected), "inferred": (inferred, expected)}
    expected.backward(grad.double())
    for name in wanted:
        pairs[name] = grads[name], getattr(exact, name).grad
    for name, (actual, right) in pairs.items():
        assert actual.shape == right.shape, name
        assert (actual - right).norm() <= tolerance * right.norm(), name


def check_sum(edges, inner, width, normalize=False, weight=None, x=None):
    layout = BACKEND.prepare_gcn(WeightedEdges(edges, weight, normalize, torch.float32))
    x = leaf(edges.num_sources, inner or width) if x is None else x
    matrix = leaf(width, inner) if inner else None
    check(layout, WeightedSum(x=x, linear=matrix, bias=leaf(width), coefficients=layout.learned))


def attention_inputs(edges, heads, channels, inner=0, edge_scores=False, scale=0.3):
    is_square, sources = edges.num_sources == edges.num_targets, edges.num_sources
    return Attention(
        x=leaf(sources, inner) if inner else leaf(sources, heads, channels),
        linear=leaf(heads * channels, inner, scale=inner**-0.5) if inner else None,
        src=leaf(heads, channels, scale=scale),
        dst=leaf(heads, channels, scale=scale),
        bias=leaf(heads, channels),
        targets=None if is_square else leaf(edges.num_targets, heads, channels),
        edge=leaf(edges.count, heads) if edge_scores else None,
        negative_slope=0.2,
    )


def check_attention(edges, *shape, dropout=0.0, tolerance=2e-5, **options):
    inputs = attention_inputs(edges, *shape, **options)
    check(BACKEND.prepare_gat(edges, torch.float32), inputs, dropout, tolerance)


def pair_inputs(edges, heads, channels, scale=0.3):
    x, targets = (leaf(count, heads, channels) for count in (edges.num_sources, edges.num_targets))
    vector = leaf(heads, channels, scale=scale)
    return PairAttention(targets, vector, 0.2, x=x, bias=leaf(heads, channels))


def check_pair(edges, *shape, dropout=0.0, tolerance=2e-5, **options):
    inputs = pair_inputs(edges, *shape, **options)
    check(BACKEND.prepare_pair(edges, torch.float32), inputs, dropout, tolerance)


def check_dot(edges, heads, channels, dropout=0.0, edge_rows=False, scale=0.3, tolerance=2e-5):
    counts = {"x": edges.num_sources, "keys": edges.num_sources, "targets": edges.num_targets}
    counts |= {"edge": edges.count} if edge_rows else {}
    rows = {name: leaf(count, heads, channels) for name, count in counts.items()}
    layout = BACKEND.prepare_dot_attention(edges, torch.float32)
    check(layout, DotAttention(**rows, scale=scale), dropout, tolerance)


KINDS = ["plain", "looped", "bipartite", "bipartite looped", "hubs", "complete", "empty"]


def test_the_graph_with_hubs_splits_them_both_ways():
    edges = graph("hubs")
    assert schedule_of(edges).hubs.tolist() == [7, 7]
    assert schedule_of(edges, by_source=True).hubs.tolist() == [8]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("inner", "width"), [(0, 64), (64, 64), (64, 128), (128, 64), (5, 64)])
def test_the_sum(kind, inner, width):
    edges = graph(kind)
    for normalize in (False, "row", "col", *([] if "bipartite" in kind else [True])):
        check_sum(edges, inner, width, normalize)
        if kind != "complete":
            check_sum(edges, inner, width, normalize, torch.rand(edges.count))
            check_sum(edges, inner, width, normalize, torch.rand(edges.count).requires_grad_())
    check_sum(edges, inner, width, x=leaf(edges.num_sources, inner or width).detach())


@pytest.mark.parametrize(("sources", "targets"), [(0, 0), (0, 4), (4, 0)])
def test_no_sources_or_no_targets(sources, targets):
    edges = Edges(torch.empty(2, 0).long(), sources, DEVICE, num_targets=targets)
    check_sum(edges, 64, 64, "row")
    check_attention(edges, 8, 8, 64)
    check_pair(edges, 8, 8)
    check_dot(edges, 8, 8)


def test_autocast_does_not_reach_a_backward():
    with torch.autocast("cpu"):
        check_sum(graph("looped"), 5, 64, True)


@pytest.mark.parametrize("width", [1, 301])
def test_the_sum_of_any_width(width):
    edges = graph("hubs")
    check_sum(edges, 0, width, True, torch.rand(edges.count).requires_grad_())


@pytest.mark.parametrize(("inner", "width"), [(0, 64), (0, 120), (64, 64)])
def test_the_sum_in_blocks_of_sources(inner, width, monkeypatch):
    monkeypatch.setattr(CPU, "cache_bytes", 2**15)
    monkeypatch.setattr(CPU, "has_slow_shared_cache", True)
    edges = Edges(torch.randint(230, (2, 25_000)), 230, DEVICE).with_self_loops()
    layout = BACKEND.prepare_gcn(WeightedEdges(edges, None, True, torch.float32))
    assert 0 < layout.own.matrix.block_size(torch.empty(230, width)) < 100
    check_sum(edges, inner, width, True)
    check_sum(edges, inner, width, "row", torch.rand(edges.count))


@pytest.mark.parametrize(
    ("check", "streams"),
    [
        (lambda edges: check_sum(edges, 0, 64, True), True),
        (lambda edges: check_sum(edges, 0, 112, True), True),
        (lambda edges: check_sum(edges, 0, 120, True), False),  # its rows straddle cache lines
        (lambda edges: check_sum(edges, 64, 64, True), True),
        (lambda edges: check_attention(edges, 4, 16, 64), True),
        (lambda edges: check_pair(edges, 4, 16), True),
    ],
)
def test_results_that_go_past_the_cache(monkeypatch, check, streams):
    written, module = [], code.module

    def recorded(*arguments):
        written.append(module(*arguments))
        return written[-1]

    monkeypatch.setattr(runtime, "STREAM_BYTES", 0)
    monkeypatch.setattr(runtime, "_compiled", {})
    monkeypatch.setattr(code, "module", recorded)
    check(graph("hubs"))
    assert any("!nontemporal" in str(each) for each in written) == streams


def test_scales_copied_to_each_edge(monkeypatch):
    monkeypatch.setattr(weighted_sum, "NEAR_BYTES", 0)
    for normalize in (True, "row", "col"):
        check_sum(graph("looped"), 0, 64, normalize)


@pytest.mark.parametrize("kind", KINDS)
def test_additive_attention(kind):
    check_attention(graph(kind), 8, 8)
    check_attention(graph(kind), 8, 8, 64)
    check_attention(graph(kind), 8, 8, 5, edge_scores=True, dropout=0.4)


@pytest.mark.parametrize("kind", KINDS)
def test_pair_attention(kind):
    check_pair(graph(kind), 8, 8)
    check_pair(graph(kind), 8, 8, dropout=0.4)


@pytest.mark.parametrize("kind", KINDS)
def test_dot_attention(kind):
    check_dot(graph(kind), 8, 8)
    check_dot(graph(kind), 8, 8, scale=10.0, tolerance=2e-4)
    check_dot(graph(kind), 2, 50, dropout=0.4)  # wide enough for the scores to be noted
    check_dot(graph(kind), 3, 21, dropout=0.4, edge_rows=kind != "complete")


@pytest.mark.parametrize(("heads", "channels"), [(1, 1), (20, 9), (2, 150)])
def test_any_head_count_and_width(heads, channels):
    edges = graph("hubs")
    for inner in (0, 16):
        check_attention(edges, heads, channels, inner, edge_scores=True, dropout=0.4)
    check_pair(edges, heads, channels, dropout=0.4)


@pytest.mark.parametrize("kind", ["looped", "hubs"])
@pytest.mark.parametrize("scale", [4, 30])
def test_scores_that_need_a_shift(kind, scale):
    check_attention(graph(kind), 8, 8, scale=scale, tolerance=2e-4)
    check_pair(graph(kind), 8, 8, scale=scale, tolerance=2e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("converts_half", [CPU.converts_half, False])
def test_half_rows_are_summed_in_float32(dtype, converts_half, monkeypatch):
    monkeypatch.setattr(CPU, "converts_half", converts_half)
    edges = graph("looped")
    check_sum(edges, 0, 64, True, x=leaf(edges.num_sources, 64).to(dtype))
    inputs = attention_inputs(edges, 8, 8)
    layout = BACKEND.prepare_gat(edges, torch.float32)
    check(layout, inputs.changed(x=inputs.x.to(dtype)))
    inputs, layout = pair_inputs(edges, 8, 8), BACKEND.prepare_pair(edges, torch.float32)
    check(layout, inputs.changed(x=inputs.x.to(dtype), targets=inputs.targets.to(dtype)))


def test_the_shapes_of_other_processors(processor, monkeypatch):
    monkeypatch.setattr(CPU, "cache_bytes", 2**14)
    edges = graph("looped")
    for inner, width in ((64, 64), (199, 201)):
        check_sum(edges, inner, width, True)
    check_sum(edges, 0, 7, x=leaf(edges.num_sources, 7).half())
    check_attention(edges, 16, 8, 32)
    check_pair(edges, 3, 47)
    monkeypatch.setattr(CPU, "target", processor.target)
    for stages in runtime._compiled:  # its own instructions can be made here, but not run
        module = code.module("kernel", functools.partial(runtime.write, stages))
        assert not re.search(
            r"\t(callq?|blr?)\t", code.target_machine(*CPU.target).emit_assembly(module)
        )
