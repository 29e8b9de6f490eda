import pytest
import torch

from gnn_impls.data.generators import family_of, generate, grid, power_law, uniform


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("uniform-n50-e2450", 2450),
        ("uniform-n1-e0", 0),
        ("power_law-n300-e8000", 8000),
        ("grid-n25", 80),
    ],
)
def test_graphs_are_seeded_and_simple(name, edges):
    index = generate(name).edge_index
    assert torch.equal(index, generate(name).edge_index)
    assert len(set(zip(*index.tolist(), strict=True))) == index.shape[1] == edges
    assert not (index[0] == index[1]).any()


def test_a_power_law_has_hubs_and_a_uniform_graph_none():
    assert power_law(10_000, 80_000).edge_index[1].bincount().max() > 500
    assert uniform(10_000, 80_000).edge_index[1].bincount().max() < 30


@pytest.mark.parametrize("graph", [grid(10_000), power_law(10_000, 80_000)])
def test_node_ids_give_no_locality(graph):
    source, target = graph.edge_index
    assert (source - target).abs().float().mean() > 2800


def test_many_nodes_cost_nothing_without_edges():
    assert uniform(50_000_000, 10).num_edges == 10


@pytest.mark.parametrize("name", ["uniform-n3-e7", "power_law-n10-e50", "grid-n10", "grid-n0"])
def test_an_impossible_graph_is_refused(name):
    with pytest.raises(ValueError, match="nodes"):
        generate(name)


def test_other_names_are_not_generated_graphs():
    assert [family_of(name) for name in ("uniform-n5", "grid-n4-e3", "ring-n4-e4")] == [None] * 3
