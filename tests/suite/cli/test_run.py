import errno
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest
from asv.results import Results

from gnn_impls import container
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan import bisection, graphs, subjects
from gnn_impls.suite.plan.axes import filled
from gnn_impls.suite.plan.presets import SWEEPS, Sweep
from gnn_impls.suite.report import words
from gnn_impls.suite.runner import machine
from gnn_impls.suite.runner.worker import failure
from gnn_impls.suite.store import table
from gnn_impls.suite.store.records import Record, record_paths
from tests.suite.cli.commands import FAULTY, PROGRAM, TINY, contents, json_from_process, linux_only

RUN = ["run", "--graph", TINY, "--model", "gcn", "--device", "cpu", "--threads", "1"]
ONE_CELL = [*RUN, "--mode", "inference", "--backend", "edge_list"]
LATER = "uniform-n32-e40"
FAULTS = {
    "raises": ("failed", "RuntimeError: the kernel gave up"),
    "hangs": ("timeout", "after 10 s"),
    "segfaults": ("failed", "SIGSEGV"),
    "exits": ("failed", "fatal: no licence"),
    "transposed": ("mismatch", "differs from the reference"),
    "cached": ("mismatch", "differs from the reference"),
    "stale_buffer": ("mismatch", "differs from the reference"),
    "stops_working": ("mismatch", "after it was timed, its output differs"),
    "dies_in_turn": ("failed", "SIGABRT"),
    "greedy": ("too_large", "ran out of memory"),
    "huge": ("too_large", "predicted to need"),
    "slow": ("too_slow", "predicted to take"),
}


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("a run")
    flags = ["--mode", "inference", "--plugin", FAULTY, "--timeout", 10, "--out", out]
    backends = ["chatty", "roomy", *FAULTS, "sleepy", "edge_list"]
    status, document = json_from_process(*RUN, *flags, "--backend", *backends)
    return status, {cell["backend"]: cell for cell in document["results"]}, out


