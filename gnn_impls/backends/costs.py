"""What one layer call costs on each back end in plain torch."""

from gnn_impls.backends.matrices import CPU_BAND_NUMBERS
from gnn_impls.backends.protocol import Cost, Problem


def article(problem: Problem) -> Cost:
    matrix = problem.matrix_bytes
    if problem.model == "gcn":
        return Cost(matrix, 3 * matrix + problem.node_bytes, 8 * matrix, 4 * problem.nodes**3)
    pairs = 2 * problem.channels * matrix
    peak = pairs + 3 * matrix
    if problem.training:
        peak = problem.heads * (pairs + 2 * matrix) + pairs
    return Cost(matrix, peak, problem.heads * pairs * (4 if problem.training else 2))


def dense(problem: Problem) -> Cost:
    matrix, passes = problem.matrix_bytes, 3 if problem.training else 1
    flops = 2 * problem.nodes**2 * problem.heads * problem.channels * passes
    if problem.model == "gcn":
        return Cost(matrix, 3 * problem.node_bytes, matrix * passes, flops)
    scores = problem.heads * matrix
    kept = 2 * scores if problem.training else 3 * min(scores, CPU_BAND_NUMBERS * 4)
    return Cost(matrix, kept + 6 * problem.node_bytes, 2 * scores * passes, flops)


def coo(problem: Problem) -> Cost:
    peak = 3.3 * problem.node_bytes
    if problem.model == "gat":
        peak += 4 * problem.score_bytes
        if problem.training:  # the values' backward gathers one head's rows at a time
            peak += problem.score_bytes + 3 * problem.message_bytes / problem.heads
    moved = problem.edges * problem.heads * 500 * (3 if problem.training else 1)
    return Cost(50 * problem.edges, peak, moved)


def torch_sparse(problem: Problem) -> Cost:
    peak: float = 3 * problem.node_bytes + (12 * problem.edges if problem.training else 0)
    moved = 2 * problem.message_bytes
    if problem.model == "gat":
        peak += (7.5 if problem.training else 5) * problem.score_bytes
        moved += 40 * problem.score_bytes
    return Cost(36 * problem.edges, peak, moved * (3 if problem.training else 1))


def edge_list(problem: Problem) -> Cost:
    messages, scores = problem.message_bytes, problem.score_bytes
    if problem.model == "gcn":
        peak = (2 if problem.training else 1) * messages + 32 * problem.edges
    else:
        peak = 4 * messages + 3 * scores if problem.training else messages + 3 * scores
    peak += 2 * problem.node_bytes
    return Cost(20 * problem.edges, peak, moved_bytes=6 * peak)


def csr(problem: Problem) -> Cost:
    peak = 3 * problem.node_bytes + (0 if problem.model == "gcn" else 4 * problem.score_bytes)
    return Cost(16 * problem.edges, peak, moved_bytes=problem.message_bytes + 6 * peak)
