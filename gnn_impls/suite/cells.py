"""A cell is one benchmark: one contender on one workload."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from gnn_impls.suite.catalog import DEFAULT_MODELS, MODELS, find_model

MODES = ("inference", "training")
DTYPES = ("float32", "float64", "float16", "bfloat16")

# The most channels that a layer may take in, or give out over all its heads.
MAX_CHANNELS = 65_536
MAX_HEADS = 1_024


@dataclass(frozen=True)
class Shape:
    model: str
    in_channels: int
    out_channels: int  # per head
    heads: int = 1


def default_shape(name: str) -> Shape:
    model = find_model(name)
    return Shape(name, model.in_channels, model.out_channels, model.heads or 1)


def shapes_with(counts: dict[str, int | None], models: Sequence[str] | None) -> tuple[Shape, ...]:
    """The default layers, with each `in_channels`, `out_channels` or `heads` that is given."""
    given: dict[str, Any] = {
        name: checked_count(name, count, MAX_HEADS if name == "heads" else MAX_CHANNELS)
        for name, count in counts.items()
        if count is not None
    }
    shapes = []
    for name in models or DEFAULT_MODELS:
        shape = replace(default_shape(name), **given)
        shapes.append(shape := shape if MODELS[name].heads else replace(shape, heads=1))
        checked_count("heads times out_channels", shape.heads * shape.out_channels, MAX_CHANNELS)
    return tuple(shapes)


def checked_count(name: str, count: Any, most: int) -> int:
    if not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise ValueError(f"{name} must be a positive integer of at most {most:,}, got {count!r}")
    return int(count)


@dataclass(frozen=True)
class Cell:
    task: str
    graph: str
    model: str
    mode: str
    in_channels: int
    out_channels: int
    heads: int
    dtype: str
    threads: int
    backend: str
    device: str
    variant: str = ""  # which kind of input, where a task has several
    group: str = field(default="", compare=False)  # the kind of method that `backend` is
    sweeps: str = field(default="", compare=False)

    @property
    def workload(self) -> "Cell":
        """What the cells that compete with this one have in common."""
        return replace(self, backend="")


@dataclass(frozen=True)
class Limits:
    call_seconds: float = 20.0  # a longer call is too_slow
    timeout: float | None = None  # for each step of a cell: getting ready, a turn, the last check
    tf32: bool = False
    turn_seconds: float = 0.3  # for all turns of a cell

    @property
    def step_seconds(self) -> float:
        return self.timeout or 60 + 8 * self.call_seconds
