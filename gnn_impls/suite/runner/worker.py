"""What becomes of a cell in its process: it is refused, or checked, warmed up and timed by asv."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import psutil
import torch
import torch._dynamo
from asv_runner.benchmarks.time import TimeBenchmark

from gnn_impls import memory
from gnn_impls.backends import BackendUnavailable
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.equivalence.errors import TOLERANCE
from gnn_impls.suite.jobs import Job
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.report import words
from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.messages import Assignment, Outcome

# The share of the free memory that a cell may take.
MEMORY_SHARE = 0.9
# A heap that keeps what is freed can grow to this many times a call's peak.
HEAP_SLACK = 3
# A cell that leaves with less memory than this is not worth the time to give it back.
SMALL_BYTES = 2**26
# Warming up takes at least this long, since Python and the CPU speed up over the first calls.
MIN_WARM_UP_SECONDS = 0.01
# Warming up ends after this long, even if the process still grows. A longer call needs none.
MAX_WARM_UP_SECONDS = 0.25
# A sample in which the heap still grew paid for page faults. So many of those are taken again.
MAX_RETAKES = 8
# Quick calls are timed in batches that take about this long.
SAMPLE_SECONDS = 0.003
# A turn opens with untimed calls for this long, which refill the caches and wake the threads.
# It goes by the clock: a count fixed in advance can leave one of two equals colder in every turn.
LEAD_IN_SECONDS = 0.004
# A call that takes longer than this gains too little from a lead-in to pay for one.
LONG_CALL_SECONDS = 0.02
# Past torch's own limit of 8, the later cells of a process would silently run uncompiled.
MOST_COMPILED_CELLS = 256

_OUT_OF_MEMORY = ("MemoryError", "allocate memory", "out of memory", "ALLOC_FAILED")

_load_once = cache(load_plugins)


class Refused(Exception):
    """The cell gets this status and reason, and no time."""


class Worker:
    """`get_ready`, then `take_turn` many times, then `check_again`, while the outcome is ok."""

    job: Job
    retakes = MAX_RETAKES

    def __init__(self, assignment: Assignment) -> None:
        self.assignment, self.cell, self.outcome = assignment, assignment.cell, Outcome()

    def get_ready(self, load_subject: Callable[[], Subject]) -> Outcome:
        with self._recording_failure():
            self.process = psutil.Process()
            assignment = self.assignment
            if assignment.leaves_room or assignment.only_checks:
                isolation.keep_freed_memory()
            torch.set_num_threads(self.cell.threads)
            torch._dynamo.config.recompile_limit = MOST_COMPILED_CELLS
            _load_once(assignment.plugins)
            subject = load_subject()
            self._admit(subject)
            self.job = subject.new_job(self.cell, assignment.shared)
            self.job.prepare()
            self.outcome.facts = self.job.facts
            self._check()
            if assignment.only_checks:
                self._check()
                del self.job
                return self.outcome
            start = time.perf_counter()
            self.outcome.peak_bytes = self.job.peak_bytes()
            seconds = time.perf_counter() - start
            self._check_room(needed := HEAP_SLACK * self.outcome.peak_bytes)
            if needed <= self.budget:
                isolation.keep_freed_memory()
            is_long = MAX_WARM_UP_SECONDS < seconds < assignment.limits.call_seconds
            self._set_timer(seconds if is_long and assignment.leaves_room else self._warm_up())
        return self.outcome

    def take_turn(self, round_: int, core: int) -> Outcome:
        with self._recording_failure():
            isolation.move_to(core)
            while True:
                before, cpu = self.process.memory_info().rss, isolation.CpuShare()
                self.warm_at = time.perf_counter() + self.lead_in_seconds
                (seconds,) = self.timer.run()["samples"]
                if 2 * seconds < self.outcome.rough_seconds:
                    # Something held up its first calls, so this sample was too short, or cold.
                    self._set_timer(seconds)
                elif self.retakes and self._has_grown(before):
                    self.retakes -= 1
                else:
                    break
            self.outcome.samples[round_] = seconds
            self.outcome.cpu_share = cpu.read()
        return self.outcome

    def check_again(self) -> Outcome:
        """On new inputs, since a back end may have gone wrong over many calls."""
        with self._recording_failure():
            self._check("after it was timed, ")
        return self.outcome

    def close(self) -> Outcome:
        """Leave its memory to the other cells."""
        vars(self).pop("timer", None)
        is_small = self.outcome.status == "ok" and self.outcome.tracked_bytes < SMALL_BYTES
        if vars(self).pop("job", None) and not is_small:
            gc.collect()
            isolation.return_freed_memory()
        return self.outcome

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        outcome = self.outcome
        try:
            yield
        except Refused as refusal:
            outcome.status, outcome.reason = refusal.args
        except BackendUnavailable as error:
            outcome.status, outcome.reason = "unavailable", str(error)
        except Exception as error:  # a back end may raise anything, and costs only its own cell
            outcome.status, outcome.reason = failure(f"{type(error).__name__}: {error}", self.cell)

    def _admit(self, subject: Subject) -> None:
        cell, assignment = self.cell, self.assignment
        if reason := subject.refusal(cell):
            raise Refused("unavailable", reason)
        free = memory.available_bytes(cell.device) - assignment.reserved_bytes
        self.budget = max(int(MEMORY_SHARE * free), 0)
        if prediction := subject.predict(cell):
            self.outcome.predicted_bytes = prediction.bytes
            self.outcome.predicted_seconds = prediction.seconds
            if (needed := prediction.bytes + prediction.harness_bytes) > self.budget:
                sizes = f"{words.size(needed)} of memory, and {words.size(self.budget)} is free"
                raise Refused("too_large", f"predicted to need {sizes}")
            self._check_speed(prediction.seconds or 0, "is predicted to take")
            self._check_room(HEAP_SLACK * prediction.bytes + prediction.harness_bytes)
        if cell.device == "cpu":
            isolation.cap_memory(self.budget)
        else:
            torch.backends.cuda.matmul.allow_tf32 = assignment.limits.tf32

    def _check(self, when: str = "") -> None:
        job, outcome, check = self.job, self.outcome, self.job.check()
        outcome.checked = "full"
        outcome.error = min(max(check.error, outcome.error or 0), 1e300)  # JSON has no infinity
        on_tf32 = self.assignment.limits.tf32 and job.device.type == "cuda"
        # TF32 keeps float16's ten bits in a product.
        precision = torch.float16 if on_tf32 and job.dtype == torch.float32 else job.dtype
        if complaint := check.complaint(TOLERANCE[precision]):
            raise Refused("mismatch", when + complaint)

    def _warm_up(self) -> float:
        """Call until the process has stopped growing, and return the time of the quickest call."""
        start, times = time.perf_counter(), []
        while True:
            before = self.process.memory_info().rss
            times.append(self.job.seconds(self.job.call))
            settled = not self._has_grown(before)
            elapsed = time.perf_counter() - start
            if elapsed > (MIN_WARM_UP_SECONDS if settled else MAX_WARM_UP_SECONDS):
                break
        if not self.assignment.is_patient:
            self._check_speed(min(times), "took")
        return min(times)

    def _has_grown(self, resident_before: int) -> bool:
        growth = self.process.memory_info().rss - resident_before
        return growth > max(self.outcome.peak_bytes / 50, 2**18)

    def _set_timer(self, call_seconds: float) -> None:
        self.outcome.rough_seconds = call_seconds
        number = self.outcome.calls_per_sample = max(int(SAMPLE_SECONDS / call_seconds), 1)
        self.lead_in_seconds = 0 if call_seconds > LONG_CALL_SECONDS else LEAD_IN_SECONDS
        one_sample = SimpleNamespace(number=number, repeat=1, warmup_time=0, timer=self._clock)
        self.timer = TimeBenchmark("time_call", self.job.timed_call, [one_sample])

    def _clock(self) -> float:
        """What asv reads before and after a sample. The first reading makes the untimed calls.

        Any other code between those and the sample, asv's own too, would cool the caches again.
        """
        while (now := time.perf_counter()) < self.warm_at:
            self.job.timed_call()
        return now

    def _check_speed(self, seconds: float, verb: str) -> None:
        if seconds > (limit := self.assignment.limits.call_seconds):
            over = f"{seconds:.3g} s, and the limit is {limit:g} s (--max-seconds raises it)"
            raise Refused("too_slow", f"one call {verb} {over}")

    def _check_room(self, needed: float) -> None:
        if self.assignment.leaves_room and needed > self.budget:
            raise Refused("too_large", "it does not fit beside the other cells of its curve")


def failure(message: str, cell: Cell) -> tuple[str, str]:
    """The status and reason of a cell that raised."""
    message = message.strip().splitlines()[0][:400]
    if any(sign in message for sign in _OUT_OF_MEMORY):
        return "too_large", f"it ran out of memory ({message})"
    if "busy or unavailable" in message:  # a card in exclusive mode, so it is tried again alone
        return "too_large", f"the card takes no further process ({message})"
    if cell.device == "mps" and message.startswith("NotImplementedError"):
        return "unavailable", message
    return "failed", message
