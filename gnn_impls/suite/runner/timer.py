"""Have asv time cells, each in a process of its own, on the code that is installed."""

import itertools
import os
import signal
import sys
import time
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asv import runner, util
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.environment import ExistingEnvironment
from asv.machine import Machine
from asv.results import Results

from gnn_impls.store.records import Record, replace_file
from gnn_impls.suite.plan.cells import PLAN_VARIABLE, Cell, Plan
from gnn_impls.suite.runner import isolation, worker
from gnn_impls.suite.runner.asv_environment import environment_name

# A cell gets no further round once its samples add up to the first, or its process took the second.
ENOUGH_SECONDS, QUICK_PROCESS_SECONDS = 0.9, 8


class Timer:
    """asv's own runner and result format, without its need for a git repository."""

    def __init__(self, plan: Plan, scratch: Path, machine: dict[str, Any], commit: Any) -> None:
        self.plan, self.scratch = plan, scratch
        replace(plan, scratch=str(scratch)).write(scratch / "plan.json")
        conf = Config()
        conf.benchmark_dir = str(Path(__file__).parents[1] / "benchmarks")
        conf.env_dir = conf.results_dir = str(scratch / "asv")
        conf.branches = []
        variables = {
            PLAN_VARIABLE: str(scratch / "plan.json"),
            isolation.DRIVER_VARIABLE: str(os.getpid()),
            # asv drops PYTHONPATH, and workers must import the code that this process does.
            "ASV_PYTHONPATH": _leading_import_path(),
        }
        tagged = {("nobuild", name): value for name, value in variables.items()}
        self.environment = ExistingEnvironment(conf, sys.executable, {}, tagged)
        try:
            with redirect_stdout(sys.stderr):
                self.benchmarks = Benchmarks.discover(conf, None, [self.environment], [None])
        except util.UserError as error:
            raise OSError(f"asv could not load the benchmarks: {error}") from error
        self.machine = Machine()
        vars(self.machine).update(
            machine=machine["machine"],
            cpu=machine["cpu"],
            num_cpu=str(machine["cores"]),
            ram=str(machine["ram_bytes"]),
            os=machine["os"],
        )
        python = "{}.{}".format(*sys.version_info)  # asv would store the interpreter's path
        params = {**vars(self.machine), "python": python}
        self.results = Results(params, {}, *commit, python, environment_name(), {})
        self.spawner: Any = None

    def run_pass(self, cells: list[Cell]) -> dict[str, dict[str, Any]]:
        """Time the cells of one workload, and return their records.

        They take turns in rounds of alternating order, so that drift falls on all alike.
        """
        notes = self.scratch / worker.WORKER_RECORD
        Record({}).write(notes)
        timed: dict[Cell, Any] = {}
        broken: dict[str, dict[str, str]] = {}
        waiting = cells
        for _ in range(self.benchmarks[cells[0].benchmark]["rounds"]):
            again = []
            for cell in waiting:
                start = time.monotonic()
                result, index = self._run(cell)
                is_quick = time.monotonic() - start < QUICK_PROCESS_SECONDS
                samples = result.samples[index]
                if result.errcode:
                    broken[cell.key] = _cause(result, cell, self.plan)
                elif samples and cell in timed:
                    samples += timed[cell].samples[index]
                timed[cell] = result
                if samples and is_quick and sum(samples) * result.number[index] < ENOUGH_SECONDS:
                    again.append(cell)
            waiting = again[::-1]
        for cell, result in timed.items():
            benchmark = self.benchmarks[cell.benchmark]
            self.results.add_result(benchmark, result, selected_idx=[self._index(cell)])
        rows = Record.read(notes).cells
        return {c.key: asdict(c) | rows.get(c.key, {}) | broken.get(c.key, {}) for c in cells}

    def save(self, asv_folder: Path) -> None:
        """asv writes in place, so it writes to the scratch folder, and whole files are moved."""
        staging = self.scratch / "asv"
        self.machine.save(str(staging))
        self.benchmarks.save()
        self.results.save(str(staging))
        for path in staging.rglob("*.json"):
            replace_file(asv_folder / path.relative_to(staging), path.read_bytes())

    def close(self) -> None:
        if self.spawner is not None:
            self.spawner.interrupt()  # keeps asv from printing the server's output
            self.spawner.close()
            self.spawner = None

    def _index(self, cell: Cell) -> int:
        combinations = itertools.product(*self.benchmarks[cell.benchmark]["params"])
        return list(combinations).index(tuple(map(repr, cell.params)))

    def _run(self, cell: Cell) -> tuple[Any, int]:
        if self.spawner is None:
            method = "forkserver" if sys.platform == "linux" else "spawn"
            folder = self.benchmarks.benchmark_dir
            self.spawner = runner.get_spawner(self.environment, folder, method)
            self.spawner.preimport()
        timeout, index = self.plan.limits.timeout_for(cell.backend), self._index(cell)
        benchmark = {**self.benchmarks[cell.benchmark], "timeout": timeout}
        try:
            return runner.run_benchmark(benchmark, self.spawner, False, [index]), index
        except (util.UserError, OSError, RuntimeError) as error:
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            self.close()  # the next cell gets a new server
            return runner.fail_benchmark(benchmark, f"asv's server died: {error}"), index


def _leading_import_path() -> str:
    """Only what precedes the standard library, since asv puts all that it is given in front."""
    library = os.path.dirname(os.__file__)
    leading = itertools.takewhile(lambda entry: entry != library, sys.path)
    return os.pathsep.join(map(os.path.abspath, leading))


def _cause(result: Any, cell: Cell, plan: Plan) -> dict[str, str]:
    """Why a cell's process ended before it gave a result."""
    if result.errcode == util.TIMEOUT_RETCODE:
        seconds = plan.limits.timeout_for(cell.backend)
        status, reason = "timeout", f"no result after {seconds:g} s (--timeout raises that)"
    elif -signal.NSIG < result.errcode < 0:
        status, reason = "failed", f"its process died of {signal.Signals(-result.errcode).name}"
        if reason.endswith("SIGKILL"):
            reason += ", which is how the system ends one that takes too much memory"
    else:
        lines = map(str.strip, result.stderr.splitlines())
        said = [line for line in lines if line and not line.startswith("For param")]
        status, reason = worker.failure((said or [f"exit status {result.errcode}"])[-1], cell)
    return {"status": status, "reason": reason}
