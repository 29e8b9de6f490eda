import json
import shutil
from pathlib import Path

import pytest

from gnn_impls.suite.store import table
from gnn_impls.suite.store.records import Record, record_paths

# Every later release must open these runs. Never regenerate one: add a folder for a new format.
FORMAT_1 = Path(__file__).parents[1] / "report" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")


@pytest.fixture
def path(tmp_path):
    return record_paths(shutil.copytree(FORMAT_1, tmp_path / "asv"))[0]


def later_run(path, **changes):
    """A newer run beside `path`, of its first cell alone."""
    record = Record.read(path)
    key, cell = next(iter(record.cells.items()))
    record.cells = {key: cell | changes}
    record.machine["started"] = "2100-01-01T00:00:00+00:00"
    later = path.with_stem("0")
    record.write(later)
    shutil.copy(path.with_suffix(".json"), later.with_suffix(".json"))
    return later


def test_format_1_opens_with_its_values():
    results, (machine,) = table.load(table.latest_runs(FORMAT_1))
    assert list(results.columns) == list(table.COLUMNS)
    assert list(results.backend) == ["edge_list", "dense", "article"]
    assert list(results.seconds) == pytest.approx([0.020763769, 0.008664363, 0.00865602])
    assert list(results.seconds_q25) == [0.019315, 0.0084836, 0.0081872]
    assert list(results.seconds_q75) == [0.021483, 0.0092286, 0.0089817]
    assert list(results.samples) == [18, 29, 41]
    assert list(results.peak_bytes) == [40960, 45056, 16384]
    assert list(results.layout_bytes) == [1120, 1024, 1024]
    shared = results[["graph", "nodes", "edges", "model", "mode", "status", "checked", "noisy"]]
    assert set(shared.itertuples(index=False)) == {
        ("uniform-n16-e40", 16, 40, "gcn", "inference", "ok", "full", False)
    }
    assert (machine["cores"], machine["versions"]["asv"]) == (2, "0.6.6")


def test_format_1_gets_groups_by_name_and_ratios_without_intervals():
    results = table.load(table.latest_runs(FORMAT_1))[0]
    assert list(results.group) == ["sparse", "dense", "tutorial"] and set(results.variant) == {""}
    assert list(results.ratio) == pytest.approx([2.398766, 1.000964, 1])
    assert results.ratio_low.isna().all() and results.ratio_high.isna().all()


def test_format_2_opens_with_its_values():
    results = table.load(table.latest_runs(FORMAT_2))[0].set_index("backend")
    assert list(results.group) == ["tutorial", "csr", "fused", "peer"]
    assert list(results.status) == ["ok", "ok", "unavailable", "ok"]
    timed = results.loc[["article", "csr", "pyg"]]
    assert list(timed.seconds) == pytest.approx([0.00014698, 0.000364335, 0.00053427])
    assert list(timed.samples) == [128, 128, 64] and list(timed.peak_bytes) == [8192, 4096, 32768]
    assert list(timed.ratio) == pytest.approx([1, 1.035233, 1.895604])
    assert list(timed.ratio_low) == pytest.approx([1, 0.781967, 1.2449])
    assert list(timed.ratio_high) == pytest.approx([1, 1.370527, 2.886428])
    assert list(timed.noisy) == [False, True, True]


def test_format_2_with_a_class_for_each_axis_opens_with_its_values():
    results, (machine,) = table.load(table.latest_runs(FORMAT_2.with_name("format-2-axes")))
    coo = results.set_index(["backend", "mode"]).loc["coo", "inference"]
    assert set(results.status) == {"ok"} and len(results) == 20 and machine["usable_cores"] == 2
    assert (coo.seconds, coo.ratio, coo.cpu_share) == pytest.approx((0.000195855, 2.057616, 0.996))


def test_a_run_of_release_0_2_opens_with_its_values():
    results, (machine,) = table.load(table.latest_runs(FORMAT_2.with_name("format-2-835fa57")))
    assert set(results.status) == {"ok"} and machine["versions"]["gnn-impls"] == "0.2.0"
    assert set(results.sweeps) == {"size"} and list(results.nodes[::2]) == [2048, 32, 256, 16384]
    assert list(results.samples) == [8, 16, 32, 32, 64, 64, 1, 4]
    assert list(results.seconds[:2]) == pytest.approx([0.0254825, 0.000839945])
    assert list(results.peak_bytes[:2]) == [1429504, 1581056]
    assert results.steady_seconds[6] == pytest.approx(11.57, rel=1e-4)


