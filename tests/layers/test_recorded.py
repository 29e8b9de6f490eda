"""Layers as users write them, many of them meant to fool the recording, against plain PyG."""

import contextlib
import copy
import functools
import gc
import itertools
import math
import pickle
import random
import subprocess
import sys
import weakref
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric import EdgeIndex
from torch_geometric.utils import degree, softmax

from gnn_impls import accelerate
from tests.backends.fused_cpu.test_cost import allocations

pytestmark = [
    pytest.mark.usefixtures("any_size"),
    pytest.mark.filterwarnings("ignore:accelerate served no layer"),
]

SIZE = 8  # of nodes, edges and features alike, so that no shape tells them apart


class Layer(pyg.MessagePassing):
    def __init__(self, aggr="add", **options):
        super().__init__(aggr, **options)
        self.lin, self.pair = nn.Linear(SIZE, SIZE), nn.Linear(2 * SIZE, SIZE)
        self.gate, self.norm = nn.Linear(2 * SIZE, 1), nn.BatchNorm1d(SIZE)
        self.vector, self.number = nn.Parameter(torch.randn(SIZE)), nn.Parameter(torch.randn(()))
        self.matrix = nn.Parameter(torch.randn(SIZE, SIZE))
        self.act = nn.Sequential(nn.LeakyReLU(0.3, inplace=True), nn.Identity())
        self.register_buffer("seen", torch.zeros(()))
        self.slope, self.count, self.log = 0.2, 0, []
        self.settings = SimpleNamespace(scales={"source": 2.0})

    def forward(self, x, edge_index, e, w, **options):
        return self.propagate(edge_index, x=x, e=e, w=w, **options)

    @property
    def root(self):
        return math.sqrt(self.slope)

    @property
    def counted(self):
        self.count += 1
        return self.count

    def helper(self, rows):
        return rows.tanh() * self.root


_numbers = itertools.count()


@functools.cache
def class_of(**members):
    for name, method in members.items():
        method.__name__ = name  # by which PyG knows it
    return type(f"Layer{next(_numbers)}", (Layer,), {"__module__": __name__, **members})


def layer_of(message, aggr="add", members=(), **options):
    torch.manual_seed(0)
    return class_of(message=message, **dict(members))(aggr, **options).double()


def in_place(self, x_j, x_i, e):
    before = x_j
    x_j += e
    x_j.mul_(x_i).relu_()
    return before


def in_place_on_a_view(self, x_j, e):
    x_j.view(-1, SIZE).add_(e)
    return x_j


def changes_an_argument(self, x_j, w):
    w.data.mul_(2)
    return x_j * w[:, None]


def keeps_its_gate(self, x_j, x_i):
    self.kept = (x_j + x_i).sigmoid()
    return self.kept * x_j


def has_a_global(self, x_j):
    global SIZE
    SIZE = 8
    return x_j


def swallows_errors(self, x_j):
    try:
        return x_j.flip(0)
    except Exception:
        return x_j


def counter():
    count = 0

    def message(self, x_j):
        nonlocal count
        count += 1
        return x_j * (count > 0)

    return message


