"""Which of an edge list's columns are the source, the target and the weight."""

import re
from dataclasses import dataclass

from .comments import Comments
from .fit import FEW_COLUMNS
from .layout import Layout, role_of
from .options import ReadOptions
from .rows import FRACTION, OTHER_FORMATS, decimal_mark, is_number

_ROW_NAMES = re.compile(r"|id|index|edge[ _]?id|unnamed: 0", re.I)
_TIMESTAMP = re.compile(r"\d{9,}(\.\d*)?")
_PAIRED_NAMES = re.compile(r"(.+)1\n\1[2]|(.+)a\n\2b", re.I)
_NAME_THE_ENDS = "name the columns with --source and --target"
_NAME_THE_WEIGHTS = "pass --weight with a column's number, or --ignore-weights"


@dataclass(frozen=True)
class Columns:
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
        chosen |= zip(missing, _ends_by_position(layout, spare, missing, options), strict=False)
    if options.ignore_weights:
        chosen.pop("weight", None)
    elif "weight" not in chosen and not layout.has_names:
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
    ignored = _free(layout, chosen)
    return Columns(
        chosen["source"], chosen["target"], weight, decimal, chosen.get("direction"), ignored
    )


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


def _ends_by_position(
    layout: Layout, spare: list[int], missing: list[str], options: ReadOptions
) -> list[int]:
    if layout.has_names and len(spare) > len(missing):
        # Beside columns of its own kind, `id` may be the node whose neighbours they are.
        is_node = spare[0] == 0 and layout.name(0).casefold() == "id" and len(missing) == 2
        is_node = is_node and _has_numbers(layout, 0) == _has_numbers(layout, spare[1])
        listed = _listed(layout, spare)
        spare = [i for i in spare if not _ROW_NAMES.fullmatch(layout.name(i)) or i > 0]
        is_clear = _ends_with_kinds(layout, spare, missing) or _starts_with_a_pair(
            layout, spare, missing
        )
        if is_node or (len(spare) > len(missing) and not is_clear):
            raise ValueError(
                f"cannot tell which of {listed} are the edge's ends; "
                f"{_NAME_THE_ENDS}, and any weights with --weight; {OTHER_FORMATS}"
            )
    if len(spare) < len(missing):
        raise ValueError(f"no column is left for the {missing[-1]}; {_NAME_THE_ENDS}")
    if len(spare) > 2 and not layout.has_names and not (options.source or options.target):
        advice = f"{_NAME_THE_ENDS}; {OTHER_FORMATS}"
        if _is_wider_than_long(layout):
            raise ValueError(
                f"with {layout.width:,} columns, this looks like a matrix or an edge_index that "
                "is cut or damaged: --format matrix or edge_index says where. If each row is one "
                f"edge, {_NAME_THE_ENDS}"
            )
        if _counts_rows(layout):
            raise ValueError(f"column 1 may be row numbers or nodes; {advice}")
        if any(FRACTION.fullmatch(value) for value in layout.values(0) + layout.values(1)):
            raise ValueError(f"column 1 or 2 has fractions, so may be weights; {advice}")
    return spare


def _ends_with_kinds(layout: Layout, spare: list[int], missing: list[str]) -> bool:
    """Numbers, then only text with fewer values than they have. In triples, it has more."""
    ends, others = spare[: len(missing)], spare[len(missing) :]
    nodes = len(set(layout.values(ends[-1])))
    numeric = [i for i in spare if _has_numbers(layout, i)]
    return numeric == ends and all(len(set(layout.values(i))) < nodes for i in others)


def _starts_with_a_pair(layout: Layout, spare: list[int], missing: list[str]) -> bool:
    """Such as protein1 and protein2, or gene_a and gene_b, but not the first two of V1, V2, V3."""
    names = [layout.name(i) for i in spare]
    is_pair = len(missing) == 2 and _PAIRED_NAMES.fullmatch("\n".join(names[:2])) is not None
    return is_pair and not any(name[:-1] == names[0][:-1] for name in names[2:])


def _is_wider_than_long(layout: Layout) -> bool:
    numbers = sum(map(is_number, layout.sample[-1].cells))
    return numbers > FEW_COLUMNS and len(layout.sample) <= layout.width + 1


def _counts_rows(layout: Layout) -> bool:
    """Whether column 1 looks like pandas' index, before two columns that could be the nodes."""
    first, count = layout.values(0), len(layout.sample)
    if count < 2 or all(first != [str(i + base) for i in range(count)] for base in (0, 1)):
        return False
    following = layout.values(1) + layout.values(2)
    # A short weighted path counts up too. R leaves its row names out of the header.
    from_r = bool(layout.titles) and len(layout.titles[-1].cells) == layout.width - 1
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
        raise ValueError(f"{doubt}; {OTHER_FORMATS}; if it is, {_NAME_THE_WEIGHTS}")
    elif all(_TIMESTAMP.fullmatch(value) for value in layout.values(2)):
        doubt = "column 3 may be times or weights"
    else:
        return {"weight": 2}
    raise ValueError(f"{doubt}; {_NAME_THE_WEIGHTS}")
