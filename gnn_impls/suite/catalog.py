"""The models that can be checked and timed. Without torch, so `--help` and the report use it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    title: str  # as prose names it
    layer: str  # its class, both here and in PyG
    aggregation: str  # the method of a back end that serves it
    out_channels: int = 64  # by default, and per head
    heads: int | None = None  # by default; None if the layer has no heads
    in_channels: int = 64  # by default
    weighted: bool = False  # whether it reads a graph's edge weights
    arguments: str = "{in_channels}, {out_channels}"  # of its constructor, as a user writes them
    pyg_arguments: str = ""  # what PyG's layer needs beyond those to be at its best


_WITH_HEADS = "{in_channels}, {out_channels}, heads={heads}"
_MLP = (
    "torch.nn.Sequential(torch.nn.Linear({in_channels}, {out_channels}), torch.nn.ReLU(), "
    "torch.nn.Linear({out_channels}, {out_channels}))"
)
MODELS = {
    "gcn": Model("GCN", "GCNConv", "gcn", weighted=True, pyg_arguments=", cached=True"),
    "gat": Model("GAT", "GATConv", "gat", out_channels=8, heads=8, arguments=_WITH_HEADS),
    "sage": Model("GraphSAGE", "SAGEConv", "gcn"),
    "gin": Model("GIN", "GINConv", "gcn", arguments=_MLP),
    "gatv2": Model("GATv2", "GATv2Conv", "pair", out_channels=8, heads=8, arguments=_WITH_HEADS),
    "transformer": Model(
        "Transformer", "TransformerConv", "dot_attention", 8, heads=8, arguments=_WITH_HEADS
    ),
}
DEFAULT_MODELS = ("gcn", "gat")

# PyG's layers that `accelerate` serves, as docs/accelerate.md lists them.
SERVED = (
    *("GCNConv", "GATConv", "GATv2Conv", "SAGEConv", "GINConv", "TransformerConv", "RGCNConv"),
    *("APPNP", "ARMAConv", "ChebConv", "ClusterGCNConv", "GatedGraphConv", "GCN2Conv", "GraphConv"),
    *("HypergraphConv", "LGConv", "MFConv", "MixHopConv", "PANConv", "PDNConv", "SGConv"),
    *("SignedConv", "SimpleConv", "SSGConv", "TAGConv", "WLConvContinuous", "CGConv", "FiLMConv"),
    *("GeneralConv", "GINEConv", "LEConv", "ResGatedGraphConv", "EdgeConv", "PointNetConv"),
    "PointGNNConv",
)


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise ValueError(f"{name!r} is not a known model: choose {', '.join(MODELS)}")
    return MODELS[name]
