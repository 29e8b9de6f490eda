"""The equality check and the benchmarks."""
