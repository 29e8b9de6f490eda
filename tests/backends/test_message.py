"""Drawn expressions on each back end, against torch's own functions and PyG's scatter."""

import operator
import random

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.utils import scatter

from gnn_impls.aggregations import Message, Request
from gnn_impls.aggregations.message import SOURCE_ROW, Expression
from gnn_impls.aggregations.operations import OPERATIONS
from gnn_impls.aggregations.request import Links, accumulation_dtype
from gnn_impls.backends import BackendUnavailable, dispatch

SOURCES, TARGETS, EDGES = 13, 9, 40
BACKENDS = ["edge_list", "fused_cpu"]
REDUCERS = ["sum", "mean", "max", "min"]
ROLES = ["source", "target", "edge", "weight", "parameter"]
WITH_A_CONSTANT = ["leaky_relu", "clamp_min", "clamp_max"]
INPUTS = dict.fromkeys(["add", "sub", "mul", "div", "maximum", "minimum"], 2) | {"where": 3}
INPUTS |= dict.fromkeys(["lt", "le", "gt", "ge"], 2)
GINE = Expression(("source", "edge"), (("operand", 0), ("operand", 1), ("add", 0, 1), ("relu", 2)))


def in_torch(name, *inputs):
    if name == "where":
        return torch.where(inputs[2] != 0, *inputs[:2])
    function = getattr(operator, name, None) or getattr(torch, name, None) or getattr(F, name)
    return function(*inputs).double()


def expected(message, index):
    values, rows = [], {"source": index[0], "target": index[1]}
    for name, *inputs in message.expression.steps:
        if name == "operand":
            role = message.expression.roles[inputs[0]]
            values.append(message.tensors()[inputs[0]][rows.get(role, slice(None))].double())
        elif name == "constant":
            values.append(message.constants[inputs[0]])
        else:
            values.append(in_torch(name, *(values[step] for step in inputs)))
    messages = values[-1].expand(index.shape[1], *message.row_shape())
    return scatter(messages, index[1], 0, TARGETS, message.reducer)


def computed(message, index, backend):
    request = Request(kind=Message, backend=backend, dtype=accumulation_dtype(message.x.dtype))
    return dispatch.aggregate(Links(index, SOURCES, TARGETS), request, message)[0]


def edges(count=EDGES):
    """The last source and the last target have no edge, and some edges repeat."""
    return torch.stack([torch.randint(nodes - 1, (count,)) for nodes in (SOURCES, TARGETS)])


def filled(expression, reducer, width, fill=torch.randn, count=EDGES, constants=()):
    rows = {"source": SOURCES, "target": TARGETS, "parameter": 1}
    x, *others = (
        fill(rows.get(role, count), 1 if role == "weight" else width).double().requires_grad_()
        for role in expression.roles
    )
    return Message(
        x=x, others=tuple(others), expression=expression, reducer=reducer, constants=constants
    )


def whole_numbers(*shape):
    return torch.randint(-2, 3, shape)


def assert_same(message, index, backends=BACKENDS, twice=False, **tolerance):
    learned = [each for each in message.tensors() if each.requires_grad]
    grad = torch.randn(TARGETS, *message.row_shape()).to(message.x.dtype)

    def results(out):
        grads = torch.autograd.grad(out, learned, grad.to(out.dtype), create_graph=twice)
        if twice:
            grads = torch.autograd.grad(sum(each.square().sum() for each in grads), learned)
        return out.double(), *grads

    reference = results(expected(message, index))
    for backend in backends:
        actual = results(computed(message, index, backend))
        assert_close(actual, reference, equal_nan=True, **tolerance)


def drawn(rng):
    """Each operand joins the value so far, which then passes through further operations."""
    roles = ("source", *rng.choices(ROLES, k=rng.randint(1, 4)))
    steps = [("constant", 0), *(("operand", k) for k in range(len(roles)))]
    smooth = ["add", "sub", "mul", "maximum", "minimum"]
    value = 1
    for operand in range(2, len(roles) + 1):
        steps.append((rng.choice(smooth), *rng.sample([value, operand], 2)))
        value, name = len(steps) - 1, rng.choice(list(OPERATIONS))
        if name in ("sqrt", "rsqrt", "log", "div"):
            steps.append(("softplus", value))
        others = [rng.randint(1, value) for _ in range(1, INPUTS.get(name, 1))]
        inputs = [len(steps) - 1, 0] if name in WITH_A_CONSTANT else [*others, len(steps) - 1]
        steps += [(name, *inputs), ("add", value, len(steps))]
        value = len(steps) - 1
    return Expression(roles, tuple(steps))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("seed", range(16))
