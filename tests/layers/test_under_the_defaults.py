"""Programs that PyG runs rightly with default settings, and that must give the same here."""

import copy
import functools
import pickle
import warnings
from unittest import mock

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.typing
from torch.testing import assert_close
from torch_geometric.nn.conv import appnp, gcn_conv
from torch_geometric.utils import _softmax

import gnn_impls
from gnn_impls import GATConv, GCNConv, Graph, accelerate
from gnn_impls.layers import normalised

pytestmark = [
    pytest.mark.usefixtures("asserted_road"),
    pytest.mark.filterwarnings("ignore:.*(beta state|Converting sparse|invariant)"),
]
SIZES = pytest.mark.parametrize("nodes", [20, 600])  # `auto` goes dense below about 120


def inputs(nodes=30, width=8):
    return torch.randn(nodes, width), torch.randint(nodes, (2, 4 * nodes))


def twins(kind, *arguments, **options):
    """PyG's layer, then ours and an accelerated one with its weights."""
    theirs = getattr(pyg, kind)(*arguments, **options)
    ours = getattr(gnn_impls, kind)(*arguments, **options)
    ours.load_state_dict(theirs.state_dict())
    return theirs, ours, accelerate(copy.deepcopy(theirs))


@SIZES
@pytest.mark.parametrize("flag", [1, 0, np.True_, np.False_, None])
def test_a_flag_need_not_be_a_bool(flag, nodes):
    x, edges = inputs(nodes)
    for options in ({"normalize": flag}, {}):  # the second would meet a layout that was spoilt
        theirs, *others = twins("GCNConv", 8, 8, **options)
        for layer in others:
            vars(layer).update(options)
            assert_close(layer(x, edges), theirs(x, edges))
            assert layer.road.name != "pyg"


def test_pygs_layer_reads_any_text_as_symmetric():
    theirs, (x, edges) = pyg.GCNConv(8, 8, normalize="row"), inputs()
    assert_close(accelerate(copy.deepcopy(theirs))(x, edges), theirs(x, edges))


def test_a_graph_that_moved_is_not_taken_for_the_one_at_its_old_address():
    layer, x = GCNConv(8, 8), torch.randn(30, 8)
    moved, later = (Graph.from_edge_index(inputs()[1], 30) for _ in range(2))
    moved._edges.index.share_memory_()
    address = later._edges.index.data_ptr()
    with mock.patch.dict(gnn_impls.graph.graph._by_address, {address: moved}):
        torch.compiler.reset()
        assert_close(torch.compile(layer, backend="eager")(x, later), layer(x, later))


def test_graphs_without_memory_have_no_address():
    graphs = [Graph.from_edge_index(inputs()[1], 30).to("meta") for _ in range(2)]
    assert [graph.num_edges for graph in graphs] == [120, 120]


def clipped(original):
    @functools.wraps(original)
    def patch(*arguments, **options):
        return original(*arguments, **options).clamp(-0.1, 0.1)

    return patch


@pytest.mark.parametrize("kind", ["GCNConv", "GATConv", "GATv2Conv", "SAGEConv", "GraphConv"])
@pytest.mark.parametrize(
    "place",
    [
        *("forward", "propagate", "message", "aggregate"),
        *("Aggregation.__call__", "Linear.forward", "aggr_module.forward"),
    ],
)
def test_a_patch_counts_whether_it_comes_before_or_after(kind, place, request):
    if kind != "GraphConv" or place not in ("forward", "message"):  # which it runs, or records
        request.applymarker(pytest.mark.on_pygs_road)
    theirs, arguments = getattr(pyg, kind)(8, 8), inputs()
    early, late, plain = (
        accelerate(copy.deepcopy(theirs)),
        copy.deepcopy(theirs),
        theirs(*arguments),
    )
    assert_close(early(*arguments), plain)
    owner, _, name = place.rpartition(".")
    owners = {
        "": [type(theirs)],
        "Aggregation": [pyg.aggr.Aggregation],
        "Linear": [pyg.Linear],
        "aggr_module": [layer.aggr_module for layer in (theirs, early, late)],
    }[owner]
    with pytest.MonkeyPatch.context() as patches:
        for each in owners:
            patches.setattr(each, name, clipped(getattr(each, name)))
        expected = theirs(*arguments)
        assert not torch.allclose(expected, plain)
        assert_close(early(*arguments), expected)
        assert_close(accelerate(late)(*arguments), expected)


