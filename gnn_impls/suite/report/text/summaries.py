"""The report's compact tables. A new one is a function here and a line in `SUMMARIES`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import curves, ranking, selection
from gnn_impls.suite.report.analysis.ranking import against, against_pyg, fastest, mean, memory
from gnn_impls.suite.report.analysis.selection import SERIES, SETUP, contenders, only, timed
from gnn_impls.suite.report.methods import label
from gnn_impls.suite.store.schema import ITEM_BYTES, WORKLOAD

Lines = Iterator[dict[str, str]]  # the rows of a table, each with a text for each heading

_LARGE_BYTES = 64 * 2**20
_SAID_IF_THEY_VARY = [*SETUP, "dtype", "threads"]


class Summary(NamedTuple):
    title: str
    note: str
    lines: Callable[[pd.DataFrame], Lines]
    detail: bool = False  # only the HTML page has it, folded away


def _keys(cell: words.Row, *names: str) -> dict[str, str]:
    """The columns that say what a row is."""
    texts = {"layer": words.layer(cell), "method": label(cell.backend)}
    return {name: texts.get(name) or str(cell[name]) for name in (*_SAID_IF_THEY_VARY, *names)}


def _groups(cells: pd.DataFrame, *keys: str) -> Iterable[pd.DataFrame]:
    """Layer by layer, and within a layer from the smallest graph up."""
    order = [*SETUP, "task", "variant", "model", "heads", "in_channels", "out_channels", "mode"]
    cells = selection.ordered(cells, *order, "edges", "graph", "threads", "group", "backend")
    return selection.groups(cells, *keys)


def _cells(cells: pd.DataFrame) -> Iterable[pd.Series]:
    return (own.iloc[0] for own in _groups(cells, *WORKLOAD, "backend"))


def _beside(cells: pd.DataFrame, others: pd.DataFrame, differing: str) -> pd.DataFrame:
    """Adds `other`, the time of the cell in `others` that differs in that one column."""
    keys = [column for column in (*WORKLOAD, "backend") if column != differing]
    times = timed(others).drop_duplicates(keys).set_index(keys).steady_seconds
    return cells.join(times.rename("other"), on=keys)


def _crossovers(axis: curves.Axis, of_memory: bool, table: pd.DataFrame) -> Lines:
    if (pairs := curves.pairs_along(axis, table)).empty:
        return
    if of_memory:
        sizes = dict.fromkeys(["speedup", "low", "high"], pairs.saving)
        pairs = ranking.judged(pairs.assign(few=False, **sizes))
    for curve in _groups(pairs, *curves.CURVE):
        row = _keys(first := curve.iloc[0], "layer", "mode") | {"layer": first.layer}
        if axis.holds == ("nodes",):
            row["nodes"] = first.place.replace(" nodes", "")
        else:
            row["on"] = first.place
        rivals = selection.ordered(curve, "group", "backend")
        for (subject, rival), own in rivals.groupby(["rival_backend", "backend"], sort=False):
            point = curves.crossover(own)
            verb = point.kind.removesuffix(" with").removesuffix(" against")
            text = f"{verb} {point.span(axis)}{words.mark(own.few.any())}"
            row[f"{label(str(subject))} vs {label(str(rival))}"] = text
        yield row


def _speedups(sweeps: tuple[str, ...], keys: list[str], table: pd.DataFrame) -> Lines:
    """A row of means for each group of workloads that share the `keys`."""
    if (cells := contenders(selection.in_sweeps(table, *sweeps))).empty:
        return
    fused, others = only(cells, "fused"), cells[cells.group != "fused"]
    over_pyg, each = against_pyg(fused, cells), ranking.fused_leads(cells[cells.group != "peer"])
    for pairs in _groups(against(fused, others).dropna(subset="speedup"), *keys):
        pyg, leads = over_pyg.merge(pairs[WORKLOAD]), each.merge(pairs[WORKLOAD])
        yield {
            **_keys(pairs.iloc[0], "layer", "mode"),
            "on": words.graphs(pairs),
            "strongest rival": words.listing(map(label, pairs.rival_backend.unique()), "or"),
            "over that rival": words.lead(mean(pairs)),
            "least over that rival": _least(pairs),
            "over PyG at its best": words.lead(mean(pyg)),
            "least over PyG": _least(pyg),
            "less memory than PyG": words.ratio(mean(pyg).saving),
        } | {
            f"over {label(str(name))}": words.lead(mean(own))
            for name, own in leads.groupby("rival_backend", sort=False)
            if len(own) == len(pairs)
        }


def _least(pairs: pd.DataFrame) -> str:
    return words.lead(pairs.sort_values("speedup").iloc[0]) if len(pairs) > 1 else words.MISSING


def _times(cells: pd.DataFrame) -> Lines:
    """A row for each workload, with a column for each method."""
    if (entrants := contenders(cells).reset_index(drop=True)).empty:
        return
    best = fastest(entrants)
    ours = fastest(only(entrants, *selection.BUILT_IN, "auto", "plugin"))
    leads = {
        "over the next": against(best, entrants.drop(best.index)).set_index(WORKLOAD),
        "our best over PyG": against_pyg(ours, cells).set_index(WORKLOAD),
    }
    # The columns keep their order, whichever methods a row lacks.
    methods = selection.ordered(entrants, "group", "backend").backend
    blank = dict.fromkeys(map(label, methods), words.MISSING)
    for own in _groups(entrants, *WORKLOAD):
        key, row = tuple(own[WORKLOAD].iloc[0]), _keys(own.iloc[0], "layer", "mode", "graph")
        row["fastest"] = "".join(map(label, fastest(own).backend)) or words.MISSING
        for heading, pairs in leads.items():
            row[heading] = words.lead(pairs.loc[key]) if key in pairs.index else words.MISSING
        yield row | blank | {label(cell.backend): words.time(cell) for cell in own.itertuples()}


def _tasks(tasks: tuple[str, ...], table: pd.DataFrame) -> Lines:
    return _times(table[table.task.isin(tasks)])


def _other_graphs(table: pd.DataFrame) -> Lines:
    """The workloads that no figure has a line through, and no other table sums up."""
    cells = selection.without_probes(selection.plain_calls(table))
    drawn = {tag for axis in curves.AXES for tag in axis.sweeps}
    shown = [drawn.isdisjoint(tags.split()) or "custom" in tags for tags in cells.sweeps]
    shown_cells = cells[np.array(shown, bool) & ~cells.sweeps.isin(["race", "scaling"])]
    return _times(cells.merge(shown_cells[WORKLOAD].drop_duplicates()))


def _accelerated(table: pd.DataFrame) -> Lines:
    cells = table[table.task == "accelerated"]
    for pairs in _groups(against_pyg(only(cells, "auto"), cells), *SERIES):
        yield _keys(pairs.iloc[0], "layer", "mode") | {
            words.counted(pair.nodes, "node"): f"{words.lead(pair)} / {words.ratio(pair.saving)}"
            for pair in pairs.itertuples()
        }


def _kernels(table: pd.DataFrame) -> Lines:
    kernels = table[table.task == "kernel"]
    pairs = against(only(kernels, "fused"), only(kernels, "floor"))
    for cell in _cells(_beside(pairs, kernels[kernels.threads == 1], "threads")):
        traffic = (cell.edges + 2 * cell.nodes) * cell.heads * cell.out_channels
        share = traffic * ITEM_BYTES[cell["dtype"]] / cell.steady_seconds / cell.gpu_bandwidth
        is_streamed = (cell.device, cell["mode"]) == ("cuda", "inference")
        gain = cell.other / cell.steady_seconds if cell.threads > 1 else np.nan
        yield _keys(cell, "layer", "mode", "graph") | {
            "time": words.time(cell),
            "reading alone": words.duration(cell.rival_steady_seconds),
            "time / reading": words.ratio(1 / cell.speedup) + words.mark(cell.few),
            "speed-up over one thread": words.ratio(gain),
            "share of bandwidth": words.percent(share if is_streamed else np.nan),
        }


def _scaling(table: pd.DataFrame) -> Lines:
    for cell in _cells(timed(selection.in_sweeps(table, "scaling")).assign(memory=memory)):
        yield _keys(cell, "layer", "mode", "graph", "method") | {
            "time": words.time(cell),
            "time per item": words.duration(cell.steady_seconds / (cell.nodes + cell.edges)),
            "memory": words.memory(cell.memory),
            "memory per item": words.size(cell.memory / (cell.nodes + cell.edges)),
        }


def _bare_edge_index(table: pd.DataFrame) -> Lines:
    bare, prepared = (timed(table[table.task == task]) for task in ("edge_index", "layer"))
    for cell in _cells(_beside(bare, prepared, "task")):
        yield _keys(cell, "layer", "mode", "graph", "method") | {
            "with edge_index": words.time(cell),
            "with Graph": words.duration(cell.other),
            "ratio": words.ratio(cell.steady_seconds / cell.other),
        }


def _auto(table: pd.DataFrame) -> Lines:
    pairs = against(only(table, "auto"), only(table, *selection.BUILT_IN)).dropna(subset="speedup")
    for own in _groups(pairs, *SETUP, "dtype", "threads", "task", "model", "mode"):
        worst = own.loc[own.speedup.idxmin()]
        yield _keys(worst, "task", "model", "mode") | {
            "comparisons": words.count(len(own)),
            "tied or faster": words.count(own.outcome.isin(["tied", "faster"]).sum()),
            "undecided": words.count((own.outcome == "undecided").sum()),
            "chose the fastest": words.count((own.chosen == own.rival_backend).sum()),
            "worst": words.ratio(1 / worst.speedup) + words.mark(worst.few),
            "on": worst.graph,
            "it chose": label(worst.chosen),
            "fastest there": label(worst.rival_backend),
        }


def _predictions(table: pd.DataFrame) -> Lines:
    cells = timed(table[(memory(table) > _LARGE_BYTES) & table.predicted_bytes.notna()])
    for own in _groups(cells.assign(threads=0), *SETUP, "dtype", "backend", "model"):
        shares = own.predicted_bytes / memory(own)
        yield _keys(own.iloc[0], "method", "model") | {
            "benchmarks": words.count(len(own)),
            "within 30%": words.count(shares.between(0.7, 1.3).sum()),
            "lowest": words.ratio(shares.min()),
            "median": words.ratio(shares.median()),
            "highest": words.ratio(shares.max()),
        }


def _equality(table: pd.DataFrame) -> Lines:
    cells = table[((table.checked != "") | (table.status == "mismatch")) & (table.group != "floor")]
    cells = selection.ordered(cells.assign(threads=0), "group", "backend")
    for _, own in cells.groupby([*SETUP, "dtype", "backend"], sort=False):
        yield _keys(own.iloc[0], "method") | {
            "checked in full": words.count((own.checked == "full").sum()),
            "checked on a sample": words.count((own.checked == "sampled").sum() or np.nan),
            "mismatches": words.count((own.status == "mismatch").sum()),
            "largest error": words.error(own.error.max()),
        }


_RANGES = (
    "How the first method of each column fares. Where the lead changes, the range runs from the "
    "last point that one method surely won by a tenth to the first that the other did. Outside any "
    "other range, the two tied, were undecided or were not both timed."
)
SUMMARIES = [
    *(
        Summary(f"Who is faster as {axis.prose} grows", _RANGES, partial(_crossovers, axis, False))
        for axis in curves.AXES
    ),
    Summary(
        "Who needs less memory as the density grows",
        _RANGES,
        partial(_crossovers, curves.DENSITY, True),
    ),
    Summary(
        "The fused kernels by model",
        "How many times as fast they are, as geometric means over all the graphs. The strongest "
        "rival is the fastest other method on each graph, PyG's paths and ours alike. For memory, "
        "PyG counts with its leanest path.",
        partial(_speedups, ("race",), SERIES),
    ),
    *(
        Summary(
            f"The fused kernels by {name}",
            "How many times as fast they are as the fastest other method, and as each of ours.",
            partial(_speedups, sweeps, WORKLOAD),
        )
        for name, sweeps in (("size", ("size", "small")), ("width", ("width", "wide")))
    ),
    Summary(
        "Whole training steps",
        "The forward pass, the loss, the backward pass and Adam's update of a whole model. The "
        "textbook program then evaluates the model too. In the other GCNs and GATs every method "
        "uses our dropout, PyG included, unless it is compiled. In GraphSAGE and the textbook "
        "program only ours do, so the gap between the two textbook rows is what our dropout adds.",
        partial(_tasks, ("epoch", "epoch_sparse")),
    ),
    Summary(
        "A new batch on every call",
        "One layer, with the preparation of each batch counted.",
        partial(_tasks, ("batches",)),
    ),
    Summary(
        "Every layer that accelerate serves",
        "PyG's time over that of the accelerated layer, and then the same for memory.",
        _accelerated,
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
) -> Iterator[tuple[Summary, pd.DataFrame]]:
    """Each summary that the data supports, as a frame of text without its idle columns."""
    bandwidths = {run["machine"]: run["gpu_bandwidth"] for run in machines if run["gpu_bandwidth"]}
    table = table.assign(gpu_bandwidth=[bandwidths.get(name, np.nan) for name in table.machine])
    for summary in SUMMARIES:
        if lines := list(summary.lines(table)):
            frame = pd.DataFrame(lines).fillna(words.MISSING)
            frame = frame.loc[:, frame.ne(words.MISSING).any()]
            yield summary, without_constants(frame, _SAID_IF_THEY_VARY)


def without_constants(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return frame.drop(columns=[name for name in names if frame[name].nunique() == 1])
