"""Stored runs -> one table, with a row per cell."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from asv.results import Results
from asv.util import UserError

from gnn_impls.suite.store.records import Record, cell_key, damaged, record_paths
from gnn_impls.suite.store.schema import (
    COLUMNS,
    FORMAT_1_GROUPS,
    ITEM_BYTES,
    NOISY_INTERVAL,
    WORKLOAD,
)

NOISY_SPREAD = 0.2  # without an interval, quartiles this share of the median apart are noisy

_MACHINE_FACTS = {
    *("machine", "cpu", "cores", "ram_bytes", "os", "python", "gpu", "gpu_bandwidth", "tf32"),
    *("versions", "commit", "preset", "started"),
}


def latest_runs(folder: Path) -> list[Path]:
    """Each machine's newest run in `folder`, oldest first."""
    paths = sorted(record_paths(folder), key=lambda path: _started(Record.read(path)))
    if not paths:
        raise ValueError(f"{folder} holds no stored run: make one with gnn-bench run or asv run")
    newest = {path.parent: path for path in paths}
    return [path for path in paths if path in newest.values()]


def load(paths: Sequence[Path]) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """The table and the machines of these runs. Of a cell that several hold, the newest counts."""
    runs = sorted(((Record.read(path), path) for path in paths), key=lambda run: _started(run[0]))
    tables = []
    for record, path in runs:
        timings = _timings(path.with_suffix(".json")) if record.cells else {}
        try:
            if lost := _MACHINE_FACTS - set(record.machine):
                raise KeyError(min(lost))
            rows = list(_rows(record, timings))
            types = {name: type(default) for name, default in COLUMNS.items()}
            tables.append(pd.DataFrame(rows, columns=list(COLUMNS)).astype(types))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged(path, error) from error
    machines = [record.machine for record, _ in runs]
    _refuse_namesakes(machines)
    table = pd.concat(tables, keys=range(len(tables)), names=["run", None])
    sizes = table[["graph", "nodes", "edges"]].dropna().drop_duplicates()
    if clashes := sizes.graph[sizes.graph.duplicated()].tolist():
        raise ValueError(
            f"these runs hold different graphs under the name {clashes[0]!r}: report them apart"
        )
    table = _without_repeats(table)
    if table.empty:
        raise ValueError(f"{paths[0]} holds no finished benchmark")
    table = _with_ratios(table.reset_index("run").reset_index(drop=True))
    table = with_steady_times(table).assign(peak_bytes=_credible_peaks)
    table = table.astype({name: int for name in ("nodes", "edges") if table[name].notna().all()})
    return table, machines


def _without_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """Each cell's last row, with the sweeps of all its rows. Plain asv times it once for each."""
    cell = [*WORKLOAD, "backend"]
    if table.duplicated(cell).any():
        tags = table.groupby(cell).sweeps.transform(" ".join)
        table = table.assign(sweeps=[" ".join(dict.fromkeys(each.split())) for each in tags])
    return table.drop_duplicates(cell, keep="last")


def _with_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Cells that did not take turns get the ratio of their times, and no interval."""
    table.loc[table.seconds.isna(), ["steady_seconds", "steady_low", "steady_high"]] = math.nan
    workloads = table.assign(time=table.steady_seconds.fillna(table.seconds)).groupby(WORKLOAD)
    unpaired = table.seconds.isna() | (workloads.run.transform("nunique") > 1)
    table.loc[unpaired, ["ratio", "ratio_low", "ratio_high"]] = math.nan
    table["ratio"] = table.ratio.fillna(workloads.time.transform(lambda time: time / time.min()))
    wide = table.ratio_high > NOISY_INTERVAL * table.ratio
    return table.drop(columns="run").assign(noisy=wide | (table.noisy & table.ratio_high.isna()))


def with_steady_times(table: pd.DataFrame) -> pd.DataFrame:
    """Where a run stored no steady time, it is the cell's ratio times the fastest cell's time.

    That removes the drift between the methods on one workload, though not between workloads.
    """
    units = table.assign(unit=table.steady_seconds.fillna(table.seconds) / table.ratio)
    unit = units.sort_values("ratio", kind="stable").groupby(WORKLOAD).unit.transform("first")
    ratios = {"steady_seconds": "ratio", "steady_low": "ratio_low", "steady_high": "ratio_high"}
    return table.fillna({name: unit * table[ratio] for name, ratio in ratios.items()})


def _credible_peaks(table: pd.DataFrame) -> pd.Series:
    """A peak below the size of the layer's own output was mismeasured, so it is unknown."""
    output = table.nodes * table.heads * table.out_channels * table["dtype"].map(ITEM_BYTES)
    row_per_node = table.task.isin(["layer", "edge_index"]) & (table.variant != "bipartite")
    return table.peak_bytes.mask(row_per_node & (table.peak_bytes < output))


def _refuse_namesakes(machines: list[dict[str, Any]]) -> None:
    """Virtual machines give different CPUs one name, and a ratio must not mix their times."""
    cpus: dict[str, str] = {}
    for machine in machines:
        name, cpu = machine["machine"], machine["cpu"]
        if cpus.setdefault(name, cpu) != cpu:
            raise ValueError(
                f"these runs hold different CPUs under the machine name {name!r}, "
                f"{cpus[name]} and {cpu}: report them apart"
            )


def _started(record: Record) -> str:
    return str(record.machine.get("started"))


def _rows(record: Record, timings: dict[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for key, cell in record.cells.items():
        group = FORMAT_1_GROUPS.get(cell["backend"], "plugin")
        row = {"machine": record.machine["machine"], **cell, "group": cell.get("group") or group}
        if cell["status"] == "ok":
            row |= timings.get(key, {"status": "failed", "reason": "asv recorded no time for it"})
        yield COLUMNS | {name: _storable(value) for name, value in row.items() if value is not None}


def _storable(value: Any) -> Any:
    """A file name that is not UTF-8 holds characters that no page or CSV can be written with."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _timings(path: Path) -> dict[str, dict[str, Any]]:
    if not path.exists():
        raise ValueError(f"{path} is missing. asv writes it only when a run ends")
    timings = {}
    try:
        results = Results.load(str(path))
        for name in results.get_all_result_keys():
            params = results.get_result_params(name)
            values = results.get_result_value(name, params), results.get_result_stats(name, params)
            for cell, seconds, stats in zip(itertools.product(*params), *values, strict=True):
                if stats and seconds is not None and math.isfinite(seconds):
                    timings[cell_key(name, cell)] = _timing(seconds, stats)
    except (UserError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error
    return timings


def _timing(seconds: float, stats: dict[str, float]) -> dict[str, Any]:
    # asv rounds the quartiles but not the median.
    low, high = min(stats["q_25"], seconds), max(stats["q_75"], seconds)
    return {
        "seconds": seconds,
        "seconds_q25": low,
        "seconds_q75": high,
        "samples": stats["repeat"],
        "noisy": high - low > NOISY_SPREAD * seconds,
    }
