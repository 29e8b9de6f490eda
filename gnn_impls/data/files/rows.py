"""Split delimited text into rows and comments.

This is slow, so an edge list uses it only for a sample, for comments and to find a bad line.
"""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from .content import line_at

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "white space"}
REAL = rb"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# Loose on purpose: a column of badly written numbers must be refused, not passed over as text.
_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,\xa0\u202f]*([eE][-+]?\d+)?[-)%]?")
SPREADSHEET_ERRORS = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"]
_COMMENT = rb"(?=[#%%])(?!%s).*" % "|".join(map(re.escape, SPREADSHEET_ERRORS)).encode()
COMMENT_LINE = re.compile(rb"[ \t]*" + _COMMENT)
_LEADING = re.compile(rb"(?:[ \t]*(?:%s)?\n)*+" % _COMMENT)
_FILLED_LINE = re.compile(rb'^(?!%s)[ \t,;|"]*+[^\n].*' % COMMENT_LINE.pattern, re.M)
_AFTER_NUMBERS = re.compile(rb"(\d++[ \t,;]++\d[-+\d.eE \t,;]*+)(?:(?<=\d )#|(?<=\s)#(?!\S))(.*)")
_LINE_WITH_MARK = re.compile(rb"^[^#%\n]*+[#%].*", re.M)
_KONECT = re.compile(rb"\s*% *(sym|asym|bip)[ \t]+(\w+)[ \t]*\n")
_KONECT_COUNTS = re.compile(rb"%[ \t]*(?P<edges>\d+)[ \t]+(?P<nodes>\d+(?:[ \t]+\d+)?)[ \t]*\n")
_SNAP_COUNTS = re.compile(rb"# Nodes: (?P<nodes>\d+),? Edges: (?P<edges>\d+)")


class Row(NamedTuple):
    line: int
    cells: list[str]
    last_line: int = 0  # a later one if a quoted cell has line breaks

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def is_numeric(self) -> bool:
        return is_number(self.cell(0)) and is_number(self.cell(1))

    def check_quotes(self) -> None:
        if any("\n" in cell for cell in self.cells):
            raise ValueError(f"{self} opens a quote that it does not close")

    def __str__(self) -> str:
        return f"line {self.line} {[cell[:40] for cell in self.cells[:8]]}"


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def filled_lines(text: bytes) -> Iterator[bytes]:
    """The lines that are neither comments nor only separators, without splitting them."""
    return (line[0] for line in _FILLED_LINE.finditer(text))


def separator_in(*lines: bytes) -> str:
    """The first of SEPARATORS that, outside quotes, is in half as many lines as any other."""
    unquoted = [re.sub(rb'"[^"]*"', b"", line).strip(b" ") for line in lines]
    counts = {mark: sum(mark.encode() in line for line in unquoted) for mark in SEPARATORS}
    return next((mark for mark in counts if 2 * counts[mark] >= max(1, *counts.values())), " ")


def read_rows(text: bytes, separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are neither empty nor comments. Inside a quoted cell, nothing is a comment."""
    start, has_begun = 1, False

    def lines() -> Iterator[str]:
        for number, line in enumerate(io.BytesIO(text), 1):
            if number == start:
                is_at_top = not has_begun and COMMENT_LINE.match(line)
                line = b"" if is_at_top else _strip_comment(line, separator)
            if separator == " ":
                line = line.replace(b"\t", b" ").strip(b" \n") + b"\n"
            yield line.decode()

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip(" \t"):
                has_begun = True
                if start >= first_line:
                    yield Row(start, [cell.strip() for cell in cells], reader.line_num)
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {start}: a cell is too long, or a quote is not closed") from error


def is_tagged_row(line: bytes, separator: str) -> bool:
    """Whether a line such as `#python,ann` starts with a hashtag or a colour, and not a comment."""
    return re.match(rb"[#%%][^\s#%%,;|]+[%s](?! )(?<! )" % separator.encode(), line) is not None


def _strip_comment(line: bytes, separator: str) -> bytes:
    if COMMENT_LINE.match(line):
        return line if is_tagged_row(line, separator) else b""
    if b"#" not in line or not (after := _AFTER_NUMBERS.match(line)):
        return line
    has_more_cells = separator != " " and re.search(rb"[%s]\S" % separator.encode(), after[2])
    return line if has_more_cells else after[1]


def strip_comments(text: bytes, separator: str) -> tuple[bytes, dict[int, bytes]]:
    """Blank the comments, as `read_rows` does, so that every row keeps its line number.

    Also returns, by their numbers, all lines outside quotes that start with # or %.
    """
    top = read_comments(text).leading
    marked = {i: line for i, line in enumerate(top.split(b"\n"), 1) if line.strip()}
    text = b"\n" * top.count(b"\n") + text[len(top) :] if top else text
    if b"#" not in text and b"%" not in text:
        return text, marked
    rows = read_rows(text, separator) if b'"' in text else []
    quoted = {line for row in rows for line in range(row.line + 1, row.last_line + 1)}
    number, offset = 1, 0

    def strip(line: re.Match[bytes]) -> bytes:
        nonlocal number, offset
        number, offset = number + text.count(b"\n", offset, line.start()), line.start()
        if number in quoted:
            return line[0]
        if COMMENT_LINE.match(line[0]):
            marked[number] = line[0]
        return _strip_comment(line[0], separator)

    return _LINE_WITH_MARK.sub(strip, text), marked


class Comments(NamedTuple):
    leading: bytes  # the block at the top of the file
    konect_kind: str | None  # sym, asym or bip
    konect_weights: str | None
    promised_edges: int
    promised_nodes: list[int]  # of the sources and of the targets
    promise_line: int


def read_comments(text: bytes) -> Comments:
    """What the comments at the top declare, as those of KONECT and SNAP do."""
    leading = _LEADING.match(text)[0]  # type: ignore[index]
    konect = _KONECT.match(leading)
    kind, weights = (konect[1].decode(), konect[2].decode()) if konect else (None, None)
    counts = _KONECT_COUNTS.match(leading, konect.end()) if konect else _SNAP_COUNTS.search(leading)
    if not counts:
        return Comments(leading, kind, weights, 0, [0, 0], 0)
    nodes = [int(count) for count in counts["nodes"].split()]
    line = line_at(leading, counts.start())
    return Comments(leading, kind, weights, int(counts["edges"]), nodes, line)
