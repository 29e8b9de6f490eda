"""gnn-bench info"""

import argparse
from dataclasses import asdict
from typing import Any

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Shape, shapes_with
from gnn_impls.suite.cli import common, compare, reading

HELP = "show how a graph was read, and the memory that each back end would need"
EXAMPLES = """\
examples:
  gnn-bench info my_graph.csv
  gnn-bench info edge_index.pt --model gat --heads 4 --out-channels 64
  gnn-bench info ratings.csv --source user --target film --bipartite --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", help=reading.GRAPH_HELP)
    common.add_model(parser)
    compare.add_shape(parser)
    common.add_json(parser)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    counts = {name: getattr(args, name) for name in compare.SHAPE}
    shapes = shapes_with(counts, args.model)

    from gnn_impls.data.summary import summarise
    from gnn_impls.memory import available_bytes
    from gnn_impls.suite.plan import graphs
    from gnn_impls.suite.plan.predict import memory_needs

    named = graphs.resolve(args.graph, reading.read_options(args))
    facts = {"graph": named.name, "read_as": named.description, **summarise(named.graph)}
    needs, free = memory_needs(named.graph, counts, args.model), available_bytes()
    is_weighted = any(MODELS[shape.model].weighted for shape in shapes)
    notes = [named.no_gcn] if named.no_gcn and is_weighted else []
    document = facts | {
        "layers": [asdict(shape) for shape in shapes],
        "predicted_bytes": needs,
        "free_bytes": free,
        "fits": {name: {use: size <= free for use, size in needs[name].items()} for name in needs},
        "notes": notes,
    }
    lines = [[name.replace("_", " "), _text(value)] for name, value in facts.items()]
    parts = [common.aligned(lines), *_memory(shapes, document), *notes]
    common.emit(args, document, "\n\n".join(parts))
    return 0


def _memory(shapes: tuple[Shape, ...], document: dict[str, Any]) -> list[str]:
    from gnn_impls.suite.report.words import size

    needs, fits = document["predicted_bytes"], document["fits"]
    uses = list(dict.fromkeys(use for sizes in needs.values() for use in sizes))

    def cell(name: str, use: str) -> str:
        if use not in needs[name]:
            return "unknown"
        return f"{size(needs[name][use])}, {'fits' if fits[name][use] else 'TOO LARGE'}"

    rows = [[name, *(cell(name, use) for use in uses)] for name in needs]
    assumed = [
        "The figures below are for one layer in float32:",
        *(f"  {_layer(shape)}" for shape in shapes),
        f"A back end fits if it needs at most the {size(document['free_bytes'])} that is free on "
        "this machine.",
    ]
    return ["\n".join(assumed), common.aligned([["predicted memory", *uses], *rows])]


def _layer(shape: Shape) -> str:
    model = MODELS[shape.model]
    heads = f"{shape.heads} head{'s' * (shape.heads > 1)} of " if model.heads else ""
    return f"{model.title} from {shape.in_channels} features to {heads}{shape.out_channels}"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(each)}" for name, each in value.items())
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
