"""The flags for reading a graph file."""

import argparse
from dataclasses import fields

from gnn_impls.data.options import FORMATS, ReadOptions

GRAPH_HELP = "a graph file, a named data set such as cora, or a name such as uniform-n1000-e8000"


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a graph file")
    group.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        metavar="NAME",
        help=f"{', '.join(FORMATS)} (default: told from the file)",
    )
    group.add_argument("--undirected", action="store_true", help="add the reverse of each edge")
    group.add_argument(
        "--bipartite",
        action=argparse.BooleanOptionalAction,
        help="whether sources and targets number different things, such as users and items",
    )
    group.add_argument("--part", metavar="NAME", help="the sheet, array or MATLAB variable to read")
    group.add_argument("--ignore-weights", action="store_true", help="read the edges alone")
    for end in ("source", "target", "weight"):
        about = f"the {end}s' column, by name or by number from 1, or their saved array"
        group.add_argument(f"--{end}", metavar="NAME", help=about)
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names columns",
    )
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' in weights"
    )


def read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(**{each.name: getattr(args, each.name) for each in fields(ReadOptions)})
