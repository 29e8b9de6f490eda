"""Parse an edge list's rows with pandas, and name the line of one that is wrong."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from .columns import Columns
from .layout import Layout
from .limits import MAX_EDGES, check_counts
from .rows import OTHER_FORMATS, Row, read_rows

_PLAIN_INTEGER = re.compile(r"-?(0|[1-9]\d{0,19})")


class _NotIntegers(Exception):
    """The ids do not all fit int64, so they must be read as text."""


@dataclass(frozen=True)
class Table:
    text: bytes
    layout: Layout
    columns: Columns

    def parse(self) -> tuple[np.ndarray, pd.DataFrame]:
        """The ids [2, E], as exact integers or else as strings, and the other columns."""
        self._check_widths(iter(self.layout.sample))
        text, start = self._body()
        ends = [self.columns.source, self.columns.target]
        sampled = [value for column in ends for value in self.layout.values(column)]
        integers = all(map(_PLAIN_INTEGER.fullmatch, sampled))
        lines = text.count(b"\n") + 1
        if integers and not _occurs(_padded_number, text, start):
            with suppress(_NotIntegers):
                return _gather(self._chunks(text, start, as_text=[]), ends, lines)
        return _gather(self._chunks(text, start, as_text=ends), ends, lines, object)

    def refuse_first(self, bad: np.ndarray, cause: str) -> None:
        """Raise for the first of the parsed rows that the mask marks."""
        if bad.any():
            row = next(islice(self._rows(), int(bad.argmax()), None), "the last row")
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

    def _chunks(self, text: bytes, start: int, as_text: list[int]) -> Iterator[pd.DataFrame]:
        stream = io.BytesIO(text)
        stream.seek(start)
        separator = self.layout.separator
        width = max(self.layout.width, *(len(row.cells) for row in self.layout.sample))
        try:
            yield from pd.read_csv(
                stream,
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                dtype=dict.fromkeys(as_text, object),
                decimal=self.columns.decimal,
                skipinitialspace=True,
                na_filter=False,
                low_memory=False,
                chunksize=2**18,
            )
        except pd.errors.ParserError as error:
            last = self._check_widths(self._rows(), width)
            raise ValueError(f"{last} opens a quote that is never closed") from error

    def _check_widths(self, rows: Iterator[Row], most_cells: int | None = None) -> Row:
        """Refuse a row with more cells than the table has columns. Returns the last row."""
        width = self.layout.width
        for row in rows:
            if any(row.cells[width:]) or len(row.cells) > (most_cells or len(row.cells)):
                if self.layout.header is None and row == self.layout.sample[0]:
                    advice = f"pass --header if it is no edge; {OTHER_FORMATS}"
                else:
                    advice = f"quote any cell that holds the separator; {OTHER_FORMATS}"
                raise ValueError(
                    f"{row} has {len(row.cells)} cells, but the table has {width} columns; {advice}"
                )
        return row


def _gather(
    chunks: Iterator[pd.DataFrame], ends: list[int], lines: int, dtype: type = np.int64
) -> tuple[np.ndarray, pd.DataFrame]:
    """Write each chunk's ids into place: joining them afterwards costs as much as parsing."""
    room = min(lines, MAX_EDGES)
    ids: np.ndarray = np.empty(2 * room, dtype)
    others, count = [], 0
    for chunk in chunks:
        check_counts(edges=count + len(chunk))
        for offset, column in zip((count, room + count), ends, strict=True):
            values = chunk.pop(column)
            if values.dtype != dtype:
                raise _NotIntegers
            ids[offset : offset + len(values)] = values
        others.append(chunk)
        count += len(chunk)
    ids[count : 2 * count] = ids[room : room + count]  # Close the gap that blank lines left.
    return ids[: 2 * count].reshape(2, count), pd.concat(others, ignore_index=True)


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