SERVED = {
    "guide": lambda self, x_j, w: w.view(-1, 1) * x_j,
    "ogb": lambda self, x_j, e, w: w.view(-1, 1) * F.relu(x_j + e),
    "weights along the features": lambda self, x_j, w: x_j * w,
    "weights as a row": lambda self, x_j, w: x_j * w.view(1, -1),
    "weights of weights": lambda self, x_j, w: x_j * (w.sigmoid() * self.number)[:, None],
    "a vector as a column": lambda self, x_j: x_j * self.vector.unsqueeze(1),
    "a parameter per edge": lambda self, x_j, x_i: (x_j * self.matrix - x_i).abs(),
    "parameters": lambda self, x_j: (x_j * self.vector + self.number.exp()).tanh(),
    "an outer product": lambda self, x_j, w: x_j + w[:, None] * self.vector,
    "numbers": lambda self, x_j, x_i: 1 - 2 / (3 + (x_j - x_i) ** 2) ** 0.5,
    "a mask": lambda self, x_j, x_i, w: (x_i > 0).double() * x_j * (w > 0).view(-1, 1),
    "where": lambda self, x_j, x_i, e: torch.where(x_i > e, x_j, 0.5).clamp(-1, 1),
    "detach": lambda self, x_j, x_i: x_j * x_i.detach() + torch.max(x_j.detach(), x_j * 2),
    "modules": lambda self, x_j, e: self.act(x_j + self.lin(e)),
    "methods": lambda self, x_j: self.helper(x_j) * self.settings.scales["source"],
    "questions": lambda self, x_j, e: (
        x_j / x_j.size(-1) + e if isinstance(e, Tensor) and not hasattr(self, "no") else None
    ),
    "in place": in_place,
    "a joined map": lambda self, x_j, x_i: self.pair(torch.cat([x_i, x_j - x_i], dim=-1)),
    "a map with edges": lambda self, x_j, e: self.pair(torch.cat([x_j, e], 1)).relu(),
    "a narrow gate": lambda self, x_j, x_i: self.gate(torch.cat([x_i, x_j], 1)).sigmoid() * x_j,
    "heads": lambda self, x_j, w: (x_j.view(-1, 2, 4) * w.view(-1, 1, 1)).view(x_j.size(0), -1),
    "maximum": lambda self, x_j, e: torch.maximum(x_j, e) * self.vector,
    "a copy of the edges' rows": lambda self, x_j, e: x_j * (e.clone() * self.vector),
    "an unused index": lambda self, x_j, index: -x_j,
}
REFUSED = {
    "mean": (lambda self, x_j: x_j - x_j.mean(0), "Tensor.mean"),
    "transposed": (lambda self, x_j: x_j.T, "Tensor.T"),
    "regrouped": (lambda self, x_j: x_j.view(4, -1).view(-1, SIZE) * 2, "mixes the edges"),
    "first row": (lambda self, x_j: x_j * x_j[0], "indexes"),
    "a gate along the features": (
        lambda self, x_j, x_i: self.gate(torch.cat([x_i, x_j], 1)).view(-1) * x_j,
        "mixes the edges",
    ),
    "softmax": (lambda self, x_j, index: softmax(x_j, index), "calls softmax"),
    "degree": (lambda self, x_j, index: x_j / degree(index)[index, None], "calls degree"),
    "size": (lambda self, x_j: x_j / x_j.size(0), "number of edges"),
    "len": (lambda self, x_j, w: x_j / len(w), "number of edges"),
    "targets": (lambda self, x_j, size_i: x_j * (size_i == SIZE), "reads size_i"),
    "branch": (lambda self, x_j: x_j if self.number > 0 else -x_j, "reads the values"),
    "equality": (lambda self, x_j, w: x_j * (w == 0).view(-1, 1), "Tensor.__eq__"),
    "a product of matrices": (lambda self, x_j: x_j @ self.matrix, "Tensor.__matmul__"),
    "the largest feature": (lambda self, x_j: x_j - x_j.max(), "along an axis"),
    "rows on top of rows": (lambda self, x_j: torch.cat([x_j, x_j])[:SIZE], "along axis 0"),
    "a mapped difference": (lambda self, x_j, x_i: self.lin(x_j - x_i), "sum or difference"),
    "dropout": (lambda self, x_j: F.dropout(x_j, 0.5, self.training), "random"),
    "noise": (lambda self, x_j: torch.rand(()) * x_j, "calls rand"),
    "Python's noise": (lambda self, x_j: random.random() * x_j, "calls random"),
    "a norm": (lambda self, x_j: self.norm(x_j), "calls BatchNorm1d"),
    "a buffer": (lambda self, x_j: x_j * self.seen.add_(1), "in place"),
    "a property": (lambda self, x_j: x_j * self.counted, "side effect"),
    "a log": (lambda self, x_j: self.log.append(1) or x_j, "list.append"),
    "printing": (lambda self, x_j: print(end="") or x_j, "calls print"),
    "an attribute": (keeps_its_gate, "side effect"),
    "a global": (has_a_global, "side effect"),
    "a closure": (counter(), "side effect"),
    "an argument": (changes_an_argument, "Tensor.data"),
    "a view": (in_place_on_a_view, "in place"),
    "try": (swallows_errors, "try"),
    "alpha": (lambda self, x_j, e: torch.add(x_j, e, alpha=2), "alpha"),
    "a network": (lambda self, x_j: self.lin(self.lin(x_j).relu()), "network"),
    "joined rows": (lambda self, x_j, e: torch.cat([x_j, e], -1), "joins"),
    "a long sum": (lambda self, x_j: sum([x_j] * 100), "64 steps"),
    "a very long sum": (lambda self, x_j: sum([x_j] * 1000), "64 steps"),
    "a narrower type": (lambda self, x_j: (x_j.float() * 1.1).double(), "round"),
}