@pytest.mark.parametrize(("module", "layer"), [(gcn_conv, "GCNConv"), (appnp, "APPNP")])
def test_a_patch_on_gcn_norm_counts(module, layer, monkeypatch, request):
    monkeypatch.setattr("gnn_impls.backends.auto.WALKED_VALUES", 0)
    if layer == "GCNConv":
        request.applymarker(pytest.mark.on_pygs_road)
    theirs = pyg.GCNConv(8, 8) if layer == "GCNConv" else pyg.APPNP(2, 0.1)
    fast, arguments = accelerate(copy.deepcopy(theirs)), inputs()
    monkeypatch.setattr(module, "gcn_norm", lambda edges, weight, *_, **__: (edges, weight))
    assert_close(fast(*arguments), theirs(*arguments))


@pytest.mark.parametrize(
    ("module", "helper", "layer"),
    [
        *[(gcn_conv, "add_remaining_self_loops", layer) for layer in ("GCNConv", "SGConv")],
        *[(gcn_conv, "scatter", layer) for layer in ("GCNConv", "SGConv")],
        (_softmax, "scatter", "GATConv"),
        (pyg.aggr.base, "scatter", "GraphConv"),
    ],
)
def test_a_patch_on_what_a_helper_calls_counts(module, helper, layer, monkeypatch, request):
    monkeypatch.setattr("gnn_impls.backends.auto.WALKED_VALUES", 0)
    if layer != "SGConv":  # whose own forward calls the patch
        request.applymarker(pytest.mark.on_pygs_road)
    theirs, arguments, own = getattr(pyg, layer)(8, 8), inputs(), getattr(module, helper)
    fast = accelerate(copy.deepcopy(theirs))
    plain = fast(*arguments)
    patches = {
        "add_remaining_self_loops": lambda edges, weight, *_: (edges, weight),
        "scatter": lambda *given, **options: own(*given, **options) + 1,
    }
    monkeypatch.setattr(module, helper, patches[helper])
    assert not torch.allclose(theirs(*arguments), plain, atol=1e-3)
    assert_close(fast(*arguments), theirs(*arguments))


def matrix(form, nodes):
    """With listed loops and, where the form allows them, repeated entries."""
    edges = torch.cat([inputs(nodes)[1], torch.tensor([[0, 1, 2, 2], [0, 1, 3, 3]])], dim=1)
    weight = torch.rand(edges.shape[1]) + 0.5
    if form == "SparseTensor":
        kind = pytest.importorskip("torch_sparse").SparseTensor
        return kind.from_edge_index(edges, weight, (nodes, nodes))
    coo = torch.sparse_coo_tensor(edges, weight, (nodes, nodes))
    return coo if form == "coo" else coo.to_sparse_csr()


@SIZES
@pytest.mark.parametrize("form", ["coo", "csr", "SparseTensor"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("GCNConv", {}), ("GCNConv", {"improved": True, "cached": True}), ("GATConv", {})],
)
def test_an_adj_t_follows_pygs_rule(kind, options, form, nodes, request):
    if (kind, form) == ("GATConv", "coo"):  # whose repeated entries PyG merges
        request.applymarker(pytest.mark.on_pygs_road)
    (theirs, *others), x, adj_t = (
        twins(kind, 8, 8, **options),
        inputs(nodes)[0],
        matrix(form, nodes),
    )
    for layer in others * 2:
        assert_close(layer(x, adj_t.clone()), theirs(x, adj_t.clone()))


NORMALISING = pytest.mark.parametrize(
    "make", [lambda: pyg.APPNP(2, 0.1), pyg.LGConv, lambda: pyg.TAGConv(8, 8, aggr="mean")]
)


@NORMALISING
@pytest.mark.parametrize("form", ["csr", "SparseTensor"])
def test_an_edge_weight_beside_an_adj_t_is_ignored_as_in_pyg(make, form):
    theirs, x, adj_t = make(), inputs()[0], matrix(form, 30)
    arguments = x, adj_t, torch.rand(124)
    assert_close(accelerate(copy.deepcopy(theirs))(*arguments), theirs(*arguments))


@NORMALISING
def test_a_normalised_matrix_with_repeated_entries(make):
    theirs, x = make(), inputs(3)[0]
    adj_t = torch.sparse_csr_tensor([0, 3, 4, 5], [1, 1, 2, 0, 1], torch.rand(5) + 1, (3, 3))
    assert_close(accelerate(copy.deepcopy(theirs))(x, adj_t), theirs(x, adj_t))


