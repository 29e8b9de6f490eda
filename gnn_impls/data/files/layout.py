"""An edge list's separator, title and header, judged from its first rows."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, takewhile
from typing import NamedTuple

from .comments import Comments
from .names import role_of
from .options import ReadOptions
from .rows import HEADER_OR_EDGE, MAX_TITLE_ROWS, SAMPLE_ROWS, Row, is_number, read_rows


class Layout(NamedTuple):
    separator: str
    titles: list[Row]
    header: Row | None  # only one that has names
    width: int
    sample: list[Row]  # the first edges

    def values(self, column: int) -> list[str]:
        return [cell for row in self.sample if (cell := row.cell(column))]

    def name(self, column: int) -> str:
        return self.header.cell(column) if self.header else ""

    def describe(self, column: int) -> str:
        return repr(self.name(column)[:40]) if self.name(column) else f"column {column + 1}"


def find_layout(
    text: bytes, marks: Iterable[str], comments: Comments, options: ReadOptions
) -> Layout:
    samples = {mark: list(islice(read_rows(text, mark), SAMPLE_ROWS)) for mark in marks}
    if not all(samples.values()):
        raise ValueError("the file has no edges, only comments or empty rows")
    separator = max(samples, key=lambda mark: _fitness(samples[mark], mark, options))
    rows = samples[separator]
    start, header = _find_start(rows, separator, options)
    titles, sample = [row for row in rows[:start] if row is not header], rows[start:]
    if not sample:
        raise ValueError(f"the file has no edges below its header, {rows[-1]}")

    width = max(2, _usual_width(sample))
    if header is None and options.header is not False:
        header = commented_header(comments, separator, width, options)
    if header:
        width = max(2, len(header.cells))
    elif comments.konect_kind:
        width = max(width, *(len(row.cells) for row in sample))
    return Layout(separator, titles, header, width, sample)


def _fitness(rows: list[Row], separator: str, options: ReadOptions) -> tuple[bool, int, bool]:
    """How well a separator splits the rows. Of equals, the first in SEPARATORS wins."""
    numeric = sum(row.is_numeric for row in rows)
    return (
        _named_header(rows, separator, options) is not None,
        numeric if 2 * numeric >= len(rows) else 0,
        2 * sum(len(row.cells) > 1 for row in rows) >= len(rows) or separator == " ",
    )


def names_the_ends(row: Row, options: ReadOptions) -> bool:
    flags = [flag for flag in (options.source, options.target) if flag and not flag.isdecimal()]
    if flags and len(row.cells) > 1:
        cells = {cell.casefold() for cell in row.cells}
        if all(flag.strip().casefold() in cells for flag in flags):
            return True
    return {"source", "target"} <= set(map(role_of, row.cells))


def _named_header(rows: list[Row], separator: str, options: ReadOptions) -> int | None:
    """The position of the row, above any numbers, that names a source and a target."""
    width = _usual_width(rows[len(rows) // 2 :])
    for i, row in enumerate(_above_numbers(rows)):
        # Such as "Links from one page to another".
        is_sentence = separator == " " and len(row.cells) > width
        if names_the_ends(row, options) and not is_sentence:
            return i
    return None


def _above_numbers(rows: list[Row]) -> list[Row]:
    return list(takewhile(lambda row: not row.is_numeric, rows[:MAX_TITLE_ROWS]))


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _find_start(rows: list[Row], separator: str, options: ReadOptions) -> tuple[int, Row | None]:
    """The position of the first edge, and the row above it that names the columns."""
    named = None if options.header is False else _named_header(rows, separator, options)
    if named is not None:
        header = rows[named]
        above = [row for row in rows[:named] if len(row.cells) == len(header.cells)]
        if options.header is None and any(_mentions(row, rows[named + 1 :]) for row in above):
            raise ValueError(f"{header} {HEADER_OR_EDGE}")
        return named + 1, header

    start = count_titles(rows)
    if options.header is False:
        return start, None
    end = start + (_count_header_rows(rows[start:], options) or bool(options.header))
    below = rows[end:] or rows
    names: dict[int, Row] = {}  # by their number of words
    for row in rows[start:end]:  # A count, a sentence or a row of units is skipped too.
        # Rows may end in a separator, and a header's last columns may be empty.
        fits = separator != " " and not any(below[0].cells[len(row.cells) :])
        words = sum(not is_number(cell) for cell in row.cells if cell)
        if (fits or len(row.cells) == _usual_width(below)) and (words or not row.cells[0]):
            if words in names and names[words].line == row.line - 1:
                raise ValueError(f"{row} and the line above both look like a header; delete one")
            names[words] = row
    return end, names[max(names)] if names else None


def count_titles(rows: list[Row]) -> int:
    """A title is a row of one cell, which is neither a number nor a node."""
    for i, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        filled = [cell for cell in row.cells if cell]
        if len(filled) > 1 or any(map(is_number, filled)) or _mentions(row, rows[i + 1 :]):
            return i
    return 0


def _count_header_rows(rows: list[Row], options: ReadOptions) -> int:
    """Text above numbers is no edge. Names above names are judged once all are read."""
    first, below = rows[0], rows[1:]
    if first.cells[:3] == ["", "0", "1"]:  # pandas' index and unnamed columns
        return 1
    if below and options.header is None and is_number(first.cells[0]) and not any(first.cells[1:]):
        raise ValueError(f"{first} is cut, or is a count; pass --header to skip it")
    text = _above_numbers(rows)
    if text and text != rows and all(row.is_numeric for row in rows[len(text) :]):
        is_edge = [
            any(map(is_number, row.cells[: None if i else 2])) or _mentions(row, text[i + 1 :])
            for i, row in enumerate(text)
        ]
        if any(is_edge) and options.header is None:
            odd = "is unlike the numbers below; delete it, or pass --header if it is an edge"
            raise ValueError(f"{text[is_edge.index(True)]} {HEADER_OR_EDGE if is_edge[0] else odd}")
        return max((i + 1 for i in range(len(text)) if not is_edge[i]), default=0)
    if not below or any(map(is_number, first.cells)) or _mentions(first, below):
        return 0
    named = [i for i, name in enumerate(first.cells) if name and i > 1]
    return int(any(all(is_number(row.cell(i)) for row in below) for i in named))


def _mentions(row: Row, others: list[Row]) -> bool:
    """Whether a name in the row's first two cells is a node of the other rows."""
    names = {cell for cell in row.cells[:2] if cell and not is_number(cell)}
    return any(not names.isdisjoint(other.cells[:2]) for other in others)


def commented_header(
    comments: Comments, separator: str, width: int, options: ReadOptions
) -> Row | None:
    """The last comment above the edges, if it names the columns as in SNAP and numpy.savetxt."""
    lines = comments.leading.decode().rstrip().split("\n")
    for mark in (separator, " "):
        for row in read_rows(lines[-1].lstrip("#% \t").encode(), mark):
            if len(row.cells) == width and names_the_ends(row, options):
                return Row(len(lines), row.cells)
    return None
