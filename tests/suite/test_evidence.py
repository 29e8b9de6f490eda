import numpy as np
import pytest

from gnn_impls.suite.runner.steady import Interval
from gnn_impls.suite.versus.evidence import MAX_MEETINGS, finding

CELLS = 100


def settled(rng, change):
    """The finding for one cell. Each process is 3% off for life, and each sample 4% more."""
    meetings = []
    while len(meetings) < MAX_MEETINGS:
        error = 0.04 * (2 / 16) ** 0.5  # of a ratio after 16 turns each
        off = rng.normal(0, 0.03) - rng.normal(0, 0.03) + rng.normal(0, error)
        meetings.append(Interval.around(np.log(change) + off, 2.2 * error))
        if (found := finding(meetings, CELLS)) != "undecided":
            break
    return found


def test_a_hundred_unchanged_cells_raise_no_alarm_in_nine_runs_of_ten():
    rng = np.random.default_rng(0)
    runs = [{settled(rng, 1) for _ in range(CELLS)} for _ in range(40)]
    assert sum(not {"slower", "faster"}.isdisjoint(run) for run in runs) <= 4


@pytest.mark.parametrize(("change", "expected"), [(1.15, "slower"), (1 / 1.15, "faster")])
def test_a_change_of_15_percent_is_found(change, expected):
    rng = np.random.default_rng(0)
    assert sum(settled(rng, change) == expected for _ in range(200)) >= 190


def test_one_meeting_proves_no_change_and_a_blurred_one_proves_no_sameness():
    assert finding([Interval(3, 2.9, 3.1)], CELLS) == "undecided"
    assert finding([Interval(3, 2.9, 3.1)] * 2, CELLS) == "slower"
    assert finding([Interval(1, 0.8, 1.25)], CELLS) == "undecided"
    assert finding([Interval(1, 0.97, 1.03)], CELLS) == "same"


def test_a_change_that_a_busy_machine_could_explain_is_not_claimed():
    meetings = [Interval(value, 1.2, 1.4) for value in (1.3, 1.301, 1.302, 1.303)]
    assert finding(meetings, CELLS) == "slower"
    assert finding(meetings, CELLS, doubt=2) == "undecided"
