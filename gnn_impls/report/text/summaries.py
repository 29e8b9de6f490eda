"""The report's compact tables. A new one is a function here and a line in `SUMMARIES`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import (
    Crossover,
    dense_against,
    memory_crossover,
    time_crossover,
)
from gnn_impls.report.analysis.race import race_means
from gnn_impls.report.analysis.ranking import against, against_pyg, fastest, memory, winners
from gnn_impls.report.analysis.selection import (
    BUILT_IN,
    PLAIN_SPARSE,
    SERIES,
    SETUP,
    contenders,
    in_sweeps,
    only,
    ordered,
    timed,
)
from gnn_impls.report.methods import GROUPS
from gnn_impls.store.schema import WORKLOAD

Columns = dict[str, Iterable[str]]

_LARGE_BYTES = 64 * 2**20
_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


class Summary(NamedTuple):
    title: str
    note: str
    columns: Callable[[pd.DataFrame], Columns]


def _keys(rows: pd.DataFrame, *always: str) -> Columns:
    """The columns that say what a row is: those asked for, and any condition that varies."""
    shown = [c for c in (*SETUP, "task", "dtype", "threads") if c in rows and c not in always]
    columns: Columns = {}
    for name in (*(name for name in shown if rows[name].nunique() > 1), *always):
        if name == "layer":
            columns[name] = [words.layer(row) for row in rows.itertuples()]
        else:
            columns[name] = rows[name].map(words.count if name == "threads" else str)
    return columns


def _ordered(rows: pd.DataFrame, *last: str) -> pd.DataFrame:
    return ordered(rows, *(c for c in SERIES if c != "threads"), "edges", "graph", "threads", *last)


def _seconds_of(rows: pd.DataFrame, others: pd.DataFrame, differing: str) -> pd.Series:
    """For each row, the time of the cell in `others` that differs in that one column."""
    keys = [column for column in (*WORKLOAD, "backend") if column != differing]
    matches = timed(others).drop_duplicates(keys)[[*keys, "seconds"]]
    return rows[keys].merge(matches, on=keys, how="left").seconds.set_axis(rows.index)


def _ratios(speedups: pd.Series, ties: pd.Series) -> list[str]:
    return [words.ratio(value) + " (tie)" * tie for value, tie in zip(speedups, ties, strict=True)]


def _crossovers(find: Callable[[pd.DataFrame], Crossover], table: pd.DataFrame) -> Columns:
    keys, ways = [*SERIES, "nodes"], (*PLAIN_SPARSE, "fused")
    rows = ordered(dense_against(table, *ways).drop_duplicates(keys), *keys)[keys]
    columns = {**_keys(rows, "layer", "mode"), "nodes": rows.nodes.map(words.count)}
    for way in ways:
        sweeps = dense_against(table, way).groupby(keys)
        points = {key: words.crossover(*find(pairs)) for key, pairs in sweeps}
        columns[GROUPS[way].label] = [
            points.get(key, words.MISSING) for key in rows.itertuples(index=False)
        ]
    return columns


def _race_means(table: pd.DataFrame) -> Columns:
    rows = race_means(table)
    return {
        **_keys(rows, "layer", "mode", "backend"),
        "graphs": rows.graphs.map(words.count),
        "over PyG": rows.speedup.map(words.ratio),
        "least over PyG": rows.least_speedup.map(words.ratio),
        "over the best other": rows.lead.map(words.ratio),
        "least over the best other": rows.least_lead.map(words.ratio),
        "less memory than PyG": rows.saving.map(words.ratio),
    }


def _sweep(tag: str, table: pd.DataFrame) -> Columns:
    """A row for each workload, with a column for each method. It suits any sweep and task."""
    cells = ordered(in_sweeps(table, tag), "group", "backend")
    rows = _ordered(cells.drop_duplicates(WORKLOAD))[WORKLOAD]
    best = rows.merge(winners(cells), how="left")
    ours = fastest(only(contenders(cells), *BUILT_IN, "auto", "plugin"))
    pairs = rows.merge(against_pyg(ours, cells), how="left")
    cells = cells.assign(text=list(map(words.time_or_status, cells.itertuples())))
    return {
        **_keys(rows, "layer", "mode", "graph"),
        "fastest method": best.winner.replace("", words.MISSING),
        "its lead over the next": _ratios(best.margin, best.tie),
        "our best over PyG": _ratios(pairs.speedup, pairs.tie.eq(True)),
        "less memory than PyG": pairs.saving.map(words.ratio),
        **{
            str(name): rows.merge(own, how="left").text.fillna(words.MISSING)
            for name, own in cells.groupby("backend", sort=False)
        },
    }


def _kernels(table: pd.DataFrame) -> Columns:
    kernels = table[table.task == "kernel"]
    rows = _ordered(against(only(kernels, "fused"), only(kernels, "floor")))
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
    pairs = against(only(table, "auto"), only(table, *BUILT_IN)).dropna(subset="speedup")
    pairs = pairs.assign(lag=1 / pairs.speedup, close=pairs.tie | (pairs.speedup > 1))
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
        "tied or faster": rows.within.map(words.count),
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
        )
        .groupby([*SETUP, "dtype", "backend"], as_index=False)
        .agg({"full": "sum", "sampled": "sum", "wrong": "sum", "error": "max"})
    )
    return {
        **_keys(rows, "backend", "dtype"),
        "checked in full": rows.full.map(words.count),
        "checked on a sample": rows.sampled.replace(0, np.nan).map(words.count),
        "mismatches": rows.wrong.map(words.count),
        "largest error": rows.error.map(words.error),
    }


SUMMARIES = [
    Summary(
        "Where dense becomes faster",
        "The density at which the tuned dense matrix overtakes the fastest method of each kind, "
        "interpolated between the measured graphs.",
        partial(_crossovers, time_crossover),
    ),
    Summary(
        "Where dense becomes smaller",
        "The density at which it begins to need less memory than the leanest method of each kind.",
        partial(_crossovers, memory_crossover),
    ),
    Summary(
        "The race",
        "The fused kernels' speed-up over PyG's fastest path, and over the fastest other method "
        "that was timed, as geometric means over the graphs. Memory is against PyG's leanest path. "
        "On a CPU, PyG's CSR product sorts its edges in every backward pass, which is part of the "
        "lead over PyG in training. The back end csr sorts them once.",
        _race_means,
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
        "Calls with a bare edge_index",
        "The same layer, called again with the same edges, beside a call with a prepared Graph. "
        "The two did not take turns, so a busy machine moves this ratio more than the others.",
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
        "A method gets a time only if its output and gradients agree with a reference. "
        "An error is relative to the reference's largest value, or to 1 if that is smaller.",
        _equality,
    ),
]

# Every other sweep gets the table of `_sweep`.
_SHOWN_ABOVE = {"map", "crossover", "kernels", "scaling", "calls"}
_SWEEP_NOTES = {
    "race": "A ratio to PyG is void where one of its paths mismatched or none was timed.",
    "batches": "A new batch on every call, with its preparation counted.",
    "epochs": "A whole training step of a model. The task epoch_sparse has sparse input features.",
}


def summaries(
    table: pd.DataFrame, machines: list[dict[str, Any]]
) -> list[tuple[Summary, pd.DataFrame]]:
    """Each summary that the data supports, as a frame of text without its blank columns."""
    bandwidths = {run["machine"]: run["gpu_bandwidth"] for run in machines if run["gpu_bandwidth"]}
    table = table.assign(gpu_bandwidth=[bandwidths.get(name, np.nan) for name in table.machine])
    tags = dict.fromkeys(" ".join(table.sweeps).split())
    sweeps = [
        Summary(f"Times of the sweep “{tag}”", _SWEEP_NOTES.get(tag, ""), partial(_sweep, tag))
        for tag in tags
        if tag not in _SHOWN_ABOVE
    ]
    frames = (
        (summary, pd.DataFrame({name: list(text) for name, text in summary.columns(table).items()}))
        for summary in (*SUMMARIES, *sweeps)
    )
    return [
        (summary, frame.loc[:, frame.ne(words.MISSING).any()])
        for summary, frame in frames
        if not frame.empty
    ]
