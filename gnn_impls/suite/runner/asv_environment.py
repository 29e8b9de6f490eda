"""An asv plugin: a virtualenv that borrows its dependencies from the Python that runs asv.

asv's `existing` environment cannot build commits, and its `virtualenv` would install torch again.
"""

import site
import sys
import venv
from pathlib import Path
from typing import Any

from asv.environment import Environment


def environment_name() -> str:
    return f"shared-py{sys.version_info.major}.{sys.version_info.minor}"


class SharedEnvironment(Environment):
    tool_name = "shared"

    def __init__(self, conf: Any, python: str, requirements: Any, variables: Any) -> None:
        self._requirements = requirements  # asv's constructor reads it before it sets it
        super().__init__(conf, python, requirements, variables)

    def check_presence(self) -> bool:
        return Path(self._path, "pyvenv.cfg").exists()

    def _setup(self) -> None:
        venv.create(self._path, symlinks=sys.platform != "win32")
        own = self.run(["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]).strip()
        # Its own packages come first, so the commit that asv installs is the one imported.
        Path(own, "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)
