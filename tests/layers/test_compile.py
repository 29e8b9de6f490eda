import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from gnn_impls import GATConv, GATv2Conv, GCNConv, Graph, SAGEConv, accelerate
from gnn_impls.backends import get_backend


class Mixed(torch.nn.Module):
    """Each layer needs another layout from the same graph."""

    def __init__(self, backend):
        super().__init__()
        self.convs = torch.nn.ModuleList(
            [
                GCNConv(6, 7, backend=backend),
                GATConv(7, 5, 3, backend=backend),
                SAGEConv(15, 7, backend=backend),
                GATv2Conv(7, 5, 3, share_weights=True, backend=backend),
                GCNConv(15, 7, normalize="row", add_self_loops=False, backend=backend),
            ]
        )

    def forward(self, x, graph):
        for conv in self.convs:
            x = conv(x, graph).tanh()
        return x


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def compiled_whole(model, **options):
    return torch.compile(model, **{"fullgraph": True, "backend": "aot_eager"} | options)


def assert_same(compiled, model, *arguments, also=()):
    results = []
    for call in (compiled, model):  # compiled first, while the graph has no layouts yet
        out = call(*arguments)
        results.append(
            [out, *torch.autograd.grad(out.square().sum(), [*model.parameters(), *also])]
        )
    assert_close(*results, atol=1e-4, rtol=1e-4)


def batch(nodes):
    return torch.randn(nodes, 6), torch.randint(nodes, (2, 3 * nodes + 1))


@pytest.mark.parametrize(("name", "weights"), [("edge_list", "fixed"), ("auto", "learned")])
@pytest.mark.slow
def test_fullgraph_on_prepared_graphs(name, weights):
    model = Mixed(name)
    compiled = compiled_whole(model)
    for _ in range(2):
        (x, edges), weight = batch(20), torch.rand(61).requires_grad_(weights == "learned")
        graph = Graph.from_edge_index(edges, 20, weight)
        assert_same(compiled, model, x, graph, also=[weight] * (weights == "learned"))


@pytest.mark.parametrize(("wrap", "compiler"), [(False, "inductor"), (True, "aot_eager")])
@pytest.mark.slow
def test_batches_of_any_size_compile_once_and_run_the_fused_kernels(wrap, compiler, monkeypatch):
    def arguments(nodes):
        x, edges = batch(nodes)
        return x, Graph.from_edge_index(edges, nodes) if wrap else edges

    model = Mixed("auto")
    compiled = compiled_whole(model, dynamic=True, backend=compiler)
    assert_same(compiled, model, *arguments(701))
    with torch.compiler.set_stance("fail_on_recompile"):
        for nodes in range(710, 720):
            assert_same(compiled, model, *arguments(nodes))
        fused, runs = get_backend("fused_cpu"), []
        kernels = fused._run
        monkeypatch.setattr(fused, "_run", lambda *given: runs.append(1) or kernels(*given))
        compiled(*arguments(730))
    assert len(runs) == len(model.convs)


@pytest.mark.slow
def test_edge_weights_and_the_complete_graph():
    layer, (x, edges) = GCNConv(6, 7), batch(20)
    compiled = compiled_whole(layer)
    for weight in (torch.rand(61), torch.rand(61)):
        assert_same(compiled, layer, x, edges, weight)
    with torch.no_grad():
        assert_close(compiled(x[None], Graph.complete(20)), layer(x[None], Graph.complete(20)))


@pytest.mark.slow
def test_bipartite_input_with_edge_features():
    layer = GATConv((6, 4), 5, 3, edge_dim=2)
    compiled = compiled_whole(layer, dynamic=True)
    for nodes in (20, 31):
        x, edges = batch(nodes)
        arguments = (
            (x, torch.randn(nodes - 7, 4)),
            edges % (nodes - 7),
            torch.randn(edges.shape[1], 2),
        )
        assert_same(compiled, layer, *arguments)


@pytest.mark.slow
def test_a_checkpoint_and_attention_weights():
    layer, (x, edges) = GATConv(6, 5, 3, backend="edge_list"), batch(20)
    graph = Graph.from_edge_index(edges, 20)
    checkpointed = compiled_whole(lambda x, graph: checkpoint(layer, x, graph, use_reentrant=False))
    assert_same(checkpointed, layer, x, graph)
    assert_close(*(call(x, graph, None, None, True) for call in (compiled_whole(layer), layer)))


def test_each_compiled_call_draws_its_own_dropout_mask():
    layer, (x, edges) = GATConv(6, 5, 3, dropout=0.5), batch(20)
    twice = compiled_whole(lambda x: (layer(x, edges), layer(x, edges)))
    first, second = twice(x)
    assert not torch.equal(first, second)
    assert not torch.equal(first, twice(x)[0])


@pytest.mark.slow
def test_an_accelerated_model():
    model = accelerate(
        pyg.Sequential(
            "x, e", [(pyg.GraphConv(6, 7), "x, e -> x"), (pyg.GCNConv(7, 7), "x, e -> x")]
        )
    )
    assert_same(compiled_whole(model), model, *batch(20))


@pytest.mark.parametrize(
    ("make", "ops"),
    [
        (lambda: pyg.GraphConv(6, 7), 1),
        (lambda: pyg.ResGatedGraphConv(6, 7), 0),
        (lambda: pyg.SAGEConv(6, 7, "max"), 0),
    ],
)
@pytest.mark.slow
def test_only_a_weighted_row_stays_on_a_back_end_when_compiled(make, ops):
    layer, graphs = accelerate(make()), []
    compiled = torch.compile(layer, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    assert_same(compiled, layer, *batch(20))
    assert graphs[0].code.count("gnn_impls.aggregate") == ops


@pytest.mark.filterwarnings("ignore:.*beta state")
@pytest.mark.slow
def test_sparse_input_runs_outside_the_compiled_graph():
    layer, x = GCNConv(6, 7), torch.randn(20, 6)
    adj_t = (torch.rand(20, 20) < 0.2).float().to_sparse_csr()
    compiled = torch.compile(layer, backend="aot_eager")
    assert_same(compiled, layer, x, adj_t)
    assert_same(compiled, layer, x.to_sparse(), batch(20)[1])
