"""The graph convolution of Kipf and Welling (2017)."""

import warnings
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.backends.shared.layouts import weighted_edges
from gnn_impls.backends.shared.request import Links, Operands, Request, accumulation_dtype, cast
from gnn_impls.compat.torch import member
from gnn_impls.graph import Graph, Normalize, adj_t
from gnn_impls.layers import inputs, legacy
from gnn_impls.layers.linear import fusable_weight, project
from gnn_impls.layers.road import TwoRoads


class GCNConv(TwoRoads, pyg.GCNConv):
    """`out = D^-1/2 (A + I) D^-1/2 x W + bias`: PyG's `GCNConv`, on a faster back end.

    Args:
        in_channels: The width of `x`, or -1 to take it from the first call.
        out_channels: The width of the output.
        improved: Give added self-loops a weight of two, if the edges have weights.
        cached: Changes nothing. The normalised graph is always kept, and never goes stale.
        add_self_loops: Give each node one loop. By default, unless `normalize` is False.
        normalize: True (symmetric), False, "row" (by the target's in-degree) or "col" (by the
            source's out-degree).
        bias: Learn a bias.
        backend: The back end that aggregates. "auto" chooses, and runs PyG's own code for a
            call that none can serve. The attribute `road` then says why.
        **kwargs: The arguments of PyG's `MessagePassing`.

    >>> GCNConv(16, 8)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    # PyG reads this comment from the class's own source, to generate its message passing.
    # propagate_type: (x: Tensor, edge_weight: OptTensor)

    _as_pyg = False
    _loops_unnormalised = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: Normalize = True,
        bias: bool = True,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        if isinstance(in_channels, tuple | list):
            raise ValueError("GCNConv takes no bipartite input: use SAGEConv or GATConv")
        if isinstance(normalize, str) and normalize not in ("row", "col"):
            raise ValueError(f"normalize must be True, False, 'row' or 'col', got {normalize!r}")
        super().__init__(in_channels, out_channels, improved, cached, None, True, bias, **kwargs)
        self.normalize = normalize if isinstance(normalize, str) else bool(normalize)
        self.add_self_loops = bool(normalize if add_self_loops is None else add_self_loops)
        self._loops_unnormalised = self.add_self_loops and not normalize
        self.backend = backend

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in_channels] -> [..., N, out_channels].

        `edge_index` is [2, E], a `Graph` or an `adj_t`, and `edge_weight` is [E].
        """
        return self._route(self._on_backend, self._on_pyg, x, edge_index, edge_weight)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "inspector" not in state:
            state["_loops_unnormalised"] = state["add_self_loops"] and not state["normalize"]
        super().__setstate__(legacy.completed(self, state))

    def _request(self, dtype: torch.dtype = torch.float32) -> Request:
        loop_weight = 2.0 if self.improved else 1.0
        return Request(
            "gcn", self._backend, dtype, self._adds_loops(), self.normalize, loop_weight, True
        )

    def _adds_loops(self) -> bool:
        """PyG adds loops only while it normalises. Ours does without, if it was built so."""
        return bool(self.add_self_loops and (self.normalize or self._loops_unnormalised))

    def _message_width(self, x: Tensor) -> int:
        return self.out_channels

    def _on_backend(self, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        features = inputs.read_features(x, self.node_dim, self._backend)
        lin = member(self, "lin")
        weight = fusable_weight(lin, features)
        # Reading `lin.weight` would run a parametrization once more than PyG does.
        own_dtype = (next(lin.parameters(), features) if weight is None else weight).dtype
        dtype = accumulation_dtype(own_dtype)
        links = inputs.read_weights(self._links(edge_index, features, features), edge_weight, dtype)
        if self.improved and not (self._as_pyg or torch.compiler.is_compiling()):
            self._warn_if_improved_is_idle(links)
        if weight is None or member(lin, "bias") is not None:
            features, weight = project(lin, features), None
        width = features.shape[-1] if weight is None else weight.shape[0]
        if not width:
            raise inputs.Detour("the layer has no output channels")
        bias = inputs.read_parameter("bias", member(self, "bias"), (width,), features, dtype)
        out = self._aggregate(links, self._request(dtype), Operands(features, weight, bias))
        return cast(inputs.with_leading_axes(out, x), own_dtype)

    def _on_pyg(self, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        if self._as_pyg:
            return pyg.GCNConv.forward(self, x, *self._listed(x, edge_index, edge_weight))
        self._cached_edge_index = self._cached_adj_t = None  # PyG's own cache would go stale
        is_pygs_rule = self.normalize is True or not (self.normalize or self._adds_loops())
        is_pygs_call = is_pygs_rule and isinstance(x, Tensor) and x.dim() == 2
        if adj_t.is_adj_t(edge_index) and (not is_pygs_call or self._lists_a_loop(edge_index)):
            edge_weight = adj_t.values(edge_index)
            edge_index = adj_t.edge_index(*adj_t.pattern(edge_index))
        edge_index, edge_weight = self._listed(x, edge_index, edge_weight)
        if is_pygs_rule:
            return pyg.GCNConv.forward(self, x, edge_index, edge_weight)
        edge_index, edge_weight = self._normalised(edge_index, edge_weight, x)
        out = self.propagate(edge_index, x=self.lin(x), edge_weight=edge_weight)
        return out if self.bias is None else out + self.bias

    def _listed(self, x: Tensor, edge_index: Any, edge_weight: Any) -> tuple[Any, Any]:
        if not isinstance(edge_index, Graph):
            return edge_index, edge_weight
        links = inputs.read_weights(Links(edge_index, 0, 0), edge_weight, x.dtype)
        weight = edge_index._unchecked_weight() if edge_weight is None else links.weight
        return edge_index.edge_index, None if weight is None else weight.to(x.dtype)

    def _lists_a_loop(self, matrix: Any) -> bool:
        source, target = adj_t.edge_index(*adj_t.pattern(matrix))
        return self._adds_loops() and bool((source == target).any())

    def _normalised(self, edge_index: Tensor, weight: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        """The edges and coefficients of a normalisation that PyG does not have."""
        if torch.jit.is_tracing():
            raise ValueError(f"torch.jit.trace cannot follow normalize={self.normalize!r} here")
        oriented = (lambda e: e) if self.flow == "source_to_target" else (lambda e: e.flip(0))
        weight = None if weight is None else weight.view(-1).to(x.dtype)
        graph = Graph.from_edge_index(oriented(edge_index).long(), x.shape[self.node_dim], weight)
        weighted = weighted_edges(graph, self._request(accumulation_dtype(x.dtype)))
        return oriented(weighted.edges.index), weighted.coefficients().to(x.dtype)

    def _warn_if_improved_is_idle(self, links: Links) -> None:
        value = links.value
        is_weighted = (
            value._weight is not None if isinstance(value, Graph) else adj_t.is_adj_t(value)
        )
        if not (self.add_self_loops and (is_weighted or links.weight is not None)):
            warnings.warn(
                "improved=True has no effect without edge weights and added self-loops, as in "
                "PyG. Pass weights of one to give self-loops a weight of two",
                stacklevel=7,
            )
