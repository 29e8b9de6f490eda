"""Puts the report's files into a folder."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_impls.report.figures.charts import figures
from gnn_impls.report.text.pages import pages
from gnn_impls.store.records import replace_file

_FIGURE_LINK = re.compile(rb"\]\(figures/(\w+-(?:cpu|cuda|mps)(?:-\d+)?\.png)\)")


def write_report(table: pd.DataFrame, machines: list[dict[str, Any]], out: Path) -> Path:
    """Writes results.csv, report.md, report.html and figures/, and gives the page's path."""
    folder = out / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(out / "results.csv", _utf8(_csv(table)))
    charts = figures(table, machines)
    markdown, html = pages(table, machines, charts)
    images = {folder / image.file_name: image.png for drawn in charts.values() for image in drawn}
    page, summary = out / "report.html", out / "report.md"
    earlier = _FIGURE_LINK.findall(summary.read_bytes()) if summary.exists() else []
    for path, data in {**images, summary: _utf8(markdown), page: _utf8(html)}.items():
        replace_file(path, data)
    for stale in {folder / name.decode() for name in earlier} - set(images):
        stale.unlink(missing_ok=True)
    return page


def _utf8(text: str) -> bytes:
    """A name from the file system may not be UTF-8, and must not cost a finished run its report."""
    return text.encode(errors="replace")


def _csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text such as =cmd(), so it gets a leading apostrophe."""
    return table.replace(r"^(?=\s*[=+\-@])", "'", regex=True).to_csv(index=False)
