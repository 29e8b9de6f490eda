"""OLD and NEW: each is an interpreter, and a copy of the package for it to run."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import gnn_impls
from gnn_impls.suite.runner.host import SERVER, Host, HostDied
from gnn_impls.suite.runner.messages import PROTOCOL


@dataclass(frozen=True)
class Side:
    name: str  # as the user typed it
    code: str  # which `gnn_impls` it runs, in words
    python: str
    folder: Path  # holds that `gnn_impls` and nothing else

    def new_host(self) -> Host:
        return Host(self.python, [str(self.folder)])

    def describe(self, host: Host) -> str:
        """What really runs in `host`. This also waits until it has started."""
        try:
            answer = host.ask({"step": "describe"})
        except HostDied as cause:
            raise ValueError(f"{self.name} cannot run the benchmarks: {cause}") from None
        if answer["protocol"] != PROTOCOL:
            raise ValueError(f"{self.name} measures in another way than this gnn-bench does")
        versions = (f"{name} {number}" for name, number in answer["versions"].items())
        return ", ".join([self.code, *versions])


def find_side(name: str, folder: Path) -> Side:
    """A revision runs under this interpreter, and an interpreter runs this code."""
    package = folder / gnn_impls.__name__
    if commit := _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"):
        _extract(name, commit.decode().strip(), package)
        return Side(name, f"commit {commit[:8].decode()}", sys.executable, folder)
    if python := shutil.which(os.path.expanduser(name)):
        # A copy, since the folder that holds an installed package holds its torch too.
        shutil.copytree(
            Path(gnn_impls.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
        )
        return Side(name, "the installed code", os.path.abspath(python), folder)
    raise ValueError(
        f"{name!r} is neither a git revision in this folder's repository nor a Python interpreter"
    )


def _extract(name: str, commit: str, package: Path) -> None:
    top = os.fsdecode(_git("rev-parse", "--show-cdup").strip()) or "."
    if not (archive := _git("-C", top, "archive", "--format=zip", f"{commit}:{package.name}")):
        raise ValueError(f"{name} holds no {package.name}: run this in a checkout of gnn-impls")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(package)
    if not package.parent.joinpath(*SERVER.split(".")).with_suffix(".py").exists():
        raise ValueError(f"{name} is older than gnn-bench versus, so it cannot take turns")


def _git(*arguments: str) -> bytes:
    """What it prints, or nothing if it fails or is not installed."""
    try:
        return subprocess.check_output(["git", *arguments], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return b""
