import ast
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from gnn_impls import Backend, register_backend
from gnn_impls.backends.shared import registry
from gnn_impls.catalog import MODELS
from gnn_impls.suite.cells import default_shape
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


def test_the_crossover_sweep_places_one_within_a_factor_of_1_3():
    assert len(SWEEPS["crossover"]) >= 3
    for part in SWEEPS["crossover"]:
        edges = [int(name.rpartition("e")[2]) for name in part.graphs]
        assert max(more / fewer for fewer, more in pairwise(edges)) <= 1.3**2


def test_a_variant_joins_a_stored_name_only_when_it_is_set():
    plain, variant = on_cpu(
        OPEN,
        replace(OPEN, variant="edge8"),
        backends=["coo"],
        models=["gat"],
        modes=["training"],
        threads=[1],
    )
    assert plain.key == "timings.Layer.time_call('a threads=1', 'gat', 'training', 'coo', 'cpu')"
    assert variant.key == plain.key.replace("threads=1", "threads=1 edge8")


def test_bench_names_every_sweep_under_its_task():
    source = ast.parse((Path(__file__).parents[2] / "bench" / "timings.py").read_text())
    classes = [node for node in source.body if isinstance(node, ast.ClassDef)]
    words = {c.keywords[0].value.value: re.findall(r"\w+", ast.get_docstring(c)) for c in classes}
    assert [name for name, parts in SWEEPS.items() if name not in words[parts[0].task]] == []


def test_threads_double_up_to_all(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 6)
    cells = on_cpu(Sweep("threads", ("a",), vary_threads=True))
    assert {cell.threads for cell in cells} == {1, 2, 4, 6}


@pytest.mark.parametrize("preset", PRESETS)
def test_every_cell_has_its_own_stored_name(preset):
    cells = on_cpu(*sweeps_named(PRESETS[preset]))
    assert len({cell.key for cell in cells}) == len(cells)


@pytest.mark.parametrize("field", ["backends", "models", "modes", "devices"])
def test_an_unknown_name_is_refused(field):
    with pytest.raises(ValueError, match="'nope' is not a known"):
        select([OPEN], Selection(**{field: ["nope"]}))


def test_an_empty_choice_is_refused():
    with pytest.raises(ValueError, match="no benchmark matches"):
        on_cpu(Sweep("fixed", ("a",), ("sparse",)), backends=["dense"])
