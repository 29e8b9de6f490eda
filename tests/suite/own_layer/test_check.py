import ast
import random
import re
import textwrap
import threading
from functools import partial

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close

import gnn_impls
from gnn_impls import check
from gnn_impls.suite.own_layer import mistakes, trials
from gnn_impls.suite.own_layer.equations import Mistake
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
from tests.suite.own_layer.planted_layers import (
    AddedMaskGAT,
    Around,
    Broken,
    Chained,
    ChainedGraphFirst,
    GraphFirst,
    Holding,
    ListGAT,
    ListGCN,
    MatrixGAT,
    MatrixGCN,
    NeedsMore,
    NeedsWeights,
    OneGraphGCN,
    WrongDefault,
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
    (lambda: GraphFirst(MatrixGCN()), "dense", "GCNConv(5, 3)"),
    (lambda: Chained(ListGAT()), "edge_index", "GATConv(5, 3, heads=2, concat=False, bias=False)"),
    (lambda: ChainedGraphFirst(MatrixGCN()), "dense", "GCNConv(5, 3)"),
    (AddedMaskGAT, "dense", f"GATConv(6, 4, {NO_LOOPS})"),
    (lambda: MatrixGAT(v2=True), "dense", "GATv2Conv(5, 3, heads=2, concat=False, bias=False)"),
    (lambda: gnn_impls.GATv2Conv(5, 3, 2, backend="csr"), "edge_index", "GATv2Conv(5, 3, heads=2)"),
    (
        lambda: pyg.GATv2Conv(5, 3, share_weights=True),
        "edge_index",
        "GATv2Conv(5, 3, share_weights=True)",
    ),
    (lambda: pyg.GATConv(5, 3, residual=True), "edge_index", "GATConv(5, 3, residual=True)"),
    (lambda: pyg.GATConv(5, 1, heads=4), "edge_index", "GATConv(5, 1, heads=4)"),
    (
        lambda: Around(pyg.GATConv(4, 2, 2), lambda gat, x, graph: gat(x, graph) + x),
        "edge_index",
        "GATConv(4, 2, heads=2, residual=True)",
    ),
    (lambda: NeedsWeights(pyg.GCNConv(3, 2)), "coo", "GCNConv(3, 2)"),
    *(
        (lambda ending=ending: DenseGCN(ending=ending), "dense", "GCNConv(6, 4)")
        for ending in (nn.LeakyReLU(0.3, True), nn.GELU("tanh"), nn.PReLU(), nn.LogSoftmax(1))
    ),
]


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, a second thread only waits."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def quick_every(step, cases):
    """Leave the others to the slow run."""
    return [
        pytest.param(*case, marks=[pytest.mark.slow] * bool(number % step))
        for number, case in enumerate(cases)
    ]


def told(verdict):
    return " ".join(str(verdict).split())


def headline(verdict):
    return " ".join(str(verdict).partition("\n\n")[0].split())


@pytest.mark.parametrize(("build", "form", "line"), quick_every(4, RIGHT))
def test_a_right_layer_passes_and_the_printed_lines_replace_it(build, form, line):
    layer = build().eval()
    verdict = check(layer)
    assert verdict.passed is True, verdict
    calling = verdict.reading.calling
    assert (calling.form, verdict.line) == (form, f"gnn_impls.{line}")

    for parameter in layer.parameters():  # as training would, after the check
        nn.init.normal_(parameter)
    x = torch.randn(20, verdict.reading.width)
    index = (torch.rand(20, 20) < 0.1).fill_diagonal_(not verdict.reading.equation.loops)
    index = index.nonzero().T
    graph, x = calling.graph(index, None, x), x[None] if calling.batched else x
    names = {"gnn_impls": gnn_impls, "torch": torch, "verdict": verdict, "x": x}
    names |= {"adj": graph, "edge_index": graph, "prelu": getattr(layer, "ending", None)}
    if "edge_weight" in calling.arguments:
        names |= {"edge_index": graph.indices(), "edge_weight": graph.values()}
    code = replacement(verdict.reading)
    assert all(each in str(verdict) for each in code.splitlines())
    exec(code.replace("\nverdict", ".eval()\nverdict"), names)
    found = names["out"].reshape(20, -1), calling.call(layer, x, graph)
    assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "ending",
    [nn.SELU(), nn.SiLU(), nn.Tanh(), nn.Sigmoid(), nn.Softplus(2), nn.ReLU6(), nn.ELU(0.5)],
)
@pytest.mark.slow
def test_any_usual_activation_may_end_a_layer(ending):
    assert check(DenseGCN(ending=ending))


