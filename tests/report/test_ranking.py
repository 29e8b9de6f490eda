import pandas as pd
import pytest

from gnn_impls.report.analysis.crossover import crossover, dense_against_sparse
from gnn_impls.report.analysis.ranking import against_pyg, winners
from tests.report.synthetic import cell, graph, table


@pytest.mark.parametrize(
    ("second", "tie"),
    [
        (cell("coo", 1.2), False),
        (cell("coo", 1.09, spread=0), True),
        (cell("coo", 1.4, spread=0.3), True),
        (cell("coo", 1.4, spread=0.1), False),
        (cell("coo", 1.4, spread=0.1, noisy=True), True),
        (cell("coo", 3.0, spread=0.1, noisy=True), False),
    ],
)
def test_what_is_a_tie(second, tie):
    (ranked,) = winners(table(second, cell("dense", 1.0))).itertuples()
    assert (ranked.winner, ranked.runner_up, ranked.tie) == ("dense", "coo", tie)
    assert ranked.margin == pytest.approx(second["seconds"])


def test_a_tie_may_be_with_the_third():
    cells = table(cell("dense", 1.0), cell("coo", 1.2), cell("mine", 1.3, spread=0.3))
    assert list(winners(cells).tied_with) == [["mine"]]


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
    "other", [{"machine": "rack"}, {"device": "cuda"}, {"threads": 1}, {"task": "epoch"}]
)
def test_workloads_are_never_mixed(other):
    cells = table(cell("coo", 1.0), cell("pyg", 5.0, **other))
    assert list(winners(cells).winner) == ["coo", "pyg"]
    assert pd.isna(against_pyg(cells, cells).speedup[0])


def test_pyg_counts_with_its_fastest_and_its_leanest_path():
    ours = table(cell("fused_cpu", 1.0, peak_bytes=10, layout_bytes=10))
    paths = [
        cell("pyg", 9.0, peak_bytes=100, layout_bytes=0),
        cell("pyg_sparse", 4.0, peak_bytes=300, layout_bytes=50),
    ]
    (pair,) = against_pyg(ours, table(*paths)).itertuples()
    assert (pair.speedup, pair.peak_ratio, pair.memory_ratio) == (4, 10, 5)
    void = against_pyg(ours, table(*paths, cell("pyg_compiled", status="mismatch")))
    assert void[["speedup", "peak_ratio", "memory_ratio"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("sparse_seconds", "density"),
    [
        ((0.1, 0.25, 4), 0.1 * 10**0.5),
        ((2, 0.5, 2), 0.1 * 10**0.5),
        ((0.1, 0.5, 1.05), None),
        ((0.1, 2, 0.5), None),
        ((2, 3, 4), None),
    ],
)
def test_the_crossover_is_where_dense_stays_ahead(sparse_seconds, density):
    cells = [
        cell(backend, seconds, **graph(1000, edges))
        for edges, sparse in zip((9990, 99900, 999000), sparse_seconds, strict=True)
        for backend, seconds in (("dense", 1.0), ("coo", sparse), ("edge_list", 50.0))
    ]
    point = crossover(dense_against_sparse(table(*cells)))
    assert point == (density and pytest.approx((1000, density)))
