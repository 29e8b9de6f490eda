"""GraphML, GEXF, GML and node-link JSON, which declare nodes and name their edges' attributes.

NetworkX's readers are not used, since they merge, drop or refuse repeated edges and mixed
directions, invent nodes in JSON, and read GML's 1e-3 as 1.
"""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from networkx.readwrite.gml import unescape

from ..options import ReadOptions
from .arrays import WEIGHTS, array_edges
from .content import check_counts, check_xml, parsing
from .edges import FileEdges, weight_notes
from .rows import is_number
from .saved import open_values

# GraphML's `directed` is an XML boolean.
_RUNS_BOTH_WAYS = {
    **dict.fromkeys(["directed", "true", "1"], False),
    **dict.fromkeys(["undirected", "mutual", "false", "0"], True),
}
_GAP = r"(?:\s|#.*+)*+"
# The end of a list, or a key with the start of a list, a text or a bare value.
_ENTRY = re.compile(rf'{_GAP}(?:(\])|(\w++){_GAP}(?:(\[)|"([^"]*+)"|([^\s\[\]"]++))|(\Z))?')

_Record = dict[str, "list[str | _Record]"]


class Link(NamedTuple):
    source: Hashable
    target: Hashable
    undirected: bool
    attributes: dict[str, object]


def _declared_edges(
    kind: str,
    nodes: Sequence[tuple[Hashable, object]],  # each one's id and label
    links: list[Link],
    defaults: Mapping[str, object],
    options: ReadOptions,
) -> FileEdges:
    options.refuse_columns(kind, has_attributes=True)
    check_counts(len(nodes), len(links))
    position = {node: i for i, (node, _) in enumerate(nodes)}
    if None in position or len(position) < len(nodes):
        raise ValueError("a node lacks its id, or has that of another")
    index = np.array([position.get(end, -1) for link in links for end in link[:2]], np.int64)
    if (index < 0).any():
        source, target, *_ = links[index.argmin() // 2]
        raise ValueError(
            f"the source or target of the edge {source!r:.40} -> {target!r:.40} is undeclared"
        )

    names = sorted({name for link in links for name in link.attributes}.union(defaults))
    wanted = (options.weight or "weight").casefold()
    name = next((name for name in names if name.casefold() == wanted), None)
    if options.ignore_weights:
        name = None
    elif options.weight and name is None:
        raise ValueError(f"--weight {options.weight!r} is none of the edge attributes {names[:12]}")
    weight = None
    if name is not None:
        default = defaults.get(name, 1)  # Gephi leaves out weights of 1.
        values = [str(link.attributes.get(name, default)) for link in links]
        weight = pd.to_numeric(np.array(values, object), errors="coerce").astype(np.float64)

    notes = [kind, *weight_notes(name and repr(name), [repr(n) for n in names if n != name])]
    labels = np.fromiter((label for _, label in nodes), object)
    undirected = np.array([link.undirected for link in links], bool)
    return FileEdges(index.reshape(-1, 2).T, weight, labels, notes, undirected)


def read_graphml(data: bytes, options: ReadOptions) -> FileEdges:
    root, graph = _parse_xml(data, "GraphML")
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
    return _declared_edges("GraphML", [(node, node) for node in nodes], links, defaults, options)


def read_gexf(data: bytes, options: ReadOptions) -> FileEdges:
    _, graph = _parse_xml(data, "GEXF")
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
    return _declared_edges("GEXF", nodes, links, defaults, options)


def _parse_xml(data: bytes, kind: str) -> tuple[ElementTree.Element, ElementTree.Element]:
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
    return Link(edge.get("source"), edge.get("target"), both_ways, dict(values))


def read_gml(data: bytes, options: ReadOptions) -> FileEdges:
    graphs = _records(_parse_gml(data.decode()), "graph")
    if len(graphs) != 1:
        raise ValueError(f"a GML file must hold one graph, but this one holds {len(graphs)}")
    if (directed := _values(graphs[0]).get("directed", "0")) not in ("0", "1"):
        raise ValueError(f"'directed' is {directed!r:.40}, and must be 0 or 1")
    nodes = [
        (node.get("id"), node.get("label", node.get("id")))
        for node in map(_values, _records(graphs[0], "node"))
    ]
    links = [
        Link(edge.pop("source", None), edge.pop("target", None), directed == "0", dict(edge))
        for edge in map(_values, _records(graphs[0], "edge"))
    ]
    return _declared_edges("GML", nodes, links, {}, options)


def _parse_gml(text: str) -> _Record:
    stack: list[_Record] = [{}]
    for entry in _ENTRY.finditer(text):
        closes, key, opens, quoted, bare, end = entry.groups()
        if key:
            record: _Record = {}
            stack[-1].setdefault(key, []).append(record if opens else bare or unescape(quoted))
            stack += [record] if opens else []
        elif closes and len(stack) > 1:
            stack.pop()
        elif end is None or len(stack) > 1:
            line = text.count("\n", 0, entry.end()) + 1
            raise ValueError(f"this is not valid GML: line {line} is cut, or lacks a key or value")
    return stack[0]


def _records(record: _Record, key: str) -> list[_Record]:
    return [value for value in record.get(key, []) if isinstance(value, dict)]


def _values(record: _Record) -> dict[str, str | None]:
    """None for a key that is repeated or holds a list."""
    return {
        key: first if isinstance(first, str) and not others else None
        for key, (first, *others) in record.items()
    }


def read_json(text: bytes, options: ReadOptions) -> FileEdges:
    """Node-link JSON, as NetworkX, D3 and vis.js write it, or else named arrays of numbers."""
    with parsing("JSON"):
        document = json.loads(text)
    if not isinstance(document, dict) or {"links", "edges"} <= document.keys():
        raise ValueError("JSON must be an object, with the edges under either 'links' or 'edges'")
    if (directed := document.get("directed", True)) not in (True, False):
        raise ValueError(f"'directed' is {directed!r:.40}, and must be true or false")
    nodes, edges = document.get("nodes"), document.get("links", document.get("edges"))
    has_nodes = isinstance(nodes, list | dict)
    if options.part or not isinstance(edges, list) or (not has_nodes and all(map(_is_ids, edges))):
        return replace(array_edges(open_values("JSON", document), options), undirected=not directed)

    links = [_json_link(edge, not directed, options) for edge in edges]
    for values in map(document.get, WEIGHTS.split()):
        if isinstance(values, list) and len(values) == len(links):
            for link, value in zip(links, values, strict=True):
                link.attributes.setdefault("weight", value)
    ends = [end for link in links for end in link[:2]]
    nodes = document["nodes"] if has_nodes else dict.fromkeys(ends)
    records = [node if isinstance(node, dict) else {"id": node} for node in nodes]
    name = "id" if any("id" in node for node in records) else "name"
    ids = [_key(node.get(name, i if name == "name" else None)) for i, node in enumerate(records)]
    # D3 and NetworkX 1 give an edge's ends as positions in the list of nodes.
    could_be_ids = any(is_number(str(each)) and str(each) != str(i) for i, each in enumerate(ids))
    by_position = not (name == "id" and could_be_ids) and all(type(end) is int for end in ends)
    declared = [(i if by_position else each, each) for i, each in enumerate(ids)]
    options = replace(options, source=None, target=None)
    return _declared_edges("node-link JSON", declared, links, {}, options)


def _is_ids(edge: object) -> bool:
    return isinstance(edge, list) and len(edge) > 1 and {*map(type, edge)} <= {int, float}


def _json_link(edge: object, undirected: bool, options: ReadOptions) -> Link:
    if isinstance(edge, list) and len(edge) == 2:
        return Link(_key(edge[0]), _key(edge[1]), undirected, {})
    for source, target in ("source", "target"), ("from", "to"):
        source, target = options.source or source, options.target or target
        if isinstance(edge, dict) and source in edge and target in edge and source != target:
            return Link(_key(edge.pop(source)), _key(edge.pop(target)), undirected, edge)
    raise ValueError(f"the edge {edge!r:.80} is no pair; name its ends with --source and --target")


def _key(value: object) -> Hashable:
    """NetworkX writes a node that is a tuple as a list."""
    return json.dumps(value) if isinstance(value, list | dict) else value
