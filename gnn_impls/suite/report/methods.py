"""What the report calls the methods, and how it draws them. One not listed goes by its group."""

from typing import Any, NamedTuple

# With what each is, in the order of presentation, which begins with what tutorials teach.
GROUPS = {
    "tutorial": "the tutorials' dense code",
    "dense": "dense matrix, tuned",
    "sparse": "sparse, edge by edge",
    "csr": "sparse matrix, compressed rows (CSR)",
    "fused": "this project's fused kernels",
    "auto": "this project's default choice",
    "peer": "PyG's own code",
    "plugin": "a plug-in",
    "layer": "your own layer",
    "floor": "only reads the neighbours' rows",
}


class Method(NamedTuple):
    prose: str
    colour: str  # after Okabe and Ito's colour-blind-safe palette, dark enough for a label
    marker: str  # tells it apart in a print without colour
    description: str = ""


METHODS = {
    "article": Method(GROUPS["tutorial"], "#d55e00", "X"),
    "dense": Method("dense", "#c48500", "s"),
    "coo": Method("COO", "#009e73", "o", "sparse matrix, coordinates (COO)"),
    "edge_list": Method("the edge list", "#6a3d9a", "^", "edge list: gather, then scatter"),
    "csr": Method("CSR", "#c9629b", "D"),
    "torch_sparse": Method("torch_sparse", "#2b9fd0", "v", "CSR from the torch-sparse library"),
    "fused_cpu": Method("the fused kernels", "#00458a", "P"),
    "fused_gpu": Method("the fused GPU kernels", "#00458a", "P"),
    "auto": Method("auto", "#5b7fa6", "p"),
    "floor": Method("reading alone", "#000000", "_"),
    "pyg": Method("PyG", "#4a4a4a", "<"),
    "pyg_sparse": Method("PyG sparse", "#858585", ">", "PyG on its fastest sparse format"),
    "pyg_compiled": Method("PyG compiled", "#7a6a58", "*", "PyG under torch.compile"),
}

# What a path of PyG's needs beyond the layer, in the lines to paste.
PEER_CODE = {
    "pyg_compiled": "torch.compile({})",
    "pyg_sparse": "{}  # with the graph as {form}, built once",
}


def prose(backend: str) -> str:
    return METHODS[backend].prose if backend in METHODS else backend


def label(backend: str) -> str:
    """For a line or a column."""
    return prose(backend).removeprefix("the ") if backend in METHODS else backend


def named(backend: str) -> str:
    """For advice, which gives the name to type. Only `article` does not explain itself."""
    return prose(backend) if backend == "article" else backend


def description(cell: Any) -> str:
    if (cell.task, cell.group) == ("model", "peer"):
        return "the model as it came"
    return (cell.backend in METHODS and METHODS[cell.backend].description) or GROUPS[cell.group]
