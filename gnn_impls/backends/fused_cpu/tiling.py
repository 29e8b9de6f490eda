"""How the ops cut wide features into tiles, and put split hubs back together."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from gnn_impls.backends.fused_cpu.schedule import NODE

TILE_BYTES = 512  # a row's sums stay in registers up to about this width
CACHE_BYTES = 2**20


def column_tiles(tensors: Sequence[Tensor], width: int) -> Iterator[Sequence[Tensor]]:
    """Cut the last axis of each tensor into pieces of `width`."""
    if tensors[0].shape[-1] <= width:
        return iter([tensors])
    return zip(*(tensor.split(width, -1) for tensor in tensors), strict=True)


def is_far(features: Tensor) -> bool:
    """Whether rows will miss the core's own cache, so that prefetching pays."""
    return features.nbytes > CACHE_BYTES


def add_hub_rows(out: Tensor, spans: Tensor, nodes: int) -> Tensor:
    if spans.shape[0] > nodes:
        out[:nodes].index_add_(0, spans[nodes:, NODE], out[nodes:].clone())
    return first_rows(out, nodes)


def first_rows(tensor: Tensor, count: int) -> Tensor:
    # A slice would be a view, which autograd would not let the caller change in place.
    return tensor if tensor.shape[0] == count else tensor.resize_(count, *tensor.shape[1:])