@pytest.mark.parametrize(
    ("build", "duty", "risk"),
    [
        (lambda: DenseGAT(flaw="finite"), "adds the self-loops.", "-9e15"),
        (lambda: DenseGAT(flaw="nan"), "adds the self-loops.", "NaN"),
        (lambda: EdgeGCN(flaw="zero"), "adds the self-loops.", "NaN"),
        (SpmmGCN, "adds the self-loops and normalises the graph.", ""),
        (AddedMaskGAT, "adds the self-loops and gives the graph as a mask of 0 and -inf.", "NaN"),
    ],
)
def test_the_headline_of_a_pass_says_what_the_caller_must_do(build, duty, risk):
    verdict = check(build())
    assert verdict.passed and f"if its caller {duty}" in headline(verdict)
    assert risk in told(verdict)


def assert_named(verdict, mistakes, kind):
    assert verdict.passed is False
    wanted = mistakes.split(" | ")
    assert len(verdict.mistakes) == len(wanted), verdict
    assert all(words in each for words, each in zip(wanted, verdict.mistakes, strict=True)), verdict
    assert wanted[0] in headline(verdict)
    assert next(iter(verdict.except_on), None) == kind
    assert ("is a correct" in headline(verdict)) == (kind not in (trials.PLAIN, None))


GCN_FLAWS = [
    ("unnormalised", "never normalises", trials.PLAIN),
    ("no root", "not by their square roots", trials.PLAIN),
    ("positive", "power 1/2", trials.PLAIN),
    ("target side", "target's side only", trials.PLAIN),
    ("source side", "source's side only", trials.PLAIN),
    ("source degree", "degree of its source", trials.PLAIN),
    ("uncounted", "is not counted", trials.PLAIN),
    ("late loops", "after it normalises", trials.PLAIN),
    ("two loops", "added them twice", trials.PLAIN),
    ("x_i", "Each message is the target's own row", trials.PLAIN),
    ("mean", "takes the mean", trials.PLAIN),
    ("no graph", "ignores the graph", trials.PLAIN),
    ("other axis", "degrees along the wrong axis", trials.DIRECTED),
    ("dropout", "dropout stays on", None),
]
GAT_FLAWS = [
    ("by source", "over the edges that a node sends", trials.PLAIN),
    ("by head", "over the heads", trials.PLAIN),
    ("all edges", "over all edges", trials.PLAIN),
    ("no softmax", "applies no softmax", trials.PLAIN),
    ("undivided", "has no softmax | overflows", trials.PLAIN),
    ("unused", "scores have no effect", trials.PLAIN),
    ("x_i", "x_i in place of x_j", trials.PLAIN),
    ("mean", "takes the mean", trials.PLAIN),
    ("no graph", "ignores the graph", trials.PLAIN),
    ("summed heads", "sums its heads", trials.PLAIN),
    ("unsummed", "over the channels", trials.PLAIN),
    ("linear", "no LeakyReLU", trials.PLAIN),
    ("minus", "negates", trials.PLAIN),
    ("overflow", "overflows", trials.LARGE),
    ("dropout", "dropout stays on", None),
    ("early dropout", "before the attention is normalised", None),
]


