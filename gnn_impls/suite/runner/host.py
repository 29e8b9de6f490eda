"""The driver's end of a host, which is the process that starts workers and relays their steps.

A host imports once what all workers need, and then forks them. The process that a user started
cannot do that: once it has used a thread pool or a GPU, its forks hang. Nothing here imports
torch, so a command can start its host first and the two import side by side.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any, Self, cast

import psutil

from gnn_impls import container
from gnn_impls.suite.runner.messages import Assignment, Message, Outcome

# Asking CUDA's runtime for devices spoils a later fork.
FORK_SAFE_VARIABLES = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
# With these, OpenMP would tie every worker to one core. A worker places its threads itself.
_BINDINGS = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
SERVER = "gnn_impls.suite.runner.server"

# Stdout is set aside before any import can print to it.
_PROGRAM = f"""\
import os, sys
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
from {SERVER} import serve
serve(int(sys.argv[1]), os.fdopen(os.dup(0)), answers)
"""


class HostDied(Exception):
    """Its argument is the cause."""


class Host:
    """It runs the `gnn_impls` that `python` finds on `path`, by default this one."""

    _process: subprocess.Popen[str]
    _log: IO[bytes]
    _cause_of_death: str  # empty while it runs

    def __init__(self, python: str = sys.executable, path: Sequence[str] = sys.path) -> None:
        self._python, self._path = python, os.pathsep.join(map(os.path.abspath, path))
        self._numbers = itertools.count()
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def new_number(self) -> int:
        """The name of a worker that is about to start. A host that has died starts again first."""
        if self._cause_of_death:
            self._start()
        return next(self._numbers)

    def tell(self, request: Message) -> None:
        if not self._cause_of_death:
            with suppress(OSError):  # it has died, which the next answer shows
                print(json.dumps(request, default=str), file=self._process.stdin, flush=True)

    def ask(self, request: Message) -> Message:
        self.tell(request)
        if not self._cause_of_death and (line := cast(IO[str], self._process.stdout).readline()):
            return json.loads(line)
        self.close()
        raise HostDied(self._cause_of_death)

    def close(self) -> None:
        if self._cause_of_death:
            return
        with suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # closes its pipes, and waits for it
            pass
        with self._log:
            self._log.seek(0)
            said = last_words(self._log.read())
        self._cause_of_death = said or f"exit status {self._process.wait()}"

    def _start(self) -> None:
        variables = {
            **{name: value for name, value in os.environ.items() if name not in _BINDINGS},
            **FORK_SAFE_VARIABLES,
            # A pool of compilers would run on while the others take their turns.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "PYTHONPATH": self._path,
        }
        self._log, self._cause_of_death = tempfile.TemporaryFile(), ""  # noqa: SIM115
        self._process = subprocess.Popen(
            [self._python, "-P", "-c", _PROGRAM, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=variables,
            process_group=0,  # Ctrl-C is for the driver, which then closes this
        )
        if sys.platform == "linux":
            os.sched_setaffinity(self._process.pid, container.allowed_cores())


class RemoteWorker:
    """The driver's handle on one cell, which runs on the subject in that file."""

    def __init__(self, host: Host, assignment: Assignment, subject: Path) -> None:
        self._host, self._subject, self._number = host, subject, -1
        self.assignment, self.workload = assignment, assignment.cell.workload
        self.outcome = Outcome()

    @property
    def is_ok(self) -> bool:
        return self.outcome.status == "ok"

    def start(self, **changes: Any) -> bool:
        """Get the cell ready, from scratch, with these changes to its assignment."""
        self.assignment, self._number = replace(self.assignment, **changes), self._host.new_number()
        return self.do("get_ready", assignment=asdict(self.assignment), subject=self._subject)

    def do(self, step: str, **arguments: object) -> bool:
        """Run a method of `Worker` there. Returns whether the cell is still ok, and so alive."""
        try:
            answer = self._host.ask({"step": step, "worker": self._number, **arguments})
            self.outcome = Outcome.read(answer)
        except HostDied as cause:
            self.outcome = Outcome("failed", f"the process that starts the workers died: {cause}")
        return self.is_ok

    def close(self) -> None:
        """It waits for no answer, since after Ctrl-C the host may be in the middle of a step."""
        self._host.tell({"step": "close", "worker": self._number})


def last_words(log: bytes) -> str:
    return log.decode(errors="replace").strip().rpartition("\n")[2]
