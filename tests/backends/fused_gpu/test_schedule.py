import torch

from gnn_impls import Graph
from gnn_impls.backends.fused_gpu import schedule


def test_pieces_are_short_sorted_and_cover_each_edge_once(edges):
    for (pieces, hubs, neighbours, ids), owner, other in zip(
        schedule.both_ways(edges), edges.index.flip(0), edges.index, strict=True
    ):
        counts = pieces[:, 2].tolist()
        assert counts == sorted(counts, reverse=True)
        assert counts[0] == schedule.MIN_PIECE_EDGES
        seen = []
        for node, first, count, _ in pieces.tolist():
            assert (owner[ids[first : first + count]] == node).all()
            seen += ids[first : first + count].tolist()
        assert sorted(seen) == list(range(edges.count))
        assert torch.equal(neighbours.long(), other[ids])
        rows = pieces[:, 3].tolist() + hubs[:, 0].tolist()
        assert sorted(rows) == list(range(schedule.result_rows(pieces, hubs)))


def test_spare_rows_do_not_grow_with_the_edges():
    for nodes in (5_000, 50_000):
        pieces, hubs, *_ = schedule.both_ways(Graph.complete(nodes)._edges)[0]
        spare = schedule.result_rows(pieces, hubs) - nodes
        assert spare <= schedule.most_spare_rows(nodes**2) < 2.1 * schedule.SHARES
