import networkx as nx
import pytest

WRITERS = [nx.generate_graphml, nx.generate_gml]
NODES = 'node [ id 0 label "Zoë" ] node [ id 1 ]'


def graphml(body, keys=""):
    return (
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}\n'
        f'<graph edgedefault="directed">{body}</graph></graphml>'
    )


@pytest.mark.parametrize("write", WRITERS)
def test_direction_repeats_and_weights(edges, load, write):
    graph = nx.MultiDiGraph()
    graph.add_edges_from([("b", "a", {"Weight": 2.5, "cost": 3}), ("b", "a"), ("a", "a")])
    graph.add_node("alone")
    text = "\n".join(write(graph))
    assert edges(text) == "a>a:1 b>a:1 b>a:2.5"
    assert edges(text, weight="COST") == "a>a:1 b>a:1 b>a:3"
    assert edges(text, ignore_weights=True) == "a>a b>a b>a"
    assert list(load(text).labels) == ["b", "a", "alone"]
    with pytest.raises(ValueError, match="--weight 'x'"):
        load(text, weight="x")


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("undirected", [False, True])
def test_declared_symmetry(edges, write, undirected):
    text = "\n".join(write(nx.Graph([("a", "b"), ("b", "b")])))
    assert edges(text, undirected=undirected) == "a>b b>a b>b"


def test_graphml_default_weight(edges):
    key = '<key id="w" for="edge" attr.name="weight" attr.type="double"><default>4</default></key>'
    assert edges(graphml('<edge source="a" target="b"/>', key)) == "a>b:4"


def test_graphml_weight_as_an_attribute_of_the_edge(edges):
    assert edges(graphml('<edge source="a" target="b" weight="3" type="knows"/>')) == "a>b:3"


def test_gml_as_other_tools_write_it(edges):
    edge = "edge [ source 0 target 1 weight 1e-3 ]"
    text = f'Creator "x"\ngraph\n[ directed 1 {NODES} {edge} {edge} ]'
    assert edges(text) == "Zoë>1:0.001 Zoë>1:0.001"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (graphml("")[:-5], "GraphML.*line 2"),
        (graphml(""), "no nodes"),
        (graphml('<edge source="a"/>'), "source or target"),
        (graphml('<node id="a"><graph><node id="b"/></graph></node>'), "nested"),
        (graphml('<node id="a"/><hyperedge/>'), "hyperedges"),
        (graphml('<edge source="a" target="b" directed="up"/>'), "'up' is not a direction"),
        (f"graph [ directed 2 {NODES} ]", "must be 0 or 1"),
        (f"graph [ {NODES} ] ]", "not valid GML"),
        (f"graph [ {NODES} edge [ source 0 target 1 weight 1 weight 2 ] ]", "Zoë -> 1"),
        (graphml("</graph><graph>"), "one graph, but this one holds 2"),
        ('<!DOCTYPE g [<!ENTITY a "b">]>' + graphml(""), "entities"),
        (f"graph [\n{NODES} edge [ source 0", "GML.*line"),
        (f"graph [ {NODES} edge [ source 0 target 5 ] ]", "is undeclared"),
        (f'graph [ {NODES} edge [ source 0 target 1 weight "x" ] ]', "Zoë -> 1"),
        ("graph [ " + "a [ " * 5000, "GML"),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_graphml_keeps_edges_of_one_id_and_needs_no_namespace(edges):
    both = '<edge id="e" source="a" target="b"/><edge id="e" source="b" target="a"/>'
    assert edges(f'<graphml edition="1"><graph>{both}</graph></graphml>') == "a>b a>b b>a b>a"


@pytest.mark.parametrize(
    ("default", "word", "expected"),
    [
        ("undirected", "1", "a>b b>c c>b"),
        ("undirected", "true", "a>b b>c c>b"),
        ("directed", "0", "a>b b>a b>c"),
        ("directed", "false", "a>b b>a b>c"),
    ],
)
def test_a_graphml_edge_has_its_own_direction(edges, default, word, expected):
    body = f'<edge source="a" target="b" directed="{word}"/><edge source="b" target="c"/>'
    assert edges(graphml(body).replace('"directed"', f'"{default}"')) == expected


def test_yeds_groups_are_flattened(edges):
    group = '<node id="g" yfiles.foldertype="group"><graph><node id="a"/></graph></node>'
    assert edges(graphml(group + '<edge source="a" target="g"/>')) == "a>g"


@pytest.mark.parametrize("write", WRITERS)
def test_no_label_is_changed(load, write):
    labels = ["a 1e5 b", "007", "1.10", "graph [", "# ]", 'R&D "x"', "a&notb;", " _é", "UNDERSCORE"]
    assert list(load("\n".join(write(nx.path_graph(labels)))).labels) == labels


def test_gml_labels_without_quotes_keep_their_spelling(load):
    text = "graph [ node [ id 0 label 007 ] node [ id 1 label 1e5 ] ]"
    assert list(load(text).labels) == ["007", "1e5"]


def test_gml_keys_may_start_with_an_underscore(edges):
    text = 'graph [ directed 1 node [ id 0 label "a _b" ] edge [ source 0 target 0 _cost 2 ] ]'
    assert edges(text, weight="_cost") == "a _b>a _b:2"
