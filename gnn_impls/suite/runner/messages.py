"""What the driver and a host say to each other, as lines of JSON.

`gnn-bench versus` talks to the hosts of other revisions. So a new field needs a default, and
`PROTOCOL` rises with any change that would keep two revisions from being compared fairly.
"""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from gnn_impls.suite.cells import Cell, Limits

PROTOCOL = 1
LEAST_TRACKED_PEAK = 4 * 2**20
# A cell that runs out of memory has failed, if this many times its usual need was free.
AMPLE_MEMORY = 20
# The status of a cell whose process died in a step of another cell. It is never stored.
LOST = "lost"

Message = dict[str, Any]


@dataclass(frozen=True)
class Assignment:
    cell: Cell
    limits: Limits
    plugins: tuple[str, ...] = ()
    shared: Path | None = None  # where the cells of a workload keep their common reference
    process: str | None = None  # the name of the process that it shares; None gives it its own
    leaves_room: bool = False  # whether it is too large unless others still fit beside it
    reserved_bytes: int = 0  # free now, but needed by a process that it takes turns with
    only_checks: bool = False  # whether it is there just to store the workload's reference
    is_patient: bool = False  # whether only a predicted time, and no measured one, is too slow

    @classmethod
    def read(cls, message: Message) -> "Assignment":
        parts: Message = {
            "cell": Cell(**_known(Cell, message["cell"])),
            "limits": Limits(**_known(Limits, message["limits"])),
            "plugins": tuple(message["plugins"]),
            "shared": message["shared"] and Path(message["shared"]),
        }
        return cls(**_known(cls, message) | parts)


@dataclass
class Outcome:
    """All that is known of a cell so far."""

    status: str = "ok"
    reason: str = ""
    checked: str = ""
    error: float | None = None
    peak_bytes: int = 0
    predicted_bytes: float | None = None
    predicted_seconds: float | None = None
    cpu_share: float | None = None  # of its latest turn, and in the end of its median one
    facts: dict[str, Any] = field(default_factory=dict)  # further columns, from the job
    rough_seconds: float = 0  # the quickest call before its turns
    calls_per_sample: int = 1
    samples: dict[int, float] = field(default_factory=dict)  # seconds per call, by round

    @classmethod
    def read(cls, message: Message) -> "Outcome":
        samples = {int(round_): seconds for round_, seconds in message["samples"].items()}
        return replace(cls(**_known(cls, message)), samples=samples)

    @property
    def tracked_bytes(self) -> int:
        """For asv, which would take the probe's noise in a smaller peak for a regression."""
        return max(self.peak_bytes, LEAST_TRACKED_PEAK) + (self.facts.get("layout_bytes") or 0)

    def row(self) -> dict[str, Any]:
        """What the run's record keeps. The samples go to asv's file, in the order of `rounds`."""
        row = {**vars(self), **self.facts, "rounds": list(self.samples)}
        del row["facts"], row["samples"], row["calls_per_sample"], row["rough_seconds"]
        return row if self.status == "ok" else row | {"peak_bytes": self.peak_bytes or None}


def _known(kind: type, message: Message) -> Message:
    return {each.name: message[each.name] for each in fields(kind) if each.name in message}
