import io
import json
import sys

import pytest

from gnn_impls.cli import main
from tests.cli.commands import linux_only


@pytest.mark.parametrize(("flags", "edges"), [([], 5), (["--undirected"], 8)])
def test_counts_and_memory(gnn_bench, signed_csv, flags, edges):
    status, out, _ = gnn_bench("info", signed_csv, "--json", *flags)
    facts = json.loads(out)
    assert (status, facts["nodes"], facts["edges"]) == (0, 4, edges)
    assert facts["density"] == pytest.approx(edges / 12)
    assert {"article", "dense", "edge_list", "pyg"} <= set(facts["predicted_bytes"])


def test_the_text_warns_of_a_negative_degree_until_weights_are_ignored(gnn_bench, signed_csv):
    assert "node cy" in gnn_bench("info", signed_csv).out
    status, out, _ = gnn_bench("info", signed_csv, "--ignore-weights")
    assert status == 0 and "predicted memory" in out and "node cy" not in out


@pytest.mark.parametrize(
    ("encoding", "name", "shown"),
    [
        ("cp1252", "東.csv", rb"\u6771.csv"),
        pytest.param("utf-8", "caf\udce9.csv", rb"caf\udce9.csv", marks=linux_only),
    ],
    ids=["cp1252", "a Latin-1 name"],
)
def test_what_stdout_cannot_encode_is_escaped(monkeypatch, signed_csv, encoding, name, shown):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    assert main(["info", str(signed_csv.rename(signed_csv.with_name(name)))]) == 0
    assert shown in stdout.buffer.getvalue()
