"""Writes the report: the CSV, Markdown, one self-contained HTML page, LaTeX and the figures."""

import base64
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.figures.charts import CHARTS, Chart, figures
from gnn_impls.suite.report.methods import label
from gnn_impls.suite.report.text.advice import advice, paragraphs
from gnn_impls.suite.report.text.summaries import summaries, without_constants
from gnn_impls.suite.report.text.verdict import Answer, answers
from gnn_impls.suite.store.records import replace_file
from gnn_impls.suite.store.schema import ENOUGH_ROUNDS

# The HTML page's table of every benchmark. A number has its column and its text.
_NAMES = ["machine", "device", "task", "graph", "layer", "mode", "dtype", "backend", "status"]
_NUMBERS: dict[str, tuple[str, Callable[[float], str]]] = {
    "time": ("steady_seconds", words.duration),
    "rounds": ("samples", words.count),
    "ratio": ("ratio", words.ratio),
    "95% from": ("ratio_low", words.ratio),
    "to": ("ratio_high", words.ratio),
    "peak": ("peak_bytes", words.size),
    "layout": ("layout_bytes", words.size),
    "prepare": ("prepare_seconds", words.duration),
    "nodes": ("nodes", words.count),
    "edges": ("edges", words.count),
    "density": ("density", words.percent),
    "threads": ("threads", words.count),
    "error": ("error", words.error),
}
_FILTERS = ["device", "task", "layer", "mode", "backend", "status"]
# An underscore inside a word, as in fused_cpu, is already plain text.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # which the end of a row would take as its option
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "µ": r"$\mu$", "→": r"$\to$", "–": "--"}
    | {words.FEW: r"$^\dagger$"}
)
_BEYOND_LATEX = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ý]")
_FIGURE_LINK = re.compile(
    rf"\]\(figures/((?:{'|'.join(chart.name for chart in CHARTS)})[-\w]*\.\w+)\)".encode()
)


class _Verbatim(str):
    """Markdown that must not be escaped."""


def write_report(
    table: pd.DataFrame, machines: list[dict[str, Any]], out: Path, formats: Iterable[str] = ()
) -> list[Answer]:
    """Writes the CSV, the pages and figures/, and gives the answers that the pages open with."""
    folder = out / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(out / "results.csv", _utf8(_csv(table)))
    found, charts = answers(table), figures(table, machines, formats)
    texts = {
        out / name: _utf8(text) for name, text in _pages(table, machines, found, charts).items()
    }
    images = {
        folder / f"{chart.name}.{format}": data
        for chart, files in charts.items()
        for format, data in files.items()
    }
    summary = out / "report.md"
    earlier = _FIGURE_LINK.findall(summary.read_bytes()) if summary.exists() else []
    for path, data in (images | texts).items():
        replace_file(path, data)
    for stale in {folder / name.decode() for name in earlier} - set(images):
        stale.unlink(missing_ok=True)
    return found


def _utf8(text: str) -> bytes:
    """A name from the file system may not be UTF-8, and must not cost a finished run its report."""
    return text.encode(errors="replace")


