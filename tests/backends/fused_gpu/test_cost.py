"""`cost` against what a layer allocates. The kernels allocate nothing, so none is launched."""

from itertools import accumulate

import pytest
import torch

from gnn_impls.backends.fused_gpu import FusedGpu
from gnn_impls.backends.protocol import Attention, PairAttention, Problem
from gnn_impls.graph import Edges, WeightedEdges
from gnn_impls.suite.jobs.base import tensor_bytes

FUSED, NODES = FusedGpu(), 1000


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("model", ["gcn", "gat", "pair"])
def test_the_predicted_memory_is_close(no_launches, model, training):
    heads, channels = (1, 64) if model == "gcn" else (8, 8)
    edges = Edges(torch.randint(NODES, (2, 10 * NODES)), NODES, torch.device("cpu"))
    x, weight, bias = torch.randn(NODES, 64), torch.randn(64, 64), torch.randn(heads, channels)
    wanted = [each.requires_grad_(training) for each in (x, weight, bias)]
    upstream = torch.randn(NODES, 64)
    if model == "gcn":
        layout = FUSED.prepare_gcn(WeightedEdges(edges, None, True, torch.float32))
    else:
        layout = FUSED.prepare_gat(edges, torch.float32)

    def layer():
        if model == "gcn":
            return FUSED.gcn_with_linear(layout, x, weight, bias[0])
        if model == "gat":
            return FUSED.gat_with_linear(layout, x, weight, Attention(bias, bias, 0.2, 0), bias)
        h, targets = ((x @ weight).view(NODES, heads, channels) for _ in range(2))
        return FUSED.pair_with_bias(layout, h, PairAttention(targets, bias, 0.2, 0), bias)

    def call():
        out = layer().flatten(1)
        return torch.autograd.grad(out, wanted, upstream) if training else out

    call()
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
    cost = FUSED.cost(Problem(model, training, NODES, edges.count, heads, channels, 4))
    # It allows for the most spare rows that so many edges could need.
    assert peak <= cost.peak_bytes <= 1.25 * peak
    assert cost.layout_bytes == pytest.approx(tensor_bytes(layout), rel=0.1)
