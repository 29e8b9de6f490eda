"""gnn-bench export"""

import argparse
import sys
from pathlib import Path

from gnn_impls.suite.cli.common import add_json, add_out, emit, output_folder, refuse_existing

HELP = "write saved weights as an ONNX model that takes any graph"
EXAMPLES = """\
examples:
  gnn-bench train cora --model gat --save-weights --out trained
  gnn-bench export trained/cora-gat.pt --out trained
  gnn-bench export trained/cora-gat.pt --form dense --view"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", type=Path, help="a file from `gnn-bench train --save-weights`")
    parser.add_argument(
        "--form",
        choices=["edge_list", "dense"],
        default="edge_list",
        help="take the graph as edge_index [2, E] (the default) or as adj [N, N]",
    )
    parser.add_argument("--weighted", action="store_true", help="take edge_weight [E] as well")
    parser.add_argument("--view", action="store_true", help="open the file in Netron")
    add_out(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.export import export_onnx
    from gnn_impls.export.writer import require
    from gnn_impls.training import load_weights

    model = load_weights(args.weights)
    netron = require("netron") if args.view else None
    path = output_folder(args) / f"{args.weights.stem}-{args.form}.onnx"
    refuse_existing(path)
    export_onnx(model, path, args.form, weighted=args.weighted)
    emit(args, {"file": str(path), "model": type(model).__name__, "form": args.form}, str(path))
    if netron is not None:
        host, port = netron.start(str(path))
        sys.stdout.flush()
        print(f"Netron is at http://{host}:{port}. Press Ctrl-C to stop it.", file=sys.stderr)
        netron.wait()
    return 0
