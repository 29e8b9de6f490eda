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
from .rows import MAX_TITLE_ROWS, SEPARATORS, filled_lines, separator_in

_LABEL = re.compile(rb'\s*"?([A-Za-z]\w*)"?[ \t]*[,;|:\s]')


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
    is_likely = columns > FEW_COLUMNS or (columns > 3 and len(np.unique(ids)) == ids.max() + 1)
    return Fit("edge_index", columns, is_likely, lambda: _edges(ids, notes, options))


def _edges(ids: np.ndarray, notes: list[str], options: ReadOptions) -> Edges:
    options.refuse_columns("an edge_index")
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
    header = re.findall(rb'[^\s,;|"]+', above[-1]) if above else []
    counts_up = all(cell == b"%d" % i for i, cell in enumerate(header))
    if header and counts_up and ids.shape[1] - len(header) in (0, 1):  # as pandas writes it
        ids, above = ids[:, -len(header) :], above[:-1]
    elif header and options.header:
        above = above[:-1]
    elif len(header) == ids.shape[1] <= FEW_COLUMNS:
        raise ValueError(f"{wrong}; pass --header if the row above them is no part of it")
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
