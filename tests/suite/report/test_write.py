import csv
import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gnn_impls.suite.report.figures.canvas import encoded, legend, mark, styled
from gnn_impls.suite.report.figures.charts import CHARTS
from gnn_impls.suite.report.write import write_report
from tests.suite.report.synthetic import (
    GAT,
    GPU_MACHINE,
    MACHINE,
    OWN_MODEL,
    cell,
    full_run,
    graph,
    table,
)

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["<script>window.ran=1</script>", "a|b", r"$\nope$", "=cmd()", "_mine_", "图 [x](y)"]
EVERY_SWEEP = "size density map family width heads threads real race scaling"


def report(cells, machines, out):
    write_report(cells, machines, out)
    return out / "report.html"


def figure_names(out):
    return {path.name for path in (out / "figures").iterdir()}


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_full_run_has_every_figure_and_a_later_report_drops_the_stale_ones(tmp_path):
    cells = pd.concat([full_run(), table(cell("coo", 1.0, graph="mine"))])
    page = report(cells, [MACHINE, GPU_MACHINE], tmp_path)
    drawn = figure_names(tmp_path)
    assert drawn == {f"{chart.name}.png" for chart in CHARTS}
    assert (
        set(re.findall(r"\(figures/(.*)\)", (tmp_path / "report.md").read_text("utf-8"))) == drawn
    )
    assert page.read_text("utf-8").count('src="data:image/png') == len(drawn)
    assert len(pd.read_csv(tmp_path / "results.csv")) == len(cells)
    prose = re.sub(
        r"<table id=.*|<select.*|<style>.*</style>|<[^>]*>",
        " ",
        page.read_text("utf-8"),
        flags=re.S,
    )
    assert not re.search(r"\b(cell|workload|contender|peer|floor)s?\b", prose)

    (tmp_path / "figures" / "my-own.png").touch()
    write_report(table(cell("coo", status="failed")), [MACHINE], tmp_path)
    assert figure_names(tmp_path) == {"my-own.png"}


