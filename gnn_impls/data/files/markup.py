"""GraphML, GEXF, GML and node-link JSON, which declare nodes and name their edges' attributes.

NetworkX's readers are not used, since they merge, drop or refuse repeated edges and mixed
directions, invent nodes in JSON, and read GML's 1e-3 as 1.
"""

import json
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring

import numpy as np
import pandas as pd
from networkx.readwrite.gml import unescape

from ..options import ReadOptions
from .arrays import WEIGHTS, array_edges, choose_weight
from .content import check_xml, parsing
from .edges import FileEdges, weight_notes
from .rows import is_number
from .saved import open_values

_ONE_WAY = ("directed", "true", "1")  # GraphML's `directed` is an XML boolean.
_DIRECTIONS = (*_ONE_WAY, "undirected", "mutual", "false", "0")
_GAP = r"(?:\s|#.*+)*+"
# The end of a list, or a key with the start of a list, a text or a bare value.
_ENTRY = re.compile(rf'{_GAP}(?:(\])|(\w++){_GAP}(?:(\[)|"([^"]*+)"|([^\s\[\]"]++))|(\Z))?')


class Link(NamedTuple):
    source: Hashable
    target: Hashable
    undirected: bool
    attributes: dict[str, Any]


def _declared_edges(
    kind: str, nodes: Sequence[tuple[Hashable, object]], links: list[Link], options: ReadOptions
) -> FileEdges:
    """The edges between nodes that are each declared with an id and a label."""
    options.refuse_columns(kind, has_attributes=True)
    position = {node: i for i, (node, _) in enumerate(nodes)}
    if None in position or len(position) < len(nodes):
        raise ValueError("a node lacks its id, or has that of another")
    index = np.array([position.get(end, -1) for link in links for end in link[:2]], np.int64)
    if (index < 0).any():
        source, target, *_ = links[index.argmin() // 2]
        raise ValueError(
            f"the source or target of the edge {source!r:.40} -> {target!r:.40} is undeclared"
        )

    names = sorted({name for link in links for name in link.attributes})
    usual = [name for name in names if name.casefold() == "weight"]
    name = choose_weight(names, usual, options)
    weight = None
    if name is not None:  # Gephi leaves out weights of 1.
        values = [str(link.attributes.get(name, 1)) for link in links]
        weight = pd.to_numeric(np.array(values, object), errors="coerce").astype(np.float64)

    notes = [kind, *weight_notes(name and repr(name), [repr(n) for n in names if n != name])]
    labels = np.fromiter((label for _, label in nodes), object)
    undirected = np.array([link.undirected for link in links], bool)
    return FileEdges(index.reshape(-1, 2).T, weight, labels, notes, undirected)


def read_xml(data: bytes, options: ReadOptions) -> FileEdges:
    """GraphML or GEXF, which differ in little but the names of their elements."""
    check_xml(data)
    with parsing("GEXF or GraphML"):
        root = fromstring(data)
    kind = "GEXF" if root.tag.endswith("gexf") else "GraphML"
    if options.format not in (None, kind.lower()):
        raise ValueError(f"this is XML, so --format {options.format} does not apply")
    graph = _only_graph(root, kind)
    groups = graph.findall(".//{*}node[@yfiles.foldertype]/{*}graph")  # yEd's are only drawn so.
    if len(graph.findall(".//{*}graph")) > len(groups) or graph.findall(".//{*}hyperedge"):
        raise ValueError("the file holds nested graphs or hyperedges; save one flat graph")

    keys = [key for key in root.iterfind("{*}key") if key.get("for", "all") in ("edge", "all")]
    keys += graph.findall("{*}attributes[@class='edge']/{*}attribute")
    titles = {key.get("id", ""): key.get("attr.name") or key.get("title") for key in keys}
    texts = {key.get("id", ""): key.findtext("{*}default") for key in keys}
    defaults = {titles[key] or key: text for key, text in texts.items() if text}
    usual = graph.get("edgedefault") or graph.get("defaultedgetype") or "undirected"
    links = []
    for edge in graph.iterfind(".//{*}edge"):
        direction = (edge.get("type" if kind == "GEXF" else "directed") or usual).strip().casefold()
        if direction not in _DIRECTIONS:
            raise ValueError(f"{direction!r:.40} is not a direction: {', '.join(_DIRECTIONS)}")
        both_ways, values = direction not in _ONE_WAY, defaults | _attributes(edge, titles)
        links.append(Link(edge.get("source"), edge.get("target"), both_ways, values))

    declared = graph.findall(".//{*}node")
    nodes = [(node.get("id"), node.get("label") or node.get("id")) for node in declared]
    if kind == "GraphML":  # Its edges may name nodes that it does not declare.
        ends = [str(end) for link in links for end in link[:2] if end]
        nodes = [(id_, id_) for id_ in dict.fromkeys([*dict(nodes), *ends])]
    return _declared_edges(kind, nodes, links, options)


def _attributes(edge: Element, titles: dict[str, str | None]) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for cell in edge.iter():
        if cell.tag.endswith(("data", "attvalue")):
            key = cell.get("key") or cell.get("for") or cell.get("id", "")
            name = titles.get(key) or key
            # A value that changes over time is not one number, so it is refused as a weight.
            values[name] = None if name in values else cell.get("value", cell.text)
    if "weight" in edge.attrib:
        values.setdefault("weight", edge.get("weight"))
    return values


def _only_graph(root: Element, kind: str) -> Element:
    if len(graphs := root.findall("{*}graph")) != 1:
        raise ValueError(f"a {kind} file must hold one graph, but this one holds {len(graphs)}")
    return graphs[0]


def read_gml(data: bytes, options: ReadOptions) -> FileEdges:
    graph = _only_graph(_parse_gml(data.decode()), "GML")
    if (directed := graph.get("directed", "0")) not in ("0", "1"):
        raise ValueError(f"'directed' is {directed!r:.40}, and must be 0 or 1")
    nodes = [(n.get("id") or None, n.get("label", n.get("id"))) for n in graph.findall("node")]
    links = [
        Link(values.pop("source", None), values.pop("target", None), directed == "0", values)
        for values in (edge.attrib for edge in graph.findall("edge"))
    ]
    return _declared_edges("GML", nodes, links, options)


def _parse_gml(text: str) -> Element:
    """A list becomes an element, whose attribute is empty if its key is repeated or is a list's."""
    stack = [Element("")]
    for entry in _ENTRY.finditer(text):
        closes, key, opens, quoted, bare, end = entry.groups()
        if key:
            values = stack[-1].attrib
            values[key] = "" if opens or key in values else bare or unescape(quoted)
            stack += [SubElement(stack[-1], key)] if opens else []
        elif closes and len(stack) > 1:
            stack.pop()
        elif end is None or len(stack) > 1:
            line = text.count("\n", 0, entry.end()) + 1
            raise ValueError(f"this is not valid GML: line {line} is cut, or lacks a key or value")
    return stack[0]


def read_json(text: bytes, options: ReadOptions) -> FileEdges:
    """Node-link JSON, as NetworkX, D3 and vis.js write it, or else named arrays of numbers."""
    with parsing("JSON"):
        document = json.loads(text)
    if not isinstance(document, dict) or {"links", "edges"} <= document.keys():
        raise ValueError("JSON must be an object, with the edges under either 'links' or 'edges'")
    if (directed := document.get("directed", True)) not in (True, False):
        raise ValueError(f"'directed' is {directed!r:.40}, and must be true or false")
    # Only in a multigraph is an undirected link that is listed both ways two edges.
    mark: Any = {"undirected" if document.get("multigraph") else "needs_reverses": not directed}
    nodes, edges = document.get("nodes"), document.get("links", document.get("edges"))
    has_nodes = isinstance(nodes, list | dict)
    if options.part or not isinstance(edges, list) or (not has_nodes and all(map(_is_ids, edges))):
        return replace(array_edges(open_values("JSON", document), options), **mark)

    links = [_json_link(edge, options) for edge in edges]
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
    return replace(_declared_edges("node-link JSON", declared, links, options), **mark)


def _is_ids(edge: object) -> bool:
    return isinstance(edge, list) and len(edge) > 1 and {*map(type, edge)} <= {int, float}


def _json_link(edge: object, options: ReadOptions) -> Link:
    if isinstance(edge, list) and len(edge) == 2 and not (options.source or options.target):
        return Link(_key(edge[0]), _key(edge[1]), False, {})
    for source, target in ("source", "target"), ("from", "to"):
        source, target = options.source or source, options.target or target
        if isinstance(edge, dict) and source in edge and target in edge and source != target:
            return Link(_key(edge.pop(source)), _key(edge.pop(target)), False, edge)
    raise ValueError(f"the edge {edge!r:.80} is no pair, or lacks its --source and --target")


def _key(value: object) -> Hashable:
    """NetworkX writes a node that is a tuple as a list."""
    return json.dumps(value) if isinstance(value, list | dict) else value
