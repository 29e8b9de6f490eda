"""gnn-bench backends"""

import argparse
import sys
from contextlib import redirect_stdout

from gnn_impls.suite.cli import common

HELP = "list the back ends that can run here, and why the rest cannot"
EXAMPLES = """\
examples:
  gnn-bench backends
  gnn-bench backends --plugin my_kernel.py --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_plugin(parser)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    import torch

    from gnn_impls.backends import registry
    from gnn_impls.suite.contenders.plugins import load_plugins

    load_plugins(args.plugin)
    entries, rows = [], [["backend", "device", "status"]]
    for name in registry.backend_names():
        for device in registry.devices():
            with redirect_stdout(sys.stderr):  # a plug-in may print
                reason = registry.why_unavailable(name, torch.device(device))
            entries.append(
                {"backend": name, "device": device, "available": not reason, "reason": reason}
            )
            rows.append([name, device, f"unavailable: {reason}" if reason else "available"])
    common.emit(args, {"backends": entries}, common.aligned(rows))
    return 0
