import json
import statistics

import pytest

from gnn_impls.suite.cli import main
from gnn_impls.training import load_task, load_weights
from tests.training.communities import communities


@pytest.fixture(autouse=True)
def _small_data(monkeypatch, tmp_path):
    monkeypatch.setattr("gnn_impls.training.task.load_dataset", lambda name: [communities()])
    monkeypatch.chdir(tmp_path)


def train(*arguments):
    return main(["train", "--epochs", "3", "--backend", "edge_list", *arguments])


@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_json_and_files(model, tmp_path, capsys):
    flags = ["--model", model, "--seeds", "3", "--save-weights", "--json", "--out", str(tmp_path)]
    assert train("Cora", *flags) == 0
    captured = capsys.readouterr()
    document = json.loads(captured.out)
    assert "3/3" in captured.err
    accuracies = [run["test_accuracy"] for run in document["runs"]]
    assert document["test_accuracy"] == pytest.approx(statistics.mean(accuracies))
    assert document["test_accuracy_std"] == pytest.approx(statistics.stdev(accuracies))
    assert {"seconds_per_epoch", "peak_bytes"} <= document.keys()
    assert (document["format"], document["features"]) == (1, "sparse")

    files, stored = document.pop("files"), (tmp_path / f"cora-{model}.json").read_text()
    assert json.loads(stored) == document
    assert tmp_path.name not in stored
    assert (tmp_path / files["curves"]).read_bytes().startswith(b"\x89PNG")
    task = load_task("cora")
    out = load_weights(files["weights"], backend="edge_list")(task.x, task.graph)
    accuracy = (out.argmax(1) == task.labels)[task.validation].float().mean()
    assert accuracy == max(run["validation_accuracy"] for run in document["runs"])


def test_a_second_run_repeats_the_first_in_a_new_folder(tmp_path, capsys):
    assert train("cora", "--dense-features") == train("cora", "--dense-features") == 0
    assert "dense features" in capsys.readouterr().out
    first, second = (json.loads(path.read_text()) for path in tmp_path.glob("results/*/*/*.json"))
    assert first["runs"] == second["runs"]
    assert first["test_accuracy_std"] is None
    assert not list(tmp_path.rglob("*.pt"))


def test_an_earlier_file_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "cora-gcn.pt").write_text("mine")
    assert train("cora", "--save-weights", "--out", ".") == 2
    assert "cora-gcn.pt exists already" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["mutag"], "no training recipe"), (["cora", "--backend", "fast"], "unknown back end")],
)
def test_bad_input_leaves_nothing_behind(arguments, message, tmp_path, capsys):
    assert train(*arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
