import pytest

from gnn_impls.suite.cli import _parser, sweeping
from gnn_impls.suite.plan import predict
from gnn_impls.suite.plan.axes import key_of, size_of
from gnn_impls.suite.plan.forecast import run_seconds
from gnn_impls.suite.plan.plan import curves


def planned(flags):
    return sweeping.planned(_parser().parse_args(f"run --device cpu {flags}".split()))[0]


def test_each_list_of_several_values_is_an_axis_of_one_curve():
    cells = planned("--nodes 100 200 --density 0.1 --width 32 --heads 1 4 --backend coo").cells
    assert {size_of(cell.graph) for cell in cells} == {(100, 990), (200, 3980)}
    assert {(c.model, c.in_channels, c.heads, c.out_channels) for c in cells} == {
        ("gcn", 32, 1, 32),
        ("gat", 32, 1, 32),
        ("gat", 32, 4, 8),
    }
    assert {cell.sweeps for cell in cells} == {"custom size heads"}
    assert len(set(map(key_of, cells))) == len(cells) == 12 and curves(cells) == [cells]


def test_a_named_sweep_is_short_for_ones_own():
    assert set(planned("--sweep size").cells) == set(planned("--nodes 32 256 1024 16384").cells)


def test_given_graphs_can_be_swept_along_width():
    cells = planned("--graph grid-n16 --width 8 16 --model sage").cells
    assert {(c.graph, c.sweeps, c.in_channels) for c in cells} == {
        ("grid-n16", "custom width", width) for width in (8, 16)
    }


def test_sweeps_that_share_a_point_take_turns_and_data_sets_do_not():
    found = curves(planned("--sweep size width density real --model gcn --backend coo").cells)
    tags = [{tag for cell in cells for tag in cell.sweeps.split()} for cells in found]
    assert tags == [{"size", "width"}, {"density"}, *[{"real"}] * 4]


def test_the_first_table_always_times_both_of_the_tutorials_layers():
    plan = planned("")
    assert {(cell.backend, cell.graph) for cell in plan.always_timed} == {
        ("article", plan.cells[0].graph)
    }
    assert {cell.model for cell in plan.always_timed} == {"gcn", "gat"}


def test_the_scan_of_layers_takes_the_name_of_a_class():
    assert {cell.model for cell in planned("--sweep layers --model APPNP").cells} == {"APPNP"}


@pytest.mark.parametrize("flags", ["--preset full", "--nodes 100000 --degree 20"])
def test_a_slower_machine_gets_a_longer_forecast(flags, monkeypatch):
    plan, forecasts = planned(f"{flags} --max-seconds 1000"), []
    for speeds in ((5e-11, 1e-11), (2e-10, 4e-11)):
        monkeypatch.setattr(predict, "_speeds", lambda is_double, speeds=speeds: speeds)
        forecasts.append(run_seconds(plan, plan.cells, []))
    assert 1.2 < forecasts[1] / forecasts[0] < 4


def test_the_forecast_counts_a_reference_once_for_all_methods(monkeypatch):
    monkeypatch.setattr(predict, "_speeds", lambda is_double: (5e-11, 1e-11))

    def forecast(backends):
        plan = planned(f"--nodes 100000 --degree 20 --backend {backends}")
        return run_seconds(plan, plan.cells, [])

    alone, both = forecast("csr"), forecast("csr coo")
    monkeypatch.setattr("gnn_impls.suite.plan.forecast.REFERENCE_CALLS", 0)
    references = alone - forecast("csr")
    assert references > 1
    assert both - forecast("csr coo") == pytest.approx(references)
