"""GraphML and GEXF. NetworkX's readers refuse mixed directions, and merge or drop some edges."""

from xml.etree import ElementTree

from .content import check_xml, parsing
from .declared import Link, declared_edges
from .edges import Edges
from .options import ReadOptions

# GraphML's `directed` is an XML boolean.
_RUNS_BOTH_WAYS = {
    **dict.fromkeys(["directed", "true", "1"], False),
    **dict.fromkeys(["undirected", "mutual", "false", "0"], True),
}


def read_graphml(data: bytes, options: ReadOptions) -> Edges:
    root, graph = _parse(data, "GraphML")
    groups = graph.findall(".//{*}node[@yfiles.foldertype]/{*}graph")  # yEd's are only drawn so.
    if len(graph.findall(".//{*}graph")) > len(groups) or graph.findall(".//{*}hyperedge"):
        raise ValueError("the file holds nested graphs or hyperedges; save one flat graph")
    keys = [key for key in root.iterfind("{*}key") if key.get("for", "all") in ("edge", "all")]
    titles, defaults = _declarations(keys, "attr.name")
    links = []
    for edge in graph.iterfind(".//{*}edge"):
        cells = ((cell.get("key", ""), cell.text) for cell in edge.iterfind("{*}data"))
        attributes = {titles.get(key, key): value for key, value in cells}
        direction = edge.get("directed") or graph.get("edgedefault")
        links.append(_link(edge, direction, attributes))
    ids = [node.get("id") for node in graph.iterfind(".//{*}node")]
    nodes = dict.fromkeys([*ids, *(end for link in links for end in link[:2] if end)])
    return declared_edges("GraphML", [(node, node) for node in nodes], links, defaults, options)


def read_gexf(data: bytes, options: ReadOptions) -> Edges:
    _, graph = _parse(data, "GEXF")
    keys = graph.findall("{*}attributes[@class='edge']/{*}attribute")
    titles, defaults = _declarations(keys, "title")
    links = []
    for edge in graph.iterfind(".//{*}edge"):
        attributes: dict[str, str | None] = {}
        for value in edge.iterfind("{*}attvalues/{*}attvalue"):
            key = value.get("for") or value.get("id", "")
            name = titles.get(key, key)
            # A value that changes over time is not one number, so it is refused as a weight.
            attributes[name] = None if name in attributes else value.get("value")
        if "weight" in edge.attrib:
            attributes.setdefault("weight", edge.get("weight"))
        links.append(_link(edge, edge.get("type") or graph.get("defaultedgetype"), attributes))
    nodes = [
        (node.get("id"), node.get("label") or node.get("id"))
        for node in graph.iterfind(".//{*}node")
    ]
    return declared_edges("GEXF", nodes, links, defaults, options)


def _parse(data: bytes, kind: str) -> tuple[ElementTree.Element, ElementTree.Element]:
    check_xml(data)
    with parsing(kind):
        root = ElementTree.fromstring(data)
    if len(graphs := root.findall("{*}graph")) != 1:
        raise ValueError(f"a {kind} file must hold one graph, but this one holds {len(graphs)}")
    return root, graphs[0]


def _declarations(
    keys: list[ElementTree.Element], title: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The edge attributes' names by their ids, and their defaults by their names."""
    titles = {key.get("id", ""): key.get(title) or key.get("id", "") for key in keys}
    defaults = {titles[key.get("id", "")]: key.findtext("{*}default") for key in keys}
    return titles, {name: value for name, value in defaults.items() if value}


def _link(edge: ElementTree.Element, direction: str | None, values: dict[str, str | None]) -> Link:
    both_ways = _RUNS_BOTH_WAYS.get((direction or "undirected").strip().casefold())
    if both_ways is None:
        raise ValueError(f"{direction!r:.40} is not a direction: {', '.join(_RUNS_BOTH_WAYS)}")
    return Link(edge.get("source"), edge.get("target"), both_ways, values)
