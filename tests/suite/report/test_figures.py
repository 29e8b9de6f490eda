from itertools import combinations

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

from gnn_impls.suite.report.figures.canvas import Looks, styled
from gnn_impls.suite.report.figures.charts import CHARTS, figures
from tests.suite.report.synthetic import MACHINE, cell, curve, full_run, graph, table


def draw(name, cells):
    (chart,) = (chart for chart in CHARTS if chart.name == name)
    with styled():
        figure = chart.draw(chart.select(cells), Looks(cells))
        FigureCanvasAgg(figure).draw()
    return figure


def labels(axes):
    return {text: text.get_text().strip() for text in axes.texts if text.get_text()}


@pytest.mark.parametrize(
    ("name", "sweeps"),
    [
        ("dense_vs_sparse", "density|map"),
        ("time_vs_size", "size"),
        ("memory_vs_density", "density"),
    ],
)
@pytest.mark.slow
def test_labels_never_collide_or_get_struck_through(name, sweeps):
    cells = full_run().query("model == 'gat'")
    for axes in draw(name, cells[cells.sweeps.str.contains(sweeps)]).axes:
        boxes = [Bbox(text.get_window_extent().get_points()).padded(-1) for text in labels(axes)]
        assert len(boxes) > 3
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        for line in axes.lines:
            path = line.get_transform().transform_path(line.get_path())
            assert not any(path.intersects_bbox(box, filled=False) for box in boxes)


def test_the_fused_lead_says_on_how_many_graphs_each_layer_ran():
    cells = [
        cell(backend, seconds, model=model, sweeps="race", **graph(nodes, 4 * nodes))
        for model, nodes in [("gcn", 100), ("gcn", 200), ("sage", 100)]
        for backend, seconds in [("fused_cpu", 1.0), ("csr", 2.0)]
    ]
    (axes,) = draw("fused_lead", table(*cells)).axes
    rows = [label.get_text().splitlines() for label in axes.get_yticklabels()]
    assert [(layer.split()[0], graphs) for layer, graphs in rows] == [
        ("GCN", "on 2 graphs"),
        ("GraphSAGE", "on 1 graph"),
    ]


def test_a_method_may_be_missing_from_one_panel():
    seconds = {"fused_cpu": 1.0, "csr": 2.0}
    cells = [
        cell(*pair, mode=mode) for pair in seconds.items() for mode in ("inference", "training")
    ]
    panels = draw("fused_lead", table(*cells, cell("pyg", 3.0)).assign(sweeps="race")).axes
    assert [[line.get_xdata()[0] for line in axes.lines] for axes in panels] == [
        [2, pytest.approx(3)],
        [2],
    ]


def test_each_method_has_its_line_which_says_why_it_ends():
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
        "tutorials' dense code, then too slow",
        "dense, then out of memory",
        "COO",
        "edge list",
    }
    drawn = [list(line.get_ydata()) for line in axes.lines]
    assert [1, 5] in drawn and [3, 4] in drawn


def test_a_point_has_the_interval_of_its_ratio():
    cells = [
        cell(*timing, interval=0.25, **graph(nodes, 4 * nodes))
        for nodes in (100, 1000)
        for timing in (("coo", 10.0), ("dense", 2.0))
    ]
    (axes,) = draw("time_vs_size", table(*cells)).axes
    assert axes.collections[0].get_segments()[0].tolist() == [[100, 8], [100, 12.5]]


def test_machines_share_axes_whatever_their_threads():
    cells = [
        cell("coo", nodes / threads, machine=machine, threads=threads, **graph(nodes, 4 * nodes))
        for machine, threads in (("desk", 2), ("rack", 10))
        for nodes in (100, 1000)
    ]
    (axes,) = draw("time_vs_size", table(*cells)).axes
    drawn = [(line.get_linestyle(), *line.get_ydata()) for line in axes.lines]
    assert drawn == [("-", 50, 500), ("--", 10, 100)]
    assert len(figures(table(*cells).assign(sweeps="size"), [MACHINE])) == 2


def test_the_map_has_each_method_by_itself_with_its_crossover_and_real_graphs():
    cells = [
        cell(backend, seconds, sweeps="map", **graph(1001, 1001000 // share))
        for share in (1000, 10, 1)
        for backend, seconds in (("dense", 1), ("coo", 50 / share), ("edge_list", 10 / share))
    ]
    coo, edge_list = draw("dense_vs_sparse", table(*cells)).axes
    assert list(labels(coo).values()) == ["20×", "5×", "50×"]
    assert list(labels(edge_list).values())[:3] == ["100×", "tie", "10×"]
    assert "Cora" in list(labels(edge_list).values())[-1]
    ranges = [axes.collections[0].get_segments()[0][:, 1].tolist() for axes in (coo, edge_list)]
    assert ranges == [[0.001, 0.1], [0.001, 1]]
    assert [each.get_offsets()[0, 1] for each in coo.collections[1:]] == [0.13, 0.0075, 0.00144]


def test_any_graphs_that_a_user_names_get_a_figure():
    cells = [cell("coo", size, **graph(9 * size, size**3, f"g{size}")) for size in (5, 4, 3, 2)]
    (axes,) = draw("time_by_backend", table(*cells)).axes
    assert [row.get_text() for row in axes.get_yticklabels()] == ["g2", "g3", "g4", "g5"]
    assert list(axes.lines[0].get_xdata()) == [2, 3, 4, 5]


@pytest.mark.parametrize("name", ["time_vs_density", "dense_vs_sparse", "time_by_backend"])
def test_a_time_from_few_rounds_is_marked(name):
    cells = curve({0.01: 0.5}, "custom") + curve({0.1: 9}, "custom")
    cells[-1]["samples"] = 1
    texts = [text for axes in draw(name, table(*cells)).axes for text in labels(axes).values()]
    assert sum(text.endswith("†") for text in texts) == 1


def test_a_figure_shows_the_steady_time():
    cells = table(*curve({0.01: 0.5, 0.1: 9})).assign(steady_seconds=[7, 3, 7, 60])
    (axes,) = draw("time_vs_density", cells).axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[3, 60], [7, 7]]
