import random
import threading

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close

import gnn_impls
from gnn_impls import check
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.mistakes import Mistake
from gnn_impls.suite.own_layer.verdict import replacement
from tests.suite.own_layer.course_layers import (
    AnyAxesGAT,
    BatchedGAT,
    BatchedMeanGCN,
    ConvolutionGAT,
    GuideGCN,
    HalvesGAT,
    ListedHeads,
    MessageGAT,
    NamedHeads,
    RowSumGAT,
    SharedVectorGAT,
    SpmmGCN,
)
from tests.suite.own_layer.tutorial_layers import DenseGAT, DenseGCN, EdgeGAT, EdgeGCN, Heads

NO_LOOPS = "add_self_loops=False, bias=False"
RIGHT = [
    (DenseGCN, "dense", "GCNConv(6, 4)"),
    (lambda: DenseGCN(3, 3, ending=nn.ReLU()), "dense", "GCNConv(3, 3)"),
    (SpmmGCN, "coo", "GCNConv(5, 5, normalize=False)"),
    (GuideGCN, "edge_index", "GCNConv(5, 8)"),
    (EdgeGCN, "edge_index", 'GCNConv(6, 4, add_self_loops=False, normalize="row", bias=False)'),
    (BatchedMeanGCN, "dense", 'GCNConv(4, 6, add_self_loops=False, normalize="row", bias=False)'),
    (lambda: pyg.DenseGCNConv(6, 4), "dense", "GCNConv(6, 4)"),
    (DenseGAT, "dense", f"GATConv(6, 4, dropout=0.6, {NO_LOOPS})"),
    (
        lambda: DenseGAT(4, 1, slope=0.15, loops=True),
        "dense",
        "GATConv(4, 1, negative_slope=0.15, dropout=0.6, bias=False)",
    ),
    (
        lambda: Heads([DenseGAT(), DenseGAT()], "mean"),
        "dense",
        f"GATConv(6, 4, heads=2, concat=False, dropout=0.6, {NO_LOOPS})",
    ),
    (
        lambda: Heads([pyg.GATConv(3, 2), pyg.GATConv(3, 2)], "mean"),
        "edge_index",
        "GATConv(3, 2, heads=2, concat=False)",
    ),
    (
        lambda: EdgeGAT(3, 3, 3, flip=True),
        "edge_index",
        f"GATConv(3, 3, heads=3, negative_slope=0.1, {NO_LOOPS})",
    ),
    (ListedHeads, "dense", "GATConv(7, 3, heads=4, dropout=0.6, bias=False)"),
    (NamedHeads, "dense", "GATConv(7, 3, heads=2, dropout=0.6, bias=False)"),
    (MessageGAT, "edge_index", "GATConv(4, 3, heads=2, bias=False)"),
    (RowSumGAT, "dense", "GATConv(7, 3, dropout=0.5, bias=False)"),
    (BatchedGAT, "dense", "GATConv(4, 3, heads=2, bias=False)"),
    (SharedVectorGAT, "dense", "GATConv(6, 4, heads=2, dropout=0.6, bias=False)"),
    (ConvolutionGAT, "dense", "GATConv(5, 4, negative_slope=0.01)"),
    (AnyAxesGAT, "dense", "GATConv(5, 3, bias=False)"),
    (
        lambda: gnn_impls.GATConv(4, 4, 2, dropout=0.3, backend="csr"),
        "edge_index",
        "GATConv(4, 4, heads=2, dropout=0.3)",
    ),
]


