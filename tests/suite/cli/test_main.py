import subprocess
import sys

import pytest

from gnn_impls import __version__
from gnn_impls.suite.cli import COMMANDS
from tests.suite.cli.commands import PROGRAM, TINY

BACKEND = "from gnn_impls import Backend\nclass Mine(Backend):\n"
FILES = {
    "empty.csv": "",
    "syntax.py": "def (",
    "nothing.py": "",
    "taken.py": f"{BACKEND} name = 'dense'",
    "unbuilt.py": f"{BACKEND} name = 'mine'\n def __init__(self): raise KeyError('no card')",
}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "gnn_impls.suite.cli" in imported
    assert not imported & {"torch", "numpy", "pandas", "asv"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(gnn_bench, command):
    status, out, _ = gnn_bench(command, "--help")
    assert status == 0 and f"gnn-bench {command}" in out.partition("examples:")[2]


def test_version(gnn_bench):
    assert gnn_bench("--version").out == f"gnn-bench {__version__}\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        (f"run --graph {TINY} --backend nope", "'nope'"),
        (f"run --graph {TINY} --backend ,", "at least one name"),
        (f"run --graph {TINY} --dtype int8", "'int8'"),
        (f"run --graph {TINY} --threads 0", "at least 1"),
        (f"run --graph {TINY} --timeout nan", "above 0"),
        (f"run --graph {TINY} --out empty.csv", "empty.csv"),
        (f"run --graph {TINY} --undirected", "do not apply"),
        ("run --graph uniform-n4-e100", "100"),
        ("run --graph uniform-n0-e0", "node"),
        ("run --sweep nope", "'nope'"),
        ("run --nodes 10 --degree 10", "room for 90"),
        ("run --nodes 10 --density 0.001", "leaves no edge"),
        ("run --nodes 1000000000", "at most 100,000,000"),
        ("run --density 5", "0.01 for 1%"),
        ("run --density 0.1 --degree 3", "only one"),
        ("run --width 100", "100 among 8 heads"),
        ("run --heads 2 --model gcn", "needs a model with attention"),
        ("run --nodes 10 --graph cora", "leave out --graph"),
        ("run --nodes 10 --sweep size", "cannot change one of --sweep"),
        ("run --resume", "no run"),
        ("run --resume --out missing", "no stored run"),
        ("compare missing.csv", "no such file"),
        ("compare empty.csv", "empty.csv"),
        (f"compare {TINY} --device tpu", "'tpu'"),
        ("info .", "."),
        ("info uniform-n1000000000000-e1", "nodes"),
        ("report", "no stored run"),
        ("report missing", "missing"),
        ("check --case nope", "'nope'"),
        ("backends --plugin missing.py", "missing.py"),
        ("backends --plugin syntax.py", "SyntaxError"),
        ("backends --plugin nothing.py", "defines no"),
        ("backends --plugin taken.py", "is taken"),
        ("backends --plugin unbuilt.py", "no card"),
    ],
)
def test_bad_input_exits_2_with_its_cause(refusal, tmp_path, command, cause):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    assert cause in refusal(*command.split())
    assert not (tmp_path / "results").exists()
