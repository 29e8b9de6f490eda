"""What one layer call costs on each back end in plain torch.

The bytes moved only have to tell a call of seconds from a call of minutes.
"""

from gnn_impls.aggregations.cost import Cost, Problem


def article(problem: Problem) -> Cost:
    matrix = problem.matrix_bytes
    if problem.kind.is_product:
        return Cost(matrix, 3 * matrix + problem.node_bytes, 8 * matrix, 4 * problem.nodes**3)
    if problem.kind.scores_by_product:
        scores, rows = problem.heads * matrix, 8 * problem.node_bytes
        return Cost(matrix, 3 * scores + rows, 5 * scores * _passes(problem))
    pairs = 2 * problem.channels * matrix  # of one head
    peak = pairs + matrix
    if problem.training:  # every head's pairs wait for the backward pass
        peak = problem.heads * (pairs + 2 * matrix) + pairs // (1 + problem.kind.scores_rows)
    return Cost(matrix, peak, problem.heads * pairs * (4 if problem.training else 2))


def dense(problem: Problem) -> Cost:
    matrix, passes = problem.matrix_bytes, _passes(problem)
    flops = 2 * problem.nodes**2 * problem.heads * problem.channels * passes
    if problem.kind.is_product:
        return Cost(matrix, 3 * problem.node_bytes, matrix * passes, flops)
    scores = problem.heads * matrix
    if problem.kind.scores_by_product:  # flash attention holds only a tile of them
        rows = (11 if problem.training else 8) * problem.node_bytes
        return Cost(matrix, rows, scores * passes, 2 * flops)
    row = problem.channels if problem.kind.scores_rows else 1
    from gnn_impls.backends.dense.matrices import CPU_BAND_NUMBERS, NARROWEST_BAND

    narrowest = NARROWEST_BAND * row * scores / max(problem.nodes, 1)
    band = min(row * scores, max(CPU_BAND_NUMBERS * problem.itemsize, narrowest))
    peak = (row + 1) * scores + 2 * band if problem.training else band + 2 * band / row
    return Cost(matrix, peak + 5 * problem.node_bytes, (row + 1) * scores * passes, flops)


def coo(problem: Problem) -> Cost:
    moved = 500 * problem.edges * problem.heads  # torch makes a call for each entry
    return _sparse(problem, "coo", 54, moved)


def csr(problem: Problem) -> Cost:
    moved = problem.message_bytes / 5 + 10 * _softmax_bytes(problem)
    return _sparse(problem, "csr", 32 if problem.training else 16, moved)


def torch_sparse(problem: Problem) -> Cost:
    moved = 2 * problem.message_bytes + 40 * _softmax_bytes(problem)
    return _sparse(problem, "torch_sparse", 38, moved)


def edge_list(problem: Problem) -> Cost:
    return _sparse(problem, "edge_list", 26, 6 * problem.message_bytes)


def _sparse(problem: Problem, backend: str, layout_per_edge: int, moved: float) -> Cost:
    """`moved` counts one forward pass, without the rows that are scored."""
    if problem.kind.scores_rows or (problem.kind.scores_by_product and backend != "csr"):
        moved += 4 * problem.message_bytes
    layout = layout_per_edge * problem.edges
    return Cost(layout, problem.peak_bytes(backend), moved * _passes(problem))


def _softmax_bytes(problem: Problem) -> int:
    return 0 if problem.kind.is_product else problem.score_bytes


def _passes(problem: Problem) -> int:
    return 3 if problem.training else 1
