"""What is timed in each kind of benchmark."""

from gnn_impls.suite.jobs.base import Job
from gnn_impls.suite.jobs.batches import BatchesJob
from gnn_impls.suite.jobs.epoch import EpochJob
from gnn_impls.suite.jobs.kernel import KernelJob
from gnn_impls.suite.jobs.layer import EdgeIndexJob, LayerJob

JOBS: dict[str, type[Job]] = {
    "layer": LayerJob,
    "edge_index": EdgeIndexJob,
    "kernel": KernelJob,
    "batches": BatchesJob,
    "epoch": EpochJob,
    "epoch_sparse": EpochJob,
}