@pytest.mark.parametrize(("build", "form", "line"), RIGHT)
def test_a_right_layer_passes_and_the_printed_lines_replace_it(build, form, line):
    layer = build().eval()
    verdict = check(layer)
    assert verdict.passed is True, verdict
    calling = verdict.reading.calling
    assert (calling.form, verdict.line) == (form, f"gnn_impls.{line}")

    for parameter in layer.parameters():  # as training would, after the check
        nn.init.normal_(parameter)
    x = torch.randn(20, verdict.reading.width)
    index = (torch.rand(20, 20) < 0.1).fill_diagonal_(False).nonzero().T
    graph, x = calling.graph(index, None, x), x[None] if calling.batched else x
    names = {"gnn_impls": gnn_impls, "torch": torch, "verdict": verdict, "x": x}
    names |= {"adj": graph, "edge_index": graph}
    code = replacement(verdict.reading)
    assert all(each in str(verdict) for each in code.splitlines())
    exec(code.replace("\nverdict", ".eval()\nverdict"), names)
    found = (calling.rows(out, 20, 1) for out in (names["out"], layer(x, graph)))
    assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("cls", "flaw", "mistakes", "kind"),
    [
        (DenseGCN, "matrix", "DEGREE_MATRIX", trials.PLAIN),
        (DenseGCN, "ones", "SIZED_BY_FEATURES UNCOUNTED_LOOPS", trials.PLAIN),
        (DenseGCN, "uncounted", "UNCOUNTED_LOOPS ZERO_DEGREE", trials.PLAIN),
        (DenseGCN, "two loops", "DOUBLE_LOOPS", trials.PLAIN),
        (DenseGCN, "no root", "NO_ROOT", trials.PLAIN),
        (DenseGCN, "positive", "POSITIVE_POWER", trials.PLAIN),
        (DenseGCN, "other axis", "OUT_DEGREE", trials.DIRECTED),
        (DenseGCN, "counted", "UNWEIGHTED_DEGREE", trials.LOOPED),
        (DenseGCN, "dropout", "DROPOUT_IN_EVALUATION", None),
        (DenseGCN, "noise", "RANDOM", None),
        (DenseGCN, "in place", "CHANGES_INPUTS", None),
        (EdgeGCN, "zero", "ZERO_DEGREE", trials.ISOLATED),
        (GuideGCN, "row", "OUT_DEGREE", trials.DIRECTED),
        (GuideGCN, "same end", "SOURCE_DEGREE", trials.PLAIN),
        (BatchedMeanGCN, "keepdim", "SOURCE_DEGREE", trials.PLAIN),
        (DenseGAT, "finite", "FINITE_MASK", trials.ISOLATED),
        (DenseGAT, "nan", "EMPTY_SOFTMAX", trials.ISOLATED),
        (DenseGAT, "exp", "OVERFLOW", trials.LARGE),
        (DenseGAT, "dropout", "DROPOUT_IN_EVALUATION", None),
        (DenseGAT, "early dropout", "EARLY_DROPOUT", None),
        (DenseGAT, "linear", "NO_LEAKY_RELU", trials.PLAIN),
        (DenseGAT, "late mask", "LATE_MASK", trials.PLAIN),
        (DenseGAT, "zero mask", "ZERO_MASK", trials.PLAIN),
        (DenseGAT, "no mask", "NO_MASK", trials.PLAIN),
        (HalvesGAT, "transposed", "SOFTMAX_OVER_TARGETS", trials.PLAIN),
        (BatchedGAT, "axis", "SOFTMAX_OVER_TARGETS", trials.PLAIN),
        (EdgeGAT, "by source", "SOFTMAX_OVER_TARGETS", trials.PLAIN),
        (EdgeGAT, "all edges", "SOFTMAX_OVER_GRAPH", trials.PLAIN),
        (EdgeGAT, "heads", "SOFTMAX_OVER_HEADS", trials.PLAIN),
        (EdgeGAT, "clamped", "UNSTABLE_SOFTMAX", trials.LARGE),
        (RowSumGAT, "minus", "NEGATED_SCORES OVERFLOW", trials.PLAIN),
        (RowSumGAT, "global", "UNSTABLE_SOFTMAX", trials.LARGE),
        (RowSumGAT, "early dropout", "EARLY_DROPOUT", None),
    ],
)
def test_a_known_mistake_is_named_and_no_other(cls, flaw, mistakes, kind):
    verdict = check(cls(flaw=flaw))
    assert verdict.passed is False
    assert verdict.mistakes == [Mistake[name].value for name in mistakes.split()]
    assert next(iter(verdict.except_on), None) == kind
    assert (f"except on {kind}" in str(verdict)) == (kind not in (trials.PLAIN, None))


