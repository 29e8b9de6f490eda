"""PyG's own layers, each path at its best: loops added, edges sorted and normalised once."""

from __future__ import annotations

import warnings
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch_geometric.utils import sort_edge_index

from gnn_impls.backends import Cost
from gnn_impls.backends.registry import why_unavailable
from gnn_impls.graph import Graph
from gnn_impls.suite.contenders.base import Contender, Form, problem_of
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

if TYPE_CHECKING:
    from gnn_impls.suite.plan.cells import Cell


class Pyg(Contender):
    name, group = "pyg", "peer"
    path, bytes_per_edge = "edge list", 20

    def applies(self, task: str, device: str) -> bool:
        return task != "kernel"

    def refusal(self, cell: Cell) -> str | None:
        if getattr(torch, cell.dtype).itemsize == 2:
            return "PyG sums half types in half precision, which the equality check does not accept"
        return super().refusal(cell)

    def cost(self, cell: Cell, graph: Graph) -> Cost:
        problem = problem_of(cell, graph)
        peak = find_operator(cell.model).pyg_peaks(problem)[self.path]
        # A product with a matrix stores no message, but it still reads each.
        moved = 4 * peak if peak > problem.message_bytes else 2 * problem.message_bytes
        return Cost(self.bytes_per_edge * problem.edges, peak, moved)

    def adopt(self, operator: Operator, layer: Any, prepared: bool) -> nn.Module:
        return operator.twin(layer, prepared)

    def forms(
        self, operator: Operator, layer: Any, inputs: Inputs, graph: Graph
    ) -> dict[str, Form]:
        edges = sort_edge_index(*operator.pyg_edges(layer, inputs), len(inputs.x), False)
        forms = self._arguments(*edges, inputs.x)
        return {name: Form(arguments, arguments) for name, arguments in forms.items()}

    def _arguments(self, index: Tensor, values: Tensor | None, x: Tensor) -> dict[str, Any]:
        return {self.name: (index,) if values is None else (index, values)}


class PygSparse(Pyg):
    name = "pyg_sparse"
    path, bytes_per_edge = "matrix", 36

    def refusal(self, cell: Cell) -> str | None:
        return "torch has no CSR tensors on mps" if cell.device == "mps" else super().refusal(cell)

    def _arguments(self, index: Tensor, values: Tensor | None, x: Tensor) -> dict[str, Any]:
        (source, target), shape = index.contiguous(), (len(x), len(x))
        offsets = torch.searchsorted(target, torch.arange(len(x) + 1, device=x.device))
        entries = source.new_ones(len(source), dtype=x.dtype) if values is None else values
        with warnings.catch_warnings(action="ignore"):  # that CSR support is in beta
            forms = {"torch CSR": (torch.sparse_csr_tensor(offsets, source, entries, shape),)}
        if why_unavailable("torch_sparse", x.device) is None:
            from torch_sparse import SparseTensor

            matrix = SparseTensor(target, None, source, values, shape, is_sorted=True)
            forms["SparseTensor"] = (matrix.fill_cache_(),)
        return forms


class PygCompiled(Pyg):
    name, path, compiles = "pyg_compiled", "compiled", True

    def refusal(self, cell: Cell) -> str | None:
        if cell.device == "cpu":
            from torch._inductor.cpp_builder import get_cpp_compiler

            try:
                get_cpp_compiler()
            except RuntimeError:
                return "torch.compile needs a C++ compiler"
        return super().refusal(cell)

    def compile(self, module: nn.Module) -> None:
        module.compile(dynamic=False)


PEERS = {peer.name: peer for peer in (Pyg(), PygSparse(), PygCompiled())}


def refusal(path: str, device: torch.device, dtype: torch.dtype) -> str | None:
    return PEERS[path].refusal(SimpleNamespace(device=device.type, dtype=str(dtype)[6:]))


def cost(path: str, problem: Any) -> Cost:
    peak = find_operator(problem.model).pyg_peaks(problem)[PEERS[path].path]
    return Cost(PEERS[path].bytes_per_edge * problem.edges, peak, 4 * peak)
