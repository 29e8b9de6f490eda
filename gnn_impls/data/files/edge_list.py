"""Read an edge list with pandas, and refuse rows that are wrong or may be no edges."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..options import ReadOptions
from . import content
from .columns import (
    HEADER_OR_EDGE,
    SAY_THE_LAYOUT,
    Columns,
    Layout,
    choose_columns,
    describe_table,
    doubt_one_kind,
    find_layout,
)
from .content import MAX_LINE_BYTES, check_spaces, check_stretches, line_at
from .edges import ONE_SET, FileEdges, Sides, find_list_of_nodes, number_nodes, own_nodes
from .rows import (
    SEPARATORS,
    SPREADSHEET_ERRORS,
    Row,
    is_number,
    is_tagged_row,
    read_comments,
    read_rows,
    strip_comments,
)

COMMENT_OR_EDGE = "may be a comment or an edge; put its first cell in quotes, or delete the line"
_PLAIN_INTEGER = re.compile(r"-?(0|[1-9]\d{0,19})")
_PADDED_NUMBER = re.compile(rb"0(?<![-.:\d]0)\d")  # pandas would take 007 for 7.
_MAYBE_EMPTY_ROW = re.compile(rb'\n[ \t,;|"]')
_HANDFUL = 50  # of relations
_NETWORKX_ROW = re.compile(rb"[^\n{]+?([\t,;|] ?| )\{('.*)?\}$", re.M)


class BadCell(ValueError):
    """A fault in one cell, which a workbook or a Parquet file names in its own way."""

    def __init__(self, row: Row, column: int, fault: str, advice: str) -> None:
        cut = "" if row.cell(column) else " is cut"
        super().__init__(f"{row}{cut}: column {column + 1} {fault}{advice}")
        self.line, self.column, self.fault = row.line, column, fault


class Table(NamedTuple):
    text: bytes
    layout: Layout
    columns: Columns

    def parse(self) -> tuple[np.ndarray, pd.DataFrame]:
        """The ids [2, E], as exact integers or else as strings, and the other columns."""
        self._refuse_long_rows(self.layout.sample)
        start, text = 0, self.text
        for _ in range(self.layout.sample[0].line - 1):
            start = text.index(b"\n", start) + 1
        check_spaces(text, self.layout.separator, start)
        if _MAYBE_EMPTY_ROW.search(text, start):  # Spreadsheets write rows of empty cells.
            empty_row = rb'\n(?:[ \t%s]|" *")++(?=\n|\Z)' % self.layout.separator.encode()
            text, start = re.sub(empty_row, b"\n", text[start:]), 0
        ends = [self.columns.source, self.columns.target]
        sampled = [value for column in ends for value in self.layout.values(column)]
        integers = all(map(_PLAIN_INTEGER.fullmatch, sampled))
        integers = integers and not _PADDED_NUMBER.search(text, start)
        frame = self._read(text, start, as_text=[] if integers else ends)
        if integers and (frame.dtypes[ends] != np.int64).any():
            frame = self._read(text, start, as_text=ends)
        if any(_is_filled(frame.pop(extra)).any() for extra in frame.columns[self.layout.width :]):
            self._refuse_long_rows(self._rows())
        return np.stack([frame.pop(column).to_numpy() for column in ends]), frame

    def refuse_first(
        self, bad: np.ndarray, fault: str, column: int | None = None, advice: str = ""
    ) -> None:
        """Raise for the first of the parsed rows that the mask marks. `advice` is for text only."""
        if bad.any():
            row = max(islice(self._rows(), int(bad.argmax()) + 1))  # by their lines, so the last
            if column is None:
                raise ValueError(f"{row} {fault}")
            raise BadCell(row, column, fault, advice)

    def _rows(self) -> Iterator[Row]:
        return read_rows(self.text, self.layout.separator, self.layout.sample[0].line)

    def _refuse_long_rows(self, rows: Iterable[Row]) -> Row:
        """Returns the last row."""
        for row in rows:
            if any(row.cells[self.layout.width :]):
                raise ValueError(
                    f"{row} has {len(row.cells)} cells, but the table has {self.layout.width} "
                    "columns; quote any cell that holds the separator, or pass --header if it is "
                    f"a title above the first edge. {SAY_THE_LAYOUT}"
                )
        return row

    def _read(self, text: bytes, start: int, as_text: list[int]) -> pd.DataFrame:
        stream = io.BytesIO(text)
        stream.seek(start)
        width = max(self.layout.width, *(len(row.cells) for row in self.layout.sample))
        try:
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if self.layout.separator == " " else self.layout.separator,
                names=range(width),
                dtype=dict.fromkeys(as_text, object),
                decimal=self.columns.decimal,
                skipinitialspace=True,
                na_filter=False,
                low_memory=False,  # In chunks, pandas 2 cuts short a long row that starts one.
                nrows=content.MAX_EDGES + 1,
            )
        except pd.errors.ParserError as error:
            last = self._refuse_long_rows(self._rows())
            raise ValueError(f"a row has too many cells, or {last} has an open quote") from error
        content.check_counts(edges=len(frame))
        return frame


def read_edge_list(text: bytes, options: ReadOptions) -> FileEdges:
    check_stretches(text, b"\n", MAX_LINE_BYTES, "a row")
    comments, body, separators = read_comments(text), text, list(SEPARATORS)
    if networkx := _NETWORKX_ROW.match(text, len(comments.leading)):
        body = _flatten_attributes(text, networkx.start(), networkx[1])
        separators = [networkx[1][:1].decode()]
    layout = find_layout(body, separators, options)
    columns = choose_columns(layout, options)
    body, marked = strip_comments(body, layout.separator)
    table = Table(body, layout, columns)
    ids, frame = table.parse()
    index, labels = number_nodes(ids)
    notes = describe_table(layout, columns)
    notes += [_doubt_comments(table, marked, labels)] if marked else []
    if isinstance(labels[0], str):
        _check_names(table, index, labels)
        # A few names among numbers may be damaged cells, so they are worth a look.
        names = [label for label in labels if not (label.isascii() and label.isdecimal())]
        if 0 < len(names) < len(labels):
            notes.append(f"ids mix numbers with names, such as {names[0][:40]!r}")
    if not comments.konect_kind:
        if layout.header is None and options.header is None:
            _doubt_first_row(table, index, labels)
        if not (options.source and options.target):
            _doubt_columns(table, frame, index, labels, options)
    if options.bipartite is None:
        doubt_one_kind(layout.end_names(*columns[:2]), index, labels)
    weight = None if columns.weight is None else _weights(table, frame[columns.weight])
    _check_complete(table, frame)

    undirected: bool | np.ndarray = comments.konect_kind == "sym"
    if columns.direction is not None:
        kinds = frame[columns.direction].astype(str).str.strip().str.lower().to_numpy()
        undirected, known = kinds == "undirected", np.isin(kinds, ["directed", "undirected", ""])
        table.refuse_first(~known, "has a Type that is neither Directed nor Undirected")
    is_bip = comments.konect_kind == "bip"
    if is_bip if options.bipartite is None else options.bipartite:
        # KONECT counts the sides in the order of its columns.
        counts = comments.promised_nodes[:: 1 if columns.source < columns.target else -1]
        sources, left = own_nodes(index[0], labels, counts[0] * is_bip)
        targets, right = own_nodes(index[1], labels, counts[-1] * is_bip)
        index = np.stack([sources, targets])
        return FileEdges(index, weight, Sides(left, right), notes, undirected)
    if (declared := max(comments.promised_nodes)) > len(labels):
        index, labels = own_nodes(index, labels, declared)
        notes.append(f"nodes: as line {comments.promise_line} declares")
    return FileEdges(index, weight, labels, [*notes, ONE_SET], undirected)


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


def _check_names(table: Table, index: np.ndarray, labels: np.ndarray) -> None:
    """Any text passes for a name, so look for rows that were never meant as edges."""
    layout, ends = table.layout, table.columns[:2]
    separator = f". The file's separator is {SEPARATORS[layout.separator]}. {SAY_THE_LAYOUT}"
    for bad, fault, advice in [
        (labels == "", "is empty, but must hold a node", separator),
        (np.array(["\n" in label for label in labels]), "has a line break, or an open quote", ""),
        (pd.Index(labels).isin(SPREADSHEET_ERRORS), "has a spreadsheet's error for a node", ""),
    ]:
        for column, nodes in zip(ends, index, strict=True):
            table.refuse_first(bad[nodes], fault, column, advice)
    table.refuse_first((labels == "-")[index].all(axis=0), "has only dashes for nodes; delete it")
    if layout.header:
        source, target = (labels == layout.name(column) for column in ends)
        table.refuse_first(source[index[0]] & target[index[1]], "repeats the header")


def _weights(table: Table, column: pd.Series) -> np.ndarray:
    decimal = table.columns.decimal
    if column.dtype.kind not in "iuf":
        # Parts of the column that pandas did parse are numbers, and have a point as text.
        swap = str.maketrans(",.", ".,") if decimal == "," else {}
        cells = [cell.translate(swap) if isinstance(cell, str) else str(cell) for cell in column]
        column = pd.to_numeric(pd.Series(cells), errors="coerce")
    weight = column.to_numpy(np.float64)
    fault = f"is no finite number like 1234{decimal}5; see --weight, --decimal and --ignore-weights"
    table.refuse_first(~np.isfinite(weight), fault, table.columns.weight)
    return weight


def _check_complete(table: Table, frame: pd.DataFrame) -> None:
    """Refuse a cut that left a source and a target behind."""
    layout, comments, cut = table.layout, table.layout.comments, np.zeros(len(frame), dtype=bool)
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


def _is_filled(cells: pd.Series) -> np.ndarray:
    return (cells.astype(str).str.strip() != "").to_numpy()


def _doubt_comments(table: Table, marked: dict[int, bytes], labels: np.ndarray) -> str:
    """Refuse a line that starts with # or % and may be a comment or a row. Returns a note."""
    layout, ends = table.layout, table.columns[:2]
    tagged = {number for number, line in marked.items() if is_tagged_row(line, layout.separator)}
    # One such line at the top may name the columns. Several are how a sorted list of tags starts.
    has_tags_first = len(tagged) > 1 and not layout.header and isinstance(labels[0], str)
    top = 0 if has_tags_first else (layout.header or layout.sample[0]).line
    below = {number: line for number, line in marked.items() if number > top}
    if not layout.header:
        doubt_tags({number: marked[number] for number in marked.keys() - below}, top, labels)
    names = set(labels) if below and isinstance(labels[0], str) else set()
    # A CSV library writes a header and no comments, and leaves `#python` without quotes.
    has_tags = layout.header and below == marked
    has_tags = has_tags and not any(is_number(row.cell(0)) for row in layout.sample)
    widths = range(min(len(row.cells) for row in layout.sample), layout.width + 1)
    for number, line in below.items():
        first, *others = next(read_rows(b"_" + line.lstrip(), layout.separator)).cells
        row = Row(number, [first[1:], *others])  # The underscore hid that it may be a comment.
        unmarked, nodes = row.cell(0)[1:], [row.cell(end) for end in ends]
        if number in tagged:
            in_doubt = not has_tags or (0 in ends and unmarked in names)
        else:
            fits = len(row.cells) in widths and all(nodes)
            in_doubt = fits and bool(names or (unmarked and any(map(is_number, nodes))))
        if in_doubt:
            raise ValueError(f"{row} {COMMENT_OR_EDGE}")
    read = len(tagged & below.keys())
    return f"lines with # or % first: {read:,} read, {len(marked) - read:,} skipped"


