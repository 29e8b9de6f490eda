"""The first screen: what to use in a few sentences, and one small table of the methods."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import dense_against, time_crossover
from gnn_impls.report.analysis.ranking import (
    against,
    against_pyg,
    busy_warning,
    fastest,
    geometric_mean,
    memory,
    outside,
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
    plain_calls,
    preferring,
    showcase,
    timed,
)
from gnn_impls.report.methods import GROUPS, description
from gnn_impls.report.text.own import own_entrants, whole_model
from gnn_impls.store.schema import TIE_MARGIN, WORKLOAD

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
    on_graph = plain_calls(cells[cells.graph.isin(shown.graph) & cells.threads.isin(shown.threads)])
    sentences = whole_model(cells) or [
        *own_entrants(on_graph),
        _by_density(same_mode) or _on_one_graph(shown),
        _dense_memory(shown, main),
        *_recommendations(main, shown),
    ]
    sentences = [busy_warning(cells), *sentences]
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
    if pair.busy:
        return ""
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


def _recommendations(cells: pd.DataFrame, shown: pd.DataFrame) -> list[str]:
    """A back end that gave wrong numbers in any workload is not recommended for the others."""
    wrong = cells[cells.status == "mismatch"]
    void = (
        cells[WORKLOAD].apply(tuple, axis=1).isin(only(wrong, "peer")[WORKLOAD].itertuples(False))
    )
    cells = cells[~void.where(cells.group == "peer", cells.backend.isin(wrong.backend))]
    contests = winners(cells)
    cells = outside(contests[contests.busy], cells)
    if contests.busy.any() and contests.margin.isna().all():
        return ["Run it again on an idle machine to find the fastest method."]
    if contests.margin.isna().all():
        names = timed(contenders(cells)).backend.unique()
        return [f"Only {words.listing(names)} got a time." if len(names) else "Nothing got a time."]
    found = []
    for name, own in _by_model(cells[cells.model.isin(timed(cells).model)]):
        modes = dict(iter(timed(contenders(own)).groupby("mode")))
        if len({_ranked(each)[0] for each in modes.values()}) == 1:
            found.append(f"For {name}, {_choice(own, shown)}")
        else:
            found += [
                f"For {name} in {mode}, {_choice(own[own['mode'] == mode], shown)}"
                for mode in modes
            ]
    return found


def _ranked(cells: pd.DataFrame) -> list[str]:
    """The methods by their mean distance from the fastest. Where one has no time, it comes last."""
    ratios = timed(contenders(cells)).pivot_table("ratio", WORKLOAD, "backend")
    ratios = ratios.T.fillna(2 * ratios.max(axis=1)).T
    return list(ratios.apply(geometric_mean).sort_values(kind="stable").index)


def _choice(cells: pd.DataFrame, shown: pd.DataFrame) -> str:
    best, *others = _ranked(cells)
    own = cells[cells.backend == best]
    pairs = against(own, cells[cells.backend.isin(others[:1])]).dropna(subset="speedup")
    if pairs.empty:
        return f"only {best} got a time."
    lead, average = geometric_mean(pairs.speedup), "on average " * (len(pairs) > 1)
    if lead < TIE_MARGIN or pairs.tie.all():
        text = f"no method wins clearly: {best} and {others[0]} tie."
    else:
        text = f"use {best}: it is {average}{words.ratio(lead)} as fast as the next, {others[0]}."
    here = cells.merge(shown[WORKLOAD].drop_duplicates())
    for pair in against(here[here.backend == best], contenders(here)).itertuples():
        if pair.speedup < 1 and not pair.tie:
            gain = words.ratio(1 / pair.speedup)
            text += f" On the graph below, {pair.rival_backend} is {gain} as fast as {best}."
    return text + _gain_over_pyg(best, preferring(in_sweeps(cells, "race"), cells))


def _gain_over_pyg(backend: str, cells: pd.DataFrame) -> str:
    own = cells[(cells.backend == backend) & (cells.group != "peer")]
    pairs = against_pyg(own, cells).dropna(subset="speedup")
    if pairs.empty:
        return ""
    gain = words.relation(geometric_mean(pairs.speedup), pairs.tie.all())
    return f" Against PyG at its best, {backend} is {'on average ' * (len(pairs) > 1)}{gain}."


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