@pytest.mark.slow
@linux_only
class TestFaultyBackends:
    @pytest.mark.parametrize("name", FAULTS)
    def test_the_cause_is_recorded_and_no_time(self, faulty_run, name):
        _, cells, out = faulty_run
        status, cause = FAULTS[name]
        assert (cells[name]["status"], cells[name]["seconds"]) == (status, None)
        assert cause in cells[name]["reason"]
        assert cause in (out / "report.html").read_text()

    @pytest.mark.parametrize("name", ["chatty", "roomy", "sleepy", "edge_list"])
    def test_cells_before_and_after_are_timed(self, faulty_run, name):
        cell = faulty_run[1][name]
        assert (cell["status"], cell["checked"]) == ("ok", "full")
        assert (cell["nodes"], cell["edges"]) == (16, 40)
        assert cell["seconds_q25"] <= cell["seconds"] <= cell["seconds_q75"]
        assert cell["ratio_low"] <= cell["ratio"] <= cell["ratio_high"]

    def test_the_fastest_that_is_right_has_the_ratio_1(self, faulty_run):
        cells = faulty_run[1]
        assert min(cell["ratio"] for cell in cells.values() if cell["status"] == "ok") == 1
        assert cells["sleepy"]["ratio"] > 1 and cells["stops_working"]["ratio"] is None

    def test_a_cell_that_needs_room_is_timed_once_all_but_one_have_left(self, faulty_run):
        (path,) = record_paths(faulty_run[2])
        rounds = {cell["backend"]: set(cell["rounds"]) for cell in Record.read(path).cells.values()}
        timed = [name for name, cell in faulty_run[1].items() if cell["status"] == "ok"]
        assert sum(max(rounds[name]) >= min(rounds["roomy"]) for name in timed) <= 2
        assert len(rounds["roomy"]) >= 5

    def test_asv_stores_every_sample(self, faulty_run):
        (path,) = record_paths(faulty_run[2])
        results, name = Results.load(str(path.with_suffix(".json"))), "sweeps.Custom.time_call"
        samples = results.get_result_samples(name, results.get_result_params(name))
        rounds = [c["rounds"] for c in Record.read(path).cells.values() if c["status"] == "ok"]
        assert [len(each) for each in samples if each] == list(map(len, rounds))

    def test_asv_has_a_failure_where_a_cell_failed_and_a_skip_where_it_did_not_run(
        self, faulty_run
    ):
        (path,) = record_paths(faulty_run[2])
        results = Results.load(str(path.with_suffix(".json")))
        for name in results.get_all_result_keys():
            params = results.get_result_params(name)
            values = dict(zip(params[0], results.get_result_value(name, params), strict=True))
            assert [values[repr(each)] for each in ("raises", "hangs", "cached")] == [None] * 3
            assert math.isnan(values["'huge'"]) and values["'edge_list'"] >= 0

    def test_the_exit_status_is_1(self, faulty_run):
        assert faulty_run[0] == 1

    def test_skipped_cells_carry_their_prediction(self, faulty_run):
        assert faulty_run[1]["huge"]["predicted_bytes"] == 2**50
        assert faulty_run[1]["slow"]["predicted_seconds"] > 20

    def test_no_stored_file_names_the_interpreter(self, faulty_run):
        assert not any(sys.executable.encode() in data for data in contents(faulty_run[2]).values())

    def test_the_csv_has_the_cells_of_the_json(self, faulty_run):
        _, cells, out = faulty_run
        statuses = pd.read_csv(out / "results.csv").set_index("backend").status.to_dict()
        assert statuses == {name: cell["status"] for name, cell in cells.items()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def stalled(arguments, nodes, folder):
    """A run that hangs on `nodes`. The block must end it, and no worker may outlive that."""
    marker = folder / f"stalled on {nodes}"
    variables = {"STALL_ON": str(nodes), "STALLED": str(marker), "TMPDIR": str(folder)}
    # A shell ignores SIGINT in its background jobs, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    driver = subprocess.Popen(
        [*PROGRAM, *map(str, arguments)],
        env=os.environ | variables,
        stderr=subprocess.PIPE,
        text=True,
    )
    signal.signal(signal.SIGINT, before)
    workers = []
    try:
        wait_until(lambda: marker.exists() or driver.poll() is not None)
        assert marker.exists(), driver.stderr.read()
        workers = psutil.Process(driver.pid).children(recursive=True)
        assert workers
        yield driver
        wait_until(lambda: all(map(has_ended, workers)))
    finally:
        for process in [driver, *(worker for worker in workers if not has_ended(worker))]:
            process.kill()
        driver.communicate()


@pytest.mark.slow
@linux_only
def test_a_run_survives_ctrl_c_a_second_run_and_kill_9(tmp_path, tmp_path_factory, refusal):
    out, scratch = tmp_path / "out", tmp_path_factory.mktemp("s")
    start = [*RUN[:3], LATER, *RUN[3:], "--plugin", FAULTY, "--backend", "gated", "--out", out]
    start += ["--mode", "inference"]
    resume = ["run", "--resume", "--out", out]

    with stalled(start, 16, scratch) as driver:
        driver.send_signal(signal.SIGINT)
        said = driver.communicate(timeout=120)[1]
    assert driver.returncode == 130
    assert "gnn-bench run --resume --out" in said and "Traceback" not in said

    with stalled(resume, 32, scratch) as driver:
        before = contents(out)
        assert "another run is writing" in refusal(*ONE_CELL, "--out", out, "--overwrite")
        driver.kill()
    results, machines = table.load(record_paths(out))
    assert list(results.nodes) == [16] and "stopped early" in words.runs(machines)

    assert "other limits" in refusal(*start, "--resume", "--max-seconds", 3)
    assert "other cells" in refusal(*start, "--resume", "--dtype", "float64")
    assert contents(out) == before

    status, document = json_from_process(*resume)
    cells = document["results"]
    assert status == 0
    assert [(cell["nodes"], cell["status"]) for cell in cells] == [(16, "ok"), (32, "ok")]
    assert "stopped early" not in words.runs(document["machines"])


