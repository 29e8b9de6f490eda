"""What a cost axis shows: time or memory."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.ranking import memory


class Measure(NamedTuple):
    label: str
    text: Callable[[float], str]
    value: Callable[[pd.DataFrame], pd.Series]

    def of(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The cells with the column `value`, which is NaN where one got no time."""
        return cells.assign(value=self.value(cells).where(cells.status == "ok"))


TIME = Measure("time per call", words.duration, lambda cells: cells.seconds)
# A log axis has no zero, and the probe resolves nothing below a page.
MEMORY = Measure("memory", words.size, lambda cells: memory(cells).clip(lower=4096))
