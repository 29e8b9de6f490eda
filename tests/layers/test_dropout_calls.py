import abc
import copy
import dataclasses
import gc
import inspect
import pickle
import sys
import threading
import weakref
from contextlib import nullcontext
from functools import partial
from typing import ClassVar

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.nn.functional import dropout as imported
from torch.nn.utils import parametrize
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from gnn_impls import accelerate, dropout
from tests.layers.both_imports import needs_to_hetero

pytestmark = pytest.mark.filterwarnings("ignore:accelerate served no layer")
X, SCALE, CALLS = torch.ones(1100, 16), 1, 0
EDGES = torch.randint(1000, (2, 40_000), generator=torch.Generator().manual_seed(0))
this_module = sys.modules[__name__]


def seeded(function, *arguments):
    torch.manual_seed(0)
    return function(*arguments)


def is_ours(function):
    out, ours, torchs = (seeded(each, X) for each in (function, dropout, F.dropout))
    assert torch.equal(out, ours) or torch.equal(out, torchs)
    return torch.equal(out, ours)


def helper(x, p=0.5):
    return F.dropout(x, p)


def outer_helper(x):
    return helper(x)


def decorated(method):
    return lambda self, x: method(self, x)


class Base(nn.Module):
    def forward(self, x):
        return F.dropout(x, training=self.training) * SCALE

    def method(self, x):
        return F.dropout(input=x)

    @staticmethod
    def static(x):
        return F.dropout(x)


def module_with(forward):
    return type("Own", (Base,), {"forward": forward})()


def imports_inside(self, x):
    from torch.nn.functional import dropout

    return dropout(x)


def imports_outside():
    import torch.nn.functional as functional

    return lambda self, x: functional.dropout(x)


class Child(Base):
    def forward(self, x):
        return super().forward(x)


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = F.dropout

    def forward(self, x):
        return self.drop(x)


FORWARDS = {
    "torch.nn": lambda self, x: torch.nn.functional.dropout(x),
    "nn": lambda self, x: nn.functional.dropout(x),
    "by name": lambda self, x: imported(x),
    "inside": imports_inside,
    "in a closure": imports_outside(),
    "method": lambda self, x: self.method(x),
    "static": lambda self, x: self.static(x),
    "helper": lambda self, x: outer_helper(x),
    "module's helper": lambda self, x: this_module.helper(x),
    "comprehension": lambda self, x: [F.dropout(each) for each in [x]].pop(),
    "decorated": decorated(lambda self, x: F.dropout(x)),
}


@pytest.mark.parametrize("name", FORWARDS)
def test_however_it_is_reached(name):
    model = nn.Sequential(module_with(FORWARDS[name]))
    assert not is_ours(model)
    assert is_ours(accelerate(model))
    assert not is_ours(accelerate(model, dropout=False))


@pytest.mark.parametrize("kind", [Base, Child, Holder, nn.Dropout])
def test_copies_and_pickles_keep_it_and_other_instances_do_not_get_it(kind):
    model = accelerate(accelerate(kind()))
    for each in (model, copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert is_ours(each)
        assert isinstance(each, kind)
    assert repr(model) == repr(kind())
    assert inspect.signature(model.forward) == inspect.signature(kind().forward)
    assert not any(map(is_ours, (kind(), helper, F.dropout)))
    assert type(accelerate(model, dropout=False)) is kind


def test_pygs_mlp_gets_it_and_verbose_says_so(capsys):
    plain = nn.Sequential(pyg.MLP([16, 30, 30], dropout=0.5, norm=None), nn.Dropout(0.3))
    model = accelerate(copy.deepcopy(plain), verbose=True)
    said = capsys.readouterr().out.splitlines()
    assert said[-2:] == ["0 (MLP): faster dropout", "1 (Dropout): faster dropout"]
    first, second = plain[0].lins
    right = seeded(lambda: dropout(second(dropout(first(X).relu())), 0.3))
    assert torch.equal(seeded(model, X), right)


def test_a_model_without_dropout_keeps_its_classes():
    class Named(nn.Module):
        def forward(self, x):
            return F.relu(self.dropout(x))

    model = nn.Sequential(Named(), nn.Dropout(0), pyg.MLP([4, 4, 4]), nn.MultiheadAttention(4, 1))
    before = [type(each) for each in model.modules()]
    assert [type(each) for each in accelerate(model).modules()] == before


def test_another_thread_keeps_torchs_during_a_call():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(is_ours(Base())))

    def forward(self, x):
        thread.start()
        thread.join()
        return F.dropout(x)

    accelerate(module_with(forward))(X)
    assert seen == [False]


