from types import SimpleNamespace

import pytest

from gnn_impls.suite.runner import worker
from gnn_impls.suite.runner.messages import Assignment
from gnn_impls.suite.runner.worker import Worker

WARM, COLD = 0.0005, 0.0008


class Machine:
    """A made-up clock. The two calls after any other work, such as a memory probe, are slower."""

    now, cold_calls, calls = 0.0, 2, 0

    def timed_call(self):
        self.now += self.call + (COLD - WARM) * (self.cold_calls > 0)
        self.cold_calls -= 1
        self.calls += 1

    def memory_info(self):
        self.cold_calls = 2
        return SimpleNamespace(rss=0)


def take_turn(monkeypatch, estimate, call=WARM):
    machine = Machine()
    machine.call = call
    monkeypatch.setattr(worker, "time", SimpleNamespace(perf_counter=lambda: machine.now))
    monkeypatch.setattr(worker.isolation, "move_to", lambda core: None)
    player = Worker(Assignment(cell=None, limits=None))
    player.job = player.process = machine
    player._set_timer(estimate)
    return player.take_turn(0, 0).samples[0], machine.calls


@pytest.mark.parametrize("estimate", [WARM / 2, WARM, 3 * WARM, 10 * WARM, 1.0])
def test_a_sample_is_warm_whatever_the_estimate_of_a_call(estimate, monkeypatch):
    assert take_turn(monkeypatch, estimate)[0] == pytest.approx(WARM)


def test_a_long_call_is_made_only_once(monkeypatch):
    assert take_turn(monkeypatch, *[2 * worker.LONG_CALL_SECONDS] * 2)[1] == 1
