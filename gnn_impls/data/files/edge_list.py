"""Edge lists as text, CSV or TSV."""

import re

import numpy as np
import pandas as pd

from .columns import Columns, choose_columns
from .comments import SPREADSHEET_ERRORS, Comments, check_hidden_rows, split_comments
from .content import check_quoted_cells, check_stretches, line_at
from .doubts import check_passed_over, doubt_first_row
from .edges import Edges
from .layout import Layout, find_layout
from .limits import MAX_LINE_BYTES
from .node_ids import number_nodes
from .options import ReadOptions
from .rows import HEADER_OR_EDGE, OTHER_FORMATS, SEPARATORS, is_number, read_rows
from .table import Table

_NETWORKX_ROW = re.compile(rb"[^\n{]+?([\t,;|] ?| )\{('.*)?\}$", re.M)


def read_edge_list(text: bytes, options: ReadOptions) -> Edges:
    check_stretches(text, b"\n", MAX_LINE_BYTES, f"a row of an edge list; {OTHER_FORMATS}")
    comments, body = split_comments(text)
    check_quoted_cells(body, len(comments.leading))
    marks = list(SEPARATORS)
    if networkx := _NETWORKX_ROW.match(body, len(comments.leading)):
        body = _flatten_attributes(body, networkx.start(), networkx[1])
        marks = [networkx[1][:1].decode()]
    layout = find_layout(body, marks, comments, options)
    columns = choose_columns(layout, comments, options)
    table = Table(body, layout, columns)
    ids, frame = table.parse()
    index, labels = number_nodes(ids)
    notes = _describe(layout, columns, comments)
    if layout.header is None and options.header is None and not comments.konect_kind:
        notes += doubt_first_row(table, index, labels)
    if isinstance(labels[0], str):
        _check_names(table, index, labels, text, options)
        notes += _describe_names(labels)
    if not comments.konect_kind:
        check_passed_over(table, frame, index, labels, options)
    weight = None if columns.weight is None else _weights(table, frame[columns.weight])
    _check_complete(table, frame, comments)

    undirected: bool | np.ndarray = comments.konect_kind == "sym"
    if columns.direction is not None:
        undirected = _undirected_rows(table, frame[columns.direction])
    if comments.konect_kind == "bip":
        index, labels = _separate_sides(index, labels)
    return Edges(index, weight, labels, notes, undirected)


def _flatten_attributes(text: bytes, start: int, gap: bytes) -> bytes:
    """Turn `0 1 {'weight': 4}`, as networkx.write_edgelist writes it, into `0 1 4`."""
    mark = re.escape(gap[:1])
    cell = rb'(?: *"[^"\n]*"|[^%s\n"{]++)%s++' % (mark, mark)
    if row := re.compile(rb"^(?:%s){3,}+ ?\{.*\}$" % cell, re.M).search(text, start):
        raise ValueError(
            f"line {line_at(text, row.start())} has more than two cells before NetworkX's {{...}}, "
            "so its nodes' names hold the separator; write the file again with delimiter='\\t'"
        )
    weight = re.escape(gap) + rb"\{.*?'weight': (?:np\.\w+\()?([^,)}]+).*\}"
    text, weighted = re.subn(weight, gap + rb"\1", text, flags=re.I)
    return re.sub(re.escape(gap) + rb"\{.*\}", gap + b"1" if weighted else b"", text)


def _check_names(
    table: Table, index: np.ndarray, labels: np.ndarray, text: bytes, options: ReadOptions
) -> None:
    """Any text passes for a name, so look for rows that were never meant as edges."""
    layout, ends = table.layout, [table.columns.source, table.columns.target]
    for bad, cause in [
        (labels == "", f"is cut: it needs a source and a target; {OTHER_FORMATS}"),
        (np.array(["\n" in label for label in labels]), "opens a quote that it does not close"),
        (pd.Index(labels).isin(SPREADSHEET_ERRORS), "has a spreadsheet's error for a node"),
    ]:
        if bad.any():
            table.refuse_first(bad[index].any(axis=0), cause)
    if layout.has_names:
        source, target = (labels == layout.name(column) for column in ends)
        table.refuse_first(source[index[0]] & target[index[1]], "repeats the header")
    elif options.header is None and not any(map(is_number, layout.sample[0].cells)):
        seen_again = np.isin(index[:, 1:], index[:, 0]).any()
        if not seen_again:
            raise ValueError(f"{layout.sample[0]} {HEADER_OR_EDGE}")
    check_hidden_rows(text, labels)


