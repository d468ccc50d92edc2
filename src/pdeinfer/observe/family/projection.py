"""The averaged posterior of the parameters, and the one set of error models that comes closest to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.observe.family.evidence import posteriors
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.family.posterior import Drawn, systematic_draws
from pdeinfer.observe.likelihood import Z95
from pdeinfer.observe.mixtures import interval


@dataclass(frozen=True)
class Mixture:
    """A mixture of normal distributions. The first component has every quantity's most probable errors."""

    models: list[dict[str, ErrorModel]]  # of each component, or of all but one that stands for model error
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, drawn: Mapping[str, Drawn], fixed: np.ndarray) -> "Mixture":
        """Combine the quantities' members independently. `fixed` is the Gram matrix of all else."""
        draws = systematic_draws([members.probabilities for members in drawn.values()], 4 * FAMILY.draws)
        modes = np.zeros((1, len(drawn)), int)
        picks, counts = np.unique(np.vstack([modes, draws]), axis=0, return_counts=True)
        counts[0] -= 1
        matrices = np.tile(fixed, (len(picks), 1, 1))
        models: list[dict[str, ErrorModel]] = [{} for _ in picks]
        for (name, members), indices in zip(drawn.items(), picks.T, strict=True):
            matrices += members.matrices[indices]
            for model, index in zip(models, indices, strict=True):
                model[name] = members.models[index]
        return cls(models, counts / counts.sum(), *posteriors(matrices))

    def beside(self, matrix: np.ndarray, inflation: float, odds: float) -> "Mixture":
        """With one more component, whose covariance is `inflation` times that of its Gram matrix."""
        mean, covariance = posteriors(matrix[None])
        return replace(
            self,
            weights=np.append(self.weights, odds) / (1 + odds),
            means=np.vstack([self.means, mean]),
            covariances=np.concatenate([self.covariances, inflation * covariance]),
        )

    def projected(self, targets: np.ndarray, may_rescale: bool) -> tuple[dict[str, ErrorModel], float]:
        """The models, and a factor of their sds, whose intervals of the targets are closest to the mixture's.

        Closeness is the Kullback-Leibler divergence of normal distributions with those intervals, as in the
        projection of Goutis and Robert (1998).
        """
        targets = targets[targets.any(axis=1)]
        if not len(targets):
            return self.models[0], 1.0
        means = self.means @ targets.T
        variances = np.sum(targets @ self.covariances * targets, axis=2)
        low, high = interval(means.T, np.sqrt(variances.T), self.weights)
        wanted = ((high - low) / (2 * Z95)) ** 2

        ratios = np.mean((wanted + (means - (low + high) / 2) ** 2) / variances, axis=1)
        variance_factors = ratios if may_rescale else np.ones(len(ratios))
        log_ratios = np.log(wanted / variances).mean(axis=1) - np.log(variance_factors)
        divergences = (ratios / variance_factors - 1 - log_ratios) / 2
        # Of models with the same shape, the one that needs the least rescaling is the more plausible.
        divergences += FAMILY.rescaling * np.log(variance_factors) ** 2
        divergences[0] -= FAMILY.indifference
        best = int(np.argmin(divergences[: len(self.models)]))
        return self.models[best], math.sqrt(variance_factors[best])
