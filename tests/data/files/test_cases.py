"""Small files of kinds that were once misread or refused."""

import gzip
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
TRIPLES = "bergen>norway norway>sweden oslo>bergen oslo>norway"
KITE = "0>1 1>2 2>0 2>3"
PLAYS = "left 1>right 2:30 left 1>right 3:12 left 2>right 1:7 left 2>right 2:55 left 3>right 4:9"
BASKETS = " ".join(
    f"left {user}>right {item}"
    for user, items in enumerate(["123", "02", "0134", "2"])
    for item in items
)
HEAD_AND_TAIL = {"source": "1", "target": "3", "ignore_weights": True}
# A file's nodes, its edges and, if it is refused without them, the flags that it needs.
RIGHT = {
    "adjacency_list.csv": (4, "ann>bo bo>cy bo>di cy>ann cy>di", {"format": "adjacency_list"}),
    "bare_matrix.csv": (4, "0>1:2.5 0>3:1 1>0:2.5 2>3:4 3>0:1 3>2:4", {}),
    "both_ways.csv": (2, "a>b:3 a>b:5 b>a:3 b>a:5", {}),
    "commented_size.mtx": (4, "2>1 3>1 4>3", {}),
    "count_line.txt": (5, "0>1 1>2 2>3 3>4", {"header": True}),
    "cytoscape.sif": (4, "a>b b>c c>a d>a", {}),
    "default_for_all.graphml": (3, "a>b:2.5 b>c:4", {}),
    "dimacs.col": (4, "1>2 2>1 2>3 3>2 3>4 4>3", {}),
    "labelled_matrix.csv": (4, "ann>bo ann>di bo>ann cy>di di>ann di>cy", {}),
    "metis.graph": (4, "1>2 1>3 2>1 2>3 3>1 3>2 3>4 4>3", {}),
    "out.both_ways": (3, "1>2:1 1>2:1 2>1:1 2>1:1 2>3:1 3>2:1", {}),
    "pandas_index_false.csv": (3, "5>6 6>7 7>5", {"header": True}),
    "parallel_edges.graphml": (3, "a>b a>b", {}),
    "plus.mtx": (2, "1>2:1.5", {}),
    "string_links.txt": (3, "1.P01>1.P02 1.P01>1.P03 1.P02>1.P01", {}),
    "triples.tsv": (4, TRIPLES, {"source": "1", "target": "3"}),
    "two_rows.txt": (5, "0>1 0>3 1>2 2>3 2>4 3>4 4>0", {}),
    "underscore_keys.gml": (2, "0>1 1>0", {}),
    "unnamed_key.graphml": (3, "a>b:4", {}),
    "user_item.tsv": (7, PLAYS, {"bipartite": True}),
    "user_items.txt": (9, BASKETS, {"format": "adjacency_list", "bipartite": True}),
    "numeric_triples.txt": (
        10,
        "10>14 10>15 11>15 12>13 12>16 13>14 14>17 15>18 16>19 17>10 18>11 19>12",
        HEAD_AND_TAIL,
    ),
    "type_first.txt": (
        6,
        "20>21 20>24 21>22 22>23 23>20 23>25 24>25 25>21",
        HEAD_AND_TAIL | {"source": "2"},
    ),
    "quadruples.txt": (7, "0>2 2>3 3>4 4>5 5>6 6>7 7>0", HEAD_AND_TAIL),
    "count_then_triples.txt": (5, "0>1:0 1>2:0 2>3:1 3>4:2 4>0:1", {"header": True}),
    "edges.xlsx": (4, KITE, {}),
    "edges.parquet": (4, KITE, {}),
    "graph.mat": (4, "1>2:1 2>3:1 3>1:1 3>4:1", {}),
    "node_link.json": (4, KITE, {}),
    "neo4j_import.csv": (3, "p1>p2 p2>p3 p3>p1", {}),
    "n_id.pt": (6, "0>1 1>2", {}),
    "out.isolated": (6, "1>2 2>1 2>5 5>2", {}),
    "directed_1.graphml": (3, "a>b", {}),
    "exp_label.gml": (2, "1>strain 1e5 b:0.001 strain 1e5 b>1:0.001", {}),
    "dup.sif": (3, "a>b b>c", {}),
    "commented.graphml": (3, "a>b", {}),
}
REFUSED = {
    "lfs_pointer.csv.gz": "Git LFS pointer",
    "adj.pkl": "this is a pickle",
    "tabs_then_spaces.txt": "line 1001 .* separator is tabs",
    "nbsp.adjlist": "line 1 has a no-break space",
}
AS_SAVED = {
    "plain": lambda data: data,
    "from Windows": lambda data: (
        data if b"\0" in data else b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    ),
    "gzipped": lambda data: gzip.compress(data if b"\0" in data else data.rstrip()),
}


@pytest.mark.parametrize("saved", AS_SAVED)
@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_the_right_graph_or_the_true_cause(load, edges, name, saved):
    data = AS_SAVED[saved]((CASES / name).read_bytes())
    if name in REFUSED:
        with pytest.raises(ValueError, match=REFUSED[name]):
            load(data, name)
        return
    nodes, expected, flags = RIGHT[name]
    name += ".gz" * (saved == "gzipped")
    assert edges(data, name=name, **flags) == expected
    assert load(data, name, **flags).graph.num_nodes == nodes


@pytest.mark.parametrize("name", [name for name in RIGHT if RIGHT[name][2]])
def test_a_refusal_names_the_flags_that_settle_it(load, name):
    with pytest.raises(ValueError) as refusal:
        load((CASES / name).read_bytes(), name)
    assert all(f"--{flag.replace('_', '-')}" in str(refusal.value) for flag in RIGHT[name][2])


@pytest.mark.parametrize("name", sorted(RIGHT))
def test_ignoring_weights_changes_no_edge_and_lifts_no_refusal(load, name):
    data, (_, expected, flags) = (CASES / name).read_bytes(), RIGHT[name]
    if flags:
        with pytest.raises(ValueError, match="--"):
            load(data, name, ignore_weights=True)
    graph = load(data, name, **flags | {"ignore_weights": True}).graph
    assert (graph.num_edges, graph.edge_weight) == (expected.count(">"), None)
