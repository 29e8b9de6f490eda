import shutil
from typing import NamedTuple

import pytest

from gnn_impls.suite.cli import main
from tests.suite.cli.commands import STORED


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def gnn_bench(capsys, monkeypatch, tmp_path):
    """Call the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return call


@pytest.fixture
def refusal(gnn_bench):
    """The message of a command that must exit 2 with nothing on stdout."""

    def call(*arguments):
        status, out, err = gnn_bench(*arguments)
        assert (status, out) == (2, ""), err
        return err.splitlines()[-1]

    return call


@pytest.fixture
def stored(tmp_path):
    """A folder that holds a finished run."""
    return shutil.copytree(STORED, tmp_path / "stored" / "asv").parent


@pytest.fixture
def signed_csv(tmp_path):
    """Node `cy` has a negative weighted in-degree."""
    path = tmp_path / "signed.csv"
    path.write_text("source,target,weight\nann,bo,1\nbo,cy,-5\ncy,ann,2\nann,di,1\ndi,ann,1\n")
    return path