def inputs(nodes=SIZE, edges=SIZE):
    torch.manual_seed(1)
    x, e, w = (torch.randn(shape).double() for shape in [(nodes, SIZE), (edges, SIZE), edges])
    index = torch.randint(nodes - 1, (2, edges))
    return [x.requires_grad_(), index, e.requires_grad_(), w.requires_grad_()]


def call(layer, *arguments):
    return layer(*arguments)


def outcome(layer, program, arguments):
    """The result, every gradient, and whatever else the call may have left behind."""
    arguments = copy.deepcopy(arguments)
    torch.manual_seed(2)
    random.seed(2)
    out = program(layer, *arguments)
    learned = [each for each in [*arguments, *layer.parameters()] if torch.is_tensor(each)]
    learned = [each for each in learned if each.requires_grad]
    grads = torch.autograd.grad(out, learned, torch.randn_like(out), allow_unused=True)
    state = layer.count, len(layer.log), layer.state_dict(), random.random(), torch.rand(1)
    return out, grads, state, learned


def assert_same(layer, program=call, arguments=None, backend="auto", **tolerance):
    ours, arguments = accelerate(copy.deepcopy(layer), backend), arguments or inputs()
    actual, expected = (outcome(each, program, arguments) for each in (ours, layer))
    assert_close(actual, expected, equal_nan=True, **tolerance)
    return ours.road


@pytest.mark.parametrize("name", SERVED)
@pytest.mark.parametrize(("aggr", "backend"), [("add", "auto"), ("max", "edge_list")])
def test_an_elementwise_message_is_served(name, aggr, backend):
    assert assert_same(layer_of(SERVED[name], aggr), backend=backend).reason == ""


@pytest.mark.parametrize("name", REFUSED)
def test_any_other_runs_pygs_code_once_and_says_why(name):
    message, reason = REFUSED[name]
    road = assert_same(layer_of(message))
    assert road.name == "pyg"
    assert reason in road.reason


@pytest.mark.parametrize("name", ["guide", "ogb", "a map with edges", "a narrow gate", "heads"])
@pytest.mark.parametrize("edges", [0, 1, 30])
def test_other_numbers_of_edges(name, edges):
    if (name, edges) != ("heads", 0):  # which PyG cannot reshape
        assert_same(layer_of(SERVED[name], "mean"), arguments=inputs(5, edges))


def test_a_recording_that_ends_late_leaves_no_trace():
    def message(self, x_j, w):
        rows = self.lin(x_j) + x_j
        return rows * self.counted * torch.rand(()) if self.count is not None and self.log else rows

    def program(layer, *arguments):
        first = layer(*arguments)
        layer.log.append(1)
        return first + layer(*arguments)

    assert assert_same(layer_of(message), program).name == "pyg"


def test_nothing_is_frozen_in():
    def program(layer, *arguments):
        outs = [layer(*arguments)]
        for name, value in [("slope", 0.7), ("act", nn.SiLU()), ("act", F.softplus)]:
            delattr(layer, name)
            setattr(layer, name, value)
            outs.append(layer(*arguments))
        return torch.stack(outs)

    layer = layer_of(lambda self, x_j, x_i: self.act(F.leaky_relu(x_j - x_i, self.slope)))
    assert assert_same(layer, program).name == "fused_cpu"


@pytest.mark.parametrize("name", ["ogb", "parameters", "a joined map", "weights of weights"])
@pytest.mark.parametrize("aggr", ["add", "max"])
def test_inputs_may_change_in_place_before_the_backward(name, aggr):
    def program(layer, x, index, e, w):
        x, e = x * 1, e * 1
        x += layer(x, index, e, w)
        e += 1
        return x

    assert assert_same(layer_of(SERVED[name], aggr), program).name != "pyg"


