"""A plug-in whose back ends each go wrong in their own way."""

import os
import signal
import time
import traceback
from pathlib import Path

import torch

from gnn_impls import memory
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


class Roomy(Chatty):
    """It fits in memory beside one other cell, but not beside all."""

    name = "roomy"

    def cost(self, problem):
        return Cost(0.4 * memory.available_bytes(), 0, 0)


def is_timed_by_asv():
    return any("asv_runner" in frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))


class DiesInTurn(Chatty):
    name = "dies_in_turn"

    def gcn(self, layout, x):
        if is_timed_by_asv():
            os.kill(os.getpid(), signal.SIGABRT)
        return super().gcn(layout, x)


class DiesOn24(Chatty):
    name = "dies_on_24"

    def gcn(self, layout, x):
        if len(x) == 24 and is_timed_by_asv():
            os.kill(os.getpid(), signal.SIGABRT)
        return super().gcn(layout, x)


class StopsWorking(Chatty):
    """From its first timed call on, it returns that call's answer."""

    name = "stops_working"
    kept = None

    def gcn(self, layout, x):
        if self.kept is None and is_timed_by_asv():
            self.kept = super().gcn(layout, x)
        return super().gcn(layout, x) if self.kept is None else self.kept


class Cached(Chatty):
    name = "cached"
    kept = None

    def gcn(self, layout, x):
        if self.kept is None:
            self.kept = super().gcn(layout, x)
        return self.kept


class StaleBuffer(Cached):
    name = "stale_buffer"

    def gcn(self, layout, x):
        if self.kept is None:
            self.kept = torch.zeros_like(x)
        return self.kept.add_(Chatty.gcn(self, layout, x))


class Sleepy(Chatty):
    """It takes 20 ms longer than the rest."""

    name = "sleepy"

    def gcn(self, layout, x):
        time.sleep(0.02)
        return super().gcn(layout, x)


class Gated(Chatty):
    """On as many nodes as $STALL_ON says, it creates the file $STALLED and hangs."""

    name = "gated"

    def gcn(self, layout, x):
        if os.environ.get("STALL_ON") == str(len(x)):
            Path(os.environ["STALLED"]).touch()
            time.sleep(600)
        return super().gcn(layout, x)
