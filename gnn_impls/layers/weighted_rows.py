"""A faster `propagate` for any PyG layer whose message is a neighbour's row times a weight."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gnn_impls.backends.shared.request import Links
from gnn_impls.graph import Graph, adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.summing import Summing


class WeightedRows(Summing):
    """The layer's own `forward` runs unchanged, so only the summing can differ from PyG."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # PyG replaces a `propagate` that is only inherited, and its explainers put these two back.
        for name in ("propagate", "_orig_propagate", "_jinja_propagate"):
            setattr(cls, name, cls.propagate)

    def propagate(self, edge_index: Any, size: Any = None, **arguments: Any) -> Tensor:
        if isinstance(edge_index, Graph):  # PyG's `forward` would have skipped normalising it
            raise ValueError(f"{type(self).__name__} takes an edge_index or an adj_t, not a Graph")
        return self._route(
            self._sum_on_backend, self._sum_on_pyg, arguments["x"], edge_index, size, arguments
        )

    def _sum_on_backend(self, x: Any, edge_index: Any, size: Any, arguments: Any) -> Tensor:
        x_source, x_target = inputs.read_pair(x, self.node_dim, self._backend)
        # A lone tensor says nothing of the number of targets.
        links = self._sum_links(
            edge_index, x_source, None if isinstance(x, Tensor) else x_target, size
        )
        weight = arguments.get("edge_weight", arguments.get("norm"))
        if weight is not None and not adj_t.is_adj_t(edge_index):
            links = inputs.read_weights(links, weight, x_source.dtype)
            x_source = x_source.to(torch.promote_types(x_source.dtype, weight.dtype))
        return inputs.with_leading_axes(self._summed(links, x_source), x)

    def _sum_on_pyg(self, x: Any, edge_index: Any, size: Any, arguments: Any) -> Tensor:
        if self.explain or self.decomposed_layers != 1:  # which PyG's generated code leaves out
            return MessagePassing.propagate(self, edge_index, size, **arguments)
        return super().propagate(edge_index, size=size, **arguments)

    def _is_own_propagate(self, method: Any) -> bool:
        return getattr(method, "__func__", method) is WeightedRows.propagate

    def _is_weighted(self, links: Links) -> bool:
        return True