@pytest.mark.parametrize(
    ("cls", "flaw", "mistakes", "kind"),
    [
        *quick_every(5, [(cls, *flaw) for flaw in GCN_FLAWS for cls in (MatrixGCN, ListGCN)]),
        *quick_every(5, [(cls, *flaw) for flaw in GAT_FLAWS for cls in (MatrixGAT, ListGAT)]),
        (DenseGCN, "matrix", "whole degree matrix", trials.PLAIN),
        (DenseGCN, "ones", "is not counted | nodes equals its number of features", trials.PLAIN),
        (DenseGCN, "counted", "Sum the weights", trials.LOOPED),
        (DenseGCN, "noise", "random in evaluation", None),
        (DenseGCN, "in place", "changes its inputs", None),
        (AddedMaskGAT, "inverted", "mask is inverted", trials.PLAIN),
        (AddedMaskGAT, "unsummed", "over the channels", trials.PLAIN),
        (EdgeGAT, "clamped", "own softmax goes wrong", trials.LARGE),
    ],
)
def test_a_known_mistake_is_named_and_no_other(cls, flaw, mistakes, kind):
    assert_named(check(cls(flaw=flaw)), mistakes, kind)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "flaw", "mistakes", "kind"),
    [
        *((partial(ListGAT, v2=True), *flaw) for flaw in GAT_FLAWS),
        (DenseGAT, "late mask", "masks after the softmax", trials.PLAIN),
        (DenseGAT, "zero mask", "masks the scores with 0", trials.PLAIN),
        (DenseGAT, "no mask", "each node attends to all", trials.PLAIN),
        (MatrixGAT, "inverted", "mask is inverted", trials.PLAIN),
        (GuideGCN, "row", "degrees along the wrong axis", trials.DIRECTED),
        (GuideGCN, "mean", "takes the mean", trials.PLAIN),
        (GuideGCN, "same end", "degree of its source", trials.PLAIN),
        (BatchedMeanGCN, "keepdim", "degree of its source", trials.PLAIN),
        (DenseGAT, "exp", "overflows", trials.LARGE),
        (DenseGAT, "early dropout", "before the attention is normalised", None),
        (DenseGAT, "linear", "no LeakyReLU", trials.PLAIN),
        (HalvesGAT, "transposed", "over the edges that a node sends", trials.PLAIN),
        (BatchedGAT, "axis", "over the edges that a node sends", trials.PLAIN),
        (EdgeGAT, "heads", "over the heads", trials.PLAIN),
        (SharedVectorGAT, "own row", "x_i in place of x_j", trials.PLAIN),
        (RowSumGAT, "minus", "negates | overflows", trials.PLAIN),
        (RowSumGAT, "global", "own softmax goes wrong", trials.LARGE),
        (RowSumGAT, "early dropout", "before the attention is normalised", None),
    ],
)
def test_a_known_mistake_is_named_in_other_styles(cls, flaw, mistakes, kind):
    assert_named(check(cls(flaw=flaw)), mistakes, kind)


def test_a_new_mistake_is_one_entry(monkeypatch):
    halved = Mistake("It halves its scores.", scores=lambda t, scores: scores / 2)
    monkeypatch.setattr(mistakes, "GLARING", (*mistakes.GLARING, halved))
    assert check(AddedMaskGAT("scaled")).mistakes == [halved.text]


def test_the_headline_names_a_mistake_that_shows_on_every_graph_first():
    layer = DenseGCN(flaw="other axis", ending=lambda out: nn.functional.dropout(out, 0.5))
    verdict = check(layer)
    assert headline(verdict).startswith("DenseGCN is not a correct GCN. Its dropout stays on")
    assert verdict.except_on == [trials.DIRECTED] and "wrong axis" in verdict.mistakes[1]


