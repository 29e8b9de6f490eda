"""The flags with which `run` and `versus` choose their sweeps and graphs."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gnn_impls.suite.catalog import DEFAULT_MODELS
from gnn_impls.suite.cells import checked_count
from gnn_impls.suite.cli import benchmarking, common, reading
from gnn_impls.suite.plan import axes, grid
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS, Sweep, limits_of, sweeps_named

if TYPE_CHECKING:
    from gnn_impls.suite.plan.graphs import NamedGraph
    from gnn_impls.suite.plan.plan import Plan

MAX_SECONDS = "{:g} in quick and on your own random graphs, {:g} in full, else {:g}".format(
    *(limits_of(preset).call_seconds for preset in ("quick", "full", ""))
)


def _fraction(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be a fraction, such as 0.01 for 1%, got {text!r}")
    return float(text)


# The flags of one's own sweep, with the type of their values.
_OWN = {
    "nodes": (common.positive_int, f"of a random graph (default: {axes.FIRST_NODES})"),
    "degree": (common.positive_float, f"its edges for each node (default: {grid.MEAN_DEGREE})"),
    "density": (_fraction, "in place of --degree: the fraction of all possible edges"),
    "width": (common.positive_int, "the channels that a layer takes and gives (default: 64)"),
    "heads": (common.positive_int, "attention heads, which share the width (default: 8)"),
}


def add_sweeps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=PRESETS, help="what to sweep (default: quick)")
    common.add_choice(parser, "--sweep", f"only these sweeps: {', '.join(SWEEPS)}")
    parser.add_argument(
        "--graph",
        action="extend",
        nargs="+",
        help=f"in place of a preset: {reading.GRAPH_HELP}",
    )
    own = parser.add_argument_group("your own sweep", "Each list of several values is an axis.")
    for name, (kind, text) in _OWN.items():
        own.add_argument(f"--{name}", type=kind, nargs="+", action="extend", metavar="N", help=text)


def planned(args: argparse.Namespace) -> tuple[Plan, list[NamedGraph]]:
    """The plan, and the graphs of --graph."""
    own = _own_sweep(args)  # first, since its errors need not wait for torch

    from gnn_impls.data.generators import MAX_EDGES, MAX_NODES
    from gnn_impls.suite.compare import announced
    from gnn_impls.suite.contenders.plugins import load_plugins
    from gnn_impls.suite.plan.plan import Plan
    from gnn_impls.suite.plan.selection import check_names, select

    for nodes, edges in map(axes.size_of, own.graphs):
        checked_count("--nodes", nodes, MAX_NODES)
        checked_count("the number of edges", edges, MAX_EDGES)
    load_plugins(args.plugin)
    check_names("sweep", args.sweep, SWEEPS)
    selection = benchmarking.selection(args)
    options = reading.read_options(args)
    given = [announced(text, options) for text in dict.fromkeys(args.graph or ())]
    names = tuple(named.name for named in given)
    if len(set(names)) < len(names):
        raise ValueError("two of the graphs have the same name: rename one of the files")
    preset = "custom" if given or own.graphs or args.sweep else args.preset or "quick"
    if args.preset and preset == "custom":
        print(
            f"the given graphs and sweeps take the place of --preset {args.preset}", file=sys.stderr
        )
    sweeps = sweeps_named(args.sweep or PRESETS.get(preset, ()))
    cells = select([*sweeps, replace(own, graphs=names or own.graphs)], selection)
    usual = limits_of("quick" if own.graphs else preset)
    limits = replace(benchmarking.limits(args, usual.call_seconds), turn_seconds=usual.turn_seconds)
    plugins = tuple(str(Path(path).resolve()) for path in args.plugin or ())
    # The first table has the tutorials' layers, however slow or busy the machine is.
    first = [cell for cell in cells if cell.graph == cells[0].graph and cell.group == "tutorial"]
    always_timed = first if preset in ("quick", "full") and not args.max_seconds else []
    return Plan(cells, limits, preset, plugins, frozenset(always_timed)), given


def _own_sweep(args: argparse.Namespace) -> Sweep:
    """It has no graphs unless one of its flags is given, and gets those of --graph later."""
    lists = {name: sorted(set(getattr(args, name) or ())) for name in (*_OWN, "threads")}
    nodes, degree, density, width, heads, _ = lists.values()
    if degree and density:
        raise ValueError("--degree and --density both set the number of edges: give only one")
    if args.graph and (nodes or degree or density):
        raise ValueError("--nodes, --degree and --density make random graphs: leave out --graph")
    if args.sweep and (flags := [name for name in _OWN if lists[name]]):
        raise ValueError(f"--{flags[0]} makes your own sweep, and cannot change one of --sweep")
    varied = [name.replace("nodes", "size") for name, values in lists.items() if len(values) > 1]
    own = Sweep(" ".join(["custom", *varied]), ())
    if width or heads:
        own = replace(own, shapes=grid.layers(args.model or DEFAULT_MODELS, width, heads))
    if args.graph or not any(lists[name] for name in _OWN):
        return own
    nodes, degree = nodes or [axes.FIRST_NODES], degree or [grid.MEAN_DEGREE]
    return replace(own, graphs=grid.random_graphs(nodes, degree, density))
