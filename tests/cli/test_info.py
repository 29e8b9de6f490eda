import json

import pytest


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
