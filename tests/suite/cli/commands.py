"""Ways to call gnn-bench, and what its tests share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SUITE_TESTS = Path(__file__).parents[1]
EXAMPLE = SUITE_TESTS.parents[1] / "examples" / "segment_backend.py"
FAULTY = SUITE_TESTS / "cli" / "faulty_backends.py"
LAYERS = SUITE_TESTS / "own_layer" / "course_layers.py"
STORED = SUITE_TESTS / "report" / "format-1"
PROGRAM = [sys.executable, "-c", "from gnn_impls.suite.cli import main; raise SystemExit(main())"]
TINY = "uniform-n16-e40"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process controls")


def json_from_process(*arguments):
    """The exit status, and the one document that all of a real process's stdout must be."""
    command = [*PROGRAM, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.stdout and "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout, parse_constant=pytest.fail)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: path.read_bytes() for path in files}
