"""Fused Triton kernels that store nothing per edge and head."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_gpu import gat_ops, gcn_ops
from gnn_impls.backends.fused_gpu.runtime import has_triton, interpreted
from gnn_impls.backends.fused_gpu.schedule import both_ways, most_spare_rows
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, WeightedEdges


class FusedGpu(Backend):
    name = "fused_gpu"
    takes_half = True
    takes_transforms = False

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

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, ...]:
        edges = weighted.edges
        if edges.complete:  # its edge ids are all zero
            value = weighted.complete_coefficient()
            coefficients = torch.full((1,), value, dtype=weighted.dtype, device=edges.device)
        else:
            coefficients = weighted.coefficients()
        layout: tuple[Tensor, ...] = ()
        for pieces, hubs, neighbours, edge_ids in both_ways(edges):
            layout += (coefficients.index_select(0, edge_ids), pieces, hubs, neighbours)
        return layout

    def gcn(self, layout: Any, x: Tensor) -> Tensor:
        return self.gcn_with_bias(layout, x, None)

    def gcn_with_bias(self, layout: Any, x: Tensor, bias: Tensor | None) -> Tensor:
        return gcn_ops.gcn(x, bias, *layout)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> tuple[Tensor, ...]:
        return tuple(tensor for schedule in both_ways(edges) for tensor in schedule)

    def gat(self, layout: Any, h: Tensor, attention: Attention) -> Tensor:
        return self.gat_with_bias(layout, h, attention, None)

    def gat_with_bias(
        self, layout: Any, h: Tensor, attention: Attention, bias: Tensor | None
    ) -> Tensor:
        learned = [h, attention.src, attention.dst, bias]
        save = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in learned)
        # The kernels read the seed on the device, so the host never waits for it.
        seed = torch.randint(2**62, (1,), device=h.device) if attention.dropout else None
        settings = attention.negative_slope, attention.dropout, save
        return gat_ops.gat(*learned, seed, *layout, *settings)[0]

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
