"""Random layers, options, graphs and programs must give plain PyG's numbers.

DIFFERENTIAL_SECONDS=600 goes on to further seeds for so long. DIFFERENTIAL_SEED=N starts at N, and
alone it repeats that one case.
"""

import itertools
import math
import os
import re
import time
import traceback
from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch_geometric.typing import SparseTensor

from gnn_impls.backends import BackendUnavailable
from gnn_impls.layers import recorded, rgcn
from gnn_impls.suite.equivalence.errors import TOLERANCE, error
from tests.layers.differential.cases import DERIVED, OURS, QUICK_SEEDS, draw
from tests.layers.differential.programs import PROGRAMS
from tests.layers.differential.stage import Stage

pytestmark = pytest.mark.filterwarnings("ignore")


def seeds():
    start, seconds = os.getenv("DIFFERENTIAL_SEED"), os.getenv("DIFFERENTIAL_SECONDS")
    if seconds:
        end = time.monotonic() + float(seconds)
        return itertools.takewhile(
            lambda _: time.monotonic() < end, itertools.count(int(start or 0))
        )
    return [int(start)] if start else range(QUICK_SEEDS)


def flattened(value, name="result"):
    """Each dense tensor inside `value`, under a name that says where it stood and in what form."""
    if isinstance(value, SparseTensor):
        value = {"SparseTensor": value.coo()}
    elif torch.is_tensor(value) and value.layout != torch.strided:
        value = {str(value.layout): value.detach().to_dense()}
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {} if value is None else {name: value.detach().as_subclass(torch.Tensor)}
    parts = (flattened(each, f"{name}, {key}") for key, each in value.items())
    return {key: tensor for part in parts for key, tensor in part.items()}


def outcome(case, is_ours, dtype):
    with pytest.MonkeyPatch.context() as patch:
        if not case.has_default_sizes:
            patch.setattr(recorded, "WORTH_RECORDING", 0)
            patch.setattr(rgcn, "WALKED_VALUES", 0)
        stage = Stage(case, is_ours, dtype)
        found = flattened(PROGRAMS[case.program](stage))
    return found, getattr(stage.layer, "road", None)


def distance(actual, expected, may_be_finite=True):
    """NaN and infinity count as one, since the order of a sum decides between them."""
    if actual.shape != expected.shape:
        return math.inf
    is_finite = expected.isfinite()
    if not (may_be_finite or torch.equal(actual.isfinite(), is_finite)):
        return math.inf
    return error(actual[is_finite], expected[is_finite])


def difference(case, ours, theirs):
    if ours.keys() != theirs.keys():
        return f"only one side has {sorted(ours.keys() ^ theirs.keys())}"
    spoilt = case.spoilt and case.spoilt[0]
    for name, expected in theirs.items():
        if expected.is_floating_point() and ours[name].dtype != expected.dtype:
            return f"{name} is {ours[name].dtype}, not {expected.dtype}"
        # SAGE may map before it sums, but only where PyG's lin_r gets every bad row of x too.
        if spoilt == "x" and case.layer == "SAGEConv" and "lin_l.weight" in name:
            roots = (each for key, each in theirs.items() if "lin_r.weight" in key)
            if not all(each.isfinite().all() for each in roots):
                continue
        # PyG multiplies gradients by zeros that we never form, and has NaN for a target whose
        # edges are all masked, where we may have zero.
        may_be_finite = "gradient" in name or (spoilt == "weights" and "edge_dim" in case.options)
        allowed, found = TOLERANCE[case.dtype], distance(ours[name], expected, may_be_finite)
        if allowed < found < math.inf and case.dtype == torch.float32:
            exact = outcome(case, False, torch.float64)[0][name]
            exact = exact.where(expected.isfinite(), math.nan)
            pygs_rounding = distance(expected, exact)
            is_noise = exact.nan_to_num().abs().max() < pygs_rounding  # as where the truth is zero
            if pygs_rounding > allowed or is_noise:  # a sum cancels, and float32 cannot judge it
                return examine(replace(case, dtype=torch.float64))[1]
            allowed, found = allowed + 2 * pygs_rounding, distance(ours[name], exact)
        if found > allowed:
            return f"{name} differs by {found:.2g}"
    return None


def examine(case):
    """How the case was computed or why it was left out, and then its fault, if it has one."""
    try:
        theirs, _ = outcome(case, False, case.dtype)
    except Exception:
        return "PyG refuses", None
    try:
        ours, road = outcome(case, True, case.dtype)
    except Exception as failure:
        if isinstance(failure, BackendUnavailable) and case.backend != "auto":
            return "a named back end refuses", None
        return "raised", "".join(traceback.format_exception(failure, limit=-3))
    return road.name if road else "left alone", difference(case, ours, theirs)


def test_random_programs_give_pygs_numbers():
    roads, faults = Counter(), []
    for seed in seeds():
        case = draw(seed)
        road, fault = examine(case)
        roads[road] += 1
        if fault:
            faults.append(f"DIFFERENTIAL_SEED={seed}, on {road}: {fault}\n{case}")
    print(f"{roads.total()} cases, {len(faults)} faults: {dict(roads)}")
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)
    if roads.total() >= QUICK_SEEDS:  # PyG against itself, or against nothing, would prove nothing
        assert roads["fused_cpu"] > roads.total() / 4
        assert roads["pyg"] and roads["csr"]
        assert roads["PyG refuses"] < roads.total() / 3  # some programs leave cases out by design


def plain_cases(layer):
    """Three on a bare `edge_index`, with fewer and fewer learned tensors."""
    drawn = (case for case in map(draw, itertools.count()) if case.layer == layer)
    unserved = {"flow", "edge_dim"} if layer == "GATv2Conv" else {"flow"}
    usable = (case for case in drawn if unserved.isdisjoint(case.options))
    plain = {"form": "edge_index", "features": "plain", "spoilt": None, "call_options": {}}
    plain |= {"backend": "auto", "has_default_sizes": False, "offset": 0.0, "hub": 0}
    plain |= {"sources": 60, "targets": 60, "edges": 300}
    frozen = (), ("weights",), ("weights", "parameters")
    cases = [replace(next(usable), **plain, frozen=each) for each in frozen]
    takes_weights = layer in ("GCNConv", "GraphConv")
    return [replace(c, has_weights=takes_weights or "edge_dim" in c.options) for c in cases]


@pytest.mark.parametrize("layer", [*OURS, *DERIVED, "GraphConv", "RGCNConv"])
def test_each_layer_in_the_programs_that_chance_would_seldom_give_it(layer):
    programs = [name for name in PROGRAMS if re.search("refilled|_die_|lazy|viewed", name)]
    roads = Counter()
    for case, program in itertools.product(plain_cases(layer), programs):
        road, fault = examine(replace(case, program=program))
        roads[road] += 1
        assert not fault, f"{program}: {fault}\n{case}"
    assert roads["fused_cpu"] + roads["dense"] > len(programs), roads
