"""gnn-bench run"""

import argparse
import shlex
import sys
from pathlib import Path

from gnn_impls.cli import benchmarking, common, output, reading
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS, Sweep, sweeps_named

HELP = "check and time the back ends over a preset or on given graphs, and write a report"
EXAMPLES = """\
examples:
  gnn-bench run                                  size, density and a map of both
  gnn-bench run --preset smoke --out out         one tiny graph, about a minute
  gnn-bench run --graph cora --model gat --backend coo fused_cpu pyg
  gnn-bench run --resume --out out               go on after an interruption"""

MAX_SECONDS = 20
_NOT_SETTINGS = ("command", "run", "out", "json", "resume", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=PRESETS, help="what to sweep (default: quick)")
    common.add_choice(parser, "--sweep", f"only these sweeps: {', '.join(SWEEPS)}")
    parser.add_argument(
        "--graph",
        action="extend",
        nargs="+",
        help=f"in place of a preset: {reading.GRAPH_HELP}",
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on with the run in --out, or with the latest one"
    )
    benchmarking.add_selection(parser, MAX_SECONDS)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.suite.contenders.plugins import load_plugins
    from gnn_impls.suite.plan import graphs
    from gnn_impls.suite.plan.plan import Plan
    from gnn_impls.suite.plan.selection import check_names, select
    from gnn_impls.suite.runner.run import run_plan

    if args.resume:
        _recall(args)
    load_plugins(args.plugin)
    check_names("sweep", args.sweep, SWEEPS)
    selection = benchmarking.selection(args)
    options = reading.read_options(args)
    given = [graphs.resolve(text, options) for text in dict.fromkeys(args.graph or ())]
    names = tuple(named.name for named in given)
    if len(set(names)) < len(names):
        raise ValueError("two of the graphs have the same name: rename one of the files")
    if args.preset and (given or args.sweep):
        print(f"--graph and --sweep take the place of --preset {args.preset}", file=sys.stderr)
    preset = "custom" if given or args.sweep else args.preset or "quick"
    sweeps = sweeps_named(args.sweep or PRESETS.get(preset, ()))
    cells = select([*sweeps, Sweep("custom", names)], selection)
    plugins = tuple(str(Path(path).resolve()) for path in args.plugin or ())
    plan = Plan(cells, benchmarking.limits(args, MAX_SECONDS), preset, plugins)

    out = common.output_folder(args)
    try:
        path = run_plan(
            plan,
            given,
            out,
            resume=args.resume,
            overwrite=args.overwrite,
            arguments=_settings(args),
        )
    except KeyboardInterrupt:
        again = shlex.join(["gnn-bench", "run", "--resume", "--out", str(out)])
        raise KeyboardInterrupt(f"Finished cells are kept. To go on: {again}") from None
    results, document = output.publish([path], out)
    common.emit(args, document, output.summary(results, document))
    return 1 if output.failures(results) else 0


def _settings(args: argparse.Namespace) -> dict[str, object]:
    """The flags that were given and that decide what is timed."""
    flags = {name: value for name, value in vars(args).items() if name not in _NOT_SETTINGS}
    given = {name: value for name, value in flags.items() if value}
    return given | ({"header": False} if args.header is False else {})


def _recall(args: argparse.Namespace) -> None:
    """Find the run to go on with. With no flags of its own, this command takes that run's."""
    from gnn_impls.store.records import Record, record_paths
    from gnn_impls.store.table import latest_runs

    if args.out is None:
        folders = [folder for folder in sorted(common.RUNS.glob("*")) if record_paths(folder)]
        if not folders:
            raise ValueError(f"there is no run in {common.RUNS} to resume: name one with --out")
        args.out = folders[-1]
    if not _settings(args):
        vars(args).update(Record.read(latest_runs(args.out)[-1]).settings.get("arguments") or {})
