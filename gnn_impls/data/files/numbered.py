"""Matrix Market, DIMACS, METIS and Pajek, which declare a count of nodes and number them from 1."""

import io
import re
from array import array
from itertools import dropwhile

import numpy as np
import scipy.io
import scipy.sparse

from ..options import ReadOptions
from .arrays import check_shape, matrix_edges
from .content import check_counts, line_at, parsing
from .edges import FileEdges, node_positions, weight_notes
from .rows import COMMENT_LINE, REAL, Row, is_number, read_rows

_BANNER = re.compile(rb"(\s*)%+ ?MatrixMarket(.*)", re.I)
_MTX_HEADER = re.compile(rb"(?:[ \t]*(?:%.*)?\n)*+.*")
_VALUE = {"pattern": [], "integer": [rb"-?\d+"], "unsigned-integer": [rb"\d+"]}
_COMMENTED_SIZE = re.compile(rb"^(%+[ \t]*)(\d{1,18})[ \t]+\2[ \t]+\d+[ \t]*\n\s*(\d.*)\Z", re.M)
PROBLEM_LINE = re.compile(
    rb"(?:[ \t]*+(?:(?:c\b|[#%]).*+)?\n)*+"
    rb"[ \t]*p[ \t]+[a-z]+[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?=\n|\Z)"
)
_COMMENT_OR_NODE = re.compile(rb"\n[ \t]*+(?:[cn]\b|[#%]).*")
_ROW = re.compile(rb"\s*+((?:([ae])[ \t]+)?.*)")
# Nodes, edges, flags for node sizes, node weights and edge weights, and weights per node.
_METIS_HEADER = re.compile(rb"\s*(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d{1,9}))?)?\s*")
_OR_ELSE = "if the file is an edge list and not METIS, pass --format edge_list"
_EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NOT_FINITE = ("nan", "inf")


def read_matrix_market(text: bytes, options: ReadOptions) -> FileEdges:
    # Blank lines move below the banner, where SciPy allows them.
    text = _BANNER.sub(lambda m: b"%%MatrixMarket" + m[2].lower() + m[1], text, count=1)
    if b"+" in text:  # C and Fortran write it, and SciPy refuses it.
        text = re.sub(rb"\+(?<=\s\+)(?=[\d.])", b"", text)
    text, header_end = _find_size_line(text if text.endswith(b"\n") else text + b"\n")
    with parsing("Matrix Market in its banner or size line"):
        rows, columns, entries, storage, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    check_shape((rows, columns), options)
    check_counts(edges=entries)
    if field == "complex":
        raise ValueError("the matrix is complex, and weights must be real")
    if storage == "array" and symmetry != "general":
        entries = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    # SciPy allocates what the header promises, and would read the value `0,5` as 0.
    cells = ([rb"\d++"] * 2 if storage == "coordinate" else []) + _VALUE.get(field, [REAL])
    _check_lines(text, header_end, cells, entries, "entries")
    with parsing("Matrix Market"):
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text), spmatrix=False))
    if field == "pattern":
        matrix.data = matrix.data.astype(bool)
    return matrix_edges(matrix, f"Matrix Market, {field} {symmetry}", options, first=1)


def _find_size_line(text: bytes) -> tuple[bytes, int]:
    """Where it ends. Some collections have `% 4 4 3` in its place, and others as well as it."""
    end = _MTX_HEADER.match(text).end()  # type: ignore[union-attr]
    if comment := _COMMENTED_SIZE.search(text, 0, end):
        below = re.match(rb"(\d{1,18})\s+\1\s+\d+\s*$", comment[3])
        if not below or int(below[1]) < int(comment[2]):
            text = text[: comment.start()] + text[comment.end(1) :]
            end = text.index(b"\n", comment.start())
    return text, end


def _check_lines(text: bytes, start: int, cells: list[bytes], promised: int, what: str) -> None:
    """Below the line that ends at `start`, there must be as many lines of `cells` as promised."""
    odd_line = re.compile(rb"\n(?![ \t]*+%s[ \t]*+\n)(.*)" % rb"[ \t]++".join(cells))
    found = text.count(b"\n", start)
    for odd in odd_line.finditer(text, start):
        if odd[1].strip():
            raise ValueError(
                f"line {line_at(text, odd.end())}: {odd[1][:60].decode(errors='replace')!r} is "
                f"cut, or does not have the {len(cells)} plain cells of this file's {what}"
            )
        found -= 1
    if found != promised:
        raise ValueError(
            f"line {line_at(text, start)}: "
            f"the header promises {promised:,} {what}, but the file has {found:,}"
        )


