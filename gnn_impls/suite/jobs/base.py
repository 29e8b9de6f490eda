"""What the runner asks of a job, and the rough timings that all jobs steer by."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gnn_impls import memory
from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.equivalence.errors import Check

MOST_TRIALS, TRIAL_SECONDS = 10, 0.15  # for choosing among a contender's options


class Job:
    """`prepare` once, then `check`, `call` many times, and `check` again.

    `shared` is a folder for what the cells of one workload need to compute only once.
    """

    def __init__(self, cell: Cell, graph: Graph, shared: Path | None = None) -> None:
        torch.manual_seed(0)
        self.cell, self.device = cell, torch.device(cell.device)
        self.dtype: torch.dtype = getattr(torch, cell.dtype)
        self.graph = graph.to(self.device)
        self.contender, self.shared = contenders.of(cell), shared
        self.training = cell.mode == "training"
        self.facts: dict[str, Any] = {}  # for the cell's record

    @classmethod
    def serves(cls, model: str) -> bool:
        return True

    def prepare(self) -> None:
        raise NotImplementedError

    def check(self) -> Check:
        raise NotImplementedError

    def call(self) -> object:
        raise NotImplementedError

    def timed_call(self) -> object:
        result = self.call()
        self.synchronise()
        return result

    def peak_bytes(self) -> int:
        """What a call allocates at most. Ask after the first, which may build what it keeps."""
        if self.contender.group == "plugin" and self.device.type == "cpu":
            return memory.foreign_peak(self.call)
        return memory.allocated_by(self.call, self.device).peak

    def synchronise(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize()

    def seconds(self, action: Callable[[], object]) -> float:
        """One rough timing, to steer by. Reported times of a call come from asv."""
        self.synchronise()
        start = time.perf_counter()
        action()
        self.synchronise()
        return time.perf_counter() - start

    def keep_fastest(self, options: dict[str, Any], use: Callable[[Any], None]) -> None:
        """Try a peer's `options` in turns through `use`, and stay with the fastest."""
        times, deadline = dict.fromkeys(options, math.inf), time.perf_counter() + TRIAL_SECONDS
        for round_ in range(MOST_TRIALS if len(options) > 1 else 0):
            if round_ > 1 and time.perf_counter() > deadline:  # the first round is cold
                break
            for name, option in options.items():
                use(option)
                times[name] = min(times[name], self.seconds(self.call))
        fastest = min(times, key=times.__getitem__)
        self.note_choice(fastest)
        use(options[fastest])

    def note_choice(self, name: str) -> None:
        if name != self.contender.name:
            self.facts["chosen"] = name

    def random(self, *shape: int) -> Tensor:
        """Uniform with variance 1, which is several times as quick to draw as normal."""
        return torch.empty(shape).uniform_(-(3**0.5), 3**0.5).to(self.device, self.dtype)
