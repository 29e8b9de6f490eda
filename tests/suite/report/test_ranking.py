import pandas as pd
import pytest

from gnn_impls.suite.report.analysis.crossover import (
    against_dense,
    memory_crossover,
    time_crossover,
)
from gnn_impls.suite.report.analysis.ranking import against, against_pyg, winners, without_drift
from tests.suite.report.synthetic import NAN, cell, graph, table


@pytest.mark.parametrize(
    ("seconds", "options", "tie"),
    [
        (1.04, {"interval": 0}, True),
        (1.07, {"interval": 0.03}, False),
        (1.4, {"interval": 0.41}, True),
        (1.4, {"interval": 0.39, "spread": 0.5, "noisy": True}, False),
        (9.0, {"interval": float("inf")}, True),
        # Unpaired, as in format 1.
        (1.2, {"interval": NAN}, False),
        (1.09, {"interval": NAN, "spread": 0}, True),
        (1.4, {"interval": NAN, "spread": 0.3}, True),
        (1.4, {"interval": NAN, "spread": 0.1}, False),
        (1.4, {"interval": NAN, "spread": 0.1, "noisy": True}, True),
        (3.0, {"interval": NAN, "spread": 0.1, "noisy": True}, False),
    ],
)
def test_what_is_a_tie(seconds, options, tie):
    (ranked,) = winners(table(cell("coo", seconds, **options), cell("dense", 1.0))).itertuples()
    assert (ranked.winner, ranked.runner_up, ranked.tie) == ("dense", "coo", tie)
    assert ranked.margin == pytest.approx(seconds)


def test_the_paired_ratio_decides_and_not_the_median():
    cells = table(cell("dense", 1.0), cell("coo", 2.0)).assign(seconds=[3.0, 2.0])
    (ranked,) = winners(cells).itertuples()
    assert (ranked.winner, ranked.margin) == ("dense", 2)
    assert list(without_drift(cells).seconds) == [3, 6]


@pytest.mark.parametrize(("seconds", "tie"), [(2.25, True), (2.35, False)])
def test_two_that_are_not_the_fastest_share_their_errors(seconds, tie):
    cells = table(
        cell("csr", 1.0), cell("dense", 2.0, interval=0.1), cell("coo", seconds, interval=0.1)
    )
    assert against(cells[1:2], cells[2:]).tie[0] == against(cells[2:], cells[1:2]).tie[0] == tie


def test_a_tie_never_skips_a_faster_contender():
    first, third = cell("dense", 1.0), cell("mine", 3.0, interval=5)
    assert list(winners(table(first, cell("coo", 1.2), third)).tied_with) == [[]]
    assert list(winners(table(first, cell("coo", 1.02), third)).tied_with) == [["coo", "mine"]]


def test_auto_contends_where_it_is_our_only_method():
    assert list(winners(table(cell("auto", 1.0), cell("pyg", 2.0))).winner) == ["auto"]


def test_auto_floor_and_mismatches_never_win():
    cells = table(
        cell("auto", 0.1),
        cell("floor", 0.1),
        cell("dense", 0.1, status="mismatch"),
        cell("coo", 1.0),
        cell("coo", status="failed", mode="training"),
    )
    ranked = winners(cells)
    assert list(ranked.winner) == ["coo", ""]
    assert not ranked.tie.any()


@pytest.mark.parametrize(
    "other",
    [
        {"machine": "rack"},
        {"device": "cuda"},
        {"threads": 1},
        {"task": "epoch"},
        {"variant": "edge8"},
    ],
)
def test_workloads_are_never_mixed(other):
    cells = table(cell("coo", 1.0), cell("pyg", 5.0, **other))
    assert list(winners(cells).winner) == ["coo", "pyg"]
    assert pd.isna(against_pyg(cells, cells).speedup[0])


def test_pyg_counts_with_its_fastest_and_its_leanest_path():
    cells = [
        cell("fused_cpu", 1.0, peak_bytes=10, layout_bytes=10),
        cell("pyg", 9.0, peak_bytes=100, layout_bytes=0),
        cell("pyg_sparse", 4.0, peak_bytes=300, layout_bytes=50),
    ]
    sound, void = table(*cells), table(*cells, cell("pyg_compiled", status="mismatch"))
    (pair,) = against_pyg(sound[:1], sound).itertuples()
    assert (pair.speedup, pair.saving) == (4, 5)
    assert against_pyg(void[:1], void)[["speedup", "saving"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("sparse_costs", "side", "density"),
    [
        ((0.1, 0.25, 4), "at", 0.1 * 10**0.5),
        ((2, 0.5, 2), "at", 0.1 * 10**0.5),
        ((0.1, 0.5, 1.04), "above", 1),
        ((0.1, 2, 0.5), "above", 1),
        ((2, 3, 4), "below", 0.01),
    ],
)
def test_the_crossover_is_where_dense_stays_ahead(sparse_costs, side, density):
    cells = [
        cell(backend, cost, peak_bytes=cost, layout_bytes=0, sweeps="map", **graph(1000, edges))
        for edges, sparse in zip((9990, 99900, 999000), sparse_costs, strict=True)
        for backend, cost in (("dense", 1.0), ("coo", sparse), ("edge_list", 50), ("csr", 0.01))
    ]
    pairs = against_dense(table(*cells)).query("backend == 'coo'")
    assert time_crossover(pairs) == memory_crossover(pairs) == (side, pytest.approx(density))
