"""Edges with named attributes, as GraphML, GML and GEXF have them: which one is the weight."""

from typing import Any

import numpy as np

from .edges import Edges
from .options import ReadOptions

Attributes = dict[str, Any]


def attributed_edges(
    listed: list[tuple[int, int, Attributes]],
    labels: list[str],
    defaults: Attributes,
    undirected: bool | np.ndarray,
    kind: str,
    options: ReadOptions,
) -> Edges:
    options.refuse_columns(kind, has_attributes=True)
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
    index = np.array([edge[:2] for edge in listed], dtype=np.int64).reshape(-1, 2).T
    return Edges(index, weight, np.array(labels, dtype=object), notes, undirected)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan  # Refused with the other weights that are not finite.