@NORMALISING
@pytest.mark.on_pygs_road
@pytest.mark.skipif(not torch_geometric.typing.WITH_TORCH_SPARSE, reason="needs torch-sparse")
def test_a_matrix_that_is_larger_than_x_reaches_no_kernel(make):
    x, edges = inputs(600)
    kind = torch_geometric.typing.SparseTensor
    with pytest.raises(RuntimeError, match="900"):  # PyG's own error
        accelerate(make())(x, kind.from_edge_index(edges, None, (900, 900)))


def test_a_mean_of_two_is_exact():
    x, edges = torch.tensor([[1.0], [3.0]]), torch.tensor([[0, 1], [0, 0]])
    assert accelerate(pyg.SimpleConv("mean"))(x, edges)[0] == 2


def test_a_stored_false_is_a_weight_of_zero():
    theirs, x, adj_t = pyg.GraphConv(8, 8), inputs()[0], matrix("SparseTensor", 30)
    adj_t = adj_t.set_value(adj_t.storage.value() > 1, layout="coo")
    assert_close(accelerate(copy.deepcopy(theirs))(x, adj_t), theirs(x, adj_t))


@pytest.mark.on_pygs_road
def test_attention_weights_on_an_adj_t_have_pygs_form():
    (theirs, *others), x, adj_t = twins("GATConv", 8, 4, 2), inputs()[0], matrix("csr", 30)
    for layer in others:
        assert_close(*(each(x, adj_t, return_attention_weights=True) for each in (layer, theirs)))


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.usefixtures("any_size")
def test_learned_weights_of_repeated_loops_get_pygs_gradient(is_compiled):
    (x, edges), (theirs, *others) = inputs(), twins("GCNConv", 8, 8)
    edges[:, :2] = 0
    weight = (torch.rand(edges.shape[1]) + 0.5).requires_grad_()
    if is_compiled:
        torch.compiler.reset()
        others = [torch.compile(each, backend="aot_eager", fullgraph=True) for each in others]
    expected, *grads = (
        torch.autograd.grad(layer(x, edges, weight).square().sum(), weight)
        for layer in (theirs, *others)
    )
    assert_close(grads, [expected] * 2)


def test_an_infinite_feature_of_a_replaced_loop_reaches_no_weight():
    (x, edges), features = inputs(), torch.rand(120, 2)
    edges[:, 0], features[0] = 0, -torch.inf
    expected, *grads = (
        torch.autograd.grad(layer(x, edges, features).square().sum(), [*layer.parameters()])
        for layer in twins("GATConv", 8, 4, 2, edge_dim=2)
    )
    assert_close(grads, [expected] * 2, rtol=1e-4, atol=1e-4)


