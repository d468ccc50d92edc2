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

from pdeinfer.priors.averaging import Hyperposterior

_OVERHEAD = 5e-4  # seconds for the small factorisations that tie one experiment to the others


class Experiment(NamedTuple):
    settings: Hyperposterior
    columns: slice  # of its amplitudes that are unknowns
    indices: Sequence[int]  # of those among all the unknowns


class JointModel:
    """The `size` unknowns are standard normal. With none, the experiments are independent."""

    def __init__(self, experiments: Sequence[Experiment], size: int) -> None:
        self.experiments, self.size = experiments, size
        ends = np.cumsum([0, *(len(experiment.settings.hyperprior) for experiment in experiments)])
        # Where each experiment's hyperparameters are, in the vector of all.
        self.parts = [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    @property
    def cost(self) -> float:
        """Roughly, the seconds that one likelihood takes. Unknowns need a second factorisation."""
        costs = [experiment.settings.model.cost for experiment in self.experiments]
        return sum(2 * cost + _OVERHEAD for cost in costs) if self.size else sum(costs)

    def log_likelihood(self, hyperparameters: np.ndarray) -> tuple[float, np.ndarray]:
        """With its gradient. Constant terms are left out."""
        if not self.size:
            pairs = zip(self.experiments, self.parts, strict=True)
            values, gradients = zip(
                *(_expansion(experiment.settings, hyperparameters[part]) for experiment, part in pairs),
                strict=True,
            )
            return sum(values), np.concatenate(gradients)

        tables, constant = self._least_squares(hyperparameters)
        triangle = self._with_prior(tables)
        value = constant - triangle[-1, -1] ** 2 / 2 - np.log(np.abs(triangle.diagonal()[:-1])).sum()
        # p(all rows) = p(other experiments) p(this one | others), and only the last has its hyperparameters.
        gradient = np.empty(len(hyperparameters))
        for k, (experiment, part) in enumerate(zip(self.experiments, self.parts, strict=True)):
            mean, factor = _gaussian(self._with_prior(tables[:k] + tables[k + 1 :]))
            marginal = np.linalg.qr(factor[:, experiment.indices]).R
            given_others = copy.copy(experiment.settings)
            given_others.model = experiment.settings.model.substituted(
                experiment.columns, mean[experiment.indices], marginal
            )
            gradient[part] = _expansion(given_others, hyperparameters[part])[1]
        return float(value), gradient

    def draw(self, hyperparameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Of all the unknowns together, from their posterior under these hyperparameters."""
        mean, factor = _gaussian(self._with_prior(self._least_squares(hyperparameters)[0]))
        return mean + rng.standard_normal(self.size) @ factor

    def _least_squares(self, hyperparameters: np.ndarray) -> tuple[list[np.ndarray], float]:
        """`LinearModel.least_squares` for each experiment, with a column for every unknown."""
        tables, total = [], 0.0
        for (settings, columns, indices), part in zip(self.experiments, self.parts, strict=True):
            if not len(settings.model.data):
                tables.append(np.empty((0, self.size + 1)))
                continue
            (variance,), (noise,) = settings.hyperprior.variances(hyperparameters[None, part])
            narrow, constant = settings.model.least_squares(variance, noise, columns)
            table = np.zeros((len(narrow), self.size + 1))
            table[:, [*indices, -1]] = narrow
            tables.append(table)
            total += constant
        return tables, total

    def _with_prior(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """The triangular factor of the tables and the prior's rows. Its last entry is the least misfit."""
        prior = np.diag([1.0] * self.size + [0.0])
        return np.linalg.qr(np.vstack([prior, *tables])).R


def _expansion(settings: Hyperposterior, hyperparameters: np.ndarray) -> tuple[float, np.ndarray]:
    if not len(settings.model.data):
        return 0.0, np.zeros(len(hyperparameters))
    value, gradient, _ = settings.expansion(hyperparameters)
    return value, gradient


def _gaussian(triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a factor of the covariance as factor.T @ factor."""
    inverse = linalg.solve_triangular(triangle[:-1, :-1], np.eye(len(triangle) - 1), check_finite=False)
    return inverse @ triangle[:-1, -1], inverse.T
