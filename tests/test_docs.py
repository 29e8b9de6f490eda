import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), namespace)


def test_links_lead_somewhere():
    links = [(page, to) for page in PAGES for to in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert links
    assert [to for page, to in links if not (page.parent / to).exists()] == []
