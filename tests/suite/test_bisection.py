import itertools

import pytest

from gnn_impls.suite.plan.axes import DENSITIES, density_of
from gnn_impls.suite.plan.bisection import CLEAR, next_probes
from gnn_impls.suite.plan.presets import SWEEPS
from gnn_impls.suite.plan.selection import Selection, select


def bisected(crossovers, backends=None):
    """The cells timed, if dense takes 1 and each way takes as long at its crossover."""

    def ratio_of(cell):
        return density_of(cell) / crossovers[cell.group] if cell.group in crossovers else 1

    timed = select(SWEEPS["density"], Selection(backends, ["gcn"], ["training"], ["cpu"]))
    while probes := next_probes(timed, ratio_of):
        timed += probes
    return timed


def densities(cells, group):
    return sorted({density_of(cell) for cell in cells if cell.group == group})


@pytest.mark.parametrize("crossover", [0.011, 0.03, 0.09, 0.2, 0.29, 0.8])
def test_both_ends_of_a_crossover_are_placed_within_a_factor_of_1_6(crossover):
    crossovers = {"sparse": crossover, "csr": 0.5, "fused": 9}
    cells = bisected(crossovers)
    for way, end in itertools.product(("sparse", "csr"), (1 / CLEAR, CLEAR)):
        below = max(each for each in densities(cells, way) if each < crossovers[way] * end)
        above = min(each for each in densities(cells, way) if each >= crossovers[way] * end)
        assert above / below <= 1.6
    assert len(densities(cells, "dense")) <= len(DENSITIES) + 2 * 3
    assert len(set(cells)) == len(cells)


def test_a_way_that_dense_has_overtaken_is_not_timed_again():
    cells = bisected({"sparse": 0.03, "csr": 0.5, "fused": 9})
    probes = [cell for cell in cells if cell.sweeps == "crossover"]
    assert max(densities(probes, "sparse")) < 0.05 < max(densities(probes, "csr"))
    assert {cell.group for cell in probes} == {"dense", "sparse", "csr"}
    assert min(densities(probes, "csr")) > 0.25


@pytest.mark.parametrize(
    ("crossover", "backends"), [(0.0001, None), (5, None), (0.1, ["coo", "csr"])]
)
def test_without_a_crossover_nothing_is_added(crossover, backends):
    cells = bisected(dict.fromkeys(["sparse", "csr", "fused"], crossover), backends)
    assert {cell.sweeps for cell in cells} == {"density"}
