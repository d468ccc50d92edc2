"""What carries over from a fit to the same problem with other constants."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.experiments import declared
from pdeinfer.model.gaussian import BROAD_PRIOR_SD, Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.posterior import LinearisedPosterior, Posterior

# These two keep a covariance positive definite.
_LEAST_SD = 1e-9
_LEAST_EIGENVALUE = 1e-12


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


def is_unchanged(before: Problem, after: Problem, with_definitions: bool) -> bool:
    """Whether the change of constants leaves the physics as it was, and if need be the definitions too."""
    for old, new in zip(before.experiments, after.experiments, strict=True):
        if _physics(old) != _physics(new) or (with_definitions and _definitions(old) != _definitions(new)):
            return False
    return True


def check(before: Problem, after: Problem, has_discrepancy: bool, has_fitted_level: bool) -> None:
    """Raise `InputError` if what the fit learned from the data cannot be carried over."""
    if not all(is_complete(experiment) for experiment in after.experiments):
        raise InputError(
            "conditions are missing, and the data stood in for them, so there is no telling what they would "
            "be with other constants. Add the conditions, with unknowns where needed, and fit again."
        )
    pairs = zip(before.experiments, after.experiments, strict=True)
    if (has_discrepancy or has_fitted_level) and any(_extent(old) != _extent(new) for old, new in pairs):
        learned = "the error of its equations" if has_discrepancy else "the level of a field"
        raise InputError(
            f"this fit learned {learned} on its own domain, and that constant changes the domain. "
            "Fit with --method solver, which takes the equations as written."
        )


def _physics(problem: Problem) -> str:
    """The relations and the domain as text, since two readings of a table are different objects."""
    residuals = [(relation.with_normals, relation.face) for relation in problem.relations]
    holes = [hole.level.expression for hole in problem.holes]
    return repr((residuals, _extent(problem), holes, problem.domain.boundary_tests))


def _extent(problem: Problem) -> str:
    return repr((problem.domain, problem.description.geometry))


def _definitions(problem: Problem) -> str:
    return repr([quantity.expression for quantity in problem.quantities.values()])


def distribution_of_unknowns(problem: Problem, findings: Findings, fitted: Posterior) -> Gaussian:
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
