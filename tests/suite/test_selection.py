import pytest

from gnn_impls import Backend, register_backend
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS, Sweep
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


def test_a_plugin_joins_the_general_sweeps_only():
    register_backend(type("Mine", (Backend,), {"name": "mine"}))
    assert "mine" in backends(OPEN) & backends(Sweep("general", ("a",), ("coo", "auto")))
    assert backends(Sweep("fixed", ("a",), ("coo",))) == {"coo"}


def test_threads_double_up_to_all(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 6)
    cells = on_cpu(Sweep("threads", ("a",), vary_threads=True))
    assert {cell.threads for cell in cells} == {1, 2, 4, 6}


@pytest.mark.parametrize("preset", PRESETS)
def test_every_cell_has_its_own_stored_name(preset):
    cells = on_cpu(*(SWEEPS[name] for name in PRESETS[preset]))
    assert len({cell.key for cell in cells}) == len(cells)


@pytest.mark.parametrize("field", ["backends", "models", "modes", "devices"])
def test_an_unknown_name_is_refused(field):
    with pytest.raises(ValueError, match="'nope' is not a known"):
        select([OPEN], Selection(**{field: ["nope"]}))


def test_an_empty_choice_is_refused():
    with pytest.raises(ValueError, match="no benchmark matches"):
        on_cpu(Sweep("fixed", ("a",), ("coo",)), backends=["dense"])
