"""Combine what several experiments say of the unknowns that they share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Assumptions, Linearisation
from pdeinfer.backends.pinn.forcing_prior.relinearisation import relinearise
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.estimate.pooled import positions
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.joint_model import Experiment, JointModel
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.uncertainty.curvature import BROAD_PRIOR_SD
from pdeinfer.uncertainty.moments import Moments

# Posterior variances, as shares of the prior's.
_UNINFORMED = 0.8  # from this on, the reduction may be Monte Carlo error
_LEAST_VARIANCE = 1e-24


class _Site(NamedTuple):
    """A Gaussian approximation of one experiment's likelihood, in natural parameters."""

    precision: np.ndarray
    information: np.ndarray  # the precision times the mean


def moments_of_unknowns(linearisation: Linearisation) -> Moments:
    """The posterior mean and covariance of one experiment's transformed parameters."""
    response = linearisation.response
    prior = response.distribution
    draws = np.vstack(list(linearisation.deviations[..., response.unknowns])) @ prior.factor
    mean = response.coordinates(linearisation.mean)
    return Moments.spanning(mean, draws, prior.transform.is_basis_coefficient)


def combine(
    problem: Problem,
    transform: Transform,
    linearisations: Sequence[Linearisation],
    rng: np.random.Generator,
    progresses: Sequence[Progress],
) -> tuple[Moments, list[Linearisation]]:
    """One sweep of expectation propagation (Minka 2001).

    The posterior of the unknowns is the prior times each experiment's site. Each experiment is then fitted
    again with its cavity distribution as the prior, which is that posterior without the experiment's site.
    Returns the posterior, and the new linearisations.
    """
    all_indices = [positions(problem, experiment) for experiment in problem.experiments]
    sites = [_site(linearisation) for linearisation in linearisations]

    sums = np.zeros(len(transform))
    counts = np.zeros(len(transform))
    for indices, linearisation in zip(all_indices, linearisations, strict=True):
        sums[indices] += linearisation.response.coordinates(linearisation.mean)
        counts[indices] += 1
    prior = Gaussian.broad(transform, transform.clip(sums / counts), BROAD_PRIOR_SD)

    precision = np.linalg.inv(prior.factor.T @ prior.factor)
    information = precision @ prior.mean
    for indices, site in zip(all_indices, sites, strict=True):
        precision[np.ix_(indices, indices)] += site.precision
        information[indices] += site.information
    covariance = np.linalg.inv(precision)
    posterior = Moments(covariance @ information, covariance)

    refitted = []
    for indices, site, linearisation, progress in zip(
        all_indices, sites, linearisations, progresses, strict=True
    ):
        cavity = _cavity(posterior, indices, site, linearisation.response.distribution.transform)
        assumptions = Assumptions.with_prior(cavity, linearisation.assumptions.has_discrepancy)
        response = linearisation.response.with_distribution(cavity)
        start = Linearisation(response, linearisation.data, linearisation.scales, assumptions, rng)
        last, _ = relinearise(start, rng, progress)
        refitted.append(last)
    return posterior, refitted


def _site(linearisation: Linearisation) -> _Site:
    """One experiment's posterior over its prior, in the directions that its data informs."""
    prior = linearisation.response.distribution
    mean, covariance = moments_of_unknowns(linearisation)
    whitening = np.linalg.inv(prior.factor)
    variances, axes = np.linalg.eigh(whitening.T @ covariance @ whitening)
    added_precisions = np.where(variances < _UNINFORMED, 1 / np.maximum(variances, _LEAST_VARIANCE) - 1, 0)
    directions = whitening @ axes
    precision = (directions * added_precisions) @ directions.T
    prior_precision = whitening @ whitening.T
    return _Site(precision, precision @ mean + prior_precision @ (mean - prior.mean))


def _cavity(posterior: Moments, indices: list[int], site: _Site, transform: Transform) -> Gaussian:
    """The marginal posterior of the unknowns at `indices`, divided by `site`."""
    marginal_precision = np.linalg.inv(posterior.covariance[np.ix_(indices, indices)])
    covariance = np.linalg.inv(marginal_precision - site.precision)
    mean = covariance @ (marginal_precision @ posterior.mean[indices] - site.information)
    return Gaussian(transform, mean, np.linalg.cholesky(covariance).T)


def joint_model(problem: Problem, linearisations: Sequence[Linearisation], prior: Gaussian) -> JointModel:
    """The linear model of all the experiments together, for sampling.

    Each linearisation has its cavity distribution as its prior. Together, they need the true `prior` instead.
    """
    if len(linearisations) == 1 or not len(prior.transform):
        independent = [
            Experiment(linearisation.hyperposterior, slice(0), []) for linearisation in linearisations
        ]
        return JointModel(independent, 0)
    experiments = []
    for experiment, linearisation in zip(problem.experiments, linearisations, strict=True):
        indices = positions(problem, experiment)
        # Under the prior the unknowns are independent, so its factor is diagonal.
        factor = prior.factor[np.ix_(indices, indices)]
        marginal = Gaussian(linearisation.response.distribution.transform, prior.mean[indices], factor)
        response = linearisation.response.with_distribution(marginal)
        model = LinearModel(response, linearisation.data, linearisation.scales)
        has_discrepancy = linearisation.assumptions.has_discrepancy and bool(linearisation.data)
        experiments.append(Experiment(Hyperposterior(model, has_discrepancy), response.unknowns, indices))
    return JointModel(experiments, len(prior.transform))
