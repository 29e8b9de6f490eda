"""Turn what a layer is called with into a `Graph`, reusing the last one if it is the same."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gnn_impls.graph.graph import Graph
from gnn_impls.graph.transforms import is_learned, is_transformed

Equal = Callable[[Tensor, Tensor], bool]

_last: Graph | None = None


def as_graph(
    value: Any, num_nodes: int, edge_weight: Tensor | None = None, equal: Equal = torch.equal
) -> Graph:
    """`value` is a `Graph`, an `edge_index`, or PyG's transposed sparse matrix `adj_t`."""
    if isinstance(value, Graph):
        graph = value
    else:
        if hasattr(value, "to_torch_sparse_coo_tensor"):  # torch_sparse.SparseTensor
            value = value.to_torch_sparse_coo_tensor()
        elif hasattr(value, "as_tensor"):  # PyG's EdgeIndex, a wrapper with no memory of its own
            value = value.as_tensor()
        if isinstance(value, Tensor) and value.layout != torch.strided:
            return _from_adj_t(value, edge_weight, equal)
        graph = _from_edge_index(value, num_nodes, equal)
    if edge_weight is None:
        return graph
    if graph._weight is not None:
        raise ValueError("edge_weight was passed with a Graph that already has weights")
    return _reweighted(graph, edge_weight)


def _from_adj_t(adj_t: Tensor, edge_weight: Tensor | None, equal: Equal) -> Graph:
    if edge_weight is not None:
        raise ValueError("edge_weight was passed with a sparse adj_t, whose values are the weights")
    fresh = Graph.from_sparse(adj_t, rows="target")
    graph = _from_edge_index(fresh._edges.index, fresh.num_nodes, equal)
    return graph if fresh._weight is None else _reweighted(graph, fresh._weight)


def _from_edge_index(edge_index: Any, num_nodes: int, equal: Equal) -> Graph:
    global _last
    graph = _last
    if (
        graph is None
        or graph.num_nodes != num_nodes
        or not _same(edge_index, graph._edges.index, equal)
    ):
        graph = Graph.from_edge_index(edge_index, num_nodes)
        if not is_transformed():  # tensors made under a transform must not outlive it
            _last = graph
    return graph


def _reweighted(graph: Graph, weight: Tensor) -> Graph:
    if not isinstance(weight, Tensor) or is_learned(weight):
        return graph._with_weight(weight)
    last = graph._cache.get("reweighted")
    if last is None or not _same(weight, last._weight):
        last = graph._cache["reweighted"] = graph._with_weight(weight)
    return last


def _same(given: Any, kept: Tensor, equal: Equal = torch.equal) -> bool:
    """Compare contents: `_version` misses edits through NumPy, and inference tensors have none."""
    if not isinstance(given, Tensor) or given.layout != torch.strided:
        return False
    if given.shape != kept.shape or given.device != kept.device:
        return False
    if given.dtype != kept.dtype and (given.dtype, kept.dtype) != (torch.int32, torch.int64):
        return False
    return equal(given, kept)
