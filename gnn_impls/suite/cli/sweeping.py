"""The flags with which `run` and `versus` choose their sweeps and graphs."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gnn_impls.suite.cli import benchmarking, common, reading
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS, Sweep, call_seconds, sweeps_named

if TYPE_CHECKING:
    from gnn_impls.suite.plan.graphs import NamedGraph
    from gnn_impls.suite.plan.plan import Plan

MAX_SECONDS = "{:g} in quick, {:g} in full, else {:g}".format(
    *map(call_seconds, ("quick", "full", ""))
)


def add_sweeps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=PRESETS, help="what to sweep (default: quick)")
    common.add_choice(parser, "--sweep", f"only these sweeps: {', '.join(SWEEPS)}")
    parser.add_argument(
        "--graph",
        action="extend",
        nargs="+",
        help=f"in place of a preset: {reading.GRAPH_HELP}",
    )


def planned(args: argparse.Namespace) -> tuple[Plan, list[NamedGraph]]:
    """The plan, and the graphs of --graph."""
    from gnn_impls.suite.compare import announced
    from gnn_impls.suite.contenders.plugins import load_plugins
    from gnn_impls.suite.plan.plan import Plan
    from gnn_impls.suite.plan.selection import check_names, select

    load_plugins(args.plugin)
    check_names("sweep", args.sweep, SWEEPS)
    selection = benchmarking.selection(args)
    options = reading.read_options(args)
    given = [announced(text, options) for text in dict.fromkeys(args.graph or ())]
    names = tuple(named.name for named in given)
    if len(set(names)) < len(names):
        raise ValueError("two of the graphs have the same name: rename one of the files")
    if args.preset and (given or args.sweep):
        print(f"--graph and --sweep take the place of --preset {args.preset}", file=sys.stderr)
    preset = "custom" if given or args.sweep else args.preset or "quick"
    sweeps = sweeps_named(args.sweep or PRESETS.get(preset, ()))
    cells = select([*sweeps, Sweep("custom", names)], selection)
    plugins = tuple(str(Path(path).resolve()) for path in args.plugin or ())
    return Plan(cells, benchmarking.limits(args, call_seconds(preset)), preset, plugins), given
