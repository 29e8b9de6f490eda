"""Flags and output that the commands share."""

import argparse
import json
import math
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from gnn_impls.suite.catalog import DEFAULT_MODELS, MODELS

RUNS = Path("results") / "runs"


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"where files go (default: a new folder in {RUNS})"
    )


def add_plugin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", action="append", metavar="FILE", help="a Python file that defines a back end"
    )


def add_layer(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--layer",
        action="append",
        metavar="FILE:NAME",
        help="your own layer: a module in that file, a class, or a call such as MyGCN(16, 8, adj)",
    )
    parser.add_argument(
        "--graph-as",
        choices=["dense", "coo", "edge_index"],
        help="the form of graph that --layer takes (default: found by trying)",
    )


def add_choice(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    """A flag that takes several names: repeated, or with commas or spaces between them."""
    parser.add_argument(flag, action=_Names, nargs="+", metavar="NAME", help=help)


def add_model(parser: argparse.ArgumentParser) -> None:
    add_choice(parser, "--model", f"{', '.join(MODELS)} (default: {' and '.join(DEFAULT_MODELS)})")


def add_device(parser: argparse.ArgumentParser) -> None:
    add_choice(parser, "--device", "cpu, cuda or mps (default: cpu, and cuda if present)")


class _Names(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        names = [name.strip() for value in values for name in value.split(",") if name.strip()]
        if not names:
            raise argparse.ArgumentError(self, "expected at least one name")
        earlier = getattr(namespace, self.dest) or []
        setattr(namespace, self.dest, list(dict.fromkeys([*earlier, *names])))


def output_folder(args: argparse.Namespace) -> Path:
    if args.out is None:
        RUNS.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=RUNS)
        Path(folder).chmod(RUNS.stat().st_mode)
        return RUNS / Path(folder).name
    args.out.mkdir(parents=True, exist_ok=True)
    return args.out


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise ValueError(f"{path} exists already: remove it, or choose another --out")


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, got {text!r}")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, got {text!r}")
    return float(text)


def emit(args: argparse.Namespace, document: Any, text: str) -> None:
    print(json.dumps(_plain(document), indent=2) if args.json else text)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
