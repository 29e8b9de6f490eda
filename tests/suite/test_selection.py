import ast
from dataclasses import replace
from pathlib import Path

import pytest

from gnn_impls import Backend, register_backend
from gnn_impls.backends import registry
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Shape, default_shape
from gnn_impls.suite.plan.axes import benchmark_name, key_of, slots, tag_of
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS, Sweep, sweeps_named
from gnn_impls.suite.plan.selection import Selection, select

OPEN = Sweep("open", ("a",))


def on_cpu(*sweeps, **filters):
    return select(sweeps, Selection(devices=["cpu"], **filters))


def backends(sweep, **filters):
    return {cell.backend for cell in on_cpu(sweep, **filters)}


def test_filters_multiply():
    cells = on_cpu(
        OPEN, backends=["coo", "pyg"], models=["gat"], modes=["training"], threads=[1, 3]
    )
    assert [(cell.threads, cell.backend) for cell in cells] == [
        (threads, name) for threads in (1, 3) for name in ("coo", "pyg")
    ]
    assert {(c.model, c.mode, c.heads, c.out_channels) for c in cells} == {
        ("gat", "training", 8, 8)
    }


def test_a_cell_of_two_sweeps_runs_once_with_both_tags():
    cells = on_cpu(OPEN, Sweep("wider", ("a", "b")), backends=["coo"])
    assert len(cells) == 8
    assert {(cell.graph, cell.sweeps) for cell in cells} == {("a", "open wider"), ("b", "wider")}


@pytest.mark.parametrize("name", ["fused_gpu", "pyg_compiled"])
def test_some_run_only_when_named(name):
    assert name not in backends(OPEN)
    assert backends(OPEN, backends=[name]) == {name}


def test_compiled_pyg_races_in_both_modes():
    cells = on_cpu(*SWEEPS["race"])
    assert {cell.mode for cell in cells if cell.backend == "pyg_compiled"} == {
        "inference",
        "training",
    }


def test_a_sweep_selects_by_group():
    register_backend(type("Mine", (Backend,), {"name": "mine"}))
    assert backends(Sweep("some", ("a",), ("sparse", "plugin"))) == {"coo", "edge_list", "mine"}
    assert {cell.group for cell in on_cpu(Sweep("some", ("a",), ("peer",)))} == {"peer"}


def test_a_new_back_end_joins_every_sweep_of_its_group(monkeypatch):
    register_backend(type("Ell", (Backend,), {"name": "ell", "group": "sparse"}))
    monkeypatch.setitem(registry.BUILT_IN, "ell", "")
    for sweep in sweeps_named(SWEEPS):
        names = {cell.backend for cell in on_cpu(OPEN, sweep) if sweep.tag in cell.sweeps}
        assert ("ell" in names) == ("coo" in names)


def test_a_named_model_joins_the_sweeps_that_are_not_about_shapes():
    gcn = Sweep("open", ("a",), shapes=(default_shape("gcn"),))
    cells = on_cpu(gcn, replace(gcn, tag="closed", any_model=False), models=["gat"])
    assert {(cell.model, cell.heads, cell.sweeps) for cell in cells} == {("gat", 8, "open")}


def test_quick_stays_with_gcn_and_gat_and_full_has_every_model():
    quick, full = (on_cpu(*sweeps_named(PRESETS[name])) for name in ("quick", "full"))
    assert {cell.model for cell in quick} == {"gcn", "gat"}
    for tag in ("race", "density"):
        assert {cell.model for cell in full if tag in cell.sweeps.split()} == set(MODELS)


def test_what_is_unusual_joins_the_name_of_the_model():
    size = SWEEPS["size"][0]
    odd = replace(size, variant="edge8", shapes=(Shape("gat", 7, 3, 2),))
    filters = {"backends": ["coo"], "models": ["gat"], "modes": ["training"], "threads": [1]}
    plain, unusual = on_cpu(size, **filters)[0], on_cpu(odd, dtype="float64", **filters)[0]
    assert key_of(plain) == "sweeps.Size.time_call('coo', 1024, 'gat', 'training', 'cpu', 1)"
    assert key_of(unusual) == key_of(plain).replace("'gat'", "'gat 7->2x3 edge8 float64'")


def test_bench_has_a_class_for_each_tag():
    source = ast.parse((Path(__file__).parents[2] / "bench" / "sweeps.py").read_text())
    classes = [node for node in source.body if isinstance(node, ast.ClassDef) and node.keywords]
    names = {c.keywords[0].value.value: f"sweeps.{c.name}.time_call" for c in classes}
    assert names == {sweep.tag: benchmark_name(sweep.tag) for sweep in sweeps_named(SWEEPS)}
    assert list(map(tag_of, names.values())) == list(names)


@pytest.mark.parametrize("name", ["width", "race"])
def test_odd_widths_and_a_single_head_are_timed(name):
    cells = on_cpu(*SWEEPS[name], backends=["fused_cpu"])
    assert {7, 47} <= {cell.out_channels for cell in cells if cell.model == "gcn"}
    assert {100, 300} <= {cell.in_channels for cell in cells}
    assert ("gat", 1, 40) in {(cell.model, cell.heads, cell.out_channels) for cell in cells}


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [(None, {"cpu", "cuda"}), (["mps"], {"mps"}), (["cuda:0", "cuda"], {"cuda"})],
)
def test_mps_must_be_asked_for_and_a_tensors_device_is_understood(monkeypatch, asked, chosen):
    monkeypatch.setattr(registry, "devices", lambda: ["cpu", "cuda", "mps"])
    assert {cell.device for cell in select([OPEN], Selection(devices=asked))} == chosen


def test_a_second_card_is_not_mistaken_for_the_first(monkeypatch):
    monkeypatch.setattr(registry, "devices", lambda: ["cpu", "cuda"])
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES=1"):
        Selection(devices=["cuda:1"])


def test_threads_double_up_to_all(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 6)
    monkeypatch.setattr("gnn_impls.container.usable_cores", lambda: 8)
    cells = on_cpu(Sweep("threads", ("a",), vary_threads=True))
    assert {cell.threads for cell in cells} == {1, 2, 4, 6}


def test_every_cell_has_its_own_places_in_asv():
    places = [slot for cell in on_cpu(*sweeps_named(SWEEPS)) for slot in slots(cell)]
    assert len(set(places)) == len(places)


@pytest.mark.parametrize("field", ["backends", "models", "modes", "devices"])
def test_an_unknown_name_is_refused(field):
    with pytest.raises(ValueError, match="'nope' is not a known"):
        select([OPEN], Selection(**{field: ["nope"]}))


def test_an_empty_choice_is_refused():
    with pytest.raises(ValueError, match="no benchmark matches"):
        on_cpu(Sweep("fixed", ("a",), ("sparse",)), backends=["dense"])