def test_a_layer_that_takes_its_graph_when_it_is_built():
    verdict = check(lambda adj: OneGraphGCN(6, 4, adj))
    assert verdict.passed and verdict.line == "gnn_impls.GCNConv(6, 4, bias=False)"
    x, adj = torch.randn(9, 6), torch.ones(9, 9).triu(1)
    names = {"gnn_impls": gnn_impls, "verdict": verdict, "x": x, "adj": adj}
    exec(replacement(verdict.reading), names := names | {"layer": OneGraphGCN(6, 4, adj)})
    assert_close(names["out"], names["layer"](x))
    with pytest.raises(ValueError, match="pass the layer that you built"):
        verdict.copy_weights(names["ours"])

    assert check(lambda edge_index: Holding(ListGCN(), edge_index), graph_as="edge_index")
    assert "whole degree matrix" in told(check(lambda adj: OneGraphGCN(6, 4, adj, "matrix")))
    ones = told(check(lambda adj: OneGraphGCN(16, 8, adj, "ones")))
    assert "is not counted" in ones and "nodes equals its number of features" in ones


def test_a_plain_sum_passes_if_its_caller_can_pass_edge_weights():
    layer = pyg.GCNConv(3, 2, normalize=False)
    verdict = check(layer)
    assert verdict.passed and "normalises the graph" in headline(verdict)
    inputs = {"x": torch.randn(3, 3), "edge_index": torch.tensor([[0, 1], [1, 2]])}
    inputs["edge_weight"] = torch.rand(2)
    exec(
        replacement(verdict.reading), names := {"gnn_impls": gnn_impls, "verdict": verdict} | inputs
    )
    assert_close(names["out"], layer(**inputs))


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda: SpmmGCN(flaw="pattern"), "never normalises"),
        (lambda: WrongDefault(pyg.GCNConv(3, 2, normalize=False)), "not by their square roots"),
        (lambda: Around(SpmmGCN(), lambda f, x, a: f(x, a * (1 - torch.eye(len(a))))), "drops the"),
        (lambda: Around(nn.Linear(3, 2), lambda f, x, a: a.softmax(1) @ f(x)), ""),
        (lambda: DenseGCN(flaw="no root", ending=nn.Hardtanh(-1e-7, 1e-7)), ""),
    ],
)
def test_neither_a_caller_nor_an_activation_excuses_a_mistake(build, text):
    verdict = check(build())
    assert not verdict and "is not a correct GCN." in headline(verdict)
    assert text in headline(verdict)


def test_only_an_attention_layer_may_hold_a_parameter_that_it_does_not_use():
    gat = Around(pyg.GATConv(3, 3), lambda gat, x, graph: gat(x, graph) + x)
    gcn = MatrixGCN()
    gat.skip, gcn.attention = nn.Linear(3, 3, bias=False), nn.Linear(6, 1, bias=False)
    verdict = check(gat)
    assert verdict and "no effect on its output: skip.weight" in told(verdict)
    assert not check(gcn)


def test_the_likeliest_call_suits_the_names_of_the_arguments():
    assert "an edge_index [2, E], which raised AttributeError" in told(
        check(Broken(nn.Linear(3, 2)))
    )


def test_a_layer_that_no_call_suits_gets_one_error_and_a_wrapper_that_works():
    verdict = check(NeedsMore(MatrixGCN()))
    assert not verdict.mistakes and str(verdict).count("Error") == 1
    wrapper = textwrap.dedent("\n".join(str(verdict).splitlines()[-3:]))
    filled = wrapper.replace("x=..., graph=..., scale=...", "x, graph, 1")
    exec(filled, names := {"NeedsMore": NeedsMore})
    assert check(names["Wrapped"](MatrixGCN()))


def test_an_unknown_mistake_gets_an_input_that_repeats_it_and_no_guess():
    layer = HalvesGAT(flaw="scaled").eval().double()
    verdict = check(layer)
    printed = dict(re.findall(r"- (\w+) = (\[[-\d.,\[\] ]*\])", told(verdict)))
    tensors = {name: torch.tensor(ast.literal_eval(text)) for name, text in printed.items()}
    x, (rows, columns) = tensors.pop("x").double(), tensors.pop("edge_index")
    layer.load_state_dict(tensors)
    adj = torch.zeros(len(x), len(x)).index_put((rows, columns), torch.tensor(1.0))
    assert_close(layer(x, adj), verdict.difference.actual, atol=1e-6, rtol=0)
    assert verdict.line is None and "It has" not in told(verdict)


