"""Named public data sets, read by PyG's loaders."""

from __future__ import annotations

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import platformdirs

if TYPE_CHECKING:
    from gnn_impls.graph import Graph


class _Source(NamedTuple):
    loader: str  # a class of torch_geometric.datasets
    folder: str
    files: tuple[str, ...]
    archive: str | None = None


def _planetoid(folder: str) -> _Source:
    parts = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
    return _Source("Planetoid", folder, tuple(f"ind.{folder.lower()}.{part}" for part in parts))


def _heterophilous(folder: str) -> _Source:
    return _Source("HeterophilousGraphDataset", folder, (f"{folder}.npz",))


_MUTAG_PARTS = ("A", "graph_indicator", "graph_labels", "node_labels", "edge_labels")
_SOURCES = {
    "cora": _planetoid("Cora"),
    "citeseer": _planetoid("CiteSeer"),
    "pubmed": _planetoid("PubMed"),
    "tolokers": _heterophilous("tolokers"),
    "minesweeper": _heterophilous("minesweeper"),
    "mutag": _Source(
        "TUDataset", "MUTAG", tuple(f"MUTAG_{part}.txt" for part in _MUTAG_PARTS), "MUTAG.zip"
    ),
}
NAMES = tuple(_SOURCES)


def load_dataset(name: str) -> Any:
    """PyG's dataset object, from `$GNN_IMPLS_DATA` or the user's cache, downloaded if missing."""
    if name.lower() not in _SOURCES:
        raise ValueError(f"unknown data set {name!r}: choose {', '.join(NAMES)}")
    import torch_geometric.datasets

    source = _SOURCES[name.lower()]
    loader = getattr(torch_geometric.datasets, source.loader)
    root = Path(os.environ.get("GNN_IMPLS_DATA") or platformdirs.user_cache_dir("gnn-impls"))
    root = root.expanduser().absolute()
    try:
        with redirect_stdout(sys.stderr):
            return loader(str(root), source.folder)
    except Exception as error:  # fsspec, aiohttp, pickle and NumPy each raise their own kinds
        origin = f"{loader.url}/{source.archive}" if source.archive else loader.url
        raise ValueError(
            f"could not load {source.folder} ({type(error).__name__}: {error}). Put "
            f"{', '.join(source.files)} from {origin} in {root / source.folder / 'raw'}. "
            f"{root / source.folder} must be writable; GNN_IMPLS_DATA names another root folder"
        ) from error


def load_graph(name: str) -> Graph:
    """The data set's graph. The graphs of a collection such as MUTAG stand side by side."""
    dataset = load_dataset(name)
    from torch_geometric.data import Batch

    from gnn_impls.graph import Graph

    whole = Batch.from_data_list(list(dataset))
    return Graph.from_edge_index(whole.edge_index, whole.num_nodes)
