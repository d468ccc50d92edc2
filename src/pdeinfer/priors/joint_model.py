"""The linear models of several experiments, tied together by their unknowns.

Given the hyperparameters, all is Gaussian. Each experiment then gives a small least-squares problem for the
unknowns, and stacking those integrates the unknowns out at a cost that grows with the experiments' number.
"""

import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pdeinfer.priors.averaging import AVERAGING, Coefficients, Hyperposterior

_MAX_PARTICLES = 96  # joint ones. They give the mean of an unknown to under a tenth of its sd.
_SWEEPS = 4  # of Gibbs sampling, for each particle that is kept
_BURN_IN = 40  # sweeps


class Experiment(NamedTuple):
    hyperposterior: Hyperposterior
    columns: slice  # where the unknowns are among its coefficients
    indices: Sequence[int]  # where those are among the unknowns of all experiments


class JointModel:
    """The `size` unknowns are standard normal a priori. With none, the experiments are independent."""

    def __init__(self, experiments: Sequence[Experiment], size: int) -> None:
        self.experiments = experiments
        self.size = size
        counts = [len(experiment.hyperposterior.hyperprior) for experiment in experiments]
        ends = np.cumsum([0, *counts])
        # Where each experiment's hyperparameters are, in the vector of all.
        self.parts = [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def log_likelihood(self, hyperparameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the marginal log-likelihood of all the data, up to a constant, and its gradient."""
        if not self.size:
            return self._independent_log_likelihood(hyperparameters)
        tables, constant = self._least_squares(hyperparameters)
        value = constant + self._log_evidence(tables)

        # p(all rows) = p(other experiments) p(this one | others), and only the last has its hyperparameters.
        gradient = np.empty(len(hyperparameters))
        for k, (experiment, part) in enumerate(zip(self.experiments, self.parts, strict=True)):
            mean, factor = self._given(experiment, tables[:k] + tables[k + 1 :])
            given_others = copy.copy(experiment.hyperposterior)
            given_others.model = given_others.model.substituted(experiment.columns, mean, factor)
            _, gradient[part] = _value_and_gradient(given_others, hyperparameters[part])
        return float(value), gradient

    def resampled(self, particles: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Return particles of all the hyperparameters, from those that each experiment has by its own data.

        Gibbs sampling alternates between the unknowns θ and each experiment's choice of a particle ψ. The
        importance weight of that is p(y | θ, ψ) / p(y | ψ), which is in proportion to p(θ | y, ψ).
        """
        candidates = [
            np.array([self._table(experiment, particle)[0] for particle in draws])
            for experiment, draws in zip(self.experiments, particles, strict=True)
        ]
        log_evidences = [np.array([self._log_evidence([table]) for table in tables]) for tables in candidates]
        count = min(*map(len, particles), _MAX_PARTICLES)
        chosen = [0] * len(particles)
        kept = []
        for sweep in range(-_BURN_IN, _SWEEPS * count):
            tables = [choices[index] for choices, index in zip(candidates, chosen, strict=True)]
            mean, factor = _mean_and_factor(self._with_prior(tables))
            unknowns = mean + rng.standard_normal(self.size) @ factor
            for k, choices in enumerate(candidates):
                residuals = choices @ np.append(unknowns, -1)
                log_weights = -np.sum(residuals**2, axis=1) / 2 - log_evidences[k]
                chosen[k] = int(np.argmax(log_weights + rng.gumbel(size=len(choices))))
            if sweep >= 0 and sweep % _SWEEPS == 0:
                kept.append(
                    np.concatenate([draws[index] for draws, index in zip(particles, chosen, strict=True)])
                )
        return np.array(kept)

    def posterior(
        self, particles: np.ndarray, rng: np.random.Generator
    ) -> tuple[Coefficients, list[Coefficients]]:
        """Draw all the unknowns together, and each experiment's coefficients, given all the data."""
        count = max(AVERAGING.draws // len(particles), 2)
        of_unknowns = []
        posteriors: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self.experiments]
        for particle in particles:
            tables, _ = self._least_squares(particle)
            mean, factor = _mean_and_factor(self._with_prior(tables))
            of_unknowns.append((mean, rng.standard_normal((count, self.size)) @ factor))
            for k, (experiment, part) in enumerate(zip(self.experiments, self.parts, strict=True)):
                hyperposterior, columns, _ = experiment
                prior_mean, prior_factor = self._given(experiment, tables[:k] + tables[k + 1 :])
                model = hyperposterior.model.substituted(columns, prior_mean, prior_factor)
                (variance,), (noise,) = hyperposterior.hyperprior.variances(particle[None, part])
                mean, deviations = model.posterior(variance, noise, count, rng)
                mean[columns] = prior_mean + mean[columns] @ prior_factor
                deviations[:, columns] = deviations[:, columns] @ prior_factor
                posteriors[k].append((mean, deviations))

        coefficients = []
        for (hyperposterior, _, _), part, moments in zip(
            self.experiments, self.parts, posteriors, strict=True
        ):
            _, noises = hyperposterior.hyperprior.variances(particles[:, part])
            coefficients.append(Coefficients.of(moments, hyperposterior.noise_sds(noises)))
        return Coefficients.of(of_unknowns, {}), coefficients

    def _independent_log_likelihood(self, hyperparameters: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = [], []
        for experiment, part in zip(self.experiments, self.parts, strict=True):
            value, gradient = _value_and_gradient(experiment.hyperposterior, hyperparameters[part])
            values.append(value)
            gradients.append(gradient)
        return sum(values), np.concatenate(gradients)

    def _given(self, experiment: Experiment, tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of an experiment's unknowns given these tables, and their covariance's factor."""
        mean, factor = _mean_and_factor(self._with_prior(tables))
        return mean[experiment.indices], np.linalg.qr(factor[:, experiment.indices]).R

    def _least_squares(self, hyperparameters: np.ndarray) -> tuple[list[np.ndarray], float]:
        """Return each experiment's table, and the sum of their constants."""
        pairs = zip(self.experiments, self.parts, strict=True)
        results = [self._table(experiment, hyperparameters[part]) for experiment, part in pairs]
        return [table for table, _ in results], sum(constant for _, constant in results)

    def _table(self, experiment: Experiment, hyperparameters: np.ndarray) -> tuple[np.ndarray, float]:
        """Return `LinearModel.least_squares`, with a column for every unknown."""
        hyperposterior, columns, indices = experiment
        if not len(hyperposterior.model.data):
            return np.empty((0, self.size + 1)), 0.0
        (variance,), (noise,) = hyperposterior.hyperprior.variances(hyperparameters[None])
        narrow_table, constant = hyperposterior.model.least_squares(variance, noise, columns)
        table = np.zeros((len(narrow_table), self.size + 1))
        table[:, [*indices, -1]] = narrow_table
        return table, constant

    def _log_evidence(self, tables: Sequence[np.ndarray]) -> float:
        """Return the log of the tables' likelihood, without their constants, integrated over the unknowns."""
        diagonal = np.abs(self._with_prior(tables).diagonal())
        return float(-(diagonal[-1] ** 2) / 2 - np.log(diagonal[:-1]).sum())

    def _with_prior(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Return R of the QR factorisation of the prior's rows and the tables.

        The square of its last entry is the least sum of squares.
        """
        prior = np.eye(self.size + 1)
        prior[-1, -1] = 0
        return np.linalg.qr(np.vstack([prior, *tables])).R


def _value_and_gradient(
    hyperposterior: Hyperposterior, hyperparameters: np.ndarray
) -> tuple[float, np.ndarray]:
    if not len(hyperposterior.model.data):
        return 0.0, np.zeros(len(hyperparameters))
    value, gradient, _ = hyperposterior.expansion(hyperparameters)
    return value, gradient


def _mean_and_factor(triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least-squares solution, and a factor F of its covariance FᵀF."""
    inverse = linalg.solve_triangular(triangle[:-1, :-1], np.eye(len(triangle) - 1), check_finite=False)
    return inverse @ triangle[:-1, -1], inverse.T
