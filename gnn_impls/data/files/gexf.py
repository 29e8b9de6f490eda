"""GEXF. NetworkX's reader refuses mixed directions, and a namespace that Gephi writes."""

from xml.etree.ElementTree import Element

import numpy as np

from .attributes import Attributes, attributed_edges
from .content import parse_xml
from .edges import Edges
from .limits import check_counts
from .options import ReadOptions

_RUNS_BOTH_WAYS = {"directed": False, "undirected": True, "mutual": True}


def read_gexf(data: bytes, options: ReadOptions) -> Edges:
    graphs = parse_xml(data, "GEXF").findall("{*}graph")
    if len(graphs) != 1:
        raise ValueError(f"a GEXF file holds one graph, but this one holds {len(graphs)}")
    nodes, edges = graphs[0].findall(".//{*}node"), graphs[0].findall(".//{*}edge")
    check_counts(len(nodes), len(edges))
    label_of = {node.get("id"): node.get("label") or node.get("id", "") for node in nodes}
    if None in label_of or len(label_of) < len(nodes):
        raise ValueError("a node lacks its id, or has that of another")
    position = {node: i for i, node in enumerate(label_of)}

    declared = graphs[0].findall("{*}attributes[@class='edge']/{*}attribute")
    titles = {each.get("id", ""): each.get("title") or each.get("id", "") for each in declared}
    defaults = {
        titles[each.get("id", "")]: default
        for each in declared
        if (default := each.findtext("{*}default"))
    }
    listed, undirected = [], []
    for edge in edges:
        source, target = edge.get("source"), edge.get("target")
        direction = edge.get("type") or graphs[0].get("defaultedgetype", "undirected")
        if source not in position or target not in position:
            raise ValueError(f"the edge {source!r:.40} -> {target!r:.40} has an undeclared node")
        if direction.casefold() not in _RUNS_BOTH_WAYS:
            raise ValueError(f"{direction!r:.40} is not directed, undirected or mutual")
        listed.append((position[source], position[target], _attributes(edge, titles)))
        undirected.append(_RUNS_BOTH_WAYS[direction.casefold()])
    labels = list(label_of.values())
    return attributed_edges(listed, labels, defaults, np.array(undirected), "GEXF", options)


def _attributes(edge: Element, titles: dict[str, str]) -> Attributes:
    attributes: Attributes = {"weight": edge.get("weight")} if "weight" in edge.attrib else {}
    seen = set()
    for value in edge.iterfind("{*}attvalues/{*}attvalue"):
        key = value.get("for") or value.get("id", "")
        # A value that changes over time is not one number, so it is refused as a weight.
        attributes[titles.get(key, key)] = None if key in seen else value.get("value")
        seen.add(key)
    return attributes