@pytest.mark.slow
def test_a_convention_that_the_output_leaves_open_is_not_stated():
    assert "self-loops" not in told(check(MatrixGAT("no graph")))


@pytest.mark.parametrize(
    ("cls", "flaw", "kind", "nodes"),
    quick_every(
        3,
        [
            (DenseGCN, "nearly", trials.PLAIN, 2),
            (DenseGCN, "elementwise", trials.PLAIN, 2),
            (DenseGCN, "detached", trials.PLAIN, 2),
            (DenseGCN, "capped", trials.HUB, 33),
            (EdgeGCN, "assigned", trials.PLAIN, 3),
            (SpmmGCN, "symmetrised", trials.DIRECTED, 2),
            (SpmmGCN, "late bias", trials.PLAIN, 2),
            (GuideGCN, "no count", trials.ISOLATED, 2),
            (GuideGCN, "bias twice", trials.PLAIN, 2),
            (BatchedMeanGCN, "first graph", trials.PLAIN, 3),
            (EdgeGAT, "unique", trials.REPEATED, 2),
            (EdgeGAT, "detached", trials.PLAIN, 3),
            (HalvesGAT, "one half twice", trials.PLAIN, 2),
            (HalvesGAT, "scaled", trials.PLAIN, 2),
            (HalvesGAT, "mask by score", trials.BLANK, 2),
            (HalvesGAT, "weak mask", trials.LARGE, 3),
            (BatchedGAT, "first vector", trials.PLAIN, 2),
            (SharedVectorGAT, "repeat", trials.PLAIN, 2),
            (AddedMaskGAT, "scaled", trials.PLAIN, 3),
            (ConvolutionGAT, "two", trials.LOOPED, 2),
        ],
    ),
)
def test_another_mistake_gets_a_small_graph_and_both_results(cls, flaw, kind, nodes):
    verdict = check(cls(flaw=flaw))
    assert (verdict.passed, verdict.except_on, verdict.mistakes) == (False, [kind], [])
    assert verdict.reading.binding.model[:3].upper() in cls.__name__
    difference = verdict.difference
    assert len(difference.x) == nodes
    assert not difference.actual.allclose(difference.expected, atol=1e-5)
    assert "  yours" in str(verdict) and "  expected" in str(verdict)


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda: pyg.GCNConv(6, 4, cached=True), "keeps something from an earlier call"),
        (lambda: pyg.SAGEConv(6, 4), "set them to zero: lin_r.weight"),
        (lambda: DenseGAT(flaw="score bias"), "set them to zero: a.bias"),
        (lambda: DenseGCN(ending=nn.Softmax(0)), "is not a correct GCN"),
        (lambda: DenseGCN(6, 1, "no root", nn.Softmax(1)), "is not a correct"),
        (lambda: Chained(pyg.GCNConv(3, 2, normalize=False)), "never normalises"),
        (lambda: OneGraphGCN(6, 4, torch.ones(5, 5)), "check(lambda adj: OneGraphGCN(..., adj))"),
        (lambda: lambda adj: OneGraphGCN(adj), "Building it from a graph raised TypeError"),
        (lambda: lambda adj: 3, "not a torch.nn.Module"),
        (lambda: ConvolutionGAT(flaw="training"), "other numbers in training mode"),
        (lambda: AnyAxesGAT(dim=1), "[B, N, N], but gives wrong numbers"),
        (lambda: DenseGCN(ending=lambda out: out[1:]), "not a row for each node"),
        (lambda: nn.Linear(3, 4), "class Wrapped(Linear)"),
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
    for convention in ("the edge from j to i", "adds self-loops", "slope is 0.2", "ends in elu"):
        assert convention in text
    assert "makes two" in told(check(DenseGCN()))
    assert "In float32" in told(check(EdgeGCN()))


def test_arguments_settle_a_doubt():
    assert check(SpmmGCN(), graph_as="dense").reading.calling.form == "dense"
    assert "fit no GAT" in told(check(EdgeGCN(), model="gat"))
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