@pytest.mark.slow
def test_a_data_set_that_did_not_load_is_named_and_tried_again(gnn_bench, monkeypatch):
    def offline(name):
        raise ValueError("there is no network")

    monkeypatch.setitem(SWEEPS, "real", [Sweep("real", (TINY, "cora"))])
    monkeypatch.setattr(graphs.datasets, "load_graph", offline)
    out = gnn_bench("run", "--sweep", "real", *ONE_CELL[3:], "--out", "o").out
    assert "1 unavailable (cora did not load)" in " ".join(out.split())
    monkeypatch.setattr(graphs.datasets, "load_graph", lambda _: graphs.built_in(LATER).graph)
    assert gnn_bench("run", "--resume", "--out", "o").status == 0
    assert list(table.load(record_paths(Path("o")))[0].status) == ["ok", "ok"]


def test_an_edit_of_the_report_does_not_change_the_code_that_is_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "PACKAGE", tmp_path)
    before = machine.source_digest([])
    for path, is_timed in ((Path(words.__file__), False), (Path(machine.__file__), True)):
        copy = tmp_path.joinpath(*path.parts[-3:])
        copy.parent.mkdir(parents=True)
        copy.write_text("edited = True")
        assert (machine.source_digest([]) != before) == is_timed


def test_a_sweep_answers_early_and_stores_no_failure_for_what_it_left_out(gnn_bench, monkeypatch):
    for tag in ("crossover", "density"):
        monkeypatch.setitem(SWEEPS, tag, [Sweep(tag, (filled(16, 0.05), filled(16, 0.25)))])
    # Whatever the times, one step of bisection asks for one of the two methods at 11%.
    steps = [lambda timed: [], lambda timed: [bisection.at_density(min(timed, key=str), 0.11)]]
    monkeypatch.setattr(bisection, "next_probes", lambda timed, time_of: steps.pop()(timed))
    flags = ["--sweep", "crossover", "density", *ONE_CELL[3:], "dense", "--out", "o"]
    status, out, _ = gnn_bench("run", *flags)
    early, _, late = " ".join(out.split()).partition("The run goes on.")
    assert status == 0 and "12 edges" in early and "dense" in early and "5 timed" in late

    results = Results.load(str(record_paths(Path("o"))[0].with_suffix(".json")))
    values = {
        name: results.get_result_value(name, results.get_result_params(name))
        for name in ("sweeps.Density.time_call", "sweeps.Crossover.time_call")
    }
    backends, densities, *_ = results.get_result_params("sweeps.Crossover.time_call")
    assert densities == ["0.05", "0.11", "0.25"]
    coarse, fine = values.values()
    probes = dict(zip(backends, (fine.pop(1), fine.pop(3)), strict=True))
    assert math.isnan(probes["'edge_list'"]) and probes["'dense'"] > 0 and fine == coarse


@pytest.mark.slow
@linux_only
def test_a_crash_at_one_point_of_a_curve_costs_no_other(tmp_path):
    flags = ["--nodes", 16, 24, 32, *ONE_CELL[3:], "dies_on_24", "--plugin", FAULTY]
    status, document = json_from_process("run", *flags, "--out", tmp_path)
    failed = [(c["backend"], c["nodes"]) for c in document["results"] if c["status"] != "ok"]
    assert (status, len(document["results"]), failed) == (1, 6, [("dies_on_24", 24)])


@pytest.mark.slow
@linux_only
def test_binding_openmp_leaves_all_cores(monkeypatch):
    cores = container.usable_cores()
    monkeypatch.setenv("OMP_PROC_BIND", "close")
    monkeypatch.setenv("OMP_NUM_THREADS", str(cores))
    program = """
import torch, psutil
from gnn_impls.suite.plan.selection import Selection, Sweep, select
from gnn_impls.suite.runner.host import Host
with Host() as host:
    host.ask({"step": "describe"})
    print(select([Sweep("custom", ("a",))], Selection())[0].threads)
    print(len(psutil.Process().children()[0].cpu_affinity()))
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.split() == [str(cores), str(len(os.sched_getaffinity(0)))]


FLAKY = """
from pathlib import Path
from gnn_impls.backends.edge_list import EdgeList

