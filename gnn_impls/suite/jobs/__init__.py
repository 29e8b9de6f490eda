"""What is timed in each kind of benchmark."""

from pathlib import Path

from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.jobs import batches, epoch, kernel, layer, served
from gnn_impls.suite.jobs.base import Job

# By task, and then by variant.
JOBS: dict[str, dict[str, type[Job]]] = {
    "layer": {"": layer.LayerJob, "bipartite": layer.BipartiteJob, "edge8": layer.EdgeFeaturesJob},
    "edge_index": {"": layer.EdgeIndexJob},
    "kernel": {"": kernel.KernelJob},
    "floor": {"": kernel.FloorJob},
    "batches": {
        **dict.fromkeys(["", "molecules1", "molecules128"], batches.MoleculesJob),
        "sampled": batches.NeighbourhoodsJob,
    },
    "epoch": {
        "": epoch.EpochJob,
        **dict.fromkeys(["textbook", "textbook_torch_dropout"], epoch.TextbookJob),
        "residual256": epoch.ResidualEpochJob,
        "sampled": epoch.SampledEpochJob,
    },
    "epoch_sparse": {"": epoch.SparseEpochJob},
    "accelerated": dict.fromkeys(["repeated", "new"], served.ServedJob),
}


def new_job(cell: Cell, graph: Graph, shared: Path | None = None) -> Job:
    job = JOBS[contenders.find(cell.backend).own_job or cell.task][cell.variant]
    if not job.serves(cell.model):
        title = find_model(cell.model).title
        raise ValueError(f"the benchmark {f'{cell.task} {cell.variant}'.strip()!r} has no {title}")
    return job(cell, graph, shared)


def check_bytes(cell: Cell, graph: Graph) -> int:
    """The predicted memory of a layer job's inputs and its float64 reference."""
    problem = contenders.problem_of(cell, graph)
    values = problem.nodes * max(cell.in_channels, cell.heads * cell.out_channels)
    return 8 * values * (10 if problem.training else 6) + 128 * problem.edges
