"""What an operator must say about its layer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
import torch_geometric.nn
from torch import Tensor, nn

import gnn_impls
from gnn_impls.aggregations import AGGREGATIONS, Aggregation, WeightedSum
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.operators.reference import Expected, Inputs

Options = Mapping[str, Any]  # keyword arguments of a layer
Pairs = list[tuple[int, int]]  # (source, target)

BIPARTITE = ("fewer-targets", "more-targets", "equal-sides")  # graphs of the equivalence suite
EXACT = (torch.float64,)
HALVES = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class Setting:
    """A layer that the equivalence suite tries."""

    options: Options
    graphs: tuple[str, ...] = ()  # by name. By default all the common ones, and random ones
    dtypes: tuple[torch.dtype, ...] = (torch.float64, torch.float32)
    weighted: bool = False
    sources_only: bool = False  # on a bipartite graph, it is called with `(x, None)`
    gradcheck: tuple[str, ...] = ()  # the graphs on which it also meets finite differences


def at_width(options: Options, weighted: bool = False) -> Setting:
    """A setting that is only there for its width. Rows that are cut in tiles meet hubs too."""
    is_tiled = options.get("heads", 1) * options["out_channels"] > 128
    return Setting(options, ("small-hubs" if is_tiled else "complete",), (torch.float32,), weighted)


@dataclass(frozen=True)
class Known:
    """A result from plain loops, for one channel in and out, weights of 1 and no bias."""

    name: str
    edges: Pairs
    x: list[float]
    expected: list[float]
    options: Options = field(default_factory=dict)
    weights: list[float] | None = None


class Operator:
    name: str  # in the catalog, and of its module
    settings: Mapping[str, Setting]
    known_answers: tuple[Known, ...]
    takes_bipartite = True
    takes_edge_features = False
    has_own_targets = False  # on a bipartite graph, its layer asks for another layout
    sums_input = False  # it aggregates before its linear map
    copied: tuple[str, ...] = ()  # the arguments that a twin reads from its layer
    alone: ClassVar[Options] = {}  # those that leave out a term beside the aggregation
    prepared: ClassVar[Options] = {}  # those that make a layer take its edges as they come

    @property
    def kind(self) -> type[Aggregation]:
        return AGGREGATIONS[MODELS[self.name].aggregation]

    def build(
        self, in_channels: Any, out_channels: int, library: Any = gnn_impls, **options: Any
    ) -> Any:
        """Our layer, or PyG's if `library` is `torch_geometric.nn`."""
        return getattr(library, MODELS[self.name].layer)(in_channels, out_channels, **options)

    def widths(self, layer: Any) -> tuple[Any, int]:
        """The first two arguments of `build`."""
        return layer.in_channels, layer.out_channels

    def twin(self, layer: Any, prepared: bool) -> nn.Module:
        """PyG's layer with the same weights. A `prepared` one is called on `pyg_edges`."""
        options = {name: getattr(layer, name) for name in self.copied}
        options |= self.prepared if prepared else {}
        twin = self.build(*self.widths(layer), library=torch_geometric.nn, **options)
        twin.to(next(layer.parameters())).load_state_dict(layer.state_dict())
        return twin.train(layer.training)

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        """What `layer` should give, in float64. Only its settings and parameters are read."""
        raise NotImplementedError

    def aggregation(self, layer: Any, h: Tensor, dtype: torch.dtype) -> Aggregation:
        """What the aggregation alone is called with, if the linear maps give the rows `h`."""
        return WeightedSum(x=h)

    def pyg_edges(self, layer: Any, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """The edges, and their weights or features, after the work that a graph needs only once."""
        return inputs.edge_index, None
