from gnn_impls.suite.benchmarks.timings import Batches, EdgeIndex, Epoch, EpochSparse, Kernel, Layer

__all__ = ["Batches", "EdgeIndex", "Epoch", "EpochSparse", "Kernel", "Layer"]
