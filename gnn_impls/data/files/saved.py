"""Files saved by NumPy, SciPy and torch: .npy, .npz and .pt. No code in them is ever run."""

import io
import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse
import torch

from .arrays import ALONE, Arrays, array_edges
from .content import parsing
from .edges import Edges
from .limits import check_size
from .matrices import sparse_edges
from .options import ReadOptions

_ZIP, _NPY = b"PK\x03\x04", b"\x93NUMPY"
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_ADJACENCY_ARRAYS = ["adj_data", "adj_indices", "adj_indptr", "adj_shape"]


def is_saved(data: bytes) -> bool:
    return data.startswith((_ZIP, _NPY, *_PICKLES))


def read_saved(data: bytes, options: ReadOptions) -> Edges:
    if data.startswith(_PICKLES):
        raise ValueError(
            "this is a pickle, or a .pt file from before torch 1.6, and is never loaded; "
            "save the edge_index with torch.save or numpy.save"
        )
    if data.startswith(_NPY):
        shapes = {ALONE: _header(io.BytesIO(data))[0]}
        return array_edges(Arrays("npy", shapes, lambda _: _load_npy(data)), options)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            check_size(sum(member.file_size for member in archive.infolist()), len(data))
            return array_edges(_tensors(data), options)
    return _read_npz(data, options)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    with parsing("NumPy data"):
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def _check_array(file: IO[bytes], size: int, name: str) -> None:
    """NumPy allocates what an array's header promises before it reads the array."""
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise ValueError(f"{name} is cut: it has fewer entries than its header promises")


def _load_npy(data: bytes) -> np.ndarray:
    _check_array(io.BytesIO(data), len(data), ALONE)
    return np.load(io.BytesIO(data), allow_pickle=False)


def _read_npz(data: bytes, options: ReadOptions) -> Edges:
    with np.load(io.BytesIO(data), allow_pickle=False) as npz:

        def check(*names: str) -> None:
            members = [npz.zip.getinfo(f"{name}.npy") for name in names]
            check_size(sum(member.file_size for member in members), len(data))
            for member in members:
                _check_array(npz.zip.open(member), member.file_size, repr(member.filename))

        def load(name: str) -> np.ndarray:
            check(name)
            return npz[name]

        try:
            if set(_ADJACENCY_ARRAYS) <= set(npz):
                check(*_ADJACENCY_ARRAYS)
                *csr, shape = (npz[name] for name in _ADJACENCY_ARRAYS)
                matrix = scipy.sparse.csr_array(tuple(csr), shape=tuple(shape))
            elif "format" in npz:
                check(*npz)
                matrix = scipy.sparse.load_npz(io.BytesIO(data))
            else:
                return array_edges(Arrays("npz", _member_shapes(npz.zip), load), options)
        except (KeyError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
            raise ValueError(f"the arrays make no sparse matrix or edges: {error}") from error
    if options.format not in (None, "matrix"):
        raise ValueError(f"this is a sparse matrix, so --format {options.format} does not apply")
    return sparse_edges(matrix, options)


def _member_shapes(archive: zipfile.ZipFile) -> dict[str, tuple[int, ...]]:
    return {
        name.removesuffix(".npy"): _header(archive.open(name))[0] if name.endswith(".npy") else ()
        for name in archive.namelist()
    }


def _tensors(data: bytes) -> Arrays:
    """A tensor, or those of a dict or a PyG Data."""
    saved = _load_pt(data)
    named = saved if isinstance(saved, dict) else {ALONE: saved}
    tensors = {
        str(name): torch.tensor(float(value), dtype=torch.float64)
        if isinstance(value, int)
        else value
        for name, value in named.items()
        if isinstance(value, torch.Tensor | int)
    }
    if not isinstance(saved, dict | torch.Tensor):
        raise ValueError(
            f"the file holds a {type(saved).__name__}; save one graph: its edge_index, or its Data"
        )

    def load(name: str) -> np.ndarray:
        tensor = tensors[name]
        if tensor.layout != torch.strided:
            raise ValueError(f"{name} is sparse; save its indices, or use scipy.sparse.save_npz")
        check_size(tensor.numel() * tensor.element_size(), len(data))  # It may be an expanded view.
        with parsing("tensor data"):
            tensor = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor  # EdgeIndex
            return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)

    return Arrays("pt", {name: tuple(tensor.shape) for name, tensor in tensors.items()}, load)


def _load_pt(data: bytes) -> Any:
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
                saved = saved[0]  # the processed/data.pt of a PyG data set with one graph
            return saved.to_dict() if isinstance(saved, Data) else saved
