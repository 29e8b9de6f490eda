import pandas as pd
import pytest

from gnn_impls.suite.report.analysis.ranking import against, against_pyg, mean
from tests.suite.report.synthetic import NAN, cell, table


@pytest.mark.parametrize(
    ("seconds", "options", "outcome"),
    [
        (1.04, {"interval": 0}, "tied"),
        (1.07, {"interval": 0.03}, "slower"),
        (1.07, {"interval": 0.1}, "tied"),
        (1.01, {"interval": 0.3}, "undecided"),
        (1.4, {"interval": 0.41}, "undecided"),
        (1.4, {"interval": 0.39, "spread": 0.5, "noisy": True}, "slower"),
        (9.0, {"interval": float("inf")}, "undecided"),
        (99.0, {"samples": 4}, "undecided"),
        # Unpaired, as under plain asv.
        (1.2, {"interval": NAN}, "slower"),
        (1.06, {"interval": NAN, "spread": 0}, "tied"),
        (1.4, {"interval": NAN, "spread": 0.3}, "undecided"),
        (1.4, {"interval": NAN, "spread": 0.1}, "slower"),
        (3.4, {"interval": NAN, "spread": 0.5, "noisy": True}, "slower"),
    ],
)
def test_what_a_pair_decides(seconds, options, outcome):
    cells = table(cell("coo", seconds, **options), cell("dense", 1.0))
    (pair,) = against(cells[:1], cells[1:]).itertuples()
    assert (pair.outcome, 1 / pair.speedup) == (outcome, pytest.approx(seconds))
    assert mean(against(cells[1:], cells[:1])).outcome == outcome.replace("slower", "faster")


def test_the_paired_ratio_decides_and_not_the_median():
    cells = table(cell("dense", 1.0), cell("coo", 2.0)).assign(seconds=[3.0, 2.0])
    assert against(cells[:1], cells[1:]).speedup[0] == 2


@pytest.mark.parametrize(("seconds", "outcome"), [(2.25, "undecided"), (2.35, "faster")])
def test_two_that_are_not_the_fastest_share_their_errors(seconds, outcome):
    cells = table(
        cell("csr", 1.0), cell("dense", 2.0, interval=0.1), cell("coo", seconds, interval=0.1)
    )
    assert against(cells[1:2], cells[2:]).outcome[0] == outcome


@pytest.mark.parametrize(
    ("doubt", "outcome"), [({"interval": 0.6}, "faster"), ({"cpu_share": 0.7}, "undecided")]
)
def test_noise_averages_out_over_graphs_and_a_load_does_not(doubt, outcome):
    pairs = [(cell("csr", 1.0, graph=g), cell("coo", 1.5, graph=g, **doubt)) for g in "abcdefghi"]
    cells = table(*(each for pair in pairs for each in pair))
    found = against(cells[::2], cells[1::2])
    assert set(found.outcome) == {"undecided"} and mean(found).outcome == outcome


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
    assert pd.isna(against_pyg(cells, cells).speedup[0])


def test_a_saving_is_over_a_rivals_leanest_form_even_if_that_is_slower():
    cells = table(
        cell("fused_cpu", 1.0, peak_bytes=10, layout_bytes=10),
        cell("pyg_sparse", 4.0, peak_bytes=30, layout_bytes=50, least_bytes=10),
    )
    assert against_pyg(cells[:1], cells).saving[0] == 0.5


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
