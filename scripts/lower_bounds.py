"""Print each dependency in pyproject.toml pinned to its lower bound, for `make test-oldest`."""

import sys
import tomllib
from pathlib import Path

LEFT_OUT = "sparse", "dev"  # one is pinned already, and the other adds only tools


def lower_bounds(pyproject: Path) -> list[str]:
    project = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]
    requirements = project["dependencies"]
    for name, extra in project["optional-dependencies"].items():
        requirements += [] if name in LEFT_OUT else extra
    if unbounded := [each for each in requirements if ">=" not in each.partition(";")[0]]:
        sys.exit(f"{pyproject.name} gives no lower bound for {', '.join(unbounded)}")
    return [each.replace(">=", "==", 1) for each in requirements]


if __name__ == "__main__":
    print(*lower_bounds(Path(__file__).parents[1] / "pyproject.toml"), sep="\n")
