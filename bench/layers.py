"""Time the sweep `layers` in one process, and list where `accelerate` misses its targets.

    python bench/layers.py
    python bench/layers.py GINEConv SAGEConv --nodes 20 200 --mode inference

Each figure is PyG's time over ours, and then our peak memory over PyG's, beside the prepared
graph. `gnn-bench run --sweep layers` times the same jobs in workers, and stores them.
"""

import argparse
import os
import sys
import time
from dataclasses import replace
from itertools import groupby
from statistics import median

from gnn_impls.backends import BackendUnavailable
from gnn_impls.data.generators import generate
from gnn_impls.suite.catalog import SERVED
from gnn_impls.suite.cells import MODES, Cell
from gnn_impls.suite.equivalence.errors import TOLERANCE
from gnn_impls.suite.jobs import Job, new_job
from gnn_impls.suite.plan.grid import random_graphs
from gnn_impls.suite.plan.presets import SWEEPS
from gnn_impls.suite.plan.selection import Selection, select
from gnn_impls.suite.runner.isolation import keep_freed_memory

LEAST_SPEED, MOST_MEMORY = 0.95, 1.25
ROUNDS, SAMPLE_SECONDS = 5, 0.004


def speed(ours: Job, pyg: Job) -> float:
    """The median ratio of turns. One near the target gets five times as many rounds."""
    calls = max(int(SAMPLE_SECONDS / pyg.seconds(pyg.call)), 1)

    def seconds(job: Job) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            job.timed_call()
        return time.perf_counter() - start

    ratios = [seconds(pyg) / seconds(ours) for _ in range(ROUNDS)]
    if min(ratios) < 1.1:
        ratios += [seconds(pyg) / seconds(ours) for _ in range(4 * ROUNDS)]
    return median(ratios)


def figures(cell: Cell) -> list[tuple[float, float, str]]:
    """The speed, the memory and who did the work, on a repeated graph and then on new ones."""
    found, prepared = [], 0
    for variant in ("repeated", "new"):
        cells = (replace(cell, variant=variant, backend=name) for name in ("auto", "pyg"))
        ours, pyg = (new_job(each, generate(cell.graph)) for each in cells)
        ours.prepare()
        pyg.prepare()
        if complaint := ours.check().complaint(TOLERANCE[ours.dtype]):
            sys.exit(f"{cell.model} is wrong in {cell.mode} on {cell.graph}: {complaint}")
        memory = (ours.peak_bytes() - prepared) / pyg.peak_bytes()
        prepared = ours.facts["layout_bytes"]  # a call on a new graph may have to build it
        found.append((speed(ours, pyg), max(memory, 0), ours.facts["chosen"]))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("layers", nargs="*", metavar="LAYER", help="PyG's classes (default: all)")
    parser.add_argument("--nodes", nargs="+", type=int, help="with four edges for each")
    parser.add_argument("--mode", nargs="+", choices=MODES)
    args = parser.parse_args()
    if unknown := set(args.layers) - set(SERVED):
        parser.error(f"{min(unknown)} is not among the served layers: {', '.join(SERVED)}")
    os.environ["KINETO_LOG_LEVEL"] = "6"  # torch's profiler, which counts the memory, is talkative
    keep_freed_memory()
    sweep = SWEEPS["layers"][0]
    if args.nodes:
        sweep = replace(sweep, graphs=random_graphs(args.nodes))
    cells = select([sweep], Selection(["auto"], modes=args.mode, devices=["cpu"]))
    cells = [cell for cell in cells if cell.model in (args.layers or SERVED)]
    cells.sort(key=lambda cell: (SERVED.index(cell.model), cell.mode))
    misses = 0
    print(f"{'':45}{'repeated graph':33}new graphs")
    for (layer, mode), row in groupby(cells, lambda cell: (cell.model, cell.mode)):
        for cell in row:
            try:
                found = figures(cell)
            except BackendUnavailable as error:
                print(f"{layer:18} {mode:10} {error}")
                break
            text = ""
            for gain, memory, road in found:
                misses += (is_miss := gain < LEAST_SPEED or memory > MOST_MEMORY)
                text += f"{gain:6.2f}x {memory:5.2f} {'MISS' if is_miss else '':5}{road:14}"
            nodes = cell.graph.split("-")[1][1:]
            print(f"{layer:18} {mode:10}{nodes:>7} nodes {text}".rstrip(), flush=True)
    print(f"{misses} under {LEAST_SPEED} of PyG's speed or over {MOST_MEMORY} times its memory")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
