"""What one layer call costs on each back end in plain torch.

The counts of live tensors were fitted to torch's allocations on a CPU, and a test holds them to
within a quarter. The bytes moved only have to tell a call of seconds from a call of minutes.
"""

from typing import NamedTuple

from gnn_impls.backends.shared.matrices import CPU_BAND_NUMBERS, NARROWEST_BAND
from gnn_impls.backends.shared.protocol import Cost, Problem


class Live(NamedTuple):
    """How many tensors of each size exist at a call's peak."""

    features: float  # [N, H, C]
    scores: float = 0  # [E, H]
    messages: float = 0  # [E, H, C]
    head_messages: float = 0  # [E, C]

    def bytes(self, problem: Problem) -> float:
        messages = self.messages + self.head_messages / problem.heads
        per_edge = self.scores * problem.score_bytes + messages * problem.message_bytes
        return self.features * problem.node_bytes + per_edge


# For each aggregation: inference, then training.
_COO = {
    "gcn": (Live(3), Live(3, scores=1)),
    "gat": (Live(3.2, scores=3.3), Live(3.7, scores=4.5, head_messages=3)),
    "pair": (Live(2, messages=3), Live(2, scores=3, messages=2.6, head_messages=1.4)),
}
_CSR = {
    "gcn": (Live(2), Live(3, scores=0.5)),
    "gat": (Live(3.3, scores=3.3), Live(4.7, scores=6.2)),
    "pair": (Live(2.3, scores=1.5, messages=2), Live(2, scores=1, messages=3)),
}
_TORCH_SPARSE = {
    "gcn": (Live(3), Live(3, scores=3)),
    "gat": (Live(3, scores=4.2), Live(4, scores=7.5)),
    "pair": (Live(2, messages=3), Live(2, scores=1, messages=3)),
}
_EDGE_LIST = {  # on the CPU, `index_add` also sorts the targets, in 32 bytes per edge
    "gcn": (Live(2, scores=8, messages=1), Live(1, scores=8, messages=2)),
    "gat": (Live(2, scores=3, messages=1), Live(2, scores=5, messages=4)),
    "pair": (Live(2, messages=3), Live(1, scores=4, messages=5)),
}


def article(problem: Problem) -> Cost:
    matrix = problem.matrix_bytes
    if problem.model == "gcn":
        return Cost(matrix, 3 * matrix + problem.node_bytes, 8 * matrix, 4 * problem.nodes**3)
    pairs = 2 * problem.channels * matrix  # of one head
    peak = pairs + matrix
    if problem.training:  # every head's pairs wait for the backward pass
        peak = problem.heads * (pairs + 2 * matrix) + pairs // (1 if problem.model == "gat" else 2)
    return Cost(matrix, peak, problem.heads * pairs * (4 if problem.training else 2))


def dense(problem: Problem) -> Cost:
    matrix, passes = problem.matrix_bytes, _passes(problem)
    flops = 2 * problem.nodes**2 * problem.heads * problem.channels * passes
    if problem.model == "gcn":
        return Cost(matrix, 3 * problem.node_bytes, matrix * passes, flops)
    scores = problem.heads * matrix
    # For each score, pair attention first makes a row of C numbers.
    row = 1 if problem.model == "gat" else problem.channels
    narrowest = NARROWEST_BAND * row * scores / max(problem.nodes, 1)
    band = min(row * scores, max(CPU_BAND_NUMBERS * problem.itemsize, narrowest))
    peak = (row + 1) * scores + 2 * band if problem.training else band + 2 * band / row
    return Cost(matrix, peak + 5 * problem.node_bytes, (row + 1) * scores * passes, flops)


def coo(problem: Problem) -> Cost:
    moved = 500 * problem.edges * problem.heads  # torch makes a call for each entry
    return _sparse(problem, _COO, 54, moved)


def csr(problem: Problem) -> Cost:
    moved = problem.message_bytes / 5 + (0 if problem.model == "gcn" else 10 * problem.score_bytes)
    return _sparse(problem, _CSR, 32 if problem.training else 16, moved)


def torch_sparse(problem: Problem) -> Cost:
    moved = 2 * problem.message_bytes + (0 if problem.model == "gcn" else 40 * problem.score_bytes)
    return _sparse(problem, _TORCH_SPARSE, 38, moved)


def edge_list(problem: Problem) -> Cost:
    return _sparse(problem, _EDGE_LIST, 26, 6 * problem.message_bytes)


def _sparse(
    problem: Problem, live: dict[str, tuple[Live, Live]], layout_per_edge: int, moved: float
) -> Cost:
    """`moved` counts one forward pass, without the rows that pair attention scores."""
    if problem.model == "pair":
        moved += 4 * problem.message_bytes
    peak = live[problem.model][problem.training].bytes(problem)
    return Cost(layout_per_edge * problem.edges, peak, moved * _passes(problem))


def _passes(problem: Problem) -> int:
    return 3 if problem.training else 1
