"""The benchmarks that asv discovers. They live in the package so that a wheel carries them."""

import os

# asv forks its workers after importing this, and asking CUDA's runtime for devices spoils a fork.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
