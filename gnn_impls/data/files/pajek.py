"""Pajek. NetworkX's reader misreads a second section of edges, and merges nodes of one label."""

from array import array
from collections.abc import Iterator
from itertools import dropwhile

import numpy as np

from .edges import Edges, Labels
from .limits import check_counts
from .options import ReadOptions
from .rows import Row, is_number, read_rows

_EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_Edge = tuple[int, int, float | None]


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
        if row.cells[0].startswith("*"):
            section = row.cells[0].lower()
            if section not in _EDGE_SECTIONS or unread:
                raise ValueError(f"{row} is out of place: a file holds one whole network")
            unread = matrix_rows if section == "*matrix" else unread
        elif section == "*vertices":
            names[_node(row, row.cells[0], nodes)] = row.cell(1) or row.cells[0]
        else:
            if section == "*matrix":
                listed, unread = _matrix_row(row, unread, matrix_columns), unread[1:]
            else:
                listed = _listed(row, section.endswith("list"), nodes, options)
            for source, target, weight in listed:
                ends.extend((source, target))
                weights.append(1 if weight is None else weight)
                undirected.append(section.startswith("*edges"))
                weighted |= weight is not None
            check_counts(edges=len(weights))
    if section == "*vertices" or unread:
        raise ValueError(f"the file is cut in its section {section}")

    weighted &= not options.ignore_weights
    return Edges(
        np.array(ends).reshape(-1, 2).T,
        np.array(weights) if weighted else None,
        _labels(nodes, names),
        ["Pajek", f"weight: {'value' if weighted else 'none'}"],
        np.array(undirected, dtype=bool),
    )


def _listed(row: Row, is_list: bool, nodes: range, options: ReadOptions) -> Iterator[_Edge]:
    source = _node(row, row.cells[0], nodes)
    if is_list:
        yield from ((source, _node(row, cell, nodes), None) for cell in row.cells[1:])
        return
    # What follows the weight, or stands in its place, says how to draw the edge.
    value = "" if options.ignore_weights else row.cell(2)
    has_weight = is_number(value) or value.lower().lstrip("+-") in ("nan", "inf")
    yield source, _node(row, row.cell(1), nodes), _weight(row, value) if has_weight else None


def _matrix_row(row: Row, unread: range, columns: range) -> Iterator[_Edge]:
    if not unread or len(row.cells) != len(columns):
        raise ValueError(f"{row} does not fit a matrix of the nodes that *Vertices declares")
    for column, cell in zip(columns, row.cells, strict=True):
        if value := _weight(row, cell):
            yield unread[0] - 1, column - 1, None if value == 1 else value


def _node(row: Row, cell: str, nodes: range) -> int:
    if not cell.isdecimal() or int(cell) not in nodes:
        raise ValueError(f"{row} is cut, or its nodes are not numbers from 1 to {len(nodes)}")
    return int(cell) - 1


def _weight(row: Row, cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise ValueError(f"{row} has a weight that is not written like 1234.5") from None


def _labels(nodes: range, names: dict[int, str]) -> Labels:
    if not names:
        return nodes
    labels = np.array(nodes, dtype=object)
    labels[list(names)] = list(names.values())
    return labels
