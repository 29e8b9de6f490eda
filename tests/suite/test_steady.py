import numpy as np
import pytest

from gnn_impls.suite.runner.steady import without_drift


def timings(rng, costs, rounds, slowness=lambda place: 1, start=0):
    """Turns in a random order, with 4% of noise and an interruption in one of twenty."""
    order = [name for _ in range(rounds) for name in rng.permutation(list(costs))]
    samples = {name: {} for name in costs}
    for place, name in enumerate(order, start):
        noise = rng.lognormal(0, 0.04) * (3 if rng.random() < 0.05 else 1)
        samples[name][place] = costs[name] * slowness(place) * noise
    return samples


def test_constant_work_stays_flat_while_the_machine_halves_its_speed():
    costs = {f"dense {point}": 1 for point in range(20)} | {f"coo {n}": n for n in range(1, 21)}
    samples = timings(np.random.default_rng(0), costs, 8, lambda place: 1 + place // 37 % 2)
    times, drift = without_drift(samples)
    medians = [np.median(list(samples[f"dense {point}"].values())) for point in range(20)]
    assert max(medians) > 1.7 * min(medians) and drift == pytest.approx(2, rel=0.1)
    assert {name: each.value for name, each in times.items()} == pytest.approx(costs, rel=0.1)


@pytest.mark.parametrize(("cells", "rounds"), [(2, 5), (2, 32), (10, 5), (10, 16)])
def test_the_interval_of_a_ratio_holds(cells, rounds):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(100):
        costs = {str(cost): cost for cost in range(1, cells + 1)}
        times, _ = without_drift(timings(rng, costs, rounds, lambda at: 1.3 ** np.sin(at / 40)))
        ratio = times["2"].over(times["1"])
        misses += not ratio.low <= 2 <= ratio.high
    assert misses <= 9  # 5%, and the chance in 100 trials
    assert ratio.high / ratio.value < (1.1 if rounds > 5 else 2)


def test_points_that_join_later_are_placed_by_the_one_cell_that_stays():
    rng = np.random.default_rng(0)
    first = timings(rng, {"slow": 4, "shared": 2}, 32)
    late = timings(rng, {"shared": 2, "a": 1, "b": 8, "c": 9}, 16, lambda _: 3, start=100)
    times, _ = without_drift(first | late | {"shared": first["shared"] | late["shared"]})
    found = [times[name].value for name in ("a", "shared", "slow", "b")]
    assert found == pytest.approx([1, 2, 4, 8], rel=0.06)


def test_a_cell_that_met_no_other_keeps_its_own_time():
    rng = np.random.default_rng(0)
    samples = timings(rng, {"a": 1, "b": 2}, 8) | timings(rng, {"alone": 9}, 8, start=50)
    times, drift = without_drift(samples)
    assert times["alone"].value == pytest.approx(9, rel=0.06) and drift < 1.1
