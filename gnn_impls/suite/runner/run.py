"""Run a plan into a folder, a curve at a time, so that finished curves are always on disk."""

import hashlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan.axes import key_of
from gnn_impls.suite.plan.plan import Plan, curves
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.runner import machine
from gnn_impls.suite.runner.asv_environment import environment_name
from gnn_impls.suite.runner.asv_results import AsvResults
from gnn_impls.suite.runner.curve import Curve, Finished, Workbench
from gnn_impls.suite.runner.host import Host
from gnn_impls.suite.store import table
from gnn_impls.suite.store.records import SUFFIX, Record, record_paths

_BAR = "{l_bar}{bar}| {n:.0f}/{total} [{elapsed}]"


def run_plan(
    plan: Plan,
    given: Sequence[Subject],
    out: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    arguments: dict[str, Any] | None = None,
    host: Host | None = None,
    on_start: Callable[[list[Cell]], None] | None = None,
    on_first_graph: Callable[[Path], None] | None = None,
) -> Path:
    """Time every cell, and return the path of the run's record.

    `given` holds the subjects that are not built-in graphs. `arguments` is kept for `--resume`.
    A caller that has yet to import torch saves time by starting the `host` before it does.
    `on_start` gets the cells that are left to time. If there are several graphs, `on_first_graph`
    gets the record's path once the first is stored.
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
    record = Record(here | {"unfinished": True}, settings | {"arguments": arguments})
    with _locked(out), tempfile.TemporaryDirectory(prefix="gnn-bench-") as scratch:
        if resume:
            record = _resumable(out, settings)
        elif not overwrite:
            _check_unused(out)
        record.settings.setdefault("revision", commit or (digest, int(time.time() * 1000)))
        revision = record.settings["revision"]
        path = out / "asv" / here["machine"] / f"{revision[0][:8]}-{environment_name()}{SUFFIX}"
        record.write(path)  # so that a run stopped in its first curve can be resumed too
        results = AsvResults(here, revision, Path(scratch, "asv"))
        if record.cells:
            results.load(out / "asv")
        left = [cells for cells in curves(plan.cells) if not _is_finished(cells, record)]
        if on_start:
            on_start([cell for cells in left for cell in cells])
        if record.cells or len({cell.graph for cell in plan.cells}) == 1:
            on_first_graph = None
        with host or Host() as host:
            for finished in _timed(plan, left, given, host, scratch, bool(on_first_graph)):
                rows = {key_of(cell): each.row for cell, each in finished.items()}
                # An earlier try at this curve may have looked for a crossover elsewhere.
                curve = next(iter(rows.values()))["curve"]
                others = {key: row for key, row in record.cells.items() if row["curve"] != curve}
                record.cells = others | rows
                results.add({cell: each.outcome for cell, each in finished.items()})
                results.save(out / "asv")
                record.write(path)  # last, since it is what marks these cells as done
                if on_first_graph:
                    on_first_graph(path)
                    on_first_graph = None
        record.machine.pop("unfinished", None)
        record.write(path)
    return path


def _timed(
    plan: Plan,
    left: list[list[Cell]],
    given: Sequence[Subject],
    host: Host,
    scratch: str,
    early: bool,
) -> Iterator[dict[Cell, Finished]]:
    with tqdm(total=sum(map(len, left)), file=sys.stderr, bar_format=_BAR, miniters=0) as bar:
        for cells in left:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                curve = Curve(cells, Workbench(plan, given, host, Path(folder)), bar)
                yield from curve.timed(answers_early=early and cells is left[0])


def _is_finished(cells: list[Cell], record: Record) -> bool:
    """A curve with a failed cell or no data is timed again whole, since its cells take turns."""
    rows = [record.cells.get(key_of(cell)) for cell in cells]
    return all(
        row and row["status"] not in ("failed", "timeout") and not _lacks_data(row) for row in rows
    )


def _lacks_data(row: dict[str, Any]) -> bool:
    return row.get("family") == "dataset" and "nodes" not in row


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
