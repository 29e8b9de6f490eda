"""What a header's names say about their columns."""

import re

_NAMES = {
    "source": "source src from origin sender node1 id1 startid",
    "target": "target dst to dest destination tgt trg receiver recipient node2 id2 endid",
    "weight": "weight weights edgeweight wt w",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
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


def role_of(name: str) -> str | None:
    """The role that a name such as `Source`, `src_id`, `FromNodeId` or `Weight (kg)` gives."""
    word = re.sub(r"\(.*\)|[\W_]", "", name.casefold())
    return _ROLES.get(word) or _ROLES.get(word.removesuffix("id").removesuffix("node"))


def kind_of(name: str) -> tuple[str, ...]:
    """The same for `gene_a` and `gene_b`, `fromUser` and `toUser`, or `caller` and `callee`."""
    words = (word.casefold() for word in _WORD.findall(name))
    kept = (word for word in words if not _ENDS.fullmatch(word))
    return tuple(re.sub("(ing|ed|ee|er|or)$", "~", word) for word in kept)


def hinted_names(text: str) -> list[str]:
    """Names such as `# user item` in the last line of a comment or a title, which is no header."""
    return list(hint.groups()) if (hint := _HINT.match(text.rstrip().rpartition("\n")[2])) else []


def name_two_kinds(source: str, target: str) -> bool:
    """Whether the names leave it open that the columns number different things."""
    if initials := _INITIALS.fullmatch(f"{source} {target}"):
        first, second = map(str.casefold, initials.groups())
        if ord(second) - ord(first) not in (0, 1) and first + second not in _END_INITIALS:
            return True
    if "(" not in source and (role_of(source), role_of(target)) == ("source", "target"):
        return False  # Neo4j names the kind in brackets.
    is_peer = not kind_of(target) and re.search("friend|follow|neighbo", target, re.I)
    return kind_of(source) != kind_of(target) and not is_peer
