"""What to use on one graph: the winner of each model and mode, and the code that selects it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import selection
from gnn_impls.suite.report.analysis.ranking import CLEAR, against, against_pyg, fastest
from gnn_impls.suite.report.analysis.selection import only
from gnn_impls.suite.report.methods import PEER_CODE, named
from gnn_impls.suite.report.text.own import replacement
from gnn_impls.suite.store.schema import WORKLOAD

Entry = dict[str, Any]

_NO_WINNER: Entry = {
    **dict.fromkeys(["winner", "group", "seconds", "peak_bytes", "layout_bytes"]),
    **dict.fromkeys(["runner_up", "margin", "pyg_path", "pyg_ratio", "pyg_tie", "pyg_bytes"]),
    **{"tie": False, "undecided": False, "tied_with": [], "code": [], "dense_or_sparse": None},
}


class Paragraph(NamedTuple):
    heading: str
    sentences: list[str]
    code: list[str]


def advice(table: pd.DataFrame) -> list[Entry]:
    """A JSON-ready entry per workload. What is unknown is None, the winner included.

    `winner` is the fastest, and leads clearly unless `tie` is true. `undecided` then says that the
    data cannot tell. `margin` is the runner-up's time over the winner's, and `pyg_ratio` that of
    PyG's fastest path. `pyg_bytes` is the memory of PyG's leanest, and `code` uses the winner.
    """
    cells = selection.ordered(selection.plain_calls(table), "model", "mode")
    entries = map(_entry, selection.groups(cells, *WORKLOAD))
    return [json.loads(pd.Series(entry).to_json(double_precision=15)) for entry in entries]


def _entry(cells: pd.DataFrame) -> Entry:
    best = fastest(selection.contenders(cells))
    behind = against(selection.contenders(cells).drop(best.index), best).sort_values("ratio")
    # A tie ends at the first method that is clearly slower, and never skips it.
    close = behind[(behind.outcome != "slower").cummin().astype(bool)]
    busy = bool(((close.outcome == "undecided") & (close.idle * close.rival_idle < 1)).any())
    entry = cells[WORKLOAD].iloc[0].to_dict() | _NO_WINNER | {"busy": busy}
    if best.empty or busy:
        why = "The machine was too busy to tell." if busy else "No back end was timed."
        return entry | {"undecided": busy, "sentences": [why]}
    winner = against_pyg(best, cells).iloc[0]
    entry |= {"winner": winner.backend, "group": winner.group, "seconds": winner.steady_seconds}
    entry |= {"tie": not close.empty, "tied_with": list(close.backend)}
    entry["undecided"] = (close.outcome[:1] == "undecided").any()
    if len(behind):
        entry |= {"runner_up": behind.backend.iloc[0], "margin": 1 / behind.speedup.iloc[0]}
    if pd.notna(winner.speedup):
        entry |= {"pyg_path": winner.rival_backend, "pyg_ratio": winner.speedup}
        entry["pyg_tie"] = winner.outcome not in CLEAR
    sizes = winner[["peak_bytes", "layout_bytes"]].copy()
    sizes["pyg_bytes"] = winner.rival_memory
    entry |= {name: round(size) for name, size in sizes.dropna().items()}
    entry["dense_or_sparse"] = _dense_or_sparse(cells)
    return entry | {"code": _code(entry, cells), "sentences": [*_sentences(entry, winner)]}


def _dense_or_sparse(workload: pd.DataFrame) -> str | None:
    """Which wins in plain PyTorch, if the workload tells."""
    dense, sparse = only(workload, "dense"), fastest(only(workload, *selection.PLAIN_SPARSE))
    if dense.empty or sparse.empty or dense.status.iloc[0] not in ("ok", *selection.LIMITS):
        return None
    if (status := dense.status.iloc[0]) != "ok":
        return f"sparse wins: dense is {words.status(status)}"
    pair = against(dense, sparse).iloc[0]
    winner = {"faster": "dense wins: it", "slower": "sparse wins: dense"}.get(pair.outcome, "dense")
    return f"{winner} {words.relation(pair, pair.rival_backend)}"


def _sentences(entry: Entry, winner: pd.Series) -> Iterator[str]:
    name, time = named(winner.backend), words.time(winner)
    close = words.listing([name, *map(named, entry["tied_with"])])
    if entry["undecided"]:
        yield f"It is undecided between {close}. {name} took {time}."
    elif entry["tie"]:
        yield f"{close} tie at {time}."
    elif entry["runner_up"]:
        margin = words.ratio(entry["margin"])
        yield f"{name} wins at {time}, {margin} faster than {named(entry['runner_up'])}."
    else:
        yield f"Only {name} was timed, at {time}."
    if winner.group == "peer" or pd.isna(winner.speedup):
        yield f"The memory of {name} is {words.memory(winner.memory)}."
    else:
        yield f"{name} {words.costs(winner, 'PyG at its best')}."
    if entry["dense_or_sparse"]:
        yield f"Without the fused kernels, {entry['dense_or_sparse']}."


def _code(entry: Entry, cells: pd.DataFrame) -> list[str]:
    if entry["group"] == "layer":
        return []
    if len(own := only(cells[cells.replacement != ""], "layer")):
        return replacement(own.iloc[0], "auto" if entry["group"] == "peer" else entry["winner"])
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
        form = selection.method(cells, entry["winner"]).chosen.iloc[0] or "a sparse matrix"
        line = "layer = " + PEER_CODE.get(entry["winner"], "{}").format(layer, form=form)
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
        found.append(Paragraph(heading, entry.sentences, [] if repeated else entry.code))
    return found
