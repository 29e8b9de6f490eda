"""Adjacency lists and Cytoscape's SIF. NetworkX knows no quotes, and takes a blank for a node."""

import re
from itertools import islice, takewhile

import numpy as np

from ..options import ReadOptions
from .columns import FRACTION, HEADER_OR_EDGE, SAMPLE_ROWS, doubt_one_kind
from .content import check_spaces, line_at
from .edge_list import doubt_tags
from .edges import ONE_SET, FileEdges, Sides, find_list_of_nodes, number_nodes, own_nodes
from .rows import SEPARATORS, Row, filled_lines, is_number, read_rows, separator_in, strip_comments

_AFTER_SOURCE = re.compile(rb'^( *(?:"[^"\n]*"|[^\n\t,;|:"]+?)) *(?::|->)(?=\s|\Z)', re.M)
_SPACED_ROW = re.compile(rb"^ *+\S++(?: ++\S++){2,}+ *$", re.M)
_PUNCTUATION = b'\t,;|[]"'


def read_adjacency_list(text: bytes, options: ReadOptions) -> FileEdges:
    rows, comments = strip_comments(text, " ")
    below_header = rows.lstrip().partition(b"\n")[2] if options.header else rows
    if not below_header.translate(None, b"0123456789 \n:->" + _PUNCTUATION):
        # Every node is a number, so any mark between two of them is a separator.
        rows = rows.replace(b":", b": ").replace(b"->", b"-> ")
        rows = rows.translate(bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION)))
    separator = separator_in(*islice(filled_lines(rows), SAMPLE_ROWS))
    if all(map(_AFTER_SOURCE.match, filled_lines(rows))):  # as in `a: b, c` or `a -> b c`
        rows = _AFTER_SOURCE.sub(rb"\1" + separator.encode(), rows)
    header, listed = _listed(rows, separator, options)
    first_lines: dict[str, int] = {}
    for row in listed:
        if (line := first_lines.setdefault(row.cells[0], row.line)) != row.line:
            raise ValueError(
                f"{row} repeats the source of line {line}, so names may hold the separator; "
                "give each node one row, with tabs between the names"
            )
    return _edges(header, listed, comments, "adjacency list", separator, options)


def read_sif(text: bytes, options: ReadOptions) -> FileEdges:
    body, comments = strip_comments(text, " ")
    separator = "\t" if any(b"\t" in line.strip() for line in filled_lines(body)) else " "
    if separator == "\t" and (spaced := _SPACED_ROW.search(body)):
        raise ValueError(
            f"line {line_at(body, spaced.start())} is separated by spaces, but others by tabs; "
            "use tabs in every row, and put one after a lone node whose name has spaces"
        )
    _, listed = _listed(body, separator, options)
    # Cytoscape ignores a repeat of a source, a kind of edge and a target.
    seen: dict[tuple[str, ...], set[str]] = {}
    for row in listed:
        if len(row.cells) == 2:
            raise ValueError(f"{row} is cut: SIF has a source, a kind of edge and targets")
        earlier = seen.setdefault(tuple(row.cells[:2]), set())
        row.cells[1:] = [cell for cell in dict.fromkeys(row.cells[2:]) if cell not in earlier]
        earlier.update(row.cells[1:])
    return _edges([], listed, comments, "SIF", separator, options)


def _listed(text: bytes, separator: str, options: ReadOptions) -> tuple[list[str], list[Row]]:
    """Any header's names, and the rows without blank cells and the comments at their ends."""
    check_spaces(text, separator)
    rows: list[Row] = []
    for row in read_rows(text, separator):
        row.check_quotes()
        if not row.cells[0] and not (options.header and not rows):
            raise ValueError(f"{row} has no source")
        cells = [row.cells[0], *filter(None, takewhile("#".__ne__, row.cells[1:]))]
        rows.append(Row(row.line, cells))
    if options.header is None and len(rows) > 1 and not is_number(rows[0].cells[0]):
        # Text that no other row mentions. A lone name among names is a node.
        names = set(rows[0].cells)
        is_node = len(names) == 1 and not is_number(rows[-1].cells[0])
        if not is_node and all(names.isdisjoint(row.cells) for row in rows[1:]):
            raise ValueError(f"{rows[0]} {HEADER_OR_EDGE}")
    return (rows[0].cells, rows[1:]) if options.header and rows else ([], rows)


def _edges(
    header: list[str],
    rows: list[Row],
    comments: dict[int, bytes],
    kind: str,
    separator: str,
    options: ReadOptions,
) -> FileEdges:
    sources, counts = [row.cells[0] for row in rows], [len(row.cells) - 1 for row in rows]
    targets = [cell for row in rows for cell in row.cells[1:]]
    if not targets:
        raise ValueError(f"the file has no edges, read as {kind} with {SEPARATORS[separator]}")
    (nodes,), labels = number_nodes(np.array([sources + targets], dtype=object))
    doubt_tags(comments, rows[0].line, labels)
    if isinstance(labels[0], str):
        _check_targets(labels, set(sources))
    index = np.stack([np.repeat(nodes[: len(sources)], counts), nodes[len(sources) :]])
    top = "header skipped (--no-header)" if options.header else "no header (--header)"
    notes = [f"{kind} separated by {SEPARATORS[separator]} (--format)", top]
    if options.bipartite:
        own, left = own_nodes(nodes[: len(sources)], labels)
        index[0], (index[1], right) = np.repeat(own, counts), own_nodes(index[1], labels)
        return FileEdges(index, None, Sides(left, right), notes)
    if options.bipartite is None:
        doubt_one_kind(header[:2], index, labels)
    return FileEdges(index, None, labels, [*notes, ONE_SET])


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
