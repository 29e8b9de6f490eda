import numpy as np
import pytest

from gnn_impls.suite.report.analysis import curves
from gnn_impls.suite.report.text.verdict import answers
from tests.suite.report.synthetic import cell, curve, graph, table

AXES = {axis.name: axis for axis in curves.AXES}
DENSITIES = (0.001, 0.01, 0.1, 1)


def crossover(cells):
    return curves.crossover(curves.pairs_along(curves.DENSITY, table(*cells)))


@pytest.mark.parametrize(
    ("costs", "kind", "low", "high"),
    [
        ((0.1, 0.25, 4, 9), "overtakes", 0.01, 0.1),
        ((0.1, 1.02, 4, 9), "overtakes", 0.001, 0.1),  # a tie ends no range
        ((0.1, 0.93, 1.07, 9), "overtakes", 0.001, 1),  # nor does a slight lead
        ((2, 0.5, 2, 3), "overtakes", 0.01, 0.1),
        ((2, 2, 2, 0.5), "falls behind", 0.1, 1),
        ((0.1, 0.2, 0.5, 1.04), "trails", 0.001, 0.1),
        ((2, 3, 4, 5), "leads", 0.001, 1),
        ((1.4, 1, 4, 5), "leads or ties with", 0.001, 1),
        ((1, 1.01, 1, 1.02), "ties with", 0.001, 1),
    ],
)
def test_a_crossover_is_a_range_between_firm_leads(costs, kind, low, high):
    found = crossover(curve(dict(zip(DENSITIES, costs, strict=True))))
    assert found == (kind, pytest.approx(low), pytest.approx(high))


@pytest.mark.parametrize("last", [0.9, 1.8])
def test_a_noisy_last_point_takes_no_win_away(last):
    cells = curve({0.01: 0.5, 0.1: 1.3}) + curve({1: last}, interval=2)
    assert crossover(cells) == ("overtakes", pytest.approx(0.01), pytest.approx(0.1))


def test_noise_alone_is_undecided():
    assert crossover(curve({0.01: 0.7, 1: 1.4}, interval=2)).kind == "is undecided against"


def test_the_ranges_of_noisy_runs_hold_the_true_crossover():
    random, at = np.random.default_rng(0), np.geomspace(0.001, 0.1, 12)
    for _ in range(8):
        costs = (0.5 + 50 * at) * random.lognormal(0, 0.06, len(at))  # COO meets dense at 1%
        found = crossover(curve(dict(zip(at, costs, strict=True)), interval=0.05))
        assert found.kind == "overtakes" and 0.002 < found.low < 0.01 < found.high < 0.03


def own_sweep(tags, workloads, cost):
    """Dense takes 1 s, and COO its cost of the workload."""
    return table(
        *(
            cell(backend, seconds, sweeps=f"custom {tags}", **workload)
            for workload in workloads
            for backend, seconds in (("dense", 1), ("coo", cost(workload)))
        )
    )


def gat(heads, width):
    return {"model": "gat", "heads": heads, "in_channels": width, "out_channels": width // heads}


@pytest.mark.parametrize(
    ("tags", "workloads", "cost", "findings"),
    [
        (
            "size degree",
            [graph(nodes, nodes * degree) for nodes in (100, 1000, 9000) for degree in (4, 32)],
            lambda each: 80 * each["edges"] / each["nodes"] ** 2,
            [
                "on graphs of mean degree 4, as the number of nodes grows, dense falls behind COO "
                "between 100 and 1,000.",
                "on 100 nodes, as the mean degree grows, dense leads COO from 4 to 32.",
            ],
        ),
        (
            "size",
            [graph(nodes, round(0.01 * nodes * (nodes - 1))) for nodes in (50, 2000)],
            lambda each: each["nodes"] / 500,
            ["on graphs of density 1%, as the number of nodes grows, dense overtakes COO between"],
        ),
        (
            "width heads",
            [gat(heads, width) for heads in (1, 8) for width in (16, 64)],
            lambda each: each["heads"] * 32 / each["in_channels"] / 4,
            [
                "GAT with 1 head in inference on cora, as the width grows, dense trails COO from",
                "GAT with width 16 in inference on cora, as the number of heads grows, dense "
                "overtakes COO between 1 and 8.",
            ],
        ),
    ],
)
def test_each_axis_of_an_own_sweep_has_its_curves_and_finding(tags, workloads, cost, findings):
    cells = own_sweep(tags, workloads, cost)
    for name, axis in AXES.items():
        assert len(curves.along(axis, cells)) == len(cells) * (name in tags)
    text = " ".join(answers(cells)[0].sentences)
    assert [finding for finding in findings if finding not in text] == []


def test_a_real_graph_that_defies_the_crossover_is_named():
    real = graph(10_000, 5 * 10**6, "tolokers") | {"sweeps": "real"}
    cells = [*curve({0.001: 0.2, 0.01: 2}), cell("dense", 3, **real), cell("coo", 1, **real)]
    text = " ".join(answers(table(*cells))[0].sentences)
    assert "On real graphs this can fail: on tolokers, at 5%, COO is 3× faster than dense." in text
