"""What to use on one graph: the winner of each model and mode, and the code that selects it."""

from typing import Any

import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.ranking import WORKLOAD, against_pyg, winners

_FIELDS = [
    *("graph", "model", "mode", "in_channels", "out_channels", "heads", "dtype", "device"),
    *("winner", "runner_up", "tie", "tied_with", "margin", "seconds"),
    *("pyg_path", "pyg_ratio", "pyg_tie", "peak_bytes", "layout_bytes"),
]


def advice(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A JSON-ready entry per layer workload. What is unknown is None, the winner included.

    `margin` is the runner-up's time over the winner's, `pyg_ratio` that of PyG's fastest path
    over the winner's, and `code` the lines of Python that use the winner.
    """
    layers = table[table.task == "layer"]
    cells = against_pyg(layers, layers).rename(
        columns={
            "backend": "winner",
            "rival_backend": "pyg_path",
            "speedup": "pyg_ratio",
            "tie": "pyg_tie",
        }
    )
    ranked = winners(layers).merge(cells, on=[*WORKLOAD, "winner"], how="left")
    ranked = ranked.sort_values(["model", "mode"], ascending=[False, True])[[*_FIELDS, "group"]]
    for column in ("in_channels", "out_channels", "heads", "peak_bytes", "layout_bytes"):
        ranked[column] = ranked[column].round().astype("Int64")
    ranked = ranked.astype(object)
    entries = ranked.where(ranked.notna() & ranked.ne(""), None).to_dict("records")
    return [_with_code(entry, entry.pop("group")) for entry in entries]


def _with_code(entry: dict[str, Any], group: str) -> dict[str, Any]:
    return {**entry, "code": _code(entry, group) if entry["winner"] else []}


def _code(entry: dict[str, Any], group: str) -> list[str]:
    winner = entry["winner"]
    name = f"{entry['model'].upper()}Conv"
    arguments = [str(entry["in_channels"]), str(entry["out_channels"])]
    if entry["model"] == "gat":
        arguments.append(f"heads={entry['heads']}")
    if group != "peer":
        arguments.append(f"backend={winner!r}")
    elif entry["model"] == "gcn":
        arguments.append("cached=True")
    layer = f"{name}({', '.join(arguments)})"
    if entry["device"] != "cpu":
        layer += f".to({entry['device']!r})"
    if entry["dtype"] != "float32":
        layer += f".to(torch.{entry['dtype']})"
    if winner == "pyg_compiled":
        layer = f"torch.compile({layer})"
    elif winner == "pyg_sparse":
        layer += "  # call it with a sparse adj_t, built once"
    elif group == "plugin":
        layer += "  # once your plug-in is registered"
    needs_torch = winner == "pyg_compiled" or entry["dtype"] != "float32"
    return [
        *(["import torch"] if needs_torch else []),
        f"from {'torch_geometric.nn' if group == 'peer' else 'gnn_impls'} import {name}",
        f"layer = {layer}",
    ]


def format_advice(entries: list[dict[str, Any]]) -> str:
    return "\n\n".join(_paragraph(pd.Series(entry)) for entry in entries)


def _paragraph(entry: pd.Series) -> str:
    heading = f"{words.layer(entry)} {entry['mode']} on {entry.device}"
    if entry.winner is None:
        return f"{heading}: no back end was timed."
    if entry.tie:
        outcome = f"a tie between {words.listing([entry.winner, *entry.tied_with])}"
    elif entry.runner_up is None:
        outcome = f"only {entry.winner} was timed"
    else:
        outcome = f"{entry.winner} wins, {words.ratio(entry.margin)} faster than {entry.runner_up}"
    cost = (
        f"{entry.winner} takes {words.duration(entry.seconds)} and peaks at "
        f"{words.size(entry.peak_bytes)}, with a layout of {words.size(entry.layout_bytes)}."
    )
    if entry.pyg_path not in (None, entry.winner):
        cost += f" Against {entry.pyg_path}: {words.relation(entry.pyg_ratio, entry.pyg_tie)}."
    return "\n".join([f"{heading}: {outcome}.", f"  {cost}", *(f"    {x}" for x in entry.code)])
