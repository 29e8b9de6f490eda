import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest
from tqdm import tqdm

from gnn_impls.suite.cells import Cell, Limits
from gnn_impls.suite.plan import graphs, subjects
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.presets import SWEEPS
from gnn_impls.suite.plan.selection import Selection, select
from gnn_impls.suite.runner import server, turns
from gnn_impls.suite.runner.curve import Curve, Workbench
from gnn_impls.suite.runner.isolation import CpuShare
from gnn_impls.suite.runner.messages import LOST, Assignment
from gnn_impls.suite.runner.turns import MAX_TURNS, MIN_TURNS, PATIENT_TURNS
from tests.suite.cli.commands import TINY, linux_only

CELL = Cell("layer", TINY, "gcn", "inference", 4, 4, 1, "float32", 1, "coo", "cpu")


@pytest.mark.slow
def test_a_spawned_worker_takes_its_turn_as_it_must_off_linux(monkeypatch, tmp_path):
    monkeypatch.setattr(server, "_CONTEXT", multiprocessing.get_context("spawn"))
    subjects.save(graphs.built_in(TINY), tmp_path / "subject")
    assignment = Assignment(CELL, Limits(), shared=tmp_path)
    process = server.WorkerProcess(assignment)
    process.start(0, assignment, tmp_path / "subject")
    process.do(0, "take_turn", {"round_": 7, "core": 0})
    outcome = process.do(0, "check_again", {})
    process.do(0, "close", {})
    assert (outcome.status, list(outcome.samples)) == ("ok", [7]) and outcome.error < 1e-5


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
    """A host on a made-up clock, on which a call takes `cost(cell)` times `slowness(now)`."""

    def __init__(self, cost, slowness=lambda now: 1, cpu_share=lambda now: 1, fate=None):
        self.cost, self.slowness, self.cpu_share = cost, slowness, cpu_share
        self.fate = fate or (lambda step, assignment: "ok")
        self.now, self.new_number, self.workers, self.steps = 0, count().__next__, {}, []

    def tell(self, request):
        del self.workers[request["worker"]]

    def ask(self, request):
        if (step := request["step"]) == "get_ready":
            self.workers[request["worker"]] = Assignment.read(request["assignment"]), {}
        assignment, samples = self.workers[request["worker"]]
        self.steps.append((step, assignment.cell))
        if step == "take_turn":
            samples[request["round_"]] = self.cost(assignment.cell) * self.slowness(self.now)
            self.now += samples[request["round_"]] + 0.004
        if (status := self.fate(step, assignment)) != "ok":
            del self.workers[request["worker"]]
        return {"status": status, "samples": samples, "cpu_share": self.cpu_share(self.now)}

    def steps_of(self, cell):
        return [step for step, each in self.steps if each == cell]


@pytest.fixture
def timed(monkeypatch, tmp_path):
    """The rows of a curve on a made-up host."""

    def rows(host, cells, early=False):
        monkeypatch.setattr(turns, "time", SimpleNamespace(perf_counter=lambda: host.now))
        monkeypatch.setattr(Plan, "limits_of", lambda plan, cell: Limits(turn_seconds=0.3))
        bar = tqdm(total=len(cells), disable=True)
        *_, results = Curve(cells, Workbench(Plan(cells), [], host, tmp_path), bar).timed(early)
        assert not host.workers
        return {cell: each.row for cell, each in results.items()}

    return rows


def named(*names):
    return [replace(CELL, backend=name) for name in names]


def test_each_cell_gets_the_turns_that_fit_in_its_time_and_a_check_after_them(timed):
    host = MadeUpHost(lambda cell: float(cell.backend))
    rows = timed(host, named("0.001", "0.03", "3"))
    assert [row["samples"] for row in rows.values()] == [MAX_TURNS, 9, MIN_TURNS]
    assert [row["ratio"] for row in rows.values()] == pytest.approx([1, 30, 3000])
    assert all(host.steps_of(cell)[-1] == "check_again" for cell in rows)


def test_the_graph_of_the_first_table_takes_turns_with_the_others_too(timed):
    first, later = timed(
        MadeUpHost(lambda _: 1), [CELL, replace(CELL, graph="grid-n4")], True
    ).values()
    assert first["samples"] == 2 * MIN_TURNS and set(later["rounds"]) < set(first["rounds"])


def test_dense_is_flat_with_the_points_of_bisection_while_the_speed_changes_twofold(timed):
    def cost(cell):
        return 0.002 if cell.backend == "dense" else 3e-7 * int(cell.graph.partition("-e")[2])

    cells = select(SWEEPS["density"], Selection(["dense", "coo"], ["gcn"], None, ["cpu"], [1]))
    rows = timed(MadeUpHost(cost, lambda now: 1 + int(now / 0.7) % 2), cells)
    assert {row["sweeps"] for row in rows.values()} == {"density", "crossover"}
    for cell, row in rows.items():
        assert row["steady_seconds"] == pytest.approx(cost(cell), rel=0.03)
        assert row["drift"] == pytest.approx(2, rel=0.03)


def test_turns_under_a_passing_load_do_not_count_and_a_lasting_one_is_reported(timed):
    passing = MadeUpHost(lambda _: 0.1, lambda now: 1 + 9 * (now < 3), lambda now: float(now > 3.1))
    for row in timed(passing, named("a", "b")).values():
        assert (row["cpu_share"], row["steady_seconds"]) == (1, pytest.approx(0.1))
    lasting = MadeUpHost(lambda _: 0.1, cpu_share=lambda now: 0.4)
    (row,) = timed(lasting, named("a")).values()
    assert (row["cpu_share"], row["samples"]) == (0.4, MIN_TURNS)
    assert lasting.steps_of(*named("a")).count("take_turn") == PATIENT_TURNS


@pytest.mark.parametrize("fatal", ["take_turn", "check_again"])
def test_a_cell_that_dies_with_another_is_timed_and_checked_anew(timed, fatal):
    def fate(step, assignment):
        return LOST if step == fatal and assignment.process and assignment.cell == lost else "ok"

    lost, _ = cells = named("a", "b")
    host = MadeUpHost(lambda _: 0.1, fate=fate)
    assert [row["status"] for row in timed(host, cells).values()] == ["ok", "ok"]
    assert host.steps_of(lost)[-7:] == ["get_ready", *["take_turn"] * MIN_TURNS, "check_again"]


def test_cells_that_do_not_fit_together_are_compared_through_one_that_stays(timed):
    def fate(step, assignment):
        return "too_large" if len(host.workers) > 2 else "ok"

    host = MadeUpHost(lambda cell: float(cell.backend), lambda now: 1 + (now > 15), fate=fate)
    rows = timed(host, named("1", "2", "3", "4"))
    assert [row["ratio"] for row in rows.values()] == pytest.approx([1, 2, 3, 4], rel=0.03)


def test_a_cell_that_fits_only_alone_gets_a_ratio_without_an_interval(timed):
    host = MadeUpHost(lambda cell: float(cell.backend))
    host.fate = lambda step, assignment: "too_large" if len(host.workers) > 1 else "ok"
    _, alone = timed(host, named("1", "2")).values()
    assert alone["ratio"] == pytest.approx(2) and "ratio_high" not in alone
