"""Small files of kinds that were once misread or refused."""

import gzip
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
TRIPLES = "bergen>norway norway>sweden oslo>bergen oslo>norway"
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
}
AS_SAVED = {
    "plain": lambda data: data,
    "from Windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "gzipped": lambda data: gzip.compress(data.rstrip()),
}


@pytest.mark.parametrize("saved", AS_SAVED)
@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_the_right_graph(load, edges, name, saved):
    nodes, expected, flags = RIGHT[name]
    data = AS_SAVED[saved]((CASES / name).read_bytes())
    name += ".gz" * (saved == "gzipped")
    assert edges(data, name=name, **flags) == expected
    assert load(data, name, **flags).graph.num_nodes == nodes


@pytest.mark.parametrize("name", [name for name in RIGHT if RIGHT[name][2]])
def test_a_refusal_names_the_flags_that_settle_it(load, name):
    with pytest.raises(ValueError) as refusal:
        load((CASES / name).read_bytes(), name)
    assert all(f"--{flag}" in str(refusal.value) for flag in RIGHT[name][2])


@pytest.mark.parametrize("name", sorted(RIGHT))
def test_ignoring_weights_changes_no_edge_and_lifts_no_refusal(load, name):
    data, (_, expected, flags) = (CASES / name).read_bytes(), RIGHT[name]
    if flags:
        with pytest.raises(ValueError, match="--"):
            load(data, name, ignore_weights=True)
    graph = load(data, name, ignore_weights=True, **flags).graph
    assert (graph.num_edges, graph.edge_weight) == (len(expected.split()), None)
