import copy
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric import EdgeIndex

import gnn_impls
from gnn_impls import Graph, accelerate, first_rows
from gnn_impls.data.sampling import neighbourhoods

pytestmark = pytest.mark.filterwarnings("ignore:accelerate served no layer")
MODELS = [pyg.GraphSAGE, pyg.GCN, pyg.GAT, pyg.GIN]
SHARED = [
    {},
    {"num_layers": 1, "out_channels": None},
    {"jk": "cat", "act": F.leaky_relu, "act_first": True, "norm": nn.LayerNorm(8)},
    {"jk": "lstm", "act": "prelu", "norm": "layer_norm", "norm_kwargs": {"mode": "node"}},
    {"jk": "last", "act": None, "norm": "batch_norm", "dropout": 0.5},
    {"jk": "max", "act": "swish", "aggr": "mean", "in_channels": -1},
    {"flow": "target_to_source"},
    {"aggr": "max"},
]
OWN = [
    (pyg.GraphSAGE, {"project": True, "normalize": True}),
    (pyg.GraphSAGE, {"root_weight": False, "aggr": ["std", "softmax", "median"]}),
    (pyg.GCN, {"improved": True, "bias": False}),
    (pyg.GCN, {"add_self_loops": False}),
    (pyg.GCN, {"normalize": False}),
    (pyg.GCN, {"cached": True}),
    (pyg.GAT, {"heads": 2, "residual": True, "edge_dim": 3}),
    (pyg.GAT, {"heads": 2, "concat": False, "add_self_loops": False}),
    (pyg.GAT, {"v2": True, "heads": 2, "edge_dim": 3, "fill_value": "max"}),
    (pyg.GAT, {"v2": True, "share_weights": True, "residual": True}),
    (pyg.GIN, {"train_eps": True, "eps": 0.3}),
]


def build(kind, **options):
    sizes = {"in_channels": 5, "hidden_channels": 8, "num_layers": 3, "out_channels": 4}
    return kind(**sizes | options).double().eval()


def sampled():
    """A loader's batch of 3 seeds, with loops and repeated edges, and a hop more than is needed."""
    torch.manual_seed(0)
    graph = Graph.from_edge_index(torch.randint(500, (2, 2000)), 500)
    ids, edges, _ = next(neighbourhoods(graph, torch.arange(3), 3, [2, 2, 2, 2]))
    edges = torch.cat([edges, edges[:, :4], torch.tensor([[0, 4, 9], [0, 4, 9]])], dim=1)
    return torch.randn(len(ids), 5, dtype=torch.float64), edges


def assert_equals_the_slice(model, x, edges, rows, **given):
    leaves = [each.requires_grad_() for each in (x, *given.values())]
    with torch.no_grad():
        model(x, edges, **given)  # lazy weights are drawn
    model.apply(lambda each: vars(each).update(_cached_edge_index=None))
    copies = copy.deepcopy(model), accelerate(copy.deepcopy(model))
    runs = [(each, first_rows(each, x, edges, rows, **given)) for each in copies]
    expected = model(x, edges, **given)[:rows]
    weights = torch.randn_like(expected)
    results = [
        (
            out,
            torch.autograd.grad(
                out, [*leaves, *each.parameters()], weights, materialize_grads=True
            ),
        )
        for each, out in [(model, expected), *runs]
    ]
    assert_close(results[1:], [results[0]] * 2)


@pytest.mark.parametrize(("kind", "options"), [(k, o) for k in MODELS for o in SHARED] + OWN)
def test_outputs_and_gradients_equal_the_slice_in_any_order(kind, options):
    x, edges = sampled()
    assert_equals_the_slice(build(kind, **options), x, edges, 3)
    values = torch.rand(edges.shape[1], 3, dtype=torch.float64)
    given = {"edge_attr": values} if "edge_dim" in options else {"edge_weight": values[:, 0] + 1}
    assert_equals_the_slice(build(kind, **options), x, edges, 3, **given)
    assert_equals_the_slice(build(kind, **options), x, torch.randperm(len(x))[edges], 3)


@pytest.mark.parametrize("kind", MODELS)
def test_odd_rows_and_edges(kind):
    (x, edges), model = sampled(), build(kind)
    for rows in (0, 1, -2, 10**6, torch.tensor(2)):
        assert_equals_the_slice(model, x, edges, rows)
    assert_equals_the_slice(model, x, edges[:, :0], 3)
    for same in (edges.int(), EdgeIndex(edges)):
        assert_close(first_rows(model, x, same, 3), model(x, edges)[:3])
    assert first_rows(build(kind, in_channels=-1), x, edges, 3).shape == (3, 4)


@pytest.mark.parametrize("kind", MODELS)
def test_each_layer_computes_only_what_the_next_reads(kind, monkeypatch):
    seen = []
    monkeypatch.setattr(nn.Dropout, "forward", lambda _, x: seen.append(len(x)) or x)
    chain = torch.stack([torch.arange(1, 50), torch.arange(49)])
    first_rows(build(kind).train(), torch.randn(50, 5).double(), chain, 2)
    assert seen == [4, 3]


def test_an_accelerated_model_stays_on_its_back_end_and_drops_in_training():
    (x, edges), model = sampled(), accelerate(build(pyg.GraphSAGE, dropout=0.5), "csr").train()
    assert not torch.equal(first_rows(model, x, edges, 3), first_rows(model, x, edges, 3))
    assert [conv.road.name for conv in model.convs] == ["csr"] * 3


