"""The first screen: the findings in a few sentences, and one small table of the methods."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import selection
from gnn_impls.suite.report.analysis.ranking import busy_warning, memory
from gnn_impls.suite.report.methods import description, named
from gnn_impls.suite.report.text import findings
from gnn_impls.suite.report.text.own import accelerated_layers, own_entrants, whole_model
from gnn_impls.suite.store.schema import ENOUGH_ROUNDS

_MUCH_DRIFT = 1.5


class Answer(NamedTuple):
    setup: str
    sentences: list[str]
    caption: str
    rows: list[list[str]]  # the headings, and then the methods
    notes: list[str]


def answers(table: pd.DataFrame) -> list[Answer]:
    """An answer for each machine and device."""
    return [_answer(cells) for cells in selection.groups(table, *selection.SETUP)]


def verdict(found: list[Answer]) -> list[str]:
    """The sentences alone. With several machines or devices, each gets a heading line."""
    lines = []
    for answer in found:
        lines += [f"On {answer.setup}:"] * (len(found) > 1) + answer.sentences + answer.notes
    return lines


def _answer(cells: pd.DataFrame) -> Answer:
    main = selection.headline(cells)
    shown = selection.showcase(main)
    on_graph = cells[cells.graph.isin(shown.graph) & cells.threads.isin(shown.threads)]
    sentences = (
        whole_model(cells)
        or accelerated_layers(cells)
        or [
            *own_entrants(selection.plain_calls(on_graph)),
            findings.agreement(cells),
            *findings.three_methods(shown, main, cells),
            *findings.recommendations(main, cells),
        ]
    )
    sentences = [*filter(None, [busy_warning(cells), *sentences])]
    return Answer(words.setup(cells.iloc[0]), sentences, *first_table(shown), [*_notes(cells)])


def first_table(shown: pd.DataFrame) -> tuple[str, list[list[str]]]:
    """The caption and the rows of the table of the showcase's cells."""
    first = shown.iloc[0]
    layers = words.listing(words.layer(own.iloc[0]) for own in selection.by_model(shown))
    shown = selection.ordered(selection.contenders(shown).assign(memory=memory), "group", "backend")
    methods = list(shown.drop_duplicates("backend").itertuples())
    names = [method.backend for method in methods]
    columns = [["method", *names], ["what it is", *map(description, methods)]]
    for own in selection.by_model(shown):
        times = {cell.backend: words.time(cell) for cell in own.itertuples()}
        sizes = {c.backend: words.memory(c.memory) for c in selection.timed(own).itertuples()}
        for cost, texts in (("time", times), ("memory", sizes)):
            heading = f"{words.model(own.model.iloc[0])} {cost}"
            columns.append([heading, *(texts.get(method, words.MISSING) for method in names)])
    call = f"One {first['mode']} call of {layers}, on {words.graph(first)}."
    note = f" {words.FEW_NOTE}" * bool((shown.samples < ENOUGH_ROUNDS).any())
    rows = [list(row) for row in zip(*columns, strict=True)]
    return f"{call} Timed on {words.setup(first)}.{note}", rows


def _notes(cells: pd.DataFrame) -> Iterator[str]:
    if (drift := cells.drift.max()) >= _MUCH_DRIFT:
        yield (
            f"The machine's speed changed by up to {words.ratio(drift)} during the run, "
            "and the times shown are corrected for that."
        )
    if few := (cells.samples < ENOUGH_ROUNDS).sum():
        yield f"No finding uses the {words.counted(few, 'time')} of under {ENOUGH_ROUNDS} rounds."
    if (selection.only(cells, "peer").status == "mismatch").any():
        yield "Ratios against PyG are void, and left out, where one of its paths mismatched."
    parts = [f"{len(selection.timed(cells)):,} timed"]
    for status, group in cells[cells.status != "ok"].groupby("status"):
        part = f"{len(group):,} {words.status(str(status))}"
        if status not in selection.LIMITS:
            lacks_data = (group.family == "dataset") & group.nodes.isna()
            causes = [*map(named, group.backend[~lacks_data].unique())]
            causes += [f"{name} did not load" for name in group.graph[lacks_data].unique()]
            part += f" ({', '.join(causes)})"
        parts.append(part)
    yield f"{words.counted(len(cells), 'benchmark')}: {', '.join(parts)}."
