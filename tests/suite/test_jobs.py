"""Every job with every model and contender, on a tiny graph."""

import math
import re
from dataclasses import replace
from pathlib import Path

import pytest
import scipy.sparse
import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Data

from gnn_impls import register_backend
from gnn_impls.backends import Backend, BackendUnavailable
from gnn_impls.backends.edge_list import EdgeList
from gnn_impls.data.generators import uniform
from gnn_impls.suite import contenders
from gnn_impls.suite.catalog import MODELS, SERVED
from gnn_impls.suite.cells import MODES, Cell
from gnn_impls.suite.jobs import JOBS, batches, checked, epoch, layer, new_job
from tests.suite import wrong_backends as wrong

GRAPH = uniform(24, 60)
ON_EVERY_CHANGE = [("layer", "", "gat"), ("layer", "bipartite", "sage"), ("kernel", "", "gcn")]
ON_EVERY_CHANGE += [("batches", "molecules1", "gcn"), ("epoch", "textbook", "gcn")]
BENCHMARKS = [
    pytest.param(
        task,
        variant,
        model,
        marks=() if (task, variant, model) in ON_EVERY_CHANGE else pytest.mark.slow,
    )
    for task, variants in JOBS.items()
    for variant, job in variants.items()
    for model in MODELS
    if task != "floor" and job.serves(model)
]
QUICK = [name for name in contenders.names() if not contenders.find(name).compiles]


@pytest.fixture(autouse=True)
def _tiny_data_sets(monkeypatch):
    nodes = torch.arange(GRAPH.num_nodes)
    labelled = Data(torch.rand(len(nodes), 6), GRAPH.edge_index, y=nodes % 7, train_mask=nodes < 9)
    sizes = [4 + seed % 3 for seed in range(130)]
    molecules = [Data(edge_index=uniform(n, n, n).edge_index, num_nodes=n) for n in sizes]
    monkeypatch.setattr(epoch, "load_dataset", lambda _: [labelled])
    monkeypatch.setattr(epoch, "WIDE", 64)  # a width that the kernels have met
    monkeypatch.setattr(batches, "BATCHES", 2)
    monkeypatch.setattr(batches, "load_dataset", lambda _: molecules)


def cell_of(task, model, mode, backend, variant=""):
    shape = {"in_channels": 6, "out_channels": 64, "heads": 1}
    if model in MODELS and MODELS[model].heads:
        shape |= {"out_channels": 8, "heads": 8}
    setup = {"dtype": "float32", "threads": 1, "backend": backend, "device": "cpu"}
    return Cell(task=task, graph="tiny", model=model, mode=mode, variant=variant, **shape, **setup)


def run(cell, shared=None):
    job = new_job(cell, GRAPH, shared)
    job.prepare()
    assert job.check().error < 1e-4, cell
    job.timed_call()
    assert job.check().error < 1e-4, cell
    return job


@pytest.mark.parametrize("variant", ["textbook", "textbook_torch_dropout"])
def test_the_textbook_program_gets_our_dropout_unless_it_keeps_torchs(variant):
    job = run(cell_of("epoch", "gcn", "training", "auto", variant))
    assert (type(job.model) is epoch._Textbook) == (variant == "textbook_torch_dropout")


@pytest.mark.parametrize(("task", "variant", "model"), BENCHMARKS)
def test_every_contender_is_right_in_every_job(task, variant, model):
    modes = ["training"] if task.startswith("epoch") else MODES
    names = [name for name in QUICK if contenders.find(name).applies(task, "cpu")]
    cells = [cell_of(task, model, mode, name, variant) for mode in modes for name in names]
    ran = [run(c).cell.backend for c in cells if not contenders.find(c.backend).refusal(c)]
    assert {"dense", "coo", "edge_list", "auto"} <= set(ran)


@pytest.mark.slow
def test_the_compiled_peer_is_compiled_and_right():
    cell = cell_of("layer", "gcn", "inference", "pyg_compiled")
    if reason := contenders.find(cell.backend).refusal(cell):
        pytest.skip(reason)
    counters = torch._dynamo.utils.counters["stats"]
    before = counters["unique_graphs"]
    run(cell)
    assert counters["unique_graphs"] == before + 1


