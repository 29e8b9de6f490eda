"""How the commands print results."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnn_impls.cli import common

if TYPE_CHECKING:
    import pandas as pd


def publish(paths: list[Path], out: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Write the report of stored runs. Returns their table, and the document for --json."""
    from gnn_impls.report import write
    from gnn_impls.report.text import verdict
    from gnn_impls.store import table

    results, machines = table.load(paths)
    return results, {
        "report": str(write.write_report(results, machines, out)),
        "verdict": verdict.verdict(results),
        "machines": machines,
        "results": results.to_dict("records"),
    }


def failures(results: pd.DataFrame) -> list[str]:
    failed = results[results.status.isin(["mismatch", "failed", "timeout"])]
    return [
        f"{cell.status}: {cell.backend} on {cell.graph}, {cell.model} {cell.mode}: {cell.reason}"
        for cell in failed.itertuples()
    ]


def summary(results: pd.DataFrame, document: dict[str, Any]) -> str:
    parts = [document["verdict"], failures(results), [f"Report: {document['report']}"]]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def comparison(results: pd.DataFrame, document: dict[str, Any]) -> str:
    """What `compare` prints. It adds the advice to `document`."""
    from gnn_impls.report.text.advice import advice, format_advice

    document["advice"] = advice(results)
    parts = [_cells(results), f"Report: {document['report']}", format_advice(document["advice"])]
    return "\n\n".join(parts)


def _cells(results: Any) -> str:
    from gnn_impls.report import words

    setup = ["model", "mode", *(c for c in ("device", "threads") if results[c].nunique() > 1)]
    rows = [[*setup, "backend", "time", "peak", "layout", "status"]]
    for cell in results.sort_values([*setup, "seconds"], kind="stable").itertuples():
        sizes = [words.size(cell.peak_bytes), words.size(cell.layout_bytes)]
        status = (
            f"{cell.status}: {cell.reason}" if cell.reason else "ok, noisy" if cell.noisy else "ok"
        )
        where = [str(getattr(cell, name)) for name in setup]
        rows.append([*where, cell.backend, words.duration(cell.seconds), *sizes, status])
    return common.aligned(rows)
