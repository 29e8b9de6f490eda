"""Read what a layer is called with. Kernels check no bounds, so every shape is checked here.

Input that PyG would refuse too raises `ValueError`. Input that only PyG takes raises `Detour`.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex

from gnn_impls.aggregations.request import Links
from gnn_impls.backends import auto
from gnn_impls.graph import Graph, adj_t
from gnn_impls.graph.checks import check_index_form, describe
from gnn_impls.graph.recent import as_graph

_INDICES = (torch.int64, torch.int32)
_INTEGERS = (torch.int16, torch.int8, torch.uint8)  # that PyG takes beside those


class Detour(Exception):
    """No back end can serve this call. The message completes "..., since"."""


def read_features(x: Any, node_dim: int, backend: str) -> Tensor:
    """`x` as [N, F], or as a dense batch [B, N, F] if it has leading axes."""
    if not isinstance(x, Tensor):
        raise Detour(f"x is {describe(x)}")
    if type(x) is not Tensor and type(x) is not nn.Parameter and backend == "auto":
        raise Detour(f"x is a {type(x).__name__}")
    dims = x.dim()
    if dims < 2 and node_dim == -2:
        raise ValueError(f"x must have the shape [N, F] or [..., N, F], got {describe(x)}")
    if node_dim not in (-2, dims - 2):
        raise Detour(f"node_dim is {node_dim} and x is {describe(x)}")
    if not x.is_floating_point() or not x.shape[-1]:
        raise Detour(f"x is {describe(x)}")
    if dims == 2:
        return x
    if x.layout != torch.strided or not x.shape[:-2].numel():
        raise Detour(f"x is {describe(x)}")
    return x.flatten(0, -3)


def read_pair(x: Any, node_dim: int, backend: str) -> tuple[Tensor, Tensor | None]:
    """The features of the sources and of the targets, from one tensor or from a pair."""
    if isinstance(x, Tensor) or not isinstance(x, tuple | list):
        x = read_features(x, node_dim, backend)
        return x, x
    if len(x) != 2:
        raise ValueError(f"x must be a tensor or a pair of them, got {len(x)} items")
    source = read_features(x[0], node_dim, backend)
    if x[1] is None:
        return source, None
    target = read_features(x[1], node_dim, backend)
    if x[0].shape[:-2] != x[1].shape[:-2] or source.device != target.device:
        raise Detour("the sources' and the targets' features differ in their batch or device")
    return source, target


def as_output(out: Tensor, x: Any, dtype: torch.dtype | None = None) -> Tensor:
    """A result with the leading axes that `read_features` took from `x`, and in `dtype`."""
    x = x if isinstance(x, Tensor) else x[0]
    out = out if dtype in (None, out.dtype) else out.to(dtype)
    return out if x.dim() <= 3 else out.unflatten(0, x.shape[:-2])


def read_links(
    value: Any, x_source: Tensor, x_target: Tensor | None, size: Any, width: int = 0
) -> Links:
    """Settle the numbers of sources and targets, on which graph, features and `size` must agree.

    An eager call gives the `width` of its messages, which settles whether its edges are walked.
    """
    sources, own = x_source.shape[-2], None
    targets = None if x_target is None else x_target.shape[-2]
    if isinstance(value, Tensor) and value.layout == torch.strided:
        if value.dtype not in _INDICES or value.dim() != 2 or value.shape[0] != 2:
            _refuse(value)
        device = value.device
        if type(value) is not Tensor and isinstance(value, EdgeIndex):  # its size replaces `size`
            if x_target is None and (size is not None or value.num_cols not in (None, sources)):
                raise Detour("the number of targets comes from an EdgeIndex or from size")
            value, own = value.as_tensor(), (value.num_rows, value.num_cols)
    elif isinstance(value, Graph):
        edges = value._edges
        device, own = edges.device, (edges.num_sources, edges.num_targets)
        # Not `in`, which torch.compile takes to be false for a symbolic size and a fixed one.
        if own[0] != sources or not _agrees(targets, own[1]):
            raise ValueError(_mismatch(value, x_source, x_target))
    elif adj_t.is_adj_t(value):
        (device, own), width = _matrix_facts(value), 0
    else:
        _refuse(value)
    if device != x_source.device:
        raise ValueError(f"x is on device {x_source.device} but the graph is on {device}")
    for claim in (own, size):
        if claim is not None:
            targets = claim[1] if targets is None else targets
            if not (_agrees(claim[0], sources) and _agrees(claim[1], targets)):
                raise Detour("the size of the graph does not fit the rows of x")
    if x_source.is_meta:
        raise Detour("x is on the meta device")
    targets = sources if targets is None else targets
    is_small = False
    if width and type(value) is Tensor:
        items = value.shape[1] + max(sources, targets)
        is_small = items * (width + auto.VALUES_PER_CHECK) <= auto.WALKED_VALUES
    return Links(value, sources, targets, None, is_small, is_eager=bool(width))


def read_weights(links: Links, weight: Any, dtype: torch.dtype) -> Links:
    """`links` with an `edge_weight`, which PyG also takes as [E, 1] or as integers."""
    if weight is None:
        return links
    if isinstance(links.value, Graph) and links.value._weight is not None:
        raise ValueError("edge_weight was passed with a Graph that already has weights")
    if adj_t.is_adj_t(links.value):
        raise Detour("edge_weight was passed with an adj_t, whose values are the weights")
    if not isinstance(weight, Tensor) or weight.layout != torch.strided or weight.is_complex():
        raise Detour(f"edge_weight is {describe(weight)}")
    if weight.dim() == 2 and weight.shape[1] == 1:
        weight = weight[:, 0]
    if weight.dim() != 1 or (weight.shape[0] != count_edges(links) and weight.shape[0] == 1):
        raise Detour(f"edge_weight is {describe(weight)}")
    weight = weight if weight.is_floating_point() else weight.to(dtype)
    return Links(links.value, links.sources, links.targets, weight, links.is_small, links.is_eager)


def learns_weights(links: Links) -> bool:
    """Whether this call must give a gradient to the edges' weights, in any form of graph."""
    value, weight = links.value, links.weight
    if weight is None and isinstance(value, Graph):
        weight = value._weight
    elif weight is None and adj_t.is_adj_t(value):
        weight = value if isinstance(value, Tensor) else adj_t.values(value)
    return weight is not None and weight.requires_grad and torch.is_grad_enabled()


