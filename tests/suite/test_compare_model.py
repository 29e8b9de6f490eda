import itertools
import subprocess
import sys
import threading
import time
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
from gnn_impls.suite.copies import Parcel
from gnn_impls.suite.jobs.model import Call, ModelJob
from gnn_impls.suite.jobs.parts import shares

X, EDGES = torch.linspace(-1, 1, 120).view(30, 4), uniform(30, 90).edge_index
BUYS = ("user", "buys", "item")

# Its classes live in __main__, as a notebook's do, and it has no `if __name__` guard.
NOTEBOOK = """
import copy, random, sys, torch, torch_geometric.nn as pyg
from gnn_impls import compare_model
from gnn_impls.suite.store import schema

schema.ENOUGH_CPU = 0  # tests share their cores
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
assert (table.speedup[table.backend == "pyg"] == 1).all() and table.speedup.notna().all()
print("===")
print(table[["model", "edges", "mode", "backend", "status"]].to_csv(index=False, header=False))
"""


@pytest.mark.slow
def test_a_model_from_a_notebook_is_timed_and_left_as_it_was(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    done = subprocess.run(
        [sys.executable, "notebook.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    said, _, rows = " ".join(done.stdout.split()).partition("===")
    assert rows.split() == [
        f"Net,90,{mode},{backend},ok"
        for mode in ("inference", "training")
        for backend in ("edge_list", "pyg")
    ], done.stderr
    assert "serves convs.module_0 (GATConv)" in said.replace("mine (Mine) and ", "")
    for mode in ("inference", "training"):
        assert (
            f"In {mode}, accelerate(model, backend='edge_list') " in said
            and "Net as it came" in said
        )
    assert said.count("As it came, it spends") == said.count("Accelerated, it spends") == 2
    assert "Every call reused one graph" in said
    assert "edge_list" in (tmp_path / "o" / "report.html").read_text()


@pytest.mark.slow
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
    with pytest.raises(ValueError, match="the model raised"):
        compare_model(model, X[:, :3], EDGES)
    with pytest.raises(ValueError, match="not both"):
        compare_model(model, X, EDGES, batches=[(X, EDGES)])
    with pytest.raises(ValueError, match="at least two batches, but it gave 1"):
        compare_model(model, batches=[(X, EDGES)])
    with pytest.raises(ValueError, match="tuples of the model's arguments, but it gave a Data"):
        compare_model(model, batches=[Data(X, EDGES)] * 2)
    model.lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*lock"):
        compare_model(model, X, EDGES)


def job_of(model, *inputs, backend="edge_list", mode="training"):
    cell = Cell("model", "inputs", "Net", mode, 0, 0, 0, "float32", 1, backend, "cpu")
    job = ModelJob(cell, Parcel([Call(model, inputs, {})], "it").opened())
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


@pytest.mark.slow
def test_an_endless_loader_is_timed_on_new_graphs(capsys):
    endless = ((X[:n], uniform(n, 2 * n).edge_index) for n in itertools.cycle([20, 30]))
    table = compare_model(pyg.GCN(4, 4, 2), batches=endless, backends="auto", modes="training")
    assert (
        set(table.status) == {"ok"} and set(table.variant) == {"new"} and set(table.edges) == {60}
    )
    said = capsys.readouterr().out
    assert "Every call met a new graph" in said and "reused" not in said


def test_each_call_on_batches_prepares_its_graph_and_the_peak_is_the_largests(monkeypatch):
    built, prepare = [], EdgeList.prepare_gcn
    monkeypatch.setattr(
        EdgeList, "prepare_gcn", lambda s, w: built.append(w.edges.count) or prepare(s, w)
    )
    model, cell = (
        OnData(),
        Cell("model", "", "Net", "training", 0, 0, 0, "float32", 1, "edge_list", "cpu", "new"),
    )
    job = ModelJob(cell, [Call(model, (Data(X, EDGES[:, :n].clone()),), {}) for n in (10, 90)])
    job.prepare()
    assert job.check().error < 1e-5
    built.clear()
    for _ in range(3):
        job.call()
    job.peak_bytes()
    assert built == [90, 10, 90, 10, 90]


def test_memory_counts_the_graph_that_calls_have_prepared():
    x, edges = torch.randn(500, 4), uniform(500, 1000).edge_index
    kept = {}
    for backend in ("dense", "edge_list"):
        job = job_of(pyg.GCN(4, 4, 2), x, edges, backend=backend)
        job.call()
        job.check()
        kept[backend] = job.facts["layout_bytes"]
    assert 1 <= kept["dense"] / (4 * 500**2) < 1.2
    assert 16 * 1000 <= kept["edge_list"] < 100 * 1500


def test_a_step_is_divided_among_its_parts():
    class Wait(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            time.sleep(0.05)
            return grad

    class Waiting(pyg.SimpleConv):
        def message(self, x_j):
            return Wait.apply(x_j)

    model = nn.ModuleList([nn.Linear(4, 3), Waiting(), nn.Dropout()])

    def step(after):
        after(model[2](model[1](model[0](X), EDGES))).sum().backward()

    inside = shares(model, lambda: step(torch.relu), 1)
    half = shares(model, lambda: step(Wait.apply), 1)
    assert min(inside.values()) > 0 and sum(inside.values()) < 1
    assert inside["graph_share"] == max(inside.values())
    assert sum(half.values()) < 1 and half["graph_share"] < inside["graph_share"]


class Unserved(pyg.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return x_j.sort(1).values


def test_a_model_that_nothing_serves_is_told_before_any_timing(monkeypatch, capsys):
    def stop(plan, subject, out, verdict):
        assert {cell.backend for cell in plan.cells} == {"auto", "csr", "pyg"}
        assert [cell.backend for cell in plan.cells if not subject.refusal(cell)] == ["pyg"]
        raise InterruptedError

    monkeypatch.setattr("gnn_impls.suite.compare_model.results_of", stop)
    with pytest.raises(InterruptedError):
        compare_model(Unserved(), X, EDGES, modes="inference")
    said = capsys.readouterr().out
    assert said.startswith("No layer of Unserved can be served")
    assert "PyG's own code runs model (Unserved), since" in said


def test_a_model_with_no_known_layer_is_unavailable():
    with pytest.raises(BackendUnavailable, match="none of the model's layers"):
        job_of(Unserved(), X, EDGES)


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
    kept.clear()  # `prepare` has made calls of its own
    assert job.check().error < 1e-5 and job.check().error > 1e-3
