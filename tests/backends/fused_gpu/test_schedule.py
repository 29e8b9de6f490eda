import pytest
import torch

from gnn_impls.backends.fused_gpu import schedule
from gnn_impls.graph import Edges


def assert_covers_each_edge_once(edges):
    ways = schedule.by_target(edges), schedule.by_source(edges)
    for way, owner, other in zip(ways, edges.index.flip(0), edges.index, strict=True):
        counts = way.pieces[:, 2].tolist()
        assert counts == sorted(counts, reverse=True)
        assert counts[0] == schedule.MIN_PIECE_EDGES
        seen = []
        for node, first, count, _, first_id in way.pieces.tolist():
            listed = first_id + way.edge_ids[first : first + count]
            assert (owner[listed] == node).all()
            assert torch.equal(other[listed], way.neighbours[first : first + count].long())
            seen += listed.tolist()
        assert sorted(seen) == list(range(edges.count))
        rows = way.pieces[:, 3].tolist() + way.hubs[:, 0].tolist()
        assert sorted(rows) == list(range(way.rows))
    assert [way.nodes for way in ways] == [edges.num_targets, edges.num_sources]


def test_pieces_are_short_sorted_and_cover_each_edge_once(bipartite):
    assert_covers_each_edge_once(bipartite)


def test_a_complete_graph_knows_where_each_edge_would_be_listed(edges):
    assert_covers_each_edge_once(Edges(None, 9, edges.device))


@pytest.mark.parametrize("nodes", [5_000, 50_000])
def test_spare_rows_do_not_grow_with_the_edges(nodes):
    spare = schedule.by_target(Edges(None, nodes, torch.device("cpu"))).rows - nodes
    assert spare <= schedule.most_spare_rows(nodes**2) < 2.1 * schedule.SHARES
