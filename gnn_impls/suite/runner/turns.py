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
from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.pairing import LOOKS, Ratio, over_fastest
from gnn_impls.suite.runner.process import WorkerProcess
from gnn_impls.suite.runner.worker import Assignment, Outcome, Worker

# An interval is wide if it reaches further than this from its ratio.
WIDE = 1.1
# The time for all turns of a cell that may tie with the fastest, or lose by far.
WIDE_OPEN_SECONDS = 5.0
# The time for all turns of a cell that may tie with the fastest, or lose by a little.
OPEN_SECONDS = 1.0
# The time for all turns of any other cell. The rounds of the first look are always taken.
SETTLED_SECONDS = 0.4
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
            self._time_group()
            # The fastest so far stays on, so that ratios lead from one group to the next.
            for assignment in self._too_large():
                self._dismiss(keep=_fastest(self._ratios()))
                reserved = sum(self._processes[name].outcome.peak_bytes for name in self._live)
                if self._start(replace(assignment, reserved_bytes=reserved)):
                    self._time_group()
            for assignment in self._too_large():
                self._dismiss()
                self._start(assignment)
                self._time_group()
        finally:
            self._dismiss()
        return {name: process.outcome for name, process in self._processes.items()}

    def _too_large(self) -> list[Assignment]:
        outcomes = (
            (each, self._processes[each.cell.backend].outcome) for each in self._assignments
        )
        return [each for each, outcome in outcomes if outcome.status == "too_large"]

    def _time_group(self) -> None:
        newcomers = [name for name in self._live if not self._processes[name].outcome.samples]
        self._take_turns()
        for name in newcomers:
            if name in self._live:
                self._do(name, Worker.check_again)

    def _start(self, assignment: Assignment) -> bool:
        name = assignment.cell.backend
        self._processes[name] = WorkerProcess(assignment)
        self._live.append(name)
        return self._do(name, Worker.get_ready, self._load_subject)

    def _dismiss(self, keep: str = "") -> None:
        for name in set(self._live) - {keep}:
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
                core = isolation.current_core()
                for name in self._dice.sample(names, len(names)):  # none always follows one other
                    start = time.perf_counter()
                    self._do(name, Worker.take_turn, round_, core)
                    turn_seconds[name].append(time.perf_counter() - start)

    def _ratios(self) -> dict[str, Ratio]:
        return over_fastest({name: self._processes[name].outcome.samples for name in self._live})


def needs_more(ratio: Ratio, rounds: int, seconds_to_next_look: float) -> bool:
    """Whether a cell goes on after `rounds`. The seconds count from its first turn."""
    reach = ratio.high / ratio.value
    if ratio.low < TIE_MARGIN < ratio.high:
        allowed = WIDE_OPEN_SECONDS if reach > WIDE else OPEN_SECONDS
        return seconds_to_next_look <= allowed or rounds == LOOKS[0]
    return (rounds < MIN_ROUNDS or reach > TIE_MARGIN) and seconds_to_next_look <= SETTLED_SECONDS


def _fastest(ratios: dict[str, Ratio]) -> str:
    return min(ratios, key=lambda name: ratios[name].high, default="")
