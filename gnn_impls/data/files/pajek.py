"""Pajek. NetworkX's reader misreads a second section of edges, and merges nodes of one label."""

from array import array
from itertools import dropwhile

import numpy as np

from .edges import Edges, weight_notes
from .limits import check_counts
from .options import ReadOptions
from .rows import Row, is_number, read_rows

_EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NOT_FINITE = ("nan", "inf")


def read_pajek(text: bytes, options: ReadOptions) -> Edges:
    options.refuse_columns("Pajek")
    rows = dropwhile(lambda row: row.cells[0].lower() != "*vertices", read_rows(text, " "))
    header = next(rows, None)
    if header is None or not header.cell(1).isdecimal():
        raise ValueError("Pajek starts with a line such as '*Vertices 4'")
    check_counts(nodes=int(header.cell(1)))
    nodes = range(1, int(header.cell(1)) + 1)
    # In a two-mode network, a matrix's rows are the nodes of one mode and its columns the rest.
    first_mode = int(header.cell(2)) if header.cell(2).isdecimal() else 0
    matrix_rows, matrix_columns = nodes[: first_mode or None], nodes[first_mode:]

    names: dict[int, str] = {}
    ends, weights, undirected = array("q"), array("d"), array("b")
    section, weighted, unread = "*vertices", False, nodes[:0]
    for row in rows:
        row.check_quotes()
        listed: list[tuple[int, int, float | None]] = []
        if row.cells[0].startswith("*"):
            section = row.cells[0].lower()
            if section not in _EDGE_SECTIONS or unread:
                raise ValueError(f"{row} is out of place: a file holds one whole network")
            unread = matrix_rows if section == "*matrix" else unread
        elif section == "*vertices":
            names[_node(row, 0, nodes)] = row.cell(1) or row.cells[0]
        elif section == "*matrix":
            if not unread or len(row.cells) != len(matrix_columns):
                raise ValueError(f"{row} does not fit a matrix of the nodes in *Vertices")
            entries = ((node, _weight(row, i)) for i, node in enumerate(matrix_columns))
            listed = [(unread[0], node, None if w == 1 else w) for node, w in entries if w]
            unread = unread[1:]
        elif section.endswith("list"):
            source, *targets = (_node(row, i, nodes) for i in range(len(row.cells)))
            listed = [(source, target, None) for target in targets]
        else:  # What follows the weight, or stands in its place, says how to draw the edge.
            has_weight = is_number(row.cell(2)) or row.cell(2).lower().lstrip("+-") in _NOT_FINITE
            weight = _weight(row, 2) if has_weight and not options.ignore_weights else None
            listed = [(_node(row, 0, nodes), _node(row, 1, nodes), weight)]
        for source, target, weight in listed:
            ends.extend((source - 1, target - 1))
            weights.append(1 if weight is None else weight)
            undirected.append(section.startswith("*edges"))
            weighted |= weight is not None and not options.ignore_weights
        check_counts(edges=len(weights))
    if section == "*vertices" or unread:
        raise ValueError(f"the file is cut in its section {section}")

    labels = np.fromiter((names.get(n, n) for n in nodes), object) if names else nodes
    index, values = np.array(ends).reshape(-1, 2).T, np.array(weights) if weighted else None
    notes = ["Pajek", *weight_notes(weighted and "value")]
    return Edges(index, values, labels, notes, np.array(undirected, dtype=bool))


def _node(row: Row, column: int, nodes: range) -> int:
    if not row.cell(column).isdecimal() or int(row.cell(column)) not in nodes:
        raise ValueError(f"{row} is cut, or its nodes are not numbers from 1 to {len(nodes)}")
    return int(row.cell(column))


def _weight(row: Row, column: int) -> float:
    try:
        return float(row.cell(column))
    except ValueError:
        raise ValueError(f"{row} has a weight that is not written like 1234.5") from None
