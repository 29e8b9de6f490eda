"""PyG's own layers, each path at its best: loops added, edges sorted and normalised once."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.backends import Cost, Problem
from gnn_impls.backends.registry import why_unavailable
from gnn_impls.graph import Graph
from gnn_impls.layers import GATConv

PEERS = ("pyg", "pyg_sparse", "pyg_compiled")
Inputs = tuple[Any, ...]  # what follows `x` in a call


def twin(layer: Any, prepared: bool) -> nn.Module:
    """PyG's layer with the same weights. A `prepared` one leaves loops and norms to its input."""
    import torch_geometric.nn as pyg

    widths = layer.in_channels, layer.out_channels
    if isinstance(layer, GATConv):
        options = {"concat": layer.concat, "dropout": layer.dropout, "add_self_loops": not prepared}
        peer = pyg.GATConv(*widths, layer.heads, **options)
    else:
        peer = pyg.GCNConv(*widths, normalize=not prepared)
    peer.to(layer.lin.weight).load_state_dict(layer.state_dict())
    return peer


def prepare(path: str, model: str, graph: Graph, dtype: torch.dtype) -> dict[str, Inputs]:
    """The forms of `graph` that this path can take. A cell uses the fastest."""
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import add_self_loops, remove_self_loops, sort_edge_index

    nodes, index, weight = graph.num_nodes, graph.edge_index, graph.edge_weight
    if model == "gcn":
        # In float32, PyG's running sum of a hub's weights drifts.
        exact = torch.float32 if graph.device.type == "mps" else torch.float64
        weight = None if weight is None else weight.to(exact)
        index, weight = gcn_norm(index, weight, nodes, dtype=exact)
        index, weight = sort_edge_index(index, weight.to(dtype), nodes, sort_by_row=False)
    else:
        index, weight = add_self_loops(remove_self_loops(index)[0], num_nodes=nodes)[0], None
        index = sort_edge_index(index, num_nodes=nodes, sort_by_row=False)
    if path != "pyg_sparse":
        return {"edge_index": (index,) if weight is None else (index, weight)}
    values = index.new_ones(index.shape[1], dtype=dtype) if weight is None else weight
    forms = {"torch CSR": (_csr(index, values, nodes),)}
    if why_unavailable("torch_sparse", graph.device) is None:
        from torch_sparse import SparseTensor

        matrix = SparseTensor(index[1], None, index[0], weight, (nodes, nodes), is_sorted=True)
        forms["SparseTensor"] = (matrix.fill_cache_(),)
    return forms


def refusal(path: str, device: torch.device, dtype: torch.dtype) -> str | None:
    if path == "pyg_sparse" and device.type == "mps":
        return "torch has no CSR tensors on mps"
    if dtype.itemsize == 2:
        return "PyG sums half types in half precision, which the equality check does not accept"
    if path == "pyg_compiled" and device.type == "cpu":
        from torch._inductor.cpp_builder import get_cpp_compiler

        try:
            get_cpp_compiler()
        except RuntimeError:
            return "torch.compile needs a C++ compiler"
    return None


def cost(path: str, problem: Problem) -> Cost:
    messages, scores, rows = problem.message_bytes, problem.score_bytes, problem.node_bytes
    layout, training = (36 if path == "pyg_sparse" else 20) * problem.edges, problem.training
    if problem.model == "gcn" and path == "pyg_sparse":
        return Cost(layout, 3 * rows + (56 * problem.edges if training else 0), 2 * messages)
    if problem.model == "gcn":
        peak = messages + 3 * rows if path == "pyg_compiled" else 2 * messages + 2 * rows
    elif path == "pyg_compiled":
        peak = (2 if training else 1) * (messages + 3 * scores) + 3 * rows
    else:
        peak = (4 if training else 2) * messages + 3 * scores + 3 * rows
    return Cost(layout, peak, 4 * peak)


def _csr(index: Tensor, values: Tensor, nodes: int) -> Tensor:
    offsets = torch.searchsorted(
        index[1].contiguous(), torch.arange(nodes + 1, device=index.device)
    )
    with warnings.catch_warnings(action="ignore"):  # that CSR support is in beta
        return torch.sparse_csr_tensor(offsets, index[0], values, (nodes, nodes))
