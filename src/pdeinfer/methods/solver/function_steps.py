"""Gauss-Newton for unknown functions, with the hyperparameters of their priors chosen anew at each step."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.diagnose.misfit import examine
from pdeinfer.errors import SolveFailed
from pdeinfer.forward import ForwardModel
from pdeinfer.methods import constants
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.response import listed_forcings
from pdeinfer.uncertainty.assessment import is_contradiction
from pdeinfer.uncertainty.curvature import BROAD_PRIOR_SD

_MOST_STEPS = 40
_LEAST_RESIDUAL = 0.1  # a step aims to leave no less than this share of the residual, as it is only linear
_LONGEST_STEP = 2.0  # in the transformed parameters
_STEP_LENGTHS = 0.5 ** np.arange(7)
_SUFFICIENT_DECREASE = 0.7  # the share of its predicted reduction that a tempered step must achieve
_NEGLIGIBLE_REDUCTION = 0.2
# The fit has converged if the predicted reduction is below the first of these, plus the second for each
# parameter. A step of a tenth of a standard deviation along each direction does no harm.
_HARMLESS_REDUCTION = 3
_HARMLESS_PER_PARAMETER = 0.01
_TOLERANCE_OVER_NOISE = 0.15
_FINEST_TOLERANCE = 3e-7


class _LinearResponse:
    """A linearised prediction, as a `Response` to its unknowns. Its points are the indices of the rows."""

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        self._point = point
        self.prior = Gaussian.broad(likelihood.transform, point.z, BROAD_PRIOR_SD)
        self.forcings = listed_forcings(self.prior.parts)
        quantities = {}
        for name, measured in likelihood.data.values.items():
            numerical_error = 10 * likelihood.model.resolution * likelihood.scales[name]
            sds = np.hypot(likelihood.known(name, point.state), numerical_error)
            indices = np.arange(len(measured))[:, None]
            quantities[name] = Readings(indices, measured, sds)
        self.data = Measurements(quantities)

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        z = self._point.z
        prediction = self._point.state
        rows = points[:, 0]
        jacobian = (prediction.jacobians[quantity] @ np.diag(self.prior.transform.derivatives(z)))[rows]
        at_prior_mean = prediction.values[quantity][rows] + jacobian @ (self.prior.mean - z)
        yield slice(None), at_prior_mean, jacobian @ self.prior.factor.T


@dataclass(frozen=True)
class Iterate:
    """The linear Gaussian problem at one point, under its most probable hyperparameters."""

    likelihood: Likelihood
    point: Point
    response: _LinearResponse
    hyperposterior: Hyperposterior
    hyperparameters: np.ndarray
    prior_variances: np.ndarray  # of the coefficients
    noise_variances: np.ndarray  # in units of each quantity's scale
    noise: dict[str, float]  # the standard deviation of each quantity for which it is estimated

    @classmethod
    def at(
        cls, likelihood: Likelihood, point: Point, previous: "Iterate | None", rng: np.random.Generator
    ) -> "Iterate":
        """Linearise at `point`. The search for the hyperparameters starts at those of `previous`."""
        response = _LinearResponse(likelihood, point)
        hyperposterior = Hyperposterior(LinearModel(response, response.data, likelihood.scales), False)
        hyperparameters = hyperposterior.best(previous.hyperparameters if previous else None, rng)
        (prior_variances,), (noise_variances,) = hyperposterior.hyperprior.variances(hyperparameters[None])
        noise = {
            name: likelihood.scales[name] * math.sqrt(variance)
            for name, variance in zip(hyperposterior.model.estimated, noise_variances, strict=False)
        }
        return cls(
            likelihood,
            point,
            response,
            hyperposterior,
            hyperparameters,
            prior_variances,
            noise_variances,
            noise,
        )

    def sds(self, name: str) -> np.ndarray:
        """The noise of each row of a quantity, as stated or else as estimated."""
        return np.nan_to_num(self.response.data.quantities[name].sd, nan=self.noise.get(name, 0))

    def chi_square(self, predicted: Mapping[str, np.ndarray]) -> float:
        return sum(
            float(np.sum(((predicted[name] - measured) / self.sds(name)) ** 2))
            for name, measured in self.response.data.values.items()
        )

    def penalty(self, z: np.ndarray) -> float:
        """Minus twice the log of the prior density, up to a constant."""
        prior = self.response.prior
        coefficients = (z - prior.mean) / prior.factor.diagonal()
        return float(np.sum(coefficients**2 / self.prior_variances))

    def cost(self, point: Point, temperature: float) -> float:
        """The tempered objective, chi-square / temperature + penalty."""
        return self.chi_square(point.state.values) / temperature + self.penalty(point.z)

    def step(self, temperature: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """The Gauss-Newton step to the tempered posterior mean, and its predicted reduction in cost."""
        transform = self.likelihood.transform
        prior = self.response.prior
        z = self.point.z
        variances = self.prior_variances / temperature
        coefficients = self.hyperposterior.model.posterior(variances, self.noise_variances, 0, rng)[0]
        step = transform.clip(prior.mean + coefficients @ prior.factor) - z

        prediction = self.point.state
        change = step * transform.derivatives(z)
        linear = {
            name: values + prediction.jacobians[name] @ change for name, values in prediction.values.items()
        }
        cost = self.cost(self.point, temperature)
        return step, cost - self.chi_square(linear) / temperature - self.penalty(z + step)

    @cached_property
    def has_lack_of_fit(self) -> bool:
        """The residuals of a fit are rougher than noise, so a test that ignores its Jacobian is cautious."""
        prediction = self.point.state
        no_columns = {name: jacobian[:, :0] for name, jacobian in prediction.jacobians.items()}
        fixed_point = Point(np.empty(0), 0, np.empty((0, 1)), replace(prediction, jacobians=no_columns))
        misfit = examine(replace(self.likelihood, transform=Transform({})), fixed_point)
        return is_contradiction(misfit, prediction.error_bound)


def descend(
    problem: Problem, likelihood: Likelihood, point: Point, rng: np.random.Generator
) -> tuple[Iterate, bool]:
    """Take tempered Gauss-Newton steps. Returns the last iterate, and whether it has converged.

    The chi-square is divided by a temperature, which at least halves at each step until it is 1.
    """
    iterate = None
    temperature = math.inf
    for _ in range(_MOST_STEPS):
        likelihood = likelihood.centred(point)
        constants.checkpoint(problem, likelihood, point)
        iterate = Iterate.at(likelihood, point, iterate, rng)
        wanted = _LEAST_RESIDUAL**2 * iterate.chi_square(point.state.values) / len(likelihood.data)
        temperature = max(min(wanted, temperature / 2), 1)
        if finer := _finer_model(iterate, temperature):
            likelihood = replace(likelihood, model=finer)
            point = likelihood(point.z)
            continue
        step, reduction = iterate.step(temperature, rng)
        if reduction < _NEGLIGIBLE_REDUCTION and temperature == 1:
            break
        if accepted := _line_search(iterate, step, reduction, temperature):
            point = accepted
        elif temperature == 1:
            break
    assert iterate
    harmless = _HARMLESS_REDUCTION + _HARMLESS_PER_PARAMETER * len(likelihood.transform)
    return iterate, temperature == 1 and reduction < harmless


def _finer_model(iterate: Iterate, temperature: float) -> ForwardModel | None:
    """The model at a tighter tolerance, if the tempered noise calls for one and it can be met."""
    likelihood = iterate.likelihood
    relative_noise = min(np.median(iterate.sds(name)) / scale for name, scale in likelihood.scales.items())
    needed = max(_TOLERANCE_OVER_NOISE * relative_noise * math.sqrt(temperature), _FINEST_TOLERANCE)
    prediction = iterate.point.state
    return likelihood.model.refined(prediction) if prediction.error_bound > needed else None


def _line_search(iterate: Iterate, step: np.ndarray, reduction: float, temperature: float) -> Point | None:
    """Backtrack along `step` until the cost has fallen far enough. None if it never does."""
    likelihood = iterate.likelihood
    cost = iterate.cost(iterate.point, temperature)
    size = max(np.abs(step).max(), np.linalg.norm(step[likelihood.transform.is_basis_coefficient]))
    for length in _STEP_LENGTHS * _LONGEST_STEP / max(size, _LONGEST_STEP):
        try:
            trial = likelihood(iterate.point.z + length * step)
        except SolveFailed:
            continue
        threshold = cost
        if temperature > 1:
            # A step that falls far short of its prediction may have crossed to another branch of solutions.
            threshold = cost - _SUFFICIENT_DECREASE * reduction * length * (2 - length)
        if iterate.cost(trial, temperature) < threshold:
            return trial
    return None
