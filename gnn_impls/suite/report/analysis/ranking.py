"""The one definition of a speed-up, its outcome, and its mean over graphs."""

from collections import defaultdict
from collections.abc import Iterator
from math import exp, hypot, isnan, log, nan
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.selection import only, ordered, timed
from gnn_impls.suite.store.schema import (
    ENOUGH_ROUNDS,
    NOISY_INTERVAL,
    TIE_MARGIN,
    WORKLOAD,
    is_starved,
    least_time,
)

CLEAR = ("faster", "slower")  # the outcomes that name a winner
_workload = attrgetter(*WORKLOAD)
_LEAST_UNPAIRED_ERROR = 1.07  # so two cells that did not take turns must differ by a tenth


class _Time(NamedTuple):
    """A timed cell, with how far its time may be off. The defaults stand for no cell."""

    backend: str = ""
    ratio: float = nan
    steady_seconds: float = nan
    memory: float = nan
    up: float = nan  # the reach of its ratio's interval on a log scale, or else of its quartiles
    down: float = nan
    idle: float = nan  # the least share of its time that it would have taken on an idle machine
    few: bool = False
    least_memory: float = nan  # which a slower form of the graph may need


class Mean(NamedTuple):
    """The geometric means of some rows of `against`, and what they decide."""

    speedup: float
    low: float
    high: float
    saving: float
    few: bool
    outcome: str


def memory(table: pd.DataFrame) -> pd.Series:
    """Bytes that a call needs: its peak and its prepared layout. NaN means unknown."""
    # Other cells without a size have no layout, but a plug-in's may be of a kind that hides it.
    may_hide = (table.group == "plugin") & table.task.isin(["layer", "model"])
    return table.peak_bytes + table.layout_bytes.where(may_hide, table.layout_bytes.fillna(0))


def fastest(table: pd.DataFrame) -> pd.DataFrame:
    """The fastest timed cell of each workload."""
    return timed(table).sort_values("ratio", kind="stable").drop_duplicates(WORKLOAD)


def against(cells: pd.DataFrame, rivals: pd.DataFrame) -> pd.DataFrame:
    """Each timed cell beside the rivals in its own workload.

    `speedup` is over the fastest rival. It may lie anywhere from `low` to `high`, given the noise
    and the machine's load, and `outcome` is what that decides. `saving` is over the leanest rival.
    Both ratios are above 1 where the cell is the better, and NaN where no rival was timed.
    """
    found = defaultdict(list)
    for workload, rival in _times(timed(rivals)):
        found[workload].append(rival)
    cells = timed(cells).drop(columns="speedup", errors="ignore").reset_index(drop=True)
    pairs = [_pair(own, found[workload] or [_Time()]) for workload, own in _times(cells)]
    columns = pd.DataFrame([_pair(_Time(), [_Time()]), *pairs])[1:]  # typed even if there is none
    return pd.concat([cells, columns.set_axis(cells.index)], axis=1)


def _times(cells: pd.DataFrame) -> Iterator[tuple[tuple[object, ...], _Time]]:
    for cell, size in zip(cells.itertuples(), memory(cells), strict=True):
        up, down = cell.ratio_high / cell.ratio, cell.ratio / max(cell.ratio_low, 1e-9)
        if isnan(up):
            up = max(cell.seconds_q75 / cell.seconds, _LEAST_UNPAIRED_ERROR)
            down = max(cell.seconds / cell.seconds_q25, _LEAST_UNPAIRED_ERROR)
        figures = cell.backend, cell.ratio, cell.steady_seconds, size, log(up), log(down)
        idle, few = least_time(cell.cpu_share, cell.threads), cell.samples < ENOUGH_ROUNDS
        yield _workload(cell), _Time(*figures, idle, few, np.fmin(size, cell.least_bytes))


def _pair(own: _Time, rivals: list[_Time]) -> dict[str, object]:
    least = np.min([rival.least_memory for rival in rivals])  # unknown if one of them is
    rival = min(rivals, key=attrgetter("ratio"))._replace(memory=least)
    speedup, few = rival.ratio / own.ratio, own.few or rival.few
    low = speedup / exp(hypot(own.up, rival.down)) * rival.idle
    high = speedup * exp(hypot(own.down, rival.up)) / own.idle
    return {f"rival_{name}": value for name, value in rival._asdict().items()} | {
        **{"speedup": speedup, "low": low, "high": high, "few": few, "idle": own.idle},
        **{"memory": own.memory, "saving": (least or nan) / (own.memory or nan)},
        "outcome": _outcome(speedup, low, high, few),
    }


def judged(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.assign(outcome=[*map(_outcome, pairs.speedup, pairs.low, pairs.high, pairs.few)])


def _outcome(speedup: float, low: float, high: float, few: bool) -> str:
    """A win needs an interval that excludes 1, and a tie needs a narrow one."""
    if few:
        return "undecided"
    if low > 1 and speedup >= TIE_MARGIN:
        return "faster"
    if high < 1 and speedup <= 1 / TIE_MARGIN:
        return "slower"
    return "tied" if low > 1 / NOISY_INTERVAL and high < NOISY_INTERVAL else "undecided"


def mean(pairs: pd.DataFrame) -> Mean:
    """Over every pair, whatever its own outcome. Noise averages out, and a load does not."""
    columns = ["speedup", "low", "high", "saving", "idle", "rival_idle"]
    with np.errstate(divide="ignore", invalid="ignore"):  # very few samples give no bounds
        logs = np.log(pairs[columns].astype(float))
        speedup, _, _, saving, idle, rival_idle = np.exp(logs.mean(skipna=False))
        noise = [logs.speedup + logs.rival_idle - logs.low, logs.high + logs.idle - logs.speedup]
        down, up = np.exp(np.linalg.norm(noise, axis=1) / len(pairs))
    low, high = speedup * rival_idle / down, speedup * up / idle
    few = bool(pairs.few.any())
    return Mean(speedup, low, high, saving, few, _outcome(speedup, low, high, few))


def against_pyg(cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """`against` PyG's paths. The ratios are NaN in a workload where one of them mismatched."""
    paths = only(table, "peer")
    wrong = paths.assign(wrong=paths.status == "mismatch").groupby(WORKLOAD).wrong.transform("any")
    return against(cells, paths.loc[~wrong])


def fused_leads(cells: pd.DataFrame) -> pd.DataFrame:
    """The fused kernels `against` each other method in turn."""
    others = ordered(cells[cells.group != "fused"], "group", "backend")
    rivals = [own for _, own in others.groupby("backend", sort=False)] or [others]
    return pd.concat(against(only(cells, "fused"), own) for own in rivals).dropna(subset="speedup")


def busy_warning(table: pd.DataFrame) -> str:
    """What to say before any result, if some cells had too little of the CPU."""
    shares = timed(table).cpu_share
    if not (starved := [share for share in shares if is_starved(share)]):
        return ""
    return (
        f"{words.busy(starved, len(shares))} No winner is named where that could have decided it."
    )
