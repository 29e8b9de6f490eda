import json
import sys
from unittest import mock

import pytest

from gnn_impls import GCN
from gnn_impls.suite.cli import main
from gnn_impls.training import save_weights

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(autouse=True)
def _saved(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    save_weights(GCN(3, 4, 2), "model.pt")


@pytest.mark.parametrize(
    ("flags", "inputs"),
    [(["--form", "dense"], ["x", "adj"]), (["--weighted"], ["x", "edge_index", "edge_weight"])],
)
def test_it_writes_the_form_and_opens_netron(flags, inputs, monkeypatch, capsys):
    netron = mock.Mock(**{"start.return_value": ("localhost", 8081)})
    monkeypatch.setitem(sys.modules, "netron", netron)
    assert main(["export", "model.pt", *flags, "--view", "--json"]) == 0
    captured = capsys.readouterr()
    path = json.loads(captured.out)["file"]
    assert [each.name for each in onnxruntime.InferenceSession(path).get_inputs()] == inputs
    assert netron.mock_calls == [mock.call.start(path), mock.call.wait()]
    assert "http://localhost:8081" in captured.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.pt"], "missing.pt"),
        (["model-edge_list.onnx"], "not a weights file"),
        (["model.pt", "--view"], "pip install"),
        (["model.pt", "--out", "."], "exists already"),
    ],
)
def test_bad_input_changes_no_file(arguments, message, monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "netron", None)
    (tmp_path / "model-edge_list.onnx").write_text("mine")
    assert main(["export", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "model-edge_list.onnx").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2