def test_auto_says_what_it_chose_and_how_large_its_layout_is():
    job = run(cell_of("batches", "gcn", "inference", "auto"))
    assert job.facts["chosen"] == job.calls[0].module.road.name
    facts = run(cell_of("layer", "gat", "inference", "auto")).facts
    assert contenders.find(facts["chosen"]).group != "auto" and facts["layout_bytes"] > 0


def prepared(backend, model="gcn", graph=GRAPH, task="layer", variant="", shared=None):
    name = backend if isinstance(backend, str) else register_backend(backend).name
    job = new_job(cell_of(task, model, "inference", name, variant), graph, shared)
    job.prepare()
    return job


@pytest.mark.parametrize("backend", [wrong.StaleBuffer, wrong.Cached])
@pytest.mark.parametrize("task", ["layer", "kernel"])
@pytest.mark.parametrize("mirrored_edges", [0, 10**6])
def test_what_is_right_only_once_fails_the_second_check(backend, task, mirrored_edges, monkeypatch):
    monkeypatch.setattr(layer, "MIRRORED_EDGES", mirrored_edges)
    job = prepared(backend, task=task)
    assert job.check().complaint(1e-4) is None
    job.timed_call()
    assert job.check().complaint(1e-4).startswith("its output differs from the reference")


def test_a_call_must_leave_its_inputs_alone():
    check = prepared(wrong.Scribbles, "gat").check()
    assert check.complaint(1e-4) == "its att_dst was changed by a call"
    job = prepared("edge_list")
    job.check()
    job.x.numpy()[3, 3] = 0  # as one of the timed calls might
    assert job.check().complaint(1e-4) == "its x was changed by a call"


def test_one_wrong_row_of_a_large_graph_is_found(tmp_path):
    graph = uniform(20_000, 140_000)
    assert prepared("edge_list", graph=graph, shared=tmp_path).check().error < 1e-4
    assert prepared(wrong.OneRow, graph=graph, shared=tmp_path).check().error > 1e-2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("mirrored_edges", "references"), [(10**6, 2), (0, 1)])
def test_the_cells_of_a_workload_share_their_references(
    model, mirrored_edges, references, tmp_path, monkeypatch
):
    computed, compute = [], checked.expected_tensors
    monkeypatch.setattr(checked, "expected_tensors", lambda *a: computed.append(1) or compute(*a))
    monkeypatch.setattr(layer, "MIRRORED_EDGES", mirrored_edges)
    for name in ("edge_list", "pyg", "dense"):
        run(cell_of("layer", model, "training", name), tmp_path)
    assert len(computed) == references


@pytest.mark.parametrize("variant", JOBS["batches"])
def test_each_call_on_a_batch_meets_a_new_graph(variant, monkeypatch):
    built = []

    class Counting(EdgeList):
        name = "counting"

        def prepare_gcn(self, weighted):
            built.append(1)
            return super().prepare_gcn(weighted)

    monkeypatch.setattr(batches, "SEEDS", 4)
    job = prepared(Counting, task="batches", variant=variant)
    for _ in range(7):
        job.timed_call()
    assert len(built) == 7


@pytest.mark.parametrize("model", MODELS)
def test_pygs_sparse_forms_run_in_float64(model):
    run(replace(cell_of("layer", model, "training", "pyg_sparse"), dtype="float64"))


@pytest.mark.parametrize(
    ("model", "variant"),
    [*((model, "") for model in MODELS), ("sage", "bipartite"), ("gat", "edge8")],
)
def test_each_of_pygs_sparse_forms_is_right(model, variant):
    job = run(cell_of("layer", model, "training", "pyg_sparse", variant))
    forms = job._forms(job.inputs, job.graph)
    assert {"torch CSR", "EdgeIndex"} <= set(forms)
    for form in forms.values():
        job._use(form)
        assert job.check().error < 1e-4 and job.facts["layout_bytes"] > 4 * GRAPH.num_edges


@pytest.mark.parametrize(("model", "variant"), [("gcn", ""), ("gat", ""), ("gat", "edge8")])
@pytest.mark.parametrize("mode", MODES)
def test_pyg_sparse_records_the_memory_of_its_leanest_form(model, variant, mode):
    job = run(cell_of("layer", model, mode, "pyg_sparse", variant))
    forms, needs = job._forms(job.inputs, job.graph), []
    for form in forms.values():
        job._use(form)
        job.check()
        needs.append(job.peak_bytes() + job.facts["layout_bytes"])
        assert job.facts["layout_bytes"] > 4 * 8 * GRAPH.num_edges * (variant == "edge8")
    assert job.facts.get("least_bytes") == (min(needs) if len(forms) > 1 else None)


