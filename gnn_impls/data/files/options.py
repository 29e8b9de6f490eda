"""What a user can say about a graph file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name."""

    undirected: bool = False
    ignore_weights: bool = False
    # A column's name in any letter case, or its number from 1.
    source: str | None = None
    target: str | None = None
    # The same, or an edge attribute in GraphML, GML and GEXF, or an array beside an edge_index.
    weight: str | None = None
    # None decides from the file.
    header: bool | None = None
    # The weights' decimal mark, "." or ",". None decides from the file.
    decimal: str | None = None
    # One of formats.FORMATS. None decides from the file.
    format: str | None = None

    def refuse_columns(self, kind: str, has_attributes: bool = False) -> None:
        """For a format whose edges have no columns to choose from."""
        for flag in ("source", "target") if has_attributes else ("source", "target", "weight"):
            if getattr(self, flag):
                raise ValueError(f"{kind} has no columns for --{flag} to name")
