"""The joint posterior of all the experiments, under one linearisation of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation, LinearProblem
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import BROAD_PRIOR_SD, Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.priors.joint_model import Experiment, JointModel


@dataclass(frozen=True)
class Assumptions:
    """What is assumed beside the data."""

    has_discrepancy: bool  # whether the equations may be wrong
    transform: Transform  # of all the unknowns
    known: Gaussian | None = None  # their distribution, if an earlier fit to the same data has given it

    def prior(self, experiment: Problem) -> Gaussian:
        """Of one experiment's unknowns. A broad prior is centred anew at each linearisation."""
        if self.known:
            return self.known.of(experiment.unknowns)
        transform = self.transform.only(experiment.unknowns)
        broad = Gaussian.broad(transform, transform.of(experiment.values), BROAD_PRIOR_SD)
        # The factor is diagonal. With its signs fixed, a shared unknown has the same coefficient everywhere.
        return replace(broad, factor=np.abs(broad.factor))


class JointPosterior(NamedTuple):
    linearisations: list[Linearisation]  # of each experiment
    model: JointModel
    particles: list[np.ndarray]  # of each experiment's hyperparameters
    mean: np.ndarray  # of the transformed parameters, if they are estimated
    deviations: np.ndarray  # of draws from that mean, as [particles, draws, parameters]


def joint_posterior(
    problems: Sequence[LinearProblem],
    assumptions: Assumptions,
    rng: np.random.Generator,
    particles: list[np.ndarray] | None = None,
) -> JointPosterior:
    """`particles` are joint draws of each experiment's hyperparameters, if another sampler has made them."""
    names = assumptions.transform.names
    priors = [problem.response.distribution for problem in problems]
    experiments = []
    for problem, prior in zip(problems, priors, strict=True):
        indices = [names.index(name) for name in prior.transform.names]
        experiments.append(Experiment(problem.hyperposterior, problem.response.unknowns, indices))
    is_tied = len(problems) > 1 and bool(names) and not assumptions.known
    model = JointModel(experiments, len(names) if is_tied else 0)

    if particles is None:
        particles = [problem.sample.particles for problem in problems]
        if is_tied:
            joint_particles = model.resampled(particles, rng)
            particles = [joint_particles[:, part] for part in model.parts]
    if is_tied:
        unknowns, coefficients = model.posterior(np.hstack(particles), rng)
        prior_mean, prior_sds = np.zeros((2, len(names)))
        for experiment, prior in zip(experiments, priors, strict=True):
            prior_mean[experiment.indices] = prior.mean
            prior_sds[experiment.indices] = prior.factor.diagonal()
        mean = prior_mean + unknowns.mean * prior_sds
        deviations = unknowns.deviations * prior_sds
    else:
        pairs = zip(problems, particles, strict=True)
        coefficients = [problem.hyperposterior.coefficients(draws, rng) for problem, draws in pairs]
        response = problems[0].response
        mean = response.coordinates(coefficients[0].mean)
        deviations = coefficients[0].deviations[..., response.unknowns] @ priors[0].factor
    linearisations = [
        Linearisation(problem.response, *posterior, problem)
        for problem, posterior in zip(problems, coefficients, strict=True)
    ]
    return JointPosterior(linearisations, model, particles, mean, deviations)
