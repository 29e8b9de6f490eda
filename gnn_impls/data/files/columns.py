"""Judge from an edge list's first rows its separator and header, and what each column holds."""

import re
from collections.abc import Container, Iterable
from itertools import islice, permutations, takewhile, zip_longest
from statistics import multimode
from typing import NamedTuple

import numpy as np

from ..options import ReadOptions
from .edges import weight_notes
from .rows import SEPARATORS, Comments, Row, is_number, read_comments, read_rows

SAMPLE_ROWS = 1000
MAX_TITLE_ROWS = 20
HEADER_OR_EDGE = "may be a header or an edge; pass --header or --no-header"
# One advice for every doubt, since a part of it can lead to a wrong graph.
SAY_THE_LAYOUT = (
    "If each row is one edge, name its columns with --source and --target, and --weight or "
    "--ignore-weights. If not, pass --format with adjacency_list, sif, metis, matrix or edge_index."
    " Add --bipartite if sources and targets are different kinds of thing, like users and items"
)
FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NAMES = {
    "source": "source src from origin sender node1 id1 startid",
    "target": "target dst to dest destination tgt trg receiver recipient node2 id2 endid",
    "weight": "weight weights edgeweight wt w",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
# These tell the ends only as a pair, since `user,post` is something else.
_PAIRS = {("pre", "post"), ("presynaptic", "postsynaptic"), ("ego", "alter"), ("fbus", "tbus")}
_TIMES = {"date", "time", "year", "month", "day", "ts", "timestamp", "valid"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
# Words that say which end a column is, and not what its nodes are.
_ENDS = re.compile(
    "|".join(_ROLES) + "|[a-z]|id|node|vertex|start|end|head|tail|subject|object|row|col|in|out"
    "|first|second|whom?|parent|child|citing|cited|friends?|follow[a-z]*|neighbou?rs?"
)
# Two letters, as in `u_id,i_id`, stand for two kinds, unless they are neighbours or these ends.
_INITIALS = re.compile(r"([a-z])(?:[_ ]?id)? ([a-z])(?:[_ ]?id)?", re.I | re.A)
_END_INITIALS = ("sd", "sr", "se", "so", "ft", "ht", "rc", "vu", "ji", "ba", "ts")
_HINT = re.compile(r"[#% ]*((?:[Uu]ser(?:id)?|\w+(?:ID|Id|_id))(?: id\b)?)[ \t,;|]+([A-Za-z]\w*)")
_ROW_NAMES = re.compile(r"|index|edge[ _]?id|unnamed: 0", re.I)
_TIMESTAMP = re.compile(r"\d{9,}(\.\d*)?")


def role_of(name: str) -> str | None:
    """The role that a name such as `Source`, `src_id`, `FromNodeId` or `Weight (kg)` gives."""
    word = re.sub(r"\(.*\)|[\W_]", "", name.casefold())
    return _ROLES.get(word) or _ROLES.get(word.removesuffix("id").removesuffix("node"))


def are_ends(source: str, target: str, pairs: Container[tuple[str, str]] = _PAIRS) -> bool:
    """Whether two names differ only in the word for their end, as `from_bus` and `to_bus` do."""
    first, second = _words(source), _words(target)
    unlike = [pair for pair in zip_longest(first, second, fillvalue="") if pair[0] != pair[1]]
    if len(unlike) != 1 or _TIMES.intersection(first):
        return False
    return unlike[0] in pairs or list(map(role_of, unlike[0])) == ["source", "target"]


def find_ends(names: list[str]) -> tuple[int, int] | None:
    """The positions of the only such pair among the names, if it is within the first three."""
    pairs = permutations(range(len(names[:30])), 2)
    found = [(i, j) for i, j in pairs if are_ends(names[i], names[j])]
    return found[0] if len(found) == 1 and max(found[0]) < 3 else None


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def kind_of(name: str) -> tuple[str, ...]:
    """The same for `gene_a` and `gene_b`, `fromUser` and `toUser`, or `caller` and `callee`."""
    kept = (word for word in _words(name) if not _ENDS.fullmatch(word))
    return tuple(re.sub("(ing|ed|ee|er|or)$", "~", word) for word in kept)


def doubt_one_kind(names: list[str], index: np.ndarray, labels: np.ndarray) -> None:
    """Under a header such as `user,item`, the same number in both columns may be two nodes."""
    if len(names) < 2 or not all(names) or not _name_two_kinds(*names):
        return
    is_source, is_target = (np.bincount(end, minlength=len(labels)) > 0 for end in index)
    if label := next(filter(is_number, map(str, labels[is_source & is_target])), None):
        raise ValueError(
            f"{label} is both a {names[0][:40]!r} and a {names[1][:40]!r}; pass --bipartite "
            "if those are two nodes, or --no-bipartite if they are one"
        )


def _name_two_kinds(source: str, target: str) -> bool:
    """Whether the names leave it open that the columns number different things."""
    if initials := _INITIALS.fullmatch(f"{source} {target}"):
        first, second = map(str.casefold, initials.groups())
        if ord(second) - ord(first) not in (0, 1) and first + second not in _END_INITIALS:
            return True
    if "(" not in source and (role_of(source), role_of(target)) == ("source", "target"):
        return False  # Neo4j names the kind in brackets.
    is_peer = not kind_of(target) and re.search("friend|follow|neighbo", target, re.I)
    return kind_of(source) != kind_of(target) and not is_peer and not find_ends([source, target])


class Layout(NamedTuple):
    separator: str
    titles: list[Row]
    header: Row | None  # only one that has names
    width: int
    sample: list[Row]  # the first edges
    comments: Comments

    def values(self, column: int) -> list[str]:
        return [cell for row in self.sample if (cell := row.cell(column))]

    def name(self, column: int) -> str:
        return self.header.cell(column) if self.header else ""

    def end_names(self, source: int, target: int) -> list[str]:
        """Without a header, the last comment or title may still say something like `user item`."""
        above = " ".join(self.titles[-1].cells) if self.titles else self.comments.leading.decode()
        if not self.header and (hint := _HINT.match(above.rstrip().rpartition("\n")[2])):
            return list(hint.groups())
        return [self.name(source), self.name(target)]

    def has_numbers(self, column: int) -> bool:
        return any(map(is_number, self.values(column)))

    def describe(self, *columns: int) -> str:
        names = (repr(self.name(i)[:40]) if self.name(i) else f"column {i + 1}" for i in columns)
        return ", ".join(islice(names, 12))


def find_layout(text: bytes, marks: Iterable[str], options: ReadOptions) -> Layout:
    samples = {mark: list(islice(read_rows(text, mark), SAMPLE_ROWS)) for mark in marks}
    if not all(samples.values()):
        raise ValueError("the file has no edges, only comments or empty rows")
    separator = max(samples, key=lambda mark: _fitness(samples[mark], mark, options))
    rows = samples[separator]
    start, header = _find_start(rows, separator, options)
    titles, sample = [row for row in rows[:start] if row is not header], rows[start:]
    if not sample:
        raise ValueError(f"the file has no edges below its header, {rows[-1]}")

    width, comments = max(2, _usual_width(sample)), read_comments(text)
    if header is None and options.header is not False:
        header = commented_header(text, separator, width, options)
    if header:
        width = max(2, len(header.cells))
    elif comments.konect_kind:
        width = max(width, *(len(row.cells) for row in sample))
    return Layout(separator, titles, header, width, sample, comments)


def _fitness(rows: list[Row], separator: str, options: ReadOptions) -> tuple[bool, int, bool]:
    """How well a separator splits the rows. Of equals, the first in SEPARATORS wins."""
    numeric = sum(row.is_numeric for row in rows)
    return (
        _named_header(rows, separator, options) is not None,
        numeric if 2 * numeric >= len(rows) else 0,
        2 * sum(len(row.cells) > 1 for row in rows) >= len(rows) or separator == " ",
    )


def names_the_ends(row: Row, options: ReadOptions) -> bool:
    flags = [flag for flag in (options.source, options.target) if flag and not flag.isdecimal()]
    if flags and len(row.cells) > 1:
        cells = {cell.casefold() for cell in row.cells}
        if all(flag.strip().casefold() in cells for flag in flags):
            return True
    return {"source", "target"} <= set(map(role_of, row.cells))


def _named_header(rows: list[Row], separator: str, options: ReadOptions) -> int | None:
    """The position of the row, above any numbers, that names a source and a target."""
    width = _usual_width(rows[len(rows) // 2 :])
    for i, row in enumerate(_above_numbers(rows)):
        # Such as "Links from one page to another".
        is_sentence = separator == " " and len(row.cells) > width
        if names_the_ends(row, options) and not is_sentence:
            return i
    return None


def _above_numbers(rows: list[Row]) -> list[Row]:
    return list(takewhile(lambda row: not row.is_numeric, rows[:MAX_TITLE_ROWS]))


def _usual_width(rows: list[Row]) -> int:
    return max(multimode(len(row.cells) for row in rows))


def _find_start(rows: list[Row], separator: str, options: ReadOptions) -> tuple[int, Row | None]:
    """The position of the first edge, and the row above it that names the columns."""
    named = None if options.header is False else _named_header(rows, separator, options)
    if named is not None:
        header = rows[named]
        above = [row for row in rows[:named] if len(row.cells) == len(header.cells)]
        if options.header is None and any(_mentions(row, rows[named + 1 :]) for row in above):
            raise ValueError(f"{header} {HEADER_OR_EDGE}")
        return named + 1, header

    start = count_titles(rows)
    if options.header is False:
        return start, None
    end = start + (_count_header_rows(rows[start:], options) or bool(options.header))
    below = rows[end:] or rows
    names: dict[int, Row] = {}  # by their number of words
    for row in rows[start:end]:  # A count, a sentence or a row of units is skipped too.
        # Rows may end in a separator, and a header's last columns may be empty.
        fits = separator != " " and not any(below[0].cells[len(row.cells) :])
        words = sum(not is_number(cell) for cell in row.cells if cell)
        if (fits or len(row.cells) == _usual_width(below)) and (words or not row.cells[0]):
            if words in names and names[words].line == row.line - 1:
                raise ValueError(f"{row} and the line above both look like a header; delete one")
            names[words] = row
    return end, names[max(names)] if names else None


def count_titles(rows: list[Row]) -> int:
    """A title is a row of one cell, which is neither a number nor a node."""
    for i, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        filled = [cell for cell in row.cells if cell]
        if len(filled) > 1 or any(map(is_number, filled)) or _mentions(row, rows[i + 1 :]):
            return i
    return 0


def _count_header_rows(rows: list[Row], options: ReadOptions) -> int:
    """Text above numbers is no edge. Names above names are judged once all are read."""
    first, below = rows[0], rows[1:]
    if first.cells[:3] == ["", "0", "1"]:  # pandas' index and unnamed columns
        return 1
    if below and options.header is None and is_number(first.cells[0]) and not any(first.cells[1:]):
        raise ValueError(f"{first} is cut, or is a count; pass --header to skip it")
    text = _above_numbers(rows)
    if text and text != rows and all(row.is_numeric for row in rows[len(text) :]):
        is_edge = [
            any(map(is_number, row.cells[: None if i else 2])) or _mentions(row, text[i + 1 :])
            for i, row in enumerate(text)
        ]
        if any(is_edge) and options.header is None:
            odd = "is unlike the numbers below; delete it, or pass --header if it is an edge"
            raise ValueError(f"{text[is_edge.index(True)]} {HEADER_OR_EDGE if is_edge[0] else odd}")
        return max((i + 1 for i in range(len(text)) if not is_edge[i]), default=0)
    if not below or any(map(is_number, first.cells)) or _mentions(first, below):
        return 0
    if find_ends(first.cells) and not any(find_ends(row.cells) for row in below[:20]):
        return 1
    named = [i for i, name in enumerate(first.cells) if name and i > 1]
    return int(any(all(is_number(row.cell(i)) for row in below) for i in named))


def _mentions(row: Row, others: list[Row]) -> bool:
    """Whether a name in the row's first two cells is a node of the other rows."""
    names = {cell for cell in row.cells[:2] if cell and not is_number(cell)}
    return any(not names.isdisjoint(other.cells[:2]) for other in others)


def commented_header(text: bytes, separator: str, width: int, options: ReadOptions) -> Row | None:
    """The last comment above the edges, if it names the columns as in SNAP and numpy.savetxt."""
    lines = read_comments(text).leading.decode().rstrip().split("\n")
    for mark in (separator, " "):
        for row in read_rows(lines[-1].lstrip("#% \t").encode(), mark):
            if len(row.cells) == width and names_the_ends(row, options):
                return Row(len(lines), row.cells)
    return None


class Columns(NamedTuple):
    source: int
    target: int
    weight: int | None
    decimal: str
    direction: int | None  # Gephi's Type
    ignored: list[int]


def choose_columns(layout: Layout, options: ReadOptions) -> Columns:
    flags = {"source": options.source, "target": options.target, "weight": options.weight}
    chosen = {role: _flagged(layout, role, flag) for role, flag in flags.items() if flag}
    if len(set(chosen.values())) < len(chosen):
        raise ValueError("--source, --target and --weight must name different columns")
    for role in [role for role in flags if role not in chosen]:
        named = [i for i in _free(layout, chosen) if role_of(layout.name(i)) == role]
        if len(named) > 1 and not (role == "weight" and options.ignore_weights):
            raise ValueError(f"{layout.describe(*named)} could each be the {role}; pass --{role}")
        if named:
            chosen[role] = named[0]

    if missing := [role for role in ("source", "target") if role not in chosen]:
        spare = _free(layout, chosen)
        if layout.header:
            spare = _ends_under_a_header(layout, spare, len(missing))
        elif not layout.comments.konect_kind:
            _check_first_columns(layout, chosen)
        if len(spare) < len(missing):
            raise ValueError(f"no column is left for the {missing[-1]}. {SAY_THE_LAYOUT}")
        chosen |= zip(missing, spare, strict=False)
    if options.ignore_weights:
        chosen.pop("weight", None)
    elif "weight" not in chosen and not layout.header:
        chosen |= _weight_by_position(layout, _free(layout, chosen), layout.comments)
    elif "weight" in chosen and not options.weight and not layout.values(chosen["weight"]):
        raise ValueError(f"{layout.sample[0]} has no weight; pass --ignore-weights to go without")

    for i in _free(layout, chosen):
        kinds = {value.casefold() for value in layout.values(i)}
        if layout.name(i).casefold() == "type" and kinds & {"directed", "undirected"}:
            chosen["direction"] = i
    weight = chosen.get("weight")
    weights = [] if weight is None else [(row, row.cell(weight)) for row in layout.sample]
    decimal = (options.decimal or decimal_mark(weights, layout.separator)) if weights else "."
    direction, ignored = chosen.get("direction"), _free(layout, chosen)
    return Columns(chosen["source"], chosen["target"], weight, decimal, direction, ignored)


def describe_table(layout: Layout, columns: Columns) -> list[str]:
    kind = f"KONECT {konect} edge list" if (konect := layout.comments.konect_kind) else "edge list"
    weight = None if columns.weight is None else layout.describe(columns.weight)
    (source, target), header = map(layout.describe, columns[:2]), layout.header
    notes = [
        f"{kind} separated by {SEPARATORS[layout.separator]} (--format)",
        f"header on line {header.line} (--no-header)" if header else "no header (--header)",
        f"source: {source}, target: {target} (--source, --target)",
        *weight_notes(weight, [layout.describe(column) for column in columns.ignored]),
    ]
    if columns.decimal == ",":
        notes.append("decimal commas (--decimal)")
    if columns.direction is not None:
        notes.append(f"direction: {layout.describe(columns.direction)}")
    if layout.titles:
        notes.append("skipped: " + ", ".join(map(str, layout.titles)))
    if b"undirected" in layout.comments.leading.lower():
        notes.append("a comment says 'undirected', which only the flag makes so")
    return notes


def decimal_mark(cells: list[tuple[Row, str]], separator: str) -> str:
    """Of a sample of weights, each with its row."""
    usual, other = ",." if separator == ";" else ".,"
    marked = [(row, cell) for row, cell in cells if other in cell]
    if not marked or any(usual in cell for _, cell in cells):
        return usual
    if all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
        raise ValueError(
            f"{marked[0][0]}: {other!r} may mark decimals or thousands; "
            f"pass --decimal {other} or remove the thousands marks"
        )
    return other


def _free(layout: Layout, chosen: dict[str, int]) -> list[int]:
    """The columns that have no role yet. Empty ones after the first two do not count."""
    free = (i for i in range(layout.width) if i not in chosen.values())
    return [i for i in free if i < 2 or layout.name(i) or layout.values(i)]


def _flagged(layout: Layout, role: str, flag: str) -> int:
    if flag.isdecimal() and 1 <= int(flag) <= layout.width:
        return int(flag) - 1
    columns = list(range(layout.width))
    named = [i for i in columns if layout.name(i).casefold() == flag.strip().casefold()]
    if len(named) != 1:
        raise ValueError(
            f"--{role} {flag!r} must be a number from 1 to {layout.width} "
            f"or the name of exactly one of {layout.describe(*columns)}"
        )
    return named[0]


def _ends_under_a_header(layout: Layout, spare: list[int], missing: int) -> list[int]:
    """A pair such as from_bus,to_bus or protein1,protein2, or else all that an index leaves."""
    if len(spare) > missing and spare[0] == 0 and _ROW_NAMES.fullmatch(layout.name(0)):
        spare = spare[1:]
    if missing == 2 and (ends := find_ends([layout.name(i) for i in spare])):
        return [spare[end] for end in ends]
    kinds = [kind_of(layout.name(i)) for i in spare]
    is_pair = missing == 2 and len(set(kinds[:2])) == 1 and len(set(kinds)) == len(kinds) - 1
    if is_pair or len(spare) <= missing:
        return spare
    raise ValueError(f"cannot tell which of {layout.describe(*spare)} are nodes. {SAY_THE_LAYOUT}")


def _check_first_columns(layout: Layout, chosen: dict[str, int]) -> None:
    """With no header, the ends are the first two columns only if little else could be."""
    if len(spare := _free(layout, chosen)) + len(chosen.keys() - {"weight"}) <= 2:
        return
    if chosen.get("weight") != 2 and any(layout.has_numbers(i) for i in spare if i > 2):
        doubt = f"cannot tell which of {layout.width:,} columns are nodes"
    elif _counts_rows(layout) and 0 in spare:
        doubt = "column 1 may be row numbers or nodes"
    elif any(FRACTION.fullmatch(value) for i in spare[:2] if i < 2 for value in layout.values(i)):
        doubt = "column 1 or 2 has fractions, so may be weights"
    else:
        return
    raise ValueError(f"{doubt}. {SAY_THE_LAYOUT}")


def _counts_rows(layout: Layout) -> bool:
    """Whether column 1 looks like pandas' index, before two columns that could be the nodes."""
    first, count = layout.values(0), len(layout.sample)
    if count < 2 or all(first != [str(i + base) for i in range(count)] for base in (0, 1)):
        return False
    following = layout.values(1) + layout.values(2)
    # A short weighted path counts up too. R leaves its row names out of the header.
    from_r = any(len(r.cells) == layout.width - 1 and not r.is_numeric for r in layout.titles)
    from_pandas = count >= 10 and layout.separator != " "
    numbers = (from_r or from_pandas) and all(map(str.isdecimal, following))
    return numbers or not any(map(is_number, following))


def _weight_by_position(layout: Layout, spare: list[int], comments: Comments) -> dict[str, int]:
    numeric = [i for i in spare if layout.has_numbers(i)]
    if not numeric or comments.konect_weights == "unweighted":
        return {}
    if comments.konect_weights == "dynamic":
        doubt = "column 3 of a dynamic KONECT file adds and removes edges"
    elif comments.konect_kind and numeric[0] == 2:
        return {"weight": 2}  # Column 4 is a time.
    elif numeric != [2]:
        doubt = f"cannot tell whether the weights are in {layout.describe(*numeric)}"
    elif all(_TIMESTAMP.fullmatch(value) for value in layout.values(2)):
        doubt = "column 3 may be times or weights"
    else:
        return {"weight": 2}
    raise ValueError(f"{doubt}. {SAY_THE_LAYOUT}")
