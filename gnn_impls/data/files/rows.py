"""Delimited text row by row: slow, so it serves for a sample and for finding a bad line."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from .comments import COMMENT_LINE

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "white space"}
_MAX_LINE_BYTES = 2**20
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

    def __str__(self) -> str:
        return f"line {self.line} {[cell[:40] for cell in self.cells[:8]]}"


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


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
    for number, line in enumerate(io.BytesIO(text), 1):
        if len(line) > _MAX_LINE_BYTES:
            raise ValueError(f"line {number} is over the limit of {_MAX_LINE_BYTES:,} bytes")
        if COMMENT_LINE.match(line):
            line = b"\n"
        elif separator == " ":
            line = line.replace(b"\t", b" ").strip(b" \n") + b"\n"
        yield line.decode()
