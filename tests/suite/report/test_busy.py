import pytest

from gnn_impls.suite.cli import output
from gnn_impls.suite.report.analysis.ranking import winners
from gnn_impls.suite.report.text.verdict import answers
from tests.suite.report.synthetic import NAN, cell, table

pytestmark = pytest.mark.minds_the_load


def race(fast_share, slow_share, gap=5):
    return table(cell("csr", 1, cpu_share=fast_share), cell("fused_cpu", gap, cpu_share=slow_share))


@pytest.mark.parametrize(
    ("shares", "gap", "winner"),
    [
        ((1, 0.9), 5, "csr"),
        ((NAN, NAN), 5, "csr"),
        ((0.5, 0.5), 5, ""),
        ((1, 0.5), 5, ""),
        ((0.5, 1), 5, "csr"),  # it won in spite of the load
        ((0.5, 1), 1.01, ""),  # and might not have tied without it
        ((0.7, 0.7), 5, "csr"),  # waiting explains a factor of 2.5 at most
        ((0.7, 0.7), 1.8, ""),
    ],
)
def test_no_winner_is_named_that_depends_on_the_load(shares, gap, winner):
    (found,) = winners(race(*shares, gap)).itertuples()
    assert (found.winner, found.busy, found.tie) == (winner, not winner, False)


def test_compare_says_so_first_and_recommends_nothing():
    results = race(0.5, 0.5)
    said = output.comparison(results, document := {"report": "report.html"})
    assert said.startswith("The machine was busy: 2 of 2 timings had on average only 50%")
    assert not any(word in said for word in ("wins", "faster", "Use ", "layer ="))
    assert document["advice"][0]["winner"] is None
    assert answers(results)[0].sentences[0].startswith("The machine was busy")


def test_an_idle_machine_gets_no_warning():
    assert "busy" not in output.comparison(race(1, 0.95), {"report": "report.html"})
