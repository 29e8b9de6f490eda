"""An edge list's separator, title and header, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile

from .comments import Comments
from .options import ReadOptions
from .rows import HEADER_OR_EDGE, MAX_TITLE_ROWS, SAMPLE_ROWS, Row, is_number, read_rows

_ROLES = {
    **dict.fromkeys(["source", "src", "from", "origin", "sender", "node1", "id1"], "source"),
    **dict.fromkeys(["target", "dst", "to", "dest", "destination", "tgt", "trg"], "target"),
    **dict.fromkeys(["receiver", "recipient", "node2", "id2"], "target"),
    **dict.fromkeys(["weight", "weights", "edgeweight", "wt", "w"], "weight"),
}


@dataclass(frozen=True)
class Layout:
    separator: str
    titles: list[Row]
    header: Row | None
    width: int
    sample: list[Row]  # the first edges

    @property
    def has_names(self) -> bool:
        return self.header is not None and not self.header.is_numeric

    def values(self, column: int) -> list[str]:
        return [cell for row in self.sample if (cell := row.cell(column))]

    def name(self, column: int) -> str:
        return self.header.cell(column) if self.header and self.has_names else ""

    def describe(self, column: int) -> str:
        return repr(self.name(column)) if self.name(column) else f"column {column + 1}"


def role_of(name: str) -> str | None:
    """The role that a name such as `Source`, `src_id`, `FromNodeId` or `Weight (kg)` gives."""
    word = re.sub(r"\(.*\)|[\W_]", "", name.casefold())
    return _ROLES.get(word) or _ROLES.get(word.removesuffix("id").removesuffix("node"))


def find_layout(
    text: bytes, marks: Iterable[str], comments: Comments, options: ReadOptions
) -> Layout:
    samples = {mark: list(islice(read_rows(text, mark), SAMPLE_ROWS)) for mark in marks}
    if not all(samples.values()):
        raise ValueError("the file has no edges, only comments or empty rows")
    separator = max(samples, key=lambda mark: _fitness(samples[mark], mark, options))
    rows = samples[separator]
    start, has_header = _find_start(rows, separator, options)
    titles, sample = rows[: start - has_header], rows[start:]
    if not sample:
        raise ValueError(f"the file has no edges below its header, {rows[-1]}")

    width = max(2, _usual_width(sample))
    header = rows[start - 1] if has_header else None
    if header is None and options.header is not False:
        header = commented_header(comments, separator, width, options)
    if header and not header.is_numeric:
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
        2 * sum(len(row.cells) > 1 for row in rows) >= len(rows),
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
    for i, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if row.is_numeric:
            break
        # Such as "Links from one page to another".
        is_sentence = separator == " " and len(row.cells) > width
        if names_the_ends(row, options) and not is_sentence:
            return i
    return None


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _find_start(rows: list[Row], separator: str, options: ReadOptions) -> tuple[int, bool]:
    """The position of the first edge, and whether the row above it is a header."""
    named = None if options.header is False else _named_header(rows, separator, options)
    if named is not None:
        header = rows[named]
        above = [row for row in rows[:named] if len(row.cells) == len(header.cells)]
        if options.header is None and any(_mentions(row, rows[named + 1 :]) for row in above):
            raise ValueError(f"{header} {HEADER_OR_EDGE}")
        return named + 1, True

    start = _count_titles(rows)
    first, below = rows[start], rows[start + 1 :]
    if options.header is not None:
        return start + options.header, options.header
    if _is_header(first, below):
        return start + 1, True
    if _labels_a_cross_table(first, below):
        raise ValueError(
            f"{first} may label the columns of a cross table, which is read only as --format "
            "matrix, with the same nodes on both sides; pass --no-header if it is an edge"
        )
    # "Graph 2024" above numbers, or the column numbers that pandas writes above names.
    title = separator == " " and not first.is_numeric and all(row.is_numeric for row in below)
    numbers = first.cells[:2] == ["0", "1"] and not any(is_number(row.cell(0)) for row in below)
    if below and len(first.cells) > 1 and (title or numbers) and not _mentions(first, below):
        raise ValueError(f"{first} {HEADER_OR_EDGE}")
    return start, False


def _labels_a_cross_table(row: Row, below: list[Row]) -> bool:
    """As in `src,1,2,3`: a word that is no node, then numbers or the names of rows."""
    corner, *labels = row.cells
    beside = {other.cell(0) for other in below}
    if len(labels) < 2 or not below or is_number(corner) or corner in beside:
        return False
    if not all(is_number(cell) for other in below for cell in other.cells[1:]):
        return False
    if all(map(is_number, labels)):
        return bool(role_of(corner)) or all(map(is_number, beside))
    return not any(map(is_number, labels)) and not beside.isdisjoint(labels)


def _mentions(row: Row, others: list[Row]) -> bool:
    """Whether a name in the row's first two cells is a node of the other rows."""
    names = {cell for cell in row.cells[:2] if cell and not is_number(cell)}
    return any(not names.isdisjoint(other.cells[:2]) for other in others)


def _count_titles(rows: list[Row]) -> int:
    """How many rows lie above the header or, where there is none, above the first edge."""
    width = _usual_width(rows[len(rows) // 2 :])
    text_rows = list(takewhile(lambda row: not row.is_numeric, rows[:MAX_TITLE_ROWS]))
    numbers = rows[len(text_rows) :]
    if text_rows and all(row.is_numeric for row in numbers) and _is_header(text_rows[-1], numbers):
        surely_titles = len(text_rows) - 1
    else:
        surely_titles = 0
    for i, row in enumerate(text_rows):
        filled = [cell for cell in row.cells if cell]
        fits = len(row.cells) == width and len(filled) > 1 and i >= surely_titles
        if fits or all(map(is_number, filled)) or _mentions(row, rows[i + 1 :]):
            return i
    return min(len(text_rows), len(rows) - 1)


def _is_header(row: Row, below: list[Row]) -> bool:
    if row.cells[:3] == ["", "0", "1"]:  # pandas' index and unnamed columns
        return True
    if not below or any(map(is_number, row.cells)) or _mentions(row, below):
        return False
    numeric = [all(is_number(other.cell(i)) for other in below) for i in range(len(row.cells))]
    return all(numeric[:2]) or any(numeric[i] and row.cells[i] for i in range(2, len(numeric)))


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
