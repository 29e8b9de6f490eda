"""The sequence behind `make gpu`, with its commands recorded and not run."""

import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gnn_impls.backends import registry
from gnn_impls.backends.fused_gpu import proof

ROOT = Path(__file__).parents[2]
UNLOCK = "check --device cuda --backend fused_gpu"


@pytest.fixture
def script(monkeypatch, tmp_path):
    """The script's globals, on a machine with a pretend card that has not passed."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setattr(registry, "devices", lambda: ["cpu", "cuda"])
    monkeypatch.setattr(proof, "has_passed", lambda device: False)
    names = runpy.run_path(str(ROOT / "scripts" / "gpu.py"))["main"].__globals__
    names["WHEELS"] = tmp_path / "wheels"
    return names


@pytest.fixture
def run(script, monkeypatch, tmp_path):
    """Returns the exit status and the commands. Those that hold `failing` fail."""

    def run(*arguments, failing="nothing fails"):
        commands = []

        def call(command):
            commands.append(" ".join(command[3:] if command[1] == "-c" else command[2:]))
            if command[3] == "run":
                record = Path(command[command.index("--out") + 1], "asv", "card", "run.cells")
                record.parent.mkdir(parents=True, exist_ok=True)
                record.touch()
            return int(failing in commands[-1])

        monkeypatch.setattr(subprocess, "call", call)
        monkeypatch.setattr(sys, "argv", ["gpu.py", "--out", str(tmp_path), *arguments])
        return script["main"](), commands

    return run


def test_the_whole_sequence(run, tmp_path):
    status, (unlock, first, check, tests, *timed, report) = run("--tf32")
    assert (status, unlock, check) == (0, UNLOCK, "check --device cuda")
    assert first == f"run --device cuda --sweep race_first --out {tmp_path / 'first'} --tf32"
    assert tests.startswith(f"pytest -q {ROOT / 'tests' / 'backends' / 'fused_gpu'}")
    assert sum("--sweep race_" in part and "--model gatv2" in part for part in timed) == 3
    assert report.endswith(f" {ROOT / 'results'}")
    assert all(part.split("--out ")[1].split()[0] in report.split() for part in [first, *timed])


@pytest.mark.parametrize("failing", [UNLOCK, "--sweep race_1m", "pytest -q"])
def test_a_failure_stops_nothing(run, failing):
    status, commands = run(failing=failing)
    assert status == 1
    assert commands[-1].startswith("report")
    assert len(commands) == len(run()[1])


def test_a_clash_with_the_published_run_does_not_cost_the_report(run, tmp_path):
    status, commands = run("--part", "first", failing=str(ROOT / "results"))
    assert status == 0
    assert commands[-1] == f"report --out {tmp_path / 'report'} --overwrite {tmp_path / 'first'}"


def test_a_second_run_goes_on_with_what_was_started(run):
    assert "--resume" not in run("--part", "size-gat")[1][1]
    resumed = [command for command in run()[1] if "--resume" in command]
    assert len(resumed) == 1
    assert "size-gat" in resumed[0]


def test_a_part_alone_comes_after_the_check_unless_the_card_has_passed(run, monkeypatch):
    assert [each.split()[0] for each in run("--part", "first")[1]] == ["check", "run", "report"]
    monkeypatch.setattr(proof, "has_passed", lambda device: True)
    assert [each.split()[0] for each in run("--part", "first")[1]] == ["run", "report"]


def test_what_was_timed_after_a_failed_check_is_timed_again_after_a_pass(run):
    assert "first-unchecked" in run("--part", "first", failing=UNLOCK)[1][1]
    assert "--resume" not in run("--part", "first")[1][1]


def test_wheels_are_imported_without_installing_them(script):
    script["WHEELS"].mkdir()
    with zipfile.ZipFile(script["WHEELS"] / "brought-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("brought.py", "print('found')")
    script["extend_import_path"]()
    assert subprocess.check_output([sys.executable, "-c", "import brought"]) == b"found\n"


@pytest.mark.parametrize("missing", ["pytest", "cuda", "part"])
def test_what_is_missing_is_named_before_anything_runs(run, monkeypatch, capsys, missing):
    if missing == "pytest":
        monkeypatch.setitem(sys.modules, "pytest", None)
    if missing == "cuda":
        monkeypatch.setattr(registry, "devices", lambda: ["cpu"])
    with pytest.raises(SystemExit, match="2"):
        run("--part", "unknown" if missing == "part" else "tests")
    assert missing in capsys.readouterr().err.splitlines()[-1]
