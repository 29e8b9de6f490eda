"""Ratios of times from samples that were taken round by round, so that drift cancels."""

import math
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

Samples = dict[int, float]  # seconds per call, by round

# Sampling may stop only after these numbers of rounds.
LOOKS = (4, 8, 16, 32, 64, 128)
# Each look gets an equal part of the 5%, so an interval holds whichever look it stops at.
MISS_PER_LOOK = 0.05 / len(LOOKS)
# The share of rounds that is dropped at each end, since one interruption can spoil a round.
TRIMMED = 0.2


class Ratio(NamedTuple):
    value: float
    low: float
    high: float


class _LogRatio(NamedTuple):
    centre: float
    error: float  # half the width of its interval


def over_fastest(samples: dict[str, Samples]) -> dict[str, Ratio]:
    """Each one's time over the fastest's. One that no shared rounds lead to is left out."""
    if not samples:
        return {}
    guess = _over(min(samples, key=lambda name: median(samples[name].values())), samples)
    ratios = {}
    for name, (centre, error) in _over(min(guess, key=guess.__getitem__), samples).items():
        centre = max(centre, 0)  # three near-equals can each beat the next, in a circle
        ratios[name] = Ratio(*map(math.exp, (centre, centre - error, centre + error)))
    return ratios


def paired_ratio(one: Samples, other: Samples) -> Ratio:
    """The time of `one` over that of `other`, which must have taken turns with it."""
    centre, error = _over("other", {"one": one, "other": other})["one"]
    return Ratio(*map(math.exp, (centre, centre - error, centre + error)))


def _over(base: str, samples: dict[str, Samples]) -> dict[str, _LogRatio]:
    """One that never took turns with `base` is compared through one that met both."""
    found, reached = {base: _LogRatio(0, 0)}, [base]
    for link in reached:
        for name in samples:
            if name not in found and (step := _paired(samples[name], samples[link])):
                centre, error = found[link]
                found[name] = _LogRatio(centre + step.centre, math.hypot(error, step.error))
                reached.append(name)
    return found


def _paired(one: Samples, other: Samples) -> _LogRatio | None:
    """The trimmed mean of the rounds' log ratios, with Tukey and McLaughlin's interval."""
    logs = np.sort([math.log(one[round_] / other[round_]) for round_ in one.keys() & other.keys()])
    count = len(logs)
    if count < LOOKS[0]:
        return None
    cut = int(TRIMMED * count)
    kept = logs[cut : count - cut]
    winsorised = logs.clip(kept[0], kept[-1])
    variance = winsorised.var() * count / (len(kept) * (len(kept) - 1))
    quantile = stdtrit(len(kept) - 1, 1 - MISS_PER_LOOK / 2)
    return _LogRatio(float(kept.mean()), float(quantile * math.sqrt(variance)))