@pytest.mark.parametrize("name", ["ogb", "numbers", "a joined map", "a narrow gate"])
def test_a_node_without_edges_spoils_nothing(name):
    arguments = inputs()
    arguments[0].data[-1] = torch.nan
    assert_same(layer_of(SERVED[name]), arguments=arguments)


def penalty(layer, x, *rest):
    return torch.autograd.grad(layer(x, *rest).square().sum(), x, create_graph=True)[0]


def hooked(layer, *arguments):
    layer.lin.register_forward_hook(lambda module, given, out: out * 2)
    return layer(*arguments)


def hooked_everywhere(layer, *arguments):
    with nn.modules.module.register_module_forward_hook(lambda module, given, out: out * 2):
        return layer(*arguments)


def explained(layer, *arguments):
    layer.explain, layer._edge_mask = True, torch.rand(SIZE)
    masked = layer(*arguments)
    layer.explain = False
    return masked + layer(*arguments)


PROGRAMS = {
    "pair": lambda layer, x, index, *rest: layer((x, x[:7] * 2), index, *rest),
    "size": lambda layer, x, *rest: layer(x, *rest, size=(SIZE, 11)),
    "EdgeIndex": lambda layer, x, index, *rest: layer(
        x, EdgeIndex(index, sparse_size=(SIZE, 7)), *rest
    ),
    "batch": lambda layer, x, *rest: layer(torch.stack([x, -x]), *rest),
    "float32 nodes": lambda layer, x, *rest: layer(x.float(), *rest),
    "integer weights": lambda layer, x, index, e, w: layer(x, index, e, (3 * w).long()),
    "one weight": lambda layer, x, index, e, w: layer(x, index, e[:1], w[:1]),
    "checkpoint": lambda layer, *arguments: checkpoint(layer, *arguments, use_reentrant=False),
    "vmap": lambda layer, x, *rest: torch.vmap(lambda x: layer(x, *rest))(torch.stack([x, -x])),
    "penalty": penalty,
    "hooked": hooked,
    "hooked everywhere": hooked_everywhere,
    "explained": explained,
}


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", ["guide", "ogb", "modules"])
def test_unusual_calls(name, program):
    assert_same(layer_of(SERVED[name], "mean"), PROGRAMS[program])


@pytest.mark.parametrize("aggr", ["add", "max"])
@pytest.mark.parametrize("name", ["guide", "ogb", "modules", "a joined map"])
def test_autocast(name, aggr):
    def program(layer, x, index, e, w):
        with torch.autocast("cpu", torch.bfloat16):
            return layer.float()(layer.lin(x.float()), index, e.float(), w.float())

    assert_same(layer_of(SERVED[name], aggr), program, rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    ("options", "is_served"),
    [
        ({"aggr": pyg.MinAggregation()}, True),
        ({"aggr": "mul"}, False),
        ({"flow": "target_to_source"}, False),
        ({"node_dim": 1}, False),
        ({"members": {"update": lambda self, out, x: self.lin(out) + x}}, True),
        ({"members": {"update": lambda self, out, x_j: out + x_j}}, False),
        ({"members": {"aggregate": lambda self, inputs, index: inputs * index}}, False),
        ({"members": {"_aggregate": lambda self: None}}, False),
    ],
)
def test_other_settings_and_methods(options, is_served):
    assert (assert_same(layer_of(SERVED["ogb"], **options)).name != "pyg") == is_served


def test_decomposed_layers_see_a_part_of_each_row():
    assert_same(layer_of(lambda self, x_j: x_j / x_j.size(-1), decomposed_layers=2))


@pytest.mark.parametrize("row", [(1, 1), (2, 4), (2, 1), (1, 4)])
def test_rows_with_heads(row):
    def program(layer, x, index, e, w):
        e = e[:, : math.prod(row)].view(SIZE, *row)
        return layer(x.view(SIZE, 2, 4), index, e, w[:2, None])

    layer = layer_of(lambda self, x_j, x_i, e, w: (x_j + x_i).relu() * e + w, node_dim=0)
    assert (assert_same(layer, program).name == "pyg") == (row in [(2, 1), (1, 4)])


