"""Which edges and weights `GCNConv` sums over, by PyG's rules and by its own further options."""

import warnings
import weakref
import zlib
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.request import Divisor, Links, Request, accumulation_dtype
from gnn_impls.aggregations.weighted_sum import weighted_edges
from gnn_impls.backends import dispatch
from gnn_impls.compat.torch import is_plain_eager, version
from gnn_impls.graph import Graph, adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.normalised import as_known, kept_gcn_norm
from gnn_impls.layers.road import TwoRoads

_untraced_norm = torch.compiler.disable(gcn_norm)  # the compiler fails on a sparse tensor


class _Origin(NamedTuple):
    """What one of our layers filled PyG's cache from."""

    settings: object
    tensors: list[weakref.ref[Tensor]]
    graph: weakref.ref[Graph]

    def is_from(self, tensors: list[Tensor]) -> bool:
        return all(own() is each for own, each in zip(self.tensors, tensors, strict=False))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()  # a copy of the layer fills its cache again


class GcnRules(TwoRoads):
    """Stands before PyG's `GCNConv`."""

    _is_accelerated: ClassVar[bool] = False  # it was built as PyG's, and its cache is PyG's too
    _loops_unnormalised = False  # PyG adds loops only while it normalises, and ours if built so
    _first_graph: tuple[int, ...] | None = None  # its checksum, or () after the warning
    _origin: _Origin | None = None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._first_graph = None

    def _request(self, dtype: torch.dtype = torch.float32) -> Request:
        how: Any = self.normalize
        is_ours = isinstance(how, str) and how in ("row", "col") and not self._is_accelerated
        divisor: Divisor | None = how if is_ours else "symmetric" if how else None
        return Request(
            kind=WeightedSum,
            backend=self._backend,
            dtype=dtype,
            self_loops=bool(self.add_self_loops and (how or self._loops_unnormalised)),
            normalize=divisor,
            loop_weight=2.0 if self.improved else 1.0,
            weighted=True,
        )

    def _normalised_graph(
        self, x: Tensor, edge_index: Any, edge_weight: Any, dtype: torch.dtype
    ) -> tuple[Links, Request, torch.dtype, Tensor | None]:
        """The graph, what to make of it, and the output's dtype, for parameters of `dtype`.

        The last result has the dtype of the weights that PyG would multiply by, if there are any.
        """
        request, links = self._request(accumulation_dtype(dtype)), self._links(edge_index, x, x)
        if edge_weight is not None:
            links = inputs.read_weights(links, edge_weight, request.dtype)
        if (self.cached or self.improved) and not self._is_accelerated and is_plain_eager():
            links = self._warn_of_idle_options(links, request)
        # PyG has a rule of its own for its cache, and for the loops of each kind of `adj_t`.
        keeps_first = self._is_accelerated and (self.cached or self._cached_edge_index is not None)
        if request.normalize == "symmetric" and (keeps_first or adj_t.is_adj_t(edge_index)):
            edge_index, edge_weight = self._pygs_norm(x, edge_index, edge_weight)
            request = request._replace(self_loops=False, normalize=None, loop_weight=1.0)
            value, beside = as_known(edge_index, edge_weight)
            links = inputs.read_weights(self._links(value, x, x), beside, dtype)
        if edge_weight is None:
            return links, request, dtype, x if self.normalize else None
        if isinstance(edge_index, Tensor):
            dtype = torch.promote_types(dtype, edge_weight.dtype)  # as PyG's product does
        return links, request._replace(dtype=accumulation_dtype(dtype)), dtype, edge_weight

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
            self._refresh_cache(x, edge_index, edge_weight)
        request = self._request()
        if request.normalize == "symmetric" or not (request.normalize or request.self_loops):
            return self._pyg_forward(x, *self._listed(x, edge_index, edge_weight))
        if adj_t.is_adj_t(edge_index):
            edge_weight = adj_t.values(edge_index)
            edge_index = adj_t.edge_index(*adj_t.pattern(edge_index))
        edge_index, edge_weight = self._normalised(*self._listed(x, edge_index, edge_weight), x)
        out = self.propagate(edge_index, x=self.lin(x), edge_weight=edge_weight)
        return out if self.bias is None else out + self.bias

    def _refresh_cache(self, x: Any, edge_index: Any, edge_weight: Any) -> None:
        """Empty PyG's cache, unless it holds what this call would put there."""
        origin = None
        if self.cached and is_plain_eager() and isinstance(x, Tensor):
            given = [each for each in (edge_index, edge_weight) if each is not None]
            is_fixed = all(type(each) is Tensor and not each.requires_grad for each in given)
            versions = [*map(version, given)] if is_fixed else [None]
            modes = torch.is_inference_mode_enabled(), self.flow, x.dtype, x.shape[:-1]
            settings, last = (self._request(), modes, versions), self._origin
            is_same = last and last.settings == settings and last.is_from(given)
            # Comparing the contents would wait for a card, so there the versions stand for them.
            if is_same and x.is_cuda and None not in versions:
                return
            with suppress(inputs.Detour, ValueError, IndexError):
                links = inputs.read_links(edge_index, x, x, None)
                links = inputs.read_weights(links, edge_weight, x.dtype)
                self._warn_if_stale(graph := dispatch.graph_of(links, self._request()))
                if last and is_same and is_fixed and last.graph() is graph:
                    return
                if is_fixed:
                    origin = _Origin(settings, [*map(weakref.ref, given)], weakref.ref(graph))
        self._cached_edge_index = self._cached_adj_t = None
        self._origin = origin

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
                stacklevel=8,
            )
        if not self.cached:
            return links
        graph = dispatch.graph_of(links, request)
        self._warn_if_stale(graph)
        is_listed = not (adj_t.is_adj_t(value) or graph._learned or links.is_small)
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
                stacklevel=9,
            )


def _checksum(graph: Graph) -> tuple[int, ...]:
    parts = [each for each in (graph._edges._index, graph._unchecked_weight()) if each is not None]
    # A copy has plain strides even with one element or none, and no lazy negation.
    copies = (part.detach().cpu().clone(memory_format=torch.contiguous_format) for part in parts)
    as_bytes = (copy.flatten().view(torch.uint8) for copy in copies)
    return graph.num_nodes, *(zlib.crc32(part.numpy()) for part in as_bytes)  # type: ignore[arg-type]
