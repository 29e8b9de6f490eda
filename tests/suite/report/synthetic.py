"""Made-up tables with the shape of real results. None of these numbers is a measurement."""

import numpy as np
import pandas as pd

from gnn_impls.suite.store.schema import COLUMNS, FORMAT_1_GROUPS, WORKLOAD
from gnn_impls.suite.store.table import with_steady_times

NAN = float("nan")
MACHINE = {
    "machine": "desk",
    "cpu": "Example CPU @ 2.5 GHz",
    "cores": 2,
    "ram_bytes": 8 * 2**30,
    "os": "Linux",
    "python": "3.12.1",
    "gpu": None,
    "gpu_bandwidth": None,
    "tf32": False,
    "versions": {"torch": "2.13.0", "numba": "0.68.0"},
    "commit": None,
    "preset": "full",
    "started": "2026-01-02",
}
GPU_MACHINE = MACHINE | {"machine": "rack", "gpu": "Example GPU", "gpu_bandwidth": 2e12}
GAT = {"model": "gat", "heads": 8, "out_channels": 8}
OWN_MODEL = {"task": "model", "model": "MyNet", "in_channels": 0, "out_channels": 0, "heads": 0}
BACKENDS = ["article", "dense", "coo", "csr", "edge_list", "fused_cpu", "auto", "pyg"]
GROUPS = FORMAT_1_GROUPS | {"csr": "csr"}
PEERS = ["pyg", "pyg_sparse", "pyg_compiled"]
DENSITIES = (0.001, 0.01, 0.03, 0.1, 0.3, 1)
# Seconds per edge and feature.
EDGE_COST = {"coo": 6e-10, "csr": 1.2e-10, "edge_list": 1.5e-9, "fused_cpu": 8e-11}
EDGE_COST |= {"auto": 8.2e-11, "floor": 5e-11, "pyg": 2e-9, "pyg_sparse": 4e-10}
EDGE_COST |= {"pyg_compiled": 6e-10}


def cell(backend, seconds=NAN, spread=0.02, interval=0.01, **changes):
    """`interval` is how far the ratio's interval reaches, and NaN for a cell that is unpaired."""
    status = changes.get("status", "ok")
    return {
        **COLUMNS,
        **{"machine": "desk", "task": "layer", "sweeps": "custom", "graph": "cora"},
        **{"family": "dataset", "nodes": 1000, "edges": 9990, "density": 0.01},
        **{"model": "gcn", "mode": "inference", "in_channels": 64, "out_channels": 64, "heads": 1},
        **{"dtype": "float32", "threads": 2, "backend": backend, "device": "cpu"},
        **{"status": status, "reason": "", "checked": "full" if status == "ok" else ""},
        "error": 2e-7 if status == "ok" else NAN,
        "seconds": seconds,
        "seconds_q25": seconds * (1 - spread),
        "seconds_q75": seconds * (1 + spread),
        **{"samples": 10 if status == "ok" else NAN, "noisy": False, "prepare_seconds": seconds},
        **dict.fromkeys(["peak_bytes", "layout_bytes"], 2**20 if status == "ok" else NAN),
        **{"predicted_bytes": NAN, "predicted_seconds": NAN, "chosen": ""},
        **{"group": GROUPS.get(backend, "plugin"), "variant": "", "cpu_share": 1.0},
        "interval": interval,
        **changes,
    }


def table(*cells):
    rows = pd.DataFrame(cells)
    seconds = rows.seconds.where(rows.status == "ok")
    ratio = seconds / rows.assign(seconds=seconds).groupby(WORKLOAD).seconds.transform("min")
    reach = 1 + rows.pop("interval") * (ratio > 1)
    rows = rows.assign(ratio=ratio, ratio_low=ratio / reach, ratio_high=ratio * reach)
    return with_steady_times(rows)


def curve(costs, sweeps="density", **changes):
    """Dense at 1 s, and COO at each cost, on 1,001 nodes at each density."""
    return [
        cell(backend, seconds, sweeps=sweeps, **graph(1001, round(1001000 * density)), **changes)
        for density, cost in costs.items()
        for backend, seconds in (("dense", 1.0), ("coo", cost))
    ]


def graph(nodes, edges, name=None):
    return {
        "graph": name or f"uniform-n{nodes}-e{edges}",
        "nodes": nodes,
        "edges": edges,
        "family": "dataset" if name else "uniform",
        "density": edges / (nodes * (nodes - 1)),
    }


