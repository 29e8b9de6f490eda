"""GraphML and GML, read by NetworkX."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import networkx as nx
import numpy as np

from .edges import Edges
from .options import ReadOptions


def read_graphml(data: bytes, options: ReadOptions) -> Edges:
    if b"<!ENTITY" in data:
        raise ValueError("XML entities are not read, since they can unpack to any size")
    # NetworkX would read the first graph and drop the rest, except in yEd's groups.
    if len(re.findall(rb"<graph[\s>]", data)) > 1 + data.count(b'yfiles.foldertype="group"'):
        raise ValueError("the file holds several graphs, or nested ones; save one flat graph")
    with _parsing("GraphML"):
        graph = nx.read_graphml(io.BytesIO(data), node_type=_node_id, force_multigraph=True)
    return _edges(graph, list(graph), "GraphML", options)


def _node_id(attribute: str | None) -> str:
    if attribute is None:
        raise ValueError("a node lacks its id, or an edge its source or target")
    return attribute


def read_gml(data: bytes, options: ReadOptions) -> Edges:
    # NetworkX wants ASCII, takes repeated edges only in a multigraph, and reads 1e-3 as 1.
    text = data.decode().encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"(?m)^([^#\n]*?\bgraph\s*\[)", r"\1 multigraph 1 ", text, count=1)
    text = re.sub(r"(\s[-+]?\d+)(?=[eE][-+]?\d+[\s\]])", r"\1.0", text)
    with _parsing("GML"):
        graph = nx.parse_gml(text, label=None)
    labels = [str(attributes.get("label", node)) for node, attributes in graph.nodes(data=True)]
    return _edges(graph, labels, "GML", options)


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:  # NetworkX lets malformed input surface as almost any type.
        cause = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
        raise ValueError(f"this is not valid {kind}: {cause[:300]}") from error


def _edges(graph: Any, labels: list[str], kind: str, options: ReadOptions) -> Edges:
    if options.source or options.target:
        raise ValueError(f"{kind} has no columns for --source or --target to name")
    position = {node: i for i, node in enumerate(graph)}
    listed = list(graph.edges(data=True))
    pairs = [(position[source], position[target]) for source, target, _ in listed]
    defaults = graph.graph.get("edge_default", {}) if kind == "GraphML" else {}
    names = sorted({name for *_, attributes in listed for name in attributes}.union(defaults))

    wanted = (options.weight or "weight").casefold()
    name = next((name for name in names if name.casefold() == wanted), None)
    if options.ignore_weights:
        name = None
    elif options.weight and name is None:
        raise ValueError(f"--weight {options.weight!r} is none of the edge attributes {names}")
    weight = None
    if name is not None:
        # Gephi leaves out weights of 1.
        default = defaults.get(name, 1)
        weight = np.array([_number(attributes.get(name, default)) for *_, attributes in listed])

    notes = [kind, f"weight: {'none' if name is None else repr(name)}"]
    if ignored := [repr(other) for other in names if other != name]:
        notes.append("ignored: " + ", ".join(ignored))
    index = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return Edges(index, weight, np.array(labels, dtype=object), notes, not graph.is_directed())


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan  # Refused with the other weights that are not finite.