class Flaky(EdgeList):
    name = "flaky"

    def gcn(self, layout, x):
        from beside import kernel

        assert not (x.requires_grad and Path("broken").exists())
        return kernel.scale * super().gcn(layout, x)
"""


@pytest.mark.slow
def test_a_resumed_sweep_tries_failed_cells_again_unless_a_helper_was_edited(
    gnn_bench, refusal, monkeypatch
):
    Path("flaky.py").write_text(FLAKY)
    Path("beside").mkdir()
    Path("beside/kernel.py").write_text("from factor import scale")
    Path("factor.py").write_text("scale = 1")
    Path("broken").touch()
    monkeypatch.setitem(SWEEPS, "size", [Sweep("size", (TINY,), modes=("inference",))])
    monkeypatch.setitem(SWEEPS, "small", [Sweep("small", (TINY,), modes=("training",))])
    flags = ["--sweep", "size", "small", "--model", "gcn", "--device", "cpu", "--threads", 1]
    assert (
        gnn_bench("run", *flags, "--plugin", "flaky.py", "--backend", "flaky", "--out", "o")[0] == 1
    )
    before = table.load(record_paths(Path("o")))[0]
    assert list(before.status) == ["ok", "failed"]

    Path("factor.py").write_text("scale = 1.0")
    assert "other code" in refusal("run", "--resume", "--out", "o")

    Path("factor.py").write_text("scale = 1")
    Path("unrelated.py").touch()
    Path("broken").unlink()
    assert gnn_bench("run", "--resume", "--out", "o").status == 0
    after = table.load(record_paths(Path("o")))[0]
    assert list(after.status) == ["ok", "ok"] and after.seconds[0] == before.seconds[0]


@pytest.mark.parametrize("sign", ["CUBLAS_STATUS_ALLOC_FAILED", "out of memory"])
def test_a_full_card_is_too_large(sign):
    cell = Cell("layer", TINY, "gcn", "training", 1, 1, 1, "float32", 1, "dense", "cuda")
    assert failure(f"RuntimeError: CUDA error: {sign}", cell)[0] == "too_large"


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "already holds a run"), (["--resume"], "other code")]
)
def test_an_earlier_run_is_left_whole(stored, refusal, flags, cause):
    before = contents(stored)
    assert cause in refusal(*ONE_CELL, "--out", stored, *flags)
    assert contents(stored) == before


@pytest.mark.parametrize("suffix", [".cells", ".json"])
def test_a_damaged_run_is_not_resumed(stored, refusal, suffix):
    path = record_paths(stored)[0].with_suffix(suffix)
    path.write_bytes(path.read_bytes()[:100])
    before = contents(stored)
    assert f"{path} is damaged" in refusal(*ONE_CELL, "--resume", "--out", stored)
    assert contents(stored) == before


def test_an_unwritable_folder_is_named(stored, refusal, monkeypatch):
    real_open = os.open

    def guarded_open(path, *arguments, **options):
        if Path(path).is_relative_to(stored):  # permission bits would not stop root
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", guarded_open)
    message = refusal(*ONE_CELL, "--out", stored, "--overwrite")
    assert f"could not write to {stored}: Read-only" in message


def test_a_full_disk_leaves_earlier_results_whole(stored, refusal, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(stored)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert "No space left" in refusal(*ONE_CELL, "--out", stored, "--overwrite")
    assert contents(stored) == before


@linux_only
def test_a_full_scratch_disk_is_named(tmp_path):
    (tmp_path / "graph.pt").symlink_to("/dev/full")
    with pytest.raises(OSError, match="TMPDIR"):
        subjects.save(graphs.built_in(TINY), tmp_path / "graph.pt")
