"""Files saved by NumPy, SciPy and torch: .npy, .npz and .pt. No code in them is ever run."""

import io
import math
from typing import IO, Any

import numpy as np
import scipy.sparse
import torch
from numpy.lib import format as npy

from .arrays import ALONE, Arrays, array_edges
from .content import check_archive, parsing
from .edges import Edges
from .limits import check_counts, check_size
from .matrices import matrix_edges
from .options import ReadOptions

_ADJACENCY_ARRAYS = ["adj_data", "adj_indices", "adj_indptr", "adj_shape"]


def read_npy(data: bytes, options: ReadOptions) -> Edges:
    shapes = {ALONE: _check_array(io.BytesIO(data), len(data), ALONE)}
    arrays = Arrays("npy", shapes, lambda _: np.load(io.BytesIO(data), allow_pickle=False))
    return array_edges(arrays, options)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    with parsing("NumPy data"):
        is_first = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)[::2]


def _check_array(file: IO[bytes], size: int, name: str) -> tuple[int, ...]:
    """NumPy allocates what an array's header promises before it reads the array."""
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise ValueError(f"{name} is cut: it has fewer entries than its header promises")
    return shape


def read_npz(data: bytes, options: ReadOptions) -> Edges:
    with np.load(io.BytesIO(data), allow_pickle=False) as npz:

        def check(*names: str) -> None:
            members = [npz.zip.getinfo(f"{name}.npy") for name in names]
            check_size(sum(member.file_size for member in members), len(data))
            for member in members:
                _check_array(npz.zip.open(member), member.file_size, repr(member.filename))

        def load(name: str) -> np.ndarray:
            check(name)
            return npz[name]

        names = [name[:-4] for name in npz.zip.namelist() if name.endswith(".npy")]
        try:
            if set(_ADJACENCY_ARRAYS) <= set(npz) and not options.part:
                check(*_ADJACENCY_ARRAYS)
                *csr, shape = (npz[name] for name in _ADJACENCY_ARRAYS)
                matrix = scipy.sparse.csr_array(tuple(csr), shape=tuple(shape))
            elif "format" in npz and not options.part:
                check(*npz)
                matrix = scipy.sparse.load_npz(io.BytesIO(data))
            else:
                shapes = {name: _header(npz.zip.open(f"{name}.npy"))[0] for name in names}
                return array_edges(Arrays("npz", shapes, load), options)
        except (KeyError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
            raise ValueError(f"the arrays make no sparse matrix or edges: {error}") from error
    if options.format not in (None, "matrix"):
        raise ValueError(f"this is a sparse matrix, so --format {options.format} does not apply")
    return matrix_edges(matrix, f"npz, {matrix.format} matrix", options)


def read_pt(data: bytes, options: ReadOptions) -> Edges:
    """A tensor, or those of a dict or a PyG Data."""
    check_archive(data)
    saved = _load_pt(data)
    if not isinstance(saved, dict | torch.Tensor):
        raise ValueError(f"the file holds a {type(saved).__name__}; save one graph, as a PyG Data")
    named = saved if isinstance(saved, dict) else {ALONE: saved}
    tensors = {str(name): value for name, value in named.items() if isinstance(value, torch.Tensor)}
    if isinstance(count := named.get("num_nodes"), int):
        tensors["num_nodes"] = torch.tensor(float(count), dtype=torch.float64)

    def load(name: str) -> np.ndarray:
        tensor = tensors[name]
        if tensor.layout != torch.strided:
            raise ValueError(f"{name} is sparse; save its indices, or use scipy.sparse.save_npz")
        check_size(tensor.numel() * tensor.element_size(), len(data))  # It may be an expanded view.
        with parsing("tensor data"):
            tensor = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor  # EdgeIndex
            return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)

    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    return array_edges(Arrays("pt", shapes, load), options)


def _load_pt(data: bytes) -> Any:
    from torch_geometric import EdgeIndex
    from torch_geometric.data import Data
    from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    # Leaving the context forgets its classes, so leave out those that the user has allowed.
    classes = {Data, DataEdgeAttr, DataTensorAttr, GlobalStorage}
    classes -= set(torch.serialization.get_safe_globals())
    with torch.serialization.safe_globals(list(classes)):
        with parsing("torch data"):
            unknown = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
        if unknown:
            raise ValueError(
                f"loading {', '.join(sorted(unknown)[:3])} could run code; "
                "save the edge_index alone, or in a plain PyG Data"
            )
        with parsing("torch data"):
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            if isinstance(saved, tuple) and len(saved) > 1 and saved[1] is None:
                # The processed/data.pt of a PyG data set with one graph.
                saved = Data.from_dict(saved[0]) if isinstance(saved[0], dict) else saved[0]
            if isinstance(saved, EdgeIndex) and any(saved.sparse_size()):
                saved = Data(edge_index=saved)
            if not isinstance(saved, Data):
                return saved
            check_counts(edges=saved.num_edges)  # before PyG looks for the largest index
            return saved.to_dict() | {"num_nodes": saved.num_nodes}