def test_a_product_in_place_keeps_the_dtype_of_the_rows():
    def message(self, x_j, w):
        x_j *= w.view(-1, 1)
        return x_j

    assert assert_same(layer_of(message)).name != "pyg"
    assert_same(layer_of(message), PROGRAMS["float32 nodes"])


def test_complex_rows_keep_their_imaginary_part():
    def program(layer, x, *rest):
        return layer(torch.complex(x, 2 * x), *rest)

    assert_same(layer_of(lambda self, x_j: x_j.abs()), program)


@pytest.mark.parametrize(
    "message",
    [
        lambda self, x_j, x_i: self.pair(torch.cat([x_i, x_j - x_i], 1)),
        lambda self, x_j, e: self.pair(torch.cat([x_j, x_j - e], 1)),
        lambda self, x_j, e: self.pair(torch.cat([x_j, x_j + -e], 1)),
    ],
)
def test_a_column_far_from_zero_keeps_its_differences(message):
    layer, (x, index, e, w) = layer_of(message).float(), inputs(edges=40)
    x, e = (each.detach().float() + 1e6 * torch.eye(SIZE)[0] for each in (x, e))
    layer.pair.weight.data[:, 0] = 0  # it ignores the large column, but not its differences
    ours = accelerate(copy.deepcopy(layer))
    assert_close(ours(x, index, e, w), layer(x, index, e, w))
    assert ours.road.name == "fused_cpu"


@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.autograd.graph.save_on_cpu])
@pytest.mark.parametrize("name", ["ogb", "a map with edges", "a copy of the edges' rows"])
def test_constant_edge_features_may_be_refilled_before_the_backward(name, context):
    def program(layer, x, index, e, w):
        outs = []
        for _ in range(2):
            with context():
                outs.append(layer(x, index, e.detach(), w))
            e.detach().numpy()[:] *= -2
        return torch.stack(outs)

    assert assert_same(layer_of(SERVED[name]), program).name == "fused_cpu"


def test_layers_share_one_copy_of_constant_edge_features():
    layer, (x, index, e, w) = accelerate(layer_of(SERVED["ogb"])), inputs(edges=4000)
    peak, _ = allocations(lambda: [layer(x, index, e.detach(), w) for _ in range(8)])
    assert e.nbytes < peak < 4 * e.nbytes


@pytest.mark.parametrize("has_gradients", [False, True])
@pytest.mark.parametrize("name", [*SERVED, "mean", "a log", "a long sum"])
def test_no_call_keeps_an_argument(name, has_gradients):
    layer = accelerate(layer_of(SERVED.get(name) or REFUSED[name][0]))
    gc.disable()
    try:
        arguments = inputs()
        with torch.set_grad_enabled(has_gradients):
            layer(*arguments)
        dropped = [weakref.ref(each) for each in arguments]
        del arguments
        assert [each() for each in dropped] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize("lazy", [lambda: pyg.Linear(-1, SIZE), lambda: nn.LazyLinear(SIZE)])
@pytest.mark.parametrize("name", ["modules", "a network"])
def test_a_lazy_map_gets_pygs_weights_inside_a_checkpoint(name, lazy):
    layer = layer_of(SERVED.get(name) or REFUSED[name][0])
    layer.lin = lazy()

    def program(each, *arguments):  # PyG 2.6 copies a lazy map as float32
        return PROGRAMS["checkpoint"](each.double(), *arguments)

    assert (assert_same(layer, program).name == "pyg") == (name in REFUSED)


def test_exp_has_torchs_whole_range():
    layer = layer_of(lambda self, x_j: F.softplus(x_j).log() + x_j.exp() / (1 + x_j.exp()))
    x, index = torch.tensor([[-88.0, -95.0, 88.5]]), torch.zeros(2, 1, dtype=torch.long)
    ours = accelerate(copy.deepcopy(layer))
    assert_close(ours(x, index, None, None), layer(x, index, None, None))
    assert ours.road.name == "fused_cpu"


