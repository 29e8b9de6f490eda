import runpy
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch_geometric.nn import GCNConv

from gnn_impls import Graph, check, compare
from gnn_impls.data.generators import uniform
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.contenders.plugins import load_layers
from gnn_impls.suite.entrants import ComparedGraph
from gnn_impls.suite.jobs.own_layer import OwnLayerJob
from gnn_impls.suite.plan.graphs import NamedGraph
from tests.suite.cli.commands import EXAMPLE
from tests.suite.own_layer.course_layers import (
    BatchedGAT,
    BatchedMeanGCN,
    GuideGCN,
    HalvesGAT,
    SharedVectorGAT,
    SpmmGCN,
)
from tests.suite.own_layer.planted_layers import AddedMaskGAT, Chained, MatrixGAT, OneGraphGCN
from tests.suite.own_layer.tutorial_layers import DenseGAT, DenseGCN, EdgeGAT

# Directed and weighted, with a repeated edge, a loop and an isolated node.
EDGES = torch.tensor([[0, 0, 1, 2, 3, 3, 4], [1, 1, 2, 0, 3, 0, 2]])
GRAPH = Graph.from_edge_index(EDGES, 6, torch.linspace(1, 3, 7))
CELL = Cell("layer", "g", "gcn", "training", 1, 1, 1, "float32", 1, "mine", "cpu", group="layer")


def job_of(layer, mode="training"):
    job = OwnLayerJob(replace(CELL, mode=mode), GRAPH, check(layer).reading)
    job.prepare()
    return job


@pytest.mark.parametrize(
    "build",
    [
        *(DenseGCN, SpmmGCN, GuideGCN, BatchedMeanGCN, BatchedGAT, SharedVectorGAT),
        lambda: EdgeGAT(flip=True),
        AddedMaskGAT,
        lambda: GCNConv(3, 2, normalize=False),
        lambda: Chained(MatrixGAT(v2=True)),
        lambda: lambda adj: OneGraphGCN(6, 4, adj),
        lambda: HalvesGAT(loops=False),  # which is right once it is given its loops
    ],
)
def test_a_layer_gets_the_graph_that_it_wants(build):
    job = job_of(build())
    assert job.check().error < 1e-5
    assert "gradient of x" in job.call()
    assert job.check().error < 1e-5


def test_a_layer_that_expects_a_normalised_matrix_gets_pygs():
    job, theirs = job_of(SpmmGCN(), "inference"), GCNConv(5, 5)
    theirs.load_state_dict({"lin.weight": job.module.weight.T, "bias": job.module.bias})
    torch.testing.assert_close(job.call()["output"], theirs(job.x, EDGES, GRAPH.edge_weight))


@pytest.mark.parametrize("flaw", ["other axis", "dropout", "detached", "nearly"])
def test_a_mistake_that_shows_on_the_graph_is_a_mismatch(flaw):
    assert job_of(DenseGCN(flaw=flaw)).check().error > 1e-4


def test_a_layer_that_goes_wrong_later_fails_the_second_check():
    job = job_of(DenseGCN(flaw="in place"))
    assert job.check().error < 1e-5 < 1e-2 < job.check().error


def test_a_dense_layers_cost_is_known_before_it_meets_a_large_graph():
    nodes, layers = 100_000, {"mine": DenseGAT(), "list": EdgeGAT()}
    subject = ComparedGraph.of(NamedGraph("g", "file", uniform(nodes, 10), ""), layers)
    assert subject.predict(CELL).bytes >= 4 * nodes**2
    assert subject.predict(replace(CELL, backend="list")) is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"layers": DenseGCN()}, "must be a dictionary"),
        ({"layers": {"csr": DenseGCN()}}, "the name of a back end"),
        ({"layers": {"a\nb": DenseGCN()}}, "a line of text"),
        ({"layers": {"mine": nn.Linear(2, 2)}}, "could not be checked"),
        ({"layers": {"mine": DenseGCN()}, "in_channels": 9}, "its own in_channels, 6"),
        ({"layers": {"mine": DenseGCN()}, "models": "gat"}, "not among the models"),
    ],
)
def test_bad_layers_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        compare(EDGES, **options)


def test_a_layer_is_loaded_as_a_module_a_class_or_a_call(tmp_path):
    path = tmp_path / "a:b.py"
    path.write_text("from torch.nn import Linear, ReLU\nlayer = Linear(1, 2)\nnumber = lambda: 3")
    names = ["layer", "Linear", "ReLU", "Linear(5, 6, bias=False)"]
    layers = load_layers([f"{path}:{name}" for name in names], (3, 4)).values()
    assert [getattr(each, "in_features", None) for each in layers] == [1, 3, None, 5]
    for name, cause in [
        ("", "takes FILE:NAME"),
        (":Other", "defines no Other"),
        (":Linear(1)", "raised TypeError"),
        (":number", "not a torch.nn.Module"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load_layers([f"{path}{name}"], (3, 4))


@pytest.mark.slow
def test_the_example_checks_races_and_replaces(capsys):
    runpy.run_path(EXAMPLE.with_name("own_layer.py"))["main"](nodes=200)
    said = " ".join(capsys.readouterr().out.split())
    assert said.startswith("MyGAT is a correct GAT.")
    assert "Your layer mine ran as GAT 16→1 head of 8. In training, it" in said
    assert "backend seconds speedup" in said and "NaN" not in said
    assert float(said.rpartition("at most ")[2].rstrip(".")) < 1e-5
