"""What a user can say about a graph file. Apart from the readers, so `--help` loads no torch."""

from dataclasses import dataclass

TABLES = ("edge_list", "edge_index", "matrix")
WITHOUT_COLUMNS = ("adjacency_list", "sif", "metis", "dimacs", "pajek", "mtx")
FORMATS = (*TABLES, *WITHOUT_COLUMNS, "graphml", "gml", "gexf", "node_link")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name."""

    undirected: bool = False
    ignore_weights: bool = False
    # A column's name in any letter case or its number from 1, or a saved vector's name.
    source: str | None = None
    target: str | None = None
    # The same, or an edge attribute in a format that names them, or an array beside an edge_index.
    weight: str | None = None
    # None decides from the file.
    header: bool | None = None
    # The weights' decimal mark, "." or ",". None decides from the file.
    decimal: str | None = None
    # One of FORMATS. None decides from the file.
    format: str | None = None
    # Whether sources and targets are different kinds of thing. None decides from the file.
    bipartite: bool | None = None
    # A workbook's sheet, or one of several saved arrays or MATLAB variables.
    part: str | None = None

    def refuse_columns(self, kind: str, has_attributes: bool = False) -> None:
        """For a format whose edges have no columns to choose from."""
        for flag in ("source", "target") if has_attributes else ("source", "target", "weight"):
            if getattr(self, flag):
                raise ValueError(f"{kind} has no columns for --{flag} to name")
