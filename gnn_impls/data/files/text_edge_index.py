"""An edge_index as text: a row of sources above a row of targets."""

import re
from itertools import islice

import numpy as np

from .arrays import index_edges
from .edges import Edges
from .fit import FEW_COLUMNS, Fit
from .layout import role_of
from .limits import OverLimit, check_counts
from .options import ReadOptions
from .rows import MAX_TITLE_ROWS, SEPARATORS, Row, filled_lines, read_rows, separator_in

_LABEL = re.compile(rb'\s*"?([A-Za-z]\w*)"?[ \t]*[,;|:\s]')
_ROW_NUMBER = re.compile(rb'(0[\t,;|]|"[01]"[\t,;| ])"?\d')
_LABELS_OR_EDGE = (
    "column 1 may be the row numbers that pandas or R writes; "
    "pass --header to skip it, or --no-header to read it as an edge"
)


def read_text_edge_index(text: bytes, options: ReadOptions) -> Edges:
    return _edges(*_two_rows(text, options), options)


def fit_edge_index(text: bytes, options: ReadOptions) -> Fit | None:
    try:
        ids, notes = _two_rows(text, options)
    except OverLimit:
        raise
    except ValueError:
        return None
    columns = ids.shape[1]
    if columns < 3 or not ((ids >= 0) & (ids == np.floor(ids))).all():
        return None
    is_likely = columns > FEW_COLUMNS or len(np.unique(ids)) == ids.max() + 1
    return Fit("edge_index", columns, is_likely, lambda: _edges(ids, notes, options))


def _edges(ids: np.ndarray, notes: list[str], options: ReadOptions) -> Edges:
    options.refuse_columns("an edge_index")
    if _LABELS_OR_EDGE in notes:  # Not before the table is known to be an edge_index.
        raise ValueError(_LABELS_OR_EDGE)
    return index_edges(ids, None, None, notes)


def _two_rows(text: bytes, options: ReadOptions) -> tuple[np.ndarray, list[str]]:
    lines = list(islice(filled_lines(text), MAX_TITLE_ROWS))
    wrong = "an edge_index is two rows of as many numbers: the sources, then the targets"
    if not 2 <= len(lines) < MAX_TITLE_ROWS:
        raise ValueError(f"{wrong}; with one edge to a row, pass --format edge_list")
    separator = separator_in(lines[-1])
    check_counts(edges=lines[-1].count(separator.encode()))
    *above, sources, targets = lines
    try:
        ids = np.stack(
            [_numbers(sources, separator, "source"), _numbers(targets, separator, "target")]
        )
    except ValueError as error:
        raise ValueError(f"{wrong} ({str(error)[:200]})") from error

    notes = [f"edge_index separated by {SEPARATORS[separator]}"]
    has_labels = ids[:, 0].tolist() in ([0, 1], [1, 2])  # as pandas and R number rows
    if above:
        cells = next(read_rows(above[-1], separator), Row(0, [])).cells
        names = [cell for cell in cells if cell]
        spare = ids.shape[1] - len(names)
        has_corner = options.header or above[-1].startswith((b'"', separator.encode()))
        is_edge_list = not options.format and any(map(role_of, names))
        if names == [str(i) for i in range(len(names))] and spare in (0, 1):
            ids, above = ids[:, spare:], above[:-1]
        elif spare == 1 and has_labels and has_corner and not is_edge_list:
            ids, above = ids[:, 1:], above[:-1]
        elif (
            len(names) > 1
            and len(cells) == ids.shape[1]
            and not (options.header and options.format)
        ):
            raise ValueError(f"{wrong}; pass --header if the row above them is no part of it")
        elif options.header:
            above = above[:-1]
    elif has_labels and _ROW_NUMBER.match(sources):
        if options.header:
            ids = ids[:, 1:]
        elif options.header is None:
            notes.append(_LABELS_OR_EDGE)
    if not all(re.match(rb'[\s"]*[^-+.\d\s",;|]', title) for title in above):
        raise ValueError(f"{wrong}, but there are more rows")
    if above:
        notes.append(f"skipped as a title: {above[0][:40].decode(errors='replace')!r}")
    return ids, notes


def _numbers(line: bytes, separator: str, role: str) -> np.ndarray:
    if (label := _LABEL.match(line)) and role_of(label[1].decode()) == role:
        line = line[label.end() :]
    if stray := line.translate(None, b'0123456789+-.eE \t,;|"'):
        raise ValueError(f"the {role}s hold {stray[:20].decode(errors='replace')!r}")
    cells = line.rstrip(b" " + separator.encode()).decode().strip() or "none"
    delimiter = None if separator in " \t" else separator
    return np.loadtxt([cells], delimiter=delimiter, quotechar='"', comments=None, ndmin=1)
