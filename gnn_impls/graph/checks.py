"""Refusals of bad graph input, each naming its cause."""

import operator
from typing import Any

import torch
from torch import Tensor

MAX_NODES = 2**31 - 1  # the fused kernels store node ids in 32 bits


class OutOfRange(ValueError, IndexError):
    """An edge names a node that is not there. PyG raises an IndexError for that."""


class BadWeights(ValueError):
    """Weights that no back end takes, and from which PyG computes NaN."""


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        layout = "" if value.layout == torch.strided else "sparse "
        return f"a {layout}{value.dtype} tensor of shape {list(value.shape)}"
    return f"a value of type {type(value).__name__}"


def check_num_nodes(num_nodes: Any) -> int:
    if not hasattr(num_nodes, "__index__") or not 0 <= operator.index(num_nodes) <= MAX_NODES:
        raise ValueError(f"num_nodes must be an integer from 0 to {MAX_NODES}, got {num_nodes!r}")
    return operator.index(num_nodes)


def check_index_form(edge_index: object) -> None:
    if (
        not isinstance(edge_index, Tensor)
        or edge_index.layout != torch.strided
        or edge_index.dtype not in (torch.int64, torch.int32)
        or edge_index.dim() != 2
        or edge_index.shape[0] != 2
    ):
        raise ValueError(
            f"edge_index must be an int64 or int32 tensor of shape [2, E], got "
            f"{describe(edge_index)}. For an adjacency matrix, use Graph.from_dense, "
            "Graph.from_sparse or Graph.from_scipy"
        )


def check_edge_index(edge_index: Tensor, num_nodes: Any) -> tuple[int, int]:
    """Return the numbers of sources and targets: the largest index plus one, if not given."""
    check_index_form(edge_index)
    if num_nodes is None:
        num_nodes = max(int(edge_index.max()) + 1, 0) if edge_index.numel() else 0
    is_pair = isinstance(num_nodes, tuple | list) and len(num_nodes) == 2
    sources, targets = map(check_num_nodes, num_nodes if is_pair else (num_nodes, num_nodes))
    check_ends(edge_index, sources, targets)
    return sources, targets


def check_ends(edge_index: Tensor, sources: int, targets: int) -> None:
    """Raise unless every edge leads from one of the sources to one of the targets."""
    check_num_nodes(max(sources, targets))
    if sources == targets:
        _check_range(edge_index, sources, "nodes")
    else:
        _check_range(edge_index[0], sources, "sources")
        _check_range(edge_index[1], targets, "targets")


def _check_range(indices: Tensor, count: int, noun: str) -> None:
    lowest, highest = map(int, indices.aminmax()) if indices.numel() else (0, -1)
    if lowest < 0 or highest >= count:
        raise OutOfRange(
            f"edge_index holds the index {lowest if lowest < 0 else highest}, which is out of "
            f"range for {count} {noun}"
        )


def check_edge_weight(weight: Any, num_edges: int, device: torch.device) -> None:
    if (
        not isinstance(weight, Tensor)
        or weight.layout != torch.strided
        or not weight.is_floating_point()
        or weight.shape != (num_edges,)
    ):
        raise ValueError(
            f"edge_weight must be a floating-point tensor of shape [{num_edges}], one weight per "
            f"edge, got {describe(weight)}"
        )
    if weight.device != device:
        raise ValueError(f"edge_weight is on device {weight.device} but the edges are on {device}")
    check_finite(weight)


def check_finite(weight: Tensor) -> None:
    if not weight.isfinite().all():
        edge = int((~weight.isfinite()).nonzero()[0])
        raise BadWeights(f"the weight of edge {edge} is {weight[edge].item()}, which is not finite")


def check_matrix(shape: tuple[int, ...], dims: tuple[int, ...], is_complex: bool) -> None:
    if len(shape) not in dims or shape[-1] != shape[-2]:
        wanted = "[N, N] or [B, N, N]" if 3 in dims else "[N, N]"
        raise ValueError(f"an adjacency matrix must be square, {wanted}; got shape {list(shape)}")
    if is_complex:
        raise ValueError("an adjacency matrix must be real, got a complex dtype")
