"""SIF, adjacency lists, METIS, DIMACS, Pajek and GEXF."""

import networkx as nx
import pytest

PATH = "1>2 2>1 2>3 3>2"
WEIGHTED_PATH = "1>2:5 2>1:5 2>3:0.5 3>2:0.5"
NODES = '<nodes><node id="0" label="a"/><node id="b"/><node id="c"/></nodes>'


def gexf(edges, graph="", attributes=""):
    return (
        f'<gexf xmlns="http://www.gexf.net/1.3"><graph {graph}>{attributes}{NODES}'
        f"<edges>{edges}</edges></graph></gexf>"
    )


COST = (
    '<attributes class="edge"><attribute id="0" title="Weight" type="bigdecimal">'
    "<default>4</default></attribute></attributes>"
)
COSTS = '<attvalues><attvalue for="0" value="2"/></attvalues>'


@pytest.mark.parametrize(
    ("suffix", "text", "nodes", "expected"),
    [
        ("sif", "a pp b c\nalone\nb pd a\n", 4, "a>b a>c b>a"),
        (
            "sif",
            "New York\tnear\tOld Town\t\nOld Town\tnear\tx y\n",
            3,
            "New York>Old Town Old Town>x y",
        ),
        ("sif", "a pp b b\na pd b\na pp c b\n", 3, "a>b a>b a>c"),
        ("sif", "1 pp 20\n20 pp 1\n", 2, "1>20 20>1"),
        ("sif", "source\tkind\ttarget\tweight\na\tpp\tb\t2\n", 2, "a>b:2"),
        ("adjlist", "#script.py\n# \n1 2 3 # why\n2\t3\n7\n", 4, "1>2 1>3 2>3"),
        ("adjlist", "1: [2, 3]\n2:3\n7:\n", 4, "1>2 1>3 2>3"),
        ("adjlist", "1\t2,3\n2\t3\n", 3, "1>2 1>3 2>3"),
        ("adjlist", "a b -> c, d\nc -> a b\n", 3, "a b>c a b>d c>a b"),
        ("adjlist", 'a,"b, c",\n"b, c",,a\nalone,,\n', 3, "a>b, c b, c>a"),
        ("adjlist", "a,x;y\nb,a\nc,a\n", 4, "a>x;y b>a c>a"),
        ("graph", "% note\n4 2\n2\n% more\n1 3\n2\n\n\n", 4, PATH),
        ("graph", "4 1\n\n4\n\n2\n", 4, "2>4 4>2"),
        ("graph", "3 2 1\n2 5\n1 5 3 .5\n2 .5", 3, WEIGHTED_PATH),
        ("metis", "3 2 111 2\n9 8 7 2 5\n9 8 7 1 5 3 .5\n9 8 7 2 .5", 3, WEIGHTED_PATH),
        ("graph", "3 3\n2 3\n1 3\n1 2\n", 3, "1>2 1>3 2>1 2>3 3>1 3>2"),
        ("graph", "from to\na b\nb a\n", 2, "a>b b>a"),
        ("clq", "c one\nc\n\np col 4 2\nn 1 7\ne 1 2\nc two\n\ne\t2  3", 4, PATH),
        ("txt", "p edge 3 2\ne 1 2 5\ne 2 3 .5\n", 3, WEIGHTED_PATH),
        ("col", "p edge 2 2\ne 1 2\ne 2 1\n", 2, "1>2 1>2 2>1 2>1"),
        ("gr", "p sp 3 2\na 1 2 5\na 2 3 7\n", 3, "1>2:5 2>3:7"),
        ("gr", "p tw 3 2\n1 2\n2 3\n", 3, PATH),
        ("col", "p edge 3 0\n", 3, ""),
        ("net", "*Network n\n% note\n*Vertices 4\n*Edges\n1 2\n2 3 c Red\n", 4, PATH),
        (
            "net",
            '*vertices 3\n1 "x y" 0 0\n2 "x y"\n*arcs\n1 3 2\n*edges\n2 3\n',
            3,
            "3>x y:1 x y>3:1 x y>3:2",
        ),
        ("txt", "*Vertices 3\n*Arcslist\n1 2\n2 1\n*Edgeslist\n2 3\n", 3, PATH),
        ("net", "*Vertices 3\n*Matrix\n0 5 0\n5 0 .5\n0 .5 0\n", 3, WEIGHTED_PATH),
        ("net", "*Vertices 3 1\n*Matrix\n0 1\n", 3, "1>3"),
        ("net", "1 2\n", 2, "1>2"),
        (
            "gexf",
            gexf('<edge source="0" target="b"/><edge source="b" target="0"/>'),
            3,
            "a>b a>b b>a b>a",
        ),
        (
            "xml",
            gexf(
                '<edge source="0" target="b" type="directed" weight="2"/>'
                '<edge source="b" target="c"/>'
            ),
            3,
            "a>b:2 b>c:1 c>b:1",
        ),
        (
            "gexf",
            gexf(
                f'<edge source="0" target="b">{COSTS}</edge>'
                '<edge source="b" target="c" type="mutual"/>',
                'defaultedgetype="directed"',
                COST,
            ),
            3,
            "a>b:2 b>c:4 c>b:4",
        ),
        ("gexf", gexf(""), 3, ""),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_ways_to_save_a_graph(load, edges, suffix, text, nodes, expected):
    assert edges(text, name=f"g.{suffix}") == expected
    assert load(text, f"g.{suffix}").graph.num_nodes == nodes


@pytest.mark.parametrize("kind", [nx.MultiDiGraph, nx.MultiGraph])
@pytest.mark.parametrize("write", [nx.generate_pajek, nx.generate_gexf])
def test_files_as_networkx_writes_them(edges, write, kind):
    graph = kind()
    graph.add_weighted_edges_from([("a b", "c", 2), ("a b", "c", 0.5), ("c", "c", 3)])
    back = "" if graph.is_directed() else "c>a b:0.5 c>a b:2 "
    assert edges("\n".join(write(graph))) == f"a b>c:0.5 a b>c:2 {back}c>c:3"


def test_an_adjacency_list_as_networkx_writes_it(edges, tmp_path):
    nx.write_adjlist(nx.path_graph([1, 2, 3]), tmp_path / "written")
    data = (tmp_path / "written").read_bytes()
    assert edges(data, format="adjacency_list", undirected=True) == PATH


def test_flags_that_name_columns_make_a_table_an_edge_list(edges):
    assert edges("a pp b 2\n", name="g.sif", source="1", target="3", weight="4") == "a>b:2"


def test_a_first_node_that_could_be_a_title_is_pointed_out(load):
    assert "no header (--header)" in load("Title\na pp b\n", "g.sif").description
    assert load("Title\na pp b\n", "g.sif", header=True).graph.num_nodes == 2


@pytest.mark.parametrize("row", ["1,2,3", '1,"[2, 3]"'])
def test_a_header_above_an_adjacency_list(edges, row):
    text = f"node,neighbours\n{row}\n"
    with pytest.raises(ValueError, match=r"line 1 .*--header"):
        edges(text, format="adjacency_list")
    assert edges(text, format="adjacency_list", header=True) == "1>2 1>3"


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("sif", "a pp b\nb pp\n", "line 2 .* is cut"),
        ("sif", "a pp b 0.9\n", "'0.9' looks like a weight"),
        ("sif", "a,pp,b\n", "no edges"),
        ("sif", "a pp #b\n#b pp a\n", "line 2 may be a comment"),
        ("adjacency_list", "0 1\n1 {}\n", "looks like a weight"),
        ("adjacency_list", "a\tb,c\nb\ta\tc\n", "'b,c' holds other nodes"),
        ("adjacency_list", "a: b\nb a\n", "'a:' is no node"),
        ("adjacency_list", "a,b\n,a\n", "line 2 .* no source"),
        ("adjacency_list", 'a,"b\nb,a\n', "line 1 .* quote"),
        ("metis", "3 2\n2\n1 3\n", "line 1: the header promises 2 edges"),
        ("metis", "3 2\n2\n1 3\n2\n1\n", "line 5 is beyond"),
        ("metis", "4 2\n2\n\n1 3\n2\n", "both of its ends"),
        ("metis", "2 1\n1\n0\n", "0 is not a node"),
        ("metis", "2 1 1\n2 5\n1\n", "line 3 is not a list of pairs"),
        ("metis", "a b\n", "line 1 is not the counts"),
        ("metis", f"{10**12} 1\n", "nodes are over the limit"),
        ("metis", f"2 {2 * 10**8}\n", "edges are over the limit"),
        ("dimacs", "c\np edge 3 2\ne 1 2\n", "line 2: the header promises 2 edges"),
        ("dimacs", "c\np sp 3 2\na 1 2 5\nc\na 2 3\n", "line 5: 'a 2 3' is cut"),
        ("dimacs", "p min 2 1\na 1 2 0 5 3\n", "line 2"),
        ("dimacs", "p cnf 2 1\n1 2 0\n", "line 2"),
        ("dimacs", "p edge 2 1\ne 1 3\n", "3 is not a node"),
        ("dimacs", "e 1 2\n", "p edge"),
        ("dimacs", f"p edge {10**12} 0\n", "nodes are over the limit"),
        ("dimacs", f"p edge 2 {10**12}\n", "edges are over the limit"),
        ("pajek", "*Vertices 2\n1 a\n2 b\n", "cut"),
        ("pajek", "*Vertices 2\n*Arcs\n1 3\n", "line 3 .* from 1 to 2"),
        ("pajek", "*Vertices 2\n*Arcs\n1\n", "line 3 .* is cut"),
        ("pajek", "*Vertices 2\n*Arcs\n1 2 0,5\n", "line 3 .* weight"),
        ("pajek", "*Vertices 2\n*Arcs\n1 2 nan\n", "1 -> 2 is not a finite"),
        ("pajek", '*Vertices 2\n1 "a\n2 "b"\n*Arcs\n', "line 2 .* quote"),
        ("pajek", "*Vertices 2\n*Matrix\n0 1\n", "cut"),
        ("pajek", "*Vertices 2\n*Matrix\n0 1\n1\n", "line 4 .* does not fit"),
        ("pajek", "*Vertices 2\n*Arcs\n1 2\n*Vertices 3\n", "line 4 .* one whole network"),
        ("pajek", f"*Vertices {10**12}\n*Arcs\n", "nodes are over the limit"),
        ("pajek", "1 2\n", "starts with"),
        ("gexf", gexf('<edge source="0" target="z"/>'), "is undeclared"),
        ("gexf", gexf('<edge source="0" target="b" type="up"/>'), "'up' is not a direction"),
        ("gexf", gexf(f'<edge source="0" target="b">{COSTS * 2}</edge>', "", COST), "a -> b"),
        ("gexf", gexf("").replace('"c"', '"b"'), "that of another"),
        ("gexf", gexf("")[:-3], "not valid GEXF"),
        ("gexf", '<!DOCTYPE g [<!ENTITY a "b">]>' + gexf(""), "entities"),
        ("sif", gexf(""), "this is XML"),
        ("dot", "1 2\n", "--format must be one of edge_list"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_refusals(load, format, text, message):
    with pytest.raises(ValueError, match=message):
        load(text, format=format)