def test_later_globals_and_patches_take_effect(monkeypatch):
    model = accelerate(Base())
    assert model(X).max() == 2
    monkeypatch.setattr(this_module, "SCALE", 3)
    assert model(X).max() == 6
    monkeypatch.setattr(F, "dropout", lambda x, **_: -x)
    assert model(X).max() == -3
    monkeypatch.setattr(Base, "forward", lambda self, x: "patched")
    assert model(X) == "patched"


def test_code_that_a_subclass_or_a_view_would_change_keeps_torchs(monkeypatch):
    def counts(self, x):
        global CALLS
        CALLS += 1
        return F.dropout(x)

    class Loops(Base):
        def forward(self, x):
            return super(type(self), self).forward(x)

    monkeypatch.setattr(this_module, "CALLS", 0)
    assert not is_ours(accelerate(module_with(counts)))
    assert CALLS == 1
    assert not is_ours(accelerate(Loops()))


def test_a_registry_of_subclasses_is_left_alone():
    class Registered(Base):
        known: ClassVar = []

        def __init_subclass__(cls):
            cls.known.append(cls)

    assert is_ours(accelerate(Registered()))
    assert not Registered.known


@pytest.mark.parametrize("first", [False, True])
def test_parametrizations_come_and_go(first):
    model = Base()
    model.weight = nn.Parameter(torch.ones(2))
    parametrize.register_parametrization(accelerate(model) if first else model, "weight", nn.Tanh())
    with pytest.raises(RuntimeError, match="parametrized"):
        pickle.dumps(accelerate(model))
    assert is_ours(parametrize.remove_parametrizations(model, "weight")) == first


class Checkpointed(Base):
    def __init__(self, what, reentrant):
        super().__init__()
        self.what, self.reentrant, self.inner, self.held = what, reentrant, Base(), helper

    def forward(self, x):
        if self.what == "closure":
            return checkpoint(lambda x: F.dropout(x).square(), x, use_reentrant=self.reentrant)
        function = {
            "method": self.method,
            "helper": helper,
            "function": F.dropout,
            "submodule": self.inner,
            "unseen": self.held,
        }[self.what]
        return checkpoint(squared, function, x, use_reentrant=self.reentrant)


def squared(function, x):
    """Non-reentrant checkpoints recompute only what is saved, and a square saves its input."""
    return function(x).square()


@pytest.mark.parametrize("what", ["closure", "method", "helper", "function", "submodule", "unseen"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_the_same_mask_again(what, reentrant):
    model, x = accelerate(Checkpointed(what, reentrant)), X.clone().requires_grad_()
    assert is_ours(lambda _: model(x).sqrt()) == (what != "unseen")
    out = model(x)
    with FlopCounterMode(display=False):
        out.sum().backward()
    assert_close(x.grad, 2 * out)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["closure", "helper", "submodule"])
@pytest.mark.parametrize(
    ("compiled", "reentrant"),
    [("model", True), ("model", False), ("step", True), ("backward", False), ("backward", True)],
)
def test_a_checkpoint_draws_the_same_mask_again_when_partly_compiled(what, reentrant, compiled):
    model, x = accelerate(Checkpointed(what, reentrant)), X.clone().requires_grad_()

    def part(name, function):
        return torch.compile(function, backend="aot_eager") if name == compiled else function

    def step():
        out = part("model", model)(x)
        part("backward", lambda: out.sum().backward())()
        return out

    torch.compiler.reset()
    out = part("step", step)()
    assert_close(x.grad, 2 * out)


class Textbook(nn.Module):
    def __init__(self, kind=pyg.SAGEConv):
        super().__init__()
        self.conv, self.drop = kind(16, 16), nn.Dropout()

    def forward(self, x, edge_index):
        return self.drop(self.conv(F.dropout(x, 0.5, self.training), edge_index))


class Dropping(pyg.MessagePassing):
    def __init__(self, *_):
        super().__init__()

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=F.dropout(x, 0.5, self.training))

    def message(self, x_i, x_j):
        return (x_j - x_i).tanh()


@pytest.mark.parametrize("kind", [pyg.GCNConv, pyg.GATConv, pyg.SAGEConv, Dropping])
def test_layers_stay_on_their_fast_road(kind):
    plain = Textbook(kind)
    model = pickle.loads(pickle.dumps(accelerate(accelerate(copy.deepcopy(plain)))))
    plain.eval()
    right = seeded(
        lambda: dropout(plain.conv(dropout(dropout(X)) if kind is Dropping else dropout(X), EDGES))
    )
    assert_close(seeded(model, X, EDGES), right, atol=1e-4, rtol=1e-4)
    assert model.conv.road.name == "fused_cpu"


