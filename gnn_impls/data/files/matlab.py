"""MATLAB's .mat files, up to version 7."""

import io
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import scipy.io

from .content import parsing
from .edge_list import read_edge_list
from .edges import Edges
from .limits import check_counts, check_size
from .matrices import check_real, matrix_edges
from .options import ReadOptions

_NO_NUMBERS = ("cell", "struct", "object", "char", "function", "opaque", "unknown")
_EDGES = ("edges", "edge_index")
_HEADER_BYTES, _PACKED = 128, 15
# SciPy's reader crashes on some damaged files, so it gets a process of its own.
_LOAD = """import io, pickle, sys, scipy.io
file = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()), variable_names=sys.argv[1:])
pickle.dump(file[sys.argv[1]], sys.stdout.buffer)"""


def read_matlab(data: bytes, options: ReadOptions) -> Edges:
    with parsing("MATLAB data"):
        _check_unpacked_size(data)
        listed = scipy.io.whosmat(io.BytesIO(data))
    shapes = {
        name: shape
        for name, shape, kind in listed
        if kind not in _NO_NUMBERS and len(shape) == 2 and min(shape) > 1
    }
    square = [name for name, (rows, columns) in shapes.items() if rows == columns]
    likely = [name for name in shapes if name in (*square, *_EDGES)] or list(shapes)
    if ("Problem", (1, 1), "struct") in listed:  # as in the SuiteSparse collection
        shapes["Problem"], likely = (1, 1), [*likely, "Problem"]
    if not shapes:
        raise ValueError("the file holds no matrix; for a graph G, save A = adjacency(G)")
    name = options.choose_part("variable", list(shapes), likely)
    check_counts(nodes=min(shapes[name]))
    with parsing("MATLAB data"):
        command = [sys.executable, "-P", "-c", _LOAD, name]
        if (load := subprocess.run(command, input=data, capture_output=True)).returncode:
            raise ValueError(f"the variable {name!r} is damaged")
        value = pickle.loads(load.stdout)  # Our own process wrote it, and it holds only arrays.
        value = value["A"].item() if value.dtype.names else value
        check_real(value.dtype, name)
    kind = f"MATLAB variable {name!r} (--part)"
    rows, columns = value.shape
    is_list = options.format or name in _EDGES or (rows != columns and (columns <= 3 or rows == 2))
    if options.format == "matrix" or not (is_list and isinstance(value, np.ndarray)):
        return matrix_edges(value, kind, options, first=1)
    # Its ids may count from 0 or from 1, so they are labels, as in text.
    by_column = options.format == "edge_index" or (not options.format and rows == 2)
    text = io.BytesIO()
    np.savetxt(text, value.T if by_column else value, "%.17g" if value.dtype.kind == "f" else "%d")
    edges = read_edge_list(text.getvalue(), options)
    edges.notes[0] = f"{kind} with an edge in each {'column' if by_column else 'row'} (--format)"
    return edges


def _check_unpacked_size(data: bytes) -> None:
    """Each variable is packed by itself, and SciPy would unpack any amount."""
    end, size = _HEADER_BYTES, 0
    while end < len(data):
        kind, length = struct.unpack_from("<II" if data[126:128] == b"IM" else ">II", data, end)
        start, end, stream = end + 8, end + 8 + length, zlib.decompressobj()
        if end > len(data):
            raise ValueError("the file is cut")
        for block in range(start, end, 2**12) if kind == _PACKED else ():
            size += len(stream.decompress(data[block : min(block + 2**12, end)]))
            check_size(size, len(data))
