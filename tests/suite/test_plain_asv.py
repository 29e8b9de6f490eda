import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from asv.config import Config
from asv.results import Results
from asv.util import UserError

from gnn_impls.suite.cli import main
from gnn_impls.suite.runner.asv_environment import SharedEnvironment, environment_name
from gnn_impls.suite.runner.asv_results import stored_benchmarks, with_results
from gnn_impls.suite.store import table
from gnn_impls.suite.store.records import record_paths
from tests.suite.cli.commands import STORED, linux_only

ROOT = Path(__file__).parents[2]
TORCH = metadata.version("torch")
PYTHON = "{}.{}".format(*sys.version_info)
BAD_COMMIT = {
    "backends/csr/__init__.py": "_gcn = Csr.gcn\nCsr.gcn = lambda *given: 2 * _gcn(*given)",
    "backends/dense/__init__.py": "Dense.gcn = lambda *given: 1 / 0",
    # asv asks both commits for a cell by its place in this commit's list.
    "suite/contenders/__init__.py": "_names = names\nnames = lambda: _names()[::-1]",
}
SLOW_AND_GREEDY = """
import torch
from gnn_impls.backends.coo import Coo
from gnn_impls.suite.runner import harness

Coo.gcn = lambda *given: torch.empty(2**50)
harness.LIMITS = harness.Limits(call_seconds=1e-9)
slots = {slot.params[0]: slot for slot in harness._TIERS[0] if "gcn" in slot.params}
for name in ("edge_list", "dense", "coo"):
    try:
        print(harness.checked_worker(slots[name]).outcome.status)
    except Exception as error:
        print(type(error).__name__)
"""


class Checkout:
    """A repository whose last commit is bad, and which tracks a run of release 0.1.0."""

    def __init__(self, path):
        self.path, self.results = path, path / "results" / "asv"
        for name in ("gnn_impls", "bench"):
            shutil.copytree(ROOT / name, path / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("asv.conf.json", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(ROOT / name, path)
        shutil.copytree(STORED, self.results)
        self.git("init")
        self.good = self.commit()
        for name, edit in BAD_COMMIT.items():
            with (path / "gnn_impls" / name).open("a") as file:
                file.write(edit)
        self.bad = self.commit()
        assert self.asv("machine", "--yes").returncode == 0

    def git(self, *arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments]
        return subprocess.check_output(command, cwd=self.path, text=True).strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "t")
        return self.git("rev-parse", "HEAD")

    def asv(self, *arguments):
        variables = {"HOME": self.path, "GNN_IMPLS_PRESET": "smoke"}
        if "--python=same" in arguments:
            variables["ASV_PYTHONPATH"] = self.path
        command, environment = [sys.executable, "-m", "asv", *arguments], os.environ | variables
        return subprocess.run(
            command, cwd=self.path, env=environment, capture_output=True, text=True
        )

    def record(self, commit, environment="shared"):
        (path,) = self.results.glob(f"*/{commit[:8]}-{environment}*.cells")
        return path

    def statuses(self, commit):
        return table.load([self.record(commit)])[0].set_index("backend").status.to_dict()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def continuous(checkout):
    cells = "'(dense|coo|csr)', .*'gcn', 'inference', 'cpu'"
    return checkout.asv("continuous", checkout.good, checkout.bad, "-a", "rounds=1", "-b", cells)


@pytest.mark.slow
@linux_only
class TestContinuous:
    def test_a_wrong_or_crashing_back_end_fails(self, checkout, continuous):
        assert continuous.returncode != 0, continuous.stdout
        assert "mismatch: its output differs" in continuous.stdout
        assert "failed: ZeroDivisionError" in continuous.stdout
        expected = {"dense": "failed", "coo": "ok", "csr": "mismatch"}
        assert checkout.statuses(checkout.bad) == expected
        assert checkout.statuses(checkout.good) == dict.fromkeys(expected, "ok")

    def test_time_memory_and_error_are_stored_under_the_torch(self, checkout, continuous):
        path = checkout.record(checkout.good)
        assert path.stem.endswith(environment_name()) and TORCH in path.stem
        results = Results.load(str(path.with_suffix(".json")))
        measures = ["time_call", "track_error", "track_memory"]
        assert sorted(results.get_all_result_keys()) == [f"sweeps.Custom.{m}" for m in measures]
        assert [len(with_results(results, f"sweeps.Custom.{m}")) for m in measures] == [3, 3, 3]

    def test_only_what_ran_is_printed(self, continuous):
        assert "csr" in continuous.stdout and "n/a" not in continuous.stdout

    def test_no_tracked_file_changes(self, checkout, continuous):
        assert checkout.git("status", "--porcelain", "--untracked-files=no") == ""

    def test_every_class_is_listed_and_its_axis_is_a_number(self, checkout, continuous):
        listed = json.loads((checkout.results / "benchmarks.json").read_bytes())
        for name, axis in {"Size": "nodes", "Density": "density", "Width": "width"}.items():
            entry = listed[f"sweeps.{name}.time_call"]
            values = list(map(float, entry["params"][entry["param_names"].index(axis)]))
            assert len(values) >= 4 and values == sorted(values)
        assert listed["sweeps.Size.track_memory"]["unit"] == "bytes"


@pytest.mark.slow
@linux_only
def test_the_same_python_with_spawn_is_reported_and_a_dry_run_is_not(checkout, capsys, monkeypatch):
    cell = r"Size.time_call\('coo', 32, 'gcn', 'inference', 'cpu'"  # which smoke does not hold
    run = "run", "--python=same", f"--set-commit-hash={checkout.bad}", "--quick", "-b", cell
    before = record_paths(checkout.results)
    assert checkout.asv(*run, "--dry-run").returncode == 0
    assert record_paths(checkout.results) == before

    assert checkout.asv(*run, "--launch-method=spawn").returncode == 0
    monkeypatch.chdir(checkout.path)
    assert main(["report"]) == 0
    said, path = (
        " ".join(capsys.readouterr().out.split()),
        checkout.record(checkout.bad, "existing"),
    )
    assert "1 benchmark: 1 timed" in said and f"commit {checkout.bad[:8]}" in said
    assert path.stem in said and TORCH in path.stem


@pytest.mark.slow
@linux_only
def test_a_back_end_that_has_become_very_slow_or_greedy_is_no_skip():
    environment = os.environ | {"GNN_IMPLS_PRESET": "smoke"}
    said = subprocess.check_output([sys.executable, "-c", SLOW_AND_GREEDY], env=environment)
    assert said.split() == [b"ok", b"NotImplementedError", b"RuntimeError"]


@pytest.mark.parametrize(
    ("python", "wanted"), [(PYTHON, {"torch": "2.1"}), (PYTHON, {"no-such": ""}), ("3.1", {})]
)
def test_a_matrix_that_is_not_installed_is_refused(python, wanted):
    with pytest.raises(UserError, match="borrows the installed"):
        SharedEnvironment(Config(), python, wanted, {})


def test_a_matrix_that_is_installed_shares_the_history():
    minor = ".".join(TORCH.split(".")[:2])
    assert SharedEnvironment(Config(), PYTHON, {"torch": minor}, {}).name == environment_name()


def test_the_site_gets_the_stored_history_and_the_runs_of_0_1_0():
    stored = {e["name"]: e for e in stored_benchmarks(str(STORED.with_name("format-2-axes")))}
    assert stored["sweeps.Custom.time_call"]["params"][1:3] == [["'uniform-n256-e1024'"], ["'gcn'"]]
    (old,) = stored_benchmarks(str(STORED))
    assert old["params"][old["param_names"].index("backend")][1] == "'dense'"
