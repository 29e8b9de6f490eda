"""gnn-bench report"""

import argparse
from pathlib import Path

from gnn_impls.suite.cli import common, output

HELP = "write the table, figures and pages again from stored results"
EXAMPLES = """\
examples:
  gnn-bench report                          the newest run in results/asv, such as asv run's
  gnn-bench report laptop server --out all  merge runs from several machines or devices
  gnn-bench report out --out out            redraw a run in place
  gnn-bench report out --figures pdf        figures for a paper, beside table.tex"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="*", type=Path, metavar="DIR", help="folders of runs")
    parser.add_argument("--overwrite", action="store_true", help="replace a report in --out")
    parser.add_argument(
        "--figures", nargs="+", choices=["svg", "pdf"], default=(), help="formats beside PNG"
    )
    common.add_out(parser)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.suite.store.records import record_paths
    from gnn_impls.suite.store.table import latest_runs

    folders = args.folders or ([args.out] if args.out and record_paths(args.out) else [])
    paths = [path for folder in folders for path in latest_runs(folder)]
    paths = paths or latest_runs(common.RUNS.parent)[-1:]
    out = common.output_folder(args)
    is_own = any(out.samefile(folder) for folder in folders)
    if (out / "results.csv").exists() and not (is_own or args.overwrite):
        raise ValueError(f"{out} holds another report: pick another --out, or pass --overwrite")
    results, document = output.publish(paths, out, args.figures)
    document["stored"] = [str(path.with_suffix(".json")) for path in paths]
    sources = "".join(f"From {path}\n" for path in document["stored"])
    common.emit(args, document, output.summary(results, document, sources))
    return 0
