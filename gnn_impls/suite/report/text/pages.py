"""The report as Markdown and as one self-contained HTML page, and its main table as LaTeX."""

import base64
import re
from collections.abc import Callable
from typing import Any

import jinja2
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.figures.charts import Chart
from gnn_impls.suite.report.methods import label
from gnn_impls.suite.report.text.advice import advice, paragraphs
from gnn_impls.suite.report.text.summaries import summaries
from gnn_impls.suite.report.text.verdict import answers

# Heading -> the column, and for a number its text.
_CELL_COLUMNS: dict[str, tuple[str, Callable[[float], str] | None]] = {
    "machine": ("machine", None),
    "device": ("device", None),
    "task": ("task", None),
    "graph": ("graph", None),
    "layer": ("layer", None),
    "mode": ("mode", None),
    "backend": ("backend", None),
    "status": ("status", None),
    "time": ("seconds", words.duration),
    "ratio": ("ratio", words.ratio),
    "95% from": ("ratio_low", words.ratio),
    "to": ("ratio_high", words.ratio),
    "peak": ("peak_bytes", words.size),
    "reason": ("reason", None),
    "layout": ("layout_bytes", words.size),
    "prepare": ("prepare_seconds", words.duration),
    "nodes": ("nodes", words.count),
    "edges": ("edges", words.count),
    "density": ("density", words.percent),
    "dtype": ("dtype", None),
    "threads": ("threads", words.count),
    "checked": ("checked", None),
    "error": ("error", words.error),
}
_SAID_ONCE_IF_CONSTANT = ["machine", "device", "task", "dtype", "threads"]
# An underscore inside a word, as in fused_cpu, is already plain text.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # which the end of a row would take as its option
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "µ": r"$\mu$", "→": r"$\to$", "–": "--"}
)


class _Verbatim(str):
    """Markdown that must not be escaped."""


def pages(
    table: pd.DataFrame, machines: list[dict[str, Any]], charts: dict[Chart, dict[str, bytes]]
) -> dict[str, str]:
    """The text of each file, by its name."""
    content = {
        "runs": list(map(words.run, machines)),
        "answers": answers(table),
        "advice": paragraphs(advice(table)) if table.graph.nunique() == 1 else [],
        "unpaired": (table.ratio.notna() & table.ratio_low.isna()).any(),
        "charts": charts,
        "summaries": summaries(table, machines),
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
    latex = html.overlay(finalize=lambda value: " ".join(str(value).split()).translate(_LATEX))
    return {
        "report.md": markdown.get_template("report.md").render(content),
        "report.html": html.get_template("report.html").render(content, **_all_cells(table)),
        "table.tex": latex.get_template("table.tex").render(content),
    }


def _code_block(lines: list[str]) -> _Verbatim:
    """Indented, since a name could hold a fence. Markdown reads no syntax inside it."""
    return _Verbatim("\n".join(f"    {line}" for line in lines))


def _markdown_text(value: object) -> str:
    if isinstance(value, _Verbatim):
        return value
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(str(value).split())).translate(_ENTITIES)


def _all_cells(table: pd.DataFrame) -> dict[str, Any]:
    """Each cell's fields as (text, number to sort by), and the values to filter by."""
    notes = (
        [cell.reason, cell.chosen and f"chose {cell.chosen}", *words.flaws(cell)]
        for cell in table.itertuples()
    )
    cells = table.assign(
        layer=[words.layer(cell) for cell in table.itertuples()],
        reason=["; ".join(filter(None, parts)) for parts in notes],
    )
    shown = {
        heading: column
        for heading, column in _CELL_COLUMNS.items()
        if heading not in _SAID_ONCE_IF_CONSTANT or cells[heading].nunique() > 1
    }
    fields = [
        [
            (text(value), "" if pd.isna(value) else value) if text else (value, None)
            for value in cells[column]
        ]
        for column, text in shown.values()
    ]
    filters = ("device", "task", "layer", "mode", "backend", "status")
    return {
        "headings": list(shown),
        "cells": list(zip(cells.status, zip(*fields, strict=True), strict=True)),
        "filters": {name: sorted(set(cells[name])) for name in filters if name in shown},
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
