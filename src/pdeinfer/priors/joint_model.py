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

    @property
    def cost(self) -> float:
        """Roughly, the seconds that one likelihood takes. Unknowns need a second factorisation."""
        costs = [experiment.hyperposterior.model.cost for experiment in self.experiments]
        if not self.size:
            return sum(costs)
        return sum(2 * cost + _OVERHEAD for cost in costs)

    def log_likelihood(self, hyperparameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the marginal log-likelihood of all the data, up to a constant, and its gradient."""
        if not self.size:
            return self._independent_log_likelihood(hyperparameters)
        tables, constant = self._least_squares(hyperparameters)
        triangle = self._with_prior(tables)
        least_squares = triangle[-1, -1] ** 2
        log_determinant = np.log(np.abs(triangle.diagonal()[:-1])).sum()
        value = constant - least_squares / 2 - log_determinant

        # p(all rows) = p(other experiments) p(this one | others), and only the last has its hyperparameters.
        gradient = np.empty(len(hyperparameters))
        for k, (experiment, part) in enumerate(zip(self.experiments, self.parts, strict=True)):
            given_others = self._conditioned(experiment, tables[:k] + tables[k + 1 :])
            _, gradient[part] = _value_and_gradient(given_others, hyperparameters[part])
        return float(value), gradient

    def draw(self, hyperparameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw all the unknowns together, from their posterior under these hyperparameters."""
        tables, _ = self._least_squares(hyperparameters)
        mean, factor = _mean_and_factor(self._with_prior(tables))
        return mean + rng.standard_normal(self.size) @ factor

    def _independent_log_likelihood(self, hyperparameters: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = [], []
        for experiment, part in zip(self.experiments, self.parts, strict=True):
            value, gradient = _value_and_gradient(experiment.hyperposterior, hyperparameters[part])
            values.append(value)
            gradients.append(gradient)
        return sum(values), np.concatenate(gradients)

    def _conditioned(self, experiment: Experiment, tables: Sequence[np.ndarray]) -> Hyperposterior:
        """Return an experiment whose prior on the unknowns is their posterior given these tables."""
        mean, factor = _mean_and_factor(self._with_prior(tables))
        marginal_factor = np.linalg.qr(factor[:, experiment.indices]).R
        conditioned = copy.copy(experiment.hyperposterior)
        conditioned.model = conditioned.model.substituted(
            experiment.columns, mean[experiment.indices], marginal_factor
        )
        return conditioned

    def _least_squares(self, hyperparameters: np.ndarray) -> tuple[list[np.ndarray], float]:
        """Return `LinearModel.least_squares` for each experiment, with a column for every unknown.

        The constants are summed.
        """
        tables = []
        total_constant = 0.0
        for (hyperposterior, columns, indices), part in zip(self.experiments, self.parts, strict=True):
            if not len(hyperposterior.model.data):
                tables.append(np.empty((0, self.size + 1)))
                continue
            variances, noises = hyperposterior.hyperprior.variances(hyperparameters[None, part])
            narrow_table, constant = hyperposterior.model.least_squares(variances[0], noises[0], columns)
            table = np.zeros((len(narrow_table), self.size + 1))
            table[:, [*indices, -1]] = narrow_table
            tables.append(table)
            total_constant += constant
        return tables, total_constant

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