def _csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text such as =cmd(), so it gets a leading apostrophe."""
    return table.replace(r"^(?=\s*[=+\-@])", "'", regex=True).to_csv(index=False)


def _pages(
    table: pd.DataFrame,
    machines: list[dict[str, Any]],
    found: list[Answer],
    charts: dict[Chart, dict[str, bytes]],
) -> dict[str, str]:
    """The text of each file, by its name."""
    content = {
        "runs": words.runs(machines),
        "answers": found,
        "advice": paragraphs(advice(table)) if table.graph.nunique() == 1 else [],
        "unpaired": (table.ratio.notna() & table.ratio_low.isna()).any(),
        "charts": charts,
        "summaries": list(summaries(table, machines)),
        "few": words.FEW_NOTE * bool((table.samples < ENOUGH_ROUNDS).any()),
        "machines": _machines(table, machines),
    }
    html = jinja2.Environment(
        loader=jinja2.PackageLoader("gnn_impls.suite.report"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    html.filters["code_block"] = _code_block
    html.filters["base64"] = lambda data: base64.b64encode(data).decode()
    html.filters["label"] = label
    markdown = html.overlay(finalize=_markdown_text)
    latex = html.overlay(finalize=_latex_text)
    return {
        "report.md": markdown.get_template("report.md").render(content),
        "report.html": html.get_template("report.html").render(content, **_all_cells(table)),
        "table.tex": latex.get_template("table.tex").render(content),
    }


def _code_block(lines: list[str]) -> _Verbatim:
    """Indented, since a name could hold a fence. Markdown reads no syntax inside it."""
    return _Verbatim("\n".join(f"    {line}" for line in lines))


def _latex_text(value: object) -> str:
    """A letter that pdflatex's default font may lack is written as its code point."""
    text = " ".join(str(value).split()).translate(_LATEX)
    return _BEYOND_LATEX.sub(lambda letter: f"(U+{ord(letter[0]):04X})", text)


def _markdown_text(value: object) -> str:
    if isinstance(value, _Verbatim):
        return value
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(str(value).split())).translate(_ENTITIES)


def _all_cells(table: pd.DataFrame) -> dict[str, Any]:
    """Each cell's texts, the numbers to sort them by, and the values to filter by."""
    rows = list(table.itertuples())
    numbers = pd.DataFrame({heading: table[column] for heading, (column, _) in _NUMBERS.items()})
    texts = table.assign(layer=[*map(words.layer, rows)])[_NAMES].assign(
        **{heading: numbers[heading].map(text) for heading, (_, text) in _NUMBERS.items()},
        checked=table.checked,
        reason=[words.remarks(cell, cell.chosen and f"chose {cell.chosen}") for cell in rows],
    )
    texts["time"] += (table.samples < ENOUGH_ROUNDS).map(words.mark)
    texts = without_constants(texts, ["machine", "device", "task", "dtype", "threads"])
    return {
        "headings": list(texts),
        "cells": zip(texts.to_dict("records"), numbers.to_dict("records"), strict=True),
        "filters": {name: sorted(set(texts[name])) for name in _FILTERS if name in texts},
    }


def _machines(table: pd.DataFrame, machines: list[dict[str, Any]]) -> dict[str, dict[str, str]]:
    """The facts of each machine. Where its runs differ, a fact lists every value."""
    facts: dict[str, dict[str, list[str]]] = {}
    for run in machines:
        cells = table[table.machine == run["machine"]]
        bandwidth = run["gpu_bandwidth"]
        for name, value in {
            "CPU": f"{run['cpu']}, {words.counted(run['cores'], 'core')}",
            "Memory": words.size(run["ram_bytes"]),
            "Usable": "usable_cores" in run
            and f"{words.counted(run['usable_cores'], 'core')}, {words.size(run['usable_bytes'])}",
            "GPU": run["gpu"] and f"{run['gpu']}, TF32 {'on' if run['tf32'] else 'off'}",
            "GPU bandwidth": bandwidth and f"{words.number(bandwidth / 1e9)} GB/s",
            "Threads": ", ".join(map(words.count, sorted(set(cells.threads.dropna())))),
            "Precision": ", ".join(sorted(set(cells["dtype"]))),
            "System": f"{run['os']}, Python {run['python']}",
            "Versions": ", ".join(f"{name} {number}" for name, number in run["versions"].items()),
            "Commit": run["commit"],
            "Preset": run["preset"],
            "Started": run["started"],
        }.items():
            if value:
                facts.setdefault(run["machine"], {}).setdefault(name, []).append(value)
    return {
        machine: {name: "; ".join(dict.fromkeys(values)) for name, values in known.items()}
        for machine, known in facts.items()
    }
