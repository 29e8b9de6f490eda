"""Formats with a row for each source and its targets: adjacency lists and Cytoscape's SIF.

NetworkX's reader of adjacency lists knows no quotes, and takes a blank cell for a node.
"""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

import numpy as np

from .comments import check_hidden_rows, split_comments
from .content import line_at
from .edges import Edges
from .limits import check_counts
from .node_ids import find_list_of_nodes, number_nodes
from .options import ReadOptions
from .rows import (
    FRACTION,
    HEADER_OR_EDGE,
    SAMPLE_ROWS,
    SEPARATORS,
    Row,
    filled_lines,
    is_number,
    read_rows,
    separator_in,
)

_AFTER_SOURCE = re.compile(rb'^( *(?:"[^"\n]*"|[^\n\t,;|:"]+?)) *(?::|->)(?=\s|\Z)', re.M)
_SPACED_ROW = re.compile(rb"^ *+\S++(?: ++\S++){2,}+ *$", re.M)
_PUNCTUATION = b'\t,;|[]"'


def read_adjacency_list(text: bytes, options: ReadOptions) -> Edges:
    comments, body = split_comments(text)
    rows = body[len(comments.leading) :]
    below_header = rows.partition(b"\n")[2] if options.header else rows
    if not below_header.translate(None, b"0123456789 \n:->" + _PUNCTUATION):
        # Every node is a number, so any mark between two of them is a separator.
        rows = rows.replace(b":", b": ").replace(b"->", b"-> ")
        rows = rows.translate(bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION)))
    separator = separator_in(*islice(filled_lines(rows), SAMPLE_ROWS))
    if all(map(_AFTER_SOURCE.match, filled_lines(rows))):  # as in `a: b, c` or `a -> b c`
        rows = _AFTER_SOURCE.sub(rb"\1" + separator.encode(), rows)
    listed = _listed(comments.leading + rows, separator, options)
    edges = _edges(
        ((row, row.cells[1:]) for row in listed), text, "adjacency list", separator, options
    )
    first_lines: dict[str, int] = {}
    for row in listed:
        if (line := first_lines.setdefault(row.cells[0], row.line)) != row.line:
            raise ValueError(
                f"{row} repeats the source of line {line}, so names may hold the separator; "
                "give each node one row, with tabs between the names"
            )
    return edges


def read_sif(text: bytes, options: ReadOptions) -> Edges:
    def with_targets(row: Row) -> tuple[Row, list[str]]:
        if len(row.cells) == 2:
            raise ValueError(
                f"{row} is cut: SIF has a source, the kind of edge, and targets; "
                "if the file is not SIF, name its format with --format"
            )
        return row, row.cells[2:]

    comments, body = split_comments(text)
    separator = "\t" if any(b"\t" in line.strip() for line in filled_lines(body)) else " "
    if separator == "\t" and (spaced := _SPACED_ROW.search(body, len(comments.leading))):
        raise ValueError(
            f"line {line_at(body, spaced.start())} is separated by spaces, but others by tabs; "
            "use tabs in every row, and put one after a lone node whose name has spaces"
        )
    return _edges(
        map(with_targets, _listed(body, separator, options)), text, "SIF", separator, options
    )


def _listed(text: bytes, separator: str, options: ReadOptions) -> list[Row]:
    """The rows below any header, without blank cells and the comments at their ends."""
    rows: list[Row] = []
    count = 0
    for row in read_rows(text, separator):
        row.check_quotes()
        if not row.cells[0] and not (options.header and not rows):
            raise ValueError(f"{row} has no source")
        cells = [row.cells[0], *filter(None, takewhile("#".__ne__, row.cells[1:]))]
        rows.append(Row(row.line, cells))
        check_counts(edges=(count := count + len(cells) - 1))
    if options.header is None and len(rows) > 1 and _stands_apart(rows[0], rows[1:]):
        raise ValueError(f"{rows[0]} {HEADER_OR_EDGE}")
    return rows[1:] if options.header else rows


def _stands_apart(first: Row, below: list[Row]) -> bool:
    """Whether the row is text that no other row mentions. A lone name among names is a node."""
    names = set(first.cells)
    if is_number(first.cells[0]) or (len(names) == 1 and not is_number(below[-1].cells[0])):
        return False
    return all(names.isdisjoint(row.cells) for row in below)


def _edges(
    listed: Iterator[tuple[Row, list[str]]],
    text: bytes,
    kind: str,
    separator: str,
    options: ReadOptions,
) -> Edges:
    options.refuse_columns(kind)
    sources, counts, targets = [], [], []
    for row, cells in listed:
        sources.append(row.cells[0])
        counts.append(len(cells))
        targets += cells
    if not targets:
        raise ValueError(f"the file has no edges, read as {kind} with {SEPARATORS[separator]}")
    (nodes,), labels = number_nodes(np.array([sources + targets], dtype=object))
    if isinstance(labels[0], str):
        check_hidden_rows(text, labels)
        _check_targets(labels, set(sources))
    index = np.stack([np.repeat(nodes[: len(sources)], counts), nodes[len(sources) :]])
    notes = [f"{kind} separated by {SEPARATORS[separator]}"]
    if options.header is None and not (index == nodes[0]).any():
        notes.append(f"{sources[0][:40]!r} is read as a node: if it is a title, pass --header")
    return Edges(index, None, labels, notes)


def _check_targets(labels: np.ndarray, sources: set[str]) -> None:
    """Any text passes for a name, so look for cells that were never meant as one."""
    known = set(labels)
    fractions_are_names = any(map(FRACTION.fullmatch, sources))
    for name in labels:
        if name in (":", "->") or (name.endswith(":") and name[:-1] in known):
            raise ValueError(f"{name[:40]!r} is no node; mark the source in every row, or in none")
        is_fraction = FRACTION.fullmatch(name) and not fractions_are_names
        if (is_fraction or name.startswith("{")) and name not in sources:
            raise ValueError(
                f"{name[:40]!r} looks like a weight, which this format does not have; if each row "
                "is one edge, pass --format edge_list with --source, --target and --weight"
            )
    if name := find_list_of_nodes(labels, ",;|[ "):
        raise ValueError(f"{name[:40]!r} holds other nodes; use one separator, and no brackets")
