"""Every layer class of `torch_geometric.nn.conv`, before and after `accelerate`."""

import copy
import inspect
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import MessagePassing, conv

from gnn_impls import accelerate

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]

NODES, EDGES, WIDTH = 12, 48, 8
MANUAL = Path(__file__).parents[2] / "docs" / "accelerate.md"
KINDS = {
    kind.__name__: kind
    for kind in vars(conv).values()
    if isinstance(kind, type) and issubclass(kind, nn.Module) and kind is not MessagePassing
}
TYPES = ["a"], [("a", "to", "a")]
# The value of each argument that has no default, by its name.
SETTINGS = {
    **dict.fromkeys(["in_channels", "out_channels", "channels", "hidden_channels"], WIDTH),
    **dict.fromkeys(["edge_dim", "dim", "edge_attr_emb_dim", "edge_type_emb_dim"], WIDTH),
    **dict.fromkeys(["K", "k", "num_layers", "kernel_size", "filter_size", "num_relations"], 2),
    **dict.fromkeys(["num_node_types", "num_edge_types", "space_dimensions"], 2),
    "propagate_dimensions": 2,
    "alpha": 0.1,
    "first_aggr": True,
    "metadata": TYPES,
    "aggregators": ["mean", "max"],
    "scalers": ["identity"],
    "deg": torch.ones(4),
}


def linear(inputs=WIDTH, outputs=WIDTH):
    return nn.Linear(inputs, outputs)


OWN_SETTINGS = {
    "GINConv": lambda: {"nn": linear()},
    "GINEConv": lambda: {"nn": linear()},
    "EdgeConv": lambda: {"nn": linear(2 * WIDTH)},
    "DynamicEdgeConv": lambda: {"nn": linear(2 * WIDTH)},
    "NNConv": lambda: {"nn": linear(WIDTH, WIDTH**2)},
    "PointNetConv": lambda: {"local_nn": linear(WIDTH + 3)},
    "PointGNNConv": lambda: {
        "mlp_h": linear(WIDTH, 3),
        "mlp_f": linear(WIDTH + 3),
        "mlp_g": linear(),
    },
    "FusedGATConv": lambda: {"in_channels": WIDTH, "out_channels": WIDTH, "add_self_loops": False},
    "GPSConv": lambda: {"conv": conv.GINConv(linear())},
    "DirGNNConv": lambda: {"conv": conv.GraphConv(WIDTH, WIDTH)},
    "HeteroConv": lambda: {"convs": {TYPES[1][0]: conv.GraphConv(WIDTH, WIDTH)}},
}


def required(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    ]


def build(name):
    own = OWN_SETTINGS.get(name, dict)()
    given = {key: SETTINGS[key] for key in required(KINDS[name]) if key not in own}
    return KINDS[name](**given, **own).double().eval()


def result(name, layer):
    torch.manual_seed(1)
    x = torch.randn(NODES, WIDTH).double().requires_grad_()
    index = torch.stack([torch.randint(NODES, (EDGES,)), torch.arange(EDGES) // 4])
    given = {
        **dict.fromkeys(["x", "x_0"], x),
        **dict.fromkeys(["edge_index", "hyperedge_index", "pos_edge_index"], index),
        "neg_edge_index": index.flip(0),
        "pos": torch.randn(NODES, 3).double(),
        "normal": torch.randn(NODES, 3).double(),
        "edge_attr": torch.rand(EDGES, WIDTH).double(),
        "edge_type": torch.randint(2, (EDGES,)),
        "node_type": torch.randint(2, (NODES,)),
        "x_dict": {"a": x},
        "edge_index_dict": {TYPES[1][0]: index},
    }
    given["x"] = {"DNAConv": x[:, None], "WLConv": torch.arange(NODES) % 3}.get(name, x)
    names = required(layer.forward) or ["x_dict", "edge_index_dict"]
    names += ["edge_attr"] * (name in NEED_EDGE_FEATURES and "edge_attr" not in names)
    names += ["edge_type"] * (name in ("RGCNConv", "FastRGCNConv", "RGATConv"))
    if name in ("PANConv", "RGATConv", "MeshCNNConv", "GMMConv"):  # they make float32 tensors
        layer, given["x"], given["edge_attr"] = layer.float(), x.float(), given["edge_attr"].float()
    if name == "HeteroConv":
        out = layer(given["x_dict"], given["edge_index_dict"])
    else:
        out = layer(**{key: given[key] for key in names})
    out = out["a"] if isinstance(out, dict) else out[0] if isinstance(out, tuple) else out
    if not out.requires_grad:
        return out
    learned = [x, *layer.parameters()]
    return out, torch.autograd.grad(out, learned, torch.randn_like(out), allow_unused=True)


NEED_EDGE_FEATURES = ("GINEConv", "NNConv", "GMMConv", "SplineConv", "HEATConv", "PDNConv")


def listed_as_served():
    rows = [line for line in MANUAL.read_text().splitlines() if line.startswith("| `")]
    return {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}


@pytest.mark.parametrize("name", KINDS)
def test_a_layer_keeps_its_numbers_and_the_manual_says_whether_it_is_served(name):
    torch.manual_seed(0)
    try:
        layer = build(name)
        expected = result(name, copy.deepcopy(layer))
    except ImportError as error:
        pytest.skip(str(error))
    assert_close(result(name, accelerate(layer)), expected)
    roads = [each.road for each in layer.modules() if isinstance(each, MessagePassing)]
    assert all(road.name != "pyg" or road.reason for road in roads)
    if isinstance(layer, MessagePassing):
        assert (layer.road.name != "pyg") == (name in listed_as_served()), layer.road
