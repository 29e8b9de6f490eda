"""The columns of the table. Each has a default, so a run stored before it existed still opens."""

from math import nan

# The shares of a whole model's time, and what prose calls each part.
PARTS = {"graph_share": "graph layers", "linear_share": "linear maps", "dropout_share": "dropout"}

COLUMNS: dict[str, str | float | int | bool] = {
    **dict.fromkeys(["machine", "task", "sweeps", "graph", "family"], ""),
    **dict.fromkeys(["nodes", "edges", "density"], nan),
    **dict.fromkeys(["model", "mode"], ""),
    **dict.fromkeys(["in_channels", "out_channels", "heads"], 0),
    "dtype": "",
    "threads": 0,
    **dict.fromkeys(["backend", "device", "status", "reason", "checked"], ""),
    **dict.fromkeys(["error", "seconds", "seconds_q25", "seconds_q75", "samples"], nan),
    "noisy": False,
    **dict.fromkeys(["peak_bytes", "layout_bytes", "prepare_seconds"], nan),
    **dict.fromkeys(["predicted_bytes", "predicted_seconds"], nan),
    **dict.fromkeys(["chosen", "group", "variant"], ""),
    **dict.fromkeys(["ratio", "ratio_low", "ratio_high"], nan),
    "cpu_share": nan,
    **dict.fromkeys(PARTS, nan),
    **dict.fromkeys(["finding", "replacement"], ""),
    # The time without the machine's drift, with its 95% interval.
    **dict.fromkeys(["steady_seconds", "steady_low", "steady_high"], nan),
    "drift": nan,  # the machine's slowest round over its fastest, while this cell's curve was timed
    "least_bytes": nan,  # the peak and layout of its leanest form, if it tried several
}

# What the cells that compete with each other have in common.
WORKLOAD = [
    *("machine", "device", "task", "graph", "variant"),
    *("model", "in_channels", "out_channels", "heads", "mode", "dtype", "threads"),
]

# The statuses that make a command exit with 1.
FAILURES = ("mismatch", "failed", "timeout")

# Two cells that are closer than this tie, however many samples they have.
TIE_MARGIN = 1.05

# A time from fewer rounds than this is marked, and decides nothing.
ENOUGH_ROUNDS = 5

# Two cells tie only if their ratio is known to be within this. A less certain ratio is noisy.
NOISY_INTERVAL = 1.25

ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}

# A cell that had less than this share of the CPU was timed on a busy machine.
ENOUGH_CPU = 0.75

# The parameters of the benchmarks `timings.*`, under which 0.1.0 stored its runs.
FIRST_PARAM_NAMES = ("graph", "model", "mode", "backend", "device")

# Format 1 stored no groups. A name that is not here was a plug-in.
FORMAT_1_GROUPS = {
    "article": "tutorial",
    "dense": "dense",
    **dict.fromkeys(["coo", "edge_list"], "sparse"),
    "torch_sparse": "csr",
    **dict.fromkeys(["fused_cpu", "fused_gpu"], "fused"),
    **dict.fromkeys(["pyg", "pyg_sparse", "pyg_compiled"], "peer"),
    "auto": "auto",
    "floor": "floor",
}


def is_starved(cpu_share: float) -> bool:
    return bool(cpu_share < ENOUGH_CPU)  # false for NaN, where the system does not tell


def least_time(cpu_share: float, threads: int) -> float:
    """The least share of its measured time that a cell would have taken on an idle machine.

    At worst, its threads waited for a core one after another, and each wait held up all.
    """
    return max(1 - threads * (1 - cpu_share), 0.01) if is_starved(cpu_share) else 1
