"""The flags that `run`, `compare` and `versus` share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from gnn_impls.suite.cells import Limits
from gnn_impls.suite.cli import common

if TYPE_CHECKING:
    from gnn_impls.suite.plan.selection import Selection


def add_selection(parser: argparse.ArgumentParser, max_seconds: int | str) -> None:
    add_filters(parser, max_seconds)
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    common.add_out(parser)


def add_filters(parser: argparse.ArgumentParser, max_seconds: int | str) -> None:
    common.add_choice(parser, "--backend", "only these methods (default: all)")
    common.add_model(parser)
    common.add_choice(parser, "--mode", "inference or training (default: both)")
    common.add_device(parser)
    parser.add_argument(
        "--threads",
        type=common.positive_int,
        nargs="+",
        action="extend",
        metavar="N",
        help="CPU threads (default: one for each usable core)",
    )
    parser.add_argument("--dtype", help="float32 (default), float64, float16 or bfloat16")
    parser.add_argument(
        "--max-seconds",
        type=common.positive_float,
        metavar="S",
        help=f"skip a method whose one call takes longer (default: {max_seconds})",
    )
    parser.add_argument(
        "--timeout",
        type=common.positive_float,
        metavar="S",
        help="end a method that hangs after this long (default: 60 plus 8 times --max-seconds)",
    )
    parser.add_argument("--tf32", action="store_true", help="let CUDA use TF32 in matrix products")
    common.add_plugin(parser)
    common.add_json(parser)


def selection(args: argparse.Namespace) -> Selection:
    from gnn_impls.suite.plan.selection import Selection

    dtype = args.dtype or "float32"
    return Selection(args.backend, args.model, args.mode, args.device, args.threads, dtype)


def limits(args: argparse.Namespace, max_seconds: float) -> Limits:
    return Limits(float(args.max_seconds or max_seconds), args.timeout, args.tf32)
