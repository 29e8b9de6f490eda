"""Time cells in turns. They stay alive together, and in each round each takes one short turn.

The one rule: a cell takes turns until they have lasted its `turn_seconds`, at least `MIN_TURNS` of
them and at most `MAX_TURNS`. A turn in which it had to wait for a core does not count.
"""

import itertools
import math
import random
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.host import RemoteWorker
from gnn_impls.suite.runner.messages import LOST
from gnn_impls.suite.runner.steady import NEIGHBOURS, Interval, without_drift

MIN_TURNS, MAX_TURNS = 5, 32
# A turn counts if it had this share of the CPU. One of 85% can already take half as long again.
UNDISTURBED = 0.95
# After so many other turns, or seconds of them, the load is here to stay and the best must do.
PATIENT_TURNS, PATIENT_SECONDS = 15, 5.0


class Turn(NamedTuple):
    place: int  # among the turns of all cells
    round: int
    seconds: float  # per call
    cpu_share: float  # NaN where the system does not tell
    length: float  # in seconds, with its untimed calls

    @property
    def is_disturbed(self) -> bool:
        return self.cpu_share < UNDISTURBED


class Turns:
    """`join` cells, `play`, perhaps `join` more, and `finish`. Each worker then has its outcome."""

    def __init__(self, on_turn: Callable[[RemoteWorker], object] = id) -> None:
        self._turns: dict[RemoteWorker, list[Turn]] = {}
        self._live: list[RemoteWorker] = []
        self._unchecked: set[RemoteWorker] = set()  # timed since their last check
        self._place, self._rounds, self._dice = 0, itertools.count(), random.Random(0)
        self._on_turn, self._fresh_from = on_turn, 0
        self.alone: list[RemoteWorker] = []  # those that fitted beside no other

    def join(self, worker: RemoteWorker, **changes: object) -> None:
        """Get it ready, with these changes to its assignment."""
        self._turns[worker] = []
        if worker.start(**changes):
            self._live.append(worker)

    def play(self, briefly: bool = False) -> None:
        """Give each cell the turns that it is still due, or `briefly` only the fewest."""
        self._place += NEIGHBOURS  # time has passed, so the next turn is no neighbour of the last
        while due := [worker for worker in self._live if self._is_due(worker, briefly)]:
            playing = list(dict.fromkeys([*due, *self._company(due)]))
            round_ = next(self._rounds)
            for worker in self._dice.sample(playing, len(playing)):
                self._take_turn(worker, round_)

    def settle(self, briefly: bool = False) -> None:
        """Play, and check each cell again. One whose process another cell killed starts over."""
        self.play(briefly)
        while timed := [worker for worker in self._live if worker in self._unchecked]:
            for worker in timed:
                self._unchecked.remove(worker)
                self._do(worker, "check_again")
            self.play(briefly)

    def begin_again(self) -> None:
        """Make every cell due all its turns once more. Those that it has had still count."""
        self._fresh_from = self._place

    def finish(self) -> None:
        """Settle, and then time the cells that found no room beside the rest."""
        self.settle()
        while self._time_late(self._too_large(), leaves_room=True):
            pass
        for worker in self._too_large():
            self._time_late([worker], leaves_room=False)
        for worker in self._too_large():
            self.dismiss()
            self.alone.append(worker)
            self._time_late([worker], leaves_room=False)

    def dismiss(self, keep: Collection[RemoteWorker] = ()) -> None:
        for worker in set(self._live).difference(keep):
            worker.close()
            self._live.remove(worker)

    def results(self) -> tuple[dict[RemoteWorker, Interval], float]:
        """The steady times and the drift. Each outcome is left with the turns that count."""
        timed = {worker: self._counted(worker) for worker in self._turns if worker.is_ok}
        for worker, turns in timed.items():
            share = median(turn.cpu_share for turn in turns)
            worker.outcome = replace(
                worker.outcome,
                samples={turn.round: turn.seconds for turn in turns},
                cpu_share=None if math.isnan(share) else share,
            )
        times, _ = without_drift({worker: _by_place(turns) for worker, turns in timed.items()})
        _, drift = without_drift({worker: _by_place(self._turns[worker]) for worker in timed})
        return times, drift

    def _is_due(self, worker: RemoteWorker, briefly: bool) -> bool:
        turns = [turn for turn in self._turns[worker] if turn.place > self._fresh_from]
        counted = [turn.length for turn in turns if not turn.is_disturbed]
        lost = [turn.length for turn in turns if turn.is_disturbed]
        if len(lost) >= PATIENT_TURNS or sum(lost) > PATIENT_SECONDS:
            return len(turns) < MIN_TURNS
        has_time = not briefly and sum(counted) < worker.assignment.limits.turn_seconds
        return len(counted) < (MAX_TURNS if has_time else MIN_TURNS)

    def _counted(self, worker: RemoteWorker) -> list[Turn]:
        turns = sorted(self._turns[worker], key=lambda turn: -turn.cpu_share)
        count = sum(not turn.is_disturbed for turn in turns)
        return sorted(turns[: max(count, MIN_TURNS)])

    def _company(self, workers: Iterable[RemoteWorker]) -> list[RemoteWorker]:
        """The quickest cell of all and of each one's workload, which tie its turns to the rest."""
        timed = [worker for worker in self._live if self._turns[worker]]
        timed.sort(key=lambda worker: min(turn.seconds for turn in self._turns[worker]))
        quickest = {worker.workload: worker for worker in reversed(timed)}
        return timed[:1] + [quickest[w.workload] for w in workers if w.workload in quickest]

    def _take_turn(self, worker: RemoteWorker, round_: int) -> None:
        start, self._place = time.perf_counter(), self._place + 1
        if self._do(worker, "take_turn", round_=round_, core=isolation.current_core()):
            length, outcome = time.perf_counter() - start, worker.outcome
            share = math.nan if outcome.cpu_share is None else outcome.cpu_share
            turn = Turn(self._place, round_, outcome.samples[round_], share, length)
            self._turns[worker].append(turn)
            self._unchecked.add(worker)
            self._on_turn(worker)

    def _do(self, worker: RemoteWorker, step: str, **arguments: int) -> bool:
        if worker.do(step, **arguments):
            return True
        self._live.remove(worker)
        if worker.outcome.status == LOST:
            self.join(worker, process=None)
        return False

    def _too_large(self) -> list[RemoteWorker]:
        return [worker for worker in self._turns if worker.outcome.status == "too_large"]

    def _time_late(self, workers: list[RemoteWorker], leaves_room: bool) -> bool:
        """Time those that fit once the others have left. Returns whether any did."""
        self.dismiss(keep=self._company(self._too_large()))
        reserved = sum(worker.outcome.peak_bytes for worker in self._live)
        for worker in workers:
            own = {} if leaves_room else {"process": None}
            self.join(worker, leaves_room=leaves_room, reserved_bytes=reserved, **own)
        self.settle()
        return any(worker.is_ok for worker in workers)


def _by_place(turns: list[Turn]) -> dict[int, float]:
    return {turn.place: turn.seconds for turn in turns}
