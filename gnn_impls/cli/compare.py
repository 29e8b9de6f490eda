"""gnn-bench compare"""

import argparse
import sys

from gnn_impls.cli import benchmarking, common, output, reading
from gnn_impls.suite.cells import shapes_with

HELP = "find the best back end for one graph"
EXAMPLES = """\
examples:
  gnn-bench compare my_graph.csv --undirected
  gnn-bench compare cora --model gat --heads 4 --out-channels 16
  gnn-bench compare wiki-Vote.txt --plugin my_kernel.py"""

MAX_SECONDS = 2
SHAPE = {
    "in_channels": "input features (default: 64)",
    "out_channels": "output features (default: 64, or 8 per head in a layer with attention)",
    "heads": "attention heads (default: 8)",
}


def add_shape(parser: argparse.ArgumentParser) -> None:
    for name, text in SHAPE.items():
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=common.positive_int, metavar="N", help=text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", help=reading.GRAPH_HELP)
    add_shape(parser)
    benchmarking.add_selection(parser, MAX_SECONDS)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    shapes = shapes_with({name: getattr(args, name) for name in SHAPE}, args.model)
    selection = benchmarking.selection(args)

    from gnn_impls.suite.compare import plan_for
    from gnn_impls.suite.plan import graphs
    from gnn_impls.suite.runner.run import run_plan

    named = graphs.resolve(args.graph, reading.read_options(args))
    sizes = f"{named.graph.num_nodes:,} nodes, {named.graph.num_edges:,} edges"
    print(f"{named.name}: {sizes} ({named.description})", file=sys.stderr)
    limits = benchmarking.limits(args, MAX_SECONDS)
    plan = plan_for(named, shapes, selection, limits, args.plugin or ())
    out = common.output_folder(args)
    path = run_plan(plan, [named], out, overwrite=args.overwrite)
    results, document = output.publish([path], out)
    common.emit(args, document, output.comparison(results, document))
    return 1 if output.failures(results) else 0
