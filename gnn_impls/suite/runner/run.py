"""Run a plan into a folder, a workload at a time, so that finished cells are always on disk."""

import hashlib
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan import bisection, graphs, subjects
from gnn_impls.suite.plan.axes import key_of
from gnn_impls.suite.plan.plan import Plan, by_graph
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.runner import machine
from gnn_impls.suite.runner.asv_environment import environment_name
from gnn_impls.suite.runner.asv_results import AsvResults
from gnn_impls.suite.runner.host import Host
from gnn_impls.suite.runner.messages import Assignment, Outcome
from gnn_impls.suite.runner.pairing import over_fastest
from gnn_impls.suite.runner.turns import Contest
from gnn_impls.suite.store import table
from gnn_impls.suite.store.records import SUFFIX, Record, record_paths
from gnn_impls.suite.store.schema import is_starved


def run_plan(
    plan: Plan,
    given: Sequence[Subject],
    out: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    arguments: dict[str, Any] | None = None,
    host: Host | None = None,
    on_workload: Callable[[Path, Cell], None] | None = None,
) -> Path:
    """Time every cell, and return the path of the run's record.

    `given` holds the subjects that are not built-in graphs. `arguments` is kept for `--resume`.
    A caller that has yet to import torch saves time by starting the `host` before it does.
    `on_workload` gets the record's path and the last cell of each workload, once that is stored.
    """
    digest = machine.source_digest(plan.plugins)
    commit = None if plan.plugins else machine.clean_commit()
    here = machine.describe(plan.preset, plan.limits.tf32, commit and commit[0])
    settings = {
        "code": digest,
        "package versions": here["versions"],
        "machine": here["machine"],
        "limits": asdict(plan.limits),
        "cells": hashlib.sha256("".join(map(key_of, plan.cells)).encode()).hexdigest(),
        "graphs": [subject.fingerprint() for subject in given],
    }
    record = Record(here, settings | {"arguments": arguments})
    with _locked(out), tempfile.TemporaryDirectory(prefix="gnn-bench-") as scratch:
        if resume:
            record = _resumable(out, settings)
        elif not overwrite:
            _check_unused(out)
        record.settings.setdefault("revision", commit or (digest, int(time.time() * 1000)))
        revision = record.settings["revision"]
        path = out / "asv" / here["machine"] / f"{revision[0][:8]}-{environment_name()}{SUFFIX}"
        record.write(path)  # so that a run stopped in its first workload can be resumed too
        results = AsvResults(here, revision, Path(scratch, "asv"))
        if record.cells:
            results.load(out / "asv")
        with host or Host() as host:
            for facts, outcomes in _timed(plan, record, given, host, Path(scratch)):
                record.cells |= _rows(facts, outcomes)
                results.add(outcomes)
                results.save(out / "asv")
                record.write(path)  # last, since it is what marks these cells as done
                if on_workload:
                    on_workload(path, list(outcomes)[-1])
    return path


def _timed(
    plan: Plan, record: Record, given: Sequence[Subject], host: Host, scratch: Path
) -> Iterator[tuple[dict[str, Any], dict[Cell, Outcome]]]:
    """The facts of the graph and the outcomes of the cells, for each workload that is left."""
    at_hand, file = {subject.name: subject for subject in given}, scratch / "subject.pt"
    was_idle = False  # during the last workload
    with tqdm(total=0, unit="timing", file=sys.stderr, smoothing=0.02) as bar:
        for stage in _stages(plan, record):
            bar.total += len(unfinished := _unfinished(stage, record))
            for name, workloads in by_graph(unfinished).items():
                bar.set_description(name)
                try:
                    subject = at_hand.get(name) or graphs.built_in(name)
                except ValueError as error:  # a data set that cannot be fetched
                    missing = Outcome("unavailable", str(error))
                    for cells in workloads:
                        yield {"family": "dataset"}, dict.fromkeys(cells, missing)
                        bar.update(len(cells))
                    continue
                subjects.save(subject, file)
                for cells in workloads:
                    bar.set_description(f"{name} {cells[0].model} {cells[0].mode}")
                    outcomes = _contest(plan, cells, host, file, bar.update)
                    if was_idle and _is_starved(outcomes):  # the load may be a passing one
                        outcomes = _contest(plan, cells, host, file, lambda: None)
                    was_idle = not _is_starved(outcomes)
                    yield subject.facts(), {cell: outcomes[cell.backend] for cell in cells}


def _contest(
    plan: Plan, cells: list[Cell], host: Host, subject: Path, on_start: Callable[[], object]
) -> dict[str, Outcome]:
    with tempfile.TemporaryDirectory(dir=subject.parent) as shared:
        assignments = [Assignment(c, plan.limits_of(c), plan.plugins, Path(shared)) for c in cells]
        return Contest(host, assignments, subject).run(on_start)


def _is_starved(outcomes: dict[str, Outcome]) -> bool:
    shares = (outcome.cpu_share for outcome in outcomes.values())
    return any(is_starved(share) for share in shares if share is not None)


def _stages(plan: Plan, record: Record) -> Iterator[list[Cell]]:
    """The plan's cells, and then each step of bisection, which reads the results so far."""

    def ratio_of(cell: Cell) -> float:
        return record.cells[key_of(cell)].get("ratio", math.inf)

    stage, timed = plan.cells, []
    while stage:
        yield stage
        timed += stage
        stage = bisection.next_probes(timed, ratio_of)


def _unfinished(cells: list[Cell], record: Record) -> list[Cell]:
    """A workload with a failed cell is timed again whole, since its cells must take turns."""
    final = {key for key, row in record.cells.items() if row["status"] not in ("failed", "timeout")}
    workloads = {cell.workload for cell in cells if key_of(cell) not in final}
    return [cell for cell in cells if cell.workload in workloads]


def _rows(facts: dict[str, Any], outcomes: dict[Cell, Outcome]) -> dict[str, dict[str, Any]]:
    rows = {key_of(cell): asdict(cell) | facts | each.row() for cell, each in outcomes.items()}
    timed = {key_of(cell): each.samples for cell, each in outcomes.items() if each.status == "ok"}
    medians = {key: median(samples.values()) for key, samples in timed.items()}
    for key, seconds in medians.items():  # this stays for a cell with too few rounds to pair
        rows[key]["ratio"] = seconds / min(medians.values())
    for key, ratio in over_fastest(timed).items():
        rows[key] |= {"ratio": ratio.value, "ratio_low": ratio.low, "ratio_high": ratio.high}
    return rows


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise ValueError(f"another run is writing to {out}: wait, or pick another --out") from None
    except OSError as error:
        raise OSError(f"could not write to {out}: {error.strerror}") from error
    with lock:
        yield


def _check_unused(out: Path) -> None:
    if record_paths(out) or any((out / f).exists() for f in ("results.csv", "report.md")):
        raise ValueError(
            f"{out} already holds a run. Pick another --out, or pass --overwrite to replace it "
            "(gnn-bench run --resume goes on with an unfinished one)"
        )


def _resumable(out: Path, settings: dict[str, Any]) -> Record:
    path = table.latest_runs(out)[-1]
    record = Record.read(path)
    if record.cells:
        table.load([path])  # refuses a damaged file before anything is written
    if changed := [name for name in settings if record.settings.get(name) != settings[name]]:
        raise ValueError(
            f"cannot resume {out}: that run had other {' and '.join(changed)}, and its results "
            "would not be comparable. Start a new run with another --out"
        )
    return record
