"""Call the reader for a file's format, and build the Graph."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from gnn_impls.data.formats import FORMATS
from gnn_impls.graph import Graph

from .content import CELL_BREAKS, check_stretches, plain_text, read_bytes
from .dimacs import read_dimacs
from .edge_list import read_edge_list
from .edges import Edges, Labels, Sides, add_missing_reverses, run_both_ways
from .gml import read_gml
from .grid import read_table
from .limits import MAX_CELL_BYTES, check_counts
from .matlab import read_matlab
from .matrices import read_matrix_market
from .metis import read_metis
from .neighbours import read_adjacency_list, read_sif
from .node_link import read_node_link
from .options import ReadOptions
from .pajek import read_pajek
from .saved import read_npy, read_npz, read_pt
from .sheets import parquet_as_text, workbook_as_text
from .signatures import binary_format, text_format, xml_format
from .xml_formats import read_gexf, read_graphml

_READERS: dict[str | None, Callable[[bytes, ReadOptions], Edges]] = {
    **dict.fromkeys([None, "edge_index", "matrix"], read_table),
    "edge_list": read_edge_list,
    "adjacency_list": read_adjacency_list,
    "sif": read_sif,
    "metis": read_metis,
    "dimacs": read_dimacs,
    "pajek": read_pajek,
    "mtx": read_matrix_market,
    "graphml": read_graphml,
    "gml": read_gml,
    "gexf": read_gexf,
    "node_link": read_node_link,
}
_ARRAY_READERS = {"npy": read_npy, "npz": read_npz, "pt": read_pt, "mat": read_matlab}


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
            edges = run_both_ways(edges)
        if options.undirected and not np.all(edges.undirected):
            edges = add_missing_reverses(edges)
        elif not np.all(edges.undirected):
            edges.notes.append("directions as in the file (--undirected)")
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
    if (binary := binary_format(data)) in _ARRAY_READERS:
        return _ARRAY_READERS[binary](data, options)
    if binary == "xlsx":
        text, sheet = workbook_as_text(data, options)
        return _read_sheet(text, f"Excel sheet {sheet!r} (--part)", options)
    if options.part:
        raise ValueError("--part names a sheet or a saved array, and this file has neither")
    if binary == "parquet":
        return _read_sheet(parquet_as_text(data), "Parquet", replace(options, header=True))
    if name := xml_format(data, options):  # XML declares its own encoding.
        return _READERS[name](data, options)
    return _read_text(data, Path(path.name.lower().removesuffix(".gz")).suffix, options)


def _read_sheet(text: bytes, kind: str, options: ReadOptions) -> Edges:
    edges = _read_text(text, "", options)
    edges.notes[0] = f"{kind}, {edges.notes[0].replace(' separated by tabs', '')}"
    return edges


def _read_text(data: bytes, suffix: str, options: ReadOptions) -> Edges:
    text = plain_text(data)
    if not text or text.isspace():
        raise ValueError("the file is empty")
    check_stretches(text, CELL_BREAKS, MAX_CELL_BYTES, "a cell")
    return _READERS[options.format or text_format(text, suffix, options)](text, options)


def _build_graph(edges: Edges) -> Graph:
    if len(edges.labels) == 0:
        raise ValueError("the graph has no nodes")
    check_counts(len(edges.labels), edges.index.shape[1])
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
