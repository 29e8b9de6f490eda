"""A plug-in for rehearsing `make gpu` on a CPU. It shrinks every sweep, and adds a failing cell."""

from dataclasses import replace

from gnn_impls.backends import Backend
from gnn_impls.suite.plan.presets import SWEEPS

TINY = ("uniform-n64-e256",)

for parts in SWEEPS.values():
    parts[:] = [
        # Batches and epochs need a data set with features.
        replace(
            part,
            graphs=part.graphs[:1] if part.task in ("batches", "epoch") else TINY,
            compiles=False,
        )
        for part in parts
    ]


class Fails(Backend):
    name = "fails"

    def pair(self, layout, h, attention):
        raise RuntimeError("this cell fails on purpose")
