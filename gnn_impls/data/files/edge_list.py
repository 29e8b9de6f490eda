"""Edge lists as text, CSV or TSV."""

import re

import numpy as np
import pandas as pd

from .columns import Columns, choose_columns
from .comments import SPREADSHEET_ERRORS, Comments, check_hidden_rows, split_comments
from .content import check_stretches, line_at
from .doubts import doubt_columns, doubt_first_row, doubt_one_kind
from .edges import ONE_SET, Edges, Sides, weight_notes
from .layout import Layout, find_layout
from .limits import MAX_LINE_BYTES
from .names import hinted_names
from .node_ids import number_nodes, own_nodes
from .options import ReadOptions
from .rows import SAY_THE_LAYOUT, SEPARATORS, read_rows
from .table import Table

_NETWORKX_ROW = re.compile(rb"[^\n{]+?([\t,;|] ?| )\{('.*)?\}$", re.M)


def read_edge_list(text: bytes, options: ReadOptions) -> Edges:
    check_stretches(text, b"\n", MAX_LINE_BYTES, "a row")
    comments, body = split_comments(text)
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
    if isinstance(labels[0], str):
        _check_names(table, index, labels, text)
        # A few names among numbers may be damaged cells, so they are worth a look.
        names = [label for label in labels if not (label.isascii() and label.isdecimal())]
        if 0 < len(names) < len(labels):
            notes.append(f"ids mix numbers with names, such as {names[0][:40]!r}")
    if not comments.konect_kind:
        if layout.header is None and options.header is None:
            doubt_first_row(table, index, labels)
        doubt_columns(table, frame, index, labels, options)
    if options.bipartite is None:
        ends = [layout.name(columns.source), layout.name(columns.target)]
        above = " ".join(layout.titles[-1].cells) if layout.titles else comments.leading.decode()
        doubt_one_kind(ends if layout.header else hinted_names(above), index, labels)
    weight = None if columns.weight is None else _weights(table, frame[columns.weight])
    _check_complete(table, frame, comments)

    undirected: bool | np.ndarray = comments.konect_kind == "sym"
    if columns.direction is not None:
        undirected = _undirected_rows(table, frame[columns.direction])
    is_bip = comments.konect_kind == "bip"
    if is_bip if options.bipartite is None else options.bipartite:
        # KONECT counts the sides in the order of its columns.
        counts = comments.promised_nodes[:: 1 if columns.source < columns.target else -1]
        sources, left = own_nodes(index[0], labels, counts[0] * is_bip)
        targets, right = own_nodes(index[1], labels, counts[-1] * is_bip)
        return Edges(np.stack([sources, targets]), weight, Sides(left, right), notes, undirected)
    if (declared := max(comments.promised_nodes)) > len(labels):
        index, labels = own_nodes(index, labels, declared)
        notes.append(f"nodes: as line {comments.promise_line} declares")
    return Edges(index, weight, labels, [*notes, ONE_SET], undirected)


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


def _check_names(table: Table, index: np.ndarray, labels: np.ndarray, text: bytes) -> None:
    """Any text passes for a name, so look for rows that were never meant as edges."""
    layout, ends = table.layout, [table.columns.source, table.columns.target]
    needs = f"a source and a target, and the file's separator is {SEPARATORS[layout.separator]}"
    for bad, cause in [
        (labels == "", f"is cut: it needs {needs}. {SAY_THE_LAYOUT}"),
        (np.array(["\n" in label for label in labels]), "has a line break, or an open quote"),
        (pd.Index(labels).isin(SPREADSHEET_ERRORS), "has a spreadsheet's error for a node"),
    ]:
        if bad.any():
            table.refuse_first(bad[index].any(axis=0), cause)
    if layout.header:
        source, target = (labels == layout.name(column) for column in ends)
        table.refuse_first(source[index[0]] & target[index[1]], "repeats the header")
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
    kinds = column.astype(str).str.strip().str.lower()
    known = kinds.isin(["directed", "undirected", ""]).to_numpy()
    table.refuse_first(~known, "has a Type that is neither Directed nor Undirected")
    return (kinds == "undirected").to_numpy()


def _describe(layout: Layout, columns: Columns, comments: Comments) -> list[str]:
    kind = f"KONECT {comments.konect_kind} edge list" if comments.konect_kind else "edge list"
    weight = None if columns.weight is None else layout.describe(columns.weight)
    (source, target), header = map(layout.describe, columns[:2]), layout.header
    notes = [
        f"{kind} separated by {SEPARATORS[layout.separator]} (--format)",
        f"header on line {header.line} (--no-header)" if header else "no header (--header)",
        f"source: {source}, target: {target} (--source, --target)",
        *weight_notes(weight, [layout.describe(column) for column in columns.ignored]),
    ]
    if columns.decimal == ",":
        notes.append("decimal commas (--decimal)")
    if columns.direction is not None:
        notes.append(f"direction: {layout.describe(columns.direction)}")
    if layout.titles:
        notes.append("skipped: " + ", ".join(map(str, layout.titles)))
    if b"undirected" in comments.leading.lower():
        notes.append("a comment says 'undirected', which only the flag makes so")
    return notes
