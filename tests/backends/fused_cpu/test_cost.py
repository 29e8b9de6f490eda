"""`cost` against what a layer allocates."""

import pytest
import torch

from gnn_impls import GATConv, GATv2Conv, GCNConv, TransformerConv
from gnn_impls.aggregations.cost import Problem
from gnn_impls.backends.fused_cpu import FusedCpu
from gnn_impls.data.generators import uniform

NODES, EDGES = 20_000, 100_000


def allocations(call):
    """The most bytes that `call` holds at once, and those that it leaves behind."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = [
        each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"
    ]
    events.sort(key=lambda event: event.start_ns())
    held = torch.tensor([event.nbytes() for event in events]).cumsum(0)
    return int(held.max()), int(held[-1])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("model", "kind"),
    [("gcn", GCNConv), ("gat", GATConv), ("pair", GATv2Conv), ("dot_attention", TransformerConv)],
)
def test_the_predicted_memory_is_close(model, kind, training):
    heads, channels = (1, 64) if model == "gcn" else (8, 8)
    layer = kind(64, channels, **({} if model == "gcn" else {"heads": heads}), backend="fused_cpu")
    graph, x, upstream = uniform(NODES, EDGES), torch.randn(NODES, 64), torch.randn(NODES, 64)
    leaves = [x.requires_grad_(), *layer.parameters()]

    def call():
        with torch.set_grad_enabled(training):
            out = layer(x, graph)
        if training:
            torch.autograd.grad(out, leaves, upstream)

    layout, peak = allocations(call)[1], allocations(call)[0]
    cost = FusedCpu().cost(Problem(model, training, NODES, EDGES + NODES, heads, channels, 4))
    assert cost.layout_bytes == pytest.approx(layout, rel=0.15)
    assert cost.peak_bytes == pytest.approx(peak, rel=0.15)
