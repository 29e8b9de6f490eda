"""Node-link JSON, as NetworkX and D3 write it. NetworkX's reader invents and merges nodes."""

import json
from collections.abc import Hashable

from .content import parsing
from .declared import Link, declared_edges
from .edges import Edges
from .options import ReadOptions
from .rows import is_number


def read_node_link(text: bytes, options: ReadOptions) -> Edges:
    with parsing("JSON"):
        document = json.loads(text)
    parts = document if isinstance(document, dict) else {}
    lists = [parts[name] for name in ("nodes", "links", "edges") if name in parts]
    are_objects = all(type(part) is list and set(map(type, part)) <= {dict} for part in lists)
    if "nodes" not in parts or len(lists) != 2 or not are_objects:
        raise ValueError(
            "JSON is read only in node-link form, with lists of objects under 'nodes' and "
            "under either 'links' or 'edges'; write it with networkx.node_link_data"
        )
    (nodes, edges), directed = lists, parts.get("directed", True)
    if directed not in (True, False):
        raise ValueError(f"'directed' is {directed!r:.40}, and must be true or false")
    links = [
        Link(_key(edge.pop("source", None)), _key(edge.pop("target", None)), not directed, edge)
        for edge in edges
    ]
    name = "id" if any("id" in node for node in nodes) else "name"
    ids = [_key(node.get(name, i if name == "name" else None)) for i, node in enumerate(nodes)]
    # D3 and NetworkX 1 give an edge's ends as positions in the list of nodes.
    has_numbers = name == "id" and any(is_number(str(each)) for each in ids)
    by_position = not has_numbers and all(isinstance(link.source, int) for link in links)
    declared = [(i if by_position else each, each) for i, each in enumerate(ids)]
    return declared_edges("node-link JSON", declared, links, {}, options)


def _key(value: object) -> Hashable:
    """NetworkX writes a node that is a tuple as a list."""
    return json.dumps(value) if isinstance(value, list | dict) else value
