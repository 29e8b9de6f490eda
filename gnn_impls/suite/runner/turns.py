"""Time one workload. Its cells stay alive together and take short turns, in rounds."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from gnn_impls.store.schema import TIE_MARGIN
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.runner.pairing import LOOKS, Ratio, over_fastest
from gnn_impls.suite.runner.process import WorkerProcess
from gnn_impls.suite.runner.worker import Assignment, Outcome, Worker

# The turns of a cell that may or may not tie with the fastest can take this long in all.
OPEN_SECONDS = 5.0
# The turns of any other cell can take this long in all, but for the first look's.
SETTLED_SECONDS = 0.5
# Within that time, a cell gets at least this many rounds, since its own quartiles need them too.
MIN_ROUNDS = 16


class Contest:
    def __init__(self, assignments: list[Assignment], load_subject: Callable[[], Subject]) -> None:
        self._assignments, self._load_subject = assignments, load_subject
        self._processes: dict[str, WorkerProcess] = {}  # each back end's latest
        self._live: list[str] = []
        self._rounds, self._dice = itertools.count(), random.Random(0)

    def run(self, on_start: Callable[[], object]) -> dict[str, Outcome]:
        """Each back end's outcome. `on_start` is called once for each."""
        try:
            for assignment in self._assignments:
                self._start(replace(assignment, leaves_room=True))
                on_start()
            self._take_turns()
            for assignment in self._too_large():
                self._time_beside_fastest(assignment)
            for assignment in self._too_large():
                self._dismiss(self._live)
                self._start(assignment)
                self._take_turns()
            self._dismiss(self._live)
        finally:
            for name in self._live:
                self._processes[name].close()
        return {name: process.outcome for name, process in self._processes.items()}

    def _too_large(self) -> list[Assignment]:
        outcomes = (
            (each, self._processes[each.cell.backend].outcome) for each in self._assignments
        )
        return [each for each, outcome in outcomes if outcome.status == "too_large"]

    def _time_beside_fastest(self, assignment: Assignment) -> None:
        """The fastest so far stays on, so that ratios lead from one group to the next."""
        fastest = _fastest(self._ratios())
        self._dismiss([name for name in self._live if name != fastest])
        reserved = sum(self._processes[name].outcome.peak_bytes for name in self._live)
        if self._start(replace(assignment, reserved_bytes=reserved)):
            self._take_turns()

    def _start(self, assignment: Assignment) -> bool:
        name = assignment.cell.backend
        self._processes[name] = WorkerProcess(assignment)
        self._live.append(name)
        return self._do(name, Worker.get_ready, self._load_subject)

    def _dismiss(self, names: list[str]) -> None:
        for name in list(names):
            if self._do(name, Worker.check_again):
                self._processes[name].close()
                self._live.remove(name)

    def _do(self, name: str, step: Callable[..., Outcome], *arguments: object) -> bool:
        if not (is_ok := self._processes[name].do(step, *arguments)):
            self._live.remove(name)
        return is_ok

    def _take_turns(self) -> None:
        playing = set(self._live)
        turn_seconds: dict[str, list[float]] = defaultdict(list)
        for done, look in itertools.pairwise((0, *LOOKS)):
            if done:
                ratios = self._ratios()
                playing = {
                    name
                    for name, ratio in ratios.items()
                    if needs_more(ratio, done, look * median(turn_seconds[name]))
                }
                if not playing:
                    return
                playing.add(_fastest(ratios))
            for round_ in itertools.islice(self._rounds, look - done):
                names = [name for name in self._live if name in playing]
                for name in self._dice.sample(names, len(names)):  # none always follows one other
                    start = time.perf_counter()
                    self._do(name, Worker.take_turn, round_)
                    turn_seconds[name].append(time.perf_counter() - start)

    def _ratios(self) -> dict[str, Ratio]:
        return over_fastest({name: self._processes[name].outcome.samples for name in self._live})


def needs_more(ratio: Ratio, rounds: int, seconds_to_next_look: float) -> bool:
    """Whether a cell goes on after `rounds`. The seconds count from its first turn."""
    if ratio.low < TIE_MARGIN < ratio.high:
        return seconds_to_next_look <= OPEN_SECONDS or rounds == LOOKS[0]
    is_rough = rounds < MIN_ROUNDS or ratio.high / ratio.value > TIE_MARGIN
    return is_rough and seconds_to_next_look <= SETTLED_SECONDS


def _fastest(ratios: dict[str, Ratio]) -> str:
    return min(ratios, key=lambda name: ratios[name].high, default="")
