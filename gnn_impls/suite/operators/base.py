"""What an operator must say about its layer."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import torch_geometric.nn
from torch import Tensor, nn

import gnn_impls
from gnn_impls.backends import Problem
from gnn_impls.backends.dispatch import Prepared
from gnn_impls.catalog import MODELS
from gnn_impls.suite.operators.reference import Expected, Inputs

Options = Mapping[str, Any]  # keyword arguments of a layer
Pairs = list[tuple[int, int]]  # (source, target)


class Known(NamedTuple):
    """A result from plain loops, for one channel in and out, weights of 1 and no bias."""

    name: str
    edges: Pairs
    x: list[float]
    expected: list[float]
    options: Options = MappingProxyType({})
    values: list[float] | None = None  # one for each edge


class Operator:
    name: ClassVar[str]  # in the catalog
    settings: ClassVar[Mapping[str, Options]]  # each meets every graph of the equivalence suite
    known_answers: ClassVar[tuple[Known, ...]]
    copied: ClassVar[tuple[str, ...]] = ()  # the arguments that a twin reads from its layer
    prepared: ClassVar[Options] = {}  # those that make PyG's layer expect `pyg_edges`

    def build(self, *widths: Any, library: Any = gnn_impls, **options: Any) -> Any:
        """Our layer, or PyG's if `library` is `torch_geometric.nn`."""
        return getattr(library, MODELS[self.name].layer)(*widths, **options)

    def twin(self, layer: Any, prepared: bool) -> nn.Module:
        """PyG's layer with the same weights. A `prepared` one is called on `pyg_edges`."""
        options = {name: getattr(layer, name) for name in self.copied}
        options |= self.prepared if prepared else {}
        twin = self.build(*self.widths(layer), library=torch_geometric.nn, **options)
        twin.to(next(layer.parameters())).load_state_dict(layer.state_dict())
        return twin.train(layer.training)

    def widths(self, layer: Any) -> tuple[Any, int]:
        return layer.in_channels, layer.out_channels

    def reference(self, layer: Any, inputs: Inputs, targets: Tensor) -> Expected:
        """What `layer` should give at `targets`. Only its settings and parameters are read."""
        raise NotImplementedError

    def aggregate(self, layer: Any, prepared: Prepared, h: Tensor) -> Tensor:
        """The layer's aggregation alone, on the rows that its linear map would give."""
        raise NotImplementedError

    def pyg_edges(self, layer: Any, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """The edges and their values after the work that PyG need only do once for a graph."""
        raise NotImplementedError

    def pyg_peaks(self, problem: Problem) -> dict[str, float]:
        """The predicted peak bytes of a call, by the form of the graph or "compiled"."""
        raise NotImplementedError