def optional_edges(self, x_j, e):
    return x_j.mean(0) if e is None else torch.maximum(x_j, e).view(-1, 11)


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (lambda: pyg.EdgeConv(pyg.MLP([64, 32, 32])), "calls BatchNorm1d"),
        (lambda: pyg.EdgeConv(pyg.MLP([64, 32, 32], norm=None)), "runs a network"),
        (lambda: pyg.PointTransformerConv(32, 32), "takes ptr"),
        (lambda: layer_of(lambda self, x_j: x_j.view(-1, 16).flip(0)), "Tensor.flip"),
        (lambda: layer_of(optional_edges), None),
    ],
)
def test_a_layer_is_left_alone_only_if_no_call_could_be_served(layer, reason):
    road = accelerate(layer()).road
    assert reason in road.reason if reason else road is None


class Ogb(Layer):
    def message(self, x_j, e):
        return (x_j + e).relu()


class StaticMessage(Layer):
    @staticmethod
    def message(w, x_j):
        return x_j if w is None else w.view(-1, 1) * x_j


class StaticUpdate(Ogb):
    @staticmethod
    def update(out, x):
        return out + x


class OldSuper(Ogb):
    def forward(self, *arguments):
        return super(self.__class__, self).forward(*arguments)


class LateAttribute(Ogb):
    def forward(self, x, edge_index, *rest):
        self._links = edge_index
        return super().forward(x, edge_index, *rest)


@pytest.mark.parametrize("kind", [StaticMessage, StaticUpdate, OldSuper, LateAttribute])
def test_a_class_that_a_subclass_would_break_is_left_alone(kind):
    assert assert_same(kind().double()).name == "pyg"


class Doubled(pyg.GINEConv):
    def message(self, x_j, edge_attr):
        return 2 * super().message(x_j, edge_attr)


def test_a_users_class_keeps_its_identity():
    layer, (x, index, e, _) = Doubled(nn.Identity()), inputs()
    expected, text = layer(x, index, e), repr(layer)
    accelerate(layer)
    for twin in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert isinstance(twin, Doubled)
        assert repr(twin) == text
        assert_close(twin(x, index, e), expected)
        assert twin.road.name == "fused_cpu"


@pytest.mark.parametrize(("more", "road"), [(0, "fused_cpu"), (1, "pyg")])
def test_auto_leaves_a_small_graph_to_pyg(more, road, monkeypatch):
    """The backward pass counts as much again."""
    layer, (x, index, e, _) = pyg.GINEConv(nn.Identity()), inputs()
    expected = layer(x, index, e)
    monkeypatch.setattr("gnn_impls.layers.recorded.WORTH_RECORDING", 2 * (e.numel() + more))
    assert_close(accelerate(layer)(x, index, e), expected)
    assert layer.road.name == road


@pytest.mark.parametrize(
    ("shape", "is_learned", "road"),
    [((SIZE, 1), False, "fused_cpu"), ((SIZE, 1), True, "pyg"), ((SIZE, SIZE), False, "pyg")],
)
def test_by_default_a_small_graph_is_served_only_if_it_needs_no_sorting(
    shape, is_learned, road, monkeypatch
):
    monkeypatch.undo()
    x, index, _, w = inputs()
    e = torch.randn(shape).double().requires_grad_(is_learned)
    layer = layer_of(lambda self, x_j, e: e * x_j)
    assert assert_same(layer, arguments=[x, index, e, w]).name == road


@pytest.mark.parametrize(("name", "road"), [("maximum", "fused_cpu"), ("modules", "pyg")])
def test_a_costly_message_is_served_on_half_as_many_edges(name, road, monkeypatch):
    monkeypatch.setattr("gnn_impls.layers.recorded.WORTH_RECORDING", 4 * SIZE * SIZE)
    assert assert_same(layer_of(SERVED[name])).name == road


IN_MAIN = """
import pickle, torch, torch_geometric.nn as pyg, gnn_impls
class Mine(pyg.MessagePassing):
    def forward(self, x, edge_index): return self.propagate(edge_index, x=x)
    def message(self, x_j): return -x_j
layer = pickle.loads(pickle.dumps(gnn_impls.accelerate(Mine(), "edge_list")))
assert layer(torch.ones(2, 3), torch.tensor([[0], [1]])).sum() == -3
assert isinstance(layer, Mine) and layer.road.name == "edge_list"
"""


@pytest.mark.slow
def test_a_class_from_main_without_source_is_served_and_pickled():
    subprocess.run([sys.executable, "-c", IN_MAIN], check=True)
