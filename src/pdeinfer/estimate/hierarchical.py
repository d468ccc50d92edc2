"""Gauss-Newton under Gaussian process priors, whose hyperparameters are chosen anew at each step."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.misfit import misfit_of, with_kernels
from pdeinfer.errors import SolveFailed
from pdeinfer.estimate.options import DESCENT, REFINEMENT
from pdeinfer.estimate.refinement import exact_data_loosening
from pdeinfer.forward import ForwardModel
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.family.averaging import Average
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.observe.model import ObservationModel
from pdeinfer.outcomes.findings import rms
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.errors import learned_errors
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.priors.parameters import Parameters


class _LinearResponse:
    """A linearised prediction, as a `Response` to its parameters. Its points are the indices of the rows."""

    def __init__(self, parameters: Parameters, likelihood: Likelihood, point: Point) -> None:
        self.prior, self.forcings = parameters.prior(point.z)
        self.rows = {name: np.arange(len(values)) for name, values in likelihood.data.values.items()}
        self.jacobians = {name: likelihood.jacobian(name, point.z, point.state) for name in self.rows}
        self._point = point

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        rows = points
        jacobian = self.jacobians[quantity][rows]
        at_prior_mean = self._point.state.values[quantity][rows] + jacobian @ (
            self.prior.mean - self._point.z
        )
        yield slice(None), at_prior_mean, jacobian @ self.prior.factor.T


@dataclass(frozen=True)
class Iterate:
    """The linear Gaussian problem at one point, under its most probable hyperparameters."""

    parameters: Parameters
    likelihood: Likelihood  # which is centred on the point
    point: Point
    response: _LinearResponse
    hyperposterior: Hyperposterior
    hyperparameters: np.ndarray

    @classmethod
    def at(
        cls,
        parameters: Parameters,
        likelihood: Likelihood,
        point: Point,
        near: np.ndarray | None,
        rng: np.random.Generator,
    ) -> "Iterate":
        """Linearise at `point`. The search for the hyperparameters starts `near` some earlier ones."""
        response = _LinearResponse(parameters, likelihood, point)
        model = LinearModel(response, likelihood.observed(point.state), likelihood.scales, response.rows)
        hyperposterior = Hyperposterior(model, bool(parameters.discrepancies))
        hyperparameters = hyperposterior.best(near, rng)
        return cls(parameters, likelihood.centred(point), point, response, hyperposterior, hyperparameters)

    @cached_property
    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the prior's variables, and of the noises in units of their quantities' scales."""
        (of_prior,), (of_noise,) = self.hyperposterior.hyperprior.variances(self.hyperparameters[None])
        return of_prior, of_noise

    @cached_property
    def observed(self) -> dict[str, ObservationModel]:
        """Each quantity's observation model, with any unknown noise as the hyperparameters have it."""
        estimated = zip(self.hyperposterior.model.estimated, self.variances[1], strict=False)
        noise = {name: self.likelihood.scales[name] * math.sqrt(variance) for name, variance in estimated}
        return replace(self.likelihood, noise=noise).observed(self.point.state)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood at the hyperparameters, with their prior."""
        hyperparameters = self.hyperparameters
        return float(
            self.hyperposterior.log_likelihood(hyperparameters[None])[0]
            - hyperparameters @ hyperparameters / 2
        )

    @cached_property
    def has_lack_of_fit(self) -> bool:
        """Whether the equations as written cannot fit the data at this point."""
        prediction = self.point.state
        models = self.likelihood.observed(prediction)
        kernels = with_kernels(self.likelihood.data)
        return misfit_of(models, self.likelihood.scales, prediction.error_bound, None, kernels).is_lack_of_fit

    def needed_accuracy(self, temperature: float = 1.0) -> float:
        """The numerical error that is slight beside the tempered noise, as a share of the data's scale."""
        scales = self.likelihood.scales
        relative_noise = min(np.median(model.sds) / scales[name] for name, model in self.observed.items())
        if any(function.subspace for function in self.parameters.problem.functions.values()):
            # Fine scales can follow a numerical error, so it must be slight beside the noise that they see.
            relative_noise *= math.sqrt(min(len(self.point.z) / len(self.likelihood.data), 1))
        least_error = REFINEMENT.least_error * exact_data_loosening(self.point.state)
        return max(REFINEMENT.error_over_noise * relative_noise * math.sqrt(temperature), least_error)

    def learned_errors(self, all_rows: Measurements) -> Average:
        """The errors that the residuals allow under these hyperparameters, and that `all_rows` can have."""
        likelihood, prediction = self.likelihood, self.point.state
        prior = self.response.prior
        sds = np.sqrt(self.variances[0])
        root = prior.factor.T * sds
        return learned_errors(
            likelihood.problem.at(self.parameters.at(self.point.z).problem.values),
            likelihood.data,
            all_rows,
            prediction.values,
            {name: model.noise for name, model in self.observed.items()},
            {
                name: floor + 2 * float(rms(prediction.errors[name]))
                for name, floor in likelihood.numerical_errors.items()
            },
            lambda name, rows: self.response.jacobians[name][rows] @ root,
            np.linalg.solve(prior.factor.T, self.point.z - prior.mean) / sds,
            prediction.noise.values if prediction.noise else None,
            may_be_wrong=not self.parameters.discrepancies,
        )

    def chi_square(self, predicted: Mapping[str, np.ndarray]) -> float:
        total = 0.0
        for name, model in self.observed.items():
            residuals = model.residuals + model.whiten((predicted[name] - model.mean)[:, None])[:, 0]
            total += float(residuals @ residuals)
        return total

    def penalty(self, z: np.ndarray) -> float:
        """Minus twice the log of the prior density, up to a constant."""
        prior = self.response.prior
        variables = np.linalg.solve(prior.factor.T, z - prior.mean)
        return float(np.sum(variables**2 / self.variances[0]))

    def cost(self, point: Point, temperature: float) -> float:
        """The tempered objective, chi-square / temperature + penalty."""
        return self.chi_square(point.state.values) / temperature + self.penalty(point.z)

    def step(self, temperature: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """The Gauss-Newton step to the tempered posterior mean, and its predicted reduction in cost."""
        z = self.point.z
        of_prior, of_noise = self.variances
        variables, _ = self.hyperposterior.model.posterior(of_prior / temperature, of_noise, 0, rng)
        prior = self.response.prior
        step = prior.transform.clip(prior.mean + variables @ prior.factor) - z
        values = self.point.state.values
        linear = {name: values[name] + jacobian @ step for name, jacobian in self.response.jacobians.items()}
        cost = self.cost(self.point, temperature)
        return step, cost - self.chi_square(linear) / temperature - self.penalty(z + step)


def descend(
    iterate: Iterate, rng: np.random.Generator, on_step: Callable[[Iterate], None]
) -> tuple[Iterate, bool]:
    """Take tempered Gauss-Newton steps. Returns the iterate to linearise at, and whether it will do.

    The chi-square is divided by a temperature, which at least halves at each step until it is 1.
    """
    temperature = math.inf
    reduction = math.inf
    for _ in range(DESCENT.max_steps):
        on_step(iterate)
        likelihood = iterate.likelihood
        wanted = (
            DESCENT.least_residual**2 * iterate.chi_square(iterate.point.state.values) / len(likelihood.data)
        )
        temperature = max(min(wanted, temperature / 2), 1)
        if finer := _finer_model(iterate, temperature):
            likelihood = replace(likelihood, model=finer)
            point = likelihood(iterate.point.z)
            iterate = Iterate.at(iterate.parameters, likelihood, point, iterate.hyperparameters, rng)
            continue

        step, reduction = iterate.step(temperature, rng)
        if reduction < DESCENT.negligible_reduction and temperature == 1:
            break
        accepted = _line_search(iterate, step, reduction, temperature)
        if accepted is None and temperature == 1:
            break
        if accepted is None:
            continue
        following = Iterate.at(iterate.parameters, likelihood, accepted, iterate.hyperparameters, rng)
        if is_linearised(iterate) and following.log_evidence < iterate.log_evidence + DESCENT.better_evidence:
            break
        iterate = following
    harmless = DESCENT.harmless_reduction + DESCENT.harmless_per_parameter * len(iterate.point.z)
    return iterate, is_linearised(iterate) or (temperature == 1 and reduction < harmless)


def is_linearised(iterate: Iterate) -> bool:
    """Whether the linearised fields are the answer, so that the iteration need not converge.

    The terms that a linearisation leaves out are model discrepancy too. So each linearisation is a prior in
    its own right, and the evidence chooses among them. That takes known unknowns, and data that is linear in
    the fields.
    """
    parameters = iterate.parameters
    measured = [parameters.problem.quantities[name] for name in iterate.likelihood.data.quantities]
    is_linear = all(quantity.is_linear and not quantity.unknowns for quantity in measured)
    return bool(parameters.discrepancies and parameters.known and is_linear)


def _finer_model(iterate: Iterate, temperature: float) -> ForwardModel | None:
    """The model at a tighter tolerance, if the tempered noise calls for one and it can be met."""
    prediction = iterate.point.state
    is_too_coarse = prediction.error_bound > iterate.needed_accuracy(temperature)
    return iterate.likelihood.model.refined(prediction) if is_too_coarse else None


def _line_search(iterate: Iterate, step: np.ndarray, reduction: float, temperature: float) -> Point | None:
    """Backtrack along `step` until the cost has fallen far enough. None if it never does."""
    cost = iterate.cost(iterate.point, temperature)
    size = max(np.abs(step).max(), np.linalg.norm(step[iterate.likelihood.transform.is_basis_coefficient]))
    first_length = DESCENT.longest_step / max(size, DESCENT.longest_step)
    for length in first_length * 0.5 ** np.arange(DESCENT.max_trials):
        try:
            trial = iterate.likelihood(iterate.point.z + length * step)
        except SolveFailed:
            continue
        threshold = cost
        if temperature > 1:
            threshold = cost - DESCENT.sufficient_decrease * reduction * length * (2 - length)
        if is_linearised(iterate) or iterate.cost(trial, temperature) < threshold:
            return trial
    return None
