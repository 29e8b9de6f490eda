import ast
import json

import pytest

from gnn_impls.report.text.advice import advice, format_advice
from tests.report.synthetic import GAT, cell, table


def test_the_winner_with_its_margin_memory_and_code():
    seconds = {"auto": 0.9, "fused_cpu": 1.0, "coo": 3.0, "pyg": 8.0}
    (entry,) = advice(table(*(cell(*pair, **GAT) for pair in seconds.items())))
    assert (entry["winner"], entry["runner_up"], entry["tie"]) == ("fused_cpu", "coo", False)
    assert (entry["margin"], entry["pyg_ratio"], entry["peak_bytes"]) == (3, 8, 2**20)
    assert entry["code"] == [
        "from gnn_impls import GATConv",
        "layer = GATConv(64, 8, heads=8, backend='fused_cpu')",
    ]
    text = format_advice([entry])
    assert "fused_cpu wins, 3× faster than coo" in text
    assert entry["code"][1] in text


def test_ties_lone_back_ends_and_no_times_are_said_and_are_strict_json():
    entries = advice(
        table(
            cell("coo", 1.0),
            cell("dense", 1.05),
            cell("coo", 1.0, mode="training"),
            cell("coo", status="unavailable", **GAT),
        )
    )
    assert json.loads(json.dumps(entries, allow_nan=False)) == entries
    text = format_advice(entries)
    assert "a tie between coo and dense" in text
    assert "only coo was timed" in text
    assert "no back end was timed" in text
    assert "wins" not in text


@pytest.mark.parametrize("peer", ["pyg", "pyg_sparse", "pyg_compiled"])
def test_the_code_for_a_peer_builds_its_layer(peer):
    (entry,) = advice(table(cell(peer, 1.0, dtype="float64"), cell("coo", 2.0, dtype="float64")))
    code = "\n".join(entry["code"])
    assert "from torch_geometric.nn import GCNConv" in code
    assert "backend" not in code
    assert "torch.float64" in code
    assert ("torch.compile" in code) == (peer == "pyg_compiled")
    ast.parse(code)


def test_a_plug_ins_name_stays_a_string():
    name = "a'\")\nimport os"
    (entry,) = advice(table(cell(name, 1.0)))
    assert ast.parse(entry["code"][-1]).body[0].value.keywords[0].value.value == name
