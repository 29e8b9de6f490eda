"""What runs inside a host: it starts workers, and passes on each step that the driver asks for."""

import gc
import json
import platform
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO

import torch

from gnn_impls.suite.plan import subjects
from gnn_impls.suite.runner import isolation
from gnn_impls.suite.runner.messages import PROTOCOL, Assignment, Message, Outcome
from gnn_impls.suite.runner.preload import preload
from gnn_impls.suite.runner.process import FORKS, WorkerProcess
from gnn_impls.suite.runner.worker import Worker


def serve(driver: int, requests: IO[str], answers: IO[str]) -> None:
    isolation.die_with(driver)
    workers: dict[int, WorkerProcess] = {}
    for line in requests:
        if answer := _answer(json.loads(line), workers):
            print(json.dumps(answer), file=answers, flush=True)


def _answer(request: Message, workers: dict[int, WorkerProcess]) -> Message | None:
    step, number = request.pop("step"), request.pop("worker", None)
    if step == "describe":
        versions = {"Python": platform.python_version(), "torch": torch.__version__}
        return {"protocol": PROTOCOL, "versions": versions}
    if step == "close":
        if number in workers:
            workers.pop(number).close()
        return None
    if step == "get_ready":
        assignment = Assignment.read(request["assignment"])
        if FORKS:
            preload([assignment.cell])
            gc.freeze()  # a worker's collector would otherwise copy every page that it shares
        workers[number] = WorkerProcess(assignment)
        request = {"load_subject": partial(subjects.load, Path(request["subject"]))}
    if not (worker := workers.get(number)):
        return asdict(Outcome("failed", "the process that had started it died"))
    if not worker.do(getattr(Worker, step), request):
        del workers[number]
    return asdict(worker.outcome)
