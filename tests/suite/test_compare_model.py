import pickle
import subprocess
import sys
import threading
import types

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data

from gnn_impls import compare_model, register_backend
from gnn_impls.backends import BackendUnavailable
from gnn_impls.backends.edge_list import EdgeList
from gnn_impls.data.generators import uniform
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.compare_model import _pickled
from gnn_impls.suite.jobs.model import Call, ModelJob

X, EDGES = torch.linspace(-1, 1, 120).view(30, 4), uniform(30, 90).edge_index
BUYS = ("user", "buys", "item")

# Its classes live in __main__, as a notebook's do, and it has no `if __name__` guard.
NOTEBOOK = """
import copy, random, sys, torch, torch_geometric.nn as pyg
from gnn_impls import compare_model

sys.modules["notebook"] = sys.modules[__name__]  # or PyG's Sequential runs this file again

class Mine(pyg.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return x_j.tanh()

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mine, self.norm = Mine(), torch.nn.BatchNorm1d(4)
        gat = pyg.GATConv(4, 2, 2, dropout=0.5)
        self.convs = pyg.Sequential("x, edge_index", [(gat, "x, edge_index -> x")])

    def forward(self, x, edge_index, scale):
        return {"logits": scale * self.convs(self.norm(self.mine(x, edge_index)), edge_index)}

model, x, edges = Net(), torch.randn(30, 4), torch.randint(30, (2, 90))
state, dice, own = copy.deepcopy(model.state_dict()), torch.get_rng_state(), random.getstate()
table = compare_model(model, x, edges, kwargs={"scale": 2}, backends="edge_list", out="o")
assert torch.equal(dice, torch.get_rng_state()) and type(model.convs[0]) is pyg.GATConv
assert random.getstate() == own
assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
assert table.ratio_low.notna().all() and table.error.max() < 1e-4, table.reason
print(table[["model", "edges", "mode", "backend", "status"]].to_csv(index=False, header=False))
"""


def test_a_model_from_a_notebook_is_timed_and_left_as_it_was(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    done = subprocess.run(
        [sys.executable, "notebook.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stdout.split() == [
        f"Net,90,{mode},{backend},ok"
        for mode in ("inference", "training")
        for backend in ("edge_list", "pyg")
    ], done.stderr
    assert "edge_list" in (tmp_path / "o" / "report.html").read_text()


def test_a_class_that_no_worker_can_import_is_named(monkeypatch):
    home = types.ModuleType("only_here")
    home.Net = type("Net", (pyg.GCN,), {"__module__": home.__name__})
    monkeypatch.setitem(sys.modules, home.__name__, home)
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*only_here"):
        compare_model(home.Net(4, 4, 1), X, EDGES, backends="edge_list", modes="inference")


def test_what_cannot_be_compared_is_refused_with_its_cause():
    model = pyg.GCN(4, 4, 1)
    with pytest.raises(ValueError, match="'pyg_sparse' does not apply"):
        compare_model(model, X, EDGES, backends="pyg_sparse")
    with pytest.raises(ValueError, match="Linear holds no message-passing layer"):
        compare_model(nn.Linear(4, 4), X)
    with pytest.raises(ValueError, match=r"must be a torch\.nn\.Module"):
        compare_model(print, X)
    model.lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*lock"):
        compare_model(model, X, EDGES)


def job_of(model, *inputs, backend="edge_list", mode="training"):
    cell = Cell("model", "inputs", "Net", mode, 0, 0, 0, "float32", 1, backend, "cpu")
    job = ModelJob(cell, pickle.loads(_pickled(Call(model, inputs, {}))), backend)
    job.prepare()
    return job


class OnData(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.SAGEConv(-1, 3)

    def forward(self, data):
        return self.conv(data.x, data.edge_index), data.x.argmax(1)


def test_a_lazy_model_on_a_data_object_passes_before_and_after_calls():
    job = job_of(OnData(), Data(X.clone().requires_grad_(), EDGES))
    assert job.check().error < 1e-5
    assert set(job.call()) == {"input 0", *(name for name, _ in OnData().named_parameters())}
    assert job.check().error < 1e-5


def test_a_model_with_no_known_layer_is_unavailable():
    with pytest.raises(BackendUnavailable, match="none of the model's layers"):
        job_of(pyg.TransformerConv(4, 4), X, EDGES)


def test_a_model_with_two_node_types_or_a_cache_passes():
    relation = ("user", "likes", "user")
    model = pyg.to_hetero(pyg.GraphSAGE(4, 4, 2), (["user", "item"], [relation, BUYS]))
    inputs = {"user": X, "item": X[:5]}, {relation: EDGES, BUYS: EDGES % 5}
    for job in job_of(model, *inputs), job_of(pyg.SGConv(4, 2, K=2, cached=True), X, EDGES):
        assert job.check().error < 1e-5 and job.call() and job.check().error < 1e-5


def faulty(aggregate):
    def gcn(self, layout, x):
        return aggregate(EdgeList.gcn(self, layout, x))

    register_backend(type("Faulty", (EdgeList,), {"name": "faulty", "gcn": gcn}))
    return "faulty"


@pytest.mark.parametrize("slip", [1.01, 2])
def test_a_wrong_gradient_is_caught(slip):
    backend = faulty(lambda out: slip * out - (slip - 1) * out.detach())
    check = job_of(pyg.GCN(4, 4, 2), X, EDGES, backend=backend).check()
    assert check.tensor.startswith("gradient of") and check.error > 1e-3


def test_a_gradient_that_float64_clears_passes():
    def as_at_a_kink(out):
        return 1.01 * out - 0.01 * out.detach() if out.dtype == torch.float32 else out

    assert job_of(pyg.GCN(4, 4, 2), X, EDGES, backend=faulty(as_at_a_kink)).check().error < 1e-5


def test_a_kept_answer_fails_the_second_check():
    kept = {}
    backend = faulty(lambda out: kept.setdefault("out", out))
    job = job_of(pyg.GCN(4, 4, 1), X, EDGES, backend=backend, mode="inference")
    assert job.check().error < 1e-5 and job.check().error > 1e-3
