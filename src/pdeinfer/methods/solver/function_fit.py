"""Unknown functions by the solver: fit their coefficients, and enlarge the bases while the data needs it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import SolveFailed
from pdeinfer.estimate.search import Search
from pdeinfer.forward import Component, ForwardModel
from pdeinfer.methods import constants
from pdeinfer.methods.solver.function_steps import Iterate, descend
from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood, data_scales, thinned
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.function_bases import SMALL_BASIS_SIZES, Bases, enlarged, first_bases, ranges_of
from pdeinfer.progress import Report
from pdeinfer.uncertainty import mixture, nuts
from pdeinfer.uncertainty.assessment import TOO_NARROW, with_noise
from pdeinfer.uncertainty.moments import Moments, with_unknowns

_MOST_BASES = 4
_FIRST_ROWS = 10_000  # of each quantity, while the bases are chosen
_NOT_CONVERGED = "The fit of the unknown functions did not converge. Give closer guesses, or bounds."


@dataclass(frozen=True)
class _BasisFit:
    """The fit with one choice of bases."""

    problem: Problem
    iterate: Iterate
    has_converged: bool


def fit(
    unfitted: Outcome,
    build: Callable[[Problem], ForwardModel],
    search: Search,
    data: Measurements,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Estimate the unknown functions and constants. The functions start flat, at the levels that fit best."""
    assert search.best
    flat = search.likelihood
    problem = unfitted.problem.at(flat.transform.values(search.best.z))
    ranges = ranges_of(problem, data, _evaluators(flat, search.best, rng))
    if not all(function.is_bounded for function in problem.functions.values()):
        problem = problem.with_bases(first_bases(problem, ranges, SMALL_BASIS_SIZES))
        problem = problem.with_bases(_function_scales(problem, build(problem).relaxed(), flat))
    bases = first_bases(problem, ranges)

    subset = thinned(data, _FIRST_ROWS, rng)
    latest = None
    for _ in range(_MOST_BASES):
        expanded = problem.with_bases(bases)
        transform = Transform(expanded.unknowns, flat.transform.scale_of)
        likelihood = Likelihood(build(expanded).relaxed(), subset, transform, data_scales(data), expanded)
        try:
            start = likelihood(transform.of(expanded.values))
        except SolveFailed:
            if latest is None:
                raise
            break
        iterate, has_converged = descend(expanded, likelihood, start, rng)
        problem = expanded.at(transform.values(iterate.point.z))
        latest = _BasisFit(problem, iterate, has_converged)
        ranges = ranges_of(problem, data, _evaluators(iterate.likelihood, iterate.point, rng))
        bases = enlarged(problem, ranges, _informed_shares(iterate))
        if not bases:
            break
    assert latest
    if subset is not data:
        likelihood = replace(latest.iterate.likelihood, data=data)
        iterate, has_converged = descend(latest.problem, likelihood, likelihood(latest.iterate.point.z), rng)
        latest = replace(latest, iterate=iterate, has_converged=has_converged)
    report("Averaging over the smoothness")
    return _outcome(latest, unfitted, may_widen, rng, report)


def _informed_shares(iterate: Iterate) -> dict[str, np.ndarray]:
    """For each coefficient of each function, the share of its prior variance that the data removes.

    With a lack of fit, every share counts as 1, so that the bases grow.
    """
    shares = iterate.hyperposterior.model.informed(iterate.prior_variances, iterate.noise_variances)
    unknowns = iterate.response.prior.transform.unknowns.values()
    functions = np.array([unknown.function for unknown in unknowns])
    informed = {}
    for function in dict.fromkeys(functions.tolist()):
        if function:
            least_share = 1.0 if iterate.has_lack_of_fit else 0.0
            informed[function] = np.maximum(shares[functions == function], least_share)
    return informed


def _function_scales(problem: Problem, model: ForwardModel, flat: Likelihood) -> Bases:
    """A scale for each function with no bounds. `flat` is the likelihood in which the functions are flat.

    The scale is the change that moves the predictions by the size of the data, or the value that balances the
    function's terms if that is less. It is at least half the function's level.
    """
    prediction = model.predict(problem.values, flat.data)
    declared_names = np.array([declared(name) for name in problem.unknowns])
    # A few rows may happen to agree, and then say nothing of how much their quantity varies.
    data_sizes = {
        quantity: flat.scales[quantity] + np.abs(measured).max() / len(measured)
        for quantity, measured in flat.data.values.items()
    }
    bases = {}
    for name, function in problem.functions.items():
        if function.is_bounded:
            continue
        sensitivity = max(
            rms((jacobian @ np.eye(len(declared_names))[:, declared_names == name]).T).max()
            / data_sizes[quantity]
            for quantity, jacobian in prediction.jacobians.items()
        )
        level_names = [unknown for unknown in flat.transform.names if declared(unknown) == name]
        balanced = max(flat.transform.scale_of[unknown] for unknown in level_names)
        level = max(abs(problem.values[unknown]) for unknown in level_names)
        scale = 1 / max(float(sensitivity), 1 / balanced)
        bases[name] = {"scale": max(scale, level / 2)}
    return bases


def _evaluators(
    likelihood: Likelihood, point: Point, rng: np.random.Generator
) -> list[Callable[..., np.ndarray]]:
    solved = likelihood.model.propagate([mixture.laplace(likelihood.transform, point)], {}, rng)
    return [posterior.centre for posterior, _ in solved]


def _outcome(
    basis_fit: _BasisFit, unfitted: Outcome, may_widen: bool, rng: np.random.Generator, report: Report
) -> Outcome:
    """The Laplace approximation at the last iterate, averaged over the hyperparameters."""
    problem = basis_fit.problem
    iterate = basis_fit.iterate
    likelihood = iterate.likelihood
    transform = likelihood.transform
    prior = iterate.response.prior
    hyperposterior = iterate.hyperposterior

    particles = hyperposterior.sample(rng).particles
    mean, deviations, noises = hyperposterior.amplitudes(
        particles, iterate.response.data, likelihood.scales, rng
    )
    point = iterate.point
    with suppress(SolveFailed):
        point = likelihood(transform.clip(prior.mean + mean @ prior.factor))
    draws = np.vstack(list(deviations)) @ prior.factor
    has_lack_of_fit = iterate.has_lack_of_fit
    moments = Moments.spanning(point.z, draws, transform.is_basis_coefficient)
    factor = np.linalg.qr(draws).R / math.sqrt(len(draws))
    noise = {name: float(rms(sds)) for name, sds in noises.items()}

    warnings = []
    if not basis_fit.has_converged:
        warnings.append(_NOT_CONVERGED)
    if has_lack_of_fit and not may_widen:
        warnings.append(TOO_NARROW)
    findings = Findings(basis_fit.has_converged, has_lack_of_fit, noise, warnings=tuple(warnings))
    if point.state.noise:
        point.state.noise.check()
    findings = with_unknowns(problem, transform, moments, findings)
    findings = with_noise(problem, findings, point.state.noise)

    fitted = problem.at(transform.values(point.z))
    target = nuts.Target(likelihood, iterate.point, (hyperposterior.hyperprior.of_functions(), particles))
    distribution = Gaussian(transform, point.z, factor)
    outcome = replace(
        unfitted,
        problem=fitted,
        findings=findings,
        distribution=distribution,
        sampled=partial(constants.sampled, target, rng, report),
    )
    outcome = constants.with_fields(
        outcome, likelihood.model, [Component(1.0, distribution, point.state.fields)], rng
    )
    return replace(outcome, is_resolved=outcome.is_resolved and basis_fit.has_converged)
