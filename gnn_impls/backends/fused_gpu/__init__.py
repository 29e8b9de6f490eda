"""Fused Triton kernels that store nothing per edge and head."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import Aggregation
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.backends.fused import Fused
from gnn_impls.backends.fused_gpu import runtime
from gnn_impls.backends.fused_gpu.schedule import most_spare_rows

_LIVE = {
    "gcn": (Live(1), Live(2)),
    "gat": (Live(1, node_scores=5), Live(4, node_scores=11)),
    "pair": (Live(2, node_scores=3), Live(5, node_scores=4)),
}


class FusedGpu(Fused):
    name = "fused_gpu"
    group = "fused"
    takes_half = True
    package = __name__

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

    def kept(self, layout: Any, heads: int, attention: Aggregation) -> Tensor:
        kept = torch.empty(layout.count, heads, dtype=torch.bool, device=layout.device)
        tile = runtime.tile_for(kept, heads, 1)
        arguments = kept, attention.seed, layout.count, attention.dropout
        runtime.launch("dropout.list_kept", tile.grid(layout.count), tile, *arguments)
        return kept

    def cost(self, problem: Problem) -> Cost:
        kind, schedules = problem.kind, 1 + problem.training
        rows = problem.nodes + most_spare_rows(problem.edges)
        # Sums, weights and scores have at least 32 bits, and hubs have spare rows.
        sums = replace(problem, nodes=rows, itemsize=max(problem.itemsize, 4))
        layout = 16 * problem.edges + schedules * (12 * problem.edges + 40 * rows)
        if kind.is_product:
            layout += (1 + schedules) * problem.edges * sums.itemsize
        gathered = problem.message_bytes + 4 * problem.edges + 2 * sums.node_bytes
        moved = kind.rows_read[problem.training] * gathered
        moved += kind.scores_read[problem.training] * problem.score_bytes
        return Cost(layout, problem.node_bytes + sums.peak_bytes(_LIVE), moved)
