"""What both layers share: the back end's name, and the checks on their arguments and input."""

from numbers import Integral
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from gnn_impls.backends import Backend
from gnn_impls.backends.custom_ops import is_eager
from gnn_impls.backends.registry import check_backend_name
from gnn_impls.graph import Graph
from gnn_impls.graph.checks import describe
from gnn_impls.graph.coerce import as_graph
from gnn_impls.layers.linear import Linear, make_linear

M = TypeVar("M", bound=nn.Module)

# An older torch.compile cannot hand a Graph to the code that builds layouts while it traces.
_COMPILER_TAKES_GRAPHS = torch.__version__ >= "2.13"

# PyG's MessagePassing arguments, with the values that describe what these layers do anyway.
_MESSAGE_PASSING: dict[str, tuple[Any, ...]] = {
    "aggr": ("add", "sum"),
    "aggr_kwargs": (None,),
    "flow": ("source_to_target",),
    "node_dim": (-2,),
    "decomposed_layers": (1,),
}


class Conv(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, heads: int, backend: str, extra: dict[str, Any]
    ) -> None:
        super().__init__()
        if isinstance(in_channels, tuple | list):
            raise ValueError("bipartite input (a pair of in_channels) is not supported")
        if in_channels != -1:
            _check_count("in_channels", in_channels)
        _check_count("out_channels", out_channels)
        _check_count("heads", heads)
        for name, value in extra.items():
            if name not in _MESSAGE_PASSING:
                raise TypeError(f"{type(self).__name__} got an unexpected argument {name!r}")
            if value not in _MESSAGE_PASSING[name]:
                only = _MESSAGE_PASSING[name][0]
                raise ValueError(f"{name}={value!r} is not supported, only {name}={only!r}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.backend = backend
        self.lin = make_linear(in_channels, heads * out_channels)

    @property
    def backend(self) -> str:
        """The name of the back end that aggregates. It can be changed at any time."""
        return self._backend

    @backend.setter
    def backend(self, name: str) -> None:
        check_backend_name(name)
        self._backend = name

    def _read_input(
        self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None
    ) -> tuple[Graph, int]:
        """The graph, and how many feature matrices of a batch share it."""
        self._check_features(x)
        graph = as_graph(edge_index, x.shape[-2], edge_weight, self._equal_edges)
        if graph.device != x.device:
            raise ValueError(f"x is on device {x.device} but the graph is on {graph.device}")
        if x.shape[-2] == graph.num_nodes:
            return graph, x.shape[0] if x.dim() == 3 else 1
        blocks = graph._edges.blocks
        if x.shape[:-1] == (blocks, graph.num_nodes // blocks):
            return graph, 1
        nodes = graph.num_nodes if blocks == 1 else f"{blocks} x {graph.num_nodes // blocks}"
        raise ValueError(f"x has shape {list(x.shape)}, but the graph has {nodes} nodes")

    def _project(self, x: Tensor, backend: Backend) -> Tensor:
        """`lin(x)`. A user may have replaced or hooked `lin`, and kernels trust its row count."""
        lin = self.lin
        h = lin(x, backend.linear) if isinstance(lin, Linear) else lin(x)
        if h.dim() != x.dim() or h.shape[0] != x.shape[0] or h.shape[-2] != x.shape[-2]:
            raise ValueError(
                f"lin must keep the rows of x, {list(x.shape)}, but gave {describe(h)}"
            )
        return h

    def _equal_edges(self, given: Tensor, kept: Tensor) -> bool:
        is_long = given.numel() > 2**16 and given.is_cpu and given.dtype == torch.int64
        if is_long and self.backend in ("auto", "fused_cpu") and is_eager(given):
            from gnn_impls.backends.fused_cpu.equal import equal

            return equal(given.contiguous(), kept)
        return torch.equal(given, kept)

    def _check_features(self, x: Tensor) -> None:
        if isinstance(x, tuple | list):
            raise ValueError("bipartite input (a pair of feature matrices) is not supported")
        if not isinstance(x, Tensor) or not (
            x.dim() == 2 or (x.dim() == 3 and len(x) and x.layout == torch.strided)
        ):
            raise ValueError(
                f"x must be a tensor of shape [N, F] or a dense batch [B, N, F], got {describe(x)}"
            )
        weight = self.lin.weight
        if not isinstance(weight, nn.UninitializedParameter) and x.shape[-1] != weight.shape[1]:
            raise ValueError(f"x has {x.shape[-1]} features, but in_channels is {weight.shape[1]}")
        if x.device != weight.device:
            raise ValueError(f"x is on device {x.device} but the layer is on {weight.device}")
        if x.dtype != weight.dtype and not (
            torch.is_autocast_enabled(x.device.type)
            and x.is_floating_point()
            and torch.float64 not in (x.dtype, weight.dtype)
        ):
            raise ValueError(f"x has dtype {x.dtype} but the layer's weights are {weight.dtype}")

    def _untraced(self, *arguments: Any) -> Any:
        from gnn_impls.backends.tracing import eagerly

        return eagerly(self.forward, *arguments)


def set_backend(model: M, name: str) -> M:
    """Give every `GCNConv` and `GATConv` inside `model` this back end, and return `model`."""
    layers = [module for module in model.modules() if isinstance(module, Conv)]
    if not layers:
        raise ValueError(f"{type(model).__name__} holds no gnn_impls layer")
    for layer in layers:
        layer.backend = name
    return model


def is_traceable(edge_index: Any) -> bool:
    return _COMPILER_TAKES_GRAPHS and isinstance(edge_index, Graph)


def check_parameter(name: str, parameter: Tensor, shape: tuple[int, ...], x: Tensor) -> None:
    """Kernels read parameters without bounds checks, and a user may have replaced one."""
    if parameter.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, got {describe(parameter)}")
    if parameter.device != x.device:
        raise ValueError(f"x is on device {x.device} but {name} is on {parameter.device}")


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")
