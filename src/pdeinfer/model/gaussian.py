"""A Gaussian prior or posterior of the unknowns, for a linear update."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.model.transform import Transform
from pdeinfer.model.unknowns import Unknown
from pdeinfer.numerics.sampling.normal import Normal
from pdeinfer.response import Kind

# The sd of a transformed constant that stands in for an infinite one, in linear steps and in predictions.
BROAD_PRIOR_SD = 2.0
_JITTER = 1e-12  # a standard deviation that keeps a factor square, however few the draws


@dataclass(frozen=True)
class Gaussian(Normal):
    """A normal distribution of the transformed parameters, with the transform that gives them meaning."""

    transform: Transform
    mean: np.ndarray
    factor: np.ndarray
    # Whether the coefficients of unknown functions are standard normal, for hyperparameters to scale.
    is_learning: bool = False

    @classmethod
    def broad(cls, transform: Transform, z: np.ndarray, sd: float) -> "Gaussian":
        """The product of the stated priors, linearised at z, and a weak one that limits a linear step.

        The weak prior is N(z, sd²) for a constant, and N(0, 1) for a coefficient of an unknown function.
        """
        is_coefficient = transform.is_basis_coefficient
        weak_jacobian = np.diag(np.where(is_coefficient, 1, 1 / sd))
        weak_residual = np.where(is_coefficient, z, 0)
        rows = np.vstack([transform.priors(z), np.column_stack([weak_jacobian, weak_residual])])
        jacobian, residual = rows[:, :-1], rows[:, -1]

        # With J = QR the covariance is R⁻¹R⁻ᵀ, and the mean is one Gauss-Newton step from z.
        factor = np.linalg.inv(np.linalg.qr(jacobian, mode="r")).T
        mean = z - factor.T @ factor @ (residual @ jacobian)
        return cls(transform, mean, factor, is_learning=True)

    @property
    def parts(self) -> list[tuple[Kind, int, np.ndarray, float]]:
        """For `listed_forcings`: a part for each function being learned, and each run of other unknowns."""

        def learned_function(unknown: Unknown) -> str:
            return unknown.function if self.is_learning else ""

        parts: list[tuple[Kind, int, np.ndarray, float]] = []
        for function, group in itertools.groupby(self.transform.unknowns.values(), learned_function):
            unknowns = list(group)
            if function:
                parts.append(("function", 0, np.array([unknown.frequencies for unknown in unknowns]), 0.0))
            else:
                parts.append(("unknowns", 0, np.zeros((len(unknowns), 1)), 0.0))
        return parts

    def columns(self, names: Collection[str]) -> "Gaussian":
        """The marginal distribution of some of the unknowns. Its factor keeps all the rows."""
        indices = [self.transform.names.index(name) for name in names]
        return Gaussian(self.transform.only(names), self.mean[indices], self.factor[:, indices])

    def of(self, names: Collection[str]) -> "Gaussian":
        """The marginal distribution of some of the unknowns, with a square factor."""
        if list(names) == self.transform.names and len(self.factor) == len(self.mean):
            return self
        marginal = self.columns(names)
        return replace(marginal, factor=np.linalg.qr(marginal.factor).R)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """At least `count` draws as rows, whose sample mean and covariance are exactly this Gaussian's."""
        rank = len(self.factor)
        normal = rng.standard_normal((count + rank, rank))
        whitened = np.linalg.qr(normal - normal.mean(axis=0)).Q * math.sqrt(len(normal))
        return self.colour(whitened)

    @classmethod
    def of_draws(cls, transform: Transform, z: np.ndarray) -> "Gaussian":
        """The Gaussian with the mean and covariance of the draws, which are the rows of z."""
        count, size = z.shape
        mean = z.mean(axis=0)
        rows = np.vstack([(z - mean) / math.sqrt(count), _JITTER * np.eye(size)])
        return cls(transform, mean, np.linalg.qr(rows).R)

    @classmethod
    def none(cls) -> "Gaussian":
        """The distribution of no unknowns."""
        return cls(Transform({}), np.empty(0), np.empty((0, 0)))
