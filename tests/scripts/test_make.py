"""How `make` sets up its environments. A stand-in for Python installs nothing."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

STAND_IN = """#!{python}
import os, shutil, sys
sys.version_info = {version}
if sys.argv[1] == "-c":
    exec(sys.argv[2])
elif sys.argv[2] == "venv":
    os.makedirs(sys.argv[3] + "/bin")
    shutil.copy(__file__, sys.argv[3] + "/bin/python")
else:
    sys.exit({pip_status})
"""


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # these tests may run under `make`
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)

    def run(version, pip_status=0, python="python"):
        path = tmp_path / python
        path.parent.mkdir(parents=True, exist_ok=True)
        text = STAND_IN.format(python=sys.executable, version=version, pip_status=pip_status)
        path.write_text(text)
        path.chmod(0o755)
        command = ["make", f"PYTHON={path}", "setup"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@needs_make
def test_an_old_python_is_named_and_leaves_nothing_behind(make, tmp_path):
    result = make((3, 9, 18))
    assert result.returncode and not (tmp_path / ".venv").exists()
    assert "needs Python 3.11 or later" in result.stderr
    assert "is 3.9. Name another: make PYTHON=python3.12 setup" in result.stderr
    assert make((3, 11, 0)).returncode == 0
    assert (tmp_path / ".venv" / ".base").exists()


@needs_make
def test_a_failed_install_leaves_nothing_behind(make, tmp_path):
    assert make((3, 12, 0), pip_status=1).returncode
    assert not (tmp_path / ".venv").exists()


@needs_make
@pytest.mark.parametrize("version", [(3, 9, 18), (3, 12, 0)])
def test_an_environment_that_was_there_before_is_never_removed(make, tmp_path, version):
    result = make(version, pip_status=1, python=".venv/bin/python")
    assert result.returncode and (tmp_path / ".venv" / "bin" / "python").exists()
    assert ("is 3.9. Remove .venv" in result.stderr) == (version < (3, 11))


def test_every_dependency_is_pinned_to_its_lower_bound(tmp_path):
    lower_bounds = runpy.run_path(str(ROOT / "scripts" / "lower_bounds.py"))["lower_bounds"]
    assert any(pin.startswith("torch==") for pin in lower_bounds(ROOT / "pyproject.toml"))
    project = tmp_path / "pyproject.toml"
    text = """[project]
        dependencies = ["a>=1.2,<2", "{}"]
        optional-dependencies = {{gpu = ["c>=3; python_version >= '3'"], dev = ["d"]}}"""
    project.write_text(text.format("b>=2"))
    assert lower_bounds(project) == ["a==1.2,<2", "b==2", "c==3; python_version >= '3'"]
    project.write_text(text.format("b"))
    with pytest.raises(SystemExit, match="no lower bound for b"):
        lower_bounds(project)
