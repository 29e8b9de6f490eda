"""gnn-bench compare"""

import argparse

from gnn_impls.suite.cells import shapes_with
from gnn_impls.suite.cli import benchmarking, common, output, reading
from gnn_impls.suite.runner.host import Host

HELP = "find the best back end for one graph"
EXAMPLES = """\
examples:
  gnn-bench compare my_graph.csv --undirected
  gnn-bench compare cora --model gat --heads 4 --out-channels 16
  gnn-bench compare cora --layer 'my_gat.py:MyGAT(16, 8)'
  gnn-bench compare wiki-Vote.txt --plugin my_kernel.py"""

MAX_SECONDS = 2
WIDTH = 64  # of a layer that is given as a bare class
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
    common.add_layer(parser)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    counts = {name: getattr(args, name) for name in SHAPE}
    shapes_with(counts, args.model)  # refuses bad widths at once
    with Host() as host:  # which imports torch while we do
        selection = benchmarking.selection(args)

        from gnn_impls.suite import compare
        from gnn_impls.suite.contenders.plugins import load_layers
        from gnn_impls.suite.own_layer import check

        widths = args.in_channels or WIDTH, args.out_channels or WIDTH
        layers = load_layers(args.layer or [], widths)
        named = compare.announced(args.graph, reading.read_options(args))
        checked = {name: check(each, graph_as=args.graph_as) for name, each in layers.items()}
        subject = compare.ComparedGraph.of(named, checked)
        limits = benchmarking.limits(args, MAX_SECONDS)
        plan = compare.plan_for(subject, counts, selection, limits, args.plugin or ())
        out = common.output_folder(args)
        path = compare.stored_run(plan, subject, out, args.overwrite, host)
    results, document = output.publish([path], out)
    common.emit(args, document, output.comparison(results, document))
    return 1 if output.failures(results) else 0