def hooked(register):
    model = build(pyg.GCN)
    register(model)(lambda *_: None)
    return model


def without_statistics():
    norm = nn.BatchNorm1d(8)
    norm.running_mean = norm.running_var = None
    return norm


class Own(pyg.GraphSAGE):
    pass


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: build(pyg.GCN, norm="batch_norm").train(), r"norms.0.module .* mixes rows"),
        (lambda: build(pyg.GIN, norm="batch_norm").train(), r"convs.0.nn.norms.* mixes rows"),
        (lambda: build(pyg.GCN, norm=nn.BatchNorm1d(8, track_running_stats=False)), "mixes rows"),
        (lambda: build(pyg.GCN, norm=without_statistics()), "mixes rows"),
        (lambda: build(pyg.GCN, norm="layer_norm"), "mode='node'"),
        (lambda: build(pyg.GCN, norm="graph_norm"), r"GraphNorm\) may mix rows"),
        (lambda: build(pyg.GraphSAGE, aggr="lstm"), r"LSTMAggregation\) may mix rows"),
        (lambda: build(pyg.GCN, act=nn.Softmax(0)), "may mix rows"),
        (lambda: build(pyg.GCN, act=F.softmax), "activation softmax"),
        (lambda: build(pyg.GCN, act=lambda x: x - x.mean(0)), "activation <lambda>"),
        (lambda: hooked(lambda model: model.register_forward_hook), "has a hook"),
        (lambda: hooked(lambda model: model.convs[1].register_message_forward_hook), "has a hook"),
        (lambda: build(Own), "and not .*Own"),
        (lambda: gnn_impls.GCN(5, 8, 4), "and not gnn_impls.models.GCN"),
    ],
)
def test_it_refuses_with_the_reason(make, reason):
    for model in (make(), accelerate(make())):
        with pytest.raises(ValueError, match=reason):
            first_rows(model, *sampled(), 3)


@pytest.mark.parametrize(("kind", "name"), [(pyg.GCN, "forward"), (pyg.GCNConv, "message")])
def test_it_refuses_a_patch_that_it_would_skip(kind, name, monkeypatch):
    model = build(pyg.GCN)
    monkeypatch.setattr(kind, name, lambda *_: None)
    with pytest.raises(ValueError, match="or a patch"):
        first_rows(model, *sampled(), 3)


def test_bad_input_is_named():
    (x, edges), model = sampled(), build(pyg.GraphSAGE)
    for bad in ((x, x), x[None], x.to_sparse()):
        with pytest.raises(ValueError, match="x must be"):
            first_rows(model, bad, edges, 3)
    for bad in (edges.T, edges.float(), Graph.from_edge_index(edges), edges + 1, edges - 1):
        with pytest.raises(ValueError, match=r"^edge_index "):
            first_rows(model, x, bad, 3)
    with pytest.raises(ValueError, match="a row for each"):
        first_rows(build(pyg.GCN, normalize=False), x, edges, 3, edge_weight=torch.ones(9999))


@pytest.mark.parametrize("layer", [pyg.SAGEConv, pyg.GATConv])
def test_the_manuals_lines_for_a_model_of_ones_own(layer):
    page, names = (Path(__file__).parents[2] / "docs/training.md").read_text(), {}
    exec(re.search(r"^def forward.*?(?=^```)", page, re.S | re.M)[0], names)
    own = SimpleNamespace(first=layer(5, 8).double(), last=layer(8, 4).double())
    x, edges = sampled()
    for each in (edges, edges[:, :0]):
        whole = own.last(own.first(x, each).relu(), each)
        assert_close(names["forward"](own, x, each, 3), whole[:3])


@pytest.mark.parametrize(("kind", "options"), OWN, ids=str)
def test_isolated_seeds_and_no_rows_with_each_option(kind, options):
    x, edges = sampled()
    edges = edges[:, (edges[1] == 0) | (edges[1] >= 3)]  # PyG's median needs an edge into node 0
    given = {"edge_attr": torch.rand(edges.shape[1], 3).double()} if "edge_dim" in options else {}
    for rows in (0, 3):
        assert_equals_the_slice(build(kind, **options), x, edges, rows, **given)


@pytest.mark.parametrize("lin", [nn.Linear(8, 8), nn.Sequential(nn.Linear(8, 8), nn.Tanh())])
def test_a_gcn_whose_map_was_replaced(lin):
    model = build(pyg.GCN)
    model.convs[1].lin = lin.double()
    assert_equals_the_slice(model, *sampled(), 3)


def test_a_model_whose_last_layer_was_cut_off():
    model = build(pyg.GraphSAGE)
    del model.convs[-1], model.norms[-1]
    assert_equals_the_slice(model, *sampled(), 3)


def test_it_refuses_a_hook_on_all_modules_but_not_a_flop_counter():
    (x, edges), model = sampled(), build(pyg.GCN)
    with FlopCounterMode(display=False):
        assert_close(first_rows(model, x, edges, 3), model(x, edges)[:3])
    hook = nn.modules.module.register_module_forward_hook(lambda *_: None)
    with hook, pytest.raises(ValueError, match="has a hook"):
        first_rows(model, x, edges, 3)