@pytest.mark.parametrize(
    ("cells", "figures"),
    [
        (table(cell("coo", 1.0)).iloc[:0], 0),
        (table(cell("coo", 1.0, peak_bytes=0, layout_bytes=0)), 2),
        (table(cell("pyg", status="mismatch", sweeps=EVERY_SWEEP)), 0),
        (table(cell("auto", 1.0, task="epoch_sparse"), cell("floor", 1.0, task="kernel")), 0),
        (table(cell("coo", 1.0, edges=0, density=0.0), cell("coo", 1.0, machine="rack")), 2),
        (table(cell("pyg", 2.0, **OWN_MODEL), cell("csr", 1.0, **OWN_MODEL)), 2),
    ],
    ids=["no cell", "one cell", "none timed", "no layer", "two machines", "a user's model"],
)
@pytest.mark.slow
def test_any_subset_has_a_report(tmp_path, cells, figures):
    text = report(cells, [MACHINE], tmp_path).read_text("utf-8")
    assert len(figure_names(tmp_path)) == figures
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r'"data:[^"]*"', "", text))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_run_that_was_cut_short_or_half_failed_has_a_report(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("gnn_impls.suite.report.figures.canvas.encoded", lambda *_: b"")
    random, cells = np.random.default_rng(seed), full_run()
    cells = cells[cells.sweeps.isin(random.choice(cells.sweeps.unique(), 4))]
    cells = cells.sample(frac=random.uniform(0.1, 0.8), random_state=random).sort_index()
    failed, few, busy, unknown = random.random((4, len(cells))) < 0.2
    cells.loc[few, "samples"], cells.loc[busy, "cpu_share"] = 1, 0.4
    cells.loc[unknown, "peak_bytes"] = np.nan
    cells.loc[failed, ["status", "steady_seconds", "ratio"]] = "failed", np.nan, np.nan
    text = report(cells, [MACHINE, GPU_MACHINE], tmp_path).read_text("utf-8")
    assert not re.search(r"\b(nan|inf|None)\b", text)


@pytest.mark.slow
def test_figures_for_a_paper_come_on_request_and_never_go_stale(tmp_path):
    cells = table(cell("coo", 1.0))
    write_report(cells, [MACHINE], tmp_path, ["svg", "pdf"])
    assert b"<svg" in (tmp_path / "figures" / "time_by_backend.svg").read_bytes()
    assert (tmp_path / "figures" / "time_by_backend.pdf").read_bytes().startswith(b"%PDF")
    write_report(cells, [MACHINE], tmp_path)
    assert figure_names(tmp_path) == {"time_by_backend.png", "memory_by_backend.png"}


@pytest.mark.slow
def test_a_panel_may_have_no_timed_cell(tmp_path):
    cells = [
        row
        for one in (graph(100, 1000), graph(1000, 10000))
        for backend in ("dense", "coo", "fused_cpu", "pyg")
        for row in (
            cell(backend, 1.0, sweeps="size family race", **one),
            cell(backend, status="failed", sweeps="size family race", **one, **GAT),
        )
    ]
    write_report(table(*cells), [MACHINE], tmp_path)
    assert len(figure_names(tmp_path)) == 3


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    write_report(table(cell("coo", status="failed")), [MACHINE], tmp_path)
    before = contents(tmp_path)

    def run_out_of_space(path, data):
        path.write_text("cut")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        write_report(table(cell("dense", status="failed")), [MACHINE], tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_name_that_is_not_utf8_costs_no_report(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    page = report(table(cell("coo", 1.0)), [MACHINE | {"os": name}], tmp_path)
    assert "caf?" in page.read_text("utf-8")


@pytest.mark.slow
def test_neither_torch_nor_pyplot_is_imported():
    code = (
        "import sys, gnn_impls.suite.report.write, gnn_impls.suite.report.text.advice;"
        "assert not {'torch', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def odd_report(tmp_path_factory):
    seconds = [2.0, 0.0009, 10.0, 0.03, 0.5, 0.00002]
    cells = [cell(*pair, graph=NAMES[0]) for pair in zip(NAMES, seconds, strict=True)]
    cells[0]["samples"] = 1
    cells.append(cell("dense", status="too_large", reason="-needs <b>9 GiB</b>", graph=NAMES[0]))
    return report(table(*cells), [MACHINE], tmp_path_factory.mktemp("report"))


def test_names_stay_text_in_the_csv(odd_report):
    with odd_report.with_name("results.csv").open(encoding="utf-8", newline="") as file:
        *named, dense = csv.DictReader(file)
    assert [row["backend"] for row in named] == [n.replace("=cmd", "'=cmd") for n in NAMES]
    assert dense["reason"].startswith("'-needs")


def test_names_stay_text_in_markdown(odd_report):
    text = odd_report.with_name("report.md").read_text("utf-8")
    assert "<script>" not in text
    for escaped in ("&lt;script&gt;", r"a\|b", r"\$\\nope\$", r"\_mine\_", r"\[x\](y)"):
        assert escaped in text


def test_names_stay_text_in_latex(odd_report):
    text = odd_report.with_name("table.tex").read_text("utf-8")
    assert r"\$\textbackslash{}nope\$ & 10 s & 2 MiB \\" in text
    assert r"\_mine\_" in text and r"900 $\mu$s" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_the_table(odd_report):
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}"
    odd_report.with_name("paper.tex").write_text(document + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=odd_report.parent, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", ["report.md", "report.html", "table.tex"])
def test_each_page_marks_a_time_from_one_sample(odd_report, name):
    text = odd_report.with_name(name).read_text("utf-8").replace(r"$^\dagger$", "†")
    assert "2 s†" in text and "10 s†" not in text and "† marks" in text


def test_a_merged_report_introduces_its_runs_once(tmp_path):
    write_report(table(cell("coo", status="failed")), [MACHINE, GPU_MACHINE], tmp_path)
    text = (tmp_path / "report.md").read_text("utf-8")
    assert (text.count("This is the"), text.count("run that began")) == (1, 2)


def test_names_stay_text_in_a_legend():
    with styled():
        figure = Figure()
        legend(figure, {name: mark("o") for name in NAMES})
        encoded(figure, "png")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == NAMES


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, odd_report):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(odd_report.as_uri())
        yield page


def column(page, heading):
    place = page.locator("#cells th").all_inner_texts().index(heading) + 1
    return page.locator(f"#cells tbody tr:visible td:nth-child({place})").all_inner_texts()


@pytest.mark.slow
def test_names_stay_text_in_the_page(page):
    assert column(page, "backend") == [*NAMES, "dense"]
    assert page.evaluate("window.ran") is None


@pytest.mark.slow
def test_the_page_gives_the_lines_to_paste(page):
    assert f"GCNConv(64, 64, backend={NAMES[-1]!r})" in page.locator("pre").inner_text()


@pytest.mark.slow
def test_sorting_is_by_value_with_missing_numbers_last(page):
    ascending = ["20 µs", "900 µs", "30 ms", "500 ms", "2 s†", "10 s"]
    for expected in (ascending, ascending[::-1]):
        page.get_by_role("button", name="time").click()
        assert column(page, "time") == [*expected, "–"]
    page.get_by_role("button", name="status").click(click_count=2)
    assert column(page, "status")[0] == "too_large"


@pytest.mark.slow
def test_filtering(page):
    page.get_by_role("searchbox").fill("gib NEEDS")
    assert column(page, "reason") == ["-needs <b>9 GiB</b>"]
    page.get_by_role("searchbox").fill("")
    page.get_by_role("combobox", name="backend").select_option("a|b")
    assert column(page, "backend") == ["a|b"]
    assert page.locator("output").inner_text() == "1 of 7"


@pytest.mark.parametrize("width", [360, 1400])
@pytest.mark.slow
def test_the_page_fits_the_window_and_shows_its_figures_offline(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".answer .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