def doubt_tags(comments: dict[int, bytes], first_row: int, labels: np.ndarray) -> None:
    """Refuse a comment such as `#python ann`, whose mark may be part of a node's name."""
    names = set(labels) if comments and isinstance(labels[0], str) else set()
    for number, line in sorted(comments.items()):
        if tag := re.match(r"\s*([#%][^\s#%,;|]+)[\s,;|]+([^\s,;|]+)", line.decode()):
            has_number = is_number(tag[2])
            could_be_row = (names or has_number) if number > first_row else (names and has_number)
            if could_be_row or not names.isdisjoint(tag.groups()):
                raise ValueError(f"line {number} {COMMENT_OR_EDGE}")


def _doubt_first_row(table: Table, index: np.ndarray, labels: np.ndarray) -> None:
    """With no flag and no known names, the first row may still be a header."""
    row, below = table.layout.sample[0], index[:, 1:]
    is_new = not ((below == index[0, 0]).any() or (below == index[1, 0]).any())
    first, *rest = (list(map(is_number, each.cells[:2])) for each in table.layout.sample)
    is_unlike = bool(rest) and first not in rest
    if is_new and (is_unlike or not any(map(is_number, row.cells))):
        raise ValueError(f"{row} {HEADER_OR_EDGE}")
    cells = [cell for cell in row.cells if cell]
    if not rest or len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return
    nodes, *_, edges = numbers = [int(cell) for cell in cells]
    if numbers in ([nodes, edges], [nodes, nodes, edges]) and edges == below.shape[1] > 1:
        others = labels[np.unique(below)]
        if len(others) <= nodes and (isinstance(others[0], str) or max(others) <= nodes):
            raise ValueError(f"{row} has the counts of nodes and edges, so {HEADER_OR_EDGE}")
    counts_up = numbers == list(range(len(cells))) and table.layout.separator != " "
    if counts_up and (is_new or (below == index[:, :1]).all(axis=0).any()):
        raise ValueError(f"{row} is how pandas numbers columns, so {HEADER_OR_EDGE}")


