"""DIMACS: a line `p NAME NODES EDGES`, then a line for each edge `e 1 2` or arc `a 1 2 5`."""

import io
import re

import numpy as np

from .content import line_at
from .edges import Edges, weight_notes
from .limits import check_counts
from .node_ids import node_positions
from .options import ReadOptions
from .rows import REAL

PROBLEM_LINE = re.compile(
    rb"(?:[ \t]*+(?:(?:c\b|[#%]).*+)?\n)*+"
    rb"[ \t]*p[ \t]+[a-z]+[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?=\n|\Z)"
)
_COMMENT_OR_NODE = re.compile(rb"\n[ \t]*+(?:[cn]\b|[#%]).*")
_ROW = re.compile(rb"\s*+((?:([ae])[ \t]+)?.*)")


def read_dimacs(text: bytes, options: ReadOptions) -> Edges:
    options.refuse_columns("DIMACS")
    if not (problem := PROBLEM_LINE.match(text)):
        raise ValueError("DIMACS starts, after any comments, with a line such as 'p edge 4 3'")
    nodes, promised = int(problem[1]), int(problem[2])
    check_counts(nodes, promised)
    start = line_at(text, problem.end())
    body = _COMMENT_OR_NODE.sub(b"\n", text[problem.end() :]) + b"\n"

    # Every row must be like the first. PACE's files leave out the letter.
    first, letter = _ROW.match(body).groups(b"")  # type: ignore[union-attr]
    weighted = bool(letter) and len(first.split()) > 3
    cells = [letter] * bool(letter) + [rb"\d++"] * 2 + [rb"\+?" + REAL] * weighted
    odd_line = re.compile(rb"\n(?![ \t]*+(?:%s[ \t]*+)?\n)(.+)" % rb"[ \t]++".join(cells))
    if odd := odd_line.search(body):
        like = f"{letter.decode()} 1 2{' 0.5' * weighted}".strip()
        raise ValueError(
            f"line {start + line_at(body, odd.start())}: "
            f"{odd[1][:60].decode(errors='replace')!r} is cut, or is not like {like!r}"
        )
    columns = range(bool(letter), len(cells))
    rows = np.loadtxt(io.BytesIO(body), usecols=columns, ndmin=2) if first else np.empty((0, 2))
    if len(rows) != promised:
        raise ValueError(
            f"line {start}: the header promises {promised:,} edges, but the file has {len(rows):,}"
        )
    weight = rows[:, 2] if weighted and not options.ignore_weights else None
    notes = ["DIMACS", *weight_notes(None if weight is None else "the last number")]
    labels = range(1, nodes + 1)
    return Edges(node_positions(rows[:, :2].T, labels), weight, labels, notes, letter != b"a")
