"""Dense, sparse and fused GCN and GAT layers behind one interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gnn_impls.backends import Backend as Backend
    from gnn_impls.backends import available_backends as available_backends
    from gnn_impls.backends import register_backend as register_backend
    from gnn_impls.export import export_onnx as export_onnx
    from gnn_impls.graph import Graph as Graph
    from gnn_impls.layers import GATConv as GATConv
    from gnn_impls.layers import GATv2Conv as GATv2Conv
    from gnn_impls.layers import GCNConv as GCNConv
    from gnn_impls.layers import GINConv as GINConv
    from gnn_impls.layers import SAGEConv as SAGEConv
    from gnn_impls.layers import TransformerConv as TransformerConv
    from gnn_impls.layers import set_backend as set_backend
    from gnn_impls.layers.accelerated import accelerate as accelerate
    from gnn_impls.layers.dropout import dropout as dropout
    from gnn_impls.layers.first_rows import first_rows as first_rows
    from gnn_impls.models import GAT as GAT
    from gnn_impls.models import GCN as GCN
    from gnn_impls.models import DeepGAT as DeepGAT
    from gnn_impls.suite.compare import compare as compare
    from gnn_impls.suite.compare_model import compare_model as compare_model
    from gnn_impls.suite.own_layer import check as check

__version__ = "0.3.0"

# Imported on first use, so that `gnn-bench --help` and the report never wait for torch.
_HOMES = {
    "Backend": "backends",
    "available_backends": "backends",
    "register_backend": "backends",
    "export_onnx": "export",
    "Graph": "graph",
    "GATConv": "layers",
    "GCNConv": "layers",
    "GATv2Conv": "layers",
    "SAGEConv": "layers",
    "TransformerConv": "layers",
    "GINConv": "layers",
    "set_backend": "layers",
    "accelerate": "layers.accelerated",
    "dropout": "layers.dropout",
    "first_rows": "layers.first_rows",
    "GAT": "models",
    "GCN": "models",
    "DeepGAT": "models",
    "check": "suite.own_layer",
    "compare": "suite.compare",
    "compare_model": "suite.compare_model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
