"""The back ends in plain torch, through their own methods, against each formula written out."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from gnn_impls import memory
from gnn_impls.backends import (
    Attention,
    BackendUnavailable,
    DotAttention,
    PairAttention,
    Problem,
)
from gnn_impls.backends.article import Article
from gnn_impls.backends.coo import Coo
from gnn_impls.backends.coo import ops as coo_ops
from gnn_impls.backends.csr import Csr
from gnn_impls.backends.csr import kernels as csr_kernels
from gnn_impls.backends.dense import Dense, matrices
from gnn_impls.backends.edge_list import EdgeList
from gnn_impls.backends.torch_sparse import TorchSparse
from gnn_impls.graph import Edges, WeightedEdges

CPU = torch.device("cpu")
HEADS, CHANNELS, SLOPE = 3, 5, 0.3
KINDS = ["gcn", "learned gcn", "gat", "gat with edge scores", "pair", "dot", "dot with edge rows"]


def random_edges(sources, targets, count, repeats=False):
    places = sources * targets
    pairs = torch.randint(places, (count,)) if repeats else torch.randperm(places)[:count]
    index = torch.stack([pairs % sources, pairs // sources])
    return Edges(index, sources, CPU, num_targets=None if sources == targets else targets)


def two_graphs():
    index = torch.cat([random_edges(4, 4, 7).index, random_edges(4, 4, 9).index + 4], dim=1)
    return Edges(index, 8, CPU, blocks=2)


GRAPHS = {
    "square": lambda: random_edges(20, 20, 40),
    "more sources": lambda: random_edges(23, 9, 30),
    "more targets": lambda: random_edges(6, 21, 30),
    "repeats": lambda: random_edges(9, 7, 50, repeats=True),
    "more repeats than pairs": lambda: random_edges(2, 3, 20, repeats=True),
    "no edges": lambda: random_edges(4, 3, 0),
    "no sources": lambda: random_edges(0, 3, 0),
    "no targets": lambda: random_edges(3, 0, 0),
    "complete": lambda: Edges(None, 5, CPU),
    "two graphs": two_graphs,
}


@pytest.fixture(params=[Article, Dense, Coo, Csr, TorchSparse, EdgeList], ids=lambda cls: cls.name)
def plain(request):
    if reason := request.param().unavailable(CPU):
        pytest.skip(reason)
    return request.param()


class Call:
    """One aggregation on random inputs."""

    def __init__(self, kind, edges, dtype=torch.float64, size=1.0):
        def draw(*shape):
            return torch.randn(shape, dtype=dtype).requires_grad_()

        self.kind, self.edges, self.dtype = kind, edges, dtype
        self.h = draw(edges.num_sources, HEADS, CHANNELS)
        self.targets = draw(edges.num_targets, HEADS, CHANNELS)
        self.src, self.dst = size * draw(HEADS, CHANNELS), size * draw(HEADS, CHANNELS)
        self.edge = draw(edges.count, HEADS)
        self.keys = size * draw(edges.num_sources, HEADS, CHANNELS)
        self.rows = draw(edges.count, HEADS, CHANNELS)
        self.weight = draw(edges.count).requires_grad_(kind == "learned gcn")
        self.inputs = {
            "gcn": [self.h],
            "learned gcn": [self.h, self.weight],
            "gat": [self.h, self.targets, self.src, self.dst],
            "gat with edge scores": [self.h, self.targets, self.src, self.dst, self.edge],
            "pair": [self.h, self.targets, self.src],
            "dot": [self.h, self.targets, self.keys],
            "dot with edge rows": [self.h, self.targets, self.keys, self.rows],
        }[kind]

    def on(self, backend, dropout=0.0):
        if "gcn" in self.kind:
            weighted = WeightedEdges(self.edges, self.weight, False, self.dtype)
            out = backend.gcn(backend.prepare_gcn(weighted), self.h.flatten(1))
            return out.unflatten(1, (HEADS, CHANNELS))
        if "dot" in self.kind:
            rows = {"x": self.h, "keys": self.keys, "targets": self.targets}
            edge = None if self.kind == "dot" else self.rows
            attention = DotAttention(**rows, edge=edge, scale=SLOPE, dropout=dropout)
            return attention.run(backend, backend.prepare_dot_attention(self.edges, self.dtype))
        if self.kind == "pair":
            attention = PairAttention(self.targets, self.src, SLOPE, dropout)
            return backend.pair(backend.prepare_pair(self.edges, self.dtype), self.h, attention)
        attention = Attention(self.src, self.dst, SLOPE, dropout, self.targets)
        if self.kind != "gat":
            attention = replace(attention, edge=self.edge)
        return backend.gat(backend.prepare_gat(self.edges, self.dtype), self.h, attention)

    def expected(self):
        source, target = self.edges.index
        h_j, h_i = self.h[source], self.targets[target]
        ends_at = torch.arange(self.edges.num_targets)[:, None] == target  # [T, E]
        if "gcn" in self.kind:
            return torch.einsum("te,ehc->thc", ends_at * self.weight, h_j)
        if "dot" in self.kind:
            rows = self.rows * (self.kind != "dot")
            h_j, scores = h_j + rows, SLOPE * (h_i * (self.keys[source] + rows)).sum(-1)
        elif self.kind == "pair":
            scores = (torch.nn.functional.leaky_relu(h_j + h_i, SLOPE) * self.src).sum(-1)
        else:
            scores = (h_j * self.src + h_i * self.dst).sum(-1) + self.edge * (self.kind != "gat")
            scores = torch.nn.functional.leaky_relu(scores, SLOPE)
        alpha = torch.where(ends_at[..., None], scores, -1e30).softmax(1) * ends_at[..., None]
        return torch.einsum("teh,ehc->thc", alpha, h_j)

    def check(self, backend, derive=None, **tolerance):
        results = []
        for out in self.on(backend), self.expected():
            torch.manual_seed(1)
            results.append((out, (derive or gradients)(out, self.inputs)))
        assert_close(*results, **tolerance)


def gradients(out, inputs, **options):
    return torch.autograd.grad(out, inputs, torch.randn(out.shape, dtype=out.dtype), **options)


def second_derivatives(out, inputs):
    first = torch.autograd.grad(out.square().sum(), inputs, create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), inputs)


def batched_gradients(out, inputs):
    upstream = torch.randn(3, *out.shape, dtype=out.dtype)
    return torch.autograd.grad(out, inputs, upstream, is_grads_batched=True)


def derivatives_of_batched_gradients(out, inputs):
    upstream = torch.randn(3, *out.shape, dtype=out.dtype)
    first = torch.autograd.grad(out**2, inputs, upstream, is_grads_batched=True, create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), inputs)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_and_gradients(plain, kind, graph):
    edges = GRAPHS[graph]()
    if "gcn" in kind and edges.complete:  # a weighted graph is always listed
        edges = Edges(edges.index, edges.num_nodes, CPU)
    call = Call(kind, edges)
    if isinstance(plain, Article | Dense) and "repeats" in graph and "edge" in kind:
        with pytest.raises(BackendUnavailable, match="repeated edges that have features"):
            call.on(plain)
    else:
        call.check(plain)
        with torch.inference_mode():
            assert_close(call.on(plain), call.expected())


@pytest.mark.parametrize("kind", KINDS[2:])
def test_huge_scores_do_not_overflow(plain, kind):
    Call(kind, GRAPHS["square"](), size=1000.0).check(plain)


@pytest.mark.parametrize("kind", KINDS[2:])
def test_dropout_reaches_every_weight(plain, kind):
    assert not Call(kind, GRAPHS["square"]()).on(plain, dropout=1.0).any()


@pytest.mark.parametrize("kind", KINDS[2:])
def test_dense_in_several_bands(kind, monkeypatch):
    monkeypatch.setattr(matrices, "CPU_BAND_NUMBERS", 1)
    Call(kind, GRAPHS["more targets"]()).check(Dense())


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
def test_csr_in_float32_which_has_other_kernels(kind, graph):
    Call(kind, GRAPHS[graph](), torch.float32).check(Csr(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "derive", [second_derivatives, batched_gradients, derivatives_of_batched_gradients]
)
@pytest.mark.parametrize("kind", KINDS)
def test_csr_serves_unusual_backward_passes(kind, derive):
    Call(kind, GRAPHS["repeats"]()).check(Csr(), derive)


@pytest.mark.parametrize(
    "derive", [second_derivatives, batched_gradients, derivatives_of_batched_gradients]
)
def test_flash_attention_serves_unusual_backward_passes(derive):
    Call("dot", GRAPHS["repeats"]()).check(Dense(), derive)


def test_dense_dot_attention_runs_torchs_flash_kernel():
    with torch.profiler.profile() as profile:
        Call("dot", GRAPHS["square"](), torch.float32).on(Dense()).sum().backward()
    assert sum("flash_attention" in event.name for event in profile.events()) >= 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_csr_widens_its_indices_when_it_must(kind, dtype, monkeypatch):
    assert csr_kernels.to_rows(GRAPHS["square"]()).column.dtype == torch.int32
    monkeypatch.setattr(csr_kernels, "LARGEST_INT32", 30)
    call = Call(kind, GRAPHS["square"](), dtype)
    call.check(Csr(), atol=1e-4, rtol=1e-4)
    assert csr_kernels.to_rows(call.edges).column.dtype == torch.int64


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
def test_csr_gives_a_card_only_sorted_and_distinct_columns(kind, graph, monkeypatch):
    made, make = [], torch.sparse_csr_tensor

    def strictly(*parts, **options):
        made.append(make(*parts, **options | {"check_invariants": True}))
        return made[-1]

    monkeypatch.setattr(csr_kernels, "_needs_distinct_columns", lambda device: True)
    monkeypatch.setattr(torch, "sparse_csr_tensor", strictly)
    call = Call(kind, GRAPHS[graph]())  # float64 takes the kernels that a card takes
    call.check(Csr())
    assert bool(made) == bool(call.edges.count)


@pytest.mark.parametrize("graph", ["more sources", "repeats", "no edges"])
@pytest.mark.parametrize("kind", KINDS)
def test_coo_gives_a_card_one_coalesced_matrix_for_all_heads(kind, graph, monkeypatch):
    make, made = torch.sparse_coo_tensor, []

    def strictly(*parts, **options):
        made.append(make(*parts, **options | {"check_invariants": True}))
        return made[-1]

    monkeypatch.setattr(coo_ops, "_needs_sorted_entries", lambda device: True)
    monkeypatch.setattr(torch, "sparse_coo_tensor", strictly)
    call = Call(kind, GRAPHS[graph]())
    call.check(Coo())
    assert all(each.is_coalesced() for each in made)
    assert len(made[0]) == call.edges.num_targets * (1 if "gcn" in kind else HEADS)


@pytest.mark.parametrize("kind", KINDS[2:])
def test_csr_never_reduces_a_hub_as_one_segment(kind, monkeypatch):
    longest, reduce = [], torch.segment_reduce

    def measured(*arguments, offsets, **options):
        longest.append(int(offsets.diff().max()))
        return reduce(*arguments, offsets=offsets, **options)

    monkeypatch.setattr(torch, "segment_reduce", measured)
    Call(kind, random_edges(900, 2, 900), size=1000.0).check(Csr())
    assert max(longest) <= 31


@pytest.mark.parametrize("kind", KINDS)
def test_csr_sorts_by_source_only_in_the_first_backward(kind):
    def sorts(step):
        with torch.profiler.profile() as profile:
            step()
        return any(event.name == "aten::sort" for event in profile.events())

    call = Call(kind, GRAPHS["square"]())
    assert sorts(call.on(Csr()).sum().backward)
    assert not sorts(lambda: Call(kind, call.edges).on(Csr()).sum().backward())


class OtherLayout(EdgeList):
    def prepare_gat(self, edges, dtype):
        return None


def test_an_inherited_pair_has_its_own_layout():
    Call("pair", GRAPHS["more sources"]()).check(OtherLayout())


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("model", ["gcn", "gat", "pair", "dot_attention"])
def test_the_predicted_memory_is_close(plain, model, training):
    nodes, heads, channels = 100, *((1, 64) if model == "gcn" else (8, 8))
    edges = random_edges(nodes, nodes, 12 * nodes)
    x, weight, bias = torch.randn(nodes, 64), torch.randn(64, 64), torch.randn(heads, channels)
    wanted = [each.requires_grad_(training) for each in (x, weight, bias)]
    upstream = torch.randn(nodes, 64)
    if model == "gcn":
        layout = plain.prepare_gcn(WeightedEdges(edges, None, True, torch.float32))
    else:
        layout = plain.prepare_gat(edges, torch.float32)

    def layer():
        if model == "gcn":
            return plain.gcn_with_linear(layout, x, weight, bias[0])
        if model == "gat":
            return plain.gat_with_linear(layout, x, weight, Attention(bias, bias, SLOPE, 0), bias)
        if model == "dot_attention":
            h, keys, targets = ((x @ weight).view(nodes, heads, channels) for _ in range(3))
            attention = DotAttention(x=h, keys=keys, targets=targets, scale=SLOPE)
            return attention.run(plain, layout) + (x @ weight).view_as(h).add_(bias)
        h, targets = ((x @ weight).view(nodes, heads, channels) for _ in range(2))
        return plain.pair_with_bias(layout, h, PairAttention(targets, bias, SLOPE, 0), bias)

    def call():
        out = layer().flatten(1)
        return torch.autograd.grad(out, wanted, upstream) if training else out

    call()
    cost = plain.cost(Problem(model, training, nodes, edges.count, heads, channels, 4))
    assert cost.peak_bytes == pytest.approx(memory.allocated_by(call).peak, rel=0.25)
