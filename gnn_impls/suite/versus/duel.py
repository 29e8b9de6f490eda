"""Time each cell on both sides, and again in new processes wherever the two seem to differ."""

import itertools
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from tqdm.auto import tqdm

from gnn_impls import memory
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan import graphs, subjects
from gnn_impls.suite.plan.graphs import NamedGraph, PlainGraph
from gnn_impls.suite.plan.plan import Plan, by_graph
from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.host import Host, RemoteWorker
from gnn_impls.suite.runner.messages import AMPLE_MEMORY, Assignment, Outcome
from gnn_impls.suite.runner.pairing import LOOKS, Ratio, paired_ratio
from gnn_impls.suite.store.schema import FAILURES, TIE_MARGIN, least_time
from gnn_impls.suite.versus import evidence
from gnn_impls.suite.versus.sides import Side

# A meeting goes on to the next look while its interval is wide, and that would end within this.
MEETING_SECONDS = 1.0
MIN_ROUNDS = 16


@dataclass
class Change:
    """What became of one cell."""

    cell: Cell
    old: Outcome = field(default_factory=Outcome)  # of the latest meeting
    new: Outcome = field(default_factory=Outcome)
    meetings: list[Ratio] = field(default_factory=list)
    cpu_shares: list[float] = field(default_factory=list)
    finding: str = "undecided"  # one of evidence's, or "broken" or "not compared"
    ratio: Ratio | None = None

    @property
    def cpu_share(self) -> float | None:
        return fmean(self.cpu_shares) if self.cpu_shares else None


class Duel:
    def __init__(
        self, plan: Plan, given: Sequence[NamedGraph], old: Side, new: Side, scratch: Path
    ) -> None:
        self._plan, self._sides, self._scratch = plan, (old, new), scratch
        self._given = {named.name: named for named in given}
        self._subject, self._dice = scratch / "subject.pt", random.Random(0)
        self.changes = {cell: Change(cell) for cell in plan.cells}
        self.descriptions: list[str] = []  # of the two sides

    def run(self) -> None:
        for meeting in range(1, evidence.MAX_MEETINGS + 1):
            cells = [cell for cell, each in self.changes.items() if each.finding == "undecided"]
            if not cells:
                return
            with ExitStack() as stack:
                hosts = [stack.enter_context(side.new_host()) for side in self._sides]
                self.descriptions = list(map(Side.describe, self._sides, hosts))
                bar = tqdm(
                    desc=f"meeting {meeting}", total=len(cells), unit="timing", file=sys.stderr
                )
                stack.enter_context(bar)
                for cell, old, new in self._meetings(cells, hosts):
                    self._judge(self.changes[cell], old, new)
                    bar.update()

    def _meetings(
        self, cells: list[Cell], hosts: list[Host]
    ) -> Iterator[tuple[Cell, Outcome, Outcome]]:
        for name, workloads in by_graph(cells).items():
            try:
                named = self._given.get(name) or graphs.built_in(name)
            except ValueError as error:  # a data set that cannot be fetched
                missing = Outcome("unavailable", str(error))
                yield from ((cell, missing, missing) for cell in itertools.chain(*workloads))
                continue
            subjects.save(PlainGraph.parts(named), self._subject)
            for workload in workloads:
                with tempfile.TemporaryDirectory(dir=self._scratch) as shared:
                    for cell in workload:
                        yield cell, *self._meet(cell, hosts, Path(shared))

    def _meet(self, cell: Cell, hosts: list[Host], shared: Path) -> tuple[Outcome, Outcome]:
        workers: dict[int, RemoteWorker] = {}
        with ExitStack() as stack:
            for side in self._dice.sample([0, 1], 2):
                # Each side has its own reference, so that both do the same work before their turns.
                (own := shared / str(side)).mkdir(exist_ok=True)
                assignment = Assignment(cell, self._plan.limits_of(cell), self._plan.plugins, own)
                worker = hosts[side].new_worker(assignment, self._subject)
                workers[side] = stack.enter_context(closing(worker))
            old, new = workers[0], workers[1]
            if old.is_ok and new.is_ok:
                self._take_turns(old, new)
            for worker in (old, new):
                if worker.is_ok:
                    worker.do("check_again")
        return old.outcome, new.outcome

    def _take_turns(self, old: RemoteWorker, new: RemoteWorker) -> None:
        start = time.perf_counter()
        for done, look in itertools.pairwise((0, *LOOKS)):
            for round_ in range(done, look):
                core = isolation.current_core()
                for worker in self._dice.sample([old, new], 2):
                    if not worker.do("take_turn", round_=round_, core=core):
                        return
            ratio = paired_ratio(new.outcome.samples, old.outcome.samples)
            is_sharp = look >= MIN_ROUNDS and ratio.high / ratio.value <= TIE_MARGIN
            if is_sharp or (
                look > LOOKS[0] and 2 * (time.perf_counter() - start) > MEETING_SECONDS
            ):
                return

    def _judge(self, change: Change, old: Outcome, new: Outcome) -> None:
        change.old, change.new = old, new
        if (old.status, new.status) != ("ok", "ok"):
            change.finding = "broken" if self._is_broken(change) else "not compared"
            change.ratio = None
            return
        change.meetings.append(paired_ratio(new.samples, old.samples))
        change.cpu_shares += [each.cpu_share for each in (old, new) if each.cpu_share is not None]
        least = least_time(change.cpu_share or 1, change.cell.threads)
        cells = len(self.changes)
        change.ratio = evidence.pooled(change.meetings, cells)
        change.finding = evidence.finding(change.meetings, cells, 1 / least)

    def _is_broken(self, change: Change) -> bool:
        """Another interpreter may lack a package, and a call near a limit may fall either way."""
        old, new = change.old, change.new
        if old.status in FAILURES or new.status in FAILURES:
            return True
        if new.status == "too_slow":
            return old.status == "ok" and 2 * old.rough_seconds < self._plan.limits.call_seconds
        if (old.status, new.status) == ("ok", "too_large"):
            return AMPLE_MEMORY * old.tracked_bytes < memory.available_bytes(change.cell.device)
        same_packages = self._sides[0].python == self._sides[1].python
        return (old.status, new.status) == ("ok", "unavailable") and same_packages