def test_a_drawn_message_has_torchs_output_and_gradients(seed):
    rng = random.Random(seed)
    expression, width = drawn(rng), rng.choice([1, 3, 8, 13, 37])
    message = filled(expression, REDUCERS[seed % 4], width, constants=(rng.uniform(-1, 1),))
    for tensor in rng.sample(message.tensors(), rng.randrange(len(expression.roles))):
        tensor.requires_grad_(False)
    assert_same(message, edges())


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_at_its_kinks_and_where_values_are_not_finite(name):
    values = torch.tensor([0, 0, 1, -1, 0.5, 25, -25, 1e-9, torch.inf, -torch.inf, torch.nan])
    count = INPUTS.get(name, 1)
    inputs = [1, 0] if name in WITH_A_CONSTANT else range(1, count + 1)
    steps = ("constant", 0), *(("operand", k) for k in range(count)), (name, *inputs)
    if not OPERATIONS[name].gradients:
        steps = (*steps, ("add", 1, 2), ("mul", len(steps) - 1, len(steps)))
    expression = Expression(("edge",) * count, steps)
    draw = lambda *shape: values[torch.randint(len(values), shape)]  # noqa: E731
    message = filled(expression, "sum", 8, draw, TARGETS * 4, constants=(0.5,))
    message.tensors()[-1].requires_grad_(name != "where")
    index = torch.arange(TARGETS * 4).remainder(TARGETS).expand(2, -1)
    assert_same(message, index, ["fused_cpu"])


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("count", [0, EDGES, 20_000])
def test_ties_bare_targets_and_split_hubs(reducer, count):
    message, index = filled(GINE, reducer, 5, whole_numbers, count), edges(count)
    index[:, ::2] = 0
    assert_same(message, index)


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("count", [EDGES, 20_000])
def test_a_value_that_is_not_finite_travels_along_edges_alone(reducer, count):
    message = filled(SOURCE_ROW, reducer, 5, count=count)
    with torch.no_grad():
        message.x[0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
        message.x[:, 3], message.x[-1] = -torch.inf, torch.nan
    assert_same(message, edges(count))


@pytest.mark.parametrize("count", [EDGES, 20_000])
@pytest.mark.parametrize("given", [1, torch.inf])
def test_a_targets_gradient_where_its_messages_are_flat(given, count):
    message = filled(GINE._replace(roles=("source", "target")), "mean", 5)
    index, grad = edges(count), torch.full((TARGETS, 5), given).double()
    outs = expected(message, index), computed(message, index, "fused_cpu")
    assert_close(*(torch.autograd.grad(out, message.tensors(), grad) for out in outs))


@pytest.mark.parametrize("reducer", REDUCERS)
def test_second_derivatives(reducer):
    steps = (("operand", 0), ("operand", 1), ("operand", 2), ("mul", 0, 1), ("tanh", 3))
    expression = Expression(("source", "target", "edge"), (*steps, ("add", 4, 2)))
    message = filled(expression, reducer, 5)
    message.others[1].requires_grad_(False)
    assert_same(message, edges(), twice=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reducer", ["sum", "max"])
def test_narrower_types(dtype, reducer):
    message = filled(GINE, reducer, 100, whole_numbers)
    narrow = message.holding(each.detach().to(dtype).requires_grad_() for each in message.tensors())
    step = torch.finfo(dtype).eps
    assert_same(narrow, edges(), rtol=2 * step, atol=4 * step)


@pytest.mark.parametrize("backend", ["dense", "coo", "csr"])
def test_a_matrix_back_end_says_why_it_refuses(backend):
    with pytest.raises(BackendUnavailable, match="no aggregation of an elementwise message"):
        computed(filled(SOURCE_ROW, "max", 5), edges(), backend)
