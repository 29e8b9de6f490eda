"""What to use on one graph: the winner of each model and mode, and the code that selects it."""

from typing import Any, NamedTuple

import pandas as pd

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.ranking import (
    against,
    against_pyg,
    fastest,
    winners,
    without_drift,
)
from gnn_impls.suite.report.analysis.selection import (
    PLAIN_SPARSE,
    SHAPE,
    only,
    ordered,
    plain_calls,
)
from gnn_impls.suite.report.methods import PEER_CODE, named
from gnn_impls.suite.report.text.findings import LIMITS
from gnn_impls.suite.report.text.own import replacement
from gnn_impls.suite.store.schema import WORKLOAD

Entry = dict[str, Any]

_BYTES = ["peak_bytes", "layout_bytes", "pyg_bytes"]
_FIELDS = [
    *("task", "graph", "variant", "model", "mode", "in_channels", "out_channels", "heads"),
    *("dtype", "device", "threads", "dense_or_sparse"),
    *("winner", "group", "runner_up", "tie", "tied_with", "margin", "busy", "seconds"),
    *("pyg_path", "pyg_ratio", "pyg_tie", *_BYTES),
]
_RENAMED = {
    "backend": "winner",
    "rival_backend": "pyg_path",
    "speedup": "pyg_ratio",
    "tie": "pyg_tie",
    "rival_memory": "pyg_bytes",
}


class Paragraph(NamedTuple):
    heading: str
    sentences: list[str]
    code: list[str]


def advice(table: pd.DataFrame) -> list[Entry]:
    """A JSON-ready entry per workload. What is unknown is None, the winner included.

    `margin` is the runner-up's time over the winner's, and `pyg_ratio` that of PyG's fastest
    path. `pyg_bytes` is the memory of PyG's leanest, and `code` the lines that use the winner.
    """
    cells = without_drift(plain_calls(table))
    pairs = against_pyg(cells, cells).drop(columns="busy").rename(columns=_RENAMED)
    ranked = winners(cells).merge(pairs, on=[*WORKLOAD, "winner"], how="left")
    workloads = cells.groupby(WORKLOAD, sort=False)
    ranked["dense_or_sparse"] = [_dense_or_sparse(own) for _, own in workloads]
    ranked[_BYTES] = ranked[_BYTES].round().astype("Int64")
    ranked = ordered(ranked, "model", "mode")[_FIELDS].astype(object)
    entries = ranked.where(ranked.notna() & ranked.ne(""), None).to_dict("records")
    return [{**entry, "code": _code(entry, cells) if entry["winner"] else []} for entry in entries]


def _dense_or_sparse(workload: pd.DataFrame) -> str:
    """Which wins in plain PyTorch, if the workload tells."""
    dense, sparse = only(workload, "dense"), fastest(only(workload, *PLAIN_SPARSE))
    if dense.empty or sparse.empty:
        return ""
    if (status := dense.status.iloc[0]) in LIMITS:
        return f"sparse wins: dense is {words.status(status)}"
    if status != "ok" or (pair := against(dense, sparse).iloc[0]).busy:
        return ""
    if pair.tie:
        return f"dense ties with the best sparse method, {pair.rival_backend}"
    if pair.speedup > 1:
        return f"dense wins: it is {words.ratio(pair.speedup)} faster than {pair.rival_backend}"
    return f"sparse wins: {pair.rival_backend} is {words.ratio(1 / pair.speedup)} faster than dense"


def _code(entry: Entry, cells: pd.DataFrame) -> list[str]:
    if entry["group"] == "layer":
        return []
    for _, cell in only(cells, "layer").iterrows():
        if all(cell[key] == entry[key] for key in SHAPE) and cell.replacement:
            return replacement(cell, "auto" if entry["group"] == "peer" else entry["winner"])
    is_peer, backend = entry["group"] == "peer", f"backend={entry['winner']!r}"
    if entry["task"] == "model":
        if is_peer:
            return []
        imports, line = "from gnn_impls import accelerate", f"model = accelerate(model, {backend})"
    else:
        model = MODELS[entry["model"]]
        arguments = model.arguments.format(**entry)
        layer = f"{model.layer}({arguments}{model.pyg_arguments if is_peer else f', {backend}'})"
        if entry["device"] != "cpu":
            layer += f".to({entry['device']!r})"
        if entry["dtype"] != "float32":
            layer += f".to(torch.{entry['dtype']})"
        imports = f"from {'torch_geometric.nn' if is_peer else 'gnn_impls'} import {model.layer}"
        line = "layer = " + PEER_CODE.get(entry["winner"], "{}").format(layer)
    if entry["group"] == "plugin":
        line += "  # once your plug-in is registered"
    return ["import torch"] * ("torch." in line) + [imports, line]


def paragraphs(entries: list[Entry]) -> list[Paragraph]:
    """The entries in words. Code that serves the next entry too stands only there."""
    several_threads = len({entry["threads"] for entry in entries}) > 1
    found = []
    for place, entry in enumerate(map(pd.Series, entries), 1):
        heading = f"{words.layer(entry)}, {entry['mode']} on {entry.device}"
        heading += f" with {words.counted(entry.threads, 'thread')}" * several_threads
        repeated = place < len(entries) and entries[place]["code"] == entry.code
        found.append(Paragraph(heading, _sentences(entry), [] if repeated else entry.code))
    return found


def _sentences(entry: pd.Series) -> list[str]:
    if entry.winner is None:
        return ["The machine was too busy to tell." if entry.busy else "No back end was timed."]
    time, winner = words.duration(entry.seconds), named(entry.winner)
    if entry.tie:
        outcome = f"{words.listing([winner, *map(named, entry.tied_with)])} tie at {time}."
    elif entry.runner_up is None:
        outcome = f"Only {winner} was timed, at {time}."
    else:
        margin = words.ratio(entry.margin)
        outcome = f"{winner} wins at {time}, {margin} faster than {named(entry.runner_up)}."
    sentences = [outcome, _costs(entry)]
    if entry.dense_or_sparse:
        sentences.append(f"Without the fused kernels, {entry.dense_or_sparse}.")
    return sentences


def _costs(entry: pd.Series) -> str:
    needs = (entry.peak_bytes or 0) + (entry.layout_bytes or 0)
    if entry.group == "peer" or entry.pyg_bytes is None:
        return f"{named(entry.winner)} needs {words.size(needs)}."
    saved = entry.pyg_bytes - needs
    return (
        f"Against PyG at its best, {named(entry.winner)} is "
        f"{words.relation(entry.pyg_ratio, entry.pyg_tie)} and "
        f"{'saves' if saved >= 0 else 'adds'} {words.size(abs(saved))} "
        f"({words.size(needs)} against {words.size(entry.pyg_bytes)})."
    )
