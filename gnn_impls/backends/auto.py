"""The rule behind `backend="auto"`."""

import functools
import warnings

import torch

from gnn_impls.aggregations import Aggregation
from gnn_impls.backends.dense.guarded import GuardedDense
from gnn_impls.backends.protocol import Backend
from gnn_impls.backends.registry import get_backend, why_unavailable
from gnn_impls.graph import Edges

# On a CPU, a pair of nodes in a dense product costs about this share of an edge in a sparse one.
DENSE_COST_PER_PAIR = 0.55
# Starting a sparse product costs about as much as this many edges, and a dense one far less.
SPARSE_COST_PER_CALL = 8_000
# Below this many edges, with a node counted as eight, a call is mostly Python, and csr has less.
LITTLE_WORK = 7_000
# Up to so many values, one thread walks an edge_index as it came in less time than a layout takes.
# Checking and weighing an edge or a node counts as so many further values.
WALKED_VALUES, VALUES_PER_CHECK = 2**20, 56

_GUARDED_DENSE = GuardedDense()


def choose(kind: type[Aggregation], edges: Edges, learned: bool = False) -> Backend:
    if edges.complete and kind.is_product:  # one row serves every node
        return get_backend("dense")
    is_cpu = edges.device.type == "cpu"
    if kind.is_product and is_cpu:
        pairs = edges.num_sources * edges.num_targets / edges.blocks
        if DENSE_COST_PER_PAIR * pairs < edges.count + SPARSE_COST_PER_CALL and not learned:
            return _GUARDED_DENSE
        # A bare tensor may be a new batch, which the fused back end sorts much faster.
        if not edges.is_from_a_call and edges.count + 8 * edges.num_targets < LITTLE_WORK:
            return get_backend("csr")
    if is_cpu and on_the_cpu().group == "fused":
        return on_the_cpu()
    return get_backend(_fused(edges.device, kind.method) or _plain(kind.method, edges))


@functools.cache
def on_the_cpu() -> Backend:
    """The back end for linear maps and for small graphs."""
    return get_backend(_fused(torch.device("cpu")) or "edge_list")


def under_transforms(edges: Edges) -> Backend:
    """A back end that `torch.func` and forward-mode derivatives see through."""
    return get_backend("dense" if edges.complete else "edge_list")


def is_small_for_a_gpu(num_edges: int, width: int) -> bool:
    """Whether sorting a new graph would take a card longer than message passing on it."""
    from gnn_impls.backends.fused_gpu.schedule import repays_a_schedule

    return not repays_a_schedule(num_edges, width)


def _fused(device: torch.device, method: str = "gcn") -> str | None:
    """The fused back end to use on `device`, if there is one that has this aggregation."""
    name = {"cpu": "fused_cpu", "cuda": "fused_gpu"}.get(device.type)
    if name is None or not get_backend(name).has(method):
        return None
    reason = why_unavailable(name, device)
    if reason is None and device.type == "cuda":
        from gnn_impls.backends.fused_gpu import proof

        if not proof.has_passed(device):
            reason = "it has not been checked on this card: run `gnn-bench check --device cuda`"
    if reason is not None:
        _warn_once(f"gnn-impls goes on with the slower back end csr, not with {name}: {reason}")
    return None if reason else name


def _plain(method: str, edges: Edges) -> str:
    name = "dense" if edges.complete else "csr"
    return "edge_list" if why_unavailable(name, edges.device, method) else name


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)
