"""The one definition of a speed-up, its outcome, and its mean over graphs."""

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
_LEAST_UNPAIRED_ERROR = 1.07  # so two cells that did not take turns must differ by a tenth
_RIVAL_COLUMNS = ["backend", "ratio", "steady_seconds", "memory", "up", "down", "idle", "few"]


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
    return table.peak_bytes + table.layout_bytes.fillna(0)


def fastest(table: pd.DataFrame) -> pd.DataFrame:
    """The fastest timed cell of each workload."""
    return timed(table).sort_values("ratio", kind="stable").drop_duplicates(WORKLOAD)


def against(cells: pd.DataFrame, rivals: pd.DataFrame) -> pd.DataFrame:
    """Each timed cell beside the rivals in its own workload.

    `speedup` is over the fastest rival. It may lie anywhere from `low` to `high`, given the noise
    and the machine's load, and `outcome` is what that decides. `saving` is over the leanest rival.
    Both ratios are above 1 where the cell is the better, and NaN where no rival was timed.
    """
    rivals = _with_errors(rivals).fillna({"memory": 0})  # an unknown size may be the smallest
    rivals["memory"] = rivals.groupby(WORKLOAD).memory.transform("min").replace(0, np.nan)
    rival = fastest(rivals).set_index(WORKLOAD)[_RIVAL_COLUMNS].add_prefix("rival_")
    pairs = _with_errors(cells).merge(rival.reset_index(), on=WORKLOAD, how="left")
    speedup = pairs.rival_ratio / pairs.ratio
    return judged(
        pairs.assign(
            speedup=speedup,
            low=speedup / np.exp(np.hypot(pairs.up, pairs.rival_down)) * pairs.rival_idle,
            high=speedup * np.exp(np.hypot(pairs.down, pairs.rival_up)) / pairs.idle,
            few=pairs.few | pairs.rival_few.eq(True),
            saving=pairs.rival_memory / pairs.memory.replace(0, np.nan),
        )
    )


def _with_errors(cells: pd.DataFrame) -> pd.DataFrame:
    """The timed cells, with how far each time may be off.

    `up` and `down` are the reach of its ratio's interval on a log scale, or else of its quartiles.
    `idle` is the least share of its time that it would have taken on an idle machine.
    """
    cells = timed(cells)
    up = (cells.seconds_q75 / cells.seconds).clip(lower=_LEAST_UNPAIRED_ERROR)
    down = (cells.seconds / cells.seconds_q25).clip(lower=_LEAST_UNPAIRED_ERROR)
    return cells.assign(
        up=np.log((cells.ratio_high / cells.ratio).fillna(up)),
        down=np.log((cells.ratio / cells.ratio_low).fillna(down)),
        idle=np.fromiter(map(least_time, cells.cpu_share, cells.threads), float),
        few=cells.samples < ENOUGH_ROUNDS,
        memory=memory,
    )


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