@pytest.mark.parametrize("model", ["gcn", "gat", "sage"])
@pytest.mark.parametrize("mode", MODES)
def test_each_of_pygs_sparse_forms_is_right_on_new_graphs(model, mode):
    job = run(cell_of("batches", model, mode, "pyg_sparse"))
    readers = job.contender.readers(job.operator, job.layer, job.calls[0].inputs)
    assert ("EdgeIndex" in readers) == ((model, mode) != ("gat", "inference"))
    for reader in readers.values():
        job._use(reader)
        assert job.check().error < 1e-4


def test_the_check_of_a_sparse_epoch_meets_sparse_features():
    job, layouts = run(cell_of("epoch_sparse", "gcn", "training", "csr")), []
    for conv in job.model.convs:
        conv.register_forward_pre_hook(lambda _, given: layouts.append(given[0].layout))
    job.check()
    assert layouts == [torch.sparse_csr, torch.strided]


def test_the_first_peak_of_an_epoch_is_that_of_any_other():
    job = new_job(cell_of("epoch", "gcn", "training", "csr"), GRAPH)
    job.prepare()
    job.check()
    assert job.peak_bytes() == job.peak_bytes()


def test_the_scan_has_the_layers_that_the_manual_lists():
    manual = (Path(__file__).parents[2] / "docs" / "accelerate.md").read_text()
    rows = [line.split("|")[1] for line in manual.splitlines() if line.startswith("| `")]
    listed = set(re.findall(r"`(\w+)`", " ".join(rows)))
    assert {name for name in listed if hasattr(pyg, name)} == set(SERVED)


@pytest.mark.parametrize("name", SERVED)
def test_each_served_layer_can_be_timed(name):
    try:
        job = run(cell_of("accelerated", name, "training", "edge_list", "new"))
    except BackendUnavailable as error:
        assert "torch-sparse" in str(error)
    else:
        assert isinstance(job.model, getattr(pyg, name)) and "input 0" in job.call()


def test_a_peak_holds_the_output_and_a_plug_ins_arrays_count():
    class Scipy(Backend):
        name = "scipy"

        def prepare_gcn(self, weighted):
            pairs = weighted.edges.target.numpy(), weighted.edges.source.numpy()
            return scipy.sparse.csr_array((weighted.coefficients().numpy(), pairs))

        def gcn(self, layout, x):
            return torch.from_numpy(layout @ x.numpy())

    class Hidden(Scipy):
        name = "hidden"

        def prepare_gcn(self, weighted):
            return super().prepare_gcn(weighted).dot

        def gcn(self, layout, x):
            return torch.from_numpy(layout(x.numpy()))

    jobs = [prepared(backend) for backend in ("fused_cpu", Scipy, Hidden)]
    for job in jobs:
        assert job.check().error < 1e-4 and job.peak_bytes() >= GRAPH.num_nodes * 64 * 4
    assert (jobs[1].facts["layout_bytes"] or math.inf) >= 8 * GRAPH.num_edges
    assert jobs[2].facts["layout_bytes"] is None


def test_an_unknown_model_or_contender_is_an_error():
    with pytest.raises(ValueError, match="'chebyshev' is not a known model"):
        new_job(cell_of("layer", "chebyshev", "inference", "auto"), GRAPH)
    with pytest.raises(ValueError, match="'dgl' is not a known back end"):
        new_job(cell_of("layer", "gcn", "inference", "dgl"), GRAPH)


def test_the_floor_and_a_peer_say_why_they_cannot_run(monkeypatch):
    monkeypatch.setattr("gnn_impls.backends.fused_cpu.FusedCpu.unavailable", lambda *_: "no LLVM")
    assert (
        contenders.find("floor").refusal(cell_of("kernel", "gcn", "inference", "floor"))
        == "no LLVM"
    )
    assert "no aggregation" in contenders.find("pyg").refusal(
        cell_of("kernel", "gcn", "inference", "pyg")
    )
