"""Check and time a card, part by part. `make gpu` runs this, and docs/gpu.md explains it.

It installs nothing: the checkout and any wheels in build/wheels go on the import path.
A part that fails stops nothing, the report comes last, and the exit status is then 1.
"""

import argparse
import os
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / "build" / "wheels"

# In this order, so that a run which is cut short has the most telling figures.
SWEEPS = (
    *("race_1m", "race_10m", "race_50m", "bandwidth"),
    *("size", "density", "large", "batches", "epochs"),
)
GNN_BENCH = ["-c", "import sys; from gnn_impls.suite.cli import main; sys.exit(main())"]
KERNEL_TESTS = ROOT / "tests" / "backends" / "fused_gpu"


class Sequence:
    """The parts of one command, each in a process of its own."""

    def __init__(self, device: str, out: Path, run_arguments: list[str]) -> None:
        self.device, self.out, self.run_arguments = device, out, run_arguments
        self.failed: list[str] = []
        self._kernels_pass: bool | None = None

    def run(self, parts: list[str]) -> int:
        for part in parts:
            if part == "check":
                self._step(part, *GNN_BENCH, "check", "--device", self.device)
            elif part == "tests":
                # What test_compile.py shows needs no card, and it takes minutes.
                ignored = f"--ignore={KERNEL_TESTS / 'test_compile.py'}"
                self._step(part, "-m", "pytest", "-q", str(KERNEL_TESTS), ignored)
            elif part != "report":
                self._time(part)
        if set(parts) - {"check", "tests"}:
            self._report()
        print(f"Failed: {', '.join(self.failed)}" if self.failed else "Every part passed.")
        return 1 if self.failed else 0

    def _time(self, part: str) -> None:
        from gnn_impls.suite.store.records import record_paths

        sweep, _, model = ("race_first" if part == "first" else part).partition("-")
        # Kept apart, or a run after the repair would find the kernels' cells already settled.
        folder = self.out / (part if self._check_kernels() else f"{part}-unchecked")
        arguments = ["run", "--device", self.device, "--sweep", sweep, "--out", str(folder)]
        arguments += ["--model", model] if model else []
        arguments += ["--resume"] if record_paths(folder) else []
        self._step(part, *GNN_BENCH, *arguments, *self.run_arguments)

    def _check_kernels(self) -> bool:
        """Run the check that lets `auto` use the kernels, unless this card has passed it."""
        from gnn_impls.backends.fused_gpu import proof

        if self._kernels_pass is None:
            kernels = "fused_cpu" if self.device == "cpu" else "fused_gpu"
            check = "check", "--device", self.device, "--backend", kernels
            self._kernels_pass = proof.has_passed(self.device) or self._step(
                f"the check of {kernels}", *GNN_BENCH, *check
            )
        return self._kernels_pass

    def _report(self) -> None:
        from gnn_impls.suite.store.records import record_paths

        runs = [str(folder) for folder in sorted(self.out.glob("*")) if record_paths(folder)]
        if not runs:
            self.failed.append(f"report (nothing has been timed in {self.out})")
            return
        report = *GNN_BENCH, "report", "--out", str(self.out / "report"), "--overwrite", *runs
        if not self._step("report", *report, str(ROOT / "results")):
            self.failed.pop()
            self._step("report without the published run", *report)

    def _step(self, name: str, *arguments: str) -> bool:
        print(f"\n== {name}", flush=True)
        passed = subprocess.call([sys.executable, *arguments]) == 0
        self.failed += [] if passed else [name]
        return passed


def parts_of(sweep: str) -> list[str]:
    from gnn_impls.suite.plan import presets

    models = (shape.model for piece in presets.SWEEPS[sweep] for shape in piece.shapes)
    return [f"{sweep}-{model}" for model in dict.fromkeys(models)]


def extend_import_path() -> None:
    """For this process and for those that it starts."""
    folders = [ROOT]
    for wheel in sorted(WHEELS.glob("*.whl")):
        folders.append(folder := wheel.with_suffix(""))
        if not folder.exists():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(partial := wheel.with_suffix(".partial"))
            partial.rename(folder)
    sys.path[:0] = added = [str(folder) for folder in folders]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*added, os.getenv("PYTHONPATH")]))


def why_nothing_can_run(parts: list[str], device: str) -> str | None:
    """Found out now, and not by each part in turn or after an hour of timing."""
    needed = ["torch_geometric", "gnn_impls.suite.runner.run", "gnn_impls.suite.report.write"]
    try:
        for module in needed + ["pytest"] * ("tests" in parts):
            import_module(module)
    except ImportError as error:
        return f"{error}. Put its wheel in {WHEELS}: docs/gpu.md lists what is needed"
    from gnn_impls.backends.registry import devices

    if device not in devices() and parts != ["report"]:
        return f"the torch of {sys.executable} finds no {device} device"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--part", action="append", help="only this part (default: all)")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--out", type=Path, default=Path("results/runs/gpu"))
    args, run_arguments = parser.parse_known_args()  # the rest is for `gnn-bench run`

    extend_import_path()
    timed = [part for sweep in SWEEPS for part in parts_of(sweep)]
    known = ["first", "check", "tests", *timed, "report"]
    parts = args.part or known
    if unknown := set(parts) - set(known):
        parser.error(f"there is no part {min(unknown)!r}: choose {', '.join(known)}")
    if reason := why_nothing_can_run(parts, args.device):
        parser.exit(2, f"{parser.prog}: {reason}\n")
    return Sequence(args.device, args.out, run_arguments).run(parts)


if __name__ == "__main__":
    sys.exit(main())
