"""The cases that every back end must get right: one layer on one graph, in one dtype."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Graph
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import HALVES, Options, Pairs, Setting
from gnn_impls.suite.operators.reference import Inputs

IN_CHANNELS = 6


class SmallGraph(NamedTuple):
    nodes: int  # the sources, if it is bipartite
    edges: Pairs
    targets: int | None = None  # if it is bipartite
    unlisted: bool = False  # the layer gets `Graph.complete`


def random_graph(rng: random.Random) -> SmallGraph:
    nodes = rng.randint(1, 40)
    count = rng.randint(0, 5 * nodes)
    return SmallGraph(nodes, [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(count)])


def _hubs(nodes: int, degree: int, senders: int, targets: int | None = None) -> SmallGraph:
    """`degree` edges from the first `senders` nodes into node 7, and as many out of node 9."""
    rng = random.Random(0)
    incoming = [(rng.randrange(senders), 7) for _ in range(degree)]
    outgoing = [(9, rng.randrange(targets or nodes)) for _ in range(degree)]
    return SmallGraph(nodes, incoming + outgoing, targets)


# A hub of 2,200 edges is more than the CPU's kernels keep in one piece, and one of 130 a GPU's.
COMMON = {
    "no-nodes": SmallGraph(0, []),
    "no-edges": SmallGraph(3, []),
    "one-edge": SmallGraph(2, [(0, 1)]),
    "directed": SmallGraph(4, [(0, 1), (0, 2), (1, 2), (3, 2), (2, 0)]),
    "repeated": SmallGraph(3, [(0, 2), (0, 2), (1, 2), (2, 1), (0, 2)]),
    "looped": SmallGraph(4, [(0, 0), (1, 0), (0, 0), (2, 2), (2, 1), (3, 1)]),
    "isolated": SmallGraph(7, [(5, 1), (1, 5), (2, 5)]),
    "complete": SmallGraph(9, list(itertools.permutations(range(9), 2))),
    "hub": _hubs(60, 2200, 60),
}
GRAPHS = COMMON | {
    "all-pairs": SmallGraph(5, [(j, i) for i in range(5) for j in range(5)], unlisted=True),
    "small-hubs": SmallGraph(140, [(j, 7) for j in range(140)] + [(9, i) for i in range(8, 140)]),
    "narrow-hubs": _hubs(12, 2200, 3),  # so few senders that the output shows a dropout mask
    "fewer-targets": SmallGraph(7, [(0, 0), (5, 0), (6, 1), (2, 1), (5, 1), (0, 1)], 3),
    "more-targets": SmallGraph(3, [(0, 5), (1, 5), (1, 5), (1, 1), (2, 1), (0, 3)], 7),
    "equal-sides": SmallGraph(3, [(0, 1), (1, 1), (2, 0)], 3),
    "two-sided-hubs": _hubs(20, 2200, 20, 10),
}


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    nodes: int
    edges: Pairs
    options: Options = field(default_factory=dict)
    weighted: bool = False
    dtype: torch.dtype = torch.float64
    targets: int | None = None  # if the graph is bipartite
    sources_only: bool = False
    unlisted: bool = False
    gradcheck: bool = False

    @property
    def size(self) -> tuple[bool, int]:
        """Orders cases from small to large. One without nodes shows little, so it goes last."""
        return self.nodes == 0, self.nodes + len(self.edges)

    def edge_index(self) -> Tensor:
        """Transposed, so not contiguous."""
        return torch.tensor(self.edges, dtype=torch.int64).view(-1, 2).T

    def layer(self, device: str, **more: Any) -> Any:
        """With seeded weights."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(len(self.edges))
            options = {"in_channels": IN_CHANNELS, **self.options, **more}
            layer = find_operator(self.model).build(**options)
            for name, parameter in layer.named_parameters():
                if name.endswith("bias"):
                    torch.nn.init.normal_(parameter)
        layer._follows_pyg = False
        return layer.to(device, self.dtype)

    def inputs(self, device: str) -> Inputs:
        """Seeded, and not contiguous. Each that can have a gradient asks for it."""
        generator = torch.Generator().manual_seed(len(self.edges) + 1)

        def rows(count: int, width: int) -> Tensor:
            values = torch.randn(width, count, generator=generator)
            return values.T.to(device, self.dtype).requires_grad_()

        widths = self.options.get("in_channels", IN_CHANNELS)
        width, target_width = widths if isinstance(widths, tuple) else (widths, widths)
        inputs = Inputs(rows(self.nodes, width), self.edge_index().to(device), targets=self.targets)
        if self.targets is not None and not self.sources_only:
            inputs = inputs._replace(x_target=rows(self.targets, target_width))
        if "edge_dim" in self.options:
            inputs = inputs._replace(edge_attr=rows(len(self.edges), self.options["edge_dim"]))
        if self.weighted:
            weight = torch.rand(2 * len(self.edges), generator=generator) + 0.25
            inputs = inputs._replace(
                edge_weight=weight.to(device, self.dtype)[::2].requires_grad_()
            )
        return inputs

    def call(self, layer: Any, inputs: Inputs) -> Any:
        """A function of no arguments that applies `layer` as a user would."""
        graph = Graph.complete(self.nodes).to(inputs.x.device) if self.unlisted else None
        values = [each for each in (inputs.edge_weight, inputs.edge_attr) if each is not None]
        size = {"size": inputs.size} if self.sources_only else {}
        return partial(layer, inputs.features, graph or inputs.edge_index, *values, **size)


_RANDOM_GRAPHS = 8  # for each model, at most


def all_cases() -> list[Case]:
    """Smallest first."""
    cases = [case for model in MODELS for case in _cases_of(model)]
    return sorted(cases, key=lambda case: case.size)


def _cases_of(model: str) -> Iterator[Case]:
    settings = find_operator(model).settings
    for label, setting in settings.items():
        for graph in setting.graphs or COMMON:
            dtypes = setting.dtypes
            if graph == "hub":  # slow under Triton's interpreter
                dtypes = (*dtypes, *HALVES) if label == "default" else dtypes[:1]
            changed = replace(setting, dtypes=dtypes)
            yield from _in_each_dtype(model, graph, GRAPHS[graph], label, changed)
    common = [(label, setting) for label, setting in settings.items() if not setting.graphs]
    for seed in range(min(_RANDOM_GRAPHS, 2 * len(common))):
        rng = random.Random(seed)
        yield from _in_each_dtype(model, f"random{seed}", random_graph(rng), *rng.choice(common))


def _in_each_dtype(
    model: str, graph: str, shape: SmallGraph, label: str, setting: Setting
) -> Iterator[Case]:
    for dtype in setting.dtypes:
        is_exact = dtype == torch.float64
        suffix = "" if is_exact else f"-{str(dtype).removeprefix('torch.')}"
        yield Case(
            f"{model}-{graph}-{label}{suffix}",
            model,
            **shape._asdict(),
            options=setting.options,
            weighted=setting.weighted,
            dtype=dtype,
            sources_only=setting.sources_only,
            gradcheck=is_exact and graph in setting.gradcheck,
        )
