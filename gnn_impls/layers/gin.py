"""The graph isomorphism layer of Xu et al. (2019)."""

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.compat.torch import members
from gnn_impls.layers import inputs
from gnn_impls.layers.linear import fusable_map
from gnn_impls.layers.summing import ANY_REDUCER, SELECTING, Summing


class GINConv(Summing, pyg.GINConv):
    """`out[i] = nn((1 + eps) x[i] + sum over j -> i of x[j])`: PyG's `GINConv`, only faster.

    Args:
        nn: The network that maps each summed row, such as an MLP.
        eps: The extra weight of the target's own features.
        train_eps: Learn `eps`.
        backend: The back end that aggregates, as in `GCNConv`.
        **kwargs: The arguments of PyG's `MessagePassing`.

    >>> GINConv(torch.nn.Linear(16, 8))(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    # PyG reads this comment from the class's own source, to generate its message passing.
    # propagate_type: (x: OptPairTensor)

    _aggregations = ANY_REDUCER

    def __init__(
        self,
        nn: Callable[..., Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(nn, eps, train_eps, **kwargs)
        self.backend = backend

    def forward(self, x: Any, edge_index: Any, size: tuple[int, int] | None = None) -> Tensor:
        """[..., N, F] -> what `nn` makes of [..., N, F].

        `x` may be a pair, for sources and targets. `edge_index` is [2, E], a `Graph` or an `adj_t`.
        """
        return self._route(self._on_backend, self._on_pyg, x, edge_index, size)

    _request = Summing._sum_request

    def _is_cheap_for_pyg(self, *rest: Any) -> bool:
        return self.aggr in SELECTING and not torch.is_grad_enabled()

    def _on_backend(self, x: Any, edge_index: Any, size: Any) -> Tensor:
        x_source, x_target = inputs.read_pair(x, self.node_dim, self._backend)
        reducer, (network,) = self._reducer(), members(self, "nn")
        links = self._sum_links(edge_index, x_source, x_target, size, reducer)
        out = self._summed(links, x_source, reducer=reducer)
        if x_target is not None:
            out = torch.addcmul(out, 1 + self.eps, x_target)
        out = inputs.as_output(out, x)
        return network(out) if fusable_map(network, out)[0] is None else self._mapped(network, out)

    def _on_pyg(self, x: Any, edge_index: Any, size: Any) -> Tensor:
        return self._pyg_forward(x, *inputs.unwrapped(edge_index, size))
