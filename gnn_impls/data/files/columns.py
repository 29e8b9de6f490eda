"""Which of an edge list's columns are the source, the target and the weight."""

import re
from typing import NamedTuple

from .comments import Comments
from .layout import Layout
from .names import kind_of, role_of
from .options import ReadOptions
from .rows import FRACTION, SAY_THE_LAYOUT, decimal_mark, is_number

_ROW_NAMES = re.compile(r"|index|edge[ _]?id|unnamed: 0", re.I)
_TIMESTAMP = re.compile(r"\d{9,}(\.\d*)?")


class Columns(NamedTuple):
    source: int
    target: int
    weight: int | None
    decimal: str
    direction: int | None  # Gephi's Type
    ignored: list[int]


def choose_columns(layout: Layout, comments: Comments, options: ReadOptions) -> Columns:
    flags = {"source": options.source, "target": options.target, "weight": options.weight}
    chosen = {role: _flagged(layout, role, flag) for role, flag in flags.items() if flag}
    if len(set(chosen.values())) < len(chosen):
        raise ValueError("--source, --target and --weight must name different columns")
    for role in [role for role in flags if role not in chosen]:
        named = [i for i in _free(layout, chosen) if role_of(layout.name(i)) == role]
        if len(named) > 1 and not (role == "weight" and options.ignore_weights):
            raise ValueError(f"{_listed(layout, named)} could each be the {role}; pass --{role}")
        if named:
            chosen[role] = named[0]

    if missing := [role for role in ("source", "target") if role not in chosen]:
        spare = _free(layout, chosen)
        if layout.header:
            spare = _ends_under_a_header(layout, spare, len(missing))
        elif not comments.konect_kind:
            _check_first_columns(layout, chosen)
        if len(spare) < len(missing):
            raise ValueError(f"no column is left for the {missing[-1]}. {SAY_THE_LAYOUT}")
        chosen |= zip(missing, spare, strict=False)
    if options.ignore_weights:
        chosen.pop("weight", None)
    elif "weight" not in chosen and not layout.header:
        chosen |= _weight_by_position(layout, _free(layout, chosen), comments)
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


def _free(layout: Layout, chosen: dict[str, int]) -> list[int]:
    """The columns that have no role yet. Empty ones after the first two do not count."""
    free = (i for i in range(layout.width) if i not in chosen.values())
    return [i for i in free if i < 2 or layout.name(i) or layout.values(i)]


def _listed(layout: Layout, columns: list[int]) -> str:
    return ", ".join(map(layout.describe, columns[:12]))


def _has_numbers(layout: Layout, column: int) -> bool:
    return any(map(is_number, layout.values(column)))


def _flagged(layout: Layout, role: str, flag: str) -> int:
    if flag.isdecimal() and 1 <= int(flag) <= layout.width:
        return int(flag) - 1
    columns = list(range(layout.width))
    named = [i for i in columns if layout.name(i).casefold() == flag.strip().casefold()]
    if len(named) != 1:
        raise ValueError(
            f"--{role} {flag!r} must be a number from 1 to {layout.width} "
            f"or the name of exactly one of {_listed(layout, columns)}"
        )
    return named[0]


def _ends_under_a_header(layout: Layout, spare: list[int], missing: int) -> list[int]:
    """All that an index leaves, or else a leading pair such as protein1 and protein2."""
    if len(spare) > missing and spare[0] == 0 and _ROW_NAMES.fullmatch(layout.name(0)):
        spare = spare[1:]
    kinds = [kind_of(layout.name(i)) for i in spare]
    is_pair = missing == 2 and len(set(kinds[:2])) == 1 and len(set(kinds)) == len(kinds) - 1
    if is_pair or len(spare) <= missing:
        return spare
    raise ValueError(f"cannot tell which of {_listed(layout, spare)} are nodes. {SAY_THE_LAYOUT}")


def _check_first_columns(layout: Layout, chosen: dict[str, int]) -> None:
    """With no header, the ends are the first two columns only if little else could be."""
    if len(spare := _free(layout, chosen)) + len(chosen.keys() - {"weight"}) <= 2:
        return
    if chosen.get("weight") != 2 and any(_has_numbers(layout, i) for i in spare if i > 2):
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
    numeric = [i for i in spare if _has_numbers(layout, i)]
    if not numeric or comments.konect_weights == "unweighted":
        return {}
    if comments.konect_weights == "dynamic":
        doubt = "column 3 of a dynamic KONECT file adds and removes edges"
    elif comments.konect_kind and numeric[0] == 2:
        return {"weight": 2}  # Column 4 is a time.
    elif numeric != [2]:
        doubt = f"cannot tell whether the weights are in {_listed(layout, numeric)}"
    elif all(_TIMESTAMP.fullmatch(value) for value in layout.values(2)):
        doubt = "column 3 may be times or weights"
    else:
        return {"weight": 2}
    raise ValueError(f"{doubt}. {SAY_THE_LAYOUT}")
