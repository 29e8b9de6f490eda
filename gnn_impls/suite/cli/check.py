"""`gnn-bench check` compares the back ends, or a user's layers, with the reference."""

import argparse
import shlex
import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cli import common

if TYPE_CHECKING:
    from gnn_impls.suite.equivalence.survey import Finding

HELP = "compare the outputs and gradients of every back end, or of your layer, with the reference"
EXAMPLES = """\
examples:
  gnn-bench check
  gnn-bench check --plugin my_kernel.py --backend my_kernel
  gnn-bench check --layer 'my_gat.py:MyGAT(16, 8)'
  gnn-bench check --layer 'my_gcn.py:MyGCN(16, 8, adj)'    if it is built with its graph
  gnn-bench check --device cuda        a pass lets auto pick fused_gpu on this card"""

_SHOWN_EDGES = 40
_WIDTHS = 16, 8  # of a layer that is given as a bare class


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_choice(parser, "--backend", "only these back ends (default: all that can run)")
    common.add_choice(parser, "--model", f"any of {', '.join(MODELS)} (default: all)")
    common.add_device(parser)
    common.add_choice(parser, "--case", "only these cases, as a failure names them")
    common.add_plugin(parser)
    common.add_layer(parser)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    return _check_layers(args) if args.layer else _check_backends(args)


def _check_layers(args: argparse.Namespace) -> int:
    for flag in ("backend", "plugin", "case", "device"):
        if getattr(args, flag):
            raise ValueError(f"--{flag} does not apply to --layer: check back ends in a run apart")

    from gnn_impls.suite.contenders.plugins import load_layers
    from gnn_impls.suite.own_layer import check

    model = ",".join(args.model) if args.model else None
    layers = load_layers(args.layer, _WIDTHS)
    verdicts = {name: check(layer, model, args.graph_as) for name, layer in layers.items()}
    entries = [
        {
            "layer": name,
            **{key: getattr(each, key) for key in ("passed", "mistakes", "except_on", "line")},
            "text": str(each),
        }
        for name, each in verdicts.items()
    ]
    common.emit(args, {"layers": entries}, "\n\n".join(map(str, verdicts.values())))
    return 0 if all(verdicts.values()) else 1


def _check_backends(args: argparse.Namespace) -> int:
    from gnn_impls.suite.contenders.plugins import load_plugins
    from gnn_impls.suite.equivalence.survey import survey

    load_plugins(args.plugin)
    with redirect_stdout(sys.stderr):  # a plug-in may print
        findings = survey(args.backend, args.model, args.device, args.case, sys.stderr)
    columns = list(dict.fromkeys(kind for each in findings for kind in each.largest_errors))
    rows, entries = [["backend", "device", *columns, "status"]], []
    notes, details = [], []
    for each in findings:
        failure = _failure(each, args)
        status = "mismatch" if failure else "unavailable" if each.reason else "ok"
        errors = [
            f"{each.largest_errors[c]:.1e}" if c in each.largest_errors else "-" for c in columns
        ]
        rows.append(
            [each.backend, each.device, *errors, ": ".join(filter(None, [status, each.reason]))]
        )
        skipped = Counter(each.skipped.values())
        own = {key: getattr(each, key) for key in ("backend", "device", "reason", "largest_errors")}
        entries.append(own | {"status": status, "failure": failure, "skipped": skipped})
        notes += [f"{each.backend} left out {n} cases: {why}" for why, n in skipped.items()]
        details += [_explanation(each.backend, failure)] if failure else []
    table = ["Largest error, by what it is compared with:", common.aligned(rows)]
    text = "\n\n".join(filter(None, ["\n".join(notes), *table, *details]))
    common.emit(args, {"results": entries}, text)
    return 1 if details else 0


def _failure(finding: "Finding", args: argparse.Namespace) -> dict[str, Any] | None:
    if (outcome := finding.smallest_failure) is None:
        return None
    case = outcome.trial.case
    command = ["gnn-bench", "check", *(f"--plugin={path}" for path in args.plugin or ())]
    command += [f"--backend={finding.backend}", f"--device={finding.device}", f"--case={case.name}"]
    return {
        "case": case.name,
        "nodes": case.nodes,
        "targets": case.targets,
        "edges": case.edges,
        "layer": {"model": case.model, **case.options},
        "tensor": outcome.tensor,
        "error": outcome.error,
        "tolerance": outcome.trial.tolerance,
        "command": shlex.join(command),
    }


def _explanation(backend: str, failure: dict[str, Any]) -> str:
    edges = [f"{source}->{target}" for source, target in failure["edges"]]
    listed = ", ".join(edges[:_SHOWN_EDGES]) + (", ..." if len(edges) > _SHOWN_EDGES else "")
    sides = "nodes" if failure["targets"] is None else f"sources, {failure['targets']} targets"
    return (
        f"{backend} is wrong. The smallest graph that shows it is {failure['case']}:\n"
        f"  graph    {failure['nodes']} {sides}, {len(edges)} edges: {listed}\n"
        f"  layer    {', '.join(f'{name}={value}' for name, value in failure['layer'].items())}\n"
        f"  differs  {failure['tensor']}: error {failure['error']:.2g}, "
        f"tolerance {failure['tolerance']:.0e}\n"
        f"  repeat   {failure['command']}"
    )
