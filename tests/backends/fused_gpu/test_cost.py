"""`cost` against what a layer allocates. The kernels allocate nothing, so none is launched."""

from itertools import accumulate

import pytest
import torch

from gnn_impls import GATConv, GATv2Conv, GCNConv, Graph
from gnn_impls.aggregations.cost import Problem
from gnn_impls.backends import dispatch
from gnn_impls.graph.cache import tensor_bytes

NODES, EDGES, WIDTH = 1000, 10_000, 64


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("kind", "heads"), [(GCNConv, 1), (GATConv, 8), (GATv2Conv, 8)])
def test_the_predicted_memory_is_close(no_launches, kind, heads, training):
    shape = {"heads": heads} if heads > 1 else {}
    layer = kind(WIDTH, WIDTH // heads, **shape, backend="fused_gpu").requires_grad_(training)
    graph = Graph.from_edge_index(torch.randint(NODES, (2, EDGES)), NODES)
    x, upstream = torch.randn(NODES, WIDTH, requires_grad=training), torch.randn(NODES, WIDTH)

    def call():
        out = layer(x, graph)
        return torch.autograd.grad(out, [x, *layer.parameters()], upstream) if training else out

    call()
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))

    request = layer._request()
    backend, layout = dispatch.prepare(graph, request)
    sizes = NODES, EDGES + NODES, heads, WIDTH // heads
    cost = backend.cost(Problem(request.kind.method, training, *sizes, itemsize=4))
    # It allows for the most spare rows that so many edges could need.
    assert peak <= cost.peak_bytes <= 1.25 * peak
    # The layout can also reach the graph's own index, which every back end shares.
    assert cost.layout_bytes == pytest.approx(tensor_bytes(layout) - 16 * EDGES, rel=0.1)
