"""The first screen: what to use in a few sentences, and one small table of the methods."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import dense_against, time_crossover
from gnn_impls.report.analysis.ranking import (
    against,
    against_pyg,
    fastest,
    geometric_mean,
    memory,
    winners,
)
from gnn_impls.report.analysis.selection import (
    PLAIN_SPARSE,
    SETUP,
    contenders,
    headline,
    in_sweeps,
    only,
    ordered,
    preferring,
    showcase,
    timed,
)
from gnn_impls.report.methods import GROUPS, description

_LIMITS = ("too_large", "too_slow")


class Answer(NamedTuple):
    setup: str
    sentences: list[str]
    caption: str
    rows: list[list[str]]  # the headings, and then the methods
    notes: list[str]


def answers(table: pd.DataFrame) -> list[Answer]:
    """An answer for each machine and device."""
    return [_answer(cells) for _, cells in table.groupby(SETUP, sort=False)]


def verdict(found: list[Answer]) -> list[str]:
    """The sentences alone. With several machines or devices, each gets a heading line."""
    lines = []
    for answer in found:
        lines += [f"On {answer.setup}:"] * (len(found) > 1) + answer.sentences + answer.notes
    return lines


def _answer(cells: pd.DataFrame) -> Answer:
    main = headline(cells)
    shown = showcase(main)
    same_mode = main[main["mode"] == shown["mode"].iloc[0]]
    sentences = [
        _by_density(same_mode) or _on_one_graph(shown),
        _dense_memory(shown, main),
        _recommendation(main),
    ]
    setup = words.setup(cells.iloc[0])
    return Answer(
        setup, [*filter(None, sentences)], _caption(shown), _rows(shown), [*_notes(cells)]
    )


def _by_model(cells: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    groups = ordered(cells, "model").groupby("model", sort=False)
    return [(words.model(str(model)), own) for model, own in groups]


def _per_model(cells: pd.DataFrame, text: Callable[[pd.DataFrame], str]) -> str:
    """Such as "3× for GCN and 9× for GAT"."""
    return words.listing(f"{text(own)} for {name}" for name, own in _by_model(cells))


def _by_density(cells: pd.DataFrame) -> str:
    """The crossovers at the size that has the most densities, if dense does overtake there."""
    sizes = dense_against(cells, *PLAIN_SPARSE).groupby("nodes").graph.nunique()
    if sizes.empty:
        return ""
    nodes = sizes[::-1].idxmax()
    points = {
        way: {name: time_crossover(own) for name, own in _by_model(pairs)}
        for way in PLAIN_SPARSE
        if len(pairs := dense_against(cells[cells.nodes == nodes], way))
    }
    if all(point.side != "at" for found in points.values() for point in found.values()):
        return ""
    clauses = [
        f"{GROUPS[way].label} "
        + words.listing(f"{words.crossover(*point)} for {name}" for name, point in found.items())
        for way, found in points.items()
    ]
    return (
        "Sparse is faster at a low density, which is the share of possible edges that exist: in "
        f"{cells['mode'].iloc[0]} on {words.counted(nodes, 'node')}, a dense matrix overtakes "
        f"{', and '.join(clauses)}."
    )


def _on_one_graph(cells: pd.DataFrame) -> str:
    outcomes = "; ".join(
        f"for {name}, {text}" for name, own in _by_model(cells) if (text := dense_or_sparse(own))
    )
    return outcomes and f"In {cells['mode'].iloc[0]} on the graph below, {outcomes}."


def dense_or_sparse(workload: pd.DataFrame) -> str:
    """Which wins in plain PyTorch, if the workload tells."""
    dense, sparse = only(workload, "dense"), fastest(only(workload, *PLAIN_SPARSE))
    if dense.empty or sparse.empty:
        return ""
    if (status := dense.status.iloc[0]) in _LIMITS:
        return f"sparse wins: dense is {words.status(status)}"
    if status != "ok":
        return ""
    pair = against(dense, sparse).iloc[0]
    if pair.tie:
        return f"dense ties with the best sparse method, {pair.rival_backend}"
    if pair.speedup > 1:
        return f"dense wins: it is {words.ratio(pair.speedup)} faster than {pair.rival_backend}"
    return f"sparse wins: {pair.rival_backend} is {words.ratio(1 / pair.speedup)} faster than dense"


def _dense_memory(shown: pd.DataFrame, cells: pd.DataFrame) -> str:
    pairs = against(only(shown, "dense"), only(shown, *PLAIN_SPARSE)).dropna(subset="saving")
    too_large = only(cells[cells.status == "too_large"], "dense")
    clauses = []
    if len(pairs):
        factors = _per_model(pairs, lambda own: words.ratio(1 / own.saving.iloc[0]))
        # The unit stands once, after the first factor.
        factors = factors.replace("×", "× the memory of sparse", 1)
        clauses.append(f"needs {factors} on the graph below")
    if len(too_large) and cells.graph.nunique() > 1:
        clauses.append(f"no longer fits {_limits(too_large, cells)}")
    return f"Dense {', and '.join(clauses)}." if clauses else ""


def _limits(too_large: pd.DataFrame, cells: pd.DataFrame) -> str:
    """The smallest size that does not fit, said once if it holds for every model."""

    def smallest(own: pd.DataFrame) -> str:
        return f"at {words.counted(own.nodes.min(), 'node')}"

    sizes = too_large.groupby("model").nodes.min()
    if sizes.nunique() == 1 and len(sizes) == cells.model.nunique():
        return smallest(too_large)
    return _per_model(too_large, smallest)


def _recommendation(cells: pd.DataFrame) -> str:
    """A back end that gave wrong numbers in any workload is not recommended for the others."""
    cells = cells[
        ~cells.backend.isin(cells.backend[cells.status == "mismatch"]) | (cells.group == "peer")
    ]
    contests = winners(cells).dropna(subset="margin")
    if contests.empty:
        names = timed(contenders(cells)).backend.unique()
        return f"Only {words.listing(names)} got a time." if len(names) else "Nothing got a time."
    wins = contests[~contests.tie].winner.value_counts()
    tied = contests[contests.tie]
    ties = pd.concat([tied.winner, tied.tied_with.explode()]).value_counts()
    total = words.counted(len(contests), "comparison")
    if wins.empty:
        best = ties.index[0]
        outcome = f"No method wins clearly, and {best} ties for the lead in {ties[best]} of {total}"
    else:
        best = (wins + ties.reindex(wins.index, fill_value=0)).idxmax()
        outcome = f"Use {best}, which wins {wins[best]} of {total}"
        outcome += f" and ties {ties[best]}" if best in ties else ""
    return f"{outcome}{_gain_over_pyg(best, preferring(in_sweeps(cells, 'race'), cells))}."


def _gain_over_pyg(backend: str, cells: pd.DataFrame) -> str:
    own = cells[(cells.backend == backend) & (cells.group != "peer")]
    pairs = against_pyg(own, cells).dropna(subset="speedup")
    if pairs.empty:
        return ""
    gains = _per_model(
        pairs, lambda own: words.relation(geometric_mean(own.speedup), own.tie.all())
    )
    average = "on average " * (len(pairs) > pairs.model.nunique())
    return f": against PyG at its best, it is {average}{gains}"


def _caption(shown: pd.DataFrame) -> str:
    first = shown.iloc[0]
    layers = words.listing(words.layer(own.iloc[0]) for _, own in _by_model(shown))
    call = f"One {first['mode']} call of {layers}"
    return f"{call}, on {words.graph(first)}. Timed on {words.setup(first)}."


def _rows(shown: pd.DataFrame) -> list[list[str]]:
    shown = ordered(contenders(shown).assign(memory=memory), "group", "backend")
    methods = list(shown.drop_duplicates("backend").itertuples())
    names = [method.backend for method in methods]
    columns = [["method", *names], ["what it is", *map(description, methods)]]
    for name, own in _by_model(shown):
        times = {cell.backend: words.time_or_status(cell) for cell in own.itertuples()}
        sizes = {cell.backend: words.size(cell.memory) for cell in timed(own).itertuples()}
        for heading, texts in ((f"{name} time", times), (f"{name} memory", sizes)):
            columns.append([heading, *(texts.get(method, words.MISSING) for method in names)])
    return [list(row) for row in zip(*columns, strict=True)]


def _notes(cells: pd.DataFrame) -> Iterator[str]:
    if (only(cells, "peer").status == "mismatch").any():
        yield "Ratios against PyG are void, and left out, where one of its paths mismatched."
    parts = [f"{len(timed(cells)):,} timed"]
    for status, group in cells[cells.status != "ok"].groupby("status"):
        part = f"{len(group):,} {words.status(str(status))}"
        if status not in _LIMITS:
            part += f" ({', '.join(group.backend.unique())})"
        parts.append(part)
    yield f"{words.counted(len(cells), 'benchmark')}: {', '.join(parts)}."
