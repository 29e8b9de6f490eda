"""Print each dependency in pyproject.toml pinned to its lower bound, for `make test-oldest`."""

import sys
import tomllib
from pathlib import Path

EXTRAS = "gpu", "onnx"  # `sparse` is pinned already, and `dev` holds only tools


def lower_bounds(pyproject: Path) -> list[str]:
    project = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]
    extras = (each for name in EXTRAS for each in project["optional-dependencies"][name])
    requirements = [*project["dependencies"], *extras]
    if unbounded := [each for each in requirements if ">=" not in each.partition(";")[0]]:
        sys.exit(f"{pyproject.name} gives no lower bound for {', '.join(unbounded)}")
    return [each.replace(">=", "==", 1) for each in requirements]


if __name__ == "__main__":
    print(*lower_bounds(Path(__file__).parents[1] / "pyproject.toml"), sep="\n")
