"""Fit parameters with Gaussian process priors on any forward model, and enlarge their bases as needed."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import SolveFailed
from pdeinfer.estimate import subspaces
from pdeinfer.estimate.errors import under
from pdeinfer.estimate.hierarchical import Iterate, descend
from pdeinfer.estimate.options import ERROR_FITS
from pdeinfer.forward import Component
from pdeinfer.methods.job import Backend, Job
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.family.averaging import Average, with_models
from pdeinfer.observe.likelihood import Likelihood, data_scales, thinned
from pdeinfer.outcomes.findings import rms
from pdeinfer.outcomes.posterior import Fields
from pdeinfer.priors.errors import have_same_errors
from pdeinfer.priors.function_bases import enlarged, ranges_of, with_too_few_cosines
from pdeinfer.priors.options import BASES
from pdeinfer.priors.parameters import Parameters
from pdeinfer.uncertainty import mixture


class Averaged(NamedTuple):
    """The posterior of the parameters, averaged over the hyperparameters."""

    point: Point  # at its mean, or at which it is linearised
    deviations: np.ndarray  # of draws of the transformed parameters from that mean
    distribution: Gaussian
    noise: dict[str, float]
    particles: np.ndarray  # of the hyperparameters

    @property
    def component(self) -> Component:
        return Component(1.0, self.distribution, self.point.state.fields)


@dataclass(frozen=True)
class Fit:
    """The most probable parameters for one choice of bases."""

    parameters: Parameters
    iterate: Iterate
    has_converged: bool
    errors: Average

    def averaged(self, rng: np.random.Generator) -> Averaged:
        """The Laplace approximation at the last iterate, averaged over the hyperparameters."""
        iterate = self.iterate
        likelihood = iterate.likelihood
        transform = likelihood.transform
        prior = iterate.response.prior
        particles = iterate.hyperposterior.sample(rng).particles
        mean, deviations, noises = iterate.hyperposterior.coefficients(particles, rng)
        z = transform.clip(prior.mean + mean @ prior.factor)
        point = iterate.point
        if not self.parameters.discrepancies:
            with suppress(SolveFailed):
                point = likelihood(z)
            z = point.z
        deviations = np.vstack(list(deviations)) @ prior.factor
        factor = np.asarray(np.linalg.qr(deviations, mode="r")) / math.sqrt(len(deviations))
        noise = {name: float(rms(sds)) for name, sds in noises.items()}
        return Averaged(point, deviations, Gaussian(transform, z, factor), noise, particles)


def fit(
    backend: Backend,
    job: Job,
    parameters: Parameters,
    on_step: Callable[[Iterate], None] = lambda iterate: None,
) -> Fit:
    """Fit, and fit again with larger bases while the data needs them. Raises `SolveFailed` at a bad start."""
    data, rng = job.data, job.rng

    def started(parameters: Parameters, likelihood: Likelihood, near: np.ndarray | None) -> Iterate:
        point = replace(likelihood, model=likelihood.model.relaxed())(parameters.start)
        return Iterate.at(parameters, likelihood, point, near, rng)

    def descended(iterate: Iterate) -> Fit:
        """Learn the errors and the hyperparameters by turns, unless an earlier fit has found those."""
        parameters = iterate.parameters
        errors = Average(iterate.likelihood.data, iterate.likelihood.data)
        for rounds_left in reversed(range(ERROR_FITS.max_rounds_of_priors)):
            iterate, has_converged = descend(iterate, rng, on_step)
            if parameters.known:
                break
            errors = iterate.learned_errors(data)
            if have_same_errors(iterate.likelihood.data, errors.working) or not rounds_left:
                break
            likelihood, point = under(errors.working, iterate.likelihood, iterate.point)
            iterate = Iterate.at(parameters, likelihood, point, iterate.hyperparameters, rng)
        return Fit(parameters.at(iterate.point.z), iterate, has_converged, errors)

    def with_bases_of(
        parameters: Parameters, rows: Measurements, accuracy: float, near: np.ndarray | None
    ) -> Iterate:
        model = backend.forward_model(parameters.problem, job.report, parameters.discrepancies, accuracy)
        likelihood = Likelihood(model, rows, parameters.transform, data_scales(data), parameters.problem)
        return started(parameters, likelihood, near)

    subset = thinned(data, BASES.first_rows, rng)
    first = with_bases_of(parameters, subset, 1.0, None)
    # Too few cosines would follow rich data by huge coefficients that cancel, and take many steps for it.
    with suppress(SolveFailed):
        if problem := _with_subspaces(first, rng):
            first = with_bases_of(replace(parameters, problem=problem), subset, 1.0, None)
    latest = descended(first)
    with suppress(SolveFailed):
        for _ in range(BASES.max_fits - 1):
            larger = _with_larger_bases(latest, data, rng)
            if larger is None:
                break
            iterate = latest.iterate
            accuracy = iterate.point.state.error_bound
            if subspaces.by_adjoints(iterate):
                # A mesh that happened to be more accurate for a smoother function is not refined to match.
                accuracy = max(accuracy, iterate.needed_accuracy())
            latest = descended(
                with_bases_of(larger, iterate.likelihood.data, accuracy, iterate.hyperparameters)
            )
    if subset is data:
        return latest
    likelihood = latest.iterate.likelihood
    all_rows = replace(data, errors=likelihood.data.errors)
    means = likelihood.model.predict(latest.iterate.point.state.unknowns, all_rows).values
    likelihood = replace(likelihood, data=with_models(all_rows, all_rows.errors, means))
    return descended(started(latest.parameters, likelihood, latest.iterate.hyperparameters))


def fields_at(likelihood: Likelihood, point: Point, rng: np.random.Generator) -> list[Fields]:
    """The fields of each experiment."""
    solved = likelihood.model.propagate([mixture.laplace(likelihood.transform, point)], {}, rng)
    return [posterior.centre for posterior, _ in solved]


def _with_larger_bases(fit: Fit, data: Measurements, rng: np.random.Generator) -> Parameters | None:
    """None if every basis will do."""
    parameters, iterate = fit.parameters, fit.iterate
    problem = parameters.problem
    informed = _informed_shares(iterate)
    too_coarse = {group for group, shares in informed.items() if _has_number_in_finest_part(shares)}
    pairs = zip(problem.experiments, parameters.discrepancies, strict=False)
    discrepancies = tuple(discrepancy.enlarged(experiment, too_coarse) for experiment, discrepancy in pairs)
    larger = replace(parameters, discrepancies=discrepancies)
    if problem.functions and not parameters.known:
        ranges = ranges_of(problem, data, fields_at(iterate.likelihood, iterate.point, rng))
        # With adjoints, a basis gains the few combinations of cosines that matter, in place of doubling.
        doubling = with_too_few_cosines(problem, informed).difference(subspaces.by_adjoints(iterate))
        renewed = _with_subspaces(iterate, rng)
        if bases := enlarged(problem, ranges, doubling):
            return replace(larger, problem=(renewed or problem).with_bases(bases))
        if renewed:
            return replace(larger, problem=renewed)
    return larger if len(larger.transform) > len(parameters.transform) else None


def _with_subspaces(iterate: Iterate, rng: np.random.Generator) -> Problem | None:
    """The problem with new subspaces, if the data reaches past the cosines and gains from them."""
    names = subspaces.by_adjoints(iterate)
    if not names:
        return None
    too_coarse = with_too_few_cosines(iterate.parameters.problem, _informed_shares(iterate))
    return subspaces.renewed(iterate, [name for name in names if name in too_coarse], rng)


def _has_number_in_finest_part(informed: np.ndarray) -> bool:
    """Whether the data determines at least one degree of freedom in the finest quarter of a basis."""
    return bool(informed[len(informed) * 3 // 4 :].sum() > 1)


def _informed_shares(iterate: Iterate) -> dict[str, np.ndarray]:
    """For each coefficient of each basis, the share of its prior variance that the data removes.

    With a lack of fit, every share counts as 1, so that the bases grow.
    """
    shares = iterate.hyperposterior.model.informed(*iterate.variances)
    if not iterate.parameters.discrepancies and iterate.has_lack_of_fit:
        shares = np.ones_like(shares)
    groups = np.array([unknown.function for unknown in iterate.likelihood.transform.unknowns.values()])
    return {group: shares[groups == group] for group in dict.fromkeys(groups.tolist()) if group}
