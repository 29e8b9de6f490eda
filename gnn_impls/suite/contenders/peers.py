"""PyG's own layers, each path at its best: loops added, edges sorted and normalised once."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.utils import sort_edge_index

from gnn_impls.aggregations.cost import Cost, Live
from gnn_impls.backends.registry import why_unavailable
from gnn_impls.compat.torch import lacks_cpp_compiler
from gnn_impls.graph import Graph
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.contenders.base import Contender, Form, Reader, problem_of
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

_ON_EDGES = {
    "gcn": (Live(2, messages=2), Live(2, messages=2)),
    "gat": (Live(3, scores=3, messages=2), Live(3, scores=3, messages=4)),
    "pair": (Live(4, scores=3, messages=4), Live(4, scores=3, messages=6)),
    "dot_attention": (Live(5, scores=3, messages=4), Live(5, scores=3, messages=6)),
}
_UNWEIGHTED = {"gcn": (Live(3, messages=1), Live(3, messages=1))}
_ON_A_MATRIX = _ON_EDGES | {"gcn": (Live(3), Live(3, scores=14))}
_COMPILED = _UNWEIGHTED | {
    "gat": (Live(3, scores=3, messages=1), Live(3, scores=6, messages=2)),
    "pair": (Live(4, scores=3, messages=1), Live(4, scores=3, messages=3)),
    "dot_attention": (Live(5, scores=3, messages=1), Live(5, scores=3, messages=3)),
}


class Pyg(Contender):
    name, group = "pyg", "peer"
    live, bytes_per_edge = _ON_EDGES, 20

    def applies(self, task: str, device: str) -> bool:
        return task != "kernel"

    def refusal(self, cell: Cell) -> str | None:
        if cell.task == "kernel":
            return "PyG has no aggregation apart from its layers"
        if getattr(torch, cell.dtype).itemsize == 2:
            return "PyG sums half types in half precision, which the equality check does not accept"
        return super().refusal(cell)

    def cost(self, cell: Cell, graph: Graph) -> Cost:
        problem = problem_of(cell, graph)
        is_unweighted = self.live is _ON_EDGES and find_operator(cell.model).sums_input
        peak = problem.peak_bytes(_UNWEIGHTED if is_unweighted else self.live)
        # A product with a matrix stores no message, but it still reads each.
        moved = 4 * peak if peak > problem.message_bytes else 2 * problem.message_bytes
        return Cost(self.bytes_per_edge * problem.edges, peak, moved)

    def adopt(self, operator: Operator, layer: Any, prepared: bool) -> nn.Module:
        return operator.twin(layer, prepared)

    def forms(
        self, operator: Operator, layer: Any, inputs: Inputs, graph: Graph
    ) -> dict[str, Form]:
        arguments = _without_none(*_by_target(*operator.pyg_edges(layer, inputs)))
        return {self.name: Form(arguments, arguments)}


class PygSparse(Pyg):
    name = "pyg_sparse"
    live, bytes_per_edge = _ON_A_MATRIX, 36

    def applies(self, task: str, device: str) -> bool:
        return task not in ("kernel", "accelerated")

    def refusal(self, cell: Cell) -> str | None:
        return "torch has no CSR tensors on mps" if cell.device == "mps" else super().refusal(cell)

    def adopt(self, operator: Operator, layer: Any, prepared: bool) -> nn.Module:
        twin: Any = operator.twin(layer, prepared=True)
        if operator.kind.is_product:
            twin.propagate = partial(_propagate, twin.propagate, twin.aggr)
        return twin

    def forms(
        self, operator: Operator, layer: Any, inputs: Inputs, graph: Graph
    ) -> dict[str, Form]:
        edges = _sorted(operator, layer, inputs)
        forms = {name: form for name, make in _FORMS.items() if (form := make(edges))}
        for matrix, *_ in (form.arguments for form in forms.values()):
            if layer.training and hasattr(matrix, "fill_cache_"):
                matrix.fill_cache_()  # with the transpose, which only a backward pass reads
        return forms

    def readers(self, operator: Operator, layer: Any, example: Inputs) -> dict[str, Reader]:
        def read(make: Any, inputs: Inputs) -> tuple[Any, ...]:
            return make(_sorted(operator, layer, inputs)).arguments

        edges = _sorted(operator, layer, example)
        return {name: partial(read, make) for name, make in _FORMS.items() if make(edges)}


class PygCompiled(Pyg):
    name, live, compiles = "pyg_compiled", _COMPILED, True

    def refusal(self, cell: Cell) -> str | None:
        if cell.device == "cpu" and lacks_cpp_compiler():
            return "torch.compile needs a C++ compiler"
        return super().refusal(cell)

    def compile(self, module: nn.Module, dynamic: bool = False) -> None:
        module.compile(dynamic=dynamic)


def _propagate(usual: Callable[..., Tensor], aggr: str, graph: Any, x: Any, **more: Any) -> Tensor:
    """Sum with `EdgeIndex.matmul`, which PyG has, though its GCN, SAGE and GIN do not call it."""
    if not isinstance(graph, EdgeIndex):
        return usual(graph, x=x, **more)
    sources = x if isinstance(x, Tensor) else x[0]
    return graph.matmul(sources, more.get("edge_weight"), reduce=aggr)


def _by_target(index: Tensor, values: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Sorted by target, and then by source, unless a sampler has already grouped them."""
    if (index[1].diff() >= 0).all():
        return index.contiguous(), values
    return sort_edge_index(index, values, sort_by_row=False)


