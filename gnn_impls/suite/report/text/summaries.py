"""The report's compact tables. A new one is a function here and a line in `SUMMARIES`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.crossover import (
    COLUMN,
    Crossover,
    against_dense,
    memory_crossover,
    time_crossover,
)
from gnn_impls.suite.report.analysis.race import race_means, rivals
from gnn_impls.suite.report.analysis.ranking import (
    against,
    against_pyg,
    fastest,
    memory,
    outside,
    winners,
)
from gnn_impls.suite.report.analysis.selection import (
    BUILT_IN,
    SERIES,
    SETUP,
    contenders,
    in_sweeps,
    only,
    ordered,
    plain_calls,
    timed,
)
from gnn_impls.suite.report.methods import label
from gnn_impls.suite.store.schema import WORKLOAD

Columns = dict[str, Iterable[str]]

_DRAWN = ("size", "small", "density", "map", "crossover", "width", "wide", "heads", "threads")
_LARGE_BYTES = 64 * 2**20
_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


class Summary(NamedTuple):
    title: str
    note: str
    columns: Callable[[pd.DataFrame], Columns]
    detail: bool = False  # only the HTML page has it, folded away


def _keys(rows: pd.DataFrame, *always: str) -> Columns:
    """The columns that say what a row is: those asked for, and any condition that varies."""
    shown = [c for c in (*SETUP, "dtype", "threads") if c in rows and c not in always]
    columns: Columns = {}
    for name in (*(name for name in shown if rows[name].nunique() > 1), *always):
        if name == "layer":
            columns[name] = [words.layer(row) for row in rows.itertuples()]
        elif name == "backend":
            columns["method"] = rows.backend.map(label)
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


def _by_method(rows: pd.DataFrame, cells: pd.DataFrame, heading: str = "{}") -> Columns:
    """A column for each method, with the `text` of its cell that belongs to each row."""
    return {
        heading.format(label(str(name))): rows.merge(own, how="left").text.fillna(words.MISSING)
        for name, own in cells.groupby("backend", sort=False)
    }


def _modes_joined(keys: Columns, values: Columns) -> Columns:
    """One row for both modes, with figures such as "2× / 3×"."""
    frame = pd.DataFrame({name: list(texts) for name, texts in (keys | values).items()})
    if frame.empty:
        return {}
    same = frame.sort_values("mode", kind="stable").groupby([key for key in keys if key != "mode"])
    joined = same.transform(lambda t: " / ".join(t) if t.ne(words.MISSING).any() else words.MISSING)
    return dict(frame.assign(**joined).drop_duplicates().items())


def _crossovers(find: Callable[[pd.DataFrame], Crossover], table: pd.DataFrame) -> Columns:
    pairs = against_dense(table)
    found = (find(own) for _, own in pairs.groupby(COLUMN, sort=False))
    texts = [words.crossover(*point).removeprefix("at ") for point in found]
    points = pairs.drop_duplicates(COLUMN).assign(text=texts)
    rows = points[[*SERIES, "nodes"]].drop_duplicates()
    rows = ordered(rows, *(column for column in rows if column != "mode"))
    keys = {**_keys(rows, "layer"), "nodes": rows.nodes.map(words.count), "mode": rows["mode"]}
    return _modes_joined(keys, _by_method(rows, ordered(points, "group", "backend")))


def _race(tags: tuple[str, ...], table: pd.DataFrame) -> Columns:
    cells = in_sweeps(table, *tags)
    rows, each = race_means(cells), rivals(cells)
    rows = ordered(rows[rows.graphs > 0], *SETUP, "model", "heads", "in_channels", "out_channels")
    several = rows.graphs > 1
    keys = {**_keys(rows, "layer"), "graphs": rows.graphs.map(words.count), "mode": rows["mode"]}
    values = {
        "over PyG at its best": rows.speedup.map(words.ratio),
        "least over PyG": rows.least_speedup.where(several).map(words.ratio),
        "over the best other": rows.lead.map(words.ratio),
        "least over the best other": rows.least_lead.where(several).map(words.ratio),
        "less memory than PyG": rows.saving.map(words.ratio),
    }
    each = each[~each.backend.isin(only(cells, "peer").backend)]
    each = each.assign(text=each.lead.map(words.ratio))
    return _modes_joined(keys, values | _by_method(rows[SERIES], each, "over {}"))


def _times(cells: pd.DataFrame) -> Columns:
    """A row for each workload, with a column for each method."""
    cells = ordered(cells, "group", "backend")
    rows = _ordered(cells.drop_duplicates(WORKLOAD))[WORKLOAD]
    best = rows.merge(winners(cells), how="left")
    ours = fastest(only(contenders(cells), *BUILT_IN, "auto", "plugin"))
    pairs = rows.merge(against_pyg(ours, cells), how="left")
    cells = contenders(cells.assign(text=list(map(words.time_or_status, cells.itertuples()))))
    return {
        **_keys(rows, "layer", "mode", "graph"),
        "fastest": best.winner.map(label).replace("", words.MISSING),
        "over the next": _ratios(best.margin, best.tie),
        "our best over PyG": _ratios(pairs.speedup, pairs.tie.eq(True)),
        **_by_method(rows, cells),
    }


def _other_graphs(table: pd.DataFrame) -> Columns:
    """The workloads that no figure has a line through, and no other table sums up."""
    cells = plain_calls(table)
    others = cells[~cells.sweeps.isin(["race", "scaling"])]
    shown = outside(in_sweeps(cells, *_DRAWN), others)[WORKLOAD].drop_duplicates()
    return _times(cells.merge(shown))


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
        "reading alone": rows.rival_seconds.map(words.duration),
        "time / reading": (1 / rows.speedup).map(words.ratio),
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
        "comparisons": rows.workloads.map(words.count),
        "tied or faster": rows.within.map(words.count),
        "chose the fastest": rows.right.map(words.count),
        "worst": rows.lag.map(words.ratio),
        "on": rows.graph,
        "it chose": rows.chosen.map(label),
        "fastest there": rows.rival_backend.map(label),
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
        "benchmarks": rows.cells.map(words.count),
        "within 30%": rows.within.map(words.count),
        "lowest": rows.lowest.map(words.ratio),
        "median": rows.middle.map(words.ratio),
        "highest": rows.highest.map(words.ratio),
    }


def _equality(table: pd.DataFrame) -> Columns:
    cells = table[((table.checked != "") | (table.status == "mismatch")) & (table.group != "floor")]
    rows = (
        cells.assign(
            full=cells.checked == "full",
            sampled=cells.checked == "sampled",
            wrong=cells.status == "mismatch",
        )
        .pipe(ordered, *SETUP, "dtype", "group", "backend")
        .groupby([*SETUP, "dtype", "backend"], as_index=False, sort=False)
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
        "The density at which the tuned dense matrix overtakes each method, interpolated between "
        "the measured graphs.",
        partial(_crossovers, time_crossover),
    ),
    Summary(
        "Where dense becomes smaller",
        "The density at which it begins to need less memory than each method.",
        partial(_crossovers, memory_crossover),
    ),
    Summary(
        "The fused kernels by model",
        "How many times as fast they are, as geometric means over the graphs. PyG counts with its "
        "fastest path on each graph, and for memory with its leanest. On a CPU, PyG's CSR product "
        "sorts its edges in every backward pass, which is part of the lead in training. Our CSR "
        "sorts them once.",
        partial(_race, ("race",)),
    ),
    Summary(
        "The fused kernels by width",
        "How many times as fast they are as the width grows.",
        partial(_race, ("width",)),
    ),
    Summary(
        "The fused kernels by width, on a million edges",
        "How many times as fast they are as the width grows.",
        partial(_race, ("wide",)),
        detail=True,
    ),
    Summary(
        "Whole training steps",
        "The forward pass, the loss, the backward pass and Adam's update of a whole model. "
        "Since 0.2.0, these steps use our dropout, which is faster than torch's. In GCN and GAT, "
        "every method has it, PyG included. In GraphSAGE, only ours have it, from accelerate.",
        lambda table: _times(table[table.task.isin(["epoch", "epoch_sparse"])]),
    ),
    Summary(
        "A new batch on every call",
        "One layer, with the preparation of each batch counted.",
        lambda table: _times(table[table.task == "batches"]),
    ),
    Summary("Times on each graph", "One call of one layer.", _other_graphs),
    Summary(
        "Agreement",
        "A method gets a time only if its output and gradients agree with a reference. "
        "An error is relative to the reference's largest value, or to 1 if that is smaller.",
        _equality,
    ),
    Summary(
        "The kernels alone",
        "The aggregation without the rest of its layer, beside a loop that only reads the same "
        "neighbour rows once. A card's bandwidth share counts one row per edge and two per node, "
        "so rows served from its cache can take it past 100%.",
        _kernels,
        detail=True,
    ),
    Summary("Scaling", "An item is a node or an edge.", _scaling, detail=True),
    Summary(
        "Calls with a bare edge_index",
        "The same layer, called again with the same edges, beside a call with a prepared Graph. "
        "The two did not take turns, so a busy machine moves this ratio more than the others.",
        _bare_edge_index,
        detail=True,
    ),
    Summary(
        "How close auto comes",
        "The time of auto over that of the fastest built-in method on the same work.",
        _auto,
        detail=True,
    ),
    Summary(
        "Predicted memory",
        "Predicted over measured memory, where that is above 64 MiB.",
        _predictions,
        detail=True,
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
