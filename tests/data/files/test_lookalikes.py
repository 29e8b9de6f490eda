"""Files of one format that look like another."""

import networkx as nx
import pytest

WIDE = "source,target,a,b,c,d,e,f,g\n1,2,0,0,1,5,3,2,9\n2,3,1,0,0,7,3,2,40\n"
RING = "0>2 1>0 2>3 3>1"
HEADER = {"header": True}


def test_metis_whose_rows_are_as_long_as_its_header(load):
    petersen = nx.petersen_graph()
    rows = [" ".join(str(other + 1) for other in petersen[node]) for node in petersen]
    graph = load("\n".join(["10 15 0", *rows]), "g.graph").graph
    assert set(map(tuple, graph.edge_index.T.tolist())) == set(petersen.to_directed().edges)
    graph = load("5 4\n2 4\n1 3\n2 4\n1 3\n\n", "g.graph").graph
    assert (graph.num_nodes, graph.num_edges) == (5, 8)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("4 3\n1 2 5\n2 3 6\n3 4 7\n", {"name": "g.graph", **HEADER}, "1>2:5 2>3:6 3>4:7"),
        ("3 3\n2 3\n1 3\n1 2\n", {"name": "g.graph", "header": False}, "1>2 1>3 2>3 3>3"),
        ("head,tail,relation\n1,2,likes\n2,3,likes\n", {}, "1>2 2>3"),
        ('"","V1","V2","V3","V4"\n"1",0,1,2,3\n"2",2,0,3,1\n', HEADER, RING),
        ('"V1" "V2" "V3" "V4"\n"1" 0 1 2 3\n"2" 2 0 3 1\n', {}, RING),
        (",1,2,3,4\n0,0,1,2,3\n1,2,0,3,1\n", {}, RING),
        (WIDE, {}, "1>2 2>3"),
        (WIDE, HEADER, "1>2 2>3"),
        ("7,0,2,0\n8,0,0,3\n9,4,0,0\n", {"format": "matrix"}, "7>8:2 8>9:3 9>7:4"),
        ("a\tpp\tb\nb\tpp\ta\nNew York City\t\n", {"name": "g.sif"}, "a>b b>a"),
    ],
)
def test_read(edges, text, options, expected):
    assert edges(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("subject,predicate,object\n1,7,Q2\n2,7,Q3\n", {"source": "1", "target": "3"}, "1>Q2 2>Q3"),
        ("id,friend1,friend2\n1,2,3\n2,3,1\n3,1,2\n", {"format": "adjacency_list"}, None),
        ("id,a,b\n1,2,3\n2,3,1\n", {"source": "a", "target": "b"}, "2>3 3>1"),
        ("0,0,1,2,3\n1,2,0,3,1\n", HEADER, RING),
        ("0,0,1,2,3\n1,2,0,3,1\n", {"header": False}, "0>1 " + RING),
        ("0,1\n0,1\n1,2\n", HEADER, "0>1 1>2"),
    ],
)
def test_refused_until_a_flag_settles_it(edges, text, flags, expected):
    with pytest.raises(ValueError, match=".*".join(f"--{flag}" for flag in flags)):
        edges(text)
    if expected is None:
        flags, expected = flags | HEADER, "1>2 1>3 2>1 2>3 3>1 3>2"
    assert edges(text, **flags) == expected


@pytest.mark.parametrize("ignore_weights", [False, True])
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.txt", "a b {}\nNew York a {'weight': 2}\n", "line 2 .*names hold the separator"),
        ("g.txt", "(0, 0) (1, 0) {}\n", "line 1 .*names hold the separator"),
        ("g.adjlist", "New York a\nNew Delhi a\n", "line 2 .*repeats the source of line 1"),
        ("g.sif", "A\tpp\tB\nB pp C\nC pp A\n", "line 2 is separated by spaces"),
        ("g.csv", "src,1,2,3\n0,1,1,0\n1,0,1,1\n2,0,0,1\n", "row '0' has no column"),
        ("g.csv", "src,b,c,d\na,1,1,0\nb,0,1,1\nc,0,0,1\n", "row 'a' has no column"),
        ("g.graph", "1 2\n2 3\n3 1\n", "not METIS, pass --format edge_list"),
    ],
)
def test_refused_with_the_true_cause(load, name, text, message, ignore_weights):
    with pytest.raises(ValueError, match=message):
        load(text, name, ignore_weights=ignore_weights)


def test_tabs_settle_networkx_names_that_hold_separators(load):
    graph = load("\n".join(nx.generate_edgelist(nx.grid_2d_graph(3, 3), "\t"))).graph
    assert (graph.num_nodes, graph.num_edges) == (9, 12)


@pytest.mark.parametrize("delimiter", [",", ", ", "\t", ";", "|"])
def test_networkx_weights_under_any_separator(edges, delimiter):
    graph = nx.DiGraph([("a b", "c", {"kind": "x", "weight": 4}), ("c", "a b", {})])
    assert edges("\n".join(nx.generate_edgelist(graph, delimiter))) == "a b>c:4 c>a b:1"
