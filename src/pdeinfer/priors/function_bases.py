"""The bases of unknown functions, and what a result says of each function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import FunctionSummary, Verdict, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.options import BASES

Ranges = Mapping[str, tuple[float, float]]
Bases = dict[str, dict[str, Any]]


def ranges_of(problem: Problem, data: Measurements, solutions: Sequence[Callable[..., np.ndarray]]) -> Ranges:
    """Return the ranges of the coordinates, and of the fields that are arguments of unknown functions.

    `solutions` evaluate formulas in each experiment.
    """
    ranges = dict(problem.extent)
    arguments = {name for function in problem.functions.values() for name in function.of}
    for name in arguments - ranges.keys():
        values = []
        for experiment, solution in zip(problem.experiments, solutions, strict=True):
            values.append(
                solution([experiment.field_formulas[problem.fields.index(name)]], experiment.domain.probes())[
                    0
                ]
            )
        if name in data.values:
            values.append(np.quantile(data.values[name], [0.01, 0.99]))
        low, high = np.nanquantile(np.concatenate(values), [0, 1]).tolist()
        if not high > low:
            high = low + (abs(low) or 1)
        ranges[name] = (low, high)
    return ranges


def first_bases(
    problem: Problem, ranges: Ranges, counts: Sequence[int] = BASES.first_function_sizes
) -> Bases:
    """Return the ranges and the size of the basis that each unknown function starts with."""
    bases = {}
    for name, function in problem.functions.items():
        argument_ranges = [ranges[argument] for argument in function.of]
        bases[name] = {"ranges": argument_ranges, "size": counts[len(function.of) - 1]}
    return bases


def enlarged(problem: Problem, ranges: Ranges, too_coarse: Collection[str]) -> Bases:
    """Return new bases for the functions whose argument has left its range, or that are `too_coarse`."""
    bases: Bases = {}
    for name, function in problem.functions.items():
        wanted_ranges = np.array([ranges[argument] for argument in function.of])
        if np.any(np.abs(wanted_ranges - function.ranges) > BASES.range_tolerance * np.diff(wanted_ranges)):
            bases[name] = {"ranges": wanted_ranges.tolist(), "subspace": None}
            continue
        count = function.cosine_count
        if name in too_coarse and count < BASES.max_function_sizes[len(function.of) - 1]:
            bases[name] = {"size": 2 * count}
    return bases


def with_too_few_cosines(problem: Problem, informed: Mapping[str, np.ndarray]) -> set[str]:
    """Return the functions whose finest cosines the data informs, in any experiment.

    `informed` has, for each function, the fraction of each coefficient's variance that the data removes.
    """
    names = set()
    for experiment in problem.experiments:
        for name, function in experiment.functions.items():
            count = function.cosine_count
            finest = informed[function.name][count - int(BASES.finest_share * count) : count]
            if finest.mean() > BASES.max_informed:
                names.add(name)
    return names


def banded(posterior: Posterior, problem: Problem, name: str, points: np.ndarray) -> np.ndarray:
    """Return a function's median, standard deviation and 95% band: [4, points].

    These come from Gaussian quantiles of the latent function, so the band keeps to the function's bounds.
    """
    latent = next(posterior.components({name: problem.latent(name)}, points))
    mean, sd = latent.moments(posterior.weights)
    quantiles = mean + np.outer([-Z95, -1, 0, 1, Z95], sd)
    low, below, median, above, high = problem.functions[name].from_latent(quantiles)
    return np.array([median, np.abs(above - below) / 2, np.minimum(low, high), np.maximum(low, high)])


def described(outcome: Outcome) -> Outcome:
    """Add a summary of each unknown function to the findings, and a warning if the data leaves it open."""
    summaries = {}
    undetermined = []
    for problem, posterior in zip(outcome.problem.experiments, outcome.posteriors, strict=True):
        for name, function in problem.functions.items():
            with np.errstate(all="ignore"):
                median, sd, _, _ = banded(posterior, problem, name, problem.extent.probes())
            typical_sd = float(np.median(sd))
            summaries[function.name] = FunctionSummary(float(median.min()), float(median.max()), typical_sd)
            if typical_sd > rms(median) and function.name not in undetermined:
                undetermined.append(function.name)
    warnings = [
        Verdict(
            f"The data hardly determines {name}. "
            "Measure it somewhere, give it a prior, or fix another unknown."
        )
        for name in undetermined
    ]
    findings = outcome.findings
    findings = replace(findings, functions=summaries, warnings=(*findings.warnings, *warnings))
    return replace(outcome, findings=findings)
