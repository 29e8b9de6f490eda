import pytest
import torch
from torch.testing import assert_close

from gnn_impls import GATConv, GCNConv, Graph

fullgraph = pytest.mark.skipif(torch.__version__ < "2.13", reason="fullgraph needs torch 2.13")


class Mixed(torch.nn.Module):
    """Each layer needs another layout from the same graph."""

    def __init__(self, backend):
        super().__init__()
        self.first = GCNConv(6, 7, backend=backend)
        self.second = GATConv(7, 5, 3, backend=backend)
        self.third = GCNConv(15, 7, normalize="row", add_self_loops=False, backend=backend)

    def forward(self, x, graph):
        return self.third(self.second(self.first(x, graph), graph), graph)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def assert_same(compiled, model, x, graph, *also):
    results = []
    for call in (compiled, model):  # compiled first, while the graph has no layouts yet
        out = call(x, graph)
        results.append(
            [out, *torch.autograd.grad(out.square().sum(), [*model.parameters(), *also])]
        )
    assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("weights", ["none", "fixed", "learned"])
@pytest.mark.parametrize("name", ["edge_list", "fused_cpu", "auto"])
@fullgraph
def test_fullgraph_on_prepared_graphs(name, weights):
    model = Mixed(name)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for nodes in (20, 20, 31):
        weight = None if weights == "none" else torch.rand(60).requires_grad_(weights == "learned")
        graph = Graph.from_edge_index(torch.randint(nodes, (2, 60)), nodes, weight)
        assert_same(
            compiled, model, torch.randn(nodes, 6), graph, *[weight] * (weights == "learned")
        )


@pytest.mark.parametrize("name", ["edge_list", "fused_cpu"])
@fullgraph
def test_inductor_compiles_once(name):
    model, graph = Mixed(name), Graph.from_edge_index(torch.randint(20, (2, 60)), 20)
    compiled = torch.compile(model, fullgraph=True)
    assert_same(compiled, model, torch.randn(20, 6), graph)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(compiled, model, torch.randn(20, 6), graph)


@fullgraph
def test_edge_weight_as_an_argument():
    layer, graph = GCNConv(6, 7), Graph.from_edge_index(torch.randint(20, (2, 60)), 20)
    compiled, x = torch.compile(layer, fullgraph=True, backend="aot_eager"), torch.randn(20, 6)
    for weight in (torch.rand(60), torch.rand(60), torch.rand(60).requires_grad_()):
        assert_close(compiled(x, graph, weight), layer(x, graph, weight))


def test_a_bare_edge_index_runs_outside_the_compiled_graph():
    model = Mixed("auto")
    compiled = torch.compile(model, backend="aot_eager")
    for _ in range(2):
        assert_same(compiled, model, torch.randn(20, 6), torch.randint(20, (2, 60)))
