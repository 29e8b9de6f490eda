"""Fused Numba kernels that store nothing per edge and head."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.gat import gat
from gnn_impls.backends.fused_cpu.gcn import gcn
from gnn_impls.backends.fused_cpu.schedule import schedules
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, WeightedEdges


class FusedCpu(Backend):
    name = "fused_cpu"

    def unavailable(self, device: torch.device) -> str | None:
        return None if device.type == "cpu" else "it runs only on the CPU"

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, ...]:
        edges = weighted.edges
        by_target, by_source = schedules(edges)
        if edges.complete:
            value = weighted.complete_coefficient()
            weight = weight_t = torch.full_like(by_target.edge_ids, value, dtype=weighted.dtype)
        else:
            coefficients = weighted.coefficients()
            weight = coefficients.index_select(0, by_target.edge_ids)
            weight_t = coefficients.index_select(0, by_source.edge_ids)
        return weight, *by_target, weight_t, *by_source

    def gcn(self, layout: tuple[Tensor, ...], x: Tensor) -> Tensor:
        return gcn(x, None, *layout)

    def gcn_with_bias(self, layout: tuple[Tensor, ...], x: Tensor, bias: Tensor | None) -> Tensor:
        return gcn(x, bias, *layout)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> tuple[Tensor, ...]:
        by_target, by_source = schedules(edges)
        return *by_target, *by_source

    def gat(self, layout: tuple[Tensor, ...], h: Tensor, attention: Attention) -> Tensor:
        return self.gat_with_bias(layout, h, attention, None)

    def gat_with_bias(
        self, layout: Any, h: Tensor, attention: Attention, bias: Tensor | None
    ) -> Tensor:
        seed = torch.randint(2**62, (), device="cpu") if attention.dropout else None
        inputs = (h, attention.src, attention.dst, bias)
        save = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in inputs)
        return gat(*inputs, seed, *layout, attention.negative_slope, attention.dropout, save)[0]

    def cost(self, problem: Problem) -> Cost:
        layout = (32 if problem.model == "gcn" else 24) * problem.edges + 64 * problem.nodes
        peak = (3 if problem.training and problem.model == "gcn" else 2) * problem.node_bytes
        if problem.model == "gat":
            scores = problem.nodes * problem.heads * problem.itemsize
            peak += 3 * problem.node_bytes + 10 * scores if problem.training else 5 * scores
        return Cost(layout, peak, problem.message_bytes * (2 if problem.training else 1))
