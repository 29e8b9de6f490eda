"""Steady times: what each cell would have taken had the machine kept one speed.

Two turns that follow each other closely saw the same machine, so their ratio holds no drift. The
steady times are those that agree best with all such ratios.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import stdtrit

Key = TypeVar("Key")

# So many turns before and after a turn saw the same machine.
NEIGHBOURS = 6
# A ratio that is further off than this counts for less, since a turn may have been interrupted.
USUAL_NOISE = 0.03
# The share of a cell's turns that its interval ignores at each end, for the same reason.
TRIMMED = 0.2


class Interval(NamedTuple):
    """An estimate, and the range that holds the truth 95 times in 100."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, log_value: float, log_error: float) -> "Interval":
        return cls(*(math.exp(log_value + side * log_error) for side in (0, -1, 1)))

    def over(self, other: "Interval") -> "Interval":
        errors = (math.log(each.high / each.value) for each in (self, other))
        return self.around(math.log(self.value / other.value), math.hypot(*errors))


def without_drift(samples: Mapping[Key, dict[int, float]]) -> tuple[dict[Key, Interval], float]:
    """Each cell's time while the machine was quick, and how many times its speed changed.

    A cell's samples are its seconds per call, by the place of their turn among all turns.
    """
    turns = sorted(
        (place, cell, math.log(seconds))
        for cell, own in enumerate(samples.values())
        for place, seconds in own.items()
    )
    if not turns:
        return {}, 1.0
    places, cells, logs = map(np.array, zip(*turns, strict=True))
    levels = _levels(places, cells, logs)
    excess = logs - levels[cells]
    slowness = _median_of_neighbours(places, excess)
    quickest, quick, slowest = np.quantile(slowness, [0.1, 0.25, 0.9])
    times = {
        key: Interval.around(levels[cell] + quick, _error((excess - slowness)[cells == cell]))
        for cell, key in enumerate(samples)
    }
    return times, math.exp(slowest - quickest)


def _median_of_neighbours(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    line = np.full(places[-1] + 1 + 2 * NEIGHBOURS, np.nan)
    line[places + NEIGHBOURS] = values
    windows = sliding_window_view(line, 2 * NEIGHBOURS + 1)[places]
    windows[np.isfinite(windows).sum(1) > 1, NEIGHBOURS] = np.nan  # itself, unless it has none
    return np.nanmedian(windows, axis=1)


def _levels(places: np.ndarray, cells: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Each cell's log time, by Huber's regression on the ratios of neighbouring turns."""
    first = np.concatenate([np.arange(len(logs) - gap) for gap in range(1, NEIGHBOURS + 1)])
    second = np.concatenate([np.arange(gap, len(logs)) for gap in range(1, NEIGHBOURS + 1)])
    near = places[second] - places[first] <= NEIGHBOURS
    one, other, ratios = cells[first[near]], cells[second[near]], (logs[first] - logs[second])[near]
    medians = np.array([np.median(logs[cells == cell]) for cell in range(cells.max() + 1)])
    weights = np.ones(len(ratios))
    for _ in range(12):
        # A faint pull towards its own median places a cell that met no other.
        matrix, totals = 1e-6 * np.eye(len(medians)), 1e-6 * medians
        for own, partner, sign in ((one, other, 1), (other, one, -1)):
            np.add.at(matrix, (own, own), weights)
            np.add.at(matrix, (own, partner), -weights)
            np.add.at(totals, own, sign * weights * ratios)
        levels = np.linalg.solve(matrix, totals)
        weights = USUAL_NOISE / np.abs(ratios - levels[one] + levels[other]).clip(USUAL_NOISE)
    return levels


def _error(logs: np.ndarray) -> float:
    """Half the width of Tukey and McLaughlin's interval for the centre of these."""
    count = len(logs)
    cut = int(TRIMMED * count)
    kept = np.sort(logs)[cut : count - cut]
    variance = logs.clip(kept[0], kept[-1]).var() * count / (len(kept) * (len(kept) - 1))
    return stdtrit(len(kept) - 1, 0.975) * math.sqrt(variance)
