"""The names that `--format` takes. Apart from the readers, so that `--help` loads no torch."""

FORMATS = (
    "edge_list",
    "edge_index",
    "matrix",
    "adjacency_list",
    "sif",
    "metis",
    "dimacs",
    "pajek",
    "mtx",
    "graphml",
    "gml",
    "gexf",
    "node_link",
)