@pytest.mark.parametrize(
    ("reentrant", "watched"), [(True, "forward"), (True, "backward"), (False, None)]
)
@pytest.mark.parametrize("kind", [pyg.GATConv, pyg.GATv2Conv, pyg.TransformerConv])
def test_a_checkpointed_model_with_attention_dropout(reentrant, watched, kind):
    model, x = (
        accelerate(Textbook(partial(kind, dropout=0.5))),
        torch.randn_like(X).requires_grad_(),
    )
    (right,) = torch.autograd.grad(seeded(model, x, EDGES).square().sum(), x)
    with FlopCounterMode(display=False) if watched == "forward" else nullcontext():
        out = seeded(lambda: checkpoint(model, x, EDGES, use_reentrant=reentrant))
    with FlopCounterMode(display=False) if watched == "backward" else nullcontext():
        out.square().sum().backward()
    assert_close(x.grad, right, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_attention_draws_its_mask_again_in_a_compiled_backward():
    conv, x = accelerate(pyg.GATConv(16, 16, dropout=0.5)), torch.randn_like(X).requires_grad_()
    (right,) = torch.autograd.grad(seeded(conv, x, EDGES).square().sum(), x)
    out = seeded(lambda: checkpoint(conv, x, EDGES, use_reentrant=True))
    torch.compile(lambda: out.square().sum().backward(), backend="aot_eager")()
    assert_close(x.grad, right, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_a_compiled_block_in_an_uncompiled_checkpoint():
    own, x = accelerate(Base()), X.clone().requires_grad_()
    block = torch.compile(accelerate(Base()), backend="aot_eager")
    out = checkpoint(lambda x: block(own(x)).square(), x, use_reentrant=True)
    out.sum().backward()
    assert_close(x.grad, 2 * out)


@needs_to_hetero
def test_to_hetero_before_and_after():
    kind = ("a", "to", "a")
    for convert in (lambda m, f: accelerate(f(m)), lambda m, f: accelerate(f(accelerate(m)))):
        model = convert(Textbook(), lambda model: pyg.to_hetero(model, (["a"], [kind])))
        right = seeded(lambda model=model: dropout(model.conv.a__to__a(dropout(X), EDGES)))
        for each in (model, copy.deepcopy(model)):
            assert_close(seeded(each, {"a": X}, {kind: EDGES})["a"], right)
        loaded = accelerate(pickle.loads(pickle.dumps(model)))
        assert_close(seeded(loaded, {"a": X}, {kind: EDGES})["a"], right)


def test_a_traced_model_follows_eval_and_takes_keywords():
    traced = torch.fx.symbolic_trace(accelerate(nn.Sequential(nn.Dropout())))
    assert is_ours(traced)
    assert traced.eval()(X).all()
    model = accelerate(module_with(lambda self, x, *, p=0.5, **_: F.dropout(x, p)))
    assert is_ours(accelerate(torch.fx.symbolic_trace(model)))


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.rest = nn.Sequential(pyg.MLP([16, 16, 16], dropout=0.5, norm=None), nn.Dropout())

    def forward(self, x):
        return self.rest(F.dropout(x, 0.5, self.training))


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        torch.jit.script,
        lambda model: torch.jit.trace(model, X, check_trace=False),
        lambda model: torch.compile(model, backend="eager", fullgraph=True),
        lambda model: torch.compile(model.forward, backend="eager", fullgraph=True),
        lambda model: torch.export.export(model, (X,)).module(),
        lambda model: torch.export.export(model, (X,), strict=True).module(),
    ],
)
def test_scripted_compiled_and_exported_models_have_torchs(convert):
    plain = Plain()
    model = convert(accelerate(copy.deepcopy(plain)))
    assert torch.equal(seeded(model, X), seeded(plain, X))


