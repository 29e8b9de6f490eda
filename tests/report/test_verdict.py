import pandas as pd
import pytest

from gnn_impls.report.text.verdict import answers, verdict
from tests.report.synthetic import GAT, OWN_MODEL, cell, full_run, graph, table


def sentences(*cells):
    return verdict(answers(table(*cells)))


def test_a_back_end_that_is_wrong_in_one_mode_is_not_recommended():
    cells = [cell("mine", 1), cell("coo", 2), cell("dense", 4)]
    cells += [cell("mine", status="mismatch", mode="training"), cell("coo", 2, mode="training")]
    (answer,) = answers(table(*cells))
    assert answer.sentences[-1].startswith("Use coo")


def test_the_answer_on_one_graph():
    seconds = {"pyg": 4, "fused_cpu": 0.5, "auto": 0.5, "edge_list": 58, "coo": 2, "article": 60}
    cells = [cell(*pair) for pair in seconds.items()]
    cells += [cell("dense", 1, peak_bytes=5 * 2**20), cell("mine", status="mismatch")]
    (answer,) = answers(table(*cells))
    speed, memory, choice = answer.sentences
    assert "for GCN, dense wins: it is 2× faster than coo" in speed
    assert "3× the memory of sparse for GCN" in memory
    assert choice.startswith("Use fused_cpu, which wins 1 of 1 comparison")
    assert choice.endswith("8× faster for GCN.")
    assert answer.notes == ["8 benchmarks: 7 timed, 1 mismatch (mine)."]
    methods = [row[0] for row in answer.rows[1:]]
    assert methods == ["article", "coo", "edge_list", "dense", "fused_cpu", "pyg", "mine"]
    assert answer.rows[4] == ["dense", "dense matrix, tuned", "1 s", "6 MiB"]
    assert answer.rows[-1][2:] == ["mismatch", "–"]


@pytest.mark.parametrize(
    ("dense", "text"),
    [
        (cell("dense", 4.0), "sparse wins: csr is 4× faster than dense"),
        (cell("dense", 1.02), "dense ties"),
        (cell("dense", status="too_large"), "sparse wins: dense is out of memory"),
        (cell("dense", status="too_slow"), "sparse wins: dense is too slow"),
    ],
)
def test_dense_or_sparse(dense, text):
    assert text in sentences(dense, cell("csr", 1.0), cell("coo", 2.0))[0]


def test_the_crossovers_and_the_limit_of_dense_are_named():
    cells = [
        cell(backend, seconds, sweeps="density", **one)
        for one, factor in ((graph(1000, 9990), 1), (graph(1000, 999000), 100))
        for backend, seconds in (("dense", 1), ("coo", factor / 3), ("csr", factor / 30))
    ]
    too_large = cell("dense", status="too_large", **graph(10**5, 10**6))
    speed, memory, *_ = sentences(*cells, too_large)
    assert "COO and edge list at 3% for GCN, and CSR at 30% for GCN" in speed
    assert "no longer fits at 100,000 nodes" in memory


@pytest.mark.parametrize(
    ("gat", "text"),
    [
        ("too_large", "no longer fits at 100,000 nodes."),
        ("too_slow", "no longer fits at 100,000 nodes for GCN."),
    ],
)
def test_the_limit_of_dense_names_a_model_only_if_they_differ(gat, text):
    large = graph(10**5, 10**6)
    cells = [cell("dense", 1.0), cell("dense", status="too_large", **large)]
    assert text in " ".join(sentences(*cells, cell("dense", status=gat, model="gat", **large)))


def test_a_full_run_is_answered_with_gcn_and_gat_on_the_largest_graph_that_all_ran():
    cells = full_run()
    others = cells[cells.model == "gcn"]
    answer, _ = answers(pd.concat([cells, others.assign(model="x"), others.assign(variant="y")]))
    assert answer.rows[0][2:] == ["GCN time", "GCN memory", "GAT time", "GAT memory"]
    assert "training call of GCN 64→64 and GAT 64→8 heads of 8" in answer.caption
    assert "4,096 nodes" in answer.caption
    assert len(answer.sentences) == 3


def test_a_users_model_is_answered_by_its_name():
    choice, _ = sentences(cell("pyg", 3.0, **OWN_MODEL), cell("csr", 1.0, **OWN_MODEL))
    assert choice.startswith("Use csr") and choice.endswith("3× faster for MyNet.")


def test_a_tie_is_no_recommendation():
    assert sentences(cell("csr", 1.0, **GAT), cell("coo", 1.01, **GAT))[0].startswith("No method")


def test_gains_and_losses_that_cancel_are_a_tie_with_pyg():
    cells = [cell("csr", 1), cell("pyg", 2)]
    cells += [cell("csr", 2, mode="training"), cell("pyg", 1, mode="training")]
    cells += [cell("csr", 1, **graph(64, 256)), cell("coo", 2, **graph(64, 256))]
    assert "it is on average tied for GCN" in " ".join(sentences(*cells))


def test_a_mismatch_of_pyg_voids_its_ratio():
    cells = cell("fused_cpu", 1.0), cell("pyg", 9.0), cell("pyg_sparse", status="mismatch")
    text = " ".join(sentences(*cells))
    assert "void" in text
    assert "×" not in text


def test_each_device_has_its_own_answer():
    lines = sentences(cell("fused_cpu", 1.0), cell("pyg", 9.0, device="cuda"))
    assert lines[::3] == ["On desk (cpu):", "On desk (cuda):"]
    assert lines[1::3] == ["Only fused_cpu got a time.", "Only pyg got a time."]
