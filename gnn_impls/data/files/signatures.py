"""Tell a format from how a file starts or, where the format has no signature, from its name."""

import io
import re
import zipfile

from .dimacs import PROBLEM_LINE
from .layout import names_the_ends
from .options import ReadOptions
from .rows import filled_lines, read_rows, separator_in

_HEAD_BYTES = 2**16
# No flag makes a graph of these.
_NEVER_READ = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file; fetch that with git lfs pull",
    rb"(?i:<!doctype html|<html)": "a web page; download the raw file",
    rb"\x80[\x02-\x05]|\(*(\([ld]|[\]}]|c[\w.]+\r?\n\w+\r?\n)(p[01]\r?\n|q[\0\1])": (
        "a pickle, or a .pt file from before torch 1.6, and is never loaded since that could run "
        "code; save the edge_index with torch.save or numpy.save"
    ),
    rb"MATLAB 7\.3|\x89HDF": "HDF5, as MATLAB's -v7.3 is; save it with -v7, or as CSV",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file; save it as a plain .xlsx",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|(?s:.{257})ustar[\0 ][0 ]": "an archive; unpack it first",
}
_BINARY = {rb"\x93NUMPY": "npy", rb"PAR1\x15": "parquet", rb"MATLAB 5\.0 MAT-file": "mat"}
_ZIP_MEMBERS = {"/data.pkl": "pt", "xl/workbook.xml": "xlsx", ".npy": "npz"}
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|graphml|gexf)")
_XML_ROOT = re.compile(rb"(?s:<!--.*?(?:-->|\Z))|<(?:\w+:)?(graphml|gexf)[\s>]")
_MATRIX_MARKET = re.compile(rb"\s*%+ ?MatrixMarket\s+(matrix|vector)", re.I)
_GML = re.compile(rb"^[ \t]*graph\s*\[", re.M)
_PAJEK = re.compile(rb"^[ \t]*\*vertices\s", re.I | re.M)
_JSON = re.compile(rb'\s*(\{\s*"|\[\s*[\[{])')
_DOT = re.compile(rb"^(strict )?(di)?graph\b.*\{", re.I | re.M)
_HAVE_SIGNATURES = ".mtx .npz .npy .pt .pth .graphml .gexf .parquet .xlsx"
_BY_NAME = {".sif": "sif", ".adjlist": "adjacency_list", ".metis": "metis", ".graph": "metis"}


def binary_format(data: bytes) -> str | None:
    """None for text. Raises for a file that is known to be no graph, or never read."""
    head = data[:_HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    for signature, what in _NEVER_READ.items():
        if re.match(signature, head):
            raise ValueError(f"this is {what}")
    if not data.startswith(b"PK\x03\x04"):
        return next((name for start, name in _BINARY.items() if re.match(start, data)), None)
    members = zipfile.ZipFile(io.BytesIO(data)).namelist()
    for ending, name in _ZIP_MEMBERS.items():
        if any(member.endswith(ending) for member in members):
            return name
    raise ValueError(f"this is a zip archive of {members[:4]}; unpack it, or save it as CSV")


def xml_format(data: bytes, options: ReadOptions) -> str | None:
    if not _XML.match(data):
        return None
    name = next(filter(None, _XML_ROOT.findall(data, 0, _HEAD_BYTES)), b"graphml").decode()
    if options.format not in (None, name):
        raise ValueError(f"this is XML, so --format {options.format} does not apply")
    return name


def text_format(text: bytes, suffix: str, options: ReadOptions) -> str | None:
    """None for a table that says nothing of itself."""
    if _MATRIX_MARKET.match(text):
        return "mtx"
    if suffix == ".gml" or _GML.search(text, 0, 4096):
        return "gml"
    if suffix in _HAVE_SIGNATURES.split():
        raise ValueError(f"line 1: this is not how a {suffix} file starts")
    if _PAJEK.search(text, 0, _HEAD_BYTES):
        return "pajek"
    if PROBLEM_LINE.match(text):
        return "dimacs"
    if suffix == ".json" or _JSON.match(text):
        return "node_link"
    if _DOT.search(text, 0, 4096):
        raise ValueError("DOT is not read; export an edge list or GraphML")
    has_header_flag = suffix == ".graph" and options.header is not None
    if options.source or options.target or options.weight or has_header_flag:
        return "edge_list"
    if suffix not in _BY_NAME:
        return None
    line = next(filled_lines(text), b"")[:_HEAD_BYTES]
    header = next(read_rows(line, separator_in(line)), None)
    return "edge_list" if header and names_the_ends(header, options) else _BY_NAME[suffix]
