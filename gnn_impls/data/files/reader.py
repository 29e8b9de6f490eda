"""Call the reader for a file's format, and build the Graph."""

import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from gnn_impls.data.formats import FORMATS
from gnn_impls.graph import Graph

from .content import CELL_BREAKS, check_stretches, plain_text, read_bytes
from .dimacs import read_dimacs
from .edge_list import read_edge_list
from .edges import Edges, Labels, add_missing_reverses, run_both_ways
from .gexf import read_gexf
from .limits import MAX_CELL_BYTES, check_counts
from .markup import read_gml, read_graphml
from .matrices import read_matrix_market
from .metis import read_metis
from .neighbours import read_adjacency_list, read_sif
from .options import ReadOptions
from .pajek import read_pajek
from .saved import is_saved, read_saved
from .shapes import read_by_shape
from .signatures import text_format, xml_format
from .text_edge_index import read_text_edge_index
from .text_matrix import read_text_matrix

_READERS: dict[str | None, Callable[[bytes, ReadOptions], Edges]] = {
    None: read_by_shape,
    "edge_list": read_edge_list,
    "edge_index": read_text_edge_index,
    "matrix": read_text_matrix,
    "adjacency_list": read_adjacency_list,
    "sif": read_sif,
    "metis": read_metis,
    "dimacs": read_dimacs,
    "pajek": read_pajek,
    "mtx": read_matrix_market,
    "graphml": read_graphml,
    "gml": read_gml,
    "gexf": read_gexf,
}


@dataclass(frozen=True)
class GraphFile:
    graph: Graph
    labels: Labels  # node index -> its id in the file
    description: str  # one line on how the file was read


def read_graph(path: str | Path, options: ReadOptions = ReadOptions()) -> GraphFile:  # noqa: B008
    """Read a graph file, or raise ValueError with the file, the cause and, if any, the line."""
    try:
        edges = _read_edges(Path(path), options)
        if np.any(edges.undirected):
            edges = run_both_ways(edges)
        if options.undirected and not np.all(edges.undirected):
            edges = add_missing_reverses(edges)
        return GraphFile(_build_graph(edges), edges.labels, "; ".join(edges.notes))
    except (EOFError, NotImplementedError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: the packed file is cut or damaged ({error})") from error
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_edges(path: Path, options: ReadOptions) -> Edges:
    if options.decimal not in (None, ".", ","):
        raise ValueError("--decimal must be '.' or ','")
    if options.format not in _READERS:
        raise ValueError(f"--format must be one of {', '.join(FORMATS)}, got {options.format!r}")
    data = read_bytes(path)
    if is_saved(data):
        return read_saved(data, options)
    if name := xml_format(data, options):  # XML declares its own encoding.
        return _READERS[name](data, options)
    data = plain_text(data)
    if not data or data.isspace():
        raise ValueError("the file is empty")
    check_stretches(data, CELL_BREAKS, MAX_CELL_BYTES, "a cell")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".graph" and options.format is None and options.header is None:
        with suppress(ValueError):  # METIS has so many checks that no edge list passes them.
            return read_metis(data, options)
    return _READERS[options.format or text_format(data, suffix, options)](data, options)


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