def read_dimacs(text: bytes, options: ReadOptions) -> FileEdges:
    """A line `p NAME NODES EDGES`, then a line for each edge `e 1 2` or arc `a 1 2 5`."""
    if not (problem := PROBLEM_LINE.match(text)):
        raise ValueError("DIMACS starts, after any comments, with a line such as 'p edge 4 3'")
    nodes, promised = int(problem[1]), int(problem[2])
    check_counts(nodes, promised)
    body = _COMMENT_OR_NODE.sub(b"\n", text[problem.end() :]) + b"\n"

    # Every row must be like the first. PACE's files leave out the letter.
    first, letter = _ROW.match(body).groups(b"")  # type: ignore[union-attr]
    weighted = bool(letter) and len(first.split()) > 3
    cells = [letter] * bool(letter) + [rb"\d++"] * 2 + [rb"\+?" + REAL] * weighted
    _check_lines(problem[0] + body, problem.end(), cells, promised, "edges")
    columns = range(bool(letter), len(cells))
    rows = np.loadtxt(io.BytesIO(body), usecols=columns, ndmin=2) if first else np.empty((0, 2))
    weight = rows[:, 2] if weighted and not options.ignore_weights else None
    notes = ["DIMACS", *weight_notes(None if weight is None else "the last number")]
    index, labels = node_positions(rows[:, :2].T, nodes, first=1)
    return FileEdges(index, weight, labels, notes, letter != b"a")


def read_metis(text: bytes, options: ReadOptions) -> FileEdges:
    """A line of counts, then a line for each node that lists its neighbours."""
    lines = (each for each in enumerate(io.BytesIO(text), 1) if not COMMENT_LINE.match(each[1]))
    start, first = next((each for each in lines if each[1].strip()), (1, b""))
    if not (header := _METIS_HEADER.fullmatch(first)):
        raise ValueError(f"line {start} is not the counts of nodes and edges; {_OR_ELSE}")
    nodes, promised = int(header[1]), int(header[2])
    check_counts(nodes, 2 * promised)
    sizes, node_weights, edge_weights = map(int, (header[3] or b"").decode().zfill(3))
    skipped = sizes + node_weights * max(int(header[4] or 1), 1)
    step = 1 + edge_weights

    rows = [np.empty(0)]  # so that a node's row has its number. A blank line lists no neighbours.
    for number, line in lines:
        if (cells := line.split()[skipped:]) and len(rows) > nodes:
            raise ValueError(f"line {number} is beyond the promised {nodes:,} nodes; {_OR_ELSE}")
        try:
            rows.append(np.array(cells, dtype=np.float64).reshape(-1, step).ravel())
        except ValueError as error:
            what = "pairs of a neighbour and a weight" if edge_weights else "neighbours"
            raise ValueError(f"line {number} is not a list of {what}; {_OR_ELSE}") from error

    values = np.concatenate(rows)
    source = np.repeat(np.arange(len(rows)), [len(row) // step for row in rows])
    found, loops = len(source), np.count_nonzero(source == values[::step])
    if 2 * promised not in (found, found + loops):
        raise ValueError(
            f"line {start}: the header promises {promised:,} edges, each listed at both ends, "
            f"but the file lists {found:,} neighbours; {_OR_ELSE}"
        )
    index, labels = node_positions(np.stack([source, values[::step]]), nodes, first=1)
    if not np.array_equal(*np.sort(index * nodes + index[::-1])):
        raise ValueError(f"not every edge is listed at both of its ends; {_OR_ELSE}")
    weight = values[1::2] if edge_weights and not options.ignore_weights else None
    notes = ["METIS (--format)", *weight_notes(None if weight is None else "after each neighbour")]
    if skipped:
        notes.append("ignored: the nodes' own sizes and weights")
    return FileEdges(index, weight, labels, notes)


def read_pajek(text: bytes, options: ReadOptions) -> FileEdges:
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
    edges = array("d")  # each one's source, target, weight and whether it is undirected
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
            edges.extend((source, target, 1 if weight is None else weight, "edges" in section))
            weighted |= weight is not None and not options.ignore_weights
    if section == "*vertices" or unread:
        raise ValueError(f"the file is cut in its section {section}")

    labels = np.fromiter((names.get(n, n) for n in nodes), object) if names else nodes
    table = np.array(edges).reshape(-1, 4).T
    index, values = table[:2].astype(np.int64) - 1, table[2] if weighted else None
    notes = ["Pajek", *weight_notes(weighted and "value")]
    return FileEdges(index, values, labels, notes, undirected=table[3] > 0)


def _node(row: Row, column: int, nodes: range) -> int:
    if not row.cell(column).isdecimal() or int(row.cell(column)) not in nodes:
        raise ValueError(f"{row} is cut, or its nodes are not numbers from 1 to {len(nodes)}")
    return int(row.cell(column))


def _weight(row: Row, column: int) -> float:
    try:
        return float(row.cell(column))
    except ValueError:
        raise ValueError(f"{row} has a weight that is not written like 1234.5") from None
