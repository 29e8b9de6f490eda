"""Tell a file's format, call its reader and build the Graph."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from gnn_impls.graph import Graph

from .content import plain_text, read_bytes
from .edge_list import read_edge_list
from .edges import Edges, Labels, add_reverses
from .limits import check_counts
from .markup import read_gml, read_graphml
from .matrices import read_matrix_market, read_npz
from .options import ReadOptions

_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|graphml)")
_MATRIX_MARKET = re.compile(rb"\s*%+ ?MatrixMarket\s+(matrix|vector)", re.I)
_GML = re.compile(rb"^[ \t]*graph\s*\[", re.M)
_JSON_PAJEK_OR_DOT = re.compile(
    rb'\A\s*(\{\s*"|\[\s*[\[{])|^\*vertices\s|^(strict )?(di)?graph\b.*\{', re.I | re.M
)


@dataclass(frozen=True)
class GraphFile:
    graph: Graph
    labels: Labels  # node index -> its id in the file
    description: str  # one line on how the file was read


def read_graph(path: str | Path, options: ReadOptions = ReadOptions()) -> GraphFile:  # noqa: B008
    """Read a graph file, or raise ValueError with the file, the cause and, if any, the line."""
    try:
        edges = _read_edges(Path(path), options)
        chosen = options.undirected or edges.undirected
        if np.any(chosen):
            edges = add_reverses(edges, chosen)
        return GraphFile(_build_graph(edges), edges.labels, "; ".join(edges.notes))
    except (EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: the packed file is cut or damaged ({error})") from error
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_edges(path: Path, options: ReadOptions) -> Edges:
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return read_npz(data, options)
    if _XML.match(data):
        return read_graphml(data, options)
    data = plain_text(data)
    if not data or data.isspace():
        raise ValueError("the file is empty")
    if _MATRIX_MARKET.match(data):
        return read_matrix_market(data, options)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    head = data[:4096]
    if suffix == ".gml" or _GML.search(head):
        return read_gml(data, options)
    if suffix in (".mtx", ".npz", ".graphml"):
        raise ValueError(f"line 1: this is not how a {suffix} file starts")
    if _JSON_PAJEK_OR_DOT.search(head):
        raise ValueError("JSON, Pajek and DOT are not read; export an edge list or GraphML")
    return read_edge_list(data, options)


def _build_graph(edges: Edges) -> Graph:
    if len(edges.labels) == 0:
        raise ValueError("the graph has no nodes")
    check_counts(len(edges.labels), edges.index.shape[1])
    weight = None
    if edges.weight is not None:
        finite = np.isfinite(edges.weight)
        if not finite.all():
            source, target = (edges.labels[node] for node in edges.index[:, finite.argmin()])
            raise ValueError(
                f"the weight of {source} -> {target} is not a finite number; "
                "--ignore-weights reads the graph without weights"
            )
        weight = torch.from_numpy(np.require(edges.weight, np.float64, ["C", "W"]))
    index = torch.from_numpy(np.require(edges.index, np.int64, ["C", "W"]))
    return Graph.from_edge_index(index, num_nodes=len(edges.labels), edge_weight=weight)
