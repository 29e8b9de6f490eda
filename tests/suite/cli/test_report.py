import json
import shutil

import pytest

from gnn_impls.suite.store.records import Record, record_paths
from tests.suite.cli.commands import STORED, contents


@pytest.mark.slow
def test_runs_of_two_machines_are_merged(gnn_bench, stored, tmp_path):
    (path,) = record_paths(shutil.copytree(STORED, tmp_path / "other"))
    record = Record.read(path)
    record.machine["machine"] = "other"
    record.write(path)
    status, out, _ = gnn_bench("report", stored, "other", "--out", "all", "--json")
    document = json.loads(out)
    assert (status, len(document["machines"]), len(document["results"])) == (0, 2, 6)
    assert (tmp_path / document["report"]).is_file()


@pytest.mark.slow
def test_a_report_is_replaced_only_when_asked(gnn_bench, refusal, stored, tmp_path):
    earlier = tmp_path / "out" / "results.csv"
    earlier.parent.mkdir()
    earlier.write_text("mine")
    assert "--overwrite" in refusal("report", stored, "--out", "out")
    assert contents(earlier.parent) == {earlier: b"mine"}
    assert gnn_bench("report", stored, "--out", "out", "--overwrite").status == 0
    assert "edge_list" in earlier.read_text()


@pytest.mark.slow
def test_a_run_is_redrawn_in_place(gnn_bench, stored):
    (stored / "results.csv").write_text("stale")
    assert gnn_bench("report", stored, "--out", stored).status == 0
    assert "edge_list" in (stored / "results.csv").read_text()


def test_the_terminal_gets_the_answer_and_says_what_each_method_is(gnn_bench, stored):
    lines = gnn_bench("report", stored, "--out", stored).out.splitlines()
    (row,) = (line for line in lines if line.startswith("edge_list "))
    assert "gather, then scatter" in row
    assert len(lines) < 24
    assert lines[-1].startswith("Report: ")
