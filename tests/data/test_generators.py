import tracemalloc
from hashlib import sha256

import pytest
import torch

from gnn_impls.data import generators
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


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("uniform-n2048-e8192", "91251daa125c"),
        ("uniform-n512-e65408", "7bdd32e97158"),
        ("power_law-n16384-e65536", "013a211c6ea5"),
        ("grid-n16384", "3277f228f261"),
    ],
)
def test_a_name_gives_the_edges_of_the_published_results(name, digest):
    assert sha256(generate(name).edge_index.numpy().tobytes()).hexdigest().startswith(digest)


def test_a_large_filled_graph_takes_memory_by_its_edges():
    """Listing the 144 million pairs, as NumPy would, takes 1.1 GiB."""
    nodes, edges = 12_000, 3_000_000
    tracemalloc.start()
    try:
        source, target = uniform(nodes, edges).edge_index
        assert tracemalloc.get_traced_memory()[1] < 32 * edges
    finally:
        tracemalloc.stop()
    assert len(source) == edges and ((source * nodes + target).diff() > 0).all()
    assert not (source == target).any()
    for degree in (source.bincount(), target.bincount()):  # binomial: 250, give or take 15.6
        assert len(degree) == nodes and degree.float().std() == pytest.approx(15.6, abs=0.5)


def test_a_graph_that_would_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(generators, "available_bytes", lambda: 2**30)
    with pytest.raises(ValueError, match=r"about 1\.8 GiB of memory, and 1\.0 GiB is free"):
        generate("uniform-n40000-e40000000")
