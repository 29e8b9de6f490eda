"""A release of PyG is judged by what it computes, and a patch by where it was defined."""

import concurrent.futures.thread
import copy
import inspect
import textwrap
import warnings

import pytest
import torch
import torch.nn.functional as F
import torch_geometric
import torch_geometric.nn as pyg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric.nn.conv import appnp, gat_conv, gcn_conv

import gnn_impls
from gnn_impls import accelerate
from gnn_impls.backends.edge_list import EdgeList
from gnn_impls.data.generators import uniform
from gnn_impls.layers import known_code
from gnn_impls.layers.accelerated import CLASSES
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.jobs import new_job
from tests.layers.both_imports import Model, inputs


@pytest.fixture
def release(monkeypatch):
    """Gives one function of PyG's another text, as if PyG had come with that."""

    def forget():
        known_code._agrees.cache_clear()
        known_code._warn_once.cache_clear()

    def rewrite(owner, name, old, new):
        function, found = getattr(owner, name), {}
        text = textwrap.dedent(inspect.getsource(function))
        assert old in text
        exec(text.replace(old, new), function.__globals__, found)
        found[name].__qualname__ = function.__qualname__
        monkeypatch.setattr(owner, name, found[name])
        forget()

    yield rewrite
    forget()


def test_this_pyg_is_what_every_layer_expects():
    for kind in (*CLASSES.values(), type(accelerate(pyg.GraphConv(1, 1)))):
        assert kind._watch.obstacle() is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["auto", "csr"])
def test_a_release_that_rewords_its_code_stays_accelerated(release, backend):
    release(pyg.aggr.base, "scatter", "if dim_size is None:", "if None is dim_size:  # reworded")
    for layer in (gnn_impls.GATConv(6, 7, backend=backend), accelerate(pyg.LGConv(), backend)):
        layer(*inputs())
        assert layer.road.name != "pyg"


