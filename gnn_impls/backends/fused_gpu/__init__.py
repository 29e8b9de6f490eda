"""Fused Triton kernels that store nothing per edge and head."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_gpu import additive_attention, pair_attention, runtime, weighted_sum
from gnn_impls.backends.fused_gpu.schedule import most_spare_rows
from gnn_impls.backends.shared.fused import Fused, Kernels, Settings
from gnn_impls.backends.shared.protocol import Cost, Problem

_KERNELS: dict[str, Kernels] = {
    "gcn": weighted_sum,
    "gat": additive_attention,
    "pair": pair_attention,
}


class FusedGpu(Fused):
    name = "fused_gpu"
    group = "fused"
    takes_half = True

    def unavailable(self, device: torch.device) -> str | None:
        if not runtime.has_triton():
            return 'Triton is not installed: run `pip install ".[gpu]"` (Linux only)'
        if device.type == "cuda":
            if not torch.cuda.is_available():
                return "torch finds no CUDA device"
            return None if runtime.interpreted() else runtime.why_nothing_launches()
        if device.type == "cpu" and runtime.interpreted():
            return None
        return "it needs a CUDA device (or TRITON_INTERPRET=1, to check it slowly on the CPU)"

    def untimed(self, device: torch.device) -> str | None:
        reason = "Triton's interpreter says nothing about a GPU's speed"
        return reason if runtime.interpreted() else None

    def kernels(self, aggregation: str) -> Kernels:
        return _KERNELS[aggregation]

    def kept(
        self, layout: Any, heads: int, channels: int, dtype: Any, settings: Settings
    ) -> Tensor:
        kept = torch.empty(layout.count, heads, dtype=torch.bool, device=layout.device)
        tile = runtime.tile_for(kept, heads, 1)
        arguments = kept, settings.seed, layout.count, settings.dropout
        runtime.launch("dropout.list_kept", tile.grid(layout.count), tile, *arguments)
        return kept

    def cost(self, problem: Problem) -> Cost:
        itemsize = max(problem.itemsize, 4)  # of sums, weights and scores
        rows = problem.nodes + most_spare_rows(problem.edges)
        scores = rows * problem.heads * itemsize
        sums = scores * problem.channels
        schedules = 2 if problem.training else 1
        layout = 16 * problem.edges + schedules * (12 * problem.edges + 40 * rows)
        # Each count of arrays is for inference, then for training.
        if problem.model == "gcn":
            gathers, sum_arrays, score_arrays = (1, 2), (1, 2), (0, 0)
            layout += (1 + schedules) * problem.edges * itemsize
            per_edge = schedules * problem.edges * itemsize
        elif problem.model == "gat":
            gathers, sum_arrays, score_arrays = (1, 2), (1, 4), (5, 11)
            per_edge = (5 if problem.training else 1) * problem.score_bytes
        else:
            gathers, sum_arrays, score_arrays = (1, 4), (2, 5), (3, 4)
            per_edge = (3 if problem.training else 0) * problem.score_bytes
        mode = problem.training
        peak = problem.node_bytes + sum_arrays[mode] * sums + score_arrays[mode] * scores
        moved = gathers[mode] * (problem.message_bytes + 4 * problem.edges + 2 * sums)
        return Cost(layout, peak, moved + per_edge)