def test_an_old_runs_steady_time_follows_its_ratios():
    results = table.load(table.latest_runs(FORMAT_2))[0].set_index("backend")
    steady = results.loc["pyg", ["steady_seconds", "steady_low", "steady_high"]]
    assert list(steady / 0.00014698) == pytest.approx([1.895604, 1.2449, 2.886428])
    assert results.steady_seconds.isna().tolist() == (results.status != "ok").tolist()


def test_a_stored_steady_time_is_kept_unless_the_cell_has_no_time(path):
    assert table.load([later_run(path, steady_seconds=7.0)])[0].steady_seconds[0] == 7
    wrong = later_run(path, steady_seconds=7.0, status="mismatch")
    assert table.load([wrong])[0].steady_seconds.isna().all()


@pytest.mark.parametrize(("peak", "known"), [(16 * 64 * 4, True), (16 * 64 * 4 - 1, False)])
def test_a_peak_below_the_calls_own_output_is_unknown(path, peak, known):
    assert table.load([later_run(path, peak_bytes=peak)])[0].peak_bytes.notna().all() == known


def test_a_cell_that_plain_asv_timed_for_two_sweeps_has_both_tags(path):
    results = table.load([path, later_run(path, sweeps="width")])[0].set_index("backend")
    assert results.sweeps["edge_list"] == "custom width"


def test_a_workload_that_is_merged_from_two_runs_is_not_paired(tmp_path):
    (path,) = record_paths(shutil.copytree(FORMAT_2, tmp_path / "asv"))
    results = table.load([path, later_run(path)])[0].set_index("backend")
    assert results.ratio_low.isna().all()
    assert results.ratio["pyg"] == results.seconds["pyg"] / results.seconds["article"]
    assert results.steady_seconds["pyg"] == pytest.approx(results.seconds["pyg"])


def test_a_new_column_gets_its_default(monkeypatch):
    monkeypatch.setitem(table.COLUMNS, "layers", 1)
    assert list(table.load(table.latest_runs(FORMAT_1))[0].layers) == [1, 1, 1]


def test_a_stored_name_that_is_not_utf_8_can_be_written_out(path):
    results = table.load([later_run(path, graph="caf\udce9.csv")])[0]
    assert rb"caf\udce9.csv" in results.to_csv().encode()


def test_the_newest_of_a_cell_counts_and_a_mismatch_has_no_time(path):
    later = later_run(path, status="mismatch", reason="differs")
    assert table.latest_runs(path.parents[1]) == [later]
    results = table.load([later, path])[0].set_index("backend")
    assert results.status.to_dict() == {"edge_list": "mismatch", "dense": "ok", "article": "ok"}
    assert list(results.index[results.seconds.isna()]) == ["edge_list"]


def test_two_graphs_of_one_name_are_not_merged(path):
    with pytest.raises(ValueError, match="different graphs under the name 'uniform-n16-e40'"):
        table.load([path, later_run(path, edges=41)])


def test_two_cpus_under_one_machine_name_are_not_merged(path):
    later = later_run(path)
    record = Record.read(later)
    record.machine["cpu"] = "Another CPU (AVX2)"
    record.write(later)
    with pytest.raises(ValueError, match=r"different CPUs .* Another CPU \(AVX2\)"):
        table.load([path, later])


@pytest.mark.parametrize("suffix", [".cells", ".json"])
@pytest.mark.parametrize(
    "content", [b"", b"\xff\x00", b"[]", b"{}", b'{"format": 1, "version": 2}']
)
def test_a_damaged_file_is_named(path, suffix, content):
    path.with_suffix(suffix).write_bytes(content)
    with pytest.raises(ValueError, match=f"{suffix} is damaged"):
        table.load([path])


@pytest.mark.parametrize(
    ("old", "new"), [('"nodes": 16', '"nodes": "x"'), ('"status"', '"s"'), ('"cores"', '"c"')]
)
def test_a_damaged_field_names_its_file(path, old, new):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match="cells is damaged"):
        table.load([path])


def test_a_missing_asv_file_is_named(path):
    path.with_suffix(".json").unlink()
    with pytest.raises(ValueError, match="json is missing"):
        table.load([path])


def test_a_run_stopped_in_its_first_pass_says_so(path):
    Record(Record.read(path).machine).write(path)
    path.with_suffix(".json").unlink()
    with pytest.raises(ValueError, match="no finished benchmark"):
        table.load([path])


def test_a_later_format_asks_for_an_upgrade(path):
    path.write_text(json.dumps({"format": 3}))
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        table.load([path])
