"""Unknown functions by the solver: fit their coefficients, and enlarge the bases while the data needs it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import Pooled
from pdeinfer.methods.solver import solver_method
from pdeinfer.methods.solver.function_steps import Iterate, descend, is_cheap
from pdeinfer.methods.solver.model import SolverModel
from pdeinfer.methods.solver.refinement import COSTLY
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
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import TOO_NARROW, with_noise
from pdeinfer.uncertainty.moments import Moments, with_unknowns
from pdeinfer.uncertainty.solution_mixture import mixtures

_MOST_BASES = 4
_FIRST_ROWS = 10_000  # of each quantity, while the bases are chosen
_NOT_CONVERGED = "The fit of the unknown functions did not converge. Give closer guesses, or bounds."


@dataclass(frozen=True)
class _BasisFit:
    """The fit with one choice of bases."""

    problem: Problem
    pooled: Pooled[SolverModel]
    iterate: Iterate
    has_converged: bool


def fit(
    problem: Problem,
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Estimate the unknown functions and constants. The functions start flat, at the levels that fit best."""
    pooled = solver_method.models(problem, report)
    search = solver_method.coarse_search(pooled, data, rng, report)
    if search.best is None:
        return solver_method.failure(problem, reason)
    flat = search.likelihood
    problem = problem.at(flat.transform.values(search.best.z))
    ranges = ranges_of(problem, data, _evaluators(search.best))
    if not all(function.is_bounded for function in problem.functions.values()):
        problem = problem.with_bases(first_bases(problem, ranges, SMALL_BASIS_SIZES))
        problem = problem.with_bases(_function_scales(problem, flat, report))
    bases = first_bases(problem, ranges)

    subset = thinned(data, _FIRST_ROWS, rng)
    tolerance = pooled.models[0].tolerance
    latest = None
    for _ in range(_MOST_BASES):
        expanded = problem.with_bases(bases)
        pooled = solver_method.models(expanded, report)
        transform = Transform(expanded.unknowns, flat.transform.scale_of)
        for model in pooled.models:
            model.tolerance = tolerance
            model.work_limit = COSTLY * (4 + len(transform) / 4)
        likelihood = Likelihood(pooled, subset, transform, data_scales(data), expanded)
        start = likelihood(transform.of(expanded.values))
        if start is None:
            break
        iterate, has_converged = descend(likelihood, pooled, start, rng)
        problem = expanded.at(transform.values(iterate.point.z))
        tolerance = pooled.models[0].tolerance
        latest = _BasisFit(problem, pooled, iterate, has_converged)
        ranges = ranges_of(problem, data, _evaluators(iterate.point))
        informed = _informed_shares(iterate)
        bases = enlarged(problem, ranges, informed if is_cheap(pooled) else {})
        if not bases:
            break
    if latest is None:
        return solver_method.failure(problem, reason)
    if subset is not data:
        latest = _with_all_rows(latest, data, rng)
    report("Averaging over the smoothness")
    return _outcome(latest, reason, may_widen, rng, report)


def _with_all_rows(basis_fit: _BasisFit, data: Measurements, rng: np.random.Generator) -> _BasisFit:
    """Continue a fit of a subset of the rows with all of them."""
    likelihood = replace(basis_fit.iterate.likelihood, data=data)
    start = likelihood(basis_fit.iterate.point.z)
    if start is None:
        return basis_fit
    iterate, has_converged = descend(likelihood, basis_fit.pooled, start, rng)
    return replace(basis_fit, iterate=iterate, has_converged=has_converged)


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


def _function_scales(problem: Problem, flat: Likelihood, report: Report) -> Bases:
    """A scale for each function with no bounds. `flat` is the likelihood in which the functions are flat.

    The scale is the change that moves the predictions by the size of the data, or the value that balances the
    function's terms if that is less. It is at least half the function's level.
    """
    prediction = solver_method.models(problem, report).predict(problem.values, flat.data)
    if prediction is None:
        return {}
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
            rms(jacobian[:, declared_names == name].T).max() / data_sizes[quantity]
            for quantity, jacobian in prediction.jacobians.items()
        )
        level_names = [unknown for unknown in flat.transform.names if declared(unknown) == name]
        balanced = max(flat.transform.scale_of[unknown] for unknown in level_names)
        level = max(abs(problem.values[unknown]) for unknown in level_names)
        scale = 1 / max(float(sensitivity), 1 / balanced)
        bases[name] = {"scale": max(scale, level / 2)}
    return bases


def _evaluators(point: Point) -> list[Callable[..., np.ndarray]]:
    return [solution.evaluate for solution in point.state.fields]


def _outcome(
    basis_fit: _BasisFit, reason: str, may_widen: bool, rng: np.random.Generator, report: Report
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
    point = likelihood(transform.clip(prior.mean + mean @ prior.factor)) or iterate.point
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
    accuracies = solver_method.accuracies_at(fitted, basis_fit.pooled, point)
    errors = [accuracy.errors for accuracy in accuracies]
    build = partial(mixtures, fitted, transform, basis_fit.pooled.models[0].tolerance, errors, noise)
    posteriors = build([(1.0, point, factor)])
    target = nuts.Target(likelihood, iterate.point, (hyperposterior.hyperprior.of_functions(), particles))
    return Outcome(
        fitted,
        posteriors,
        solver_method.with_fields(fitted, findings, posteriors, accuracies),
        "solver",
        reason,
        Gaussian(transform, point.z, factor),
        sampled=partial(solver_method.sampled, target, build, rng, report),
        is_resolved=basis_fit.has_converged and not any(accuracy.warnings for accuracy in accuracies),
    )
