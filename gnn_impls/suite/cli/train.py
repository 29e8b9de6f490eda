"""gnn-bench train"""

import argparse
import json
from typing import Any

from gnn_impls.suite.cli.common import (
    add_json,
    add_out,
    aligned,
    emit,
    output_folder,
    positive_int,
    refuse_existing,
)

HELP = "train a GCN or GAT with its paper's recipe, and report accuracy, time and memory"
EXAMPLES = """\
examples:
  gnn-bench train cora --model gcn --seeds 10
  gnn-bench train citeseer --model gat --backend coo --save-weights --out trained"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=str.lower, help="cora, citeseer or pubmed")
    add("--model", type=str.lower, choices=["gcn", "gat"], default="gcn", help="default: gcn")
    add("--seeds", type=positive_int, default=1, metavar="N", help="train N times (default: 1)")
    add("--epochs", type=positive_int, metavar="N", help="stop after N epochs at the latest")
    add("--backend", default="auto", metavar="NAME", help="default: auto")
    add("--device", choices=["cpu", "cuda", "mps"], default="cpu", help="default: cpu")
    add("--dense-features", action="store_true", help="do not store x as a sparse matrix")
    add("--save-weights", action="store_true", help="keep the seed that did best on validation")
    add_out(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.backends.registry import check_backend_name
    from gnn_impls.training import load_task, save_weights
    from gnn_impls.training.experiment import plot_curves, run_experiment

    check_backend_name(args.backend)
    task = load_task(args.dataset, sparse=not args.dense_features, device=args.device)
    stem = output_folder(args) / f"{args.dataset}-{args.model}"
    files = {"summary": stem.with_suffix(".json"), "curves": stem.with_suffix(".png")}
    if args.save_weights:
        files["weights"] = stem.with_suffix(".pt")
    refuse_existing(*files.values())

    result = run_experiment(task, args.dataset, args.model, args.seeds, args.backend, args.epochs)
    title = f"{args.model.upper()} on {args.dataset}"
    files["summary"].write_text(json.dumps(result.summary, indent=2) + "\n", encoding="utf-8")
    plot_curves(result.runs, title).savefig(files["curves"])
    if args.save_weights:
        save_weights(result.best_model, files["weights"])
    written = {kind: str(path) for kind, path in files.items()}
    rows = _rows(result.summary) + [[kind, path] for kind, path in written.items()]
    emit(args, result.summary | {"files": written}, f"{title}\n{aligned(rows)}")
    return 0


def _rows(summary: dict[str, Any]) -> list[list[str]]:
    accuracy = f"{summary['test_accuracy']:.1%}"
    if summary["seeds"] > 1:
        accuracy += (
            f" (mean of {summary['seeds']} seeds, standard deviation "
            f"{summary['test_accuracy_std'] * 100:.1f} points)"
        )
    setup = "back end {backend}, {features} features, {device}, threads: {threads}"
    return [
        ["test accuracy", accuracy],
        ["time per epoch", f"{summary['seconds_per_epoch'] * 1e3:.2f} ms (median, no validation)"],
        ["peak memory", f"{summary['peak_bytes'] / 2**20:.1f} MiB above rest"],
        ["set-up", setup.format_map(summary)],
    ]
