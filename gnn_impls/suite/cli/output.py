"""How the commands print results."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnn_impls.suite.cli import common
from gnn_impls.suite.store.schema import FAILURES

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 100


def publish(
    paths: list[Path], out: Path, formats: Iterable[str] = ()
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Write the report of stored runs. Returns their table, and the document for --json."""
    from gnn_impls.suite.report.text.verdict import verdict
    from gnn_impls.suite.report.write import write_report
    from gnn_impls.suite.store import table

    results, machines = table.load(paths)
    answers = write_report(results, machines, out, formats)
    return results, {
        "report": str(out / "report.html"),
        "verdict": verdict(answers),
        "answers": [answer._asdict() for answer in answers],
        "machines": machines,
        "results": results.to_dict("records"),
    }


def show_early(path: Path) -> None:
    """Print the table of what a run has stored so far."""
    from tqdm.auto import tqdm

    from gnn_impls.suite.report.analysis import ranking, selection
    from gnn_impls.suite.report.text.verdict import first_table
    from gnn_impls.suite.store import table

    results = table.load([path])[0]
    parts = [wrapped(ranking.busy_warning(results))]
    for cells in selection.groups(results, *selection.SETUP):
        caption, rows = first_table(selection.showcase(selection.headline(cells)))
        parts += [common.aligned(rows), wrapped(caption, "The run goes on.")]
    with tqdm.external_write_mode():
        print(*filter(None, parts), sep="\n\n", end="\n\n", flush=True)


def failures(results: pd.DataFrame) -> list[str]:
    return [
        f"{cell.status}: {cell.backend} on {cell.graph}, {cell.model} {cell.mode}: {cell.reason}"
        for cell in results[results.status.isin(FAILURES)].itertuples()
    ]


def summary(results: pd.DataFrame, document: dict[str, Any], sources: str = "") -> str:
    """What `run` and `report` print."""
    from gnn_impls.suite.report import words

    parts = [*_answers(document["answers"]), "\n".join(failures(results))]
    parts += [wrapped(words.runs(document["machines"])), f"{sources}Report: {document['report']}"]
    return "\n\n".join(filter(None, parts))


def comparison(results: pd.DataFrame, document: dict[str, Any]) -> str:
    """What `compare` prints, with the answer last, where it stays on the screen.

    It adds the advice to `document`.
    """
    from gnn_impls.suite.report.analysis.ranking import busy_warning
    from gnn_impls.suite.report.text.advice import advice, paragraphs

    document["advice"] = advice(results)
    parts = [wrapped(busy_warning(results)), _cells(results), f"Report: {document['report']}"]
    parts += _answers(document["answers"])
    for heading, sentences, code in paragraphs(document["advice"]):
        parts.append(wrapped(f"{heading}.", *sentences))
        parts.append("\n".join(f"    {line}" for line in code))
    return "\n\n".join(filter(None, parts))


def _answers(answers: list[dict[str, Any]]) -> Iterator[str]:
    for answer in answers:
        if len(answers) > 1:
            yield f"On {answer['setup']}:"
        yield "\n".join(map(_bullet, answer["sentences"]))
        yield common.aligned(answer["rows"])
        yield wrapped(answer["caption"], *answer["notes"])


def wrapped(*sentences: str) -> str:
    return textwrap.fill(" ".join(sentences), _WIDTH, break_on_hyphens=False)


def _bullet(text: str) -> str:
    return textwrap.fill(f"- {text}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _cells(results: pd.DataFrame) -> str:
    from gnn_impls.suite.report import words

    setup = ["model", "mode", *(c for c in ("device", "threads") if results[c].nunique() > 1)]
    rows = [[*setup, "backend", "time", "peak", "layout", "status"]]
    for cell in results.sort_values([*setup, "steady_seconds"], kind="stable").itertuples():
        sizes = [words.size(cell.peak_bytes), words.size(cell.layout_bytes)]
        time = words.time(cell) if cell.status == "ok" else words.MISSING
        keys = [str(getattr(cell, name)) for name in setup]
        rows.append([*keys, cell.backend, time, *sizes, words.remarks(cell, cell.status)])
    return common.aligned(rows)
