"""What runs inside a host: it starts processes, and passes each of the driver's steps on to one."""

import gc
import json
import multiprocessing
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

import psutil
import torch
import torch.utils.serialization.config  # which each process's first `torch.load` would import

from gnn_impls.backends import registry
from gnn_impls.suite import contenders
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.plan import subjects
from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.host import last_words
from gnn_impls.suite.runner.messages import LOST, PROTOCOL, Assignment, Message, Outcome
from gnn_impls.suite.runner.worker import Worker, failure

FORKS = sys.platform == "linux"
_CONTEXT: Any = multiprocessing.get_context("fork" if FORKS else "spawn")


def serve(driver: int, requests: IO[str], answers: IO[str]) -> None:
    isolation.die_with(driver)
    processes: list[WorkerProcess] = []
    for line in requests:
        if answer := _answer(json.loads(line), processes):
            print(json.dumps(answer), file=answers, flush=True)
        processes = [process for process in processes if process.cells]


def _answer(request: Message, processes: list["WorkerProcess"]) -> Message | None:
    step, number = request.pop("step"), request.pop("worker", None)
    if step == "describe":
        versions = {"Python": platform.python_version(), "torch": torch.__version__}
        return {"protocol": PROTOCOL, "versions": versions}
    if step == "get_ready":
        assignment = Assignment.read(request["assignment"])
        named = (each for each in processes if each.name and each.name == assignment.process)
        if not (process := next(named, None)):
            processes.append(process := WorkerProcess(assignment))
        return asdict(process.start(number, assignment, Path(request["subject"])))
    process = next((each for each in processes if number in each.cells), None)
    outcome = process.do(number, step, request) if process else Outcome(LOST)
    return None if step == "close" else asdict(outcome)


class WorkerProcess:
    """A process with one method's cells. It stands still between steps, and may die in any."""

    def __init__(self, first: Assignment) -> None:
        self.name = first.process
        self.cells: dict[int, tuple[Assignment, Outcome]] = {}  # by the driver's number
        if FORKS:
            preload([first.cell])
            gc.freeze()  # the fork's collector would otherwise copy every page that it shares
        descriptor, self._log = tempfile.mkstemp(".log", dir=first.shared)
        os.close(descriptor)
        self._pipe, far_end = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_work, args=(far_end, self._log, os.getpid()))
        self._process.start()
        far_end.close()
        self._controls = psutil.Process(self._process.pid)

    def start(self, number: int, assignment: Assignment, subject: Path) -> Outcome:
        self.cells[number] = assignment, Outcome()
        load = partial(subjects.load, subject)
        return self.do(number, "get_ready", {"assignment": assignment, "load_subject": load})

    def do(self, number: int, step: str, arguments: Message) -> Outcome:
        """Run a method of that cell's `Worker`. The process ends with its last cell."""
        assignment, outcome = self.cells.pop(number)
        if step != "close" or self.cells:
            outcome = self._ask((number, step, arguments), assignment, outcome)
        if outcome.status == "ok" and step != "close":
            self.cells[number] = assignment, outcome
        if not self.cells:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        return outcome

    def _ask(self, request: object, assignment: Assignment, so_far: Outcome) -> Outcome:
        timeout = assignment.limits.step_seconds
        try:
            self._pipe.send(request)
            self._controls.resume()
            if self._pipe.poll(timeout):
                outcome = self._pipe.recv()
                # Idle threads spin for a while, and would take cores from the next in turn.
                self._controls.suspend()
                return outcome
            status, reason = "timeout", f"no result after {timeout:g} s (--timeout raises that)"
        except (EOFError, OSError, psutil.NoSuchProcess):
            self._process.join(timeout)
            status, reason = self._cause_of_death(assignment.cell)
        self.cells.clear()  # the driver starts the others again when it finds them lost
        return replace(so_far, status=status, reason=reason)

    def _cause_of_death(self, cell: Cell) -> tuple[str, str]:
        code = self._process.exitcode
        if code is not None and code < 0:
            reason = f"its process died of {signal.Signals(-code).name}"
            if reason.endswith("SIGKILL"):
                reason += ", which is how the system ends one that takes too much memory"
            return "failed", reason
        return failure(last_words(Path(self._log).read_bytes()) or f"exit status {code}", cell)


def _work(pipe: Connection, log: str, parent: int) -> None:
    isolation.die_with(parent)
    with open(log, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    workers: dict[int, Worker] = {}
    with suppress(EOFError):
        while True:
            number, step, arguments = pipe.recv()
            if step == "get_ready":
                workers[number] = Worker(arguments.pop("assignment"))
            outcome = getattr(workers[number], step)(**arguments)
            if outcome.status != "ok" or step == "close":
                workers.pop(number).close()
            pipe.send(outcome)


def preload(cells: Iterable[Cell]) -> None:
    """Load, before processes are forked, what each of them would otherwise load anew.

    Nothing here may compute: a process that has started threads or a GPU cannot be forked.
    """
    for cell in cells:
        if cell.task != "model" and cell.model in MODELS:
            _load_models()
        name = "fused_cpu" if cell.backend in ("auto", "floor") else cell.backend
        if cell.device == "cpu" and name in registry.BUILT_IN:
            _load_backend(name)


@cache
def _load_models() -> None:
    """PyG generates code for each class of layer when it builds the first."""
    for operator in map(find_operator, MODELS):
        operator.twin(operator.build(1, 1), prepared=True)


@cache
def _load_backend(name: str) -> None:
    if contenders.find(name).applies("layer", "cpu"):
        registry.why_unavailable(name, torch.device("cpu"))  # imports what it runs on
