"""Fused kernels that store nothing per edge and head. This module alone needs no llvmlite."""

import functools
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import Aggregation, WeightedSum
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.backends.fused import Fused

_LIVE = {
    "gcn": (Live(1), Live(3)),
    "gat": (Live(2, node_scores=2), Live(6, node_scores=10)),
    "pair": (Live(3, node_scores=2), Live(6, node_scores=5)),
    "dot_attention": (Live(5, node_scores=2), Live(8, node_scores=5)),
}


@functools.cache
def _module(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


@functools.cache
def _obstacle() -> str | None:
    try:
        import llvmlite.binding  # noqa: F401
    except Exception as error:  # its library may not load
        return f"llvmlite cannot be imported: {error}"
    try:
        runtime = _module("jit.runtime")
        _module("jit.lowering").import_with_sources(__name__)
    except OSError as error:
        return f"torch's library, whose threads run the kernels, cannot be loaded: {error}"
    except Exception as error:
        return f"its kernels cannot be loaded with this llvmlite and torch: {error!r}"
    try:
        runtime.launch(runtime.Work(0))
    except Exception as error:  # a system may forbid new machine code
        return f"its kernels cannot be built: {error}"
    return None


class FusedCpu(Fused):
    name = "fused_cpu"
    group = "fused"
    takes_half = True
    package = __name__
    fuses_linear = True

    def unavailable(self, device: torch.device) -> str | None:
        return _obstacle() if device.type == "cpu" else "it runs only on the CPU"

    def kept(self, layout: Any, heads: int, attention: Aggregation) -> Tensor:
        return _module("heads").kept(layout.count, heads, attention)

    def affine(self, x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
        if _obstacle() is None and x.is_cpu and type(x) is Tensor:
            return _module("linear").affine(x, weight, addend)
        return super().affine(x, weight, addend)

    def walk(self, links: Links, request: Request, summed: WeightedSum) -> Tensor | None:
        return _module("walk").weighted_sum(links, request, summed)

    def cost(self, problem: Problem) -> Cost:
        layout = 4 * problem.edges + 44 * problem.nodes
        if problem.kind.is_product:
            layout += problem.itemsize * problem.edges
        moved = problem.kind.rows_read[problem.training] * problem.message_bytes
        return Cost((1 + problem.training) * layout, problem.peak_bytes(_LIVE), moved)
