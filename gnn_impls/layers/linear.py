"""Apply a layer's linear maps, or hand their weights to a back end that fuses them."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls.compat.torch import may_have_hooks, members
from gnn_impls.graph.checks import describe
from gnn_impls.layers.sparse_features import sparse_linear

_FULL_PRECISION = (torch.float32, torch.float64)
Map = tuple[Tensor | None, Tensor | None]  # a weight and a bias


def plain_map(lin: Any, x: Tensor, name: str = "x") -> Map:
    """The weight and bias of `lin`, if calling it on `x` does nothing but `x @ weight.T + bias`."""
    kind = type(lin)
    if kind is not pyg.Linear and kind is not nn.Linear:
        return None, None
    weight, bias = members(lin, "weight", "bias")
    if type(weight) is nn.UninitializedParameter and not torch.compiler.is_compiling():
        with torch.inference_mode(False):  # or the weight could never be trained
            lin.initialize_parameters(lin, (x,))
    is_data = type(weight) is nn.Parameter or type(weight) is Tensor
    if not is_data or may_have_hooks(lin) or "forward" in lin.__dict__ or weight.dim() != 2:
        return None, None
    if x.shape[-1] != weight.shape[1] or x.dtype != weight.dtype or x.device != weight.device:
        _check_input(name, x, weight)
    return weight, bias


def fusable_map(lin: Any, x: Tensor) -> Map:
    """`plain_map`, if a back end can apply it to `x` with the result that torch would give."""
    weight, bias = plain_map(lin, x)
    if weight is None or x.dim() != 2 or x.layout != torch.strided or not weight.shape[0]:
        return None, None
    is_autocast = torch.is_autocast_enabled("cpu" if x.is_cpu else x.device.type)
    if is_autocast or x.dtype not in _FULL_PRECISION or x.dtype != weight.dtype:
        return None, None
    return weight, bias


def project(lin: Any, x: Tensor) -> Tensor:
    """`lin(x)`. A user may have replaced or hooked `lin`, and kernels trust its row count."""
    weight, bias = plain_map(lin, x)
    if weight is not None and x.layout != torch.strided and not x.dense_dim():
        h = sparse_linear(x, weight)
        return h if bias is None else h + bias
    h = lin(x)
    if h.shape[:-1] != x.shape[:-1]:
        raise ValueError(f"lin must keep the rows of x, {list(x.shape)}, but gave {describe(h)}")
    return h


def _check_input(name: str, x: Tensor, weight: Tensor) -> None:
    if x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"{name} has {x.shape[-1]} features, but the layer takes {weight.shape[1]}"
        )
    if x.device != weight.device:
        raise ValueError(f"{name} is on device {x.device} but the layer is on {weight.device}")
    if not torch.is_autocast_enabled(x.device.type) or torch.float64 in (x.dtype, weight.dtype):
        raise ValueError(f"{name} has dtype {x.dtype} but the layer's weights are {weight.dtype}")
