"""GraphML and GML, read by NetworkX once what it would refuse or lose has been put right."""

import io
import re
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from .attributes import Attributes, attributed_edges
from .content import parse_xml, parsing
from .edges import Edges
from .options import ReadOptions

_UNDERSCORE = "UNDERSCORE"  # stands for the _ that starts a key in GML
_KEY_OR_TEXT = re.compile(r'("[^"]*"|#.*)|\b_')


def read_graphml(data: bytes, options: ReadOptions) -> Edges:
    # NetworkX would read the first graph and drop the rest, except in yEd's groups.
    if len(re.findall(rb"<graph[\s>]", data)) > 1 + data.count(b'yfiles.foldertype="group"'):
        raise ValueError("the file holds several graphs, or nested ones; save one flat graph")
    root = parse_xml(data, "GraphML")
    if root.tag == "graphml":
        root.set("xmlns", "http://graphml.graphdrawing.org/xmlns")
    for key in root.iterfind("{*}key"):
        key.attrib.setdefault("attr.name", key.get("id", ""))
        if key.get("for", "all") == "all":
            key.set("for", "edge")  # or its default would apply to nothing
    for number, edge in enumerate(root.iterfind(".//{*}edge")):
        edge.set("id", str(number))  # Parallel edges with one id or key would merge.
    with parsing("GraphML"):
        file = io.BytesIO(ElementTree.tostring(root))
        root.clear()
        graph = nx.read_graphml(file, node_type=_node_id, force_multigraph=True)
    return _edges(graph, list(graph), graph.graph["edge_default"], "GraphML", options)


def _node_id(attribute: str | None) -> str:
    if attribute is None:
        raise ValueError("a node lacks its id, or an edge its source or target")
    return attribute


def read_gml(data: bytes, options: ReadOptions) -> Edges:
    # NetworkX wants ASCII, takes repeated edges only in a multigraph, and reads 1e-3 as 1.
    text = data.decode().encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"(?m)^([^#\n]*?\bgraph\s*\[)", r"\1 multigraph 1 ", text, count=1)
    text = re.sub(r"(\s[-+]?\d+)(?=[eE][-+]?\d+[\s\]])", r"\1.0", text)
    if "_" in text:
        text = _KEY_OR_TEXT.sub(lambda match: match[1] or _UNDERSCORE, text)
    with parsing("GML"):
        graph = nx.parse_gml(text, label=None)
    labels = [str(attributes.get("label", node)) for node, attributes in graph.nodes(data=True)]
    return _edges(graph, labels, {}, "GML", options)


def _edges(
    graph: Any, labels: list[str], defaults: Attributes, kind: str, options: ReadOptions
) -> Edges:
    position = {node: i for i, node in enumerate(graph)}
    listed = [
        (position[source], position[target], _with_underscores(attributes))
        for source, target, attributes in graph.edges(data=True)
    ]
    return attributed_edges(listed, labels, defaults, not graph.is_directed(), kind, options)


def _with_underscores(attributes: Attributes) -> Attributes:
    return {name.replace(_UNDERSCORE, "_"): value for name, value in attributes.items()}
