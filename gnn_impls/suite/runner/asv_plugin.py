"""What asv.conf.json loads into asv. asv has no hooks for these jobs, so they replace its parts.

The benchmarks' processes are told nothing of asv's command, so the two talk through a spool folder.
"""

import atexit
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import asv.commands.run
import asv.runner
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.results import Results, format_benchmark_result

from gnn_impls.suite.plan import axes
from gnn_impls.suite.runner.asv_results import (
    SPOOL,
    Entry,
    param_lists,
    spooled,
    stored_benchmarks,
    with_results,
)
from gnn_impls.suite.store.records import SUFFIX, Record, cell_key

_asv_discover = Benchmarks.discover


def setup() -> None:
    os.environ[SPOOL] = folder = tempfile.mkdtemp(prefix="gnn-asv-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    Benchmarks.discover = staticmethod(_discover)
    Benchmarks.load = staticmethod(_load)
    asv.commands.run.Results = _RecordedResults
    asv.runner.format_benchmark_result = _format


def _discover(*arguments: Any, regex: list[str] | None = None, **options: Any) -> Benchmarks:
    """Of what --bench matches, the preset's cells. A class that it names needs no preset."""
    benchmarks, dropped = _asv_discover(*arguments, regex=regex, **options), set()
    named = re.findall(r"[A-Z]\w+", " ".join(regex or ()))
    for name in benchmarks:
        if not (path := spooled(axes.tag_of(name))) or not path.exists():
            continue  # a benchmark that a user has added
        matched = set(benchmarks.benchmark_selection[name])
        tiers = json.loads(path.read_bytes())["tiers"][: None if name.split(".")[1] in named else 1]
        chosen = next(filter(None, map(matched.intersection, tiers)), ())
        benchmarks.benchmark_selection[name] = sorted(chosen)
        if not chosen:
            dropped.add(name)
    return benchmarks.filter_out(dropped)


def _load(conf: Config, regex: list[str] | None = None) -> Benchmarks:
    """asv's list would hold only this machine's devices and threads, and is not tracked."""
    entries = {entry["name"]: entry for entry in stored_benchmarks(conf.results_dir)}
    if (path := Path(Benchmarks.get_benchmark_file_path(conf.results_dir))).exists():
        listed = json.loads(path.read_bytes())
        for name in entries.keys() & listed.keys():
            entries[name] = listed[name] | {"params": entries[name]["params"]}
    return Benchmarks(conf, entries.values(), regex=regex)


def _format(results: Results, benchmark: Entry) -> tuple[str, str]:
    """Print only the values that have a result."""
    if benchmark["params"] and (combinations := with_results(results, benchmark["name"])):
        benchmark = benchmark | {"params": param_lists(combinations)}
    return format_benchmark_result(results, benchmark)


class _RecordedResults(Results):
    """Whenever asv saves its file, the cells' record is saved beside it, and never otherwise."""

    def __init__(
        self,
        params: dict[str, str],
        requirements: dict[str, str],
        commit: str,
        date: int,
        python: str,
        environment: str,
        variables: dict[str, str],
    ) -> None:
        if "torch" not in requirements:  # an existing environment, whose `python` is a path
            program = "from importlib.metadata import version; print(version('torch'))"
            torch = subprocess.check_output([python, "-c", program], text=True).strip()
            params, requirements = params | {"torch": torch}, requirements | {"torch": torch}
            environment += f"-torch{torch}"
        super().__init__(params, requirements, commit, date, python, environment, variables)
        if path := spooled("record"):
            path.unlink(missing_ok=True)

    def save(self, result_dir: str) -> None:
        super().save(result_dir)
        if (source := spooled("record")) and source.exists():
            record, path = Record.read(source), Path(result_dir, self._filename).with_suffix(SUFFIX)
            record.machine["commit"] = self.commit_hash
            if path.exists():
                record.cells = Record.read(path).cells | record.cells
            # A cell whose memory or error alone was asked for has no place in a table of times.
            timings = [name for name in self.get_all_result_keys() if name.endswith("time_call")]
            timed = {cell_key(name, each) for name in timings for each in with_results(self, name)}
            rows = record.cells.items()
            record.cells = {key: row for key, row in rows if key in timed or row["status"] != "ok"}
            record.write(path)
