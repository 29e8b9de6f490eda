"""An edge list's comments: what they declare, and the rows without them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from .content import line_at

SPREADSHEET_ERRORS = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"]
_COMMENT = rb"(?=[#%%])(?!%s).*" % "|".join(map(re.escape, SPREADSHEET_ERRORS)).encode()
COMMENT_LINE = re.compile(rb"[ \t]*" + _COMMENT)
_LEADING = re.compile(rb"(?:[ \t]*(?:%s)?\n)*+" % _COMMENT)
_WHOLE_LINE = re.compile(b"\n" + COMMENT_LINE.pattern)
_AFTER_NUMBERS = re.compile(rb"(\n\d++[ \t,;]++\d[-+\d.eE \t,;]*+)(?<=[ \t])#.*")
_KONECT = re.compile(rb"\s*% *(sym|asym|bip)[ \t]+(\w+)[ \t]*\n")
_KONECT_COUNTS = re.compile(rb"%[ \t]*(?P<edges>\d+)[ \t]+(?P<nodes>\d+(?:[ \t]+\d+)?)[ \t]*\n")
_SNAP_COUNTS = re.compile(rb"# Nodes: (?P<nodes>\d+),? Edges: (?P<edges>\d+)")


class Comments(NamedTuple):
    leading: bytes  # the block at the top of the file
    konect_kind: str | None  # sym, asym or bip
    konect_weights: str | None
    promised_edges: int
    promised_nodes: list[int]  # of the sources and of the targets
    promise_line: int


def split_comments(text: bytes) -> tuple[Comments, bytes]:
    """Blank the comments below the leading block, so that every row keeps its line number."""
    leading = _LEADING.match(text)[0]  # type: ignore[index]
    has_hash, has_percent = (text.find(mark, len(leading)) >= 0 for mark in (b"#", b"%"))
    if has_hash or has_percent:
        body = _WHOLE_LINE.sub(b"\n", b"\n" + text[len(leading) :])
        text = leading + (_AFTER_NUMBERS.sub(rb"\1", body) if has_hash else body)[1:]

    konect = _KONECT.match(leading)
    kind, weights = (konect[1].decode(), konect[2].decode()) if konect else (None, None)
    counts = _KONECT_COUNTS.match(leading, konect.end()) if konect else _SNAP_COUNTS.search(leading)
    if not counts:
        return Comments(leading, kind, weights, 0, [0, 0], 0), text
    nodes = [int(count) for count in counts["nodes"].split()]
    line = line_at(leading, counts.start())
    return Comments(leading, kind, weights, int(counts["edges"]), nodes, line), text


def check_hidden_rows(text: bytes, names: Iterable[str]) -> None:
    """A row whose first node starts with # or % would pass for a comment."""
    for mark in {name[0] for name in names} & {"#", "%"}:
        if comment := re.search(rb"^[ \t]*%s[^\s#%%]" % mark.encode(), text, re.M):
            raise ValueError(
                f"line {line_at(text, comment.start())} may be a comment or an edge; put names "
                f"that start with {mark} in quotes, and a space after a comment's {mark}"
            )
