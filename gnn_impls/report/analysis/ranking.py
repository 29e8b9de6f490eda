"""The one definition of a workload, a ratio, a tie and a winner."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gnn_impls.store.schema import WORKLOAD

SETUP = ["machine", "device"]
SHAPE = ["model", "in_channels", "out_channels", "heads"]

SPARSE = ["sparse", "csr"]
OURS = ["tutorial", "dense", *SPARSE, "fused"]
NOT_CONTENDERS = ["auto", "floor"]

TIE_MARGIN = 1.1
NOISY_SPREADS = 2
_RIVAL_COLUMNS = ["backend", "seconds", "seconds_q25", "seconds_q75", "noisy"]


def only(table: pd.DataFrame, groups: Iterable[str]) -> pd.DataFrame:
    return table[table.group.isin(groups)]


def timed(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.status == "ok"]


def in_sweeps(table: pd.DataFrame, *sweeps: str) -> pd.DataFrame:
    return table.loc[[not set(sweeps).isdisjoint(tags.split()) for tags in table.sweeps]]


def memory(table: pd.DataFrame) -> pd.Series:
    """Bytes that a call needs: its peak and its prepared layout."""
    return table.peak_bytes + table.layout_bytes.fillna(0)


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def fastest(table: pd.DataFrame) -> pd.DataFrame:
    """The fastest timed cell of each workload."""
    return timed(table).sort_values("seconds", kind="stable").drop_duplicates(WORKLOAD)


def against(cells: pd.DataFrame, rivals: pd.DataFrame) -> pd.DataFrame:
    """Each timed cell with the fastest rival in its own workload.

    Adds `rival_backend`, `rival_seconds`, `tie` and `speedup`, which is above 1 where the cell
    is the faster, and NaN where no rival was timed.
    """
    rival = fastest(rivals).set_index(WORKLOAD)[_RIVAL_COLUMNS].add_prefix("rival_").reset_index()
    pairs = timed(cells).merge(rival, on=WORKLOAD, how="left")
    pairs["speedup"] = pairs.rival_seconds / pairs.seconds
    pairs["tie"] = _tied(pairs)
    return pairs


def _tied(pairs: pd.DataFrame) -> pd.Series:
    close = pairs.speedup.between(1 / TIE_MARGIN, TIE_MARGIN)
    overlap = (pairs.seconds_q25 <= pairs.rival_seconds_q75) & (
        pairs.rival_seconds_q25 <= pairs.seconds_q75
    )
    # As ratios: a slow cell's spread in seconds can dwarf a rival that is 100 times as fast.
    spread = np.fmax(
        pairs.seconds_q75 / pairs.seconds_q25, pairs.rival_seconds_q75 / pairs.rival_seconds_q25
    )
    gap = np.fmax(pairs.speedup, 1 / pairs.speedup)
    noisy = pairs.noisy.eq(True) | pairs.rival_noisy.eq(True)
    return close | overlap | (noisy & (gap <= spread**NOISY_SPREADS))


def against_pyg(cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """`against` PyG's fastest path, with `peak_ratio` and `memory_ratio` to its leanest.

    The ratios are NaN in a workload where one of PyG's paths mismatched.
    """
    paths = only(table, ["peer"])
    mismatched = paths.assign(wrong=paths.status == "mismatch")
    void = mismatched.groupby(WORKLOAD, dropna=False).wrong.transform("any")
    paths = timed(paths.loc[~void])
    leanest = (
        paths.assign(pyg_peak=paths.peak_bytes, pyg_memory=memory(paths))
        .groupby(WORKLOAD, dropna=False, as_index=False)[["pyg_peak", "pyg_memory"]]
        .min()
    )
    pairs = against(cells, paths).merge(leanest, on=WORKLOAD, how="left")
    # A peak of 0 is below what the probe resolves, so it gives no ratio.
    pairs["peak_ratio"] = pairs.pyg_peak.replace(0, np.nan) / pairs.peak_bytes.replace(0, np.nan)
    pairs["memory_ratio"] = pairs.pyg_memory.replace(0, np.nan) / memory(pairs).replace(0, np.nan)
    return pairs


def winners(table: pd.DataFrame) -> pd.DataFrame:
    """A row per workload: its key columns, `winner`, `tie`, `tied_with`, `runner_up`, `margin`.

    `winner` has the lowest median, and is "" if no contender was timed. It is claimed only
    where `tie` is false. `margin` is the runner-up's time over the winner's.
    """
    contenders = table[~table.group.isin(NOT_CONTENDERS)]
    best = fastest(contenders)
    behind = against(contenders, best).sort_values("seconds", kind="stable")
    behind = behind[behind.backend != behind.rival_backend]
    second = behind.drop_duplicates(WORKLOAD)
    tied = behind[behind.tie].groupby(WORKLOAD, dropna=False).backend.agg(list)
    ranked = table[WORKLOAD].drop_duplicates()
    for part in (
        best[WORKLOAD].assign(winner=best.backend),
        second[WORKLOAD].assign(runner_up=second.backend, margin=1 / second.speedup),
        tied.rename("tied_with").reset_index(),
    ):
        ranked = ranked.merge(part, on=WORKLOAD, how="left")
    ranked["tie"] = ranked.tied_with.notna()
    ranked["tied_with"] = [names if isinstance(names, list) else [] for names in ranked.tied_with]
    return ranked.fillna({"winner": "", "runner_up": ""})
