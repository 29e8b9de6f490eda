"""Delimited text row by row: slow, so it serves for a sample and for finding a bad line."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from .comments import COMMENT_LINE

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "white space"}
SAMPLE_ROWS = 1000
MAX_TITLE_ROWS = 20
HEADER_OR_EDGE = "may be a header or an edge; pass --header or --no-header"
# One advice for every doubt, since a part of it can lead to a wrong graph.
SAY_THE_LAYOUT = (
    "If each row is one edge, name its columns with --source and --target, and --weight or "
    "--ignore-weights. If not, pass --format with adjacency_list, sif, metis, matrix or edge_index."
    " Add --bipartite if sources and targets are different kinds of thing, like users and items"
)
REAL = rb"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_FILLED_LINE = re.compile(rb'^(?!%s)[ \t,;|"]*+[^\n].*' % COMMENT_LINE.pattern, re.M)
# Loose on purpose: a column of badly written numbers must be refused, not passed over as text.
_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,\xa0\u202f]*([eE][-+]?\d+)?[-)%]?")


class Row(NamedTuple):
    line: int
    cells: list[str]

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


def decimal_mark(cells: list[tuple[Row, str]], separator: str) -> str:
    """Of a sample of weights, each with its row."""
    usual, other = ",." if separator == ";" else ".,"
    marked = [(row, cell) for row, cell in cells if other in cell]
    if not marked or any(usual in cell for _, cell in cells):
        return usual
    if all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
        raise ValueError(
            f"{marked[0][0]}: {other!r} may mark decimals or thousands; "
            f"pass --decimal {other} or remove the thousands marks"
        )
    return other


def filled_lines(text: bytes) -> Iterator[bytes]:
    """The lines that are neither comments nor only separators, without splitting them."""
    return (line[0] for line in _FILLED_LINE.finditer(text))


def separator_in(*lines: bytes) -> str:
    """The first of SEPARATORS that, outside quotes, is in half as many lines as any other."""
    unquoted = [re.sub(rb'"[^"]*"', b"", line).strip(b" ") for line in lines]
    counts = {mark: sum(mark.encode() in line for line in unquoted) for mark in SEPARATORS}
    return next((mark for mark in counts if 2 * counts[mark] >= max(1, *counts.values())), " ")


def read_rows(text: bytes, separator: str) -> Iterator[Row]:
    """The rows that are neither empty nor comments."""
    reader = csv.reader(_lines(text, separator), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip(" \t"):
                yield Row(line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: a cell is too long, or a quote is not closed") from error


def _lines(text: bytes, separator: str) -> Iterator[str]:
    for line in io.BytesIO(text):
        if COMMENT_LINE.match(line):
            line = b"\n"
        elif separator == " ":
            line = line.replace(b"\t", b" ").strip(b" \n") + b"\n"
        yield line.decode()
