"""Keep samples in asv's own files, without asv's need for a git repository."""

import itertools
import sys
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.machine import Machine
from asv.results import Results
from asv.runner import fail_benchmark

from gnn_impls.store.records import replace_file
from gnn_impls.suite.cells import BENCHMARK_VERSION, PARAM_NAMES, Cell
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.runner.asv_environment import environment_name
from gnn_impls.suite.runner.messages import Outcome


class AsvResults:
    def __init__(self, plan: Plan, machine: dict[str, Any], commit: Any, staging: Path) -> None:
        self._staging = staging
        conf = Config()
        conf.results_dir = str(staging)
        one_of_each = {cell.benchmark: cell for cell in plan.cells}.values()
        self._benchmarks = Benchmarks(conf, [_benchmark(cell, plan) for cell in one_of_each])
        self._machine = Machine()
        vars(self._machine).update(
            machine=machine["machine"],
            cpu=machine["cpu"],
            num_cpu=str(machine["cores"]),
            ram=str(machine["ram_bytes"]),
            os=machine["os"],
        )
        python = "{}.{}".format(*sys.version_info)  # asv would store the interpreter's path
        params = {**vars(self._machine), "python": python}
        self._results = Results(params, {}, *commit, python, environment_name(), {})

    def load(self, folder: Path) -> None:
        self._results.load_data(str(folder))

    def add(self, outcomes: dict[Cell, Outcome]) -> None:
        """The cells of one workload."""
        benchmark = self._benchmarks[next(iter(outcomes)).benchmark]
        result, places = fail_benchmark(benchmark, errcode=0), []
        combinations = list(itertools.product(*benchmark["params"]))
        for cell, outcome in outcomes.items():
            places.append(place := combinations.index(tuple(map(repr, cell.params))))
            if outcome.status == "ok":
                result.result[place] = True  # asv puts the median here
                result.samples[place] = [float(f"{each:.5g}") for each in outcome.samples.values()]
                result.number[place] = outcome.calls_per_sample
        self._results.add_result(benchmark, result, record_samples=True, selected_idx=places)

    def save(self, folder: Path) -> None:
        """asv writes in place, so it writes to the staging folder, and whole files are moved."""
        self._machine.save(str(self._staging))
        self._benchmarks.save()
        self._results.save(str(self._staging))
        for path in self._staging.rglob("*.json"):
            replace_file(folder / path.relative_to(self._staging), path.read_bytes())


def _benchmark(cell: Cell, plan: Plan) -> dict[str, Any]:
    """The entry for the task of `cell` in asv's list of benchmarks."""
    return {
        "name": cell.benchmark,
        "code": "See bench/timings.py",
        "type": "time",
        "unit": "seconds",
        "version": BENCHMARK_VERSION,
        "param_names": list(PARAM_NAMES),
        "params": [list(map(repr, values)) for values in plan.params(cell.task)],
    }
