"""How large a graph file may be."""

MAX_NODES = 50_000_000
MAX_EDGES = 250_000_000
MAX_BYTES = 4 * 2**30
# Real graphs pack 3 to 50 times and bombs about 1,000 times. A small file may pack any way.
MAX_PACKING = 200
SMALL_BYTES = 64 * 2**20
MAX_LINE_BYTES = 2**20  # in an edge list or a matrix
MAX_CELL_BYTES = 16 * 2**20  # in any text


class OverLimit(ValueError):
    """The file is too large, in whatever format."""


def check_counts(nodes: int = 0, edges: int = 0) -> None:
    if nodes > MAX_NODES:
        raise OverLimit(f"{nodes:,} nodes are over the limit of {MAX_NODES:,}")
    if edges > MAX_EDGES:
        raise OverLimit(f"{edges:,} edges are over the limit of {MAX_EDGES:,}")


def check_size(unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise OverLimit(f"the unpacked size is over the limit of {MAX_BYTES:,} bytes")
    if unpacked > max(SMALL_BYTES, MAX_PACKING * packed):
        raise OverLimit(f"the file unpacks to over {MAX_PACKING} times its size, the limit")
