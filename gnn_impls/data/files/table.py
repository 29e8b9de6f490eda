"""Parse an edge list's rows with pandas, and name the line of one that is wrong."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from .columns import Columns
from .layout import Layout
from .limits import MAX_EDGES, check_counts
from .rows import Row, read_rows

_PLAIN_INTEGER = re.compile(r"-?\d{1,20}")


@dataclass(frozen=True)
class Table:
    text: bytes
    layout: Layout
    columns: Columns

    def parse(self) -> pd.DataFrame:
        """A row per edge. The two id columns are both exact integers, or both strings."""
        self._check_widths(iter(self.layout.sample))
        body = self._body()
        ends = [self.columns.source, self.columns.target]
        sampled = [value for column in ends for value in self.layout.values(column)]
        if all(map(_PLAIN_INTEGER.fullmatch, sampled)) and not _has_padded_number(body):
            frame = self._read(body, as_text=[])
            source, target = (frame[column] for column in ends)
            if source.dtype == target.dtype and source.dtype.kind in "iu":
                return frame
        return self._read(body, as_text=ends)

    def refuse_first(self, bad: np.ndarray, cause: str) -> None:
        """Raise for the first of the parsed rows that the mask marks."""
        if bad.any():
            raise ValueError(f"{next(islice(self._rows(), bad.argmax(), None))} {cause}")

    def _rows(self) -> Iterator[Row]:
        first = self.layout.sample[0].line
        return (row for row in read_rows(self.text, self.layout.separator) if row.line >= first)

    def _body(self) -> bytes:
        """The text from the first edge on, without a spreadsheet's rows of empty cells."""
        stream = io.BytesIO(self.text)
        for _ in range(self.layout.sample[0].line - 1):
            stream.readline()
        body = stream.read()
        separator = self.layout.separator.encode()
        if b'"' in body or b"\n" + separator in body or (b" " in body and b"\n " in body):
            return re.sub(rb'\n(?:[ \t%s]|"")++(?=\n|\Z)' % separator, b"\n", body)
        return body

    def _read(self, body: bytes, as_text: list[int]) -> pd.DataFrame:
        separator = self.layout.separator
        width = max(self.layout.width, *(len(row.cells) for row in self.layout.sample))
        try:
            # A column of mixed types is either ignored or refused later.
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    io.BytesIO(body),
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


def _has_padded_number(body: bytes) -> bool:
    """Whether a cell starts like 007, which pandas would take for 7."""
    data = np.frombuffer(body, np.uint8)
    block = 2**18  # Small enough to stay in the cache.
    for start in range(0, len(data), block):
        part = data[start : start + block + 2]
        before = part[:-2]
        # Every separator, quote and line end, but no digit, point, minus sign or colon.
        opens = (before <= ord(",")) | (before == ord(";")) | (before == ord("|"))
        if (opens & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)).any():
            return True
    return re.match(rb"0\d", body) is not None
