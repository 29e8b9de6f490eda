"""A plug-in whose back ends each go wrong in their own way."""

import os
import signal
import time
from pathlib import Path

import torch

from gnn_impls.backends import Backend, Cost


def send(x, coefficients, source, target):
    return torch.zeros_like(x).index_add(0, target, coefficients[:, None] * x[source])


class Chatty(Backend):
    name = "chatty"

    def unavailable(self, device):
        print("looking for a device")

    def gcn(self, layout, x):
        print("aggregating")
        edges, coefficients = layout
        return send(x, coefficients, edges.source, edges.target)


class Transposed(Backend):
    name = "transposed"

    def gcn(self, layout, x):
        edges, coefficients = layout
        return send(x, coefficients, edges.target, edges.source)


class Raises(Backend):
    name = "raises"

    def gcn(self, layout, x):
        raise RuntimeError("the kernel gave up")


class Hangs(Backend):
    name = "hangs"

    def gcn(self, layout, x):
        time.sleep(600)


class Segfaults(Backend):
    name = "segfaults"

    def gcn(self, layout, x):
        os.kill(os.getpid(), signal.SIGSEGV)


class Exits(Backend):
    name = "exits"

    def gcn(self, layout, x):
        os.write(2, b"fatal: no licence\n\n")
        os._exit(3)


class Greedy(Backend):
    name = "greedy"

    def gcn(self, layout, x):
        return torch.empty(2**60, dtype=torch.uint8)  # past any address space, so never filled


class Huge(Raises):
    name = "huge"

    def cost(self, problem):
        return Cost(2**50, 0, 0)


class Slow(Raises):
    name = "slow"

    def cost(self, problem):
        return Cost(0, 0, 0, flops=1e18)


class Gated(Chatty):
    """In the mode that $STALL_IN names, it creates the file $STALLED and hangs."""

    name = "gated"

    def gcn(self, layout, x):
        if os.environ.get("STALL_IN") == ("training" if x.requires_grad else "inference"):
            Path(os.environ["STALLED"]).touch()
            time.sleep(600)
        return super().gcn(layout, x)
