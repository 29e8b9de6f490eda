"""The one definition of a ratio, a tie and a winner."""

from typing import Any

import numpy as np
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.selection import contenders, only, timed
from gnn_impls.suite.store.schema import TIE_MARGIN, WORKLOAD, is_starved, least_time

UNPAIRED_TIE_MARGIN = 1.1
_RIVAL_COLUMNS = [
    *("backend", "ratio", "ratio_low", "ratio_high"),
    *("seconds", "seconds_q25", "seconds_q75", "noisy", "cpu_share"),
]


def memory(table: pd.DataFrame) -> pd.Series:
    """Bytes that a call needs: its peak and its prepared layout."""
    return table.peak_bytes + table.layout_bytes.fillna(0)


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def fastest(table: pd.DataFrame) -> pd.DataFrame:
    """The fastest timed cell of each workload."""
    return timed(table).sort_values("ratio", kind="stable").drop_duplicates(WORKLOAD)


def without_drift(table: pd.DataFrame) -> pd.DataFrame:
    """`seconds` as the ratios have it: the fastest cell's median, times each cell's ratio.

    Medians drift with the machine, so two of them can contradict the ratio that names the winner.
    """
    best = table[WORKLOAD].merge(fastest(table), how="left")
    return table.assign(seconds=(best.seconds / best.ratio).to_numpy() * table.ratio)


def against(cells: pd.DataFrame, rivals: pd.DataFrame) -> pd.DataFrame:
    """Each timed cell beside the rivals in its own workload.

    `rival_backend`, `rival_seconds`, `speedup` and `tie` are about the fastest rival, and
    `rival_memory` and `saving` about the leanest. Both ratios are above 1 where the cell is the
    better, and NaN where no rival was timed. `speedup` is NaN also where `busy` is true, which
    says that a busy machine may have decided the outcome.
    """
    rivals = timed(rivals).assign(memory=memory)
    rivals["memory"] = rivals.groupby(WORKLOAD).memory.transform("min")
    rival = fastest(rivals).set_index(WORKLOAD)[[*_RIVAL_COLUMNS, "memory"]].add_prefix("rival_")
    pairs = timed(cells).merge(rival.reset_index(), on=WORKLOAD, how="left")
    pairs["speedup"] = pairs.rival_ratio / pairs.ratio
    pairs["tie"] = _tied(pairs)
    pairs["busy"] = np.array([_depends_on_load(pair) for pair in pairs.itertuples()], dtype=bool)
    pairs["speedup"], pairs["tie"] = pairs.speedup.mask(pairs.busy), pairs.tie & ~pairs.busy
    # 0 bytes are below what the probe resolves, so they give no ratio.
    pairs["saving"] = pairs.rival_memory.replace(0, np.nan) / memory(pairs).replace(0, np.nan)
    return pairs


def _depends_on_load(pair: Any) -> bool:
    """Waiting for a core only ever slows a cell, so a clear lead over an undisturbed one stands."""
    own, rival = (least_time(each, pair.threads) for each in (pair.cpu_share, pair.rival_cpu_share))
    if pd.isna(pair.speedup) or own == rival == 1:
        return False
    least_gap = pair.speedup * rival if pair.speedup > 1 else own / pair.speedup
    return pair.tie or least_gap < TIE_MARGIN


def _tied(pairs: pd.DataFrame) -> pd.Series:
    gap = np.fmax(pairs.speedup, 1 / pairs.speedup)
    paired = pairs.ratio_low.notna() & pairs.rival_ratio_low.notna()
    by_interval = (gap < TIE_MARGIN) | (np.log(gap) <= _uncertainty(pairs))
    return by_interval.where(paired, _tied_by_quartiles(pairs, gap))


def _uncertainty(pairs: pd.DataFrame) -> pd.Series:
    """How far the 95% interval of a pair's ratio reaches towards 1, on a log scale.

    Each cell has the interval of its ratio to the workload's fastest. Against that one, this is
    just that interval. Between two others, their errors add as independent ones do.
    """
    own = pairs.ratio_high.where(pairs.speedup > 1, pairs.ratio_low) / pairs.ratio
    rival = (
        pairs.rival_ratio_low.where(pairs.speedup > 1, pairs.rival_ratio_high) / pairs.rival_ratio
    )
    with np.errstate(divide="ignore"):  # too few samples give an interval from 0
        return np.hypot(np.log(own), np.log(rival))


def _tied_by_quartiles(pairs: pd.DataFrame, gap: pd.Series) -> pd.Series:
    """The rule for cells that did not take turns, such as all of format 1."""
    # As ratios: a slow cell's spread in seconds can dwarf a rival that is 100 times as fast.
    spread = np.fmax(
        pairs.seconds_q75 / pairs.seconds_q25, pairs.rival_seconds_q75 / pairs.rival_seconds_q25
    )
    noisy = pairs.noisy.eq(True) | pairs.rival_noisy.eq(True)
    overlap = (pairs.seconds_q25 <= pairs.rival_seconds_q75) & (
        pairs.rival_seconds_q25 <= pairs.seconds_q75
    )
    return (gap <= UNPAIRED_TIE_MARGIN) | overlap | (noisy & (gap <= spread**2))


def against_pyg(cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """`against` PyG's paths. The ratios are NaN in a workload where one of them mismatched."""
    paths = only(table, "peer")
    wrong = paths.assign(wrong=paths.status == "mismatch").groupby(WORKLOAD).wrong.transform("any")
    return against(cells, paths.loc[~wrong])


def outside(workloads: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    return cells[~cells.set_index(WORKLOAD).index.isin(workloads.set_index(WORKLOAD).index)]


def busy_warning(table: pd.DataFrame) -> str:
    """What to say before any result, if some cells had too little of the CPU."""
    shares = timed(table).cpu_share
    if not (starved := [share for share in shares if is_starved(share)]):
        return ""
    return (
        f"{words.busy(starved, len(shares))} No winner is named where that could have decided it."
    )


def winners(table: pd.DataFrame) -> pd.DataFrame:
    """A row per workload: its key columns, `winner`, `tie`, `tied_with`, `runner_up`, `margin`.

    `winner` is the fastest, and "" if no contender was timed or the machine was too `busy` to tell.
    It is claimed only where `tie` is false. `margin` is the runner-up's time over the winner's.
    """
    best = fastest(contenders(table))
    behind = against(contenders(table), best).sort_values("ratio", kind="stable")
    behind = behind[behind.backend != behind.rival_backend]
    busy = behind.loc[behind.busy, [*WORKLOAD, "busy"]].drop_duplicates()
    best, behind = (outside(busy, cells) for cells in (best, behind))
    second = behind.drop_duplicates(WORKLOAD)
    # A tie ends at the first contender that is clearly slower, and never skips it.
    tied = behind.loc[behind.groupby(WORKLOAD).tie.cummin().astype(bool)]
    ranked = table[WORKLOAD].drop_duplicates()
    for part in (
        busy,
        best[WORKLOAD].assign(winner=best.backend),
        second[WORKLOAD].assign(runner_up=second.backend, margin=1 / second.speedup),
        tied.groupby(WORKLOAD).backend.agg(list).rename("tied_with").reset_index(),
    ):
        ranked = ranked.merge(part, on=WORKLOAD, how="left")
    ranked["busy"] = ranked.busy.notna()
    ranked["tie"] = ranked.tied_with.notna()
    ranked["tied_with"] = [names if isinstance(names, list) else [] for names in ranked.tied_with]
    return ranked.fillna({"winner": "", "runner_up": ""})
