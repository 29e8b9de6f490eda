"""An edge list's comments: what they declare, and the rows without them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .content import line_at

SPREADSHEET_ERRORS = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"]
_COMMENT = rb"(?=[#%%])(?!%s).*" % "|".join(map(re.escape, SPREADSHEET_ERRORS)).encode()
COMMENT_LINE = re.compile(rb"[ \t]*" + _COMMENT)
_LEADING = re.compile(rb"(?:[ \t]*(?:%s)?\n)*+" % _COMMENT)
_WHOLE_LINE = re.compile(b"\n" + COMMENT_LINE.pattern)
_AFTER_NUMBERS = re.compile(rb"(\n\d++[ \t,;]++\d[-+\d.eE \t,;]*+)(?<=[ \t])#.*")
_KONECT = re.compile(rb"\s*% *(sym|asym|bip)[ \t]+(\w+)[ \t]*\n(?:% *(\d+) +\d+ +\d+[ \t]*\n)?")
_SNAP_COUNTS = re.compile(rb"# Nodes: \d+,? Edges: (\d+)")


@dataclass(frozen=True)
class Comments:
    leading: bytes  # the block at the top of the file
    konect_kind: str | None  # sym, asym or bip
    konect_weights: str | None
    promised_edges: int
    promise_line: int


def split_comments(text: bytes) -> tuple[Comments, bytes]:
    """Blank the comments below the leading block, so that every row keeps its line number."""
    leading = _LEADING.match(text)[0]  # type: ignore[index]
    has_hash, has_percent = (text.find(mark, len(leading)) >= 0 for mark in (b"#", b"%"))
    if has_hash or has_percent:
        body = _WHOLE_LINE.sub(b"\n", b"\n" + text[len(leading) :])
        text = leading + (_AFTER_NUMBERS.sub(rb"\1", body) if has_hash else body)[1:]

    kind = weights = None
    if promise := _KONECT.match(leading):
        kind, weights, count = promise[1].decode(), promise[2].decode(), promise[3]
    else:
        promise = _SNAP_COUNTS.search(leading)
        count = promise[1] if promise else None
    line = line_at(leading, promise.end() - 1) if promise else 0
    return Comments(leading, kind, weights, int(count or 0), line), text


def check_hidden_rows(text: bytes, names: Iterable[str]) -> None:
    """A row whose first node starts with # or % would pass for a comment."""
    for mark in {name[0] for name in names} & {"#", "%"}:
        if comment := re.search(rb"^[ \t]*%s[^\s#%%]" % mark.encode(), text, re.M):
            raise ValueError(
                f"line {line_at(text, comment.start())} may be a comment or an edge, since some "
                f"nodes start with {mark}; put such names in quotes, and a space after a comment's"
                f" {mark}"
            )
