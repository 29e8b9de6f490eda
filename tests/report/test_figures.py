from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

from gnn_impls.report.analysis.selection import in_sweeps
from gnn_impls.report.figures.canvas import colours_of, styled
from gnn_impls.report.figures.charts import CHARTS
from tests.report.synthetic import cell, full_run, graph, table


def draw(name, cells):
    (chart,) = (chart for chart in CHARTS if chart.name == name)
    with styled():
        figure = chart.draw(in_sweeps(cells, *chart.sweeps.split()), colours_of(cells))
        FigureCanvasAgg(figure).draw()
    return figure


def labels(axes):
    return {text: text.get_text().strip() for text in axes.texts if text.get_text()}


@pytest.mark.parametrize("name", ["dense_vs_sparse", "time_vs_size", "memory_vs_density", "race"])
def test_labels_never_collide_or_get_struck_through(name):
    cells = full_run()
    for axes in draw(name, cells[cells.device == "cpu"]).axes:
        boxes = [Bbox(text.get_window_extent().get_points()).padded(-1) for text in labels(axes)]
        assert len(boxes) > 3
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        for line in axes.lines:
            path = line.get_transform().transform_path(line.get_path())
            assert not any(path.intersects_bbox(box, filled=False) for box in boxes)


def test_the_race_says_on_how_many_graphs_each_layer_ran():
    cells = [
        cell(backend, seconds, model=model, sweeps="race", **graph(nodes, 4 * nodes))
        for model, nodes in [("gcn", 100), ("gcn", 200), ("sage", 100)]
        for backend, seconds in [("fused_cpu", 1.0), ("csr", 2.0)]
    ]
    (axes,) = draw("race", table(*cells)).axes
    rows = [label.get_text().splitlines() for label in axes.get_yticklabels()]
    assert [(layer.split()[0], graphs) for layer, graphs in rows] == [
        ("GCN", "on 2 graphs"),
        ("GraphSAGE", "on 1 graph"),
    ]


def test_a_line_is_the_best_of_its_kind_and_says_why_it_ends():
    small, large = graph(100, 400), graph(1000, 4000)
    cells = [
        *(cell(name, 1.0, **small) for name in ("article", "dense", "coo", "auto")),
        cell("edge_list", 3.0, **small),
        cell("edge_list", 4.0, **large),
        cell("coo", 5.0, **large),
        cell("article", status="too_slow", **large),
        cell("dense", status="too_large", **large),
    ]
    (axes,) = draw("time_vs_size", table(*cells).assign(sweeps="size")).axes
    assert set(labels(axes).values()) == {
        "tutorials' dense, then too slow",
        "dense, then out of memory",
        "COO and edge list",
    }
    assert [1, 4] in [list(line.get_ydata()) for line in axes.lines]


def test_the_map_has_a_ratio_in_each_square_the_crossover_and_the_limit_of_dense():
    sparse_seconds = {100: (0.5, 2, 4), 1000: (0.1, 0.99, 3)}
    cells = [
        cell(backend, seconds, **graph(nodes, nodes * (nodes - 1) // share))
        for nodes, column in sparse_seconds.items()
        for share, sparse in zip((100, 10, 1), column, strict=True)
        for backend, seconds in (("dense", 1), ("csr", sparse), ("coo", 9), ("fused_cpu", 0.01))
    ]
    cells.append(cell("dense", status="too_large", **graph(10**5, 10**6)))
    (axes,) = draw("dense_vs_sparse", table(*cells).assign(sweeps="map")).axes
    *squares, limit = labels(axes).values()
    assert (squares, limit) == (["2×", "2×", "4×", "10×", "tie", "3×"], "dense does not fit")
    np.testing.assert_equal(axes.lines[0].get_ydata(), [0.5, 0.5, 1.5, 1.5])
