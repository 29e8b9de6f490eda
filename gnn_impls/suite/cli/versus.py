"""gnn-bench versus"""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import TYPE_CHECKING, Any

from gnn_impls.suite.cli import benchmarking, common, output, reading, sweeping
from gnn_impls.suite.store.schema import is_starved

if TYPE_CHECKING:
    from gnn_impls.suite.runner.messages import Outcome
    from gnn_impls.suite.versus.meetings import Change

HELP = "find what a commit or another interpreter made slower or faster"
EXAMPLES = """\
examples:
  gnn-bench versus main HEAD --backend fused_cpu     two commits
  gnn-bench versus HEAD python --sweep width         the last commit, and your edits
  gnn-bench versus old/bin/python new/bin/python     this code on two versions of torch

exit status: 1 for a slowdown, a mismatch or a failure"""

_LISTED = ("broken", "slower", "faster", "undecided")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(
            name, metavar=name.upper(), help="a git revision or a Python interpreter"
        )
    sweeping.add_sweeps(parser)
    benchmarking.add_filters(parser, sweeping.MAX_SECONDS)
    reading.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from gnn_impls.suite.versus.sides import find_side

    with tempfile.TemporaryDirectory(prefix="gnn-bench-") as scratch:
        both = [find_side(getattr(args, name), Path(scratch, name)) for name in ("old", "new")]

        from gnn_impls.suite.versus.meetings import versus

        changes, descriptions = versus(*sweeping.planned(args), both)
    findings = {change.finding for change in changes}
    if findings == {"not compared"}:
        raise ValueError(f"no benchmark ran on both sides. {_causes(changes[0])}")
    sides = dict(zip(("old", "new"), descriptions, strict=True))
    heading = f"OLD is {args.old}: {sides['old']}\nNEW is {args.new}: {sides['new']}"
    parts = [_warning(changes), heading, _table(changes), *_uncompared(changes), _totals(changes)]
    document = {**sides, "results": list(map(_entry, changes))}
    common.emit(args, document, "\n\n".join(filter(None, parts)))
    return 1 if findings & {"slower", "broken"} else 0


def _entry(change: Change) -> dict[str, Any]:
    ratio = change.ratio or (None, None, None)
    return {
        **asdict(change.cell),
        "finding": change.finding,
        **dict(zip(("ratio", "ratio_low", "ratio_high"), ratio, strict=True)),
        "meetings": len(change.meetings),
        "cpu_share": change.cpu_share,
        **{
            side: {"status": outcome.status, "reason": outcome.reason, "seconds": _seconds(outcome)}
            for side, outcome in (("old", change.old), ("new", change.new))
        },
    }


def _seconds(outcome: Outcome) -> float:
    is_timed = outcome.status == "ok" and outcome.samples
    return median(outcome.samples.values()) if is_timed else float("nan")


def _warning(changes: list[Change]) -> str:
    from gnn_impls.suite.report import words

    shares = [change.cpu_share for change in changes if change.cpu_share is not None]
    if not (starved := [share for share in shares if is_starved(share)]):
        return ""
    return output.wrapped(
        words.busy(starved, len(shares)), "A change that this could explain stays undecided."
    )


def _name(change: Change) -> list[str]:
    from gnn_impls.suite.report import words

    cell = change.cell
    task = "" if cell.task == "layer" else f" ({cell.task})"
    where = f"{cell.device}, {words.counted(cell.threads, 'thread')}"
    return [cell.backend, words.layer(cell) + task, cell.mode, cell.graph, where]


def _table(changes: list[Change]) -> str:
    from gnn_impls.suite.report import words

    listed = [(each.ratio, each) for each in changes if each.ratio and each.finding in _LISTED]
    rows = [["", "NEW/OLD", "interval", "OLD", "NEW", "backend", "layer", "mode", "graph", "on"]]
    for ratio, change in sorted(listed, key=lambda pair: pair[0], reverse=True):
        interval = f"{words.ratio(ratio.low)} to {words.ratio(ratio.high)}"
        times = [words.duration(_seconds(outcome)) for outcome in (change.old, change.new)]
        rows.append([change.finding, words.ratio(ratio.value), interval, *times, *_name(change)])
    return common.aligned(rows) if listed else ""


def _uncompared(changes: list[Change]) -> list[str]:
    """Every broken cell, and each reason for which only one side timed some."""
    broken = [each for each in changes if each.finding == "broken"]
    one_sided = Counter(
        f"{each.cell.backend}. {_causes(each)}"
        for each in changes
        if each.finding == "not compared" and "ok" in (each.old.status, each.new.status)
    )
    return [
        "\n".join(f"broken: {', '.join(_name(each))}. {_causes(each)}" for each in broken),
        "\n".join(f"not compared: {count} of {cause}" for cause, count in one_sided.items()),
    ]


def _causes(change: Change) -> str:
    sides = ("OLD", change.old), ("NEW", change.new)
    return "; ".join(f"{name}: {each.status}: {each.reason}" for name, each in sides if each.reason)


def _totals(changes: list[Change]) -> str:
    from gnn_impls.suite.report import words

    counts = Counter(change.finding for change in changes)
    shown = dict.fromkeys(["slower", "faster", "same", *counts])
    text = f"{words.counted(len(changes), 'benchmark')}: "
    text += f"{', '.join(f'{counts[finding]:,} {finding}' for finding in shown)}."
    if ratios := [change.ratio.value for change in changes if change.ratio]:
        text += f" On average, NEW takes {words.ratio(geometric_mean(ratios))} the time of OLD."
    return text