def test_distributed_data_parallel(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        model = accelerate(Plain())
        out = seeded(nn.parallel.DistributedDataParallel(model), X)
        out.sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert torch.equal(out, seeded(model, X))


@pytest.mark.slow
def test_many_classes_compile_apart_and_around_a_graph_break():
    def forward(self, x, *, scale=2):
        torch._dynamo.graph_break()
        return F.dropout(x) * scale * torch.compiler.is_dynamo_compiling()

    with torch._dynamo.config.patch(recompile_limit=2, fail_on_recompile_limit_hit=True):
        for _ in range(4):
            model = torch.compile(accelerate(module_with(forward)), backend="eager")
            assert torch.equal(seeded(model, X), 2 * seeded(F.dropout, X))


@pytest.mark.parametrize("name", ["__private", "SCALE"])
def test_globals_are_read_as_they_are_now_also_by_eval(name):
    for expression in (name, f"eval('{name}')"):
        notebook = {"F": F, name: 1}
        exec(f"def forward(self, x): return F.dropout(x) * {expression}", notebook)
        model = accelerate(module_with(notebook["forward"]))
        assert model(X).max() == 2
        notebook[name] = 3
        assert model(X).max() == 6


def test_code_that_is_reloaded_in_place_is_read_again(monkeypatch):
    def reloaded(self, x):
        global CALLS
        CALLS += 1
        return F.dropout(x)

    def forward(self, x):
        return F.dropout(x)

    monkeypatch.setattr(this_module, "CALLS", 0)
    model = accelerate(module_with(forward))
    assert is_ours(model)
    forward.__code__ = reloaded.__code__  # as IPython's autoreload does
    model(X)
    assert CALLS == 1


def test_monte_carlo_dropout_finds_its_modules_by_type():
    model = accelerate(nn.Sequential(nn.Dropout())).eval()
    model.apply(lambda each: type(each) == nn.Dropout and each.train())  # noqa: E721
    assert is_ours(model)
    assert type(model[0]) in {nn.Dropout}


def test_what_is_set_on_the_type_reaches_the_users_class():
    class Counting(nn.Module, abc.ABC):
        calls = 0

        def forward(self, x):
            type(self).calls += 1
            return F.dropout(x)

    model = accelerate(Counting())
    assert is_ours(model)
    assert Counting.calls == 1
    assert not isinstance(Counting(), type(model))
    assert isinstance(Counting(), Counting)
    forward = type(model).forward
    type(model).forward = lambda self, x: 3 * forward(self, x)
    assert model(X).max() == 6


@dataclasses.dataclass(eq=False)
class Slotted(Base):
    __slots__ = ("rate",)
    rate: float
    finalised: ClassVar = []

    def __post_init__(self):
        super().__init__()

    def __getstate__(self):
        return self.rate

    def __setstate__(self, rate):
        self.__init__(rate)

    def __del__(self):
        self.finalised.append(True)


def test_pickles_take_slots_and_the_type_itself():
    model = accelerate(Slotted(0.25))
    for protocol in (1, 2, 5):
        Slotted.finalised.clear()
        stored = pickle.dumps((model, type(model)), protocol)
        assert not Slotted.finalised
        loaded, kind = pickle.loads(stored)
        assert loaded.rate == 0.25
        assert kind is type(loaded) is type(model)
        assert is_ours(loaded)


def test_a_class_and_what_it_closes_over_are_freed():
    def trial(features):
        accelerate(module_with(lambda self, x: F.dropout(features)))(X)
        return weakref.ref(features)

    features = trial(X.clone())
    gc.collect()
    assert features() is None


def test_frameworks_see_a_methods_own_arguments():
    assert inspect.getfullargspec(accelerate(Base()).method).args == ["self", "x"]


class Held(Holder):
    def forward(self, x):
        return self.drop(x, 0.5, self.training, False)


@pytest.mark.parametrize("make", [Held, lambda: torch.fx.symbolic_trace(Base())])
def test_a_held_function_and_a_traced_graph_can_be_scripted(make):
    assert not is_ours(torch.jit.script(accelerate(make())))


@pytest.mark.slow
def test_methods_and_closures_that_go_to_a_compiler():
    compiled = partial(torch.compile, backend="eager", fullgraph=True)
    call = compiled(lambda function, x: function(x))

    def branches(self, x):
        return torch.cond(x.sum() > 0, lambda x: x * SCALE, lambda x: F.relu(x), (F.dropout(x),))

    assert not is_ours(accelerate(module_with(compiled(lambda self, x: F.dropout(x) * SCALE))))
    for forward in (branches, lambda self, x: call(lambda x: F.relu(x) * SCALE, F.dropout(x))):
        assert accelerate(module_with(forward))(X).unique().tolist() == [0, 2]


def test_a_cell_or_a_default_that_is_assigned_later_takes_effect():
    drop = helper
    closed = accelerate(module_with(lambda self, x: drop(x)))
    assert is_ours(closed)
    drop = torch.neg
    assert closed(X).max() == -1

    def forward(self, x, p=0.5):
        return F.dropout(x, p)

    model = accelerate(module_with(forward))
    forward.__defaults__ = (0.75,)
    assert model(X).max() == 4
