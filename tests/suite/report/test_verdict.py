import pandas as pd
import pytest

from gnn_impls.suite.report.text.verdict import answers, verdict
from tests.suite.report.synthetic import GAT, OWN_MODEL, cell, curve, full_run, graph, table


def sentences(*cells):
    """All but the one on agreement, which has its own tests."""
    return [text for text in verdict(answers(table(*cells))) if "agreed with" not in text]


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        ([cell("coo", 1)], "coo agreed with the reference, within a relative error of 2.0e-07."),
        (
            [cell("coo", 1), cell("csr", 1, error=3e-6)],
            "Both methods agreed with the reference, within a relative error of 3.0e-06.",
        ),
        (
            [
                cell("coo", 1),
                cell("csr", 1),
                cell("dense", 1),
                cell("article", 1),
                cell("article", status="mismatch", **GAT),
            ],
            "Wrong numbers came from the tutorials' dense code. All 3 other methods agreed",
        ),
    ],
)
def test_agreement_comes_first(cells, text):
    assert answers(table(*cells))[0].sentences[0].startswith(text)


def test_coo_against_the_edge_list_is_a_mean_from_the_size_shown_up():
    cells = [cell("dense", 1, **graph(100, 400))]
    for nodes, seconds in ((10, 99), (100, 2), (1000, 8)):
        cells += [cell("coo", seconds, peak_bytes=0, **graph(nodes, 4 * nodes))]
        cells += [cell("edge_list", 1, **graph(nodes, 4 * nodes))]
    text = answers(table(*cells).assign(sweeps="size"))[0].sentences[1]
    assert "COO is 4× slower than the edge list, with 0.50× the memory." in text
    assert "on average over 2 graphs of 100 to 1,000 nodes" in text


@pytest.mark.parametrize(
    ("place", "seconds", "text"),
    [
        ({"sweeps": "real"}, 0.5, " On real graphs, however, COO is 2× faster than the edge list."),
        ({"sweeps": "real"}, 3, ""),
        ({"threads": 1, **graph(9, 9)}, 1, " On one thread, however, COO ties with the edge list."),
    ],
)
def test_a_finding_says_where_it_fails(place, seconds, text):
    sizes = [{"sweeps": "size", **graph(nodes, 4 * nodes)} for nodes in (100, 1000)]
    cells = [cell(*pair, **size) for size in sizes for pair in (("coo", 2), ("edge_list", 1))]
    found = sentences(*cells, cell("coo", seconds, **place), cell("edge_list", 1, **place))[0]
    assert found.endswith(f"COO is 2× slower than the edge list, with 1.00× the memory.{text}")


def test_nothing_rests_on_few_rounds():
    small, large = graph(100, 400), graph(1000, 4000)
    sure = [cell("article", 3, **small), cell("edge_list", 1, **small)]
    unsure = [cell("article", 57, samples=1, **large), cell("edge_list", 1, **large)]
    (answer,) = answers(table(*sure, *unsure))
    assert "3× slower" in answer.sentences[1] and "57" not in str(answer)
    (answer,) = answers(table(*unsure))
    assert "undecided" in answer.sentences[1] and "57" not in str(answer.sentences)
    assert answer.rows[1][2] == "57 s†" and "† marks" in answer.caption


def test_a_back_end_that_is_wrong_in_one_mode_is_not_recommended():
    cells = [cell("mine", 1), cell("coo", 2), cell("dense", 4)]
    cells += [cell("mine", status="mismatch", mode="training"), cell("coo", 2, mode="training")]
    (answer,) = answers(table(*cells))
    assert answer.sentences[-1].startswith("For GCN 64→64, use coo")


def test_the_answer_on_one_graph():
    seconds = {"pyg": 4, "fused_cpu": 0.5, "auto": 0.5, "edge_list": 58, "coo": 2, "article": 60}
    cells = [cell(*pair) for pair in seconds.items()]
    cells += [cell("dense", 1, peak_bytes=5 * 2**20), cell("mine", status="mismatch")]
    (answer,) = answers(table(*cells))
    mine, _, tutorial, dense, coo, choice = answer.sentences
    assert tutorial.endswith(
        "the tutorials' dense code ties with the edge list, with 1.00× the memory."
    )
    assert coo.endswith("edges, COO is 29× faster than the edge list, with 1.00× the memory.")
    assert dense.endswith("edges, dense is 2× faster than COO, with 3× the memory.")
    assert mine.startswith("Your plug-in mine ran as GCN 64→64. In inference, it gave wrong")
    assert choice == (
        "For GCN 64→64, use fused_cpu: it is 2× faster than the next, dense (inference on cora "
        "with 1,000 nodes and 9,990 edges). fused_cpu is 8× faster than PyG at its best."
    )
    assert answer.notes == ["8 benchmarks: 7 timed, 1 mismatch (mine)."]
    methods = [row[0] for row in answer.rows[1:]]
    assert methods == ["article", "dense", "coo", "edge_list", "fused_cpu", "pyg", "mine"]
    assert answer.rows[2] == ["dense", "dense matrix, tuned", "1 s", "6 MiB"]
    assert answer.rows[-1][2:] == ["mismatch", "–"]


