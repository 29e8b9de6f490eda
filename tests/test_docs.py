import doctest
import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

import gnn_impls

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    path for path in sorted(ROOT.glob("gnn_impls/**/*.py")) if ">>> " in path.read_text()
]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}  # PyG looks up the module of a layer's class
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_the_docstrings_run(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_documented_signatures_are_true():
    rows = re.findall(
        r"^\| `(\w+Conv)(\(.*?\))` \| `layer(\(.*?\))`", (ROOT / "docs/python.md").read_text(), re.M
    )
    assert len(rows) == 6
    for name, *documented in rows:
        layer = getattr(gnn_impls, name)
        for text, method in zip(documented, (layer.__init__, layer.forward), strict=True):
            parameters = list(inspect.signature(method).parameters.values())[1:]
            bare = [each.replace(annotation=each.empty) for each in parameters]
            assert text == str(inspect.Signature(bare)).replace("'", '"')


def test_the_sage_example_trains_both_models_alike(capsys):
    runpy.run_path(ROOT / "examples/accelerate_sage.py")["main"](nodes=300, batch_size=8, steps=3)
    printed = capsys.readouterr().out
    plain, fast = map(float, re.search(r"([\d.]+) with PyG, ([\d.]+)", printed).groups())
    assert fast == pytest.approx(plain, abs=1e-3)
    assert "times as fast" in printed


def test_links_lead_somewhere():
    links = [(page, to) for page in PAGES for to in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert links
    assert [to for page, to in links if not (page.parent / to).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_headings():
    links = [
        (page.parent / to if to else page, anchor)
        for page in PAGES
        for to, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)\)", page.read_text())
    ]
    assert links
    assert [(to.name, anchor) for to, anchor in links if anchor not in anchors(to)] == []
