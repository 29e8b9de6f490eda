"""A worker in a process of its own, which stands still between its steps and may die in any."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.host import last_words
from gnn_impls.suite.runner.messages import Assignment, Message, Outcome
from gnn_impls.suite.runner.worker import Worker, failure

FORKS = sys.platform == "linux"
_CONTEXT: Any = multiprocessing.get_context("fork" if FORKS else "spawn")


class WorkerProcess:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment, self.outcome = assignment, Outcome()
        descriptor, log = tempfile.mkstemp(".log", dir=assignment.shared)
        os.close(descriptor)
        self._log = Path(log)
        self._pipe, far_end = _CONTEXT.Pipe()
        arguments = (assignment, far_end, self._log, os.getpid())
        self._process = _CONTEXT.Process(target=_serve, args=arguments)
        self._process.start()
        far_end.close()
        self._controls = psutil.Process(self._process.pid)

    def do(self, step: Callable[..., Outcome], arguments: Message) -> bool:
        """Run a method of `Worker` there. Returns whether the cell is ok, or else closes it."""
        timeout = self.assignment.limits.step_seconds
        try:
            self._pipe.send((step, arguments))
            self._controls.resume()
            if self._pipe.poll(timeout):
                self.outcome = self._pipe.recv()
                # Idle threads spin for a while, and would take cores from the next in turn.
                self._controls.suspend()
            else:
                self.outcome.status = "timeout"
                self.outcome.reason = f"no result after {timeout:g} s (--timeout raises that)"
        except (EOFError, OSError, psutil.NoSuchProcess):
            self._process.join(timeout)
            self.outcome.status, self.outcome.reason = self._cause_of_death()
        if self.outcome.status != "ok":
            self.close()
        return self.outcome.status == "ok"

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _cause_of_death(self) -> tuple[str, str]:
        code = self._process.exitcode
        if code is not None and code < 0:
            reason = f"its process died of {signal.Signals(-code).name}"
            if reason.endswith("SIGKILL"):
                reason += ", which is how the system ends one that takes too much memory"
            return "failed", reason
        said = last_words(self._log.read_bytes())
        return failure(said or f"exit status {code}", self.assignment.cell)


def _serve(assignment: Assignment, pipe: Connection, log: Path, parent: int) -> None:
    isolation.die_with(parent)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    worker = Worker(assignment)
    with suppress(EOFError):
        while True:
            step, arguments = pipe.recv()
            pipe.send(step(worker, **arguments))
