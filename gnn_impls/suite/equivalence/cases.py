"""The graphs and layer settings that every back end must get right."""

import itertools
import random
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from gnn_impls.catalog import MODELS
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import Options, Pairs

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

    @property
    def size(self) -> tuple[bool, int]:
        """Orders cases from small to large. One without nodes shows little, so it goes last."""
        return self.nodes == 0, self.nodes + len(self.edges)

    def edge_index(self) -> Tensor:
        """Transposed, so not contiguous."""
        return torch.tensor(self.edges, dtype=torch.int64).view(-1, 2).T

    def inputs(self, device: str) -> tuple[Any, Tensor, Tensor | None]:
        """A seeded layer, features that are not contiguous, and edge weights."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(len(self.edges))
            layer = find_operator(self.model).build(IN_CHANNELS, **self.options)
            if layer.bias is not None:
                torch.nn.init.normal_(layer.bias)
            x = torch.randn(IN_CHANNELS, self.nodes).T.to(device, self.dtype)
            weight = (torch.rand(2 * len(self.edges)) + 0.25).to(device, self.dtype)[::2]
        weighted = weight.requires_grad_() if self.weighted else None
        return layer.to(device, self.dtype), x.requires_grad_(), weighted


def _graphs() -> dict[str, tuple[int, Pairs]]:
    rng = random.Random(0)
    return {
        "no-nodes": (0, []),
        "no-edges": (3, []),
        "one-edge": (2, [(0, 1)]),
        "directed": (4, [(0, 1), (0, 2), (1, 2), (3, 2), (2, 0)]),
        "repeated": (3, [(0, 2), (0, 2), (1, 2), (2, 1), (0, 2)]),
        "looped": (4, [(0, 0), (1, 0), (0, 0), (2, 2), (2, 1), (3, 1)]),
        "isolated": (7, [(5, 1), (1, 5), (2, 5)]),
        "complete": (9, list(itertools.permutations(range(9), 2))),
        # More edges in and out of one node than the fused kernels keep in one piece.
        "hub": (
            60,
            [(rng.randrange(60), 7) for _ in range(2200)]
            + [(9, rng.randrange(60)) for _ in range(2200)],
        ),
    }


def all_cases(seeds: int = 8) -> list[Case]:
    """Smallest first. Every setting meets every graph in float64; seeded mixes cover the rest."""
    cases = [
        Case(f"{model}-{graph}-{label}", model, *shape, options, "weighted" in label)
        for graph, shape in _graphs().items()
        for model in MODELS
        for label, options in find_operator(model).settings.items()
    ]
    cases += [_random_case(model, seed) for model in MODELS for seed in range(seeds)]
    narrow = [
        replace(case, name=f"{case.name}-{str(dtype).removeprefix('torch.')}", dtype=dtype)
        for case in cases
        for dtype in (torch.float32, torch.float16, torch.bfloat16)
        if case.name.endswith("hub-default") or (dtype == torch.float32 and "hub" not in case.name)
    ]
    return sorted(cases + narrow, key=lambda case: case.size)


def _random_case(model: str, seed: int) -> Case:
    rng = random.Random(seed)
    nodes = rng.randint(1, 40)
    edges = [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(rng.randint(0, 5 * nodes))]
    label, options = rng.choice(list(find_operator(model).settings.items()))
    return Case(f"{model}-random{seed}-{label}", model, nodes, edges, options, "weighted" in label)
