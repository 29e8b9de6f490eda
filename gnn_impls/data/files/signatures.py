"""Tell a format from how a file starts or, where the format has no signature, from its name."""

import re
from itertools import islice

from .dimacs import PROBLEM_LINE
from .layout import names_the_ends
from .options import ReadOptions
from .rows import SAMPLE_ROWS, filled_lines, read_rows, separator_in

_HEAD_BYTES = 2**16
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|graphml|gexf)")
_XML_ROOT = re.compile(rb"<(?:\w+:)?(graphml|gexf)[\s>]")
_MATRIX_MARKET = re.compile(rb"\s*%+ ?MatrixMarket\s+(matrix|vector)", re.I)
_GML = re.compile(rb"^[ \t]*graph\s*\[", re.M)
_PAJEK = re.compile(rb"^[ \t]*\*vertices\s", re.I | re.M)
_JSON_OR_DOT = re.compile(rb'\A\s*(\{\s*"|\[\s*[\[{])|^(strict )?(di)?graph\b.*\{', re.I | re.M)
_HAVE_SIGNATURES = (".mtx", ".npz", ".npy", ".pt", ".pth", ".graphml", ".gexf")
_LISTS = {".sif": "sif", ".adjlist": "adjacency_list"}


def xml_format(data: bytes, options: ReadOptions) -> str | None:
    if not _XML.match(data):
        return None
    root = _XML_ROOT.search(data, 0, _HEAD_BYTES)
    name = root[1].decode() if root else "graphml"
    if options.format not in (None, name):
        raise ValueError(f"this is XML, so --format {options.format} does not apply")
    return name


def text_format(text: bytes, suffix: str, options: ReadOptions) -> str | None:
    """None for a table that says nothing of itself."""
    if _MATRIX_MARKET.match(text):
        return "mtx"
    if suffix == ".gml" or _GML.search(text, 0, 4096):
        return "gml"
    if suffix in _HAVE_SIGNATURES:
        raise ValueError(f"line 1: this is not how a {suffix} file starts")
    if _PAJEK.search(text, 0, _HEAD_BYTES):
        return "pajek"
    if PROBLEM_LINE.match(text):
        return "dimacs"
    if _JSON_OR_DOT.search(text, 0, 4096):
        raise ValueError("JSON and DOT are not read; export an edge list or GraphML")
    if options.source or options.target or options.weight:
        return "edge_list"
    if suffix == ".graph" and options.header is not None:
        return "edge_list"
    if suffix == ".metis" or (suffix == ".graph" and _starts_with_counts(text)):
        return "metis"
    if suffix in _LISTS:
        first = next(filled_lines(text), b"")[:_HEAD_BYTES]
        header = next(read_rows(first, separator_in(first)), None)
        return "edge_list" if header and names_the_ends(header, options) else _LISTS[suffix]
    return None


def _starts_with_counts(text: bytes) -> bool:
    """Whether a .graph that is not valid METIS is a damaged one, rather than an edge list."""
    rows = [line.split() for line in islice(filled_lines(text), SAMPLE_ROWS)]
    if not rows or len(rows[0]) < 2 or not all(map(bytes.isdigit, rows[0])):
        return False
    is_ring = int(rows[0][0]) == int(rows[0][1]) >= len(rows) - 1 > 2
    return is_ring or len(set(map(len, rows))) > 1
