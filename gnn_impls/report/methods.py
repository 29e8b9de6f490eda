"""What the report calls the methods. One that is not listed is described by its group."""

from typing import Any, NamedTuple


class Group(NamedTuple):
    label: str
    description: str


# In the order of presentation, which begins with the three ways that tutorials teach.
GROUPS = {
    "tutorial": Group("tutorials' dense", "dense matrix, as tutorials write it"),
    "sparse": Group("COO and edge list", "sparse, edge by edge"),
    "dense": Group("dense", "dense matrix, tuned"),
    "csr": Group("CSR", "sparse matrix, compressed rows (CSR)"),
    "fused": Group("fused", "this project's compiled CSR kernels"),
    "auto": Group("auto", "this project's default choice"),
    "peer": Group("PyG", "PyG's own code"),
    "plugin": Group("plug-in", "a plug-in"),
    "layer": Group("your layer", "your own layer"),
    "floor": Group("floor", "only reads the neighbours' rows"),
}

_DESCRIPTIONS = {
    "coo": "sparse matrix, coordinates (COO)",
    "edge_list": "edge list: gather, then scatter",
    "torch_sparse": "CSR from the torch-sparse library",
    "pyg_sparse": "PyG on a CSR matrix",
    "pyg_compiled": "PyG under torch.compile",
}

# What a path of PyG's needs beyond the layer, in the lines to paste.
PEER_CODE = {
    "pyg_compiled": "torch.compile({})",
    "pyg_sparse": "{}  # on a sparse adj_t, built once",
}


def description(cell: Any) -> str:
    if (cell.task, cell.group) == ("model", "peer"):
        return "the model as it came"
    return _DESCRIPTIONS.get(cell.backend, GROUPS[cell.group].description)
