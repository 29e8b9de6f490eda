"""Fused Numba kernels that store nothing per edge and head."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.fused_cpu.gat import gat
from gnn_impls.backends.fused_cpu.gcn import gcn
from gnn_impls.backends.fused_cpu.linear import linear
from gnn_impls.backends.fused_cpu.schedule import schedules
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, WeightedEdges

MAX_HEAD_CHANNELS = 256  # LLVM takes many seconds over wider vectors
SLICE = 126


class FusedCpu(Backend):
    name = "fused_cpu"
    takes_transforms = False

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

        def attend(*inputs: Tensor | None) -> Tensor:
            save = torch.is_grad_enabled() and any(
                t is not None and t.requires_grad for t in inputs
            )
            return gat(*inputs, seed, *layout, attention.negative_slope, attention.dropout, save)[0]

        if h.shape[2] <= MAX_HEAD_CHANNELS:
            return attend(h, attention.src, attention.dst, bias)
        # A wider head goes through in slices. Each carries the whole head's two scores as extra
        # channels, which one-hot attention vectors pick out, so all get the same attention.
        scores = torch.stack(attention.scores(h), dim=-1)
        one_hot = torch.eye(SLICE + 2, dtype=h.dtype, device=h.device)
        pick = one_hot[SLICE:, None].expand(-1, h.shape[1], -1)
        slices = F.pad(h, (0, -h.shape[2] % SLICE)).split(SLICE, dim=-1)
        outs = [attend(torch.cat([part, scores], -1), *pick, None)[..., :SLICE] for part in slices]
        out = torch.cat(outs, dim=-1)[..., : h.shape[2]]
        return out.contiguous() if bias is None else out + bias

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        return linear(x, weight)

    def cost(self, problem: Problem) -> Cost:
        layout = (32 if problem.model == "gcn" else 24) * problem.edges + 64 * problem.nodes
        peak = (3 if problem.training and problem.model == "gcn" else 2) * problem.node_bytes
        if problem.model == "gat":
            scores = problem.nodes * problem.heads * problem.itemsize
            peak += 3 * problem.node_bytes + 10 * scores if problem.training else 5 * scores
        return Cost(layout, peak, problem.message_bytes * (2 if problem.training else 1))
