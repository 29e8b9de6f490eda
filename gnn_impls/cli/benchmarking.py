"""What `run`, `compare`, `report` and `info` share: their flags, and how results are printed."""

from __future__ import annotations

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnn_impls.cli import common

if TYPE_CHECKING:
    import pandas as pd

    from gnn_impls.data.files import ReadOptions
    from gnn_impls.suite.cells import Limits
    from gnn_impls.suite.selection import Selection

GRAPH_HELP = "a graph file, a named data set such as cora, or a name such as uniform-n1000-e8000"


def add_selection(parser: argparse.ArgumentParser, max_seconds: int) -> None:
    common.add_choice(parser, "--backend", "only these back ends or peers (default: all)")
    common.add_choice(parser, "--model", "gcn or gat (default: both)")
    common.add_choice(parser, "--mode", "inference or training (default: both)")
    common.add_choice(parser, "--device", "cpu, cuda or mps (default: all that are present)")
    parser.add_argument(
        "--threads",
        type=common.positive_int,
        nargs="+",
        action="extend",
        metavar="N",
        help="CPU threads (default: torch's choice)",
    )
    parser.add_argument("--dtype", help="float32 (default), float64, float16 or bfloat16")
    parser.add_argument(
        "--max-seconds",
        type=common.positive_float,
        metavar="S",
        help=f"skip a cell whose one call takes longer (default: {max_seconds})",
    )
    parser.add_argument(
        "--timeout",
        type=common.positive_float,
        metavar="S",
        help="end a cell that hangs after this long (default: 60 plus 8 times --max-seconds)",
    )
    parser.add_argument("--tf32", action="store_true", help="let CUDA use TF32 in matrix products")
    common.add_plugin(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    common.add_out(parser)
    common.add_json(parser)


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a graph file")
    group.add_argument("--undirected", action="store_true", help="add the reverse of each edge")
    group.add_argument("--ignore-weights", action="store_true", help="read the edges alone")
    for end in ("source", "target", "weight"):
        group.add_argument(f"--{end}", metavar="COLUMN", help=f"the {end}'s name, or number from 1")
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names columns",
    )
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' in weights"
    )


def read_options(args: argparse.Namespace) -> ReadOptions:
    from gnn_impls.data.files import ReadOptions

    return ReadOptions(**{each.name: getattr(args, each.name) for each in fields(ReadOptions)})


def selection(args: argparse.Namespace) -> Selection:
    from gnn_impls.suite.selection import Selection

    dtype = args.dtype or "float32"
    return Selection(args.backend, args.model, args.mode, args.device, args.threads, dtype)


def limits(args: argparse.Namespace, max_seconds: int) -> Limits:
    from gnn_impls.suite.cells import Limits

    return Limits(float(args.max_seconds or max_seconds), args.timeout, args.tf32)


def publish(paths: list[Path], out: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Write the report of stored runs. Returns their table, and the document for --json."""
    from gnn_impls.report import table, verdict, write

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
