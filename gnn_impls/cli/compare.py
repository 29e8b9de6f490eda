"""gnn-bench compare"""

import argparse
import sys
from typing import Any

from gnn_impls.cli import benchmarking, common

HELP = "find the best back end for one graph"
EXAMPLES = """\
examples:
  gnn-bench compare my_graph.csv --undirected
  gnn-bench compare cora --model gat --heads 4 --out-channels 16
  gnn-bench compare wiki-Vote.txt --plugin my_kernel.py"""

MAX_SECONDS = 2
SHAPE = {
    "in_channels": "input features (default: 64)",
    "out_channels": "output features, per head for GAT (default: 64 for GCN, 8 for GAT)",
    "heads": "GAT's heads (default: 8)",
}


def add_shape(parser: argparse.ArgumentParser) -> None:
    for name, text in SHAPE.items():
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=common.positive_int, metavar="N", help=text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", help=benchmarking.GRAPH_HELP)
    add_shape(parser)
    benchmarking.add_selection(parser, MAX_SECONDS)
    benchmarking.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.report.advice import advice, format_advice
    from gnn_impls.suite import graphs
    from gnn_impls.suite.compare import plan_for
    from gnn_impls.suite.run import run_plan

    named = graphs.resolve(args.graph, benchmarking.read_options(args))
    sizes = f"{named.graph.num_nodes:,} nodes, {named.graph.num_edges:,} edges"
    print(f"{named.name}: {sizes} ({named.description})", file=sys.stderr)
    plan = plan_for(
        named,
        benchmarking.selection(args),
        benchmarking.limits(args, MAX_SECONDS),
        args.plugin or (),
        {name: getattr(args, name) for name in SHAPE},
    )
    out = common.output_folder(args)
    path = run_plan(plan, [named], out, overwrite=args.overwrite)
    results, document = benchmarking.publish([path], out)
    document["advice"] = advice(results)
    parts = [_cells(results), f"Report: {document['report']}", format_advice(document["advice"])]
    common.emit(args, document, "\n\n".join(parts))
    return 1 if benchmarking.failures(results) else 0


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
