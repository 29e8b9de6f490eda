"""Time one curve: all its points take turns, with those that the search for a crossover adds."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from tqdm.auto import tqdm

from gnn_impls import memory
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan import bisection, graphs, subjects
from gnn_impls.suite.plan.axes import key_of
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.runner.host import Host, RemoteWorker
from gnn_impls.suite.runner.messages import Assignment, Message, Outcome
from gnn_impls.suite.runner.steady import Interval
from gnn_impls.suite.runner.turns import Turns

# The groups whose cells may be started once more to compute a reference, from the quickest.
QUICK_TO_START = ("csr", "fused", "auto", "sparse")


class Finished(NamedTuple):
    outcome: Outcome
    row: Message  # of the run's record


class Workbench:
    """Makes the workers of a host, with the files that they need: subjects and references."""

    def __init__(self, plan: Plan, given: Sequence[Subject], host: Host, folder: Path) -> None:
        self.plan, self._host, self._folder = plan, host, folder
        self._given = {subject.name: subject for subject in given}
        self._paths: dict[str | Cell, Path] = defaultdict(self._new_folder)
        self.facts: dict[str, Message] = {}  # by the name of the graph

    def worker(self, cell: Cell) -> RemoteWorker:
        """One that has yet to be started. Its graph is built now, unless it was before."""
        file = self._paths[cell.graph] / "subject.pt"
        shared, process = self._paths[cell.workload], f"{cell.backend} {cell.device} {cell.threads}"
        assignment = Assignment(cell, self.plan.limits_of(cell), self.plan.plugins, shared)
        worker = RemoteWorker(self._host, replace(assignment, process=process), file)
        if cell.graph not in self.facts:
            self.facts[cell.graph] = self._save(cell.graph, file)
        if reason := self.facts[cell.graph].get("reason"):
            worker.outcome = Outcome("unavailable", reason)
        return worker

    def _save(self, name: str, file: Path) -> Message:
        try:
            subject = self._given.get(name) or graphs.built_in(name)
        except ValueError as error:  # such as a data set that cannot be fetched
            return {"family": "dataset", "reason": str(error)}
        subjects.save(self._packed(subject), file)
        return subject.facts()

    def _packed(self, subject: Subject) -> Subject | Message:
        return subject

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))


class Curve:
    def __init__(self, cells: list[Cell], bench: Workbench, bar: tqdm) -> None:
        self._cells, self._bench, self._bar = cells, bench, bar
        self._workers: dict[Cell, RemoteWorker] = {}
        self._uncounted: set[RemoteWorker] = set()  # by the bar
        self._turns = Turns(self._count)
        # The cells that wait for their turns must leave memory for the one that has it.
        self._spare_bytes = memory.available_bytes() // 5 if cells[0].device == "cpu" else 0

    def timed(self, answers_early: bool) -> Iterator[dict[Cell, Finished]]:
        """The results of all its cells. If it `answers_early`, those of its first graph first."""
        first = [cell for cell in self._cells if cell.graph == self._cells[0].graph]
        try:
            if answers_early and len(first) < len(self._cells):
                self._join(first)
                self._turns.settle(briefly=True)
                yield self._results()
                self._turns.begin_again()  # so that this point takes turns with the others too
            self._join([cell for cell in self._cells if cell not in self._workers])
            while bisection.applies(self._cells) and (probes := self._probes()):
                self._bar.total += len(probes)
                self._join(probes)
            self._turns.finish()
        finally:
            self._turns.dismiss()
        self._bar.update(len(self._uncounted) / 2)
        yield self._results()

    def _join(self, cells: list[Cell]) -> None:
        workers = {cell: self._bench.worker(cell) for cell in cells}
        self._workers |= workers
        self._uncounted.update(workers.values())
        self._store_references([worker for worker in workers.values() if worker.is_ok])
        for cell, worker in workers.items():
            self._bar.set_description(f"checking {cell.graph}", refresh=False)
            if worker.is_ok:
                self._turns.join(worker, leaves_room=True, reserved_bytes=self._spare_bytes)
            self._bar.update(0.5)
        self._bar.set_description("taking turns")

    def _store_references(self, workers: list[RemoteWorker]) -> None:
        """In a process that is not timed, since the heap that it leaves moves a time by 10%."""
        quick = [worker for worker in workers if worker.assignment.cell.group in QUICK_TO_START]
        quick.sort(key=lambda worker: QUICK_TO_START.index(worker.assignment.cell.group))
        helpers: dict[Cell, RemoteWorker] = {}
        for worker in quick:
            if worker.workload not in helpers:
                helper = self._bench.worker(worker.assignment.cell)
                if helper.start(process="references", only_checks=True):
                    helpers[worker.workload] = helper
        for helper in helpers.values():
            helper.close()

    def _count(self, worker: RemoteWorker) -> None:
        if worker in self._uncounted:
            self._uncounted.remove(worker)
            self._bar.update(0.5)

    def _probes(self) -> list[Cell]:
        self._turns.play(briefly=True)
        times = {w.assignment.cell: time.value for w, time in self._turns.results()[0].items()}
        return bisection.next_probes(self._workers, lambda cell: times.get(cell, math.inf))

    def _results(self) -> dict[Cell, Finished]:
        times, drift = self._turns.results()
        fastest = {w.workload: w for w in sorted(times, key=times.__getitem__, reverse=True)}
        results = {}
        for cell, worker in self._workers.items():
            row = asdict(cell) | self._bench.facts[cell.graph] | worker.outcome.row()
            row["curve"] = key_of(self._cells[0])
            if steady := times.get(worker):
                best = fastest[cell.workload]
                ratio = Interval(1, 1, 1) if worker is best else steady.over(times[best])
                row |= zip(("steady_seconds", "steady_low", "steady_high"), steady, strict=True)
                row |= zip(("ratio", "ratio_low", "ratio_high"), ratio, strict=True)
                if worker in self._turns.alone or best in self._turns.alone:
                    del row["ratio_low"], row["ratio_high"]  # the drift between them is unknown
                row |= {"samples": len(worker.outcome.samples), "drift": drift}
            results[cell] = Finished(worker.outcome, row)
        return results
