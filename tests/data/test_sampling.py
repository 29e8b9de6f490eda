import torch

from gnn_impls import Graph
from gnn_impls.data.generators import power_law
from gnn_impls.data.sampling import neighbourhoods


def test_each_hop_keeps_real_edges_up_to_its_fan_out():
    graph = power_law(200, 1200)
    real = set(map(tuple, graph.edge_index.T.tolist()))
    degrees = torch.bincount(graph.edge_index[1], minlength=200)
    batches = list(neighbourhoods(graph, torch.arange(50), 16, [5, 3]))
    assert sorted(n for b in batches for n in b.nodes[: b.num_seeds].tolist()) == list(range(50))
    for nodes, edge_index, seeds in batches:
        pairs = list(map(tuple, nodes[edge_index].T.tolist()))
        assert len(set(pairs)) == len(pairs) and set(pairs) <= real
        assert len(nodes.unique()) == len(nodes) and (edge_index[1].diff() >= 0).all()
        first_hop = int(edge_index[0, edge_index[1] < seeds].max()) + 1
        most = torch.zeros_like(nodes)
        most[:first_hop], most[:seeds] = 3, 5
        kept = torch.bincount(edge_index[1], minlength=len(nodes))
        assert torch.equal(kept, torch.minimum(degrees[nodes], most))


def test_every_neighbour_is_as_likely_as_any_other():
    sources, targets = torch.cartesian_prod(torch.arange(6), torch.arange(6, 3006)).T
    graph = Graph.from_edge_index(torch.stack([sources, targets]))
    (batch,) = neighbourhoods(graph, targets.unique(), 3000, [2])
    counts = torch.bincount(batch.nodes[batch.edge_index[0]])
    assert (counts - 1000).abs().max() < 100  # four standard deviations
