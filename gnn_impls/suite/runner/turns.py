"""Time one workload. Its cells stay alive together and take short turns, in rounds."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.host import Host, RemoteWorker
from gnn_impls.suite.runner.messages import Assignment, Outcome
from gnn_impls.suite.runner.pairing import LOOKS, Ratio, over_fastest
from gnn_impls.suite.store.schema import TIE_MARGIN

# An interval is wide if it reaches further than this from its ratio.
WIDE = 1.1
# At the first look no round is dropped, so an interval that reaches this far may hold a spoilt one.
SPOILT = 1.25
# The time for all turns of a cell that may tie with the fastest, or lose by far.
WIDE_OPEN_SECONDS = 5.0
# The time for all turns of a cell that may tie with the fastest, or lose by a little.
OPEN_SECONDS = 1.0
# A cell that is this close to the fastest after that many rounds would tie after more, too.
EQUAL = 1.025
EQUAL_ROUNDS = 32
# The time for the turns of the other cells, of which each in the workload gets an equal share.
SETTLED_SECONDS = 2.0
# Within its share, a cell gets at least this many rounds, since its own quartiles need them too.
MIN_ROUNDS = 16
# A cell whose interval lies above this has lost by far, and gets 8 rounds only if they are quick.
LOST = 3
# A cell whose calls take this long, and this many times as long as another's, gets one round.
HOPELESS_SECONDS, HOPELESS = 0.1, 10
# The groups whose cells may be started once more, from the quickest.
QUICK_TO_START = ("csr", "fused", "auto", "sparse")


class Contest:
    def __init__(self, host: Host, assignments: list[Assignment], subject: Path) -> None:
        self._host, self._assignments, self._subject = host, assignments, subject
        self._workers: dict[str, RemoteWorker] = {}  # each back end's latest
        self._live: list[str] = []
        self._rounds, self._dice = itertools.count(), random.Random(0)

    def run(self, on_start: Callable[[], object]) -> dict[str, Outcome]:
        """Each back end's outcome. `on_start` is called once for each."""
        try:
            self._store_reference()
            for assignment in self._assignments:
                self._start(replace(assignment, leaves_room=True))
                on_start()
            self._time_group()
            # The fastest so far stays on, so that ratios lead from one group to the next.
            for assignment in self._too_large():
                self._dismiss(keep=_fastest(self._ratios()))
                reserved = sum(self._workers[name].outcome.peak_bytes for name in self._live)
                if self._start(replace(assignment, reserved_bytes=reserved)):
                    self._time_group()
            for assignment in self._too_large():
                self._dismiss()
                self._start(assignment)
                self._time_group()
        finally:
            self._dismiss()
        return {name: worker.outcome for name, worker in self._workers.items()}

    def _store_reference(self) -> None:
        """In a process that is not timed, since the heap that it leaves moves a time by 10%."""
        candidates = [each for each in self._assignments if each.cell.group in QUICK_TO_START]
        candidates.sort(key=lambda each: QUICK_TO_START.index(each.cell.group))
        starts = (self._start(replace(each, only_checks=True)) for each in candidates)
        if len(self._assignments) > 1 and any(starts):
            self._dismiss()

    def _too_large(self) -> list[Assignment]:
        outcomes = ((each, self._workers[each.cell.backend].outcome) for each in self._assignments)
        return [each for each, outcome in outcomes if outcome.status == "too_large"]

    def _time_group(self) -> None:
        newcomers = [name for name in self._live if not self._workers[name].outcome.samples]
        self._take_turns()
        for name in newcomers:
            if name in self._live:
                self._do(name, "check_again")

    def _start(self, assignment: Assignment) -> bool:
        name = assignment.cell.backend
        worker = self._workers[name] = self._host.new_worker(assignment, self._subject)
        if worker.is_ok:
            self._live.append(name)
        return worker.is_ok

    def _dismiss(self, keep: str = "") -> None:
        for name in set(self._live) - {keep}:
            self._workers[name].close()
            self._live.remove(name)

    def _do(self, name: str, step: str, **arguments: int) -> None:
        if not self._workers[name].do(step, **arguments):
            self._live.remove(name)

    def _take_turns(self) -> None:
        playing, cells = set(self._live), len(self._assignments)
        turn_seconds: dict[str, list[float]] = defaultdict(list)
        for done, look in itertools.pairwise((0, *LOOKS)):
            if done:
                ratios = self._ratios()
                playing = {
                    name
                    for name, ratio in ratios.items()
                    if needs_more(ratio, done, look * median(turn_seconds[name]), cells)
                    and not self._repeats_the_fastest(name, ratios, done)
                }
                if not playing:
                    return
                playing.add(_fastest(ratios))
            for round_ in itertools.islice(self._rounds, look - done):
                names = [name for name in self._live if name in playing]
                core = isolation.current_core()
                for name in self._dice.sample(names, len(names)):  # none always follows one other
                    start = time.perf_counter()
                    self._do(name, "take_turn", round_=round_, core=core)
                    turn_seconds[name].append(time.perf_counter() - start)
                playing -= self._hopeless()

    def _hopeless(self) -> set[str]:
        """By each cell's quickest call, before or in its turns, so no interruption can mislead."""
        outcomes = {name: self._workers[name].outcome for name in self._live}
        best = {name: min([o.rough_seconds, *o.samples.values()]) for name, o in outcomes.items()}
        limit = max(HOPELESS_SECONDS, HOPELESS * min(best.values(), default=0))
        return {name for name, seconds in best.items() if seconds > limit}

    def _repeats_the_fastest(self, name: str, ratios: dict[str, Ratio], rounds: int) -> bool:
        """`auto` and the back end that it chose are one method, so their tie needs no deciding."""
        pair = {name, _fastest(ratios)}
        chosen = self._workers["auto"].outcome.facts.get("chosen") if "auto" in pair else None
        return pair == {"auto", chosen} and rounds >= MIN_ROUNDS

    def _ratios(self) -> dict[str, Ratio]:
        return over_fastest({name: self._workers[name].outcome.samples for name in self._live})


def needs_more(ratio: Ratio, rounds: int, seconds_to_next_look: float, cells: int) -> bool:
    """Whether a cell goes on after `rounds`. The seconds count from its first turn."""
    reach = ratio.high / ratio.value
    if ratio.low > LOST:
        return rounds == LOOKS[0] and seconds_to_next_look <= SETTLED_SECONDS / cells
    if rounds == LOOKS[0] and reach > SPOILT:
        return True
    if ratio.low < TIE_MARGIN < ratio.high:
        if reach > WIDE:
            return seconds_to_next_look <= WIDE_OPEN_SECONDS or rounds == LOOKS[0]
        looks_equal = rounds >= EQUAL_ROUNDS and ratio.value < EQUAL
        return not looks_equal and seconds_to_next_look <= OPEN_SECONDS
    is_rough = rounds < MIN_ROUNDS or reach > TIE_MARGIN
    return is_rough and seconds_to_next_look <= SETTLED_SECONDS / cells


def _fastest(ratios: dict[str, Ratio]) -> str:
    return min(ratios, key=lambda name: ratios[name].high, default="")
