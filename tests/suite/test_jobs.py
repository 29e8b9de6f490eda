"""Every job with every model and contender, on a tiny graph."""

import pytest
import torch
from torch_geometric.data import Data

from gnn_impls.catalog import MODELS
from gnn_impls.data.generators import uniform
from gnn_impls.suite import contenders
from gnn_impls.suite.jobs import batches, epoch, new_job
from gnn_impls.suite.plan.cells import MODES, Cell

GRAPH = uniform(24, 60)
TASKS = ["layer", "edge_index", "kernel", "batches", "epoch", "epoch_sparse"]
QUICK = [name for name in contenders.names() if not contenders.find(name).compiles]


@pytest.fixture(autouse=True)
def _tiny_data_sets(monkeypatch):
    nodes = torch.arange(GRAPH.num_nodes)
    labelled = Data(torch.rand(len(nodes), 6), GRAPH.edge_index, y=nodes % 7, train_mask=nodes < 9)
    sizes = [4 + seed % 3 for seed in range(130)]
    molecules = [Data(edge_index=uniform(n, n, n).edge_index, num_nodes=n) for n in sizes]
    monkeypatch.setattr(epoch, "load_dataset", lambda _: [labelled])
    monkeypatch.setattr(batches, "load_dataset", lambda _: molecules)


def cell_of(task, model, mode, backend):
    shape = {"in_channels": 6, "out_channels": 64, "heads": 1}
    if model in MODELS and MODELS[model].heads:
        shape |= {"out_channels": 8, "heads": 8}
    setup = {"dtype": "float32", "threads": 1, "backend": backend, "device": "cpu"}
    return Cell(task=task, graph="tiny", model=model, mode=mode, **shape, **setup)


def run(cell):
    job = new_job(cell, GRAPH)
    job.prepare()
    assert job.check().error < 1e-4, cell
    job.timed_call()
    return job


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("task", TASKS)
def test_every_contender_is_right_in_every_job(task, model):
    modes = ["training"] if task.startswith("epoch") else MODES
    names = [name for name in QUICK if contenders.find(name).applies(task, "cpu")]
    cells = [cell_of(task, model, mode, name) for mode in modes for name in names]
    ran = [run(c).cell.backend for c in cells if not contenders.find(c.backend).refusal(c)]
    assert {"dense", "coo", "edge_list", "auto"} <= set(ran)


def test_the_compiled_peer_is_compiled_and_right():
    cell = cell_of("layer", "gcn", "inference", "pyg_compiled")
    if reason := contenders.find(cell.backend).refusal(cell):
        pytest.skip(reason)
    counters = torch._dynamo.utils.counters["stats"]
    before = counters["unique_graphs"]
    run(cell)
    assert counters["unique_graphs"] == before + 1


def test_auto_says_what_it_chose_and_how_large_its_layout_is():
    facts = run(cell_of("layer", "gat", "inference", "auto")).facts
    assert contenders.find(facts["chosen"]).group != "auto" and facts["layout_bytes"] > 0


def test_an_unknown_model_or_contender_is_an_error():
    with pytest.raises(ValueError, match="'transformer' is not a known model"):
        new_job(cell_of("layer", "transformer", "inference", "auto"), GRAPH)
    with pytest.raises(ValueError, match="'dgl' is not a known back end"):
        new_job(cell_of("layer", "gcn", "inference", "dgl"), GRAPH)
