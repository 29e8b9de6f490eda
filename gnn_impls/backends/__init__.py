"""Back ends: one way each to aggregate over a graph."""

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.cost import Cost, Problem
from gnn_impls.backends.protocol import Backend, BackendUnavailable
from gnn_impls.backends.registry import (
    available_backends,
    backend_names,
    get_backend,
    register_backend,
)

__all__ = [
    "Attention",
    "Backend",
    "BackendUnavailable",
    "Cost",
    "DotAttention",
    "PairAttention",
    "Problem",
    "available_backends",
    "backend_names",
    "get_backend",
    "register_backend",
]