class _Sorted(NamedTuple):
    """Edges by target, from which each of PyG's sparse forms is made."""

    edge_index: Tensor
    weight: Tensor | None  # which goes into a matrix
    features: Tensor | None  # which go beside it
    shape: tuple[int, int]  # targets and sources
    dtype: torch.dtype
    is_product: bool
    training: bool

    def form(self, *graph: Any) -> Form:
        arguments = _without_none(*graph, self.features)
        held = [vars(each) if isinstance(each, EdgeIndex) else each for each in arguments]
        return Form(arguments, held)


def _sorted(operator: Operator, layer: Any, inputs: Inputs) -> _Sorted:
    index, values = _by_target(*operator.pyg_edges(layer, inputs))
    weight, features = (values, None) if inputs.edge_attr is None else (None, values)
    facts = inputs.size[::-1], inputs.x.dtype, operator.kind.is_product, layer.training
    return _Sorted(index.contiguous(), weight, features, *facts)


def _csr(edges: _Sorted) -> Form:
    (source, target), values = edges.edge_index, edges.weight
    offsets = torch.searchsorted(target, torch.arange(edges.shape[0] + 1, device=target.device))
    values = source.new_ones(len(source), dtype=edges.dtype) if values is None else values
    if edges.is_product and len(source) < 2**31:
        offsets, source = offsets.int(), source.int()  # which a product reads faster
    with warnings.catch_warnings(action="ignore"):  # that CSR support is in beta
        return edges.form(torch.sparse_csr_tensor(offsets, source, values, edges.shape))


def _sparse_tensor(edges: _Sorted) -> Form | None:
    if why_unavailable("torch_sparse", edges.edge_index.device):
        return None
    from torch_sparse import SparseTensor

    source, target = edges.edge_index
    options = {"is_sorted": True, "trust_data": True}
    return edges.form(SparseTensor(target, None, source, edges.weight, edges.shape, **options))


def _edge_index(edges: _Sorted) -> Form | None:
    index = edges.edge_index
    if not edges.is_product:
        if not edges.training:  # attention indexes it, which fails in inference mode
            return None
        cached = EdgeIndex(index, sparse_size=edges.shape[::-1], sort_order="col")
    elif edges.weight is None and edges.dtype != torch.float32:  # the ones it fills in are float32
        return None
    else:
        index = index.int() if index.is_cpu and index.shape[1] < 2**31 else index
        cached = EdgeIndex(index.flip(0), sparse_size=edges.shape, sort_order="row")
    cached.get_indptr()
    return edges.form(cached, edges.weight)


_FORMS: dict[str, Callable[[_Sorted], Form | None]] = {
    "torch CSR": _csr,
    "SparseTensor": _sparse_tensor,
    "EdgeIndex": _edge_index,
}


def _without_none(*arguments: Any) -> tuple[Any, ...]:
    return tuple(each for each in arguments if each is not None)
