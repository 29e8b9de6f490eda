"""gnn-bench run"""

import argparse
import shlex
import sys

from gnn_impls.suite.cli import benchmarking, common, output, reading, sweeping
from gnn_impls.suite.runner.host import Host

HELP = "check and time the back ends over a sweep or on given graphs, and write a report"
EXAMPLES = """\
examples:
  gnn-bench run                                  size, density and a map of both
  gnn-bench run --preset smoke --out out         one tiny graph, in seconds
  gnn-bench run --nodes 1000 4000 16000 --degree 10 --width 128
  gnn-bench run --nodes 2000 --density 0.001 0.01 0.1 --model gat --heads 1 4 8
  gnn-bench run --graph cora --model gat --backend coo fused_cpu pyg
  gnn-bench run --resume --out out               go on after an interruption"""

_NOT_SETTINGS = ("command", "run", "out", "json", "resume", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sweeping.add_sweeps(parser)
    parser.add_argument(
        "--resume", action="store_true", help="go on with the run in --out, or with the latest one"
    )
    benchmarking.add_selection(parser, sweeping.MAX_SECONDS)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    with Host() as host:
        return _run(args, host)


def _run(args: argparse.Namespace, host: Host) -> int:
    if args.resume:
        _recall(args)
    plan, given = sweeping.planned(args)

    from gnn_impls.suite.plan.forecast import run_seconds
    from gnn_impls.suite.runner.run import run_plan

    out = common.output_folder(args)
    try:
        path = run_plan(
            plan,
            given,
            out,
            resume=args.resume,
            overwrite=args.overwrite,
            arguments=_settings(args),
            host=host,
            on_start=lambda cells: _announce(len(cells), run_seconds(plan, cells, given)),
            on_first_graph=None if args.json else output.show_early,
        )
    except KeyboardInterrupt:
        again = shlex.join(["gnn-bench", "run", "--resume", "--out", str(out)])
        raise KeyboardInterrupt(f"Finished curves are kept. To go on: {again}") from None
    results, document = output.publish([path], out)
    common.emit(args, document, output.summary(results, document))
    return 1 if output.failures(results) else 0


def _announce(count: int, seconds: float) -> None:
    from gnn_impls.suite.report.words import counted

    about = (
        counted(round(seconds / 60), "minute")
        if seconds > 50
        else f"{round(seconds, -1):.0f} seconds"
    )
    print(
        f"{counted(count, 'benchmark')}, which take about {about} on an idle machine.",
        file=sys.stderr,
    )


def _settings(args: argparse.Namespace) -> dict[str, object]:
    """The flags that were given and that decide what is timed."""
    flags = {name: value for name, value in vars(args).items() if name not in _NOT_SETTINGS}
    denied = [name for name in ("header", "bipartite") if flags[name] is False]
    return {name: value for name, value in flags.items() if value or name in denied}


def _recall(args: argparse.Namespace) -> None:
    """Find the run to go on with. With no flags of its own, this command takes that run's."""
    from gnn_impls.suite.store.records import Record, record_paths
    from gnn_impls.suite.store.table import latest_runs

    if args.out is None:
        folders = [folder for folder in sorted(common.RUNS.glob("*")) if record_paths(folder)]
        if not folders:
            raise ValueError(f"there is no run in {common.RUNS} to resume: name one with --out")
        args.out = folders[-1]
    if not _settings(args):
        vars(args).update(Record.read(latest_runs(args.out)[-1]).settings.get("arguments") or {})
