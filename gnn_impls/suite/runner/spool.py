"""The folder through which our plugin in asv and the benchmarks' processes talk."""

import os
from pathlib import Path

VARIABLE = "GNN_IMPLS_SPOOL"


def plan_path(tag: str) -> Path | None:
    """Holds a class's `params`, and in `tiers` the places of the preset's cells, then of others."""
    return _path(f"{tag}.json")


def record_path() -> Path | None:
    """Holds the cells that were timed since asv began on this commit."""
    return _path("record")


def _path(name: str) -> Path | None:
    return Path(os.environ[VARIABLE], name) if VARIABLE in os.environ else None
