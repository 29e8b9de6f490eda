"""Whether a cell has changed, from the ratios of its meetings.

Two processes that run the same code can differ by several percent for as long as they live, and
more rounds do not average that away. So a change counts only if it recurs in new processes.
"""

import math
from statistics import fmean, stdev
from typing import Literal

from scipy.special import stdtrit

from gnn_impls.suite.runner.steady import Interval
from gnn_impls.suite.store.schema import TIE_MARGIN

Finding = Literal["same", "slower", "faster", "undecided"]

# A cell is called the same only once a change of this size is ruled out.
MUST_FIND = 1.15
# No two processes of the same code differ by this much, so two meetings prove such a change.
PLAIN_CHANGE = 1.5
MAX_MEETINGS = 10
# The chance of an interval that misses, which all cells of a run share.
MISS = 0.05


def pooled(meetings: list[Interval], cells: int) -> Interval:
    """NEW's time over OLD's. From three meetings on, their spread gives the interval."""
    logs = [math.log(each.value) for each in meetings]
    centre, count = fmean(logs), len(logs)
    if count < 3:
        low, high = min(each.low for each in meetings), max(each.high for each in meetings)
        return Interval(math.exp(centre), low, high)
    error = stdtrit(count - 1, 1 - MISS / cells / 2) * stdev(logs) / math.sqrt(count)
    return Interval.around(centre, error)


def finding(meetings: list[Interval], cells: int, doubt: float = 1) -> Finding:
    """`doubt` is the factor by which a busy machine may have moved the ratio."""
    ratio, count = pooled(meetings, cells), len(meetings)
    bar = doubt * {1: math.inf, 2: PLAIN_CHANGE}.get(count, 1)
    if ratio.value >= TIE_MARGIN and ratio.low > bar:
        return "slower"
    if ratio.value <= 1 / TIE_MARGIN and ratio.high < 1 / bar:
        return "faster"
    is_close = 1 / TIE_MARGIN < ratio.value < TIE_MARGIN
    is_sharp = count > 1 or 1 / MUST_FIND < ratio.low <= ratio.high < MUST_FIND
    return "same" if is_close and is_sharp else "undecided"
