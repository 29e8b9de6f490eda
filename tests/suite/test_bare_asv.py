import os
import shutil
import subprocess
import sys
from pathlib import Path

from gnn_impls.store import table
from tests.cli.commands import linux_only

ROOT = Path(__file__).parents[2]


@linux_only
def test_a_bare_asv_run_stores_cells_that_the_report_can_read(tmp_path):
    for name in ("gnn_impls", "bench"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("asv.conf.json", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    variables = {"HOME": str(tmp_path), "GNN_IMPLS_PRESET": "smoke", "PYTHONPATH": ""}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    run("git", "init")
    run("git", "add", ".")
    run("git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "-m", "t")
    asv = [sys.executable, "-m", "asv"]
    run(*asv, "machine", "--yes")
    cells = "'gat', 'training', '(coo|pyg)', 'cpu'"
    run(*asv, "run", "-a", "rounds=1", "--bench", cells)

    results = table.load(table.latest_runs(tmp_path / "results"))[0]
    assert list(results[["backend", "group", "status"]].itertuples(index=False)) == [
        ("coo", "sparse", "ok"),
        ("pyg", "peer", "ok"),
    ]
    assert (results.seconds > 0).all() and results.ratio_low.isna().all()
