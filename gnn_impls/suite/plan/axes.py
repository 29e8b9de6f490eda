"""The axes of asv's benchmarks in bench/, and the place of each cell along them."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Cell, Shape, default_shape
from gnn_impls.suite.store.records import cell_key

NODES = (32, 256, 1024, 16_384)
FIRST_NODES = 1024  # of a run's first table: the most that the tutorials' layers can take in time
SMALL_NODES = (32, 64, 128, 256, 512)
LARGE_NODES = (131_072, 1_000_000)
EDGES = (1_000_000, 2_500_000, 5_000_000, 10_000_000)
DENSITIES = (0.001, 0.01, 0.05, 0.25, 1)  # the first is about Cora's
# Where bisection may look. Neighbours are at most 1.6 times apart.
FINE_DENSITIES = (
    *(0.001, 0.0015, 0.0022, 0.0033, 0.005, 0.0075),
    *(0.01, 0.015, 0.022, 0.033, 0.05, 0.075, 0.11, 0.17, 0.25, 0.4, 0.63, 1),
)
WIDTHS = (16, 64, 256)
ODD_WIDTHS = (7, 40, 47, 100, 300)  # usual numbers of classes and of features
LARGE_WIDTHS = (64, 128, 256, 512)
HEADS = (1, 4, 8, 16)

# The axes of each sweep's tag. A tag that is not here runs over graphs by name.
AXES = {
    "size": ("nodes",),
    "small": ("nodes",),
    "scaling": ("edges",),
    "density": ("density",),
    "map": ("density", "nodes"),
    "crossover": ("density", "nodes"),
    "width": ("width",),
    "wide": ("width",),
    "heads": ("heads",),
    "threads": (),  # which every benchmark has
}

MODULE = "sweeps"  # in bench/
VERSION = "1"  # raise it when a change makes old and new times incomparable
UNITS = {"time_call": "seconds", "track_memory": "bytes", "track_error": "relative error"}

Value = str | float


class Slot(NamedTuple):
    """One combination of a benchmark class's parameters."""

    tag: str
    params: tuple[Value, ...]

    @property
    def key(self) -> str:
        """As asv prints its timing."""
        return cell_key(benchmark_name(self.tag), list(map(repr, self.params)))


def benchmark_name(tag: str, measure: str = "time_call") -> str:
    return f"{MODULE}.{tag.title().replace('_', '')}.{measure}"


def tag_of(benchmark: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", benchmark.split(".")[1]).lower()


def param_names(tag: str) -> list[str]:
    """The back end comes first, because asv's site then opens with a line for each."""
    return ["backend", *AXES.get(tag, ("graph",)), "model", "mode", "device", "threads"]


def slots(cell: Cell) -> list[Slot]:
    """A cell is timed once, and stored under each sweep that holds it.

    The tags that follow `custom` only name the axes of a user's own sweep, for the report.
    """
    tags = "".join(cell.sweeps.partition("custom")[:2]).split() or ["custom"]
    return [Slot(tag, tuple(_value(cell, name, tag) for name in param_names(tag))) for tag in tags]


def key_of(cell: Cell) -> str:
    """Its name in a run's record."""
    return slots(cell)[0].key


def param_values(combinations: Iterable[tuple[Value, ...]]) -> list[list[Value]]:
    """The values of each parameter: numbers in their order, and names as they came."""
    columns = [list(dict.fromkeys(column)) for column in zip(*combinations, strict=True)]
    return [column if isinstance(column[0], str) else sorted(column) for column in columns]


def filled(nodes: int, density: float) -> str:
    return f"uniform-n{nodes}-e{round(density * nodes * (nodes - 1))}"


def size_of(graph: str) -> tuple[int, int]:
    """The nodes and edges in the name of a random graph."""
    _, nodes, edges = graph.split("-")
    return int(nodes[1:]), int(edges[1:])


def density_of(cell: Cell) -> float:
    """The density that was asked for, which a whole number of edges misses a little."""
    nodes, edges = size_of(cell.graph)
    asked = (density for density in FINE_DENSITIES if filled(nodes, density) == cell.graph)
    return next(asked, float(f"{edges / (nodes * (nodes - 1)):.2g}"))


_DERIVED: dict[str, Callable[[Cell], Value]] = {
    "nodes": lambda cell: size_of(cell.graph)[0],
    "edges": lambda cell: size_of(cell.graph)[1],
    "density": density_of,
    "width": lambda cell: cell.heads * cell.out_channels,
}


def _value(cell: Cell, name: str, tag: str) -> Value:
    if name == "model":
        return _model_label(cell, param_names(tag))
    return _DERIVED[name](cell) if name in _DERIVED else getattr(cell, name)


def _model_label(cell: Cell, axes: list[str]) -> str:
    """The model's name, and whatever is unusual about it that no axis shows."""
    parts = [cell.model]
    if cell.model in MODELS and "heads" not in axes:
        usual = default_shape(cell.model)
        if "width" in axes:
            parts += [f"heads={cell.heads}"] * (cell.heads != usual.heads)
        elif Shape(cell.model, cell.in_channels, cell.out_channels, cell.heads) != usual:
            parts.append(f"{cell.in_channels}->{cell.heads}x{cell.out_channels}")
    parts += [cell.variant, "sparse" * (cell.task == "epoch_sparse")]
    parts += [cell.dtype] * (cell.dtype != "float32")
    return " ".join(filter(None, parts))
