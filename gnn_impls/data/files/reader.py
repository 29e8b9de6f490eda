"""Tell a file's format, call the reader for it, and build the Graph."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from gnn_impls.graph import Graph

from ..options import FORMATS, TABLES, WITHOUT_COLUMNS, ReadOptions
from . import content
from .arrays import array_edges
from .columns import names_the_ends
from .edge_list import BadCell, read_edge_list
from .edges import FileEdges, Labels, Sides, lacks_reverse, with_reverses
from .grid import read_table
from .markup import read_gml, read_json, read_xml
from .neighbours import read_adjacency_list, read_sif
from .numbered import PROBLEM_LINE, read_dimacs, read_matrix_market, read_metis, read_pajek
from .rows import REAL, filled_lines, read_rows, separator_in
from .saved import open_matlab, open_npy, open_npz, open_pt
from .sheets import open_parquet, open_workbook

_READERS: dict[str | None, Callable[[bytes, ReadOptions], FileEdges]] = {
    **dict.fromkeys([None, "edge_index", "matrix"], read_table),
    "edge_list": read_edge_list,
    "adjacency_list": read_adjacency_list,
    "sif": read_sif,
    "metis": read_metis,
    "dimacs": read_dimacs,
    "pajek": read_pajek,
    "mtx": read_matrix_market,
    **dict.fromkeys(["graphml", "gexf"], read_xml),
    "gml": read_gml,
    "node_link": read_json,
}
_ARRAY_FILES = {"npy": open_npy, "npz": open_npz, "pt": open_pt, "mat": open_matlab}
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
_ZIP_MEMBERS = {"/data.pkl": "pt", "xl/workbook.xml": "excel", ".npy": "npz"}
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|graphml|gexf)")
_MATRIX_MARKET = re.compile(rb"\s*%+ ?MatrixMarket\s+(matrix|vector)", re.I)
_GML = re.compile(rb"^[ \t]*graph\s*\[", re.M)
_PAJEK = re.compile(rb"^[ \t]*\*vertices\s", re.I | re.M)
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])')
# A line `# source`, a line for each of its targets with any weight, and then the next source.
_LGL = re.compile(rb"\s*# (\S+)\n(?=(\S+))(?:[^#\s]+(?: +%s)? *\n+)++# \S+$" % REAL, re.M)
_DOT = re.compile(rb"^(strict )?(di)?graph\b.*\{", re.I | re.M)
_HAVE_SIGNATURES = ".mtx .npz .npy .pt .pth .graphml .gexf .parquet .xlsx .json"
_BY_NAME = {".sif": "sif", ".adjlist": "adjacency_list", ".metis": "metis", ".graph": "metis"}


@dataclass(frozen=True)
class GraphFile:
    graph: Graph
    labels: Labels  # node index -> its id in the file
    description: str  # one line on how the file was read, and the flags that would change that


def read_graph(path: str | Path, options: ReadOptions = ReadOptions()) -> GraphFile:  # noqa: B008
    """Read a graph file, or raise ValueError with the file, the cause and, if any, the line."""
    try:
        edges = _read_edges(Path(path), options)
        if isinstance(sides := edges.labels, Sides):
            edges = replace(edges, index=edges.index + np.array([[0], [len(sides.left)]]))
            counts = f"{len(sides.left):,} left and {len(sides.right):,} right nodes"
            edges.notes.append(f"bipartite, with {counts} (--no-bipartite)")
        elif options.bipartite:
            raise ValueError("the file declares one set of nodes, so --bipartite does not apply")
        if np.any(edges.undirected):
            edges = with_reverses(edges, edges.undirected)
        if (options.undirected or edges.needs_reverses) and not np.all(edges.undirected):
            edges = with_reverses(edges, lacks_reverse(edges))
        elif not np.all(edges.undirected):
            edges.notes.append("directions as in the file (--undirected)")
        return GraphFile(_build_graph(edges), edges.labels, "; ".join(edges.notes))
    except (EOFError, NotImplementedError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: the packed file is cut or damaged ({error})") from error
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _read_edges(path: Path, options: ReadOptions) -> FileEdges:
    if options.decimal not in (None, ".", ","):
        raise ValueError("--decimal must be '.' or ','")
    if options.format not in _READERS:
        raise ValueError(f"--format must be one of {', '.join(FORMATS)}, got {options.format!r}")
    data = content.read_bytes(path)
    if (binary := _binary_format(data)) in _ARRAY_FILES:
        return array_edges(_ARRAY_FILES[binary](data), options)
    if options.part and binary != "excel" and not _JSON.match(data):
        raise ValueError("--part names a sheet or a saved array, and this file has neither")
    if binary:
        return _read_sheet(binary, data, options)
    if _XML.match(data):  # XML declares its own encoding.
        return read_xml(data, options)
    return _read_text(data, Path(path.name.lower().removesuffix(".gz")).suffix, options)


def _read_sheet(kind: str, data: bytes, options: ReadOptions) -> FileEdges:
    options = replace(options, header=True) if kind == "parquet" else options
    try:
        sheet = (open_parquet if kind == "parquet" else open_workbook)(data, options)
        edges = _read_text(sheet.text, "", options)
    except ImportError as error:
        raise ValueError(
            f"reading {kind.title()} needs {error.name}. Save the table as CSV, or install the "
            f'{kind} extra: pip install ".[{kind}]" in a checkout of gnn-impls'
        ) from error
    except BadCell as bad:
        raise ValueError(f"{sheet.name_cell(bad.line, bad.column)} {bad.fault}") from bad
    edges.notes[0] = f"{sheet.kind}, {edges.notes[0].replace(' separated by tabs', '')}"
    return edges


def _read_text(data: bytes, suffix: str, options: ReadOptions) -> FileEdges:
    text = content.plain_text(data)
    if not text or text.isspace():
        raise ValueError("the file is empty")
    content.check_stretches(text, content.CELL_BREAKS, content.MAX_CELL_BYTES, "a cell")
    if _JSON.match(text) and options.format in (None, *TABLES):
        return read_json(text, options)
    if (name := options.format or _text_format(text, suffix, options)) in WITHOUT_COLUMNS:
        options.refuse_columns(f"the format {name}")
    return _READERS[name](text, options)


def _build_graph(edges: FileEdges) -> Graph:
    if len(edges.labels) == 0:
        raise ValueError("the graph has no nodes")
    content.check_counts(len(edges.labels), edges.index.shape[1])
    weight = None
    if edges.weight is not None:
        if not (finite := np.isfinite(edges.weight)).all():
            source, target = (edges.labels[node] for node in edges.index[:, finite.argmin()])
            raise ValueError(
                f"the weight of {source} -> {target} is not a finite number; "
                "--ignore-weights reads the graph without weights"
            )
        weight = torch.from_numpy(np.require(edges.weight, np.float64, ["C", "W"]))
    index = torch.from_numpy(np.require(edges.index, np.int64, ["C", "W"]))
    return Graph.from_edge_index(index, num_nodes=len(edges.labels), edge_weight=weight)


def _binary_format(data: bytes) -> str | None:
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


def _text_format(text: bytes, suffix: str, options: ReadOptions) -> str | None:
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
    if _DOT.search(text, 0, 4096):
        raise ValueError("DOT is not read; export an edge list or GraphML")
    if suffix == ".lgl" or ((lgl := _LGL.match(text)) and lgl[1].isdigit() == lgl[2].isdigit()):
        raise ValueError("LGL is not read; export an edge list, such as NCOL, or GraphML")
    has_header_flag = suffix == ".graph" and options.header is not None
    if options.source or options.target or options.weight or has_header_flag:
        return "edge_list"
    if suffix not in _BY_NAME:
        return None
    line = next(filled_lines(text), b"")[:_HEAD_BYTES]
    header = next(read_rows(line, separator_in(line)), None)
    return "edge_list" if header and names_the_ends(header, options) else _BY_NAME[suffix]
