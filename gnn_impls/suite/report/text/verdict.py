"""The first screen: what to use in a few sentences, and one small table of the methods."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.ranking import (
    against,
    against_pyg,
    busy_warning,
    geometric_mean,
    memory,
    outside,
    winners,
    without_drift,
)
from gnn_impls.suite.report.analysis.selection import (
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
from gnn_impls.suite.report.methods import description, named
from gnn_impls.suite.report.text.findings import LIMITS, agreement, by_model, three_methods
from gnn_impls.suite.report.text.own import own_entrants, whole_model
from gnn_impls.suite.store.schema import TIE_MARGIN, WORKLOAD


class Answer(NamedTuple):
    setup: str
    sentences: list[str]
    caption: str
    rows: list[list[str]]  # the headings, and then the methods
    notes: list[str]


def answers(table: pd.DataFrame) -> list[Answer]:
    """An answer for each machine and device."""
    return [_answer(cells) for _, cells in without_drift(table).groupby(SETUP, sort=False)]


def verdict(found: list[Answer]) -> list[str]:
    """The sentences alone. With several machines or devices, each gets a heading line."""
    lines = []
    for answer in found:
        lines += [f"On {answer.setup}:"] * (len(found) > 1) + answer.sentences + answer.notes
    return lines


def _answer(cells: pd.DataFrame) -> Answer:
    main = headline(cells)
    shown = showcase(main)
    on_graph = plain_calls(cells[cells.graph.isin(shown.graph) & cells.threads.isin(shown.threads)])
    sentences = whole_model(cells) or [
        *own_entrants(on_graph),
        agreement(cells),
        *three_methods(shown, main),
        *_recommendations(main, shown),
    ]
    sentences = [*filter(None, [busy_warning(cells), *sentences])]
    setup = words.setup(cells.iloc[0])
    return Answer(setup, sentences, _caption(shown), _rows(shown), [*_notes(cells)])


def _recommendations(cells: pd.DataFrame, shown: pd.DataFrame) -> list[str]:
    """A back end that gave wrong numbers in any workload is not recommended for the others."""
    wrong = cells[cells.status == "mismatch"]
    # The graphs that close in on a crossover are many and alike, and would outvote the rest.
    cells = preferring(cells[cells.sweeps != "crossover"], cells)
    void = (
        cells[WORKLOAD].apply(tuple, axis=1).isin(only(wrong, "peer")[WORKLOAD].itertuples(False))
    )
    cells = cells[~void.where(cells.group == "peer", cells.backend.isin(wrong.backend))]
    contests = winners(cells)
    if contests.margin.isna().all():
        if contests.busy.any():
            return ["Run it again on an idle machine to find the fastest method."]
        names = [*map(named, timed(contenders(cells)).backend.unique())]
        return [f"Only {words.listing(names)} got a time." if names else "Nothing got a time."]
    cells = outside(contests[contests.busy], cells)
    found = []
    for name, own in by_model(cells[cells.model.isin(timed(cells).model)]):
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
        return f"only {named(best)} got a time."
    lead, average = geometric_mean(pairs.speedup), "on average " * (len(pairs) > 1)
    if lead < TIE_MARGIN or pairs.tie.all():
        text = f"use {named(best)} or {named(others[0])}: they tie."
    else:
        gain = f"{average}{words.ratio(lead)} as fast as the next, {named(others[0])}"
        text = f"use {named(best)}: it is {gain}."
    here = cells.merge(shown[WORKLOAD].drop_duplicates())
    for pair in against(here[here.backend == best], contenders(here)).itertuples():
        if pair.speedup < 1 and not pair.tie:
            gain = f"{words.ratio(1 / pair.speedup)} as fast as {named(best)}"
            text += f" On the graph below, {named(pair.rival_backend)} is {gain}."
    return text + _gain_over_pyg(best, preferring(in_sweeps(cells, "race"), cells))


def _gain_over_pyg(backend: str, cells: pd.DataFrame) -> str:
    own = cells[(cells.backend == backend) & (cells.group != "peer")]
    pairs = against_pyg(own, cells).dropna(subset="speedup")
    if pairs.empty:
        return ""
    gain = words.relation(geometric_mean(pairs.speedup), pairs.tie.all())
    average = "on average " * (len(pairs) > 1)
    return f" Against PyG at its best, {named(backend)} is {average}{gain}."


def _caption(shown: pd.DataFrame) -> str:
    first = shown.iloc[0]
    layers = words.listing(words.layer(own.iloc[0]) for _, own in by_model(shown))
    call = f"One {first['mode']} call of {layers}"
    return f"{call}, on {words.graph(first)}. Timed on {words.setup(first)}."


def _rows(shown: pd.DataFrame) -> list[list[str]]:
    shown = ordered(contenders(shown).assign(memory=memory), "group", "backend")
    methods = list(shown.drop_duplicates("backend").itertuples())
    names = [method.backend for method in methods]
    columns = [["method", *names], ["what it is", *map(description, methods)]]
    for name, own in by_model(shown):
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
        if status not in LIMITS:
            part += f" ({', '.join(map(named, group.backend.unique()))})"
        parts.append(part)
    yield f"{words.counted(len(cells), 'benchmark')}: {', '.join(parts)}."
