"""The process that starts the workers and gives them their turns.

It imports once what all of them need, and then forks them. The process that a user started cannot
do that: once it has used a thread pool or a GPU, its forks hang.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import psutil

from gnn_impls.suite.plan import subjects
from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.preload import preload
from gnn_impls.suite.runner.process import FORKS, last_words
from gnn_impls.suite.runner.turns import Contest
from gnn_impls.suite.runner.worker import Assignment, Outcome

_CELL_STARTED = None  # the message that moves the progress bar


class Conductor:
    def __init__(self, scratch: Path) -> None:
        self._log = scratch / "conductor.log"
        self._start()

    def time(
        self, assignments: list[Assignment], subject_file: Path, on_start: Callable[[], object]
    ) -> dict[str, Outcome]:
        """Time one workload, and return each back end's outcome."""
        try:
            _send((assignments, subject_file), self._process.stdin)
            while (message := pickle.load(self._process.stdout)) is _CELL_STARTED:
                on_start()
        except (EOFError, BrokenPipeError):
            self.close()
            cause = last_words(self._log) or f"exit status {self._process.returncode}"
            self._start()
            lost = Outcome("failed", f"the process that conducts the turns died: {cause}")
            return {each.cell.backend: lost for each in assignments}
        return message

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # closes its pipes, and waits for it
            pass

    def _start(self) -> None:
        variables = {
            **isolation.FORK_SAFE_VARIABLES,
            # A pool of compilers would run on while the others take their turns.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with self._log.open("wb") as log:
            self._process: Any = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | variables,
                process_group=0,  # Ctrl-C is for the driver, which then closes this
            )


# Stdout is set aside before any import can print to it.
_PROGRAM = f"""\
import os, sys
answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
from {__name__} import serve
serve(int(sys.argv[1]), os.fdopen(os.dup(0), "rb"), answers)
"""


def serve(driver: int, requests: IO[bytes], answers: IO[bytes]) -> None:
    isolation.die_with(driver)
    with suppress(EOFError):
        while True:
            assignments, subject_file = pickle.load(requests)
            if FORKS:
                preload([each.cell for each in assignments])
                gc.freeze()  # a worker's collector would otherwise copy every page that it shares
            contest = Contest(assignments, partial(subjects.load, subject_file))
            _send(contest.run(partial(_send, _CELL_STARTED, answers)), answers)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
