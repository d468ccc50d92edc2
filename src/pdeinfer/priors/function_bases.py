"""The bases of unknown functions, and what a result says of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.places import open_points
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import FunctionSummary, Verdict, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior

# By the number of arguments.
FEW_WAVES, _FIRST_WAVES, _MOST_WAVES = (6, 15), (36, 160), (144, 640)
_FINEST = 0.2  # the share of the waves whose being informed calls for more
_STRAYED = 0.15  # of a field's range, beyond the one that its function's waves are on

Ranges = Mapping[str, tuple[float, float]]
Bases = dict[str, dict[str, Any]]


def ranges_of(problem: Problem, data: Measurements, solutions: Sequence[Callable[..., np.ndarray]]) -> Ranges:
    """Of the coordinates, and of the fields that functions take. `solutions` evaluate each experiment."""
    ranges = dict(problem.domain)
    for name in {name for own in problem.functions.values() for name in own.of} - ranges.keys():
        pairs = zip(problem.experiments, solutions, strict=True)
        values = [solution([own.quantities[name]], open_points(own))[0] for own, solution in pairs]
        measured = np.quantile(data.values[name], [0.01, 0.99]) if name in data.values else np.empty(0)
        low, high = np.nanquantile(np.concatenate([*values, measured]), [0, 1]).tolist()
        ranges[name] = low, high if high > low else low + (abs(low) or 1)
    return ranges


def first_bases(problem: Problem, ranges: Ranges, counts: Sequence[int] = _FIRST_WAVES) -> Bases:
    return {
        name: {"ranges": [ranges[key] for key in own.of], "waves": counts[len(own.of) - 1]}
        for name, own in problem.functions.items()
    }


def enlarged(problem: Problem, ranges: Ranges, informed: Mapping[str, np.ndarray]) -> Bases:
    """For the functions whose field has left their range, or whose finest waves the data still informs."""
    bases = {}
    for name, own in problem.functions.items():
        wanted, count = np.array([ranges[key] for key in own.of]), len(own.waves)
        shares = [informed.get(part.functions[name].name, np.zeros(count)) for part in problem.experiments]
        if np.any(np.abs(wanted - own.ranges) > _STRAYED * np.diff(wanted)):
            bases[name] = {"ranges": wanted.tolist()}
        elif (
            count < _MOST_WAVES[len(own.of) - 1]
            and np.max(np.mean(np.array(shares)[:, -int(_FINEST * count) :], axis=1)) > 0.08
        ):
            bases[name] = {"waves": 2 * count}
    return bases


def banded(posterior: Posterior, problem: Problem, name: str, points: np.ndarray) -> np.ndarray:
    """A function's median, standard deviation and 95% band: [4, points]. The band keeps to its bounds."""
    mean, sd = next(posterior.components({name: problem.latent(name)}, points)).moments(posterior.weights)
    low, below, middle, above, high = problem.functions[name].from_latent(
        mean + np.outer([-Z95, -1, 0, 1, Z95], sd)
    )
    return np.array([middle, np.abs(above - below) / 2, np.minimum(low, high), np.maximum(low, high)])


def described(outcome: Outcome) -> Outcome:
    summaries, loose = {}, []
    for problem, posterior in zip(outcome.problem.experiments, outcome.posteriors, strict=True):
        for name, function in problem.functions.items():
            with np.errstate(all="ignore"):
                middle, sd, *_ = banded(posterior, problem, name, open_points(problem))
            summaries[function.name] = FunctionSummary(
                float(middle.min()), float(middle.max()), float(np.median(sd))
            )
            loose += [function.name] * bool(np.median(sd) > rms(middle))
    findings = outcome.findings
    warnings = [
        Verdict(
            f"The data hardly determines {name}. "
            "Measure it somewhere, give it a prior, or fix another unknown."
        )
        for name in dict.fromkeys(loose)
    ]
    return replace(
        outcome, findings=replace(findings, functions=summaries, warnings=(*findings.warnings, *warnings))
    )
