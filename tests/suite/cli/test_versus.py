import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gnn_impls
from tests.suite.cli.commands import TINY, linux_only

CELLS = [
    "--graph",
    TINY,
    "--model",
    "gcn",
    "--mode",
    "inference",
    "--threads",
    1,
    "--device",
    "cpu",
]
SLOWER = """
import time
_gcn = EdgeList.gcn
EdgeList.gcn = lambda *arguments: time.sleep(0.1) or _gcn(*arguments)
"""
WRONG = """
_gcn = Coo.gcn
Coo.gcn = lambda *arguments: 2 * _gcn(*arguments)
"""
GREEDY = """
Csr.gcn = lambda *arguments: torch.empty(2**50)
"""
EDITS = {"edge_list.py": SLOWER, "coo/__init__.py": WRONG, "csr/__init__.py": GREEDY}


def commit(message):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@t"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", message], ["tag", message]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)


@pytest.fixture
def package(gnn_bench):
    """A copy of the package, in the folder from which `gnn_bench` is called."""
    source, ignored = Path(gnn_impls.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, Path("gnn_impls"), ignore=ignored)


@pytest.mark.slow
@linux_only
@pytest.mark.usefixtures("any_load")
def test_a_commit_whose_back_ends_are_slower_wrong_or_out_of_memory(gnn_bench, package):
    for name, edit in EDITS.items():
        with (package / "backends" / name).open("a") as file:
            file.write(edit)
    commit("worse")
    backends = ["--backend", "edge_list", "coo", "csr"]
    status, out, err = gnn_bench("versus", sys.executable, "worse", *CELLS, *backends, "--json")
    assert status == 1, err
    document = json.loads(out)
    slower, wrong, greedy = document["results"]
    assert document["new"].startswith("commit ") and "torch 2." in document["old"]
    assert slower["finding"] == "slower" and slower["meetings"] >= 2
    assert 2 < slower["ratio_low"] <= slower["ratio"] <= slower["ratio_high"]
    assert (wrong["finding"], wrong["ratio"]) == ("broken", None)
    assert (wrong["old"]["status"], wrong["new"]["status"]) == ("ok", "mismatch")
    assert (greedy["finding"], greedy["new"]["status"]) == ("broken", "too_large")


@pytest.mark.slow
def test_a_side_that_cannot_take_turns_is_refused(refusal, package):
    Path("notes").touch()
    (package / "suite" / "runner" / "server.py").write_text("import a_missing_package")
    commit("incomplete")
    (package / "suite" / "runner" / "server.py").unlink()
    commit("early")
    shutil.rmtree(package)
    commit("foreign")
    for name, cause in {
        "incomplete": "cannot run the benchmarks: ModuleNotFoundError",
        "early": "older than gnn-bench versus",
        "foreign": "holds no gnn_impls",
        "no-such-thing": "neither a git revision",
    }.items():
        assert cause in refusal("versus", name, name, *CELLS)
