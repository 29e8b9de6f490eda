import numpy as np
import pytest

from gnn_impls.suite.runner.pairing import LOOKS, Ratio, over_fastest
from gnn_impls.suite.runner.turns import needs_more


def timings(rng, rounds, **costs):
    """A machine that drifts by 50%, with 5% of noise and an interruption in one turn of twenty."""
    drift = np.exp(0.4 * np.sin(np.array(rounds) / 5 + rng.uniform(0, 7)))
    samples = {}
    for name, cost in costs.items():
        noise = rng.lognormal(0, 0.05, len(drift)) * np.where(rng.random(len(drift)) < 0.05, 3, 1)
        samples[name] = dict(zip(rounds, cost * drift * noise, strict=True))
    return samples


def test_drift_and_interruptions_cancel():
    ratios = over_fastest(timings(np.random.default_rng(0), range(64), slow=2, fast=1))
    assert ratios["fast"] == (1, 1, 1)
    assert 1.9 < ratios["slow"].low < 2 < ratios["slow"].high < 2.1


def test_an_interval_holds_even_for_one_who_stops_at_the_first_miss():
    rng, misses = np.random.default_rng(0), 0
    for _ in range(300):
        samples = timings(rng, range(LOOKS[-1]), slow=3, fast=1)
        looks = (
            {name: dict(list(each.items())[:look]) for name, each in samples.items()}
            for look in LOOKS
        )
        misses += any(
            not low <= 3 <= high for _, low, high in (over_fastest(s)["slow"] for s in looks)
        )
    assert 0 < misses <= 300 * 0.07  # 5%, and the chance in 300 trials


def test_groups_are_compared_through_the_contender_that_they_share():
    rng = np.random.default_rng(0)
    first = timings(rng, range(32), slow=4, shared=2)
    second = timings(rng, range(32, 64), shared=6, fast=3)  # the machine has slowed threefold
    ratios = over_fastest(first | second | {"shared": first["shared"] | second["shared"]})
    assert [ratios[name].value for name in ("fast", "shared", "slow")] == pytest.approx(
        [1, 2, 4], rel=0.06
    )
    assert ratios["slow"].high / ratios["slow"].low > ratios["shared"].high / ratios["shared"].low


def test_a_cell_that_met_no_other_gets_no_ratio():
    rng = np.random.default_rng(0)
    samples = timings(rng, range(8), a=1, b=2) | timings(rng, range(8, 16), alone=9)
    assert set(over_fastest(samples)) == {"a", "b"}


@pytest.mark.parametrize(
    ("ratio", "rounds", "seconds", "goes_on"),
    [
        (Ratio(1.04, 0.98, 1.1), 32, 0.8, True),  # it may tie or lose
        (Ratio(1.04, 0.98, 1.1), 32, 2, False),
        (Ratio(1.01, 0.96, 1.06), 32, 0.8, False),
        (Ratio(1.1, 0.9, 1.34), 8, 2, True),
        (Ratio(1.5, 0.9, 2.5), 4, 99, True),
        (Ratio(1.01, 0.99, 1.03), 16, 0.1, False),  # a tie
        (Ratio(3, 2.9, 3.1), 16, 0.1, False),
        (Ratio(3, 2.5, 3.6), 16, 0.1, True),  # lost, but cheap to measure better
        (Ratio(3, 2.5, 3.6), 4, 2, False),
        (Ratio(4.3, 1.7, 11), 4, 2, True),  # one round was interrupted
        (Ratio(40, 16, 100), 4, 2, False),  # but it has lost anyway
        (Ratio(9, 8, 10), 8, 0.1, False),
    ],
)
def test_sampling_goes_on_where_the_winner_is_open(ratio, rounds, seconds, goes_on):
    assert needs_more(ratio, rounds, seconds, cells=10) == goes_on