def read_parameter(
    value: Any, name: str, shape: tuple[int, ...], x: Tensor, dtype: torch.dtype
) -> Any:
    """A layer's parameter in `dtype`, or None. The user may have replaced it by anything."""
    if value is None:
        return None
    if value.device != x.device:
        raise ValueError(f"x is on device {x.device} but {name} is on {value.device}")
    if value.shape != shape:
        raise Detour(f"{name} must have shape {list(shape)} for a back end, got {describe(value)}")
    return value if value.dtype is dtype else value.to(dtype)


@torch.compiler.disable
def check_no_repeats(links: Links) -> None:
    """Of an `adj_t`. Its own flag says nothing, since PyG marks any COO tensor as coalesced."""
    size = links.sources, links.targets
    if isinstance(links.value, Tensor) and as_graph(links.value, size)._edges.has_repeats():
        raise Detour("PyG merges the repeated entries of adj_t")


def count_edges(links: Links) -> int:
    """Of a `Graph` or an `edge_index`."""
    return links.value.num_edges if isinstance(links.value, Graph) else links.value.shape[1]


def unwrapped(value: Any, size: Any) -> tuple[Any, Any]:
    """The `edge_index` and `size` that PyG's code takes in place of a `Graph`."""
    if not isinstance(value, Graph):
        return value, size
    return value.edge_index, size or (value.num_sources, value.num_targets)


def _agrees(claim: int | None, count: int | None) -> bool:
    return claim is None or claim == count


def _refuse(value: object) -> NoReturn:
    """For what is no graph of ours. PyG takes small integers, and may take an unknown type."""
    if (
        isinstance(value, Tensor | list | tuple | None)
        and getattr(value, "dtype", 0) not in _INTEGERS
    ):
        check_index_form(value)
    raise Detour(f"edge_index is {describe(value)}")


def _matrix_facts(matrix: Any) -> tuple[torch.device, tuple[int, int]]:
    is_torch = isinstance(matrix, Tensor)
    shape = matrix.shape if is_torch else matrix.sizes()
    dtype = matrix.dtype if is_torch else matrix.dtype()
    if len(shape) != 2 or dtype.is_complex:
        raise Detour("the entries of adj_t are not single real numbers")
    return matrix.device if is_torch else matrix.device(), (shape[1], shape[0])


def _mismatch(graph: Graph, x_source: Tensor, x_target: Tensor | None) -> str:
    blocks, sources, targets = graph._edges.blocks, graph.num_sources, graph.num_targets
    has = f"{sources} nodes" if blocks == 1 else f"{blocks} x {sources // blocks} nodes"
    if sources != targets:
        has = f"{sources} sources and {targets} targets"
    shapes = [x_source] if x_target is None or x_target is x_source else [x_source, x_target]
    return (
        f"x has shape {' and '.join(str(list(x.shape)) for x in shapes)}, but the graph has {has}"
    )
