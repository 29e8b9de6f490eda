"""Puts the report's files into a folder."""

from pathlib import Path
from typing import Any

import pandas as pd

from gnn_impls.report.figures.charts import CHARTS, figures
from gnn_impls.report.text.pages import pages
from gnn_impls.store.records import replace_file


def write_report(table: pd.DataFrame, machines: list[dict[str, Any]], out: Path) -> Path:
    """Writes results.csv, report.md, report.html and figures/, and gives the page's path."""
    folder = out / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(out / "results.csv", _csv(table).encode())
    charts = figures(table, machines)
    markdown, html = pages(table, machines, charts)
    images = {folder / image.file_name: image.png for drawn in charts.values() for image in drawn}
    page = out / "report.html"
    for path, data in {**images, out / "report.md": markdown.encode(), page: html.encode()}.items():
        replace_file(path, data)
    for chart in CHARTS:
        for device in ("cpu", "cuda", "mps"):
            for stale in set(folder.glob(f"{chart.name}-{device}*.png")) - set(images):
                stale.unlink()
    return page


def _csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text such as =cmd(), so it gets a leading apostrophe."""
    return table.replace(r"^(?=\s*[=+\-@])", "'", regex=True).to_csv(index=False)
