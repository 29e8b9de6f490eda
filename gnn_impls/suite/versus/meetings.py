"""Time each cell on both sides, and again in new processes wherever the two seem to differ."""

import random
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import cast

from tqdm.auto import tqdm

from gnn_impls import memory
from gnn_impls.suite.cells import Cell, Limits
from gnn_impls.suite.plan.graphs import NamedGraph, PlainGraph
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.runner.curve import Workbench
from gnn_impls.suite.runner.host import RemoteWorker
from gnn_impls.suite.runner.messages import AMPLE_MEMORY, Message, Outcome
from gnn_impls.suite.runner.steady import Interval
from gnn_impls.suite.runner.turns import Turns
from gnn_impls.suite.store.schema import FAILURES, least_time
from gnn_impls.suite.versus import evidence
from gnn_impls.suite.versus.sides import Side


@dataclass
class Change:
    """What became of one cell."""

    cell: Cell
    old: Outcome = field(default_factory=Outcome)  # of the latest meeting
    new: Outcome = field(default_factory=Outcome)
    meetings: list[Interval] = field(default_factory=list)  # NEW's time over OLD's in each
    cpu_shares: list[float] = field(default_factory=list)
    finding: str = "undecided"  # one of evidence's, or "broken" or "not compared"
    ratio: Interval | None = None

    @property
    def cpu_share(self) -> float | None:
        return fmean(self.cpu_shares) if self.cpu_shares else None


class _PlainWorkbench(Workbench):
    """For the host of another revision, which shares no class with this one."""

    def _packed(self, subject: Subject) -> Message:
        return PlainGraph.parts(cast(NamedGraph, subject))


def versus(
    plan: Plan, given: Sequence[NamedGraph], sides: list[Side]
) -> tuple[list[Change], list[str]]:
    """What became of each cell from the first side to the second, and what each side runs."""
    # A preset's short turns would only cost more meetings, each with new processes.
    plan = replace(plan, limits=replace(plan.limits, turn_seconds=Limits.turn_seconds))
    changes, dice = [Change(cell) for cell in plan.cells], random.Random(0)
    same_packages = sides[0].python == sides[1].python
    for meeting in range(1, evidence.MAX_MEETINGS + 1):
        if not (undecided := [change for change in changes if change.finding == "undecided"]):
            break
        with ExitStack() as stack:
            hosts = [stack.enter_context(side.new_host()) for side in sides]
            descriptions = list(map(Side.describe, sides, hosts))
            bar = tqdm(undecided, f"meeting {meeting}", unit="timing", file=sys.stderr)
            for _, own in groupby(bar, lambda change: change.cell.graph):
                with tempfile.TemporaryDirectory(dir=sides[0].folder.parent) as folder:
                    # Each side has its own reference, so that both do the same work before turns.
                    benches = [_PlainWorkbench(plan, given, host, Path(folder)) for host in hosts]
                    for change in own:
                        _meet(change, [bench.worker(change.cell) for bench in benches], dice)
                        _judge(change, plan, same_packages)
    return changes, descriptions


def _meet(change: Change, workers: list[RemoteWorker], dice: random.Random) -> None:
    turns, (old, new) = Turns(), workers
    try:
        for worker in dice.sample(workers, 2):
            if worker.is_ok:
                turns.join(worker, process=None)
        if old.is_ok and new.is_ok:
            turns.settle()
    finally:
        turns.dismiss()
    if old.is_ok and new.is_ok:
        times, _ = turns.results()
        change.meetings.append(times[new].over(times[old]))
    change.old, change.new = old.outcome, new.outcome


def _judge(change: Change, plan: Plan, same_packages: bool) -> None:
    old, new, cells = change.old, change.new, len(plan.cells)
    if (old.status, new.status) != ("ok", "ok"):
        change.finding = "broken" if _is_broken(change, plan, same_packages) else "not compared"
        change.ratio = None
        return
    change.cpu_shares += [each.cpu_share for each in (old, new) if each.cpu_share is not None]
    least = least_time(change.cpu_share or 1, change.cell.threads)
    change.ratio = evidence.pooled(change.meetings, cells)
    change.finding = evidence.finding(change.meetings, cells, 1 / least)


def _is_broken(change: Change, plan: Plan, same_packages: bool) -> bool:
    """Another interpreter may lack a package, and a call near a limit may fall either way."""
    old, new = change.old, change.new
    if old.status in FAILURES or new.status in FAILURES:
        return True
    if new.status == "too_slow":
        return old.status == "ok" and 2 * old.rough_seconds < plan.limits.call_seconds
    if (old.status, new.status) == ("ok", "too_large"):
        return AMPLE_MEMORY * old.tracked_bytes < memory.available_bytes(change.cell.device)
    return (old.status, new.status) == ("ok", "unavailable") and same_packages
