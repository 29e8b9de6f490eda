"""The machine and the code that a run describes."""

import hashlib
import platform
import re
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
import torch
from asv.machine import Machine

import gnn_impls
from gnn_impls import container, memory
from gnn_impls.suite.contenders.plugins import source_files

PACKAGE = Path(gnn_impls.__file__).parent
_PACKAGES = ("gnn-impls", "torch", "torch-geometric", "torch-sparse", "torch-scatter")
_TOOLS = ("llvmlite", "triton", "asv")


def describe(preset: str, tf32: bool, commit: str | None) -> dict[str, Any]:
    """Named after its hardware, so that no host name is stored."""
    hardware = Machine.get_defaults()
    cpu, cores = hardware["cpu"] or platform.machine(), psutil.cpu_count()
    vectors, (gpu, bandwidth) = torch.backends.cpu.get_cpu_capability(), _gpu()
    name = f"{cpu} {vectors} {cores} cores {gpu or ''}".lower()
    return {
        "machine": re.sub(r"\W+", "-", name).strip("-"),
        "cpu": f"{cpu} ({vectors})",
        "cores": cores,
        "ram_bytes": psutil.virtual_memory().total,
        "usable_cores": container.usable_cores(),
        "usable_bytes": memory.available_bytes(),
        "os": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "gpu": gpu,
        "gpu_bandwidth": bandwidth,
        "tf32": tf32,
        "versions": {
            name: found.version
            for name in (*_PACKAGES, *_TOOLS)
            for found in list(metadata.distributions(name=name))[:1]
        },
        "commit": commit,
        "preset": preset,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def source_digest(plugins: Sequence[str]) -> str:
    """Changes with any edit to the code that a run times."""
    timed = set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("suite/report/**/*.py"))
    paths = sorted(timed.union(*(source_files(Path(plugin)) for plugin in plugins)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:40]


def clean_commit() -> tuple[str, int] | None:
    """HEAD and its time in milliseconds, if the package runs unedited from a git checkout."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(
            ["git", "-C", str(PACKAGE), *arguments], text=True, stderr=subprocess.DEVNULL
        )

    try:
        if not git("ls-files", "__init__.py") or git("status", "--porcelain", "."):
            return None
        commit, seconds = git("show", "--no-patch", "--format=%H %at").split()
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit, int(seconds) * 1000


def _gpu() -> tuple[str | None, float | None]:
    """The card's name, and its memory bandwidth in bytes per second."""
    if not torch.cuda.is_available():
        return "Apple GPU" if torch.backends.mps.is_available() else None, None
    card = torch.cuda.get_device_properties(0)
    # The clock is in kHz, and each tick moves the bus's width twice.
    return card.name, 2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8
