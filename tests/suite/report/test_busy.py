import pytest

from gnn_impls.suite.cli import output
from gnn_impls.suite.report.text.advice import advice
from gnn_impls.suite.report.text.verdict import answers
from tests.suite.report.synthetic import NAN, cell, curve, table


def pair(fast_share, slow_share, gap=5):
    return table(cell("csr", 1, cpu_share=fast_share), cell("fused_cpu", gap, cpu_share=slow_share))


def printed(results):
    document = {"report": "report.html", "answers": [each._asdict() for each in answers(results)]}
    return output.comparison(results, document)


@pytest.mark.parametrize(
    ("shares", "gap", "winner"),
    [
        ((1, 0.9), 5, "csr"),
        ((NAN, NAN), 5, "csr"),
        ((0.5, 0.5), 5, None),
        ((1, 0.5), 5, None),
        ((0.5, 1), 5, "csr"),  # it won in spite of the load
        ((0.5, 1), 1.01, None),  # and might not have tied without it
        ((0.7, 0.7), 5, "csr"),  # waiting explains a factor of 2.5 at most
        ((0.7, 0.7), 1.8, None),
    ],
)
def test_no_winner_is_named_that_depends_on_the_load(shares, gap, winner):
    (found,) = advice(pair(*shares, gap))
    assert (found["winner"], found["busy"], found["tie"]) == (winner, not winner, False)


def test_compare_says_so_first_and_recommends_nothing():
    said = printed(pair(0.5, 0.5))
    assert said.startswith("The machine was busy: 2 of 2 timings had on average only 50%")
    assert not any(word in said for word in ("wins", "faster", " use ", "layer ="))
    assert "- The machine was busy" in said and "undecided" in said


def test_an_idle_machine_gets_no_warning():
    assert "busy" not in printed(pair(1, 0.95))


def test_a_mean_covers_the_close_graphs_too():
    cells = curve({0.001: 1, 0.01: 1, 0.1: 4, 0.5: 16}, cpu_share=0.6, threads=1)
    choice = answers(table(*cells))[0].sentences[-1]
    assert "use dense: it is 2.8× faster than the next, coo" in choice and "4 graphs" in choice


@pytest.mark.parametrize(("drift", "said"), [(2.1, True), (1.2, False), (NAN, False)])
def test_much_drift_is_said_once(drift, said):
    notes = answers(pair(1, 1).assign(drift=drift))[0].notes
    assert sum("speed changed by up to 2.1×" in note for note in notes) == said
    assert len(notes) == 1 + said
