"""asv's own files: write a run into them without a git repository, and list what they hold."""

import itertools
import math
import os
import sys
from ast import literal_eval
from collections import defaultdict
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.machine import Machine
from asv.results import Results, iter_results
from asv.runner import BenchmarkResult

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan import axes
from gnn_impls.suite.runner.asv_environment import environment_name, requirements
from gnn_impls.suite.runner.messages import Outcome
from gnn_impls.suite.store.records import replace_file
from gnn_impls.suite.store.schema import FAILURES, FIRST_PARAM_NAMES

SPOOL = "GNN_IMPLS_SPOOL"  # the variable that names the folder of `spooled` files

Combination = tuple[str, ...]  # as asv has it: the repr of each parameter's value
Entry = dict[str, Any]  # in asv's list of benchmarks


class AsvResults:
    def __init__(self, machine: dict[str, Any], commit: tuple[str, int], staging: Path) -> None:
        self._staging, self._machine = staging, Machine()
        vars(self._machine).update(
            machine=machine["machine"],
            cpu=machine["cpu"],
            num_cpu=str(machine["cores"]),
            ram=str(machine["ram_bytes"]),
            os=machine["os"],
        )
        python = "{}.{}".format(*sys.version_info)  # asv would store the interpreter's path
        params = {**vars(self._machine), "python": python, **requirements()}
        self._results = Results(params, requirements(), *commit, python, environment_name(), {})

    def load(self, folder: Path) -> None:
        self._results.load_data(str(folder))

    def add(self, outcomes: dict[Cell, Outcome]) -> None:
        by_tag: dict[str, dict[Combination, Outcome]] = defaultdict(dict)
        for cell, outcome in outcomes.items():
            for slot in axes.slots(cell):
                by_tag[slot.tag][tuple(map(repr, slot.params))] = outcome
        for tag, measure in itertools.product(by_tag, axes.UNITS):
            self._add(axes.benchmark_name(tag, measure), by_tag[tag])

    def save(self, folder: Path) -> None:
        """asv writes in place, so it writes to the staging folder, and whole files are moved."""
        conf, results = Config(), self._results
        conf.results_dir = str(self._staging)
        entries = [_entry(n, results.get_result_params(n)) for n in results.get_all_result_keys()]
        Benchmarks(conf, entries).save()
        self._machine.save(conf.results_dir)
        results.save(conf.results_dir)
        for path in self._staging.rglob("*.json"):
            replace_file(folder / path.relative_to(self._staging), path.read_bytes())

    def _add(self, name: str, outcomes: dict[Combination, Outcome]) -> None:
        """The parameters grow to hold these. In asv, None is a failure and NaN a skip."""
        known: list[Combination] = []
        if name in self._results.get_all_result_keys():
            known += itertools.product(*self._results.get_result_params(name))
        params = param_lists([*known, *outcomes])
        combinations, kept = list(itertools.product(*params)), set(known) - set(outcomes)
        values = [_stored(name, outcomes.get(combination)) for combination in combinations]
        result = BenchmarkResult(*zip(*values, strict=True), errcode=0, stderr="", profile=None)
        new = {place for place, combination in enumerate(combinations) if combination not in kept}
        entry = _entry(name, params)
        self._results.add_result(entry, result, record_samples=True, selected_idx=new)


def _stored(name: str, outcome: Outcome | None) -> tuple[Any, list[float] | None, int | None]:
    """A result, its samples, and the calls in each."""
    if outcome is None or outcome.status != "ok":
        return None if outcome and outcome.status in FAILURES else math.nan, None, None
    if name.endswith("time_call"):  # asv puts the median in place of True
        samples = [float(f"{each:.5g}") for each in outcome.samples.values()]
        return True, samples, outcome.calls_per_sample
    return outcome.tracked_bytes if name.endswith("memory") else outcome.error, None, None


def param_lists(combinations: list[Combination]) -> list[list[str]]:
    values = {text: literal_eval(text) for text in set(itertools.chain(*combinations))}
    parsed = (tuple(values[text] for text in combination) for combination in combinations)
    return [list(map(repr, column)) for column in axes.param_values(parsed)]


def with_results(results: Results, name: str) -> list[Combination]:
    """The combinations of a benchmark that were not skipped."""
    params = results.get_result_params(name)
    values = zip(itertools.product(*params), results.get_result_value(name, params), strict=True)
    return [combination for combination, value in values if value is None or not math.isnan(value)]


def stored_benchmarks(folder: str) -> list[Entry]:
    """Each benchmark that any run in `folder` holds, with every value that one of them has."""
    found: dict[str, list[Combination]] = defaultdict(list)
    for results in sorted(iter_results(folder), key=lambda each: each.date or 0, reverse=True):
        for name in results.get_all_result_keys():
            found[name] += with_results(results, name)
    return [_entry(name, param_lists(each)) for name, each in found.items() if each]


def _entry(name: str, params: list[list[str]]) -> Entry:
    module, *_, measure = name.split(".")
    names = axes.param_names(axes.tag_of(name)) if module == axes.MODULE else FIRST_PARAM_NAMES
    return {
        "name": name,
        "code": f"See bench/{axes.MODULE}.py",
        "type": measure.partition("_")[0],
        "unit": axes.UNITS.get(measure, "unit"),
        "version": axes.VERSION,
        "param_names": list(names),
        "params": params,
    }


def spooled(name: str) -> Path | None:
    """A file through which our plugin in asv and the benchmarks' processes talk, under plain asv.

    "record" holds the cells that were timed on this commit. A class's tag holds its `params`, and
    in `tiers` the places of the preset's cells, then of others.
    """
    return Path(os.environ[SPOOL], name) if SPOOL in os.environ else None
