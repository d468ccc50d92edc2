"""The measurements' errors, as the residuals under the forcing prior show them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.observe.family.averaging import Average
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.errors import learned_errors


class _Mode(NamedTuple):
    """One experiment's posterior mean under its most probable hyperparameters."""

    response: NetworkResponse
    coefficients: np.ndarray
    prior_sds: np.ndarray
    noise: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, linearisation: Linearisation, has_discrepancy: bool, rng: np.random.Generator) -> "_Mode":
        linear = linearisation.linear
        hyperposterior = Hyperposterior(linear.hyperposterior.model, has_discrepancy)
        if has_discrepancy == linear.has_discrepancy:
            particles = linear.sample.particles
            best = particles[np.argmax(hyperposterior.log_likelihood(particles))]
        else:
            best = hyperposterior.best(None, rng)
        variances, noises = hyperposterior.hyperprior.variances(best[None])
        coefficients, _ = hyperposterior.model.posterior(variances[0], noises[0], 0, rng)
        return cls(linear.response, coefficients, np.sqrt(variances[0]), hyperposterior.noise_sds(noises))


def errors_of(
    problem: Problem,
    data: Measurements,
    firsts: Sequence[Linearisation],
    lasts: Sequence[Linearisation],
    earlier: Average,
    rng: np.random.Generator,
) -> Average:
    """Learn them with the equations as written or, if those may well be wrong, beside their discrepancy.

    A discrepancy that came first would follow correlated noise, and leave no trace of it.
    """
    # The equations as written are linearised best at their solution, if they have only one.
    as_written = [
        first if is_complete(first.problem) else last for first, last in zip(firsts, lasts, strict=True)
    ]
    found = earlier
    if not earlier.has_model_error:
        found = _learned(
            problem, data, [_Mode.of(part, False, rng) for part in as_written], may_be_wrong=True
        )
    if found.log_bayes_factor is None or found.log_bayes_factor < math.log(FAMILY.plausible_bayes_factor):
        return found
    beside = _learned(problem, data, [_Mode.of(part, True, rng) for part in lasts], may_be_wrong=False)
    return replace(beside, log_bayes_factor=found.log_bayes_factor)


def fitted_values(data: Measurements, parts: Sequence[Linearisation | _Mode]) -> dict[str, np.ndarray]:
    means = []
    for rows, part in zip(data.parts, parts, strict=True):
        coefficients = part.mean if isinstance(part, Linearisation) else part.coefficients
        quantities = part.response.moved(coefficients).quantities
        fields = part.response.forced(coefficients)
        means.append(
            {
                name: fields.evaluate([quantities[name]], own.points)[0]
                for name, own in rows.quantities.items()
            }
        )
    return data.joined(means)


def with_noise_at_limits(data: Measurements, parts: Sequence[Linearisation]) -> Measurements:
    """The data with an sd for each censored row. A linear model cannot learn it from such a row."""
    quantities = dict(data.quantities)
    for name, rows in data.quantities.items():
        is_unstated = rows.is_censored & np.isnan(rows.sd)
        if is_unstated.any():
            errors = data.errors_of(name)
            sizes = 1.0 if errors.kind == "lognormal" else errors.size(rows.values)
            sds = _noise(name, parts) * sizes / errors.rms_size
            quantities[name] = replace(rows, sd=np.where(is_unstated, sds, rows.sd))
    return replace(data, quantities=quantities)


def _noise(name: str, parts: Sequence[Linearisation | _Mode]) -> float:
    return float(np.median([np.median(part.noise[name]) for part in parts if name in part.noise]))


def _learned(problem: Problem, data: Measurements, modes: Sequence[_Mode], may_be_wrong: bool) -> Average:
    """Each experiment has coefficients of its own."""
    dimension = len(problem.coordinates)

    def jacobian(name: str, positions: np.ndarray) -> np.ndarray:
        points = data.quantities[name].points[positions]
        experiments = points[:, -1] if data.experiments else np.zeros(len(points))
        blocks = []
        for index, mode in enumerate(modes):
            block = np.zeros((len(points), len(mode.prior_sds)))
            is_its_own = experiments == index
            if is_its_own.any():
                block[is_its_own] = (
                    mode.response.jacobian(name, points[is_its_own, :dimension]) * mode.prior_sds
                )
            blocks.append(block)
        return np.hstack(blocks)

    coefficients = np.concatenate([mode.coefficients for mode in modes])
    prior_sds = np.concatenate([mode.prior_sds for mode in modes])
    return learned_errors(
        problem,
        data,
        data,
        fitted_values(data, modes),
        {name: _noise(name, modes) for name in data.quantities},
        {name: TRAINING_TOLERANCE * scale for name, scale in data_scales(data).items()},
        jacobian,
        coefficients / np.where(prior_sds > 0, prior_sds, 1),
        None,
        may_be_wrong,
    )