@pytest.mark.parametrize(
    ("dense", "text"),
    [
        (cell("dense", 4.0), "dense is 4× slower than CSR"),
        (cell("dense", 1.02), "dense ties"),
        (cell("dense", status="too_large"), "dense is out of memory"),
        (cell("dense", status="too_slow"), "dense is too slow"),
    ],
)
def test_dense_or_sparse(dense, text):
    assert text in sentences(dense, cell("csr", 1.0), cell("coo", 2.0))[0]


def test_the_crossovers_and_the_limit_of_dense_are_named():
    cells = [
        cell(backend, seconds, sweeps="density", **one)
        for one, factor in ((graph(1000, 9990), 1), (graph(1000, 999000), 100))
        for backend, seconds in (
            ("dense", 1),
            ("coo", factor / 3),
            ("edge_list", factor / 13),
            ("csr", factor / 300),
        )
    ]
    too_large = cell("dense", status="too_large", **graph(10**5, 10**6))
    text = " ".join(sentences(*cells, too_large))
    assert "overtakes COO and the edge list between 1% and 100%; it trails CSR from 1% to" in text
    assert "no longer fits in memory at 100,000 nodes" in text


@pytest.mark.parametrize(
    ("gat", "text"),
    [
        ("too_large", "no longer fits in memory at 100,000 nodes."),
        ("too_slow", "no longer fits in memory at 100,000 nodes for GCN."),
    ],
)
def test_the_limit_of_dense_names_a_model_only_if_they_differ(gat, text):
    large = graph(10**5, 10**6)
    cells = [cell("dense", 1.0), cell("dense", status="too_large", **large)]
    assert text in " ".join(sentences(*cells, cell("dense", status=gat, model="gat", **large)))


@pytest.mark.slow
def test_a_full_run_is_answered_with_gcn_and_gat_on_the_largest_graph_that_all_ran():
    cells = full_run()
    others = cells[cells.model == "gcn"]
    answer, _ = answers(pd.concat([cells, others.assign(model="x"), others.assign(variant="y")]))
    assert answer.rows[0][2:] == ["GCN time", "GCN memory", "GAT time", "GAT memory"]
    assert "training call of GCN 64→64 and GAT 64→8 heads of 8" in answer.caption
    assert "4,096 nodes" in answer.caption


def test_a_users_model_is_answered_by_its_name():
    shares = {"graph_share": 0.2, "linear_share": 0.7, "dropout_share": 0.0}
    choice, _ = sentences(
        cell("pyg", 3.0, peak_bytes=5 * 2**20, **shares, **OWN_MODEL),
        cell("csr", 1.5, **OWN_MODEL),
        cell("auto", 1.0, **OWN_MODEL),
    )
    assert choice == (
        "In inference, accelerate(model, backend='auto') is 3× faster than MyNet as it came "
        "(1 s against 3 s), and "
        "saves 4 MiB (2 MiB against 6 MiB). As it came, it spends 20% on graph layers, 70% on "
        "linear maps and 10% on other work."
    )


def test_each_model_gets_its_own_choice():
    cells = [cell("csr", 1, mode=mode) for mode in ("inference", "training")]
    cells += [cell("fused_cpu", 1.3, mode=mode) for mode in ("inference", "training")]
    gcn, gat, _ = sentences(*cells, cell("csr", 12, **GAT), cell("fused_cpu", 1, **GAT))
    assert gcn.startswith("For GCN 64→64, use csr: it is 1.30× faster than the next")
    assert gat.startswith(
        "For GAT 64→8 heads of 8, use fused_cpu: it is 12× faster than the next, csr"
    )


def test_modes_that_disagree_are_told_apart():
    cells = [cell("csr", 1), cell("coo", 2)]
    one, other, _ = sentences(
        *cells, cell("csr", 3, mode="training"), cell("coo", 1, mode="training")
    )
    assert one.startswith("For GCN 64→64, use csr") and "(inference on" in one
    assert other.startswith("For GCN 64→64, use coo") and "(training on" in other


def test_a_choice_that_loses_on_some_graph_says_so():
    small = graph(64, 256)
    cells = cell("csr", 2), cell("coo", 1), cell("csr", 1, **small), cell("coo", 9, **small)
    assert "In inference on 1 graph of 1,000 nodes, coo beats csr." in sentences(*cells)[0]