def _weights(table: Table, column: pd.Series) -> np.ndarray:
    decimal = table.columns.decimal
    if column.dtype.kind not in "iuf":
        # Parts of the column that pandas did parse are numbers, and have a point as text.
        swap = str.maketrans(",.", ".,") if decimal == "," else {}
        cells = [cell.translate(swap) if isinstance(cell, str) else str(cell) for cell in column]
        column = pd.to_numeric(pd.Series(cells), errors="coerce")
    weight = column.to_numpy(np.float64)
    table.refuse_first(
        ~np.isfinite(weight),
        f"is cut, or its weight is not a finite number written like 1234{decimal}5; "
        "see --weight, --decimal and --ignore-weights",
    )
    return weight


def _check_complete(table: Table, frame: pd.DataFrame, comments: Comments) -> None:
    """Refuse a cut that left a source and a target behind."""
    layout, cut = table.layout, np.zeros(len(frame), dtype=bool)
    if layout.separator == " " and not comments.konect_kind:
        # With no empty cells to hold their places, a short row's columns may have shifted.
        last_column = frame.get(layout.width - 1)
        if last_column is not None and last_column.dtype.kind not in "iufb":
            cut = (last_column == "").to_numpy()
    elif last_line := table.text[table.text.rfind(b"\n") + 1 :]:
        usual = min(len(row.cells) for row in layout.sample[:-1] or layout.sample)
        short = any(len(row.cells) < usual for row in read_rows(last_line, layout.separator))
        cut[-1] = short and b'"' not in last_line
    table.refuse_first(cut, f"is cut: the table has {layout.width} columns")
    if len(frame) < comments.promised_edges:
        raise ValueError(
            f"line {comments.promise_line}: the header promises {comments.promised_edges:,} edges, "
            f"but the file has {len(frame):,}; delete that line if you cut the file on purpose"
        )


def _undirected_rows(table: Table, column: pd.Series) -> np.ndarray:
    codes, kinds = pd.factorize(column)
    kinds = np.array([str(kind).strip().casefold() for kind in kinds])
    known = np.isin(kinds, ["directed", "undirected", ""])
    table.refuse_first(~known[codes], "has a Type that is neither Directed nor Undirected")
    return (kinds == "undirected")[codes]


def _separate_sides(index: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In a bipartite KONECT file, each side counts its nodes from 1."""
    index, nodes = number_nodes(index + np.array([[0], [len(labels)]]))
    sides, ids = np.divmod(nodes, len(labels))
    names = [f"{('left', 'right')[side]} {i}" for side, i in zip(sides, labels[ids], strict=True)]
    return index, np.array(names, dtype=object)


def _describe(layout: Layout, columns: Columns, comments: Comments) -> list[str]:
    kind = f"KONECT {comments.konect_kind} edge list" if comments.konect_kind else "edge list"
    weight = "none" if columns.weight is None else layout.describe(columns.weight)
    notes = [
        f"{kind} separated by {SEPARATORS[layout.separator]}",
        f"header on line {layout.header.line}" if layout.header else "no header",
        f"source: {layout.describe(columns.source)}, target: {layout.describe(columns.target)}, "
        f"weight: {weight}",
    ]
    if columns.decimal == ",":
        notes.append("decimal commas")
    if columns.direction is not None:
        notes.append(f"direction: {layout.describe(columns.direction)}")
    if columns.ignored:
        notes.append("ignored: " + ", ".join(map(layout.describe, columns.ignored)))
    if layout.titles:
        notes.append("skipped as a title: " + ", ".join(map(str, layout.titles)))
    if b"undirected" in comments.leading.lower():
        notes.append("a comment says 'undirected', which takes effect only with --undirected")
    return notes


def _describe_names(labels: np.ndarray) -> list[str]:
    """A few names among numbers may be damaged cells, so they are worth a look."""
    names = [label for label in labels if not (label.isascii() and label.isdecimal())]
    if names and len(names) < len(labels):
        return [f"ids mix numbers with names, such as {names[0][:40]!r} ({len(names):,} in all)"]
    return []
