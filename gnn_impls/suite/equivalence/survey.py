"""Run the equivalence suite over back ends and devices, and sum up each one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TextIO

import torch
from tqdm import tqdm

from gnn_impls.backends import registry
from gnn_impls.backends.fused_gpu import proof
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.equivalence.check import Attempt, attempt, trials
from gnn_impls.suite.plan.selection import check_names, chosen_devices

Names = Sequence[str] | None


@dataclass
class Finding:
    backend: str
    device: str
    reason: str | None = None  # why it could not run
    largest_errors: dict[str, float] = field(default_factory=dict)  # by what it is compared with
    smallest_failure: Attempt | None = None
    skipped: dict[str, str] = field(default_factory=dict)  # each case that it refused, and why
    is_partial: bool = False  # it refused a case of an aggregation that it has


def survey(
    backends: Names, models: Names, devices: Names, cases: Names, progress: TextIO
) -> list[Finding]:
    """None selects everything."""
    check_names("back end", backends, [*registry.backend_names(), "auto"])
    check_names("model", models, MODELS)
    devices = chosen_devices(devices)
    if unknown := set(cases or ()) - {trial.case.name for trial in trials()}:
        raise ValueError(f"there is no case {min(unknown)!r}")
    findings = []
    for device in devices:
        for backend in backends or registry.backend_names():
            finding = _examine(backend, device, models or list(MODELS), cases, progress)
            if backend == "fused_gpu" and finding.smallest_failure:
                proof.forget(torch.device(device))
            elif backend == "fused_gpu" and not (
                finding.reason or finding.is_partial or models or cases
            ):
                proof.record_pass(torch.device(device))
            findings.append(finding)
    if all(finding.reason for finding in findings):
        reasons = "; ".join(f"{finding.backend}: {finding.reason}" for finding in findings)
        raise ValueError(f"nothing could be checked ({reasons})")
    return findings


def _examine(
    backend: str, device: str, models: Sequence[str], cases: Names, progress: TextIO
) -> Finding:
    reasons = {
        model: None
        if backend == "auto"
        else registry.why_unavailable(backend, torch.device(device), MODELS[model].aggregation)
        for model in models
    }
    finding, failures = Finding(backend, device), []
    chosen = [
        trial
        for trial in trials(device)
        if trial.case.model in models and (not cases or trial.case.name in cases)
    ]
    for trial in tqdm(chosen, f"{backend} on {device}", leave=False, file=progress, mininterval=1):
        reason = reasons[trial.case.model]
        outcome = Attempt(trial, "", 0.0, reason) if reason else attempt(trial, backend, device)
        if outcome.refusal:
            finding.skipped[trial.case.name] = outcome.refusal
            finding.is_partial |= not reason
            continue
        errors = finding.largest_errors
        errors[trial.against] = max(errors.get(trial.against, 0.0), outcome.error)
        failures += [] if outcome.passed else [outcome]
    if not finding.largest_errors:
        return Finding(backend, device, next(iter(finding.skipped.values()), "no case applies"))
    finding.smallest_failure = min(failures, key=lambda each: each.trial.case.size, default=None)
    return finding
