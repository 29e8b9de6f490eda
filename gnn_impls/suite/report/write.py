"""Puts the report's files into a folder."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_impls.suite.report.analysis.ranking import without_drift
from gnn_impls.suite.report.figures.charts import CHARTS, figures
from gnn_impls.suite.report.text.pages import pages
from gnn_impls.suite.store.records import replace_file

_FIGURE_LINK = re.compile(
    rf"\]\(figures/((?:{'|'.join(chart.name for chart in CHARTS)})[-\w]*\.\w+)\)".encode()
)


def write_report(
    table: pd.DataFrame, machines: list[dict[str, Any]], out: Path, formats: Iterable[str] = ()
) -> Path:
    """Writes the CSV, the pages and figures/, and gives the path of report.html."""
    folder = out / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(out / "results.csv", _utf8(_csv(table)))
    table = without_drift(table)
    charts = figures(table, machines, formats)
    texts = {out / name: _utf8(text) for name, text in pages(table, machines, charts).items()}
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
    return out / "report.html"


def _utf8(text: str) -> bytes:
    """A name from the file system may not be UTF-8, and must not cost a finished run its report."""
    return text.encode(errors="replace")


def _csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text such as =cmd(), so it gets a leading apostrophe."""
    return table.replace(r"^(?=\s*[=+\-@])", "'", regex=True).to_csv(index=False)
