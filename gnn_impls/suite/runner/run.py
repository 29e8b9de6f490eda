"""Run a plan into a folder, a workload at a time, so that finished cells are always on disk."""

import hashlib
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from gnn_impls.store import table
from gnn_impls.store.records import SUFFIX, Record, record_paths
from gnn_impls.suite.plan import graphs
from gnn_impls.suite.plan.cells import Cell, Plan
from gnn_impls.suite.plan.graphs import NamedGraph
from gnn_impls.suite.runner import machine
from gnn_impls.suite.runner.asv_environment import environment_name
from gnn_impls.suite.runner.timer import Timer


def run_plan(
    plan: Plan,
    given: list[NamedGraph],
    out: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    arguments: dict[str, Any] | None = None,
) -> Path:
    """Time every cell, and return the path of the run's record.

    `given` holds the graphs that are not built in. `arguments` is kept for `--resume`.
    """
    digest = machine.source_digest(plan.plugins)
    commit = None if plan.plugins else machine.clean_commit()
    here = machine.describe(plan.preset, plan.limits.tf32, commit and commit[0])
    settings = {
        "code": digest,
        "package versions": here["versions"],
        "machine": here["machine"],
        "limits": asdict(plan.limits),
        "cells": hashlib.sha256("".join(cell.key for cell in plan.cells).encode()).hexdigest(),
        "graphs": [named.fingerprint() for named in given],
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
        record.write(path)  # so that a run stopped in its first pass can be resumed too
        with closing(Timer(plan, Path(scratch), here, revision)) as timer:
            if record.cells:
                timer.results.load_data(str(out / "asv"))
            for rows in _passes(plan, record, given, timer):
                record.cells |= rows
                timer.save(out / "asv")
                record.write(path)  # last, since it is what marks these cells as done
    return path


def _passes(
    plan: Plan, record: Record, given: list[NamedGraph], timer: Timer
) -> Iterator[dict[str, dict[str, Any]]]:
    by_graph: dict[str, dict[Cell, list[Cell]]] = {}
    for cell in plan.cells:
        if cell.key not in record.cells:
            by_graph.setdefault(cell.graph, {}).setdefault(cell.workload, []).append(cell)
    at_hand = {named.name: named for named in given}
    total, done = len(plan.cells), len(record.cells)
    with tqdm(total=total, initial=done, unit="cell", file=sys.stderr, smoothing=0.05) as bar:
        for name, workloads in by_graph.items():
            try:
                graphs.save(at_hand.get(name) or graphs.built_in(name), timer.scratch)
                missing = None
            except ValueError as error:  # a data set that cannot be fetched
                missing = {"status": "unavailable", "reason": str(error), "family": "dataset"}
            for turn, (workload, cells) in enumerate(workloads.items()):
                bar.set_description(f"{name} {workload.model} {workload.mode}")
                if missing:
                    yield {cell.key: asdict(cell) | missing for cell in cells}
                else:
                    first = turn % len(cells)  # no back end always goes first
                    rows = timer.run_pass(cells[first:] + cells[:first])
                    yield {cell.key: rows[cell.key] for cell in cells}
                bar.update(len(cells))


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
