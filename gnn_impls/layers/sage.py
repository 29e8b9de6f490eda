"""The GraphSAGE layer of Hamilton, Ying and Leskovec (2017)."""

from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.compat.torch import members
from gnn_impls.layers import inputs
from gnn_impls.layers.linear import fusable_map
from gnn_impls.layers.summing import ANY_REDUCER, SELECTING, Summing


class SAGEConv(Summing, pyg.SAGEConv):
    """`out[i] = W_l mean over j -> i of x[j] + W_r x[i]`: PyG's `SAGEConv`, on a faster back end.

    Args:
        in_channels: The width of `x`, or a pair for sources and targets. -1 takes it from the
            first call.
        out_channels: The width of the output.
        aggr: Back ends serve "mean" and "sum", and on a CPU "max" and "min". Any other runs
            PyG's own code.
        normalize: Scale each output row to length one.
        root_weight: Add the term of the target's own features.
        project: Pass the sources through a linear map and a ReLU first.
        bias: Learn a bias.
        backend: The back end that aggregates, as in `GCNConv`.
        **kwargs: The arguments of PyG's `MessagePassing`.

    >>> SAGEConv(16, 8)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    # PyG reads this comment from the class's own source, to generate its message passing.
    # propagate_type: (x: OptPairTensor)

    _aggregations = ANY_REDUCER

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Any = "mean",
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        settings = aggr, normalize, root_weight, project, bias
        super().__init__(in_channels, out_channels, *settings, **kwargs)
        self.backend = backend

    def forward(self, x: Any, edge_index: Any, size: tuple[int, int] | None = None) -> Tensor:
        """[..., N, in_channels] -> [..., N, out_channels].

        `x` may be a pair, for sources and targets. `edge_index` is [2, E], a `Graph` or an `adj_t`.
        """
        return self._route(self._on_backend, self._on_pyg, x, edge_index, size)

    _request = Summing._sum_request

    def _is_cheap_for_pyg(self, *rest: Any) -> bool:
        return self.aggr in SELECTING and not torch.is_grad_enabled()

    def _on_backend(self, x: Any, edge_index: Any, size: Any) -> Tensor:
        x_source, x_target = inputs.read_pair(x, self.node_dim, self._backend)
        reducer, (lin,) = self._reducer(), members(self, "lin_l")
        links = self._sum_links(edge_index, x_source, x_target, size, reducer)
        is_bipartite = x_target is not x_source
        if self.project and hasattr(self, "lin"):
            x_source = self._mapped(self.lin, x_source).relu()

        sums_first = links.is_small or is_bipartite or self._spares_a_backward(x_source)
        may_fuse = not sums_first and reducer not in SELECTING
        weight, bias = fusable_map(lin, x_source) if may_fuse else (None, None)
        if weight is None or weight.shape[0] > weight.shape[1]:  # the sums are then narrower
            out = self._mapped(lin, self._summed(links, x_source, reducer=reducer))
        else:
            bias = inputs.read_parameter(bias, "bias", weight.shape[:1], weight, weight.dtype)
            out = self._summed(links, x_source, weight, bias, reducer)

        if self.root_weight and x_target is not None:
            out = self._mapped(members(self, "lin_r")[0], x_target, out)
        out = F.normalize(out, dim=-1) if self.normalize else out
        return inputs.as_output(out, x)

    def _spares_a_backward(self, x: Tensor) -> bool:
        """Whether summing before the map saves a pass, or keeping an `x` that PyG does not keep."""
        return torch.is_grad_enabled() and not (
            x.requires_grad and self.root_weight and _is_learned(self.lin_r)
        )

    def _on_pyg(self, x: Any, edge_index: Any, size: Any) -> Tensor:
        return self._pyg_forward(x, *inputs.unwrapped(edge_index, size))


def _is_learned(lin: torch.nn.Module) -> bool:
    weight = lin._parameters.get("weight")
    return weight is not None and weight.requires_grad
