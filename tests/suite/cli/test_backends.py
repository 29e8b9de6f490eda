import json

from gnn_impls.backends.registry import BUILT_IN
from tests.suite.cli.commands import FAULTY


def test_every_back_end_is_listed_with_its_reason(gnn_bench):
    status, out, _ = gnn_bench("backends", "--plugin", FAULTY, "--json")
    on_cpu = {e["backend"]: e for e in json.loads(out)["backends"] if e["device"] == "cpu"}
    assert status == 0 and set(BUILT_IN) < set(on_cpu)
    assert on_cpu["edge_list"]["available"] and on_cpu["chatty"]["available"]


def test_the_text_says_why_one_cannot_run(gnn_bench, monkeypatch):
    monkeypatch.setattr("gnn_impls.backends.dense.Dense.unavailable", lambda *_: "no matrix unit")
    rows = [line.split(maxsplit=2) for line in gnn_bench("backends").out.splitlines()]
    assert ["dense", "cpu", "unavailable: no matrix unit"] in rows
    assert ["coo", "cpu", "available"] in rows
