"""Parse an edge list's rows with pandas, and name the line of one that is wrong."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from .columns import Columns
from .layout import Layout
from .limits import MAX_EDGES, check_counts
from .rows import Row, read_rows

_PLAIN_INTEGER = re.compile(r"-?(0|[1-9]\d{0,19})")


@dataclass(frozen=True)
class Table:
    text: bytes
    layout: Layout
    columns: Columns

    def parse(self) -> pd.DataFrame:
        """A row per edge. The two id columns are both exact integers, or both strings."""
        self._check_widths(iter(self.layout.sample))
        text, start = self._body()
        ends = [self.columns.source, self.columns.target]
        sampled = [value for column in ends for value in self.layout.values(column)]
        integers = all(map(_PLAIN_INTEGER.fullmatch, sampled))
        if integers and not _occurs(_padded_number, text, start):
            frame = self._read(text, start, as_text=[])
            source, target = (frame[column] for column in ends)
            if source.dtype == target.dtype and source.dtype.kind in "iu":
                return frame
        return self._read(text, start, as_text=ends)

    def refuse_first(self, bad: np.ndarray, cause: str) -> None:
        """Raise for the first of the parsed rows that the mask marks."""
        if bad.any():
            row = next(islice(self._rows(), bad.argmax(), None), "the last row")
            raise ValueError(f"{row} {cause}")

    def _rows(self) -> Iterator[Row]:
        first = self.layout.sample[0].line
        return (row for row in read_rows(self.text, self.layout.separator) if row.line >= first)

    def _body(self) -> tuple[bytes, int]:
        """The text without a spreadsheet's rows of empty cells, and where its first edge starts."""
        start = 0
        for _ in range(self.layout.sample[0].line - 1):
            start = self.text.index(b"\n", start) + 1
        if not _occurs(_maybe_empty_row, self.text, start):
            return self.text, start
        empty_row = rb'\n(?:[ \t%s]|" *")++(?=\n|\Z)' % self.layout.separator.encode()
        return re.sub(empty_row, b"\n", self.text[start:]), 0

    def _read(self, text: bytes, start: int, as_text: list[int]) -> pd.DataFrame:
        stream = io.BytesIO(text)
        stream.seek(start)
        separator = self.layout.separator
        width = max(self.layout.width, *(len(row.cells) for row in self.layout.sample))
        try:
            # A column of mixed types is either ignored or refused later.
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    stream,
                    sep=r"\s+" if separator == " " else separator,
                    names=range(width),
                    dtype=dict.fromkeys(as_text, object),
                    decimal=self.columns.decimal,
                    skipinitialspace=True,
                    na_filter=False,
                    nrows=MAX_EDGES + 1,
                )
        except pd.errors.ParserError as error:
            last = self._check_widths(self._rows(), width)
            raise ValueError(f"{last} opens a quote that is never closed") from error
        check_counts(edges=len(frame))
        return frame

    def _check_widths(self, rows: Iterator[Row], most_cells: int | None = None) -> Row:
        """Refuse a row with more cells than the table has columns. Returns the last row."""
        width = self.layout.width
        for row in rows:
            if any(row.cells[width:]) or len(row.cells) > (most_cells or len(row.cells)):
                raise ValueError(
                    f"{row} has {len(row.cells)} cells, but the table has {width} columns; "
                    "quote any cell that holds the separator"
                )
        return row


def _occurs(pattern: Callable[[np.ndarray], np.ndarray], text: bytes, start: int) -> bool:
    """Search for up to three bytes in a row, several times quicker than a regular expression."""
    data = np.frombuffer(text, np.uint8)
    block = 2**18  # Small enough to stay in the cache.
    return any(pattern(data[i : i + block + 2]).any() for i in range(start, len(data), block))


def _is_boundary(data: np.ndarray) -> np.ndarray:
    """Every separator, quote and line end, but no digit, point, minus sign or colon."""
    return (data <= ord(",")) | (data == ord(";")) | (data == ord("|"))


def _padded_number(data: np.ndarray) -> np.ndarray:
    """A cell that starts like 007, which pandas would take for 7."""
    return _is_boundary(data[:-2]) & (data[1:-1] == ord("0")) & (data[2:] - ord("0") < 10)


def _maybe_empty_row(data: np.ndarray) -> np.ndarray:
    """A line that starts with a separator, a space or a quote, so may have only empty cells."""
    return (data[:-1] == ord("\n")) & _is_boundary(data[1:]) & (data[1:] != ord("\n"))