def test_auto_counts_where_its_choice_was_not_timed():
    auto = cell("auto", 1, chosen="fused_cpu")
    assert sentences(auto, cell("coo", 2))[0].startswith("For GCN 64→64, use auto")
    assert "use fused_cpu" in sentences(auto, cell("coo", 2), cell("fused_cpu", 1))[0]


@pytest.mark.parametrize(
    ("own", "text"),
    [
        (
            {"seconds": 40, "peak_bytes": 19 * 2**20},
            "it is 40× slower than the best other method, csr (40 s against 1 s), and adds 18 MiB "
            "(20 MiB against 2 MiB). Replace it with gnn_impls.GCNConv(64, 64, backend='csr').",
        ),
        (
            {"status": "too_large", "reason": "9 GiB"},
            "it is out of memory (9 GiB), while csr takes 1 s and 2 MiB of memory. Replace it with "
            "gnn_impls.GCNConv(64, 64, backend='csr').",
        ),
        (
            {"seconds": 0.5, "finding": "It overflows."},
            "it is 2× faster than the best other method, csr (500 ms against 1 s), and saves 0 B "
            "(2 MiB against 2 MiB). It overflows.",
        ),
    ],
)
def test_a_users_layer_leads(own, text):
    columns = {"group": "layer", "replacement": "ours = gnn_impls.GCNConv(64, 64)\nout = ours(x)"}
    lead, *_ = sentences(cell("csr", 1), cell("dense", 3), cell("mine", **columns, **own))
    assert lead == f"Your layer mine ran as GCN 64→64. In inference, {text}"


def test_a_batch_is_not_called_the_whole_graph():
    (answer,) = answers(table(cell("coo", 1, task="batches")))
    assert "on batches from cora with 1,000 nodes" in answer.caption


@pytest.mark.parametrize("small", [1.48, 1.52])
def test_a_tie_on_average_names_first_the_winner_on_the_largest_graph(small):
    cells = [cell("csr", 1, **graph(10, 90)), cell("fused_cpu", small, **graph(10, 90))]
    assert sentences(*cells, cell("csr", 1.5), cell("fused_cpu", 1))[0].startswith(
        "For GCN 64→64, use fused_cpu or csr: they tie (inference, on average over 2 graphs of 10 "
        "to 1,000 nodes). On 1,000 nodes, fused_cpu is 1.50× faster than csr."
    )


def test_a_tie_names_both():
    choice, _ = sentences(cell("csr", 1.0, **GAT), cell("coo", 1.01, **GAT))
    assert choice.startswith("For GAT 64→8 heads of 8, use csr or coo: they tie (")


def test_gains_and_losses_that_cancel_are_a_tie_with_pyg():
    cells = [cell("csr", 1), cell("pyg", 2)]
    cells += [cell("csr", 2, **graph(99, 256)), cell("pyg", 1, **graph(99, 256))]
    cells += [cell("csr", 1, **graph(64, 256)), cell("coo", 2, **graph(64, 256))]
    assert "csr ties with PyG at its best" in " ".join(sentences(*cells))


def test_the_lead_over_pyg_says_where_it_fails():
    costs = {"fused_cpu": 1, "csr": 1.5, "pyg": 3}
    cells = [cell(*pair, **graph(n, 4 * n)) for n in (100, 1000) for pair in costs.items()]
    cells += [cell(*pair, threads=1, **graph(100, 400)) for pair in (("fused_cpu", 2), ("pyg", 1))]
    assert "On one thread, however, fused_cpu is 2× slower than PyG." in sentences(*cells)[-2]


def test_a_choice_names_its_layer_since_another_shape_may_have_another_winner():
    wide = {"in_channels": 256, "out_channels": 256}
    cells = cell("csr", 1), cell("coo", 2), cell("csr", 2, **wide), cell("coo", 1, **wide)
    assert sentences(*cells)[0].startswith("For GCN 64→64, use csr")


@pytest.mark.parametrize(("asked", "probe"), [("density", "crossover"), ("custom", "custom probe")])
def test_graphs_that_close_in_on_a_crossover_stay_out_of_a_mean(asked, probe):
    cells = curve({0.01: 4, 0.5: 4}, asked) + curve({0.1: 1}, probe)
    assert "4× faster than the next, coo (inference, on average over 2" in sentences(*cells)[-2]


def test_a_mismatch_of_pyg_voids_its_ratio():
    cells = cell("fused_cpu", 1.0), cell("pyg", 9.0), cell("pyg_sparse", status="mismatch")
    text = " ".join(sentences(*cells))
    assert "void" in text and "Only fused_cpu got a time" in text
    assert "×" not in text


def test_each_device_has_its_own_answer():
    lines = sentences(cell("fused_cpu", 1.0), cell("pyg", 9.0, device="cuda"))
    assert lines[::3] == ["On desk (cpu):", "On desk (cuda):"]
    assert lines[1::3] == ["Only fused_cpu got a time.", "Only pyg got a time."]
