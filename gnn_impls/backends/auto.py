"""The rule behind `backend="auto"`."""

from gnn_impls.backends.fused_gpu import proof
from gnn_impls.backends.protocol import Backend
from gnn_impls.backends.registry import get_backend, why_unavailable
from gnn_impls.graph import Edges

# From the measured crossover of the two GCN layers, in units of the fused kernel's time per edge.
DENSE_COST_PER_PAIR = 0.65
FUSED_COST_PER_CALL = 5_000


def choose(model: str, edges: Edges) -> Backend:
    dense_cost = DENSE_COST_PER_PAIR * edges.num_nodes**2 / edges.blocks
    if model == "gcn" and dense_cost < edges.count + FUSED_COST_PER_CALL:
        return get_backend("dense")
    if edges.device.type == "cpu" and why_unavailable("fused_cpu", edges.device) is None:
        return get_backend("fused_cpu")
    if proof.has_passed(edges.device):
        return get_backend("fused_gpu")
    return in_plain_torch(edges)


def in_plain_torch(edges: Edges) -> Backend:
    return get_backend("dense" if edges.complete else "edge_list")
