"""What cells are timed on: a graph, or a user's model with its inputs."""

from pathlib import Path
from typing import Any, Protocol

import torch

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.jobs import Job
from gnn_impls.suite.plan.graphs import PlainGraph
from gnn_impls.suite.plan.predict import Prediction


class Subject(Protocol):
    @property
    def name(self) -> str:
        """The `graph` of its cells."""

    def facts(self) -> dict[str, Any]:
        """The columns that describe it."""

    def fingerprint(self) -> str:
        """Changes with anything that would change a time."""

    def refusal(self, cell: Cell) -> str | None:
        """Why `cell` cannot run on it, or None."""

    def predict(self, cell: Cell) -> Prediction | None:
        """None means unknown."""

    def new_job(self, cell: Cell, shared: Path | None) -> Job:
        """`shared` is a folder that all cells of the workload get."""


def save(subject: Subject | dict[str, Any], path: Path) -> None:
    """Hand `subject` to the workers. A dict is a `PlainGraph`'s parts."""
    try:
        torch.save(subject, path)
    except RuntimeError as error:  # how torch reports a failed write
        raise OSError(
            f"could not write the graph to {path.parent}. If that disk is full, point TMPDIR at "
            "another"
        ) from error


def load(path: Path) -> Subject:
    # Written by the driver into its own private folder; never a user's file.
    saved = torch.load(path, weights_only=False)
    return PlainGraph.of(saved) if isinstance(saved, dict) else saved
