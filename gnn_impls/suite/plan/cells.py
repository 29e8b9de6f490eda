"""A cell is one benchmark: one back end on one workload. A plan is the cells of one run."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from gnn_impls.store.records import cell_key

PLAN_VARIABLE = "GNN_IMPLS_PLAN"
MODELS = ("gcn", "gat")
MODES = ("inference", "training")
DTYPES = ("float32", "float64", "float16", "bfloat16")
PARAM_NAMES = ("graph", "model", "mode", "backend", "device")


@dataclass(frozen=True)
class Shape:
    model: str
    in_channels: int
    out_channels: int  # per head
    heads: int = 1


DEFAULT_SHAPES = {"gcn": Shape("gcn", 64, 64), "gat": Shape("gat", 64, 8, 8)}


def shapes_with(counts: dict[str, int | None]) -> tuple[Shape, Shape]:
    """The default layers, with each `in_channels`, `out_channels` or `heads` that is given."""
    given: dict[str, Any] = {name: int(count) for name, count in counts.items() if count}
    gcn, gat = (replace(shape, **given) for shape in DEFAULT_SHAPES.values())
    return replace(gcn, heads=1), gat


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

    @property
    def benchmark(self) -> str:
        return f"timings.{self.task.title().replace('_', '')}.time_call"

    @property
    def params(self) -> tuple[str, ...]:
        """asv runs the product of its parameters, so rarely varied ones ride on the graph's."""
        label = f"{self.graph} threads={self.threads}"
        shape = Shape(self.model, self.in_channels, self.out_channels, self.heads)
        if shape != DEFAULT_SHAPES[self.model]:
            label += f" {self.in_channels}->{self.heads}x{self.out_channels}"
        if self.dtype != "float32":
            label += f" {self.dtype}"
        if self.variant:
            label += f" {self.variant}"
        return label, self.model, self.mode, self.backend, self.device

    @property
    def key(self) -> str:
        return cell_key(self.benchmark, [repr(value) for value in self.params])


@dataclass(frozen=True)
class Limits:
    call_seconds: float = 20.0  # a longer call is too_slow
    timeout: float | None = None  # for a cell's whole process
    tf32: bool = False

    def timeout_for(self, backend: str) -> float:
        compiling = 600 if backend == "pyg_compiled" else 0
        return self.timeout or 60 + 8 * self.call_seconds + compiling


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    limits: Limits = Limits()
    preset: str = ""
    plugins: list[str] = field(default_factory=list)
    scratch: str | None = None  # shared by the driver and its workers; None under a bare asv run

    def params(self, task: str) -> list[list[str]]:
        """The values of each asv parameter in the cells of `task`."""
        columns = zip(*(cell.params for cell in self.cells if cell.task == task), strict=True)
        return [list(dict.fromkeys(column)) for column in columns]

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def handed_over(cls) -> "Plan | None":
        """The plan of the `gnn-bench` command that started this process, if one did."""
        if PLAN_VARIABLE not in os.environ:
            return None
        plan: dict[str, Any] = json.loads(Path(os.environ[PLAN_VARIABLE]).read_text())
        cells = [Cell(**cell) for cell in plan["cells"]]
        return cls(**{**plan, "cells": cells, "limits": Limits(**plan["limits"])})