def _modelled(random, backend, **workload):
    row = cell(backend, **workload)
    nodes, edges, width = row["nodes"], row["edges"], row["heads"] * row["out_channels"]
    gat, passes = row["model"] == "gat", 3 if row["mode"] == "training" else 1
    if backend in ("article", "dense"):
        layout = 4 * nodes**2
        seconds = nodes**2 * width * (2e-10 if gat else 2e-11)
        peak = layout * (16 if gat else 0)
        if backend == "article":
            seconds, peak = seconds * 8 + (0 if gat else 4e-11 * nodes**3), 3 * (peak + layout)
    else:
        lean = backend in ("fused_cpu", "auto", "floor")
        seconds = (edges + 3 * nodes) * width * EDGE_COST[backend] * (1 + gat * (1 if lean else 4))
        seconds, layout = seconds + 6e-5 * (not lean), 16 * edges
        peak = 8 * width * (nodes + edges * (not lean))
    seconds = (seconds + 3e-5) * passes * 2 / row["threads"] ** 0.9 * random.uniform(0.93, 1.07)
    if peak + layout > 4 * 2**30:
        return cell(backend, status="too_large", reason="needs more than 4 GiB", **workload)
    if seconds > 20:
        return cell(backend, status="too_slow", reason="would take over 20 s", **workload)
    return cell(
        backend,
        seconds,
        random.uniform(0.01, 0.1),
        peak_bytes=peak,
        layout_bytes=layout,
        predicted_bytes=(peak + layout) * random.uniform(0.8, 1.35),
        chosen="fused_cpu" if backend == "auto" else "",
        **workload,
    )


def full_run():
    """Every sweep and task on a CPU, and the large graphs on a second machine's GPU."""
    random = np.random.default_rng(0)
    rows = []

    def add(sweeps, graphs, backends, shapes=({}, GAT), modes=("inference", "training"), **rest):
        rows.extend(
            _modelled(random, backend, sweeps=sweeps, mode=mode, **one, **shape, **rest)
            for one in graphs
            for shape in shapes
            for mode in modes
            for backend in backends
        )

    def at_densities(nodes):
        return [graph(nodes, int(d * nodes * (nodes - 1))) for d in DENSITIES]

    real = [graph(2708, 10556, "cora"), graph(11758, 1038000, "tolokers")]
    large = [graph(100000, 10**6), graph(100000, 10**6, "power_law-n100000-e1000000")]
    base = [graph(5000, 50000)]
    add("size", [graph(4**k, 10 * 4**k) for k in range(3, 11)], BACKENDS)
    add("density", at_densities(2048), BACKENDS)
    add("map", at_densities(128) + at_densities(512), BACKENDS[1:6])
    add("small", [graph(n, 4 * n) for n in (32, 64, 128)], BACKENDS[1:], [{}])
    add("variants", base, BACKENDS[2:], [GAT], variant="edge8")
    add("real race", real, BACKENDS + PEERS[1:])
    add("race", large, ["fused_cpu", "csr", *PEERS])
    add(
        "race", real + large, ["fused_cpu", "csr", *PEERS], [GAT | {"heads": 4, "out_channels": 16}]
    )
    add("family", [graph(16384, 65024, f"{f}-n16384") for f in ("grid", "power_law")], BACKENDS)
    add("width", base, BACKENDS, [{"in_channels": w, "out_channels": w} for w in (16, 128, 256)])
    add(
        "wide",
        large[:1],
        ["csr", "fused_cpu"],
        [{"in_channels": w, "out_channels": w} for w in (128, 256)],
    )
    add("heads", base, BACKENDS, [GAT | {"heads": h, "out_channels": 64 // h} for h in (1, 2, 4)])
    add("scaling", [graph(n, 20 * n) for n in (50000, 150000, 500000)], ["fused_cpu"])
    for threads in (1, 2):
        add("threads", base, BACKENDS, threads=threads)
        add("kernels", large, ["fused_cpu", "floor"], task="kernel", threads=threads)
    add("custom degree", [graph(1000, edges) for edges in (4000, 64000)], BACKENDS[1:5])
    add("layers", base, ["auto", "pyg"], [{"model": "EdgeConv"}], task="accelerated", variant="new")
    add("calls", real, ["fused_cpu"], task="edge_index")
    add("batches", [graph(570, 1260, "mutag")], BACKENDS[1:], task="batches")
    for task in ("epoch", "epoch_sparse"):
        add("epochs", real, ["auto", "pyg"], modes=["training"], task=task)
    add("epochs", real, ["auto", "pyg"], [GAT], ["training"], task="epoch", variant="residual256")
    cpu = table(*rows)
    gpu = cpu[cpu.sweeps.isin(["race", "kernels"]) & (cpu.threads == 2)]
    gpu = gpu.assign(machine="rack", device="cuda").replace("fused_cpu", "fused_gpu")
    gpu[["steady_seconds", "steady_low", "steady_high"]] /= 30
    gpu[["seconds", "seconds_q25", "seconds_q75"]] /= 30
    return pd.concat([cpu, gpu], ignore_index=True)
