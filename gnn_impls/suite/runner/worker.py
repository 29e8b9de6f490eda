"""What a benchmark process does before asv times a cell: refuse it, or check it and warm it up."""

import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil
import torch
from asv.config import Config
from asv.machine import Machine, MachineCollection

from gnn_impls import memory
from gnn_impls.backends.registry import get_backend, why_unavailable
from gnn_impls.report import words
from gnn_impls.store.records import SUFFIX, Record
from gnn_impls.suite.contenders import peers
from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.equivalence.errors import TOLERANCE
from gnn_impls.suite.jobs import JOBS, Job
from gnn_impls.suite.plan import graphs
from gnn_impls.suite.plan.cells import Cell, Plan
from gnn_impls.suite.plan.predict import predict
from gnn_impls.suite.runner import isolation, machine

MEMORY_SHARE = 0.9  # of what is free
WARM_UP_SECONDS = (0.04, 5.0)  # at least, and at most
HEAP_SLACK = 3  # a heap that keeps what is freed can grow to a few times a call's peak
WORKER_RECORD = f"pass{SUFFIX}"


class Refused(Exception):
    """The cell gets this status and reason, and no time."""


def ready(cell: Cell, plan: Plan) -> tuple[Job, float] | None:
    """The warm job and the rough time of a call, or None. Either way the cell gets its record."""
    isolation.die_with_parent()
    isolation.release_freed_memory()
    torch.set_num_threads(cell.threads)
    path = Path(plan.scratch, WORKER_RECORD) if plan.scratch else _beside_asv_file()
    record = Record.read(path) if path.exists() else Record(_machine(plan))
    checked_before = record.cells.get(cell.key, {}).get("status") == "ok"
    row: dict[str, Any] = record.cells[cell.key] if checked_before else asdict(cell)

    def note(status: str, reason: str) -> None:
        record.cells[cell.key] = row | {"status": status, "reason": reason}
        record.write(path)

    try:
        named = _graph(cell, plan)
        row |= facts(named)
        note("failed", "its process crashed or timed out")  # what stays if this is the last word
        job = _admitted(cell, plan, named, row)
        job.prepare()
        if not checked_before:
            row |= job.facts
            _examine(job, plan, row)
        seconds = _warm_up(job, row["peak_bytes"])
    except Refused as refusal:
        note(*refusal.args)
    except Exception as error:  # a back end may raise anything, and costs only its own cell
        note(*failure(f"{type(error).__name__}: {error}", cell))
    else:
        note("ok", "")
        return job, seconds
    return None


def facts(named: graphs.NamedGraph) -> dict[str, Any]:
    graph = named.graph
    sizes = {"nodes": graph.num_nodes, "edges": graph.num_edges, "density": graph.density}
    return {"family": named.family, **sizes}


def failure(message: str, cell: Cell) -> tuple[str, str]:
    """The status and reason of a cell that raised."""
    message = message.strip().splitlines()[0][:400]
    if any(sign in message for sign in ("MemoryError", "allocate memory", "out of memory")):
        return "too_large", f"it ran out of memory ({message})"
    if cell.device == "mps" and message.startswith("NotImplementedError"):
        return "unavailable", message
    return "failed", message


def _graph(cell: Cell, plan: Plan) -> graphs.NamedGraph:
    try:
        return graphs.load(Path(plan.scratch)) if plan.scratch else graphs.built_in(cell.graph)
    except ValueError as error:
        raise Refused("unavailable", str(error)) from error


