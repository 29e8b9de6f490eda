"""What a cost axis shows: time or memory."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.ranking import memory


class Measure(NamedTuple):
    label: str
    text: Callable[[float], str]
    value: Callable[[pd.DataFrame], pd.Series]
    has_interval: bool = False

    def of(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The cells with `value`, `low` and `high`, which are NaN where one got no time."""
        value = self.value(cells).where(cells.status == "ok")
        unit = value / cells.ratio if self.has_interval else float("nan")
        return cells.assign(value=value, low=unit * cells.ratio_low, high=unit * cells.ratio_high)


TIME = Measure("time per call", words.duration, lambda cells: cells.seconds, has_interval=True)
# A log axis has no zero, and the probe resolves nothing below a page.
MEMORY = Measure("memory", words.size, lambda cells: memory(cells).clip(lower=4096))
