"""Parse an edge list's rows with pandas, and name the line of one that is wrong."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import limits
from .columns import Columns
from .content import check_spaces
from .layout import Layout
from .rows import SAY_THE_LAYOUT, Row, read_rows

_PLAIN_INTEGER = re.compile(r"-?(0|[1-9]\d{0,19})")
_PADDED_NUMBER = re.compile(rb"0(?<![-.:\d]0)\d")  # pandas would take 007 for 7.
_MAYBE_EMPTY_ROW = re.compile(rb'\n[ \t,;|"]')


class Table(NamedTuple):
    text: bytes
    layout: Layout
    columns: Columns

    def parse(self) -> tuple[np.ndarray, pd.DataFrame]:
        """The ids [2, E], as exact integers or else as strings, and the other columns."""
        self._refuse_long_rows(self.layout.sample)
        start, text = 0, self.text
        for _ in range(self.layout.sample[0].line - 1):
            start = text.index(b"\n", start) + 1
        if self.layout.separator == " ":
            check_spaces(text, start)
        if _MAYBE_EMPTY_ROW.search(text, start):  # Spreadsheets write rows of empty cells.
            empty_row = rb'\n(?:[ \t%s]|" *")++(?=\n|\Z)' % self.layout.separator.encode()
            text, start = re.sub(empty_row, b"\n", text[start:]), 0
        ends = [self.columns.source, self.columns.target]
        sampled = [value for column in ends for value in self.layout.values(column)]
        integers = all(map(_PLAIN_INTEGER.fullmatch, sampled))
        integers = integers and not _PADDED_NUMBER.search(text, start)
        frame = self._read(text, start, as_text=[] if integers else ends)
        if integers and (frame.dtypes[ends] != np.int64).any():
            frame = self._read(text, start, as_text=ends)
        if any(is_filled(frame.pop(extra)).any() for extra in frame.columns[self.layout.width :]):
            self._refuse_long_rows(self._rows())
        return np.stack([frame.pop(column).to_numpy() for column in ends]), frame

    def refuse_first(self, bad: np.ndarray, cause: str) -> None:
        """Raise for the first of the parsed rows that the mask marks."""
        if bad.any():
            row = next(islice(self._rows(), int(bad.argmax()), None), "the last row")
            raise ValueError(f"{row} {cause}")

    def _rows(self) -> Iterator[Row]:
        first = self.layout.sample[0].line
        return (row for row in read_rows(self.text, self.layout.separator) if row.line >= first)

    def _refuse_long_rows(self, rows: Iterable[Row]) -> Row:
        """Returns the last row."""
        for row in rows:
            if any(row.cells[self.layout.width :]):
                raise ValueError(
                    f"{row} has {len(row.cells)} cells, but the table has {self.layout.width} "
                    "columns; quote any cell that holds the separator, or pass --header if it is "
                    f"a title above the first edge. {SAY_THE_LAYOUT}"
                )
        return row

    def _read(self, text: bytes, start: int, as_text: list[int]) -> pd.DataFrame:
        stream = io.BytesIO(text)
        stream.seek(start)
        width = max(self.layout.width, *(len(row.cells) for row in self.layout.sample))
        try:
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if self.layout.separator == " " else self.layout.separator,
                names=range(width),
                dtype=dict.fromkeys(as_text, object),
                decimal=self.columns.decimal,
                skipinitialspace=True,
                na_filter=False,
                low_memory=False,  # In chunks, pandas 2 cuts short a long row that starts one.
                nrows=limits.MAX_EDGES + 1,
            )
        except pd.errors.ParserError as error:
            last = self._refuse_long_rows(self._rows())
            raise ValueError(f"a row has too many cells, or {last} has an open quote") from error
        limits.check_counts(edges=len(frame))
        return frame


def is_filled(cells: pd.Series) -> np.ndarray:
    return (cells.astype(str).str.strip() != "").to_numpy()
