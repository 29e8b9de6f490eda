from gnn_impls.report.text.verdict import verdict
from tests.report.synthetic import cell, graph, table


def test_article_then_dense_then_pyg():
    seconds = {"article": 60, "dense": 1, "coo": 2, "edge_list": 58, "fused_cpu": 0.5, "pyg": 4}
    article, dense, fused, wins, outcomes = verdict(
        table(*(cell(*pair) for pair in seconds.items()), cell("mine", status="mismatch"))
    )
    assert "coo is 30× faster and edge_list is tied" in article
    assert dense.endswith("on cora: 2× faster in inference.")
    assert fused.endswith("fused_cpu against pyg on cora: 8× faster in inference.")
    assert "fused_cpu wins 1" in wins
    assert outcomes == "7 cells: 6 timed, 1 mismatch (mine)."


def test_both_crossovers_are_named():
    points = [
        ("density", graph(1000, 9990), 0.25),
        ("density", graph(1000, 999000), 4),
        ("size", graph(100, 1000), 4),
        ("size", graph(10000, 100000), 0.25),
    ]
    cells = [
        cell(backend, seconds, sweeps=sweep, **one)
        for sweep, one, sparse in points
        for backend, seconds in (("dense", 1.0), ("coo", sparse))
    ]
    by_density, by_size, *_ = verdict(table(*cells))
    assert "about 10% density (4× slower at 1%, 4× faster at 100%)" in by_density
    assert "up to about 1,000 nodes" in by_size


def test_the_race_gives_its_geometric_mean_and_its_worst_cell():
    cells = [
        cell(backend, seconds, sweeps="race", graph=name)
        for name, pyg in (("a", 0.5), ("b", 32.0))
        for backend, seconds in (("fused_cpu", 1.0), ("pyg", pyg))
    ]
    assert "4× faster in inference (at worst 2× slower)" in verdict(table(*cells))[0]


def test_a_mismatch_of_pyg_voids_its_ratio():
    cells = table(cell("fused_cpu", 1.0), cell("pyg", 9.0), cell("pyg_sparse", status="mismatch"))
    text = " ".join(verdict(cells))
    assert "void" in text
    assert "×" not in text


def test_each_device_has_its_own_answer():
    lines = verdict(table(cell("fused_cpu", 1.0), cell("pyg", 9.0, device="cuda")))
    assert lines == ["On desk (cpu):", "1 cell: 1 timed.", "On desk (cuda):", "1 cell: 1 timed."]
