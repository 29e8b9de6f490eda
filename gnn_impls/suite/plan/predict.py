"""Predict a cell's memory and time before anything is allocated."""

import timeit
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from itertools import product
from typing import NamedTuple

import torch

from gnn_impls.backends import Cost
from gnn_impls.backends.registry import BUILT_IN
from gnn_impls.graph import Graph
from gnn_impls.suite import contenders, jobs
from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.cells import MODES, Cell, shapes_with

# Below these, a call is quick on any machine, and probing would cost more than it tells.
_TRIVIAL_BYTES, _TRIVIAL_FLOPS = 1e9, 1e10


class Prediction(NamedTuple):
    bytes: float  # the layout and a call's peak
    harness_bytes: float  # inputs and the equality check, beside those
    seconds: float | None


def predict(cell: Cell, graph: Graph) -> Prediction | None:
    if cell.task != "layer" or (cost := contenders.find(cell.backend).cost(cell, graph)) is None:
        return None
    needed = cost.layout_bytes + cost.peak_bytes
    return Prediction(needed, jobs.check_bytes(cell, graph), _seconds(cost, cell))


def memory_needs(
    graph: Graph, counts: dict[str, int | None], models: Sequence[str] | None = None
) -> dict[str, dict[str, float]]:
    """Each back end's layout plus peak in float32, by model and mode."""
    needs: dict[str, dict[str, float]] = {}
    for backend, shape, mode in product([*BUILT_IN, "pyg"], shapes_with(counts, models), MODES):
        setup = {"dtype": "float32", "threads": 1, "backend": backend, "device": "cpu"}
        cell = Cell("layer", "", mode=mode, **asdict(shape), **setup)  # type: ignore[arg-type]
        if cost := contenders.find(backend).cost(cell, graph):
            column = f"{shape.model} {mode}"
            needs.setdefault(backend, {})[column] = cost.layout_bytes + cost.peak_bytes
    return needs


def _seconds(cost: Cost, cell: Cell) -> float | None:
    is_trivial = cost.moved_bytes < _TRIVIAL_BYTES and cost.flops < _TRIVIAL_FLOPS
    return None if cell.device != "cpu" or is_trivial else seconds_of(cost, cell)


def seconds_of(cost: Cost, cell: Cell) -> float:
    """Scale the cost by this CPU's speed at writing memory and at a matrix product."""
    per_byte, per_flop = _speeds(cell.dtype == "float64")
    # No cost counts attention's exponentials, of which a dense matrix has the most for its bytes.
    softmax = 3 if cell.group in ("dense", "tutorial") else 2
    scale = softmax if find_model(cell.model).heads else 1
    return scale * (cost.moved_bytes * per_byte + cost.flops * per_flop)


@cache
def _speeds(is_double: bool) -> tuple[float, float]:
    block = torch.ones(3072, 3072, dtype=torch.float64 if is_double else None)
    corner, target = block[:768, :768].contiguous(), block.clone()
    copying = min(timeit.repeat(lambda: target.copy_(block), number=1, repeat=5))
    product = min(timeit.repeat(lambda: corner @ corner, number=1, repeat=5))
    return copying / (2 * block.nbytes), product / (2 * 768**3)
