from gnn_impls.report.text.summaries import SUMMARIES, summaries
from tests.report.synthetic import GPU_MACHINE, MACHINE, cell, full_run, graph, table


def rows(title, *cells):
    found = {s.title: frame for s, frame in summaries(table(*cells), [MACHINE, GPU_MACHINE])}
    return found[title].to_dict("records")


def test_a_full_run_fills_every_summary():
    assert [s for s, _ in summaries(full_run(), [MACHINE, GPU_MACHINE])] == SUMMARIES


def test_the_race():
    cells = [
        cell(backend, seconds, sweeps="real race", graph=name, peak_bytes=peak, layout_bytes=10)
        for name, pyg in (("a", 2.0), ("b", 8.0))
        for backend, seconds, peak in (("fused_cpu", 1.0, 10), ("pyg", pyg, 90))
    ]
    (means,) = rows("The race", *cells)
    assert (means["speed-up"], means["smallest"]) == ("4×", "2×")
    assert (means["less peak memory"], means["with layouts"]) == ("9×", "5×")
    assert [row["speed-up"] for row in rows("The race, cell by cell", *cells)] == ["2×", "8×"]


def test_floor_threads_and_bandwidth():
    kernel = {"task": "kernel", **graph(10**6, 8 * 10**6)}
    one, two, gpu = rows(
        "Kernels and the floor",
        cell("fused_cpu", 9.0, threads=1, **kernel),
        cell("fused_cpu", 5.0, **kernel),
        cell("floor", 2.0, **kernel),
        cell("fused_gpu", 0.00256, machine="rack", device="cuda", **kernel),
    )
    assert (two["time / floor"], two["speed-up over one thread"]) == ("2.5×", "1.80×")
    assert one["time / floor"] == gpu["speed-up over one thread"] == "–"
    assert (two["share of bandwidth"], gpu["share of bandwidth"]) == ("–", "50%")


def test_a_gain_from_sparse_features_is_not_a_gain_over_pyg():
    dense, _, sparse = rows(
        "Whole training epochs",
        cell("auto", 3.0, task="epoch"),
        cell("pyg", 6.0, task="epoch"),
        cell("auto", 1.0, task="epoch_sparse"),
    )
    assert (dense["speed-up over PyG"], dense["gain from sparse features"]) == ("2×", "–")
    assert (sparse["speed-up over PyG"], sparse["gain from sparse features"]) == ("–", "3×")


def test_a_bare_edge_index_is_compared_with_the_same_back_end():
    cells = [cell("dense", 9.0), cell("coo", 2.0), cell("coo", 3.0, task="edge_index")]
    assert [row["ratio"] for row in rows("Calls with a bare edge_index", *cells)] == ["1.50×"]


def test_auto_is_compared_with_our_fastest():
    cells = [
        cell(backend, seconds, graph=name, chosen="coo" * (backend == "auto"))
        for name, auto in (("a", 1.05), ("b", 3.0))
        for backend, seconds in (("auto", auto), ("dense", 1.0), ("pyg", 0.1))
    ]
    (row,) = rows("How close auto comes", *cells)
    assert (row["workloads"], row["within 10%"], row["worst"], row["on"]) == ("2", "1", "3×", "b")


def test_only_large_cells_judge_the_predictions():
    (row,) = rows(
        "Predicted memory",
        cell("coo", 1.0, predicted_bytes=1),
        cell("coo", 1.0, graph="b", peak_bytes=2**26, layout_bytes=2**26, predicted_bytes=2**28),
    )
    assert (row["cells"], row["within 30%"], row["highest"]) == ("1", "0", "2×")


def test_equality_shows_mismatches():
    wrong = cell("mine", status="mismatch", checked="sampled", error=0.5, mode="training")
    (row,) = rows("Equality", cell("mine", 1.0), wrong)
    assert (row["sampled"], row["mismatches"], row["largest GCN error"]) == ("1", "1", "5.0e-01")
