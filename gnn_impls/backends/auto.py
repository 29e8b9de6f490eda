"""The rule behind `backend="auto"`."""

from gnn_impls.backends.fused_gpu import proof
from gnn_impls.backends.protocol import Backend
from gnn_impls.backends.registry import get_backend, why_unavailable
from gnn_impls.graph import Edges

# Above this share of all pairs, one matrix product beats the fused GCN kernel.
DENSE_GCN_FILL = 0.5


def choose(model: str, edges: Edges) -> Backend:
    pairs = edges.num_nodes**2 / edges.blocks
    if model == "gcn" and (edges.complete or edges.count > DENSE_GCN_FILL * pairs):
        return get_backend("dense")
    if edges.device.type == "cpu" and why_unavailable("fused_cpu", edges.device) is None:
        return get_backend("fused_cpu")
    if proof.has_passed(edges.device):
        return get_backend("fused_gpu")
    return get_backend("dense" if edges.complete else "edge_list")
