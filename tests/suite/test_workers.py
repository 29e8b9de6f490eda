import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest

from gnn_impls.suite.cells import Cell, Limits
from gnn_impls.suite.plan import graphs
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.runner import process, run
from gnn_impls.suite.runner.messages import Assignment, Outcome
from gnn_impls.suite.runner.turns import Contest
from gnn_impls.suite.runner.waiting import CpuShare
from gnn_impls.suite.runner.worker import Worker
from gnn_impls.suite.store import table
from tests.suite.cli.commands import TINY, linux_only


def assignment(backend, shared=None):
    cell = Cell("layer", TINY, "gcn", "inference", 4, 4, 1, "float32", 1, backend, "cpu")
    return Assignment(cell, Limits(), shared=shared)


def test_a_spawned_worker_takes_its_turn_as_it_must_off_linux(monkeypatch, tmp_path):
    monkeypatch.setattr(process, "_CONTEXT", multiprocessing.get_context("spawn"))
    worker = process.WorkerProcess(assignment("coo", tmp_path))
    try:
        assert worker.do(Worker.get_ready, {"load_subject": partial(graphs.built_in, TINY)})
        assert worker.do(Worker.take_turn, {"round_": 7, "core": 0})
        assert worker.do(Worker.check_again, {})
    finally:
        worker.close()
    assert list(worker.outcome.samples) == [7] and worker.outcome.error < 1e-5


@linux_only
def test_work_on_a_shared_core_knows_that_it_waited():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = "print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-Sc", spin], stdout=subprocess.PIPE) as rival:
        try:
            rival.stdout.readline()
            share, start = CpuShare(), time.thread_time()
            while time.thread_time() < start + 0.1:
                pass
            assert share.read() < 0.7
        finally:
            rival.kill()
            os.sched_setaffinity(0, allowed)


class MadeUpHost:
    """Each back end's name is the seconds that its calls take."""

    def new_worker(self, assignment, subject):
        return MadeUpWorker(float(assignment.cell.backend))


class MadeUpWorker:
    is_ok = True

    def __init__(self, seconds):
        self.outcome = Outcome(rough_seconds=seconds)

    def do(self, step, round_=None, core=None):
        if step == "take_turn":
            self.outcome.samples[round_] = self.outcome.rough_seconds
        else:
            self.outcome.checked = "again"
        return True

    def close(self):
        pass


@pytest.mark.parametrize(("seconds", "hopeless"), [((0.001, 0.05, 3), ["3"]), ((1, 3), [])])
def test_a_slow_method_that_has_lost_by_far_gets_one_round_and_both_checks(seconds, hopeless):
    outcomes = Contest(MadeUpHost(), [assignment(str(each)) for each in seconds], None).run(int)
    assert [name for name, each in outcomes.items() if len(each.samples) == 1] == hopeless
    assert all(each.checked == "again" for each in outcomes.values())


@pytest.mark.minds_the_load
def test_a_passing_load_costs_one_more_try_and_a_lasting_one_no_more(monkeypatch, tmp_path):
    shares = iter([1, 0.5, 0.9, 0.4, 0.3, 0.2])
    outcome = partial(Outcome, error=0, samples={0: 1.0})
    monkeypatch.setattr(run, "_contest", lambda *_: {"coo": outcome(cpu_share=next(shares))})
    plan = Plan([replace(assignment("coo").cell, threads=count) for count in range(1, 5)])
    path = run.run_plan(plan, [], tmp_path, host=nullcontext())
    assert list(table.load([path])[0].cpu_share) == [1, 0.9, 0.3, 0.2]
