"""The graph convolution of Kipf and Welling (2017)."""

import warnings
import zlib
from contextlib import suppress
from typing import Any, ClassVar

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.request import Divisor, Links, Request, accumulation_dtype, cast
from gnn_impls.aggregations.weighted_sum import weighted_edges
from gnn_impls.backends import dispatch
from gnn_impls.compat.torch import is_plain_eager, member
from gnn_impls.graph import Graph, Normalize, adj_t
from gnn_impls.layers import inputs, legacy
from gnn_impls.layers.linear import fusable_weight, project
from gnn_impls.layers.normalised import as_known, kept_gcn_norm
from gnn_impls.layers.road import TwoRoads

_untraced_norm = torch.compiler.disable(gcn_norm)  # the compiler fails on a sparse tensor


class GCNConv(TwoRoads, pyg.GCNConv):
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

    _is_accelerated: ClassVar[bool] = False  # it was built as PyG's, and its cache is PyG's too
    _loops_unnormalised = False
    _first_graph: tuple[int, ...] | None = None  # its checksum, or () after the warning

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

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._first_graph = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.completed(self, state))

    def _request(self, dtype: torch.dtype = torch.float32) -> Request:
        return Request(
            kind=WeightedSum,
            backend=self._backend,
            dtype=dtype,
            self_loops=self._adds_loops(),
            normalize=self._divisor(),
            loop_weight=2.0 if self.improved else 1.0,
            weighted=True,
        )

    def _divisor(self) -> Divisor | None:
        how = self.normalize
        if isinstance(how, str) and how in ("row", "col") and not self._is_accelerated:
            return how  # type: ignore[return-value]
        return "symmetric" if how else None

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
        dtype = (next(lin.parameters(), features) if weight is None else weight).dtype
        request = self._request(accumulation_dtype(dtype))
        links = self._links(edge_index, features, features)
        links = inputs.read_weights(links, edge_weight, request.dtype)
        if (self.cached or self.improved) and not self._is_accelerated and is_plain_eager():
            links = self._warn_of_idle_options(links, request)
        if request.normalize == "symmetric" and self._needs_pygs_norm(links):
            edge_index, edge_weight = self._pygs_norm(x, edge_index, edge_weight)
            request = request._replace(self_loops=False, normalize=None, loop_weight=1.0)
            value, beside = as_known(edge_index, edge_weight)
            links = inputs.read_weights(self._links(value, features, features), beside, dtype)
        elif request.self_loops and links.weight is not None and isinstance(edge_index, Tensor):
            links = _with_pygs_loop_gradients(links, links.weight, request)
        if isinstance(edge_index, Tensor) and edge_weight is not None:
            dtype = torch.promote_types(dtype, edge_weight.dtype)  # as PyG's product does
            if accumulation_dtype(dtype) != request.dtype:
                request, weight = request._replace(dtype=dtype), None
        if weight is not None and not weight.requires_grad and inputs.learns_weights(links):
            weight = None  # fused, their gradient would read x, of which PyG keeps nothing here
        bias = member(self, "bias")
        if weight is None or member(lin, "bias") is not None:
            features, weight = project(lin, features), None
            if request.dtype == torch.float64:
                features = features.double()
            elif bias is None:  # then nothing but the weights widens autocast's half type
                scale = x if edge_weight is None and self.normalize else edge_weight
                dtype = features.dtype if scale is None else torch.result_type(features, scale)
        width = features.shape[-1] if weight is None else weight.shape[0]
        if not width:
            raise inputs.Detour("the layer has no output channels")
        bias = inputs.read_parameter("bias", bias, (width,), features, request.dtype)
        out = self._aggregate(links, request, WeightedSum(x=features, linear=weight, bias=bias))
        return cast(inputs.with_leading_axes(out, x), dtype)

    def _needs_pygs_norm(self, links: Links) -> bool:
        """PyG has a rule of its own for the loops of each kind of `adj_t`, and for its cache."""
        if self._is_accelerated and (self.cached or self._cached_edge_index is not None):
            return True
        return adj_t.is_adj_t(links.value)

    def _pygs_norm(self, x: Tensor, edge_index: Any, edge_weight: Any) -> tuple[Any, Any]:
        edge_index, edge_weight = self._listed(x, edge_index, edge_weight)
        slot = "_cached_edge_index" if isinstance(edge_index, Tensor) else "_cached_adj_t"
        result = getattr(self, slot) if self._is_accelerated else None
        if result is None:
            keeps_first = self._is_accelerated and self.cached
            normalise = kept_gcn_norm if is_plain_eager() and not keeps_first else gcn_norm
            if not is_plain_eager() and adj_t.is_adj_t(edge_index):
                normalise = _untraced_norm
            settings = self.improved, self.add_self_loops, self.flow, x.dtype
            matrix = adj_t.as_gcn_norm_takes_it(edge_index, x.dtype)
            result = normalise(matrix, edge_weight, x.shape[-2], *settings)
            if keeps_first:
                setattr(self, slot, result)
        return result if isinstance(result, tuple) else (result, None)

    def _on_pyg(self, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        if not self._is_accelerated:
            self._cached_edge_index = self._cached_adj_t = None  # PyG's own cache would go stale
            if self.cached and is_plain_eager() and isinstance(x, Tensor):
                with suppress(inputs.Detour, ValueError, IndexError):
                    links = inputs.read_links(edge_index, x, x, None)
                    links = inputs.read_weights(links, edge_weight, x.dtype)
                    self._warn_if_stale(dispatch.graph_of(links, self._request()))
        request = self._request()
        if request.normalize == "symmetric" or not (request.normalize or request.self_loops):
            return self._pyg_forward(x, *self._listed(x, edge_index, edge_weight))
        if adj_t.is_adj_t(edge_index):
            edge_weight = adj_t.values(edge_index)
            edge_index = adj_t.edge_index(*adj_t.pattern(edge_index))
        edge_index, edge_weight = self._normalised(*self._listed(x, edge_index, edge_weight), x)
        out = self.propagate(edge_index, x=self.lin(x), edge_weight=edge_weight)
        return out if self.bias is None else out + self.bias

    def _listed(self, x: Tensor, edge_index: Any, edge_weight: Any) -> tuple[Any, Any]:
        if not isinstance(edge_index, Graph):
            return edge_index, edge_weight
        links = inputs.read_weights(Links(edge_index, 0, 0), edge_weight, x.dtype)
        weight = edge_index._unchecked_weight() if edge_weight is None else links.weight
        return edge_index.edge_index, None if weight is None else weight.to(x.dtype)

    def _normalised(self, edge_index: Tensor, weight: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        """The edges and coefficients of a normalisation that PyG does not have."""
        if torch.jit.is_tracing():
            raise ValueError(f"torch.jit.trace cannot follow normalize={self.normalize!r} here")
        oriented = (lambda e: e) if self.flow == "source_to_target" else (lambda e: e.flip(0))
        weight = None if weight is None else weight.view(-1).to(x.dtype)
        graph = Graph.from_edge_index(oriented(edge_index).long(), x.shape[self.node_dim], weight)
        weighted = weighted_edges(graph, self._request(accumulation_dtype(x.dtype)))
        return oriented(weighted.edges.index), weighted.coefficients().to(x.dtype)

    def _warn_of_idle_options(self, links: Links, request: Request) -> Links:
        """Gives `links` back, as a `Graph` if that spares comparing their edges again."""
        value = links.value
        is_weighted = (
            value._weight is not None if isinstance(value, Graph) else adj_t.is_adj_t(value)
        )
        if self.improved and not (request.self_loops and (is_weighted or links.weight is not None)):
            warnings.warn(
                "improved=True has no effect without edge weights and added self-loops, as in "
                "PyG. Pass weights of one to give self-loops a weight of two",
                stacklevel=7,
            )
        if not self.cached:
            return links
        graph = dispatch.graph_of(links, request)
        self._warn_if_stale(graph)
        is_listed = not (adj_t.is_adj_t(value) or graph._learned)
        return Links(graph, links.sources, links.targets) if is_listed else links

    def _warn_if_stale(self, graph: Graph) -> None:
        if self._first_graph == () or not self.normalize:
            return
        checksum = (
            _checksum(graph) if graph._learned else graph.cached("crc", lambda: _checksum(graph))
        )
        if self._first_graph is None:
            self._first_graph = checksum
        elif self._first_graph != checksum:
            self._first_graph = ()
            warnings.warn(
                "this GCNConv has cached=True, and got another graph than on its first call. It "
                "uses the new one, where PyG's layer would go on with the first",
                stacklevel=8,
            )


def _with_pygs_loop_gradients(links: Links, weight: Tensor, request: Request) -> Links:
    """Of a node's listed loops only the last counts, but PyG gives each of them its gradient."""
    if not weight.requires_grad or (request.backend, request.normalize) != ("auto", "symmetric"):
        return links
    bare = links._replace(weight=None)
    if is_plain_eager() and not dispatch.graph_of(bare, request)._edges.repeats_a_loop():
        return links
    source, target = links.value.long()
    is_loop, fixed = source == target, weight.detach()
    zeros = torch.where(is_loop & fixed.isfinite(), weight - fixed, 0)
    shared = weight.new_zeros(links.sources).index_add(0, source, zeros)
    return links._replace(weight=torch.where(is_loop, fixed + shared[source], weight))


def _checksum(graph: Graph) -> tuple[int, ...]:
    parts = [each for each in (graph._edges._index, graph._unchecked_weight()) if each is not None]
    as_bytes = (part.detach().cpu().contiguous().flatten().view(torch.uint8) for part in parts)
    return graph.num_nodes, *(zlib.crc32(part.numpy()) for part in as_bytes)  # type: ignore[arg-type]
