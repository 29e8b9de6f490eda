"""A faster `propagate` for any PyG layer whose message is a neighbour's row times a weight."""

import functools
from collections.abc import Callable
from contextlib import suppress
from inspect import getmodule
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gnn_impls.aggregations.request import Links, cast
from gnn_impls.compat.torch import is_plain_eager
from gnn_impls.graph import Graph, adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.normalised import as_known, keeping_its_norm
from gnn_impls.layers.summing import Summing


class WeightedRows(Summing):
    """The layer's own `forward` runs unchanged, so only the summing can differ from PyG."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # PyG replaces a `propagate` that is only inherited, and its explainers put these two back.
        for name in ("propagate", "_orig_propagate", "_jinja_propagate"):
            setattr(cls, name, cls.propagate)
        if cls._pyg_class in cls.__bases__ and hasattr(getmodule(cls._pyg_class), "gcn_norm"):
            cls.forward = _with_kept_norm(cls._pyg_class)  # type: ignore[method-assign]

    def propagate(self, edge_index: Any, size: Any = None, **arguments: Any) -> Tensor:
        if isinstance(edge_index, Graph):  # PyG's `forward` would have skipped normalising it
            raise ValueError(f"{type(self).__name__} takes an edge_index or an adj_t, not a Graph")
        return self._route(
            self._sum_on_backend, self._sum_on_pyg, arguments["x"], edge_index, size, arguments
        )

    propagate.takes_a_road = True  # type: ignore[attr-defined]

    def _sum_on_backend(self, x: Any, edge_index: Any, size: Any, arguments: Any) -> Tensor:
        x_source, x_target = inputs.read_pair(x, self.node_dim, self._backend)
        weight = arguments.get("edge_weight", arguments.get("norm"))
        dtype = x_source.dtype
        if isinstance(weight, Tensor) and not adj_t.is_adj_t(edge_index):
            dtype = torch.promote_types(dtype, weight.dtype)
        if self.fuse:
            edge_index, weight = as_known(edge_index, weight)
        # A lone tensor says nothing of the number of targets.
        links = self._sum_links(
            edge_index, x_source, None if isinstance(x, Tensor) else x_target, size
        )
        if not adj_t.is_adj_t(edge_index):
            links = inputs.read_weights(links, weight, x_source.dtype)
        if inputs.learns_weights(links):  # their gradient reads x, which the caller may change
            x_source = x_source.clone()
        return inputs.with_leading_axes(self._summed(links, cast(x_source, dtype)), x)

    def _sum_on_pyg(self, x: Any, edge_index: Any, size: Any, arguments: Any) -> Tensor:
        if self.explain or self.decomposed_layers != 1:  # which PyG's generated code leaves out
            return MessagePassing.propagate(self, edge_index, size, **arguments)
        return super().propagate(edge_index, size=size, **arguments)

    def _is_weighted(self, links: Links) -> bool:
        return True


def _with_kept_norm(parent: Any) -> Callable[..., Any]:
    @functools.wraps(parent.forward)
    def forward(self: WeightedRows, *arguments: Any, **options: Any) -> Any:
        own = parent.forward
        # A layer's own cache is open to the user, so it must not hold the kept tensors.
        if is_plain_eager() and not getattr(self, "cached", False):
            with suppress(inputs.Detour):
                self._check_layer()
                own = keeping_its_norm(own)
        return own(self, *arguments, **options)

    return forward
