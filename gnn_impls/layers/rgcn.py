"""The relational layer of Schlichtkrull et al. (2018), for `accelerate`."""

from typing import Any

import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.request import Links, accumulation_dtype, cast
from gnn_impls.backends import dispatch
from gnn_impls.backends.auto import WALKED_VALUES
from gnn_impls.compat.torch import is_plain_eager
from gnn_impls.graph import Graph, adj_t
from gnn_impls.graph.checks import describe
from gnn_impls.graph.relations import Relations, relations_of
from gnn_impls.layers import inputs
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.summing import Summing

_INDICES = (torch.int64, torch.int32)
FEW_RELATIONS = 16  # with more, preparing even a new graph takes less than a pass for each


class RGCNConv(Summing, pyg.RGCNConv):
    """`out[i] = W x[i] + sum over relations r of W_r mean over j -r-> i of x[j]`.

    PyG passes messages once for each relation, into a row for every node. Here one sum serves
    several relations. On a large graph, it fills a row only where a relation reaches a target.
    """

    # PyG reads this comment from the class's own source, to generate its message passing.
    # propagate_type: (x: Tensor, edge_type_ptr: OptTensor)

    _raises_if_unserved = False

    def forward(self, x: Any, edge_index: Any, edge_type: Tensor | None = None) -> Tensor:
        return self._route(self._on_backend, self._on_pyg, x, edge_index, edge_type)

    def _on_pyg(self, x: Any, edge_index: Any, edge_type: Any) -> Tensor:
        return self._pyg_forward(x, inputs.unwrapped(edge_index, None)[0], edge_type)

    def _on_backend(self, x: Any, edge_index: Any, edge_type: Any) -> Tensor:
        if not is_plain_eager():
            raise Detour("the call is compiled or traced, and its sizes depend on the data")
        x_source, x_target = self._read_sides(x)
        has_features = x_source.is_floating_point()
        self._check_parameters(x_source, x_target)
        sides = [each if has_features else each[:, None] for each in (x_source, x_target)]
        links = self._links(edge_index, *sides)
        self._check_types(links, edge_type, x_source.device)
        # As in PyG, the result is at least as wide as the default dtype.
        dtype = x_source.dtype if has_features else self.weight.dtype
        dtype = torch.promote_types(dtype, torch.get_default_dtype())
        if has_features:
            self._check_pyg_keeps_relations_apart(edge_type)
        out = x_source.new_zeros(links.targets, self.out_channels, dtype=accumulation_dtype(dtype))
        if has_features and self._is_small(links, x_source):
            self._add_in_twos(out, x_source, links.value.long(), edge_type)
        else:
            graph = dispatch.graph_of(links, self._sum_request())
            add = self._add_features if has_features else self._add_embeddings
            add(out, x_source, relations_of(graph, edge_type, self.num_relations))
        out = cast(out, dtype)
        if self.root is not None:
            own = self._product(x_target, self.root) if has_features else self.root[x_target]
            out = out + own
        return out if self.bias is None else out + self.bias

    def _is_small(self, links: Links, x: Tensor) -> bool:
        """Whether a few walks over the edges cost less than preparing their rows."""
        rows = inputs.count_edges(links) + self.num_relations * links.targets
        is_walked = self._backend == "auto" and x.is_cpu and isinstance(links.value, Tensor)
        is_small = rows * self._message_width(x) <= 4 * WALKED_VALUES
        return is_walked and is_small and self.num_relations <= FEW_RELATIONS

    def _add_in_twos(self, out: Tensor, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> None:
        """Give every target a row for each of two relations, which takes no more room than PyG."""
        targets, pair = len(out), edge_type >> 1
        for number, weights in enumerate(self._weights().split(2)):
            count, edges = len(weights), (pair == number).nonzero()[:, 0]
            index = torch.stack([each.index_select(0, edges) for each in edge_index])
            index[1].mul_(count).add_(edge_type.index_select(0, edges) & 1)
            rows = self._summed(self._links(index, x, None, (len(x), targets * count)), x)
            if weights.dim() == 3:
                out += rows.view(targets, count * x.shape[1]) @ weights.flatten(0, 1)
            else:
                rows = rows.view(targets, *weights.shape[:3])
                out += torch.einsum("nrbi,rbio->nbo", rows, weights).flatten(1)
            del rows  # before the next two take their room

    def _add_features(self, out: Tensor, x: Tensor, relations: Relations) -> None:
        """Sum `x` into a row for each relation and target, and add each row's map to `out`."""
        weights = iter(self._weights())
        for counts, targets, graph in relations.target_rows():
            parts = self._summed(_whole(graph), x).split(counts)
            for rows, ids, weight in zip(parts, targets.split(counts), weights, strict=False):
                rows = cast(self._product(rows, weight), out.dtype)
                out.scatter_add_(0, ids[:, None].expand_as(rows), rows)
            del parts, rows  # before the next piece takes its room

    def _add_embeddings(self, out: Tensor, ids: Tensor, relations: Relations) -> None:
        """Without features, each source sends its row of each relation's weights."""
        pieces = relations.source_rows(self.aggr == "mean", out.dtype)
        # Mixing the bases for the rows that are sent may take less memory than doing so for all.
        sent, every = sum(len(each.nodes) for each in pieces), self.num_relations * len(ids)
        mixes = self.num_bases is not None and 2 * self.num_bases * sent <= every
        tables = (self.comp if mixes else self._weights()).split([len(p.counts) for p in pieces])
        request = self._sum_request(out.dtype, weighted=True, reducer="sum")
        for (counts, sources, graph), table in zip(pieces, tables, strict=True):
            relation, own = torch.repeat_interleave(sources.new_tensor(counts)), ids[sources]
            if mixes:
                rows = (table[relation].T[..., None] * self.weight[:, own]).sum(0)
            else:
                rows = table[relation, own]
            out += self._aggregate(_whole(graph), request, WeightedSum(x=cast(rows, out.dtype)))

    def _weights(self) -> Tensor:
        """[R, in, out], or with blocks, [R, blocks, in / blocks, out / blocks]."""
        if self.num_bases is None:
            return self.weight
        return (self.comp @ self.weight.flatten(1)).unflatten(1, self.weight.shape[1:])

    def _product(self, rows: Tensor, weight: Tensor) -> Tensor:
        if weight.dim() == 3:
            blocks = rows.unflatten(1, weight.shape[:2])
            return torch.einsum("nbi,bio->nbo", blocks, weight).flatten(1)
        if torch.is_autocast_enabled(rows.device.type):
            return rows @ weight
        return self._for_linear_maps(rows).affine(rows, weight.T, None)

    def _read_sides(self, x: Any) -> tuple[Tensor, Tensor]:
        """For the sources and the targets, either features [N, F] or the ids of embeddings [N]."""
        source, target = x[:2] if isinstance(x, tuple) else (x, x)
        if source is None:
            source = torch.arange(self.in_channels_l, device=self.weight.device)
            target = target if isinstance(x, tuple) else source
        if self.node_dim == 0 and all(
            type(each) is Tensor and each.dtype in _INDICES and each.dim() == 1
            for each in (source, target)
        ):
            return source, target
        for each in (source, target):
            if inputs.read_features(each, self.node_dim, self._backend).dim() != 2:
                raise Detour(f"x is {describe(each)}")
            if each.layout != torch.strided:
                raise Detour("x is sparse")
        return source, target

    def _check_parameters(self, x_source: Tensor, x_target: Tensor) -> None:
        """Kernels check no shapes. Where these do not fit, PyG raises or broadcasts."""
        relations, inner, width = self.num_relations, self.in_channels_l, self.out_channels
        bases, blocks, has_features = self.num_bases, self.num_blocks, x_source.is_floating_point()
        shapes: dict[str, tuple[int, ...]] = {"weight": (relations, inner, width)}
        if bases is not None:
            shapes = {"weight": (bases, inner, width), "comp": (relations, bases)}
        if blocks is not None:
            shapes["weight"] = relations, blocks, inner // blocks, width // blocks
        if has_features and self.root is not None:
            shapes["root"] = x_target.shape[1], width
        if not (relations and width) or (x_source.shape[1] != inner if has_features else blocks):
            raise Detour(f"x is {describe(x_source)}, which does not fit the layer")
        may_differ = not has_features or torch.is_autocast_enabled(x_source.device.type)
        for name, shape in shapes.items():
            value, x = getattr(self, name), x_target if name == "root" else x_source
            fits = type(value) in (nn.Parameter, Tensor) and value.shape == shape
            if not (fits and value.device == x.device and (may_differ or value.dtype == x.dtype)):
                raise Detour(f"{name} is {describe(value)}, which does not fit x")

    def _check_types(self, links: Links, edge_type: Any, device: torch.device) -> None:
        if adj_t.is_adj_t(links.value):
            raise Detour("the types of the edges are the values of an adj_t")
        is_index = type(edge_type) is Tensor and edge_type.dtype in _INDICES
        count = inputs.count_edges(links)
        if not is_index or edge_type.shape != (count,) or edge_type.device != device:
            raise Detour(f"edge_type is {describe(edge_type)}, and not an integer per edge")
        least, most = map(int, edge_type.aminmax()) if count else (0, 0)
        if least < 0 or most >= self.num_relations:
            raise Detour(f"edge_type has a value outside 0 to {self.num_relations - 1}")

    def _check_pyg_keeps_relations_apart(self, edge_type: Tensor) -> None:
        """Where PyG picks pyg-lib's product, its mean is one over the edges of all relations."""
        is_plain = self.num_bases is None and self.num_blocks is None
        if (
            torch_geometric.typing.WITH_SEGMM
            and is_plain
            and (self.aggr == "mean" or self.is_sorted)
        ):
            picks = torch_geometric.backend.use_segment_matmul
            if picks is None:
                most = int(edge_type.bincount(minlength=1).max())
                sizes = self.num_relations, most, *self.weight.shape[1:]
                picks = torch_geometric.backend.use_segment_matmul_heuristic(*sizes)
            if picks:
                raise Detour("PyG uses pyg-lib's segment_matmul here, which gives other numbers")

    def _message_width(self, x: Tensor) -> int:
        return max(x.shape[-1], self.out_channels)


def _whole(graph: Graph) -> Links:
    return Links(graph, graph.num_sources, graph.num_targets)
