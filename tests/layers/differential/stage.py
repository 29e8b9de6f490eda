"""Build one case, with our layer or with plain PyG's, from the same random numbers."""

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.utils._pytree import tree_map_only
from torch_geometric import EdgeIndex
from torch_geometric.typing import SparseTensor

import gnn_impls
from gnn_impls import Graph
from gnn_impls.layers.road import TwoRoads
from tests.layers.differential.cases import RELATIONS


class Stage:
    def __init__(self, case, is_ours, dtype):
        self.case, self.is_ours, self.dtype = case, is_ours, dtype
        self.random = torch.Generator().manual_seed(case.seed)
        self.leaves, self.layers = {}, []
        self.layer = self.new_layer(case.options)
        self.x = self._features()
        self.index, self.weight = self.new_edges()
        self.graph = self.in_form(self.index, self.weight)

    def numbers(self, *shape, step=1 / 4, size=1.0):
        """Multiples of `step`. Their products are exact, so no rounding crosses a ReLU's kink."""
        drawn = torch.randn(shape, generator=self.random) * size
        return ((drawn / step).round() * step).to(self.dtype)

    def integers(self, bound, *shape):
        return torch.randint(bound, shape, generator=self.random)

    def new_layer(self, options, is_lazy=False):
        case, options = self.case, dict(options)
        for name in {"nn", "local_nn"} & options.keys():
            inputs, outputs = options[name]
            options[name] = pyg.Linear(-1, outputs) if is_lazy else nn.Linear(inputs, outputs)
        if is_lazy and "in_channels" in options:
            options["in_channels"] = -1
        if case.layer == "GCNConv" and not (case.is_accelerated or self.is_ours):
            options["cached"] = False  # the one difference: our own layer never goes stale
        if not self.is_ours:
            layer = getattr(pyg, case.layer)(**options)
        elif case.is_accelerated:
            layer = gnn_impls.accelerate(getattr(pyg, case.layer)(**options), case.backend)
        else:
            layer = getattr(gnn_impls, case.layer)(**options, backend=case.backend)
        self.layers.append(layer.to(self.dtype))
        for name, parameter in () if is_lazy else layer.named_parameters():
            parameter.data = self.numbers(*parameter.shape, step=1 / 32, size=0.3)
            self._leaf("parameters", parameter, name)
        return layer

    def new_edges(self):
        """Edges with loops, repeats, and a node on each side that has none. Then their weights."""
        case = self.case
        counts = [max(count - 1, 1) for count in (case.sources, case.targets)]
        index = torch.stack([self.integers(count, case.edges + 2 * case.hub) for count in counts])
        index[1, : case.hub], index[0, case.hub : 2 * case.hub] = 0, 0
        if case.edges > 8:
            index[:, -3:] = self.integers(min(counts), 3)
            index[:, -6:-3] = index[:, -9:-6]
        if case.form == "Graph.from_dense":
            index = index.unique(dim=1)
        if case.form == "Graph.complete":
            index = torch.cartesian_prod(*[torch.arange(case.sources)] * 2).T.flip(0).contiguous()
        if case.layer == "RGCNConv":  # the types stand in for weights, and one has no edge
            return index, self.integers(RELATIONS - 1, index.shape[1])
        if not case.has_weights:
            return index, None
        row = [case.options["edge_dim"] or case.width] if "edge_dim" in case.options else []
        weight = self.numbers(index.shape[1], *row).abs() + 1 / 4
        return index, self._leaf("weights", self.laid_out(self.spoil("weights", weight)))

    def in_form(self, index, weight, layer=None):
        """The arguments of a call that follow `x`."""
        case, form = self.case, self.case.form
        size, rest = (case.sources, case.targets), () if weight is None else (weight,)
        is_ours = isinstance(layer or self.layer, TwoRoads)  # `accelerate` leaves some layers alone
        if form.startswith("Graph") and is_ours:
            return _as_graph(form, index, size, rest, holds_weight=case.layer == "GCNConv")
        if form == "int32" and is_ours:  # PyG's own gradients are wrong for one
            return index.int(), *rest
        if form == "strided":
            return index.T.contiguous().T, *rest
        if form == "stepped":
            return index.repeat_interleave(2, dim=1)[:, 1::2], *rest
        if form == "EdgeIndex":
            return EdgeIndex(index, sparse_size=size), *rest
        if form == "SparseTensor":
            return (
                SparseTensor(row=index[1], col=index[0], value=weight, sparse_sizes=size[::-1]),
            )
        if case.is_matrix:
            values = torch.ones(index.shape[1], dtype=self.dtype) if weight is None else weight
            return (_as_matrix(form, index, values, size),)
        return index, *rest

    def call(self, x=None, graph=None, layer=None):
        x, layer = self.x if x is None else x, self.layer if layer is None else layer
        features = (x, x) if self.case.layer == "GCN2Conv" else (x,)
        if self.case.layer == "PointNetConv":  # its positions, which alone have the offset
            features = x, tree_map_only(torch.Tensor, lambda each: each + self.case.offset, x)
        return layer(*features, *(graph or self.graph), **self.case.call_options)

    def loss(self, result):
        """Each part of a call's result, times a fixed gradient."""
        out, *attention = result if isinstance(result, tuple) else (result,)
        parts = [out, *(each[1] for each in attention if torch.is_tensor(each[1]))]
        upstream = (self.spoil("gradient", self.numbers(*part.shape)) for part in parts)
        for part in parts:
            if part.requires_grad and self.case.memory != "plain":
                part.register_hook(lambda grad: grad if grad.requires_grad else self.laid_out(grad))
        return sum((part * each).sum() for part, each in zip(parts, upstream, strict=True))

    def gradients(self, loss, **options):
        learned = {name: leaf for name, leaf in self.leaves.items() if leaf.requires_grad}
        found = [None] * len(learned)
        if loss.requires_grad:
            found = torch.autograd.grad(loss, list(learned.values()), allow_unused=True, **options)
        return {
            f"gradient of {name}": torch.zeros_like(leaf) if each is None else each
            for (name, leaf), each in zip(learned.items(), found, strict=True)
        }

    def trained(self, result):
        # The matrix of an adj_t may be part of the autograd graph, and a later call needs it.
        return {"output": result} | self.gradients(self.loss(result), retain_graph=True)

    def spoil(self, place, tensor):
        """Put the case's bad value in the last row, whose node has no edge, or in any other."""
        if self.case.spoilt and self.case.spoilt[0] == place and tensor.numel():
            rows = tensor.view(-1, tensor.shape[-1] if tensor.dim() > 1 else 1)
            rows[-1 if self.integers(2) else self.integers(len(rows)), 0] = self.case.spoilt[1]
        return tensor

    def laid_out(self, tensor):
        """The same values, in memory of the case's kind."""
        match self.case.memory:
            case "transposed" if tensor.dim() > 1:
                return tensor.mT.contiguous().mT
            case "stepped":
                return torch.stack([-tensor, tensor], dim=-1)[..., 1]
            case "shifted":  # so that no row is aligned
                return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
            # Lazily, like the imaginary part of a conjugate. torch-sparse ignores that sign.
            case "negated" if self.case.form != "SparseTensor":
                return torch._neg_view(-tensor)
        return tensor

    def _features(self):
        case = self.case
        shape = *[2] * (case.features == "batch"), case.sources, case.width
        x = self.spoil("x", self.numbers(*shape))
        x[..., 0] += case.offset * (case.layer != "PointNetConv")
        x = self._leaf("x", self.laid_out(x))
        if case.features == "pair":
            return x, self._leaf("x", self.laid_out(self.numbers(case.targets, case.width)))
        return (x, None) if case.features == "no targets" else x

    def _leaf(self, kind, tensor, name=None):
        self.leaves[f"{name or kind} ({len(self.leaves)})"] = tensor
        return tensor.requires_grad_(kind not in self.case.frozen)


def _as_graph(form, index, size, rest, holds_weight):
    if form == "Graph.complete":
        return Graph.complete(size[0]), *rest
    if form == "Graph.from_dense":
        return Graph.from_dense(
            torch.zeros(size).index_put(tuple(index), torch.ones(())) > 0
        ), *rest
    if holds_weight:
        return (Graph.from_edge_index(index, size, *rest),)
    return Graph.from_edge_index(index, size), *rest


def _as_matrix(form, index, values, size):
    shape = *size[::-1], *values.shape[1:]
    if form == "csr with repeats" and index.shape[1] <= size[0] * size[1]:
        order = (index[1] * size[0] + index[0]).argsort(stable=True)
        offsets = torch.searchsorted(index[1, order], torch.arange(size[1] + 1))
        return torch.sparse_csr_tensor(offsets, index[0, order], values[order], shape)
    matrix = torch.sparse_coo_tensor(index.flip(0), values, shape)
    if form == "coo":
        return matrix
    layout = {"coalesced coo": torch.sparse_coo, "csc": torch.sparse_csc}.get(
        form, torch.sparse_csr
    )
    return matrix.coalesce().to_sparse(layout=layout)
