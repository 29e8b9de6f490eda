"""Declared nodes, and edges with named attributes, as in GraphML, GML, GEXF and node-link JSON."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .edges import Edges, weight_notes
from .limits import check_counts
from .options import ReadOptions


class Link(NamedTuple):
    source: Hashable
    target: Hashable
    undirected: bool
    attributes: Mapping[str, object]


def declared_edges(
    kind: str,
    nodes: Sequence[tuple[Hashable, object]],  # each one's id and label
    links: list[Link],
    defaults: Mapping[str, object],
    options: ReadOptions,
) -> Edges:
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
    return Edges(index.reshape(-1, 2).T, weight, labels, notes, undirected)
