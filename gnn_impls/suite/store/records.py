"""Stored runs. Beside asv's file `NAME.json` stands `NAME.cells`, with what asv does not keep."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FORMAT = 2  # adds each cell's group, variant, rounds and paired ratio to format 1
SUFFIX = ".cells"  # asv would try to read any other .json in its folder as a result


@dataclass
class Record:
    """One run on one machine."""

    machine: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)  # what a resumed run must match
    cells: dict[str, dict[str, Any]] = field(default_factory=dict)  # by `cell_key`

    @classmethod
    def read(cls, path: Path) -> "Record":
        try:
            document = json.loads(path.read_bytes())
            version = document.pop("format")
            if version in range(1, FORMAT + 1):
                return cls(**{name: dict(part) for name, part in document.items()})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged(path, error) from error
        raise ValueError(
            f"{path} has format {version!r}, and this gnn-impls reads up to {FORMAT}: upgrade it"
        )

    def write(self, path: Path) -> None:
        replace_file(path, json.dumps({"format": FORMAT, **vars(self)}).encode())


def cell_key(benchmark: str, params: Sequence[str]) -> str:
    """The cell's name as asv prints it. `params` are asv's: the repr of each value."""
    return f"{benchmark}({', '.join(params)})"


def record_paths(folder: Path) -> list[Path]:
    """The stored runs in a run's folder, or in asv's results folder itself."""
    asv_folder = folder / "asv" if (folder / "asv").is_dir() else folder
    return sorted(asv_folder.glob(f"*/*{SUFFIX}"))


def damaged(path: Path, error: Exception) -> ValueError:
    return ValueError(
        f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or move it away"
    )


def replace_file(path: Path, data: bytes) -> None:
    """Write all of `data` or nothing, so that a crash or a full disk leaves the old file whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        raise OSError(f"could not write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()