@pytest.mark.parametrize(
    ("cls", "flaw", "kind", "nodes"),
    [
        (DenseGCN, "nearly", trials.PLAIN, 2),
        (DenseGCN, "elementwise", trials.PLAIN, 2),
        (DenseGCN, "detached", trials.PLAIN, 2),
        (DenseGCN, "capped", trials.HUB, 33),
        (EdgeGCN, "assigned", trials.PLAIN, 3),
        (SpmmGCN, "pattern", trials.WEIGHTED, 2),
        (SpmmGCN, "symmetrised", trials.DIRECTED, 2),
        (SpmmGCN, "late bias", trials.PLAIN, 2),
        (GuideGCN, "no count", trials.ISOLATED, 2),
        (GuideGCN, "bias twice", trials.PLAIN, 2),
        (BatchedMeanGCN, "first graph", trials.PLAIN, 3),
        (DenseGAT, "unused", trials.PLAIN, 3),
        (EdgeGAT, "unique", trials.REPEATED, 3),
        (EdgeGAT, "detached", trials.PLAIN, 3),
        (HalvesGAT, "one half twice", trials.PLAIN, 2),
        (HalvesGAT, "scaled", trials.PLAIN, 2),
        (HalvesGAT, "mask by score", trials.BLANK, 2),
        (HalvesGAT, "weak mask", trials.LARGE, 3),
        (BatchedGAT, "first vector", trials.PLAIN, 2),
        (SharedVectorGAT, "repeat", trials.PLAIN, 2),
        (SharedVectorGAT, "own row", trials.PLAIN, 2),
        (ConvolutionGAT, "two", trials.LOOPED, 2),
    ],
)
def test_another_mistake_gets_a_small_graph_and_both_results(cls, flaw, kind, nodes):
    verdict = check(cls(flaw=flaw))
    assert (verdict.passed, verdict.except_on, verdict.mistakes) == (False, [kind], [])
    assert verdict.reading.binding.model.upper() in cls.__name__
    difference = verdict.difference
    assert len(difference.x) == nodes
    assert not difference.actual.allclose(difference.expected, atol=1e-5)
    assert "  yours" in str(verdict) and "  expected" in str(verdict)


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda: pyg.GCNConv(6, 4, cached=True), "keeps something from an earlier call"),
        (lambda: pyg.SAGEConv(6, 4), "a GCN has not: lin_r.weight"),
        (lambda: DenseGAT(flaw="score bias"), "a GAT has not: a.bias"),
        (lambda: DenseGCN(ending=nn.Tanh()), "ends in tanh"),
        (lambda: Heads([DenseGAT(), DenseGAT()], "sum"), "sums its heads"),
        (lambda: ConvolutionGAT(flaw="training"), "other numbers in training mode"),
        (lambda: AnyAxesGAT(dim=1), "[B, N, N], but gives wrong numbers"),
        (lambda: EdgeGAT(flaw="short"), "not a row for each node"),
        (lambda: nn.Linear(3, 4), "a torch COO matrix [N, N] -> TypeError"),
        (lambda: pyg.GCN(6, 8, 2, 3), "convs.1.lin.weight [3, 8]. If it has several layers"),
        (lambda: pyg.GCNConv(-1, 4), "Call it once"),
        (lambda: ListedHeads(registers=False), "nn.ModuleList"),
        (lambda: torch.jit.script(nn.Linear(3, 4)), "before you script it"),
        (nn.ReLU, "no parameters"),
    ],
)
def test_any_other_layer_is_told_why_it_does_not_pass(build, text):
    verdict = check(build())
    assert not verdict
    assert text in " ".join(str(verdict).split())


def test_a_layer_that_cannot_be_copied_says_so():
    layer = DenseGCN()
    layer.lock = threading.Lock()
    assert "copying raised" in str(check(layer))


def test_the_conventions_are_stated():
    text = str(check(HalvesGAT()))
    for convention in ("the edge from j to i", "adds self-loops", "slope is 0.2", "ends in ELU"):
        assert convention in text
    assert "makes two" in str(check(DenseGCN()))
    assert "In float32" in str(check(EdgeGCN()))
    assert "GCN without normalisation" in str(check(pyg.GCNConv(3, 2, normalize=False)))


def test_arguments_settle_a_doubt():
    assert check(SpmmGCN(), graph_as="dense").reading.calling.form == "dense"
    assert "fit no GAT" in str(check(EdgeGCN(), model="gat"))
    assert not check(DenseGAT(), graph_as="edge_index")
    assert not check(DenseGAT(), model="gcn")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((DenseGCN,), "the class DenseGCN"),
        ((nn.ReLU(), "gin"), "model"),
        ((nn.ReLU(), None, "csr"), "graph_as"),
    ],
)
def test_bad_arguments_are_refused(arguments, text):
    with pytest.raises(ValueError, match=text):
        check(*arguments)


def test_weights_go_only_into_the_right_layer():
    with pytest.raises(ValueError, match=r"need the layer gnn_impls.GCNConv\(6, 4\)"):
        check(DenseGCN()).copy_weights(gnn_impls.GCNConv(6, 4, bias=False))


def test_neither_the_layer_nor_the_random_state_changes(capsys):
    class Restless(DenseGAT):
        calls = 0

        def forward(self, x, adj):
            self.calls += 1
            print(random.random(), np.random.rand(), torch.rand(1))
            return super().forward(x, adj)

    def state():
        weights = [(each.tolist(), each.dtype, each.grad) for each in layer.parameters()]
        generators = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()
        return repr((weights, layer.calls, layer.training, generators))

    layer = Restless()
    layer(torch.randn(3, 6), torch.ones(3, 3))  # it now keeps an attention that has a history
    capsys.readouterr()
    before = state()
    with torch.inference_mode():
        assert check(layer)
    assert (state(), capsys.readouterr().out) == (before, "")
