"""The report's compact tables. A new one is a function here and a line in `SUMMARIES`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.catalog import MODELS
from gnn_impls.report import words
from gnn_impls.report.analysis.ranking import (
    OURS,
    SETUP,
    SHAPE,
    TIE_MARGIN,
    WORKLOAD,
    against,
    against_pyg,
    geometric_mean,
    in_sweeps,
    memory,
    only,
    timed,
)

Columns = dict[str, Iterable[str]]

_LARGE_BYTES = 64 * 2**20
_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


class Summary(NamedTuple):
    title: str
    note: str
    columns: Callable[[pd.DataFrame], Columns]


def _keys(rows: pd.DataFrame, *always: str) -> Columns:
    """The columns that say what a row is: those asked for, and any condition that varies."""
    shown = [c for c in (*SETUP, "dtype", "threads") if c in rows and c not in always]
    columns: Columns = {}
    for name in (*(name for name in shown if rows[name].nunique() > 1), *always):
        if name == "layer":
            columns[name] = [words.layer(row) for row in rows.itertuples()]
        else:
            columns[name] = rows[name].map(words.count if name == "threads" else str)
    return columns


def _ordered(rows: pd.DataFrame, *last: str) -> pd.DataFrame:
    order = [*SETUP, *SHAPE, "mode", "edges", "graph", *last]
    return rows.sort_values(order, ascending=[column != "model" for column in order])


def _seconds_of(rows: pd.DataFrame, others: pd.DataFrame, differing: str) -> pd.Series:
    """For each row, the time of the cell in `others` that differs in that one column."""
    keys = [column for column in (*WORKLOAD, "backend") if column != differing]
    matches = timed(others).drop_duplicates(keys)[[*keys, "seconds"]]
    return rows[keys].merge(matches, on=keys, how="left").seconds.set_axis(rows.index)


def _ratios(pairs: pd.DataFrame) -> list[str]:
    return [
        words.ratio(pair.speedup) + (" (tie)" if pair.tie else "") for pair in pairs.itertuples()
    ]


def race_pairs(table: pd.DataFrame) -> pd.DataFrame:
    race = in_sweeps(table, "race")
    return _ordered(against_pyg(only(race, ["fused"]), race))


def _race_means(table: pd.DataFrame) -> Columns:
    keys = [*SETUP, *SHAPE, "mode", "dtype", "threads", "backend"]
    rows = (
        race_pairs(table)
        .groupby(keys, sort=False, dropna=False, as_index=False)
        .agg(
            graphs=("speedup", "count"),
            average=("speedup", geometric_mean),
            smallest=("speedup", "min"),
            peak=("peak_ratio", geometric_mean),
            total=("memory_ratio", geometric_mean),
        )
    )
    return {
        **_keys(rows, "layer", "mode", "backend"),
        "graphs": rows.graphs.map(words.count),
        "speed-up": rows.average.map(words.ratio),
        "smallest": rows.smallest.map(words.ratio),
        "less peak memory": rows.peak.map(words.ratio),
        "with layouts": rows.total.map(words.ratio),
    }


def _race_cells(table: pd.DataFrame) -> Columns:
    rows = race_pairs(table)
    return {
        **_keys(rows, "layer", "mode", "graph"),
        "fused": rows.seconds.map(words.duration),
        "PyG": rows.rival_seconds.map(words.duration),
        "fastest path": rows.rival_backend.fillna(words.MISSING),
        "speed-up": _ratios(rows),
        "peak": rows.peak_bytes.map(words.size),
        "less peak memory": rows.peak_ratio.map(words.ratio),
        "with layouts": rows.memory_ratio.map(words.ratio),
    }


def _kernels(table: pd.DataFrame) -> Columns:
    kernels = table[table.task == "kernel"]
    rows = _ordered(against(only(kernels, ["fused"]), only(kernels, ["floor"])), "threads")
    one_thread = _seconds_of(rows, kernels[kernels.threads == 1], "threads").where(rows.threads > 1)
    traffic = (rows.edges + 2 * rows.nodes) * rows.heads * rows.out_channels
    traffic *= rows["dtype"].map(_ITEM_BYTES).astype(float)
    share = traffic / rows.seconds / rows.gpu_bandwidth
    share = share.where((rows.device == "cuda") & (rows["mode"] == "inference"))
    return {
        **_keys(rows, "layer", "mode", "graph", "threads"),
        "time": rows.seconds.map(words.duration),
        "floor": rows.rival_seconds.map(words.duration),
        "time / floor": (1 / rows.speedup).map(words.ratio),
        "speed-up over one thread": (one_thread / rows.seconds).map(words.ratio),
        "share of bandwidth": share.map(words.percent),
    }


def _scaling(table: pd.DataFrame) -> Columns:
    rows = _ordered(timed(in_sweeps(table, "scaling")), "backend")
    items = rows.nodes + rows.edges
    return {
        **_keys(rows, "layer", "mode", "graph", "backend"),
        "time": rows.seconds.map(words.duration),
        "time per item": (rows.seconds / items).map(words.duration),
        "memory": memory(rows).map(words.size),
        "memory per item": (memory(rows) / items).map(words.size),
    }


def _beside_pyg(cells: pd.DataFrame) -> tuple[pd.DataFrame, Columns]:
    rows = _ordered(against_pyg(cells, cells), "task", "seconds")
    is_baseline = (rows.group == "peer") & (rows.backend == rows.rival_backend)
    rows = rows.assign(speedup=rows.speedup.mask(is_baseline), tie=rows.tie & ~is_baseline)
    return rows, {
        "time": rows.seconds.map(words.duration),
        "speed-up over PyG": _ratios(rows),
        "peak": rows.peak_bytes.map(words.size),
    }


def _epochs(table: pd.DataFrame) -> Columns:
    rows, costs = _beside_pyg(table[table.task.isin(["epoch", "epoch_sparse"])])
    sparse = rows.task == "epoch_sparse"
    with_dense = _seconds_of(rows, table[table.task == "epoch"], "task").where(sparse)
    return {
        **_keys(rows, "model", "graph", "backend"),
        "features": sparse.map({True: "sparse", False: "dense"}),
        **costs,
        "gain from sparse features": (with_dense / rows.seconds).map(words.ratio),
    }


def _batches(table: pd.DataFrame) -> Columns:
    rows, costs = _beside_pyg(table[table.task == "batches"])
    return {**_keys(rows, "layer", "mode", "graph", "backend"), **costs}


def _bare_edge_index(table: pd.DataFrame) -> Columns:
    rows = _ordered(timed(table[table.task == "edge_index"]), "backend")
    prepared = _seconds_of(rows, table[table.task == "layer"], "task")
    return {
        **_keys(rows, "layer", "mode", "graph", "backend"),
        "with edge_index": rows.seconds.map(words.duration),
        "with Graph": prepared.map(words.duration),
        "ratio": (rows.seconds / prepared).map(words.ratio),
    }


def _auto(table: pd.DataFrame) -> Columns:
    pairs = against(only(table, ["auto"]), only(table, OURS)).dropna(subset="speedup")
    pairs = pairs.assign(lag=1 / pairs.speedup, close=pairs.speedup >= 1 / TIE_MARGIN)
    keys = [*SETUP, "task", "model", "mode"]
    groups = pairs.groupby(keys)
    rows = (
        pairs.assign(
            workloads=groups.lag.transform("count"),
            within=groups.close.transform("sum"),
            right=(pairs.chosen == pairs.rival_backend).groupby(groups.ngroup()).transform("sum"),
        )
        .sort_values("speedup")
        .drop_duplicates(keys)
        .sort_values(keys)
    )
    return {
        **_keys(rows[keys], "task", "model", "mode"),
        "workloads": rows.workloads.map(words.count),
        "within 10%": rows.within.map(words.count),
        "chose the fastest": rows.right.map(words.count),
        "worst": rows.lag.map(words.ratio),
        "on": rows.graph,
        "it chose": rows.chosen,
        "fastest there": rows.rival_backend,
    }


def _predictions(table: pd.DataFrame) -> Columns:
    cells = timed(table)
    cells = cells[(memory(cells) > _LARGE_BYTES) & cells.predicted_bytes.notna()]
    share = cells.predicted_bytes / memory(cells)
    rows = (
        cells.assign(share=share, close=share.between(0.7, 1.3))
        .groupby([*SETUP, "backend", "model"], as_index=False)
        .agg(
            cells=("share", "count"),
            within=("close", "sum"),
            lowest=("share", "min"),
            middle=("share", "median"),
            highest=("share", "max"),
        )
    )
    return {
        **_keys(rows, "backend", "model"),
        "cells": rows.cells.map(words.count),
        "within 30%": rows.within.map(words.count),
        "lowest": rows.lowest.map(words.ratio),
        "median": rows.middle.map(words.ratio),
        "highest": rows.highest.map(words.ratio),
    }


def _equality(table: pd.DataFrame) -> Columns:
    cells = table[(table.checked != "") | (table.status == "mismatch")]
    rows = (
        cells.assign(
            full=cells.checked == "full",
            sampled=cells.checked == "sampled",
            wrong=cells.status == "mismatch",
            **{model: cells.error.where(cells.model == model) for model in MODELS},
        )
        .groupby([*SETUP, "dtype", "backend"], as_index=False)
        .agg({"full": "sum", "sampled": "sum", "wrong": "sum", **dict.fromkeys(MODELS, "max")})
    )
    return {
        **_keys(rows, "backend", "dtype"),
        "checked in full": rows.full.map(words.count),
        "sampled": rows.sampled.map(words.count),
        "mismatches": rows.wrong.map(words.count),
        **{f"largest {words.model(name)} error": rows[name].map(words.error) for name in MODELS},
    }


SUMMARIES = [
    Summary(
        "The race",
        "The fused kernels against PyG's fastest path in each cell, and for memory its leanest, "
        "as geometric means over the graphs.",
        _race_means,
    ),
    Summary(
        "The race, cell by cell",
        "A ratio is void where one of PyG's paths mismatched or none was timed.",
        _race_cells,
    ),
    Summary(
        "Kernels and the floor",
        "The aggregation alone. The floor is a loop that only reads the same neighbour rows once. "
        "A card's bandwidth share counts one row per edge and two per node, so rows served from "
        "its cache can take it past 100%.",
        _kernels,
    ),
    Summary("Scaling", "An item is a node or an edge. Memory is peak plus layout.", _scaling),
    Summary(
        "Whole training epochs",
        "The speed-up is over PyG's fastest path with the same kind of features. The gain from "
        "sparse features compares a back end with itself, and is no gain of its kernel.",
        _epochs,
    ),
    Summary(
        "Batches of small graphs",
        "A new batch on every call, with its preparation counted.",
        _batches,
    ),
    Summary(
        "Calls with a bare edge_index",
        "The same layer, called again with the same edges, beside a call with a prepared Graph.",
        _bare_edge_index,
    ),
    Summary(
        "How close auto comes",
        "The time of auto over that of the fastest built-in back end in the same workload.",
        _auto,
    ),
    Summary(
        "Predicted memory",
        "Predicted over measured memory (peak plus layout), on cells above 64 MiB.",
        _predictions,
    ),
    Summary(
        "Equality",
        "Before it is timed, a cell's output and gradients are compared with a float64 reference. "
        "An error is relative to the reference's largest value, or to 1 if that is smaller.",
        _equality,
    ),
]


def summaries(
    table: pd.DataFrame, machines: list[dict[str, Any]]
) -> list[tuple[Summary, pd.DataFrame]]:
    """Each summary that the data supports, as a frame of text without its blank columns."""
    bandwidths = {run["machine"]: run["gpu_bandwidth"] for run in machines if run["gpu_bandwidth"]}
    table = table.assign(gpu_bandwidth=[bandwidths.get(name, np.nan) for name in table.machine])
    frames = (
        (summary, pd.DataFrame({name: list(text) for name, text in summary.columns(table).items()}))
        for summary in SUMMARIES
    )
    return [
        (summary, frame.loc[:, frame.ne(words.MISSING).any()])
        for summary, frame in frames
        if not frame.empty
    ]
