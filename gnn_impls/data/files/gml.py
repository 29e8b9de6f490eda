"""GML. NetworkX's reader refuses repeated edges, reads 1e-3 as 1, and respells labels."""

import re

from networkx.readwrite.gml import unescape

from .declared import Link, declared_edges
from .edges import Edges
from .options import ReadOptions

_GAP = r"(?:\s|#.*+)*+"
# The end of a list, or a key with the start of a list, a text or a bare value.
_ENTRY = re.compile(rf'{_GAP}(?:(\])|(\w++){_GAP}(?:(\[)|"([^"]*+)"|([^\s\[\]"]++))|(\Z))?')

_Record = dict[str, "list[str | _Record]"]


def read_gml(data: bytes, options: ReadOptions) -> Edges:
    graphs = _records(_parse(data.decode()), "graph")
    if len(graphs) != 1:
        raise ValueError(f"a GML file must hold one graph, but this one holds {len(graphs)}")
    if (directed := _values(graphs[0]).get("directed", "0")) not in ("0", "1"):
        raise ValueError(f"'directed' is {directed!r:.40}, and must be 0 or 1")
    nodes = [
        (node.get("id"), node.get("label", node.get("id")))
        for node in map(_values, _records(graphs[0], "node"))
    ]
    links = [
        Link(edge.pop("source", None), edge.pop("target", None), directed == "0", edge)
        for edge in map(_values, _records(graphs[0], "edge"))
    ]
    return declared_edges("GML", nodes, links, {}, options)


def _parse(text: str) -> _Record:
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
