"""Open the files of NumPy, SciPy, torch and MATLAB as named arrays. No code in them is run."""

import io
import math
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import scipy.sparse
import torch
from numpy.lib import format as npy

from .arrays import ALONE, AnyMatrix, Arrays
from .content import check_archive, check_counts, check_size, parsing

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_MAT_HEADER_BYTES, _MAT_PACKED = 128, 15
_MAT_CLASSES = (2, *range(5, 16))  # structs and numbers, but no cells, text or objects
# SciPy's reader crashes on some damaged files, so it gets a process of its own.
_LOAD_MAT = """import io, pickle, sys, scipy.io
variables = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()), simplify_cells=True)
pickle.dump({k: v for k, v in variables.items() if k[:2] != "__"}, sys.stdout.buffer)"""


def open_npy(data: bytes) -> Arrays:
    return open_values("npy", _read_npy(io.BytesIO(data), len(data), ALONE))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    with parsing("NumPy data"):
        is_first = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)[::2]


def _read_npy(file: IO[bytes], size: int, name: str) -> np.ndarray:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    # NumPy allocates what the header promises before it reads the array.
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise ValueError(f"{name} is cut: it has fewer entries than its header promises")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def open_npz(data: bytes) -> Arrays:
    """The parts of a sparse matrix, such as `adj_data` or `adj.indptr`, also count as one array."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    sizes = {m.filename[:-4]: m.file_size for m in archive.infolist() if m.filename[-4:] == ".npy"}
    shapes = {name: _header(archive.open(f"{name}.npy"))[0] for name in sizes}
    sparse: dict[str, list[str]] = {}

    def read(*names: str) -> list[np.ndarray]:
        check_size(sum(sizes[name] for name in names), len(data))
        return [_read_npy(archive.open(f"{name}.npy"), sizes[name], name) for name in names]

    def load(name: str) -> AnyMatrix:
        parts = read(*sparse.get(name, [name]))  # which also checks them for SciPy
        if name not in sparse:
            return parts[0]
        with parsing("sparse matrix data"):
            if name == ALONE and "format" in sizes:
                return scipy.sparse.load_npz(io.BytesIO(data))
            return scipy.sparse.csr_array(tuple(parts[:3]), shape=tuple(parts[3]))

    for start in [name.removesuffix("shape") for name in sizes if name.endswith("shape")]:
        is_from_scipy = not start and "format" in sizes
        parts = list(sizes) if is_from_scipy else [start + part for part in _CSR_PARTS]
        if set(parts) <= set(sizes):
            sparse[name := start.rstrip("._") or ALONE] = parts
            shapes[name] = tuple(read(f"{start}shape")[0].ravel()[:3].tolist())
    return Arrays("npz", shapes, load, sparse)


def open_values(kind: str, values: object, file_bytes: int = 0) -> Arrays:
    """The arrays among loaded values. One in an inner dict or a struct has a name such as `G.A`."""
    arrays: dict[str, AnyMatrix | torch.Tensor] = {}

    def find(value: object, name: str) -> None:
        if isinstance(value, dict) and name.count(".") < 3:
            for key, inner in value.items():
                find(inner, f"{name}.{key}" if name else str(key))
        elif isinstance(value, np.ndarray | torch.Tensor) or scipy.sparse.issparse(value):
            arrays[name or ALONE] = value
        elif isinstance(value, int | float) or (isinstance(value, list) and kind == "JSON"):
            with suppress(ValueError):  # Rows of different lengths are no array.
                arrays[name] = np.array(value)

    def load(name: str) -> AnyMatrix:
        if not isinstance(array := arrays[name], torch.Tensor):
            return array
        if array.layout != torch.strided:
            raise ValueError(f"{name} is sparse; save its indices, or use scipy.sparse.save_npz")
        check_size(array.numel() * array.element_size(), file_bytes)  # It may be an expanded view.
        with parsing("tensor data"):
            array = array.as_tensor() if hasattr(array, "as_tensor") else array  # EdgeIndex
            return (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)

    find(values, "")
    shapes = {name: tuple(array.shape) for name, array in arrays.items()}
    sparse = [name for name, array in arrays.items() if scipy.sparse.issparse(array)]
    return Arrays(kind, shapes, load, sparse, first=int(kind == "MATLAB"))


def open_matlab(data: bytes) -> Arrays:
    """A .mat file up to version 7."""
    with parsing("MATLAB data"):
        wanted = data[:_MAT_HEADER_BYTES] + b"".join(_numeric_variables(data))
        command = [sys.executable, "-P", "-c", _LOAD_MAT]
        if (load := subprocess.run(command, input=wanted, capture_output=True)).returncode:
            raise ValueError("a variable is damaged")
    # Our own process wrote the pickle, and it holds only arrays.
    arrays = open_values("MATLAB", pickle.loads(load.stdout))
    if not arrays.shapes:
        raise ValueError("the file holds no matrix; for a graph G, save A = adjacency(G)")
    return arrays


def _numeric_variables(data: bytes) -> Iterator[bytes]:
    """Each is packed by itself. SciPy would unpack any amount, and fails on some other classes."""
    end, size, order = _MAT_HEADER_BYTES, 0, "<" if data[126:128] == b"IM" else ">"
    while end < len(data):
        kind, length = struct.unpack_from(f"{order}II", data, end)
        variable, end = data[end : end + 8 + length], end + 8 + length
        if end > len(data):
            raise ValueError("the file is cut")
        stream, is_packed = zlib.decompressobj(), kind == _MAT_PACKED
        head = zlib.decompressobj().decompress(variable[8:], 20) if is_packed else variable
        if struct.unpack_from(f"{order}I", head, 16)[0] & 0xFF in _MAT_CLASSES:
            for start in range(8, len(variable), 2**12) if is_packed else ():
                size += len(stream.decompress(variable[start : start + 2**12]))
                check_size(size, len(data))
            yield variable


def open_pt(data: bytes) -> Arrays:
    """A tensor, or those of a dict or a PyG Data."""
    from torch_geometric import EdgeIndex
    from torch_geometric.data import Data
    from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    check_archive(data)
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
            if isinstance(saved, Data):
                check_counts(edges=saved.num_edges)  # before PyG looks for the largest index
                saved = saved.to_dict() | {"num_nodes": saved.num_nodes}
    if not isinstance(saved, dict | torch.Tensor):
        raise ValueError(f"the file holds a {type(saved).__name__}; save one graph, as a PyG Data")
    return open_values("pt", saved, len(data))
