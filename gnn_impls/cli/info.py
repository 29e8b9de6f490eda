"""gnn-bench info"""

import argparse
from typing import Any

from gnn_impls.cli import common, compare, reading

HELP = "show how a graph was read, and the memory that each back end would need"
EXAMPLES = """\
examples:
  gnn-bench info my_graph.csv
  gnn-bench info votes.tsv --source voter --target candidate --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", help=reading.GRAPH_HELP)
    compare.add_shape(parser)
    common.add_json(parser)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.data.summary import summarise
    from gnn_impls.report import words
    from gnn_impls.suite.plan import graphs
    from gnn_impls.suite.plan.predict import memory_needs

    named = graphs.resolve(args.graph, reading.read_options(args))
    facts = {"graph": named.name, "read_as": named.description, **summarise(named.graph)}
    needs = memory_needs(named.graph, {name: getattr(args, name) for name in compare.SHAPE})
    rows = [["predicted memory", *next(iter(needs.values()))]]
    rows += [[name, *map(words.size, sizes.values())] for name, sizes in needs.items()]
    lines = [[name.replace("_", " "), _text(value)] for name, value in facts.items()]
    notes = [named.no_gcn] if named.no_gcn else []
    text = "\n\n".join([common.aligned(lines), common.aligned(rows), *notes])
    common.emit(args, {**facts, "predicted_bytes": needs, "notes": notes}, text)
    return 0


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(each)}" for name, each in value.items())
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
