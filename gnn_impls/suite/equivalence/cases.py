"""A case is one layer on one graph, in one dtype."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gnn_impls.graph import Graph
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.equivalence.graphs import COMMON, GRAPHS, Shape, random_graph
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import HALVES, Options, Pairs, Setting
from gnn_impls.suite.operators.reference import Inputs

IN_CHANNELS = 6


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
        if self.weighted and getattr(layer, "backend", None) == "auto":
            # On a bare edge_index it would follow PyG, which gives overwritten loops a gradient.
            graph = Graph.from_edge_index(inputs.edge_index, self.nodes)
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
    model: str, graph: str, shape: Shape, label: str, setting: Setting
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