def test_wider_weights_widen_the_result():
    arguments = *inputs(), torch.rand(120, dtype=torch.float64)
    expected, *outputs = (layer(*arguments) for layer in twins("GCNConv", 8, 8))
    assert_close(outputs, [expected] * 2, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("is_hooked", [False, pytest.param(True, marks=pytest.mark.on_pygs_road)])
def test_our_cache_never_goes_stale_and_says_once_that_pygs_would(is_hooked):
    theirs, ours, accelerated = twins("GCNConv", 8, 8, cached=True)
    if is_hooked:
        ours.register_message_forward_hook(lambda *_: None)
    fresh = pyg.GCNConv(8, 8)
    fresh.load_state_dict(theirs.state_dict())
    x, first = inputs()
    with warnings.catch_warnings(record=True, action="always") as said:
        counts = []
        for edges in (first, first.clone(), inputs()[1], inputs()[1]):
            assert_close(ours(x, edges), fresh(x, edges))
            assert_close(accelerated(x, edges), theirs(x, edges))
            counts.append(sum("cached=True" in str(each.message) for each in said))
    assert counts == [0, 0, 1, 1]


@pytest.mark.parametrize("kind", [torch.Tensor, torch.nn.Parameter])
@pytest.mark.parametrize("is_dense", [False, True])
def test_weights_that_are_unfrozen_later_are_not_left_without_a_gradient(kind, is_dense):
    layer, (x, edges) = GCNConv(8, 8), inputs()
    weight = kind(torch.rand(30, 30) if is_dense else torch.rand(120)).requires_grad_(False)
    graph = Graph.from_dense(weight) if is_dense else Graph.from_edge_index(edges, 30, weight)
    before = layer(x, graph)
    assert_close(layer(x, pickle.loads(pickle.dumps(graph))), before)
    weight.requires_grad_()
    with pytest.raises(ValueError, match="make the Graph again"):
        layer(x, graph)
    with torch.no_grad():
        assert_close(layer(x, graph), before)


KEEP_NO_INPUT = {
    "GINConv": lambda: pyg.GINConv(torch.nn.Linear(8, 8)),
    "LGConv": pyg.LGConv,
    "APPNP": lambda: pyg.APPNP(2, 0.1),
    "SGConv": lambda: pyg.SGConv(8, 8),
    "SAGEConv without a root": lambda: pyg.SAGEConv(8, 8, root_weight=False),
    **{
        f"frozen {kind}": lambda kind=kind: getattr(pyg, kind)(8, 8).requires_grad_(False)
        for kind in ("GCNConv", "SAGEConv", "GATConv", "GATv2Conv")
    },
}


@pytest.mark.parametrize("nodes", [20, 1100])
@pytest.mark.parametrize("make", KEEP_NO_INPUT.values(), ids=KEEP_NO_INPUT)
def test_a_residual_may_be_added_in_place(make, nodes):
    conv, (x, edges) = make().double(), inputs(nodes)

    def derivatives(conv, dtype):
        leaf = x.to(dtype).requires_grad_()
        h = 2 * leaf
        h += conv.to(dtype)(h, edges)
        loss = h.sin().sum()
        (first,) = torch.autograd.grad(loss, leaf, retain_graph=True)
        (again,) = torch.autograd.grad(loss, leaf, create_graph=True)
        return first.double(), torch.autograd.grad(again.square().sum(), leaf)[0].double()

    fast = accelerate(copy.deepcopy(conv))
    assert_close(derivatives(fast, torch.float64), derivatives(conv, torch.float64))
    derivatives(fast, torch.float32)  # which has a linear map of its own
    assert fast.road.name != "pyg"


@SIZES
@pytest.mark.parametrize(
    "make", [pyg.LGConv, lambda: pyg.GCNConv(8, 8), lambda: pyg.GATConv(8, 4, 2, edge_dim=1)]
)
@pytest.mark.usefixtures("any_size")
def test_a_residual_may_be_added_in_place_while_edge_weights_are_learned(make, nodes):
    conv, (x, edges) = make().requires_grad_(False), inputs(nodes)
    weight = torch.rand(edges.shape[1]).add(0.5).requires_grad_()

    def gradient(conv):
        h = x.clone()
        h += conv(h, edges, weight)
        return torch.autograd.grad(h.sin().sum(), weight)

    fast = accelerate(copy.deepcopy(conv))
    assert_close(gradient(fast), gradient(conv), rtol=1e-4, atol=1e-4)
    assert fast.road.name != "pyg"


@SIZES
def test_a_fixed_sum_saves_no_features(nodes):
    (x, edges), saved = inputs(nodes), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        accelerate(pyg.APPNP(5, 0.1))(x.requires_grad_(), edges)
    assert [each.shape for each in saved if each.shape == x.shape] == []


@SIZES
@pytest.mark.parametrize(
    "make",
    [
        pyg.LGConv,
        lambda: pyg.GCNConv(8, 8, add_self_loops=False, bias=False),
        lambda: pyg.GATConv(8, 4, 2, add_self_loops=False, bias=False),
        lambda: pyg.GATv2Conv(8, 4, 2, add_self_loops=False, bias=False),
    ],
)
def test_a_nan_gradient_travels_only_along_edges(make, nodes):
    conv, (x, edges), upstream = make(), inputs(nodes), torch.randn(nodes, 8)
    edges[1].clamp_(min=1)
    upstream[0] = torch.nan  # no edge leads there
    expected, found = (
        torch.autograd.grad(each(x.requires_grad_(), edges), [x, *each.parameters()], upstream)
        for each in (conv, accelerate(copy.deepcopy(conv)))
    )
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("nodes", [1, 30])
def test_compiled_with_features_of_a_fixed_size(nodes):
    layer, x = GCNConv(8, 8), torch.nn.Embedding(nodes, 8).weight
    graph = Graph.from_edge_index(inputs(nodes)[1], nodes)
    torch.compiler.reset()
    assert_close(torch.compile(layer, backend="eager", dynamic=True)(x, graph), layer(x, graph))


@pytest.mark.on_pygs_road
def test_pygs_road_gets_an_int32_edge_index_widened():
    layer, (x, edges), seen = GATConv(8, 8), inputs(), []
    layer.register_propagate_forward_pre_hook(lambda _, given: seen.append(given[0].dtype))
    layer.add_self_loops = False
    layer(x, edges.int())
    assert seen == [torch.int64]


@pytest.mark.parametrize("make", [lambda: pyg.APPNP(3, 0.1), pyg.LGConv, lambda: pyg.TAGConv(8, 8)])
def test_gcn_norm_runs_again_only_when_the_graph_changes(make, monkeypatch):
    monkeypatch.setattr("gnn_impls.backends.auto.WALKED_VALUES", 0)
    theirs, (x, edges), weight = make(), inputs(), torch.rand(120)
    fast = accelerate(copy.deepcopy(theirs))
    edits = [
        lambda: None,
        lambda: edges.numpy().__setitem__((0, 0), (edges[0, 0] + 1) % 30),
        lambda: weight.numpy().__setitem__(0, 9),
    ]
    with mock.patch.object(normalised, "gcn_norm", wraps=normalised.gcn_norm) as counted:
        for count, edit in enumerate(edits, 1):
            edit()
            for _ in range(2):
                assert_close(fast(x, edges, weight), theirs(x, edges, weight))
            assert counted.call_count == count


@pytest.mark.parametrize("form", ["Graph", "edge_index"])
def test_a_replaced_loop_gets_pygs_gradient_on_every_back_end(form, backend):
    (x, edges), (theirs, ours, _) = inputs(), twins("GCNConv", 8, 8)
    edges[:, :2], ours.backend = 0, backend
    weight = (torch.rand(120) + 0.5).requires_grad_()
    graph = [Graph.from_edge_index(edges, 30, weight)] if form == "Graph" else [edges, weight]
    outputs = ours(x, *graph), theirs(x, edges, weight)
    assert_close(*(torch.autograd.grad(out.square().sum(), weight) for out in outputs))


@pytest.mark.on_pygs_road
@pytest.mark.parametrize("kind", ["GCNConv", "GATConv", "SAGEConv"])
def test_a_hook_on_all_modules_reaches_the_aggregation(kind):
    def hook(module, _, out):
        return 2 * out if isinstance(module, pyg.Aggregation) else None

    (theirs, ours, named), arguments = twins(kind, 8, 8), inputs()
    named.backend = "csr"
    with torch.nn.modules.module.register_module_forward_hook(hook):
        assert_close(ours(*arguments), theirs(*arguments))
        with pytest.warns(UserWarning, match="a hook on all modules"):
            assert_close(named(*arguments), theirs(*arguments))


@pytest.mark.on_pygs_road
def test_attention_on_an_adj_t_with_an_infinite_feature():
    theirs, *others = twins("GATConv", 8, 1, 8, add_self_loops=False)
    x, adj_t = inputs()[0], matrix("csr", 30)
    x[3, 0] = torch.inf
    for layer in others:
        assert_close(layer(x, adj_t), theirs(x, adj_t), equal_nan=True)


@pytest.mark.on_pygs_road
def test_on_pygs_road_our_cache_spares_normalising_until_the_graph_changes(monkeypatch):
    fresh, ours, _ = twins("GCNConv", 8, 8, flow="target_to_source")
    (x, edges), ours.cached = inputs(), True
    counted = mock.Mock(wraps=gcn_conv.gcn_norm)
    monkeypatch.setattr(gcn_conv, "gcn_norm", counted)
    ours(x, edges), ours(x, edges)
    assert counted.call_count == 1
    edges.numpy()[1] = 0
    with pytest.warns(UserWarning, match="another graph"):
        assert_close(ours(x, edges), fresh(x, edges))
    assert_close(pickle.loads(pickle.dumps(ours))(x, edges), fresh(x, edges))


@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.parametrize("laid_out", [lambda w: w.repeat(2)[::2], lambda w: torch._neg_view(-w)])
def test_a_cached_gcn_takes_weights_in_any_memory(count, laid_out):
    theirs, ours = pyg.GCNConv(8, 4, cached=True), gnn_impls.GCNConv(8, 4, cached=True)
    ours.load_state_dict(theirs.state_dict())
    x, edges, weight = torch.randn(6, 8), torch.randint(6, (2, count)), laid_out(torch.rand(count))
    assert_close(ours(x, Graph.from_edge_index(edges, 6, weight)), theirs(x, edges, weight))
    assert_close(ours(x, edges, weight), theirs(x, edges, weight))
