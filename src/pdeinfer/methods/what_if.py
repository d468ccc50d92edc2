"""The fields under other constants, with what the fit learned of the unknowns and the physics."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.galerkin import backend as galerkin
from pdeinfer.backends.galerkin.formulation import NotApplicable
from pdeinfer.backends.galerkin.posterior import SolutionMixture
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError, SolveFailed, did_you_mean, quoted
from pdeinfer.forward import Component, ForwardModel
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.experiments import declared
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.posterior import LinearisedPosterior, Posterior
from pdeinfer.progress import Report
from pdeinfer.uncertainty import mixture
from pdeinfer.uncertainty.curvature import BROAD_PRIOR_SD

_DRAWS = 2000
# These two keep a covariance positive definite.
_LEAST_SD = 1e-9
_LEAST_EIGENVALUE = 1e-12


@dataclass(frozen=True)
class Fit:
    """What a result holds of the fit."""

    problem: Problem
    data: Measurements
    posteriors: Sequence[Posterior]
    findings: Findings
    method: str
    has_model_error: bool


def changed(problem: Problem, constants: Mapping[str, float | str]) -> Problem:
    """The problem with other values for some constants. Raises `InputError` for any other name."""
    known = problem.experiments[0].constants
    for name in constants:
        if name in known:
            continue
        if declared(name) in problem.description.unknowns:
            raise InputError(
                f"{name} is an unknown, and only constants can be set. To scale it, multiply it in the "
                "equations by a constant that is 1, fit again, and set that."
            )
        raise InputError(
            f"{quoted(name)} is not a constant.{did_you_mean(name, known)} "
            f"Set one of those in [constants]: {', '.join(list(known)[:20]) or 'there are none'}."
        )
    return problem.with_constants(constants)


def posteriors(fit: Fit, new: Problem, rng: np.random.Generator, report: Report) -> list[Posterior]:
    """The posterior of each experiment of `new`, which is the fitted problem with other constants."""
    experiments = list(zip(fit.problem.experiments, new.experiments, fit.posteriors, strict=True))
    if all(_still_holds(posterior, before, after) for before, after, posterior in experiments):
        return list(fit.posteriors)
    if not all(is_complete(experiment) for experiment in new.experiments):
        raise InputError(
            "conditions are missing, and the data stood in for them, so there is no telling what they would "
            "be with other constants. Add the conditions, with unknowns where needed, and fit again."
        )
    is_network_with_level = fit.method == "pinn" and pinn.has_fitted_level(fit.problem, fit.data)
    if not (fit.has_model_error or is_network_with_level):
        return [
            _solve_as_written(after, posterior, fit.findings, rng, report)
            for _, after, posterior in experiments
        ]
    if any(before.domain != after.domain for before, after, _ in experiments):
        learned = "the error of its equations" if fit.has_model_error else "the level of a field"
        raise InputError(
            f"this fit learned {learned} on its own domain, and that constant changes the domain. "
            "Fit with --method solver, which takes the equations as written."
        )

    # A result keeps the fields and not the discrepancy or levels behind them, so those are inferred again.
    distribution = _distribution_of_unknowns(fit.problem, fit.findings, fit.posteriors[0])
    estimates = distribution.transform.values(distribution.mean)
    # Unknowns that were estimated together with those are estimated again, or the data would count twice.
    was_joint = fit.method == "prior" or is_network_with_level or bool(fit.problem.functions)
    prior = None if was_joint else distribution
    return pinn.what_if_after_updating(
        fit.problem.at(estimates), new.at(estimates), fit.data, fit.has_model_error, prior, rng, report
    )


def _still_holds(posterior: Posterior, before: Problem, after: Problem) -> bool:
    """Whether the change of constants leaves a posterior valid."""
    # The solver's numerical error was estimated for each definition. A network's follows from its fields.
    if isinstance(posterior, SolutionMixture) and _definitions(before) != _definitions(after):
        return False
    return _physics(before) == _physics(after)


def _physics(problem: Problem) -> str:
    """The relations and the domain as text, since two readings of a table are different objects."""
    residuals = [(relation.residual, relation.face) for relation in problem.relations]
    return repr((residuals, problem.domain, [hole.level.expression for hole in problem.holes]))


def _definitions(problem: Problem) -> str:
    return repr([quantity.expression for quantity in problem.quantities.values()])


def _distribution_of_unknowns(problem: Problem, findings: Findings, fitted: Posterior) -> Gaussian:
    """Rebuild the Gaussian posterior of the transformed parameters from what a result holds."""
    if problem.functions:
        # The findings leave out the coefficients of functions.
        assert isinstance(fitted, LinearisedPosterior)
        means, factor = fitted.unknowns
        transform = _nearly_linear_transform(problem, means, np.linalg.norm(factor, axis=0))
        z = transform.of(means)
        stacked = np.vstack([factor / transform.derivatives(z), _LEAST_SD * np.eye(len(z))])
        return Gaussian(transform, z, np.linalg.qr(stacked).R)

    estimates = {name: findings.unknowns[name].estimate for name in problem.unknowns}
    sds = np.array([findings.unknowns[name].sd for name in problem.unknowns])
    transform = _nearly_linear_transform(problem, estimates, sds)
    z = transform.of(estimates)
    transformed_sds = np.fmin(sds / transform.derivatives(z), BROAD_PRIOR_SD)
    # The findings may also list the unknowns of the noise.
    names = list(findings.unknowns)
    indices = [names.index(name) for name in problem.unknowns]
    correlations = np.reshape(findings.correlations, (len(names), len(names)))[np.ix_(indices, indices)]
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    correlation_factor = (eigenvectors * np.sqrt(np.maximum(eigenvalues, _LEAST_EIGENVALUE))).T
    return Gaussian(transform, z, correlation_factor * transformed_sds)


def _nearly_linear_transform(problem: Problem, values: Mapping[str, float], sds: np.ndarray) -> Transform:
    """A transform that is nearly linear across the interval of each unknown of either sign."""
    scales = np.hypot(list(values.values()), 10 * np.nan_to_num(sds, posinf=0))
    return Transform(problem.unknowns, dict(zip(values, scales, strict=True)))


def _solve_as_written(
    problem: Problem, fitted: Posterior, findings: Findings, rng: np.random.Generator, report: Report
) -> Posterior:
    """Propagate the posterior of the unknowns through the equations, by the solver or else by a network."""
    distribution = _distribution_of_unknowns(problem, findings, fitted)
    problem = problem.at(distribution.transform.values(distribution.mean))
    with suppress(NotApplicable, SolveFailed):
        model = galerkin.accurate_model(problem, None, report)
        components = _components(model, fitted, distribution, rng)
        ((posterior, accuracy),) = model.propagate(components, findings.noise, rng)
        if accuracy.converged:
            assert isinstance(posterior, SolutionMixture)
            return _with_levels(posterior, fitted)
    return pinn.what_if_as_written(problem, distribution, findings.noise, rng, report)


def _components(
    model: ForwardModel, fitted: Posterior, distribution: Gaussian, rng: np.random.Generator
) -> list[Component]:
    """Solve for each component of the solver's mixture. A single Gaussian is split if it is wide."""
    transform = distribution.transform
    gaussians = [distribution]
    if isinstance(fitted, SolutionMixture):
        gaussians = []
        for values, factor in zip(fitted.values, fitted.factors, strict=True):
            z = transform.of(dict(zip(transform.names, values, strict=True)))
            gaussians.append(Gaussian(transform, z, factor / transform.derivatives(z)))
    if len(gaussians) == 1:
        return mixture.of_draws(model, Measurements(), transform, gaussians[0].draws(_DRAWS, rng))
    pairs = zip(gaussians, fitted.weights, strict=True)
    return [mixture.solved_at_mean(model, Measurements(), gaussian, weight) for gaussian, weight in pairs]


def _with_levels(posterior: SolutionMixture, fitted: Posterior) -> SolutionMixture:
    """A field that the equations define only up to a constant keeps the level that the data gave it."""
    if not isinstance(fitted, SolutionMixture):
        return posterior
    levels = fitted.solutions[int(np.argmax(fitted.weights))].levels
    return replace(
        posterior, solutions=[replace(solution, levels=levels) for solution in posterior.solutions]
    )
