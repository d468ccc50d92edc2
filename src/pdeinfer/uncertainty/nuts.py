"""The posterior by NUTS, in variables that the fast posterior makes nearly standard normal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pdeinfer.errors import SolveFailed
from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.model.gaussian import BROAD_PRIOR_SD
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.sampling import chains
from pdeinfer.numerics.sampling.normal import Normal
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import Diagnosis, Estimate, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.hyperprior import Hyperprior
from pdeinfer.priors.joint_model import JointModel
from pdeinfer.progress import Report
from pdeinfer.uncertainty.assessment import Assessment

_DIFFERENCE_STEP = 1e-5  # for the gradient by the hyperparameters
_GRID_POINTS = (33, 9, 5)  # along each argument of an unknown function, by the number of arguments

Variables = dict[str, tuple[str, np.ndarray]]  # the dimensions and the values of each, as ArviZ stores them


@dataclass(frozen=True)
class NutsOptions:
    """What NUTS samples, and how its chains are judged."""

    # A smaller inflation factor of the noise is ignored, so that an unknown noise can be integrated out.
    min_inflation: float = 1.05
    # One experiment with few rows leaves hyperparameters far from Gaussian, and they mix slowly. Their chains
    # are run so many times as long, and thinned.
    few_rows: int = 100
    stride: int = 4
    # A warning comes above this R-hat. Well-mixed chains of this length stay under it.
    r_hat_warning: float = 1.03
    r_hat_failure: float = 1.1  # the rule of Gelman et al. (2013) for chains that have not converged
    min_effective: int = 100  # the sample size that gives a mean to a tenth of its sd
    max_divergent: float = 0.02  # the share of transitions. Reflections at bounds cause a few.


NUTS = NutsOptions()


class Sampled(NamedTuple):
    """The draws of one run of NUTS."""

    z: np.ndarray  # the transformed parameters: [chains, draws, parameters]
    others: dict[str, np.ndarray]  # the hyperparameters, by name
    statistics: dict[str, np.ndarray]


def _whitening(particles: np.ndarray) -> Normal:
    """The normal distribution with the particles' mean and covariance.

    The covariance is shrunk towards its diagonal, the more so the fewer particles there are per dimension.
    """
    count, dimension = particles.shape
    mean = particles.mean(axis=0)
    centred = particles - mean
    covariance = centred.T @ centred / count
    shrinkage = min(3 * dimension / count, 1)
    shrunk = (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + 1e-4)
    return Normal(mean, np.linalg.cholesky(shrunk).T)


@dataclass(frozen=True)
class Target:
    """The exact likelihood of the unknowns. An unknown noise is integrated out, under a log-uniform prior."""

    likelihood: Likelihood
    best: Point
    # If there are unknown functions: their hyperprior, and particles whose last columns are its parameters.
    functions: tuple[Hyperprior, np.ndarray] | None = None

    @classmethod
    def of(cls, assessment: Assessment, plain: Likelihood) -> "Target":
        """The target for a fit of constants. It keeps any inflation for model or numerical error."""
        inflated = assessment.likelihood
        if assessment.findings.inflation_factor > NUTS.min_inflation:
            likelihood = inflated
        else:
            likelihood = replace(plain, inflation_factor=inflated.inflation_factor)
        return cls(likelihood, likelihood.point(assessment.best.z, assessment.best.state))

    def sample(self, rng: np.random.Generator, report: Report) -> Sampled:
        potential = _Potential(self)
        positions, statistics = chains.run(potential, potential.dimension, rng, report)
        z = np.apply_along_axis(potential.parameters, 2, positions)
        return Sampled(z, potential.hyperparameters(positions), statistics)


class _Conditional(NamedTuple):
    """The linearised posterior of z given the hyperparameters: triangle @ (z - best) + residual ~ N(0, I)."""

    triangle: np.ndarray
    residual: np.ndarray
    prior_weights: np.ndarray  # one over the prior sd of each basis coefficient, and zero for the constants
    cost: float  # the terms of the potential that depend on the hyperparameters alone


class _Potential:
    """Minus the log posterior density of a target, as a function of the sampler's position.

    A position holds the whitened parameters, and then the whitened hyperparameters. The parameters are
    whitened by their linearised posterior given those hyperparameters, which leaves no funnel to cross.
    """

    def __init__(self, target: Target) -> None:
        self._likelihood = target.likelihood
        self._transform = target.likelihood.transform
        self._best = target.best
        self._size = len(target.best.z)
        hyperprior, particles = target.functions or (None, np.empty((1, 0)))
        self._hyperprior: Hyperprior | None = hyperprior
        hyperparameter_count = len(self._hyperprior or ())
        self._normal = _whitening(particles[:, particles.shape[1] - hyperparameter_count :])
        self._data_rows = np.linalg.qr(target.best.augmented).R
        self._conditional = lru_cache(16)(self._linearised_posterior)
        self.dimension = self._size + hyperparameter_count

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The potential and its gradient. That by the hyperparameters is a forward difference."""
        z, prior_cost = self._unwhitened(position)
        reflected, signs = _reflected(z, self._transform)
        if not np.isfinite(prior_cost):
            return np.inf, 0 * position
        try:
            point = self._likelihood(reflected)
        except SolveFailed:
            return np.inf, 0 * position
        jacobian, residual = point.jacobian, point.residual
        data_gradient = signs * (residual @ jacobian)
        triangle, _, prior_weights, _ = self._conditional(*position[self._size :])
        by_z = data_gradient + prior_weights**2 * z
        by_parameters = np.sign(triangle.diagonal()) * linalg.solve_triangular(triangle, by_z, trans="T")
        by_hyperparameters = []
        for step in _DIFFERENCE_STEP * np.eye(len(position))[self._size :]:
            moved_z, moved_prior_cost = self._unwhitened(position + step)
            change = data_gradient @ (moved_z - z) + moved_prior_cost - prior_cost
            by_hyperparameters.append(change / _DIFFERENCE_STEP)
        return prior_cost + (point.cost - self._best.cost) / 2, np.append(by_parameters, by_hyperparameters)

    def parameters(self, position: np.ndarray) -> np.ndarray:
        """The transformed parameters at one position, within their bounds."""
        z, _ = self._unwhitened(position)
        return _reflected(z, self._transform)[0]

    def hyperparameters(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        if not self._hyperprior:
            return {}
        return self._hyperprior.named(self._normal.colour(positions[..., self._size :]))

    def _unwhitened(self, position: np.ndarray) -> tuple[np.ndarray, float]:
        """The transformed parameters, and the part of the potential that needs no solve."""
        triangle, residual, prior_weights, cost = self._conditional(*position[self._size :])
        # QR leaves the sign of each row open. Fixing it keeps z continuous in the hyperparameters.
        signs = np.sign(triangle.diagonal())
        z = self._best.z + linalg.solve_triangular(triangle, signs * position[: self._size] - residual)
        return z, cost + np.sum((prior_weights * z) ** 2) / 2

    def _linearised_posterior(self, *whitened: float) -> _Conditional:
        hyperparameters = self._normal.colour(np.array(whitened))
        is_coefficient = self._transform.is_basis_coefficient
        # The constants get a broad prior around the optimum. It serves only to whiten flat directions.
        weights = np.full(self._size, 1 / BROAD_PRIOR_SD)
        if self._hyperprior:
            weights[is_coefficient] = self._hyperprior.variances(hyperparameters[None])[0][0] ** -0.5
        prior_rows = np.column_stack([np.diag(weights), weights * self._best.z * is_coefficient])
        table = linalg.qr(np.vstack([self._data_rows, prior_rows]), mode="raw")[1][: self._size]
        log_determinant = np.log(np.abs(table.diagonal())).sum()  # of the whitening
        cost = hyperparameters @ hyperparameters / 2 + log_determinant - np.log(weights).sum()
        return _Conditional(table[:, :-1], table[:, -1], weights * is_coefficient, cost)


def _reflected(z: np.ndarray, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    """Reflect z in its bounds, so that a trajectory bounces off them. Also returns the derivatives."""
    width = transform.high - transform.low
    phase = (z - transform.low) % (2 * width)
    is_inside = (transform.low <= z) & (z <= transform.high)
    reflected = np.where(is_inside, z, transform.high - np.abs(phase - width))
    return reflected, np.where(phase <= width, 1, -1)


def of_hyperparameters(
    model: JointModel, particles: Sequence[np.ndarray], rng: np.random.Generator, report: Report
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Sample the hyperparameters of linear models, whose coefficients are integrated out.

    `particles` has an array for each experiment. Returns the draws, and the sampler's statistics.
    """
    parts = [_whitening(part) for part in particles]
    root = linalg.block_diag(*(part.factor for part in parts))
    normal = Normal(np.concatenate([part.mean for part in parts]), root)

    def potential(position: np.ndarray) -> tuple[float, np.ndarray]:
        hyperparameters = normal.colour(position)  # their prior is standard normal
        log_likelihood, gradient = model.log_likelihood(hyperparameters)
        return hyperparameters @ hyperparameters / 2 - log_likelihood, root @ (hyperparameters - gradient)

    first, *others = model.experiments
    has_few_rows = not others and len(first.hyperposterior.model.data) <= NUTS.few_rows
    stride = NUTS.stride if has_few_rows else 1
    positions, statistics = chains.run(potential, len(root), rng, report, stride)
    return normal.colour(positions), statistics


def reported(outcome: Outcome, transform: Transform, sampled: Sampled) -> Outcome:
    """The outcome with the intervals of the draws, their diagnostics, and the draws themselves."""
    problem, findings = outcome.problem, outcome.findings
    values = dict(zip(transform.names, np.moveaxis(transform.array(sampled.z), 2, 0), strict=True))
    scalars = {name: values[name] for name in findings.unknowns if name in values}
    for name, formula in problem.derived.items():
        if values.keys() >= set(formula.unknowns):
            scalars[name] = formula.at(values).value_on([0] * formula.dimension, {})

    variables = {
        _netcdf_name(name): ("chain draw", draws) for name, draws in (scalars | sampled.others).items()
    }
    function_variables, function_grids = _functions_on_grids(problem, values)
    variables |= function_variables
    diagnoses = {
        name: Diagnosis(*chains.convergence_diagnostics(draws)) for name, (_, draws) in variables.items()
    }
    worst_r_hat = max(diagnosis.r_hat for diagnosis in diagnoses.values())
    least_effective = min(diagnosis.effective for diagnosis in diagnoses.values())
    divergent_share = float(sampled.statistics["diverging"].mean())

    findings = replace(
        findings,
        converged=findings.converged and worst_r_hat < NUTS.r_hat_failure,
        unknowns=_estimates_from_draws(findings.unknowns, scalars),
        derived=_estimates_from_draws(findings.derived, scalars),
        correlations=_correlations_from_draws(findings, transform, sampled.z),
        profiles={name: trace for name, trace in findings.profiles.items() if name not in scalars},
        sampling=diagnoses,
        warnings=(*findings.warnings, *_mixing_warnings(worst_r_hat, least_effective, divergent_share)),
    )
    indices = {"chain": ("chain", np.arange(chains.CHAINS)), "draw": ("draw", np.arange(chains.DRAWS))}
    statistics = {name: ("chain draw", statistic) for name, statistic in sampled.statistics.items()}
    groups = {"posterior": variables | indices | function_grids, "sample_stats": statistics | indices}
    reason = f"{outcome.reason} The intervals are from {chains.CHAINS * chains.DRAWS:,} draws by NUTS."
    return replace(outcome, findings=findings, reason=reason, draws=groups)


def _netcdf_name(name: str) -> str:
    """An experiment's name may have a slash, which NetCDF does not allow."""
    return name.replace("/", "_")


def _functions_on_grids(problem: Problem, values: Mapping[str, np.ndarray]) -> tuple[Variables, Variables]:
    """The draws of each unknown function on a regular grid, and the coordinates of those grids."""
    functions = {
        function.name: function
        for experiment in problem.experiments
        for function in experiment.functions.values()
    }
    variables: Variables = {}
    coordinates: Variables = {}
    for name, function in functions.items():
        grid = {
            f"{argument}_of_{declared(name)}": np.linspace(
                ends[0], ends[1], _GRID_POINTS[len(function.of) - 1]
            )
            for argument, ends in zip(function.of, function.ranges, strict=True)
        }
        dimensions = " ".join(["chain draw", *grid])
        variables[_netcdf_name(name)] = dimensions, function.on_grid(values, list(grid.values()))
        coordinates |= {dimension: (dimension, line) for dimension, line in grid.items()}
    return variables, coordinates


def _estimates_from_draws(
    estimates: Mapping[str, Estimate], draws: Mapping[str, np.ndarray]
) -> dict[str, Estimate]:
    """Replace each estimate that has draws by their median, sd and central 95% interval."""
    updated = dict(estimates)
    for name, estimate in estimates.items():
        if name in draws:
            median, low, high = np.quantile(draws[name], [0.5, 0.025, 0.975]).tolist()
            updated[name] = replace(
                estimate, estimate=median, sd=float(draws[name].std()), low=low, high=high
            )
    return updated


def _correlations_from_draws(
    findings: Findings, transform: Transform, z: np.ndarray
) -> tuple[tuple[float, ...], ...]:
    """The unknowns' correlations, with those among the sampled unknowns taken from the draws."""
    names = list(findings.unknowns)
    correlations = np.reshape(findings.correlations, (len(names), len(names))).copy()
    sampled_names = [name for name in names if name in transform.names]
    if len(sampled_names) > 1:
        columns = [transform.names.index(name) for name in sampled_names]
        draws = z[..., columns].reshape(-1, len(columns))
        all_vary = np.ptp(draws, axis=0).all()
        if all_vary:
            indices = [names.index(name) for name in sampled_names]
            correlations[np.ix_(indices, indices)] = np.corrcoef(draws.T)
    return tuple(map(tuple, correlations.tolist()))


def _mixing_warnings(r_hat: float, effective: float, divergent_share: float) -> list[str]:
    if r_hat > NUTS.r_hat_warning or effective < NUTS.min_effective or divergent_share > NUTS.max_divergent:
        return [
            f"NUTS mixed poorly: R-hat is up to {r_hat:.2f}, "
            f"the effective sample as small as {effective:.0f}, "
            f"and {divergent_share:.0%} of the steps diverged. "
            "Give priors to unknowns that are not identified."
        ]
    return []
