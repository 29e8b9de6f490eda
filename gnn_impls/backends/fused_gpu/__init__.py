"""Fused Triton kernels that store nothing per edge and head."""

import torch

from gnn_impls.backends.fused import Fused, Kernels
from gnn_impls.backends.fused_gpu import additive_attention, weighted_sum
from gnn_impls.backends.fused_gpu.runtime import has_triton, interpreted
from gnn_impls.backends.fused_gpu.schedule import most_spare_rows
from gnn_impls.backends.protocol import Cost, Problem

_KERNELS: dict[str, Kernels] = {"gcn": weighted_sum, "gat": additive_attention}


class FusedGpu(Fused):
    name = "fused_gpu"
    group = "fused"
    takes_half = True
    takes_bipartite = takes_edge_scores = False

    def unavailable(self, device: torch.device) -> str | None:
        if not has_triton():
            return 'Triton is not installed: run `pip install ".[gpu]"` (Linux only)'
        if device.type == "cuda":
            return None if torch.cuda.is_available() else "torch finds no CUDA device"
        if device.type == "cpu" and interpreted():
            return None
        return "it needs a CUDA device (or TRITON_INTERPRET=1, to check it slowly on the CPU)"

    def untimed(self, device: torch.device) -> str | None:
        return "Triton's interpreter says nothing about a GPU's speed" if interpreted() else None

    def kernels(self, aggregation: str) -> Kernels:
        return _KERNELS[aggregation]

    def cost(self, problem: Problem) -> Cost:
        itemsize = max(problem.itemsize, 4)  # of sums, weights and scores
        rows = problem.nodes + most_spare_rows(problem.edges)
        scores = rows * problem.heads * itemsize
        sums = scores * problem.channels
        layout = 40 * problem.edges + 80 * problem.nodes
        passes = 2 if problem.training else 1
        moved = passes * (problem.message_bytes + 4 * problem.edges + 2 * sums)
        if problem.model == "gcn":
            weights = problem.edges * itemsize
            peak = problem.node_bytes + passes * sums
            return Cost(layout + 2 * weights, peak, moved + passes * weights)
        peak = problem.node_bytes + (
            4 * sums + 11 * scores if problem.training else sums + 5 * scores
        )
        return Cost(layout, peak, moved + (5 if problem.training else 1) * problem.score_bytes)