CHANGES = {
    "the power": ("GCNConv", gcn_conv, "gcn_norm", "pow_(-0.5)", "pow_(-1.0)"),
    "an option": ("GCNConv", gcn_conv, "gcn_norm", "2. if improved", "3. if improved"),
    "the softmax": ("GATConv", gat_conv, "softmax", "1e-16", "1e-1"),
    "a step": ("SAGEConv", pyg.SAGEConv, "message", "return x_j", "return 2 * x_j"),
    "the mean": ("SAGEConv", pyg.MeanAggregation, "forward", "'mean'", "'sum'"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_accelerated", [False, True])
def test_a_release_that_computes_something_else_keeps_its_numbers(release, change, is_accelerated):
    kind, *rewriting = CHANGES[change]
    theirs, ours = (getattr(lib, kind)(6, 7) for lib in (pyg, gnn_impls))
    ours.load_state_dict(theirs.state_dict())
    release(*rewriting)
    arguments = inputs()
    with warnings.catch_warnings(record=True, action="always") as said:
        ours = accelerate(copy.deepcopy(theirs)) if is_accelerated else ours
        for _ in range(2):
            assert_close(ours(*arguments), theirs(*arguments))
    assert sum("other numbers" in str(each.message) for each in said) == 1
    assert is_accelerated or "does not know" in ours.road.reason


@pytest.mark.filterwarnings("ignore:some layers of PyG")
def test_the_suite_judges_a_back_end_by_itself_whatever_pyg_computes(release):
    release(*CHANGES["the power"][1:])
    assert _error_in_the_suite("coo") < 1e-5


@pytest.mark.filterwarnings("ignore:some layers of PyG")
def test_the_suite_sees_a_wrong_back_end_that_also_spoils_the_comparison(release, monkeypatch):
    release(gcn_conv, "gcn_norm", "return", "return")
    right = EdgeList.gcn
    monkeypatch.setattr(EdgeList, "gcn", lambda *given: 2 * right(*given))
    assert _error_in_the_suite("coo") < 1e-5 < 0.1 < _error_in_the_suite("edge_list")


def _error_in_the_suite(backend):
    cell = Cell("layer", "tiny", "gcn", "inference", 6, 7, 1, "float32", 1, backend, "cpu")
    job = new_job(cell, uniform(24, 60))
    job.prepare()
    return job.check().error


def test_a_release_with_a_new_option_is_not_trusted(release):
    release(pyg.GINConv, "forward", "size: Size = None", "size: Size = None, scale: int = 1")
    layer = gnn_impls.GINConv(torch.nn.Identity())
    with pytest.warns(UserWarning, match="other numbers"):
        layer(*inputs())
    assert layer.road.name == "pyg"


def test_a_release_may_change_its_normalised_weights_in_place(release, monkeypatch):
    monkeypatch.setattr("gnn_impls.backends.auto.WALKED_VALUES", 0)
    release(appnp.APPNP, "forward", "h = x\n", "h = x; edge_weight.mul_(2)\n")
    theirs, arguments = pyg.APPNP(2, 0.1), inputs()
    ours = accelerate(copy.deepcopy(theirs))
    for _ in range(2):
        assert_close(ours(*arguments), theirs(*arguments))


def test_one_of_pygs_functions_in_anothers_place_is_a_patch(monkeypatch):
    layer = gnn_impls.SAGEConv(6, 7)
    monkeypatch.setattr(pyg.MeanAggregation, "forward", pyg.SumAggregation.forward)
    layer(*inputs())
    assert layer.road == ("pyg", "MeanAggregation.forward is patched")


@pytest.mark.parametrize("name", ["linear", "leaky_relu", "dropout"])
def test_a_later_patch_on_one_of_torchs_functions_is_followed(monkeypatch, name):
    theirs, arguments, function = pyg.GATConv(6, 7), inputs(), getattr(F, name)
    ours = accelerate(copy.deepcopy(theirs))
    ours(*arguments)
    monkeypatch.setattr(F, name, lambda *given, **options: 2 * function(*given, **options))
    assert_close(ours(*arguments), theirs(*arguments))
    assert ours.road == ("pyg", f"torch.nn.functional.{name} is patched")


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_harmless_uses_of_pyg_are_no_patch():
    theirs, arguments = pyg.GCNConv(6, 7), inputs()
    torch.jit.script(theirs)
    theirs.explain, theirs.explain = True, False
    layer = accelerate(copy.deepcopy(pyg.GCNConv(6, 7)))
    with torch_geometric.experimental_mode("disable_dynamic_shapes"), torch_geometric.debug():
        layer(*arguments)
    assert layer.road.name != "pyg"


def test_comparing_both_roads_leaves_no_trace(release):
    release(pyg.GATConv, "message", "return", "return ")
    layer, arguments, saved = gnn_impls.GATConv(6, 7), inputs(), []
    state = torch.get_rng_state()
    for _ in range(2):
        saved.append([])
        with torch.autocast("cpu"), torch.autograd.graph.saved_tensors_hooks(saved[-1].append, id):
            layer(*arguments)
    assert layer.road.name != "pyg"
    assert torch.equal(state, torch.get_rng_state())
    assert len(saved[0]) == len(saved[1])


@pytest.mark.parametrize("kind", [*CLASSES.values(), None])
def test_no_comparison_draws_the_users_random_numbers(kind):
    state = torch.get_rng_state()
    assert known_code._agrees.__wrapped__(kind)
    assert torch.equal(state, torch.get_rng_state())


def test_comparing_both_roads_does_not_touch_the_generator_that_all_threads_share(release):
    seen = []
    release(pyg.GATConv, "message", "return", "self.spy(); return")
    layer, arguments = gnn_impls.GATConv(6, 7), inputs()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pyg.GATConv, "spy", lambda _: seen.append(torch.get_rng_state()), False)
        state = torch.get_rng_state()
        layer(*arguments)
    assert seen
    assert all(torch.equal(state, each) for each in seen)


def test_a_first_call_may_come_after_the_main_thread_has_ended(release, monkeypatch):
    release(pyg.GCNConv, "message", "return", "return ")
    monkeypatch.setattr(concurrent.futures.thread, "_shutdown", True)
    layer = gnn_impls.GCNConv(6, 7)
    layer(*inputs())
    assert layer.road.name != "pyg"


def test_a_first_call_may_be_under_a_flop_counter(release):
    release(pyg.GCNConv, "message", "return", "return ")
    layer = gnn_impls.GCNConv(6, 7, backend="csr")
    with FlopCounterMode(display=False):
        layer(*inputs())
    assert layer.road.name == "csr"


FIRST_CALLS = {
    "compiled": lambda model, call: torch.compile(model, backend="eager", fullgraph=True)(*call),
    "make_fx": lambda model, call: make_fx(model)(*call)(*call),
    "export": lambda model, call: torch.export.export(model, call).module()(*call),
}


@pytest.mark.parametrize("first_call", FIRST_CALLS)
@pytest.mark.parametrize("kind", ["GCNConv", pytest.param("SAGEConv", marks=pytest.mark.slow)])
def test_both_roads_can_be_compared_while_a_model_is_traced(release, kind, first_call):
    release(getattr(pyg, kind), "message", "return", "return ")
    torch.compiler.reset()
    layer, call = getattr(gnn_impls, kind)(6, 7, backend="csr"), inputs()
    assert_close(FIRST_CALLS[first_call](Model(layer), call), layer(*call))
