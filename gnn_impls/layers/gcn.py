"""The graph convolution of Kipf and Welling (2017)."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.compat.torch import members
from gnn_impls.graph import Normalize
from gnn_impls.layers import inputs, legacy
from gnn_impls.layers.gcn_rules import GcnRules
from gnn_impls.layers.linear import fusable_map, project


class GCNConv(GcnRules, pyg.GCNConv):
    """`out = D^-1/2 (A + I) D^-1/2 x W + bias`: PyG's `GCNConv`, on a faster back end.

    Args:
        in_channels: The width of `x`, or -1 to take it from the first call.
        out_channels: The width of the output.
        improved: Give added self-loops a weight of two, if the edges have weights.
        cached: The normalised graph is always kept, and never goes stale. With this, the layer
            warns once if its graph changes, since PyG's would go on with the first one.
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
        super().__setstate__(legacy.completed(self, state))

    def _message_width(self, x: Tensor) -> int:
        return self.out_channels

    def _is_cheap_for_pyg(self, *rest: Any) -> bool:
        is_learned = getattr(rest[0], "requires_grad", False) and torch.is_grad_enabled()
        return is_learned and self.normalize is True

    def _on_backend(self, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        h = inputs.read_features(x, self.node_dim, self._backend)
        lin, bias = members(self, "lin", "bias")
        weight, inner_bias = fusable_map(lin, h)
        # Reading `lin.weight` would run a parametrization once more than PyG does.
        dtype = (next(lin.parameters(), h) if weight is None else weight).dtype
        links, request, dtype, scale = self._normalised_graph(h, edge_index, edge_weight, dtype)

        if weight is None or inner_bias is not None or not _may_fuse(weight, links, request):
            h, weight = project(lin, h), None
            if request.dtype == torch.float64:
                h = h.double()
            elif bias is None:  # then nothing but PyG's weights widens autocast's half type
                dtype = h.dtype if scale is None else torch.result_type(h, scale)
        width = h.shape[-1] if weight is None else weight.shape[0]
        if not width:
            raise inputs.Detour("the layer has no output channels")
        bias = inputs.read_parameter(bias, "bias", (width,), h, request.dtype)
        out = self._aggregate(links, request, WeightedSum(x=h, linear=weight, bias=bias))
        return inputs.as_output(out, x, dtype)


def _may_fuse(weight: Tensor, links: Links, request: Request) -> bool:
    """Whether the back end may apply the linear map, on whichever side of the sum is cheaper."""
    # The gradient of the edges' weights would read x, of which a frozen PyG layer keeps nothing.
    may_keep_x = weight.requires_grad or not inputs.learns_weights(links)
    return may_keep_x and weight.dtype == request.dtype
