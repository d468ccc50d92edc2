"""A network's solution of the equations alone, with bands for its error and for the unknowns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.findings import describe
from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.forcing_prior.updating import Updating
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.sharpening import sharpened
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.backends.pinn.training.solving import solved
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.forward import Solved
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE
from pdeinfer.outcomes.posterior import Posterior

_ROUNDS_AFTER_GROWTH = 4


def solve(
    problem: Problem, rng: np.random.Generator, progress: Progress, distribution: Gaussian | None = None
) -> Solved:
    """Solve one experiment without data. The bands include the `distribution` of any unknowns."""
    network = None
    if is_complete(problem):
        network = solved(problem, TRAINING_TOLERANCE, {}, rng, progress)
        if distribution:
            return with_bands(NetworkResponse(problem, network, rng, distribution=distribution), rng)
    updated = Updating(problem, Measurements(), rng, [progress]).run([network], has_discrepancy=False)
    return Solved(summarise(updated.linearisations[0], rng), updated.findings)


def solve_to(accuracy: float, problem: Problem, rng: np.random.Generator, progress: Progress) -> Solved:
    """Solve as usual, and then with ever larger networks until the relative error is within `accuracy`."""
    network = solved(problem, max(TRAINING_TOLERANCE, accuracy), {}, rng, progress)
    best = with_bands(NetworkResponse(problem, network, rng), rng)
    if not best.findings.converged:
        return best

    def error(solution: Solved) -> float:
        return worst_relative_error(problem, solution.posterior.centre, solution.findings.uncertainty)

    training = Training(network, sites_of(problem), rng, progress)
    while error(best) > accuracy:
        sharp = sharpened(problem, training.network, rng, progress)
        candidate = with_bands(NetworkResponse(problem, sharp, rng), rng)
        best = min(best, candidate, key=error)
        if error(best) <= accuracy or not training.grow():
            break
        for _ in range(_ROUNDS_AFTER_GROWTH):
            training.round()
    return best


def with_bands(response: NetworkResponse, rng: np.random.Generator) -> Solved:
    """The fields, with bands for the numerical error and for the distribution of the unknowns."""
    linearisation = Linearisation.without_data(response, rng)
    posterior = summarise(linearisation, rng)
    return Solved(posterior, describe(linearisation, linearisation, 0, rng))


def with_noise(posterior: Posterior, noise: Mapping[str, float]) -> Posterior:
    """The posterior, with the same noise in each of its components."""
    assert isinstance(posterior, TangentMixture)
    return replace(posterior, noise={name: np.full(len(posterior.weights), sd) for name, sd in noise.items()})