def _doubt_columns(
    table: Table, frame: pd.DataFrame, index: np.ndarray, labels: np.ndarray, options: ReadOptions
) -> None:
    """Cells that could be nodes are passed over only where a header or the flags say so."""
    if isinstance(labels[0], str) and (name := find_list_of_nodes(labels, ",;|[")):
        raise ValueError(f"{name[:40]!r} looks like a list of other nodes. {SAY_THE_LAYOUT}")
    for column in [] if table.layout.header else frame.columns:
        cells = frame[column]
        if cells.dtype.kind not in "iufb" and (filled := _is_filled(cells)).any():
            table.refuse_first(~filled, f"is cut, or longer rows list more nodes. {SAY_THE_LAYOUT}")
        is_named = options.weight and column == table.columns.weight
        if not is_named and _could_be_targets(cells, column, index, labels):
            counts = ", ".join(f"{len(pd.unique(each)):,}" for each in (*index, cells))
            raise ValueError(
                f"column {column + 1} could hold nodes, as in triples with a relation: the first "
                f"two columns and this one have {counts} different values. {SAY_THE_LAYOUT}"
            )


def _could_be_targets(cells: pd.Series, column: int, index: np.ndarray, labels: np.ndarray) -> bool:
    first, second = (labels[np.bincount(end, minlength=len(labels)) > 0] for end in index)
    if cells.dtype.kind not in "iufb":  # Text that names a node, or follows ends that share none.
        names = {str(value).strip() for value in cells.unique()} - {""}
        if not isinstance(labels[0], str) or all(map(is_number, names)):
            return False
        ends_are_apart = len(first) + len(second) == len(labels)
        return not names.isdisjoint(labels) or (column == 2 and ends_are_apart)
    if column != 2 or (cells % 1 != 0).any():
        return False
    values, (relations, heads) = cells.unique(), sorted([first, second], key=len)
    if not any(map(is_number, map(str, second))) and all(map(is_number, map(str, first))):
        return len(second) <= len(values)  # as in `1 likes 2`
    # Weights can be as many as the nodes, so the relations must be far fewer, or the values nodes.
    nodes = min(len(heads), len(values))
    is_handful = len(relations) <= min(_HANDFUL, nodes / 2)
    shared = is_handful and len({str(int(value)) for value in values} & set(map(str, heads)))
    return 10 * len(relations) <= nodes or 2 * shared > nodes