def _admitted(cell: Cell, plan: Plan, named: graphs.NamedGraph, row: dict[str, Any]) -> Job:
    load_plugins(plan.plugins)
    if reason := _unavailable(cell, named):
        raise Refused("unavailable", reason)
    budget = int(MEMORY_SHARE * memory.available_bytes(cell.device))
    if "checked" not in row and (prediction := predict(cell, named.graph)):
        row |= {"predicted_bytes": prediction.bytes, "predicted_seconds": prediction.seconds}
        if (needed := prediction.bytes + prediction.harness_bytes) > budget:
            sizes = f"{words.size(needed)} of memory, and {words.size(budget)} is free"
            raise Refused("too_large", f"predicted to need {sizes}")
        _check_speed(prediction.seconds or 0, plan, "is predicted to take")
    if cell.device == "cpu":
        isolation.cap_memory(budget)
    else:
        torch.backends.cuda.matmul.fp32_precision = "tf32" if plan.limits.tf32 else "ieee"
    return JOBS[cell.task](cell, named.graph)


def _unavailable(cell: Cell, named: graphs.NamedGraph) -> str | None:
    device = torch.device(cell.device)
    if cell.model == "gcn" and named.no_gcn:
        return named.no_gcn
    if (cell.device, cell.dtype) == ("mps", "float64"):
        return "mps has no float64"
    if cell.backend in peers.PEERS:
        return peers.refusal(cell.backend, device, getattr(torch, cell.dtype))
    if cell.backend in ("auto", "floor"):
        return None
    reason = why_unavailable(cell.backend, device, cell.model)
    return reason or get_backend(cell.backend).untimed(device)


def _examine(job: Job, plan: Plan, row: dict[str, Any]) -> None:
    """The equality check, which is also the first call, and then the memory of a second."""
    check = job.check()
    row |= {"checked": check.coverage, "error": min(check.error, 1e300)}
    # TF32 keeps float16's ten bits in a product.
    uses_tf32 = plan.limits.tf32 and job.device.type == "cuda" and job.dtype == torch.float32
    tolerance = TOLERANCE[torch.float16 if uses_tf32 else job.dtype]
    if check.error > tolerance:
        differs = f"differs from the reference by {check.error:.2g}"
        raise Refused("mismatch", f"its {check.tensor} {differs}, above {tolerance:.0e}")
    if job.cell.task != "layer":
        job.timed_call()  # the check may not have made this very call
    times: list[float] = []
    row["peak_bytes"] = memory.peak_bytes(lambda: times.append(job.seconds(job.call)), job.device)
    _check_speed(times[0], plan, "took")


def _warm_up(job: Job, peak: int) -> float:
    """Call until the process has stopped growing, and return the time of the quickest call."""
    if peak < memory.available_bytes() / HEAP_SLACK:
        isolation.keep_freed_memory()
    process, start, times = psutil.Process(), time.perf_counter(), []
    while True:
        before = process.memory_info().rss
        times.append(job.seconds(job.call))
        settled = process.memory_info().rss - before <= peak / 50
        elapsed = time.perf_counter() - start
        if elapsed > WARM_UP_SECONDS[0 if settled else 1]:
            return min(times)


def _check_speed(seconds: float, plan: Plan, verb: str) -> None:
    if seconds > (limit := plan.limits.call_seconds):
        over = f"{seconds:.3g} s, and the limit is {limit:g} s (--max-seconds raises it)"
        raise Refused("too_slow", f"one call {verb} {over}")


def _beside_asv_file() -> Path:
    """Under a bare `asv run`, which tells a benchmark its commit and environment."""
    if "ASV_COMMIT" not in os.environ:  # an existing environment: asv saves nothing either
        return Path(WORKER_RECORD)
    root = Path(os.environ["ASV_CONF_DIR"])
    name = MachineCollection.load(Machine.get_unique_machine_name())["machine"]
    folder = root / Config.load(str(root / "asv.conf.json")).results_dir / name
    return folder / f"{os.environ['ASV_COMMIT'][:8]}-{os.environ['ASV_ENV_NAME']}{SUFFIX}"


def _machine(plan: Plan) -> dict[str, Any]:
    return (
        {} if plan.scratch else machine.describe(plan.preset, False, os.environ.get("ASV_COMMIT"))
    )
