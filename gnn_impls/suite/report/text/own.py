"""How a user's own layer, plug-in or whole model fared."""

from collections.abc import Iterator

import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import selection
from gnn_impls.suite.report.analysis.ranking import against, against_pyg, fastest, memory
from gnn_impls.suite.report.analysis.selection import contenders, groups, only, ordered, timed
from gnn_impls.suite.report.methods import named
from gnn_impls.suite.store.schema import PARTS, WORKLOAD

_KINDS = {"layer": "layer", "plugin": "plug-in"}


def own_entrants(cells: pd.DataFrame) -> list[str]:
    """A paragraph for each of a user's layers and plug-ins, and each model that it ran."""
    mine = ordered(only(cells[cells.task != "model"], *_KINDS), "model", "mode")
    return [" ".join(_entrant(own, cells)) for own in groups(mine, "backend", *selection.SHAPE)]


def _entrant(own: pd.DataFrame, cells: pd.DataFrame) -> Iterator[str]:
    first = own.iloc[0]
    yield f"Your {_KINDS[first.group]} {first.backend} ran as {words.layer(first)}."
    rivals = contenders(cells[~cells.group.isin(list(_KINDS))])
    for row in groups(own, *WORKLOAD):
        yield f"In {row['mode'].iloc[0]}, {_standing(row, rivals)}."
    if first.finding:
        yield first.finding
    if change := _change(own, cells):
        yield change


def _standing(row: pd.DataFrame, rivals: pd.DataFrame) -> str:
    cell = row.iloc[0]
    best = fastest(rivals.merge(row[WORKLOAD]))
    if cell.status == "ok" and best.empty:
        return f"it takes {_needs(row)}"
    if cell.status == "ok":
        pair = against(row, best).iloc[0]
        return f"it {words.costs(pair, f'the best other method, {named(pair.rival_backend)}')}"
    fate = {"mismatch": "gave wrong numbers", "failed": "failed", "timeout": "hung"}
    text = f"it {fate.get(cell.status, f'is {words.status(cell.status)}')} ({cell.reason})"
    if best.empty or cell.status not in selection.LIMITS:
        return text
    return f"{text}, while {named(best.backend.iloc[0])} takes {_needs(best)}"


def _needs(row: pd.DataFrame) -> str:
    return f"{words.time(row.iloc[0])} and {words.memory(memory(row).iloc[0])} of memory"


def _change(own: pd.DataFrame, cells: pd.DataFrame) -> str:
    """The line to change, going by the last mode, unless nothing of ours is known to do better."""
    row = own.tail(1)
    best = fastest(only(contenders(cells), *selection.BUILT_IN, "auto").merge(row[WORKLOAD]))
    if best.empty or (against(row, best).outcome != "slower").any():
        return ""
    if row.group.iloc[0] == "plugin":
        return f"For the faster one, set backend={best.backend.iloc[0]!r}."
    code = replacement(row.iloc[0], best.backend.iloc[0])
    return f"Replace it with {code[0].partition(' = ')[2]}." if code else ""


def replacement(cell: pd.Series, backend: str) -> list[str]:
    """The lines that replace a user's layer by ours on `backend`. The first one builds it."""
    build, *rest = cell.replacement.split("\n")
    return [f"{build.removesuffix(')')}, backend={backend!r})", *rest] if build else []


def accelerated_layers(cells: pd.DataFrame) -> list[str]:
    """How `accelerate` did against PyG, in a run of nothing else."""
    pairs = against_pyg(only(cells, "auto"), cells).dropna(subset="speedup")
    if pairs.empty or (cells.task != "accelerated").any():
        return []
    counts = [f"{outcome} in {count}" for outcome, count in pairs.outcome.value_counts().items()]
    return [
        f"Against PyG's own, the accelerated layers were {words.listing(counts)} comparisons."
    ] + [
        f"In {pair.mode} on {pair.graph}, {words.layer(pair)} {words.costs(pair, 'PyG')}."
        for pair in pairs[pairs.outcome == "slower"].nsmallest(3, "speedup").itertuples()
    ]


def whole_model(cells: pd.DataFrame) -> list[str]:
    """For each mode, what `accelerate` gains, and where a call's time goes."""
    modes = ordered(cells[cells.task == "model"], "mode")
    return [" ".join(_accelerated(own)) for own in groups(modes, *WORKLOAD)]


def _accelerated(cells: pd.DataFrame) -> Iterator[str]:
    mode, original = cells["mode"].iloc[0], timed(only(cells, "peer"))
    best = against_pyg(fastest(cells[cells.group != "peer"]), cells)
    if best.empty or original.empty or best.speedup.isna().all():
        outcomes = (f"{cell.backend}: {words.time(cell)}" for cell in cells.itertuples())
        yield f"In {mode}, there is nothing to compare ({', '.join(outcomes)})."
    else:
        pair = best.iloc[0]
        costs = words.costs(pair, f"{pair.model} as it came")
        yield f"In {mode}, accelerate(model, backend={pair.backend!r}) {costs}."
        if mode == "training" and original.iloc[0].dropout_share > 0:
            yield "That includes our faster dropout, which accelerate puts in place of nn.Dropout."
        yield from (
            f"{cell.backend} gave wrong numbers: {cell.reason}."
            for cell in cells[cells.status == "mismatch"].itertuples()
        )
    for label, rows in (("As it came", original), ("Accelerated", best)):
        if len(rows) and pd.notna(rows.iloc[0].graph_share):
            cell, names = rows.iloc[0], dict(PARTS)
            if "fused" in cell.chosen or cell.group == "fused":  # one kernel does both
                names["graph_share"] += " with the linear maps that they fuse"
            shares = {name: cell[column] for column, name in names.items()}
            shares["other work"] = max(1 - sum(shares.values()), 0)
            parts = [f"{share:.0%} on {name}" for name, share in shares.items() if share >= 0.005]
            yield f"{label}, it spends {words.listing(parts)}."
