"""An environment for asv: a virtualenv that borrows its dependencies from the Python that runs asv.

asv's `existing` environment cannot build commits, and its `virtualenv` would install torch again.
"""

import site
import sys
import venv
from importlib import metadata
from pathlib import Path
from typing import Any

from asv.config import Config
from asv.environment import Environment, get_env_name
from asv.util import UserError

_PYTHON = "{}.{}".format(*sys.version_info)


def requirements() -> dict[str, str]:
    """asv puts these into the name of a result's file, so each torch gets its own."""
    return {"torch": metadata.version("torch")}


def environment_name() -> str:
    return get_env_name(SharedEnvironment.tool_name, _PYTHON, requirements(), {})


class SharedEnvironment(Environment):
    tool_name = "shared"

    def __init__(
        self, conf: Config, python: str, wanted: dict[str, str], variables: dict[Any, str]
    ) -> None:
        _check_installed("Python", python, _PYTHON)
        for name, version in wanted.items():
            package = name.removeprefix("pip+")
            found = next(iter(metadata.distributions(name=package)), None)
            _check_installed(package, version, found.version if found else None)
        # asv's constructor reads this before it sets it.
        self._requirements = wanted | requirements()
        super().__init__(conf, python, self._requirements, variables)

    def check_presence(self) -> bool:
        return Path(self._path, "pyvenv.cfg").exists()

    def _setup(self) -> None:
        venv.create(self._path, symlinks=sys.platform != "win32")
        own = self.run(["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]).strip()
        # Its own packages come first, so the commit that asv installs is the one imported.
        Path(own, "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)


def _check_installed(name: str, wanted: str, installed: str | None) -> None:
    """As in asv's matrix, "" is any version, and 2.13 is any 2.13.x."""
    if installed and (not wanted or f"{installed}.".startswith((f"{wanted}.", f"{wanted}+"))):
        return
    raise UserError(
        f"asv is asked for {f'{name} {wanted}'.strip()}, but its environment borrows the installed "
        f"one, which is {installed or 'missing'}. Install that version into another virtualenv and "
        "run asv from there, or compare the two with gnn-bench versus OLD_PYTHON NEW_PYTHON"
    )
