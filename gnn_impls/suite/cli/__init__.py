"""gnn-bench. Commands import torch only when they run, so that --help answers at once."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from gnn_impls import __version__

COMMANDS = ("run", "compare", "versus", "report", "check", "info", "backends", "train", "export")
DESCRIPTION = "Which GCN or GAT is fastest, which fits in memory, and do they all agree?"
EXAMPLES = """\
examples:
  gnn-bench run                     sweep size and density, and write a report
  gnn-bench compare my_graph.csv    find the best back end for your graph
  gnn-bench check                   show that all back ends give the same numbers

exit status: 0 success, 1 a mismatch or a failed benchmark, 2 bad input"""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr: a character that the encoding lacks must not cost a finished run's output.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        return args.run(args)
    except KeyboardInterrupt as interrupt:
        print(f"gnn-bench: interrupted. {interrupt}".strip(), file=sys.stderr)
        return 130
    except (ValueError, OSError, MemoryError) as error:
        print(f"gnn-bench {args.command}: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "gnn-bench", description=DESCRIPTION, epilog=EXAMPLES, formatter_class=layout
    )
    parser.add_argument("--version", action="version", version=f"gnn-bench {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name,
            help=module.HELP,
            description=module.HELP,
            epilog=module.EXAMPLES,
            formatter_class=layout,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
