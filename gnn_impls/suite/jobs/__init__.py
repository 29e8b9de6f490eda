"""What is timed in each kind of benchmark."""

from pathlib import Path

from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.jobs.base import Job
from gnn_impls.suite.jobs.batches import BatchesJob
from gnn_impls.suite.jobs.epoch import EpochJob, SparseEpochJob
from gnn_impls.suite.jobs.kernel import FloorJob, KernelJob
from gnn_impls.suite.jobs.layer import EdgeIndexJob, LayerJob
from gnn_impls.suite.plan.cells import Cell

JOBS: dict[str, type[Job]] = {
    "layer": LayerJob,
    "edge_index": EdgeIndexJob,
    "kernel": KernelJob,
    "floor": FloorJob,
    "batches": BatchesJob,
    "epoch": EpochJob,
    "epoch_sparse": SparseEpochJob,
}


def new_job(cell: Cell, graph: Graph, shared: Path | None = None) -> Job:
    return JOBS[contenders.find(cell.backend).own_job or cell.task](cell, graph)
