import pytest

from gnn_impls.suite.report.text.summaries import SUMMARIES, summaries
from gnn_impls.suite.report.text.verdict import answers
from tests.suite.report.synthetic import GPU_MACHINE, MACHINE, cell, full_run, graph, table


def rows(title, *cells):
    found = {s.title: frame for s, frame in summaries(table(*cells), [MACHINE, GPU_MACHINE])}
    return found[title].to_dict("records")


@pytest.mark.slow
def test_a_full_run_fills_every_summary():
    found = [summary for summary, _ in summaries(full_run(), [MACHINE, GPU_MACHINE])]
    assert found == SUMMARIES


def test_each_sparse_method_has_its_crossovers_at_each_size():
    # Dense costs 1. The others cost in proportion to the density, and meet it at these.
    meetings = {"coo": 0.07, "edge_list": 0.02, "csr": 0.3, "fused_cpu": 3}
    cells = [
        cell(
            name,
            cost,
            peak_bytes=cost / 2,
            layout_bytes=(name == "dense") / 2,
            sweeps="crossover",
            **one,
        )
        for nodes in (101, 1001)
        for one in (graph(nodes, nodes * (nodes - 1) // share) for share in (100, 10, 1))
        for name, cost in [("dense", 1), *((n, one["density"] / d) for n, d in meetings.items())]
    ]
    # The sparse methods need half as many bytes as seconds, so dense passes COO later in memory.
    for title, coo in (("is faster", "1% and 10%"), ("needs less memory", "10% and 100%")):
        found = rows(f"Who {title} as the density grows", *cells)
        assert [row["nodes"] for row in found] == ["101", "1,001"]
        assert {
            (r["dense vs COO"], r["dense vs CSR"], r["dense vs fused kernels"]) for r in found
        } == {
            (f"overtakes between {coo}", "overtakes between 10% and 100%", "trails from 1% to 100%")
        }


def test_the_speed_up_is_over_the_strongest_rival_on_each_graph():
    cells = [
        cell(backend, seconds, sweeps="real race", graph=name, peak_bytes=peak, layout_bytes=10)
        for name, pyg in (("a", 2.0), ("b", 8.0))
        for backend, seconds, peak in (
            ("fused_cpu", 1, 10),
            ("auto", 1, 10),
            ("csr", 4.5, 10),
            ("pyg", pyg, 90),
        )
    ]
    (means,) = rows("The fused kernels by model", *cells)
    assert (means["over PyG at its best"], means["least over PyG"]) == ("4×", "2×")
    assert (means["over that rival"], means["less memory than PyG"]) == ("3×", "5×")
    assert (means["over CSR"], means["strongest rival"]) == ("4.5×", "PyG or CSR")
    graphs = rows("Times on each graph", *cells)
    leads = [(row["over the next"], row["our best over PyG"]) for row in graphs]
    assert leads == [("2×", "2×"), ("4.5×", "8×")]


def test_each_width_has_a_row_for_each_mode():
    cells = [
        cell(backend, seconds, sweeps="width", in_channels=width, out_channels=width, mode=mode)
        for width in (100, 47)
        for mode, factor in (("training", 3), ("inference", 2))
        for backend, seconds in (("fused_cpu", 1), ("csr", factor), ("coo", width))
    ]
    found = rows("The fused kernels by width", *cells)
    assert [(row["layer"], row["mode"], row["over CSR"], row["over COO"]) for row in found] == [
        ("GCN 47→47", "inference", "2×", "47×"),
        ("GCN 47→47", "training", "3×", "47×"),
        ("GCN 100→100", "inference", "2×", "100×"),
        ("GCN 100→100", "training", "3×", "100×"),
    ]


def test_small_graphs_show_the_rival_that_beats_the_fused_kernels():
    cells = [
        cell(backend, seconds, sweeps="size", **graph(nodes, 4 * nodes))
        for nodes in (1000, 10)
        for backend, seconds in (("fused_cpu", 20), ("dense", nodes), ("pyg", 60))
    ]
    found = rows("The fused kernels by size", *cells)
    leads = [(row["strongest rival"], row["over that rival"]) for row in found]
    assert leads == [("dense", "0.50×"), ("PyG", "3×")]


def test_any_sweep_and_variant_gets_a_table():
    new = {"sweeps": "novel", "variant": "long"}
    (row,) = rows(
        "Times on each graph",
        cell("pyg", 6.0, **new),
        cell("csr", 2.0, **new),
        cell("dense", status="too_large", **new),
    )
    assert (row["layer"], row["fastest"]) == ("GCN 64→64 (long)", "CSR")
    assert (row["our best over PyG"], row["CSR"], row["dense"]) == ("3×", "2 s", "out of memory")


def test_a_table_marks_what_rests_on_few_rounds():
    (row,) = rows("Times on each graph", cell("pyg", 6.0, samples=1), cell("csr", 2.0))
    assert (row["PyG"], row["CSR"], row["our best over PyG"]) == ("6 s†", "2 s", "3×†")


def test_each_accelerated_layer_has_its_time_and_memory_at_each_size():
    scan = {"task": "accelerated", "model": "EdgeConv", "variant": "new", "layout_bytes": 0}
    cells = [
        cell(backend, cost, peak_bytes=cost**2, **scan, **graph(nodes, 8 * nodes))
        for nodes, pyg in ((20, 0.5), (2000, 3))
        for backend, cost in (("auto", 1), ("pyg", pyg))
    ]
    (row,) = rows("Every layer that accelerate serves", *cells)
    assert (row["20 nodes"], row["2,000 nodes"]) == ("0.50× / 0.25×", "3× / 9×")
    counts, loss = answers(table(*cells))[0].sentences
    assert "slower in 1 and faster in 1" in counts and "is 2× slower than PyG" in loss


def test_floor_threads_and_bandwidth():
    kernel = {"task": "kernel", **graph(10**6, 8 * 10**6)}
    one, two, gpu = rows(
        "The kernels alone",
        cell("fused_cpu", 9.0, threads=1, **kernel),
        cell("fused_cpu", 5.0, **kernel),
        cell("floor", 2.0, **kernel),
        cell("fused_gpu", 0.00256, machine="rack", device="cuda", **kernel),
    )
    assert (two["time / reading"], two["speed-up over one thread"]) == ("2.5×", "1.80×")
    assert one["time / reading"] == gpu["speed-up over one thread"] == "–"
    assert (two["share of bandwidth"], gpu["share of bandwidth"]) == ("–", "50%")


def test_a_gain_from_sparse_features_is_not_a_gain_over_pyg():
    dense, sparse = rows(
        "Whole training steps",
        cell("auto", 3.0, task="epoch", sweeps="epochs"),
        cell("pyg", 6.0, task="epoch", sweeps="epochs"),
        cell("auto", 1.0, task="epoch_sparse", sweeps="epochs"),
    )
    assert (dense["our best over PyG"], sparse["our best over PyG"]) == ("2×", "–")


def test_a_bare_edge_index_is_compared_with_the_same_back_end():
    cells = [cell("dense", 9.0), cell("coo", 2.0), cell("coo", 3.0, task="edge_index")]
    assert [row["ratio"] for row in rows("Calls with a bare edge_index", *cells)] == ["1.50×"]


def test_auto_is_compared_with_our_fastest():
    cells = [
        cell(backend, seconds, graph=name, chosen="coo" * (backend == "auto"))
        for name, auto in (("a", 1.04), ("b", 3.0))
        for backend, seconds in (("auto", auto), ("dense", 1.0), ("pyg", 0.1))
    ]
    (row,) = rows("How close auto comes", *cells)
    assert (row["comparisons"], row["tied or faster"], row["worst"], row["on"]) == (
        "2",
        "1",
        "3×",
        "b",
    )


def test_only_large_cells_judge_the_predictions():
    (row,) = rows(
        "Predicted memory",
        cell("coo", 1.0, predicted_bytes=1),
        cell("coo", 1.0, graph="b", peak_bytes=2**26, layout_bytes=2**26, predicted_bytes=2**28),
    )
    assert (row["benchmarks"], row["within 30%"], row["highest"]) == ("1", "0", "2×")


def test_equality_shows_mismatches():
    wrong = cell("mine", status="mismatch", checked="sampled", error=0.5, mode="training")
    (row,) = rows("Agreement", cell("mine", 1.0), wrong)
    assert (row["checked on a sample"], row["mismatches"], row["largest error"]) == (
        "1",
        "1",
        "5.0e-01",
    )
