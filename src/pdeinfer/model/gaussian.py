"""What is believed of the unknowns before a linear update."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pdeinfer.model.transform import Transform
from pdeinfer.response import Kind


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian over their coordinates, with the covariance factor.T @ factor."""

    transform: Transform
    mean: np.ndarray
    factor: np.ndarray
    is_learning: bool = False  # whether the waves of functions have a spread of 1, for a prior to scale

    @classmethod
    def broad(cls, transform: Transform, z: np.ndarray, sd: float) -> "Gaussian":
        """The stated priors, and a spread of `sd` around z that keeps a linear step within reason."""
        spreads = np.diag(np.where(transform.is_basis_coefficient, 1, 1 / sd))
        rows = np.vstack(
            [transform.priors(z), np.column_stack([spreads, z * transform.is_basis_coefficient])]
        )
        factor = np.linalg.inv(np.linalg.qr(rows[:, :-1], mode="r")).T
        return cls(transform, z - factor.T @ factor @ (rows[:, -1] @ rows[:, :-1]), factor, True)

    @property
    def parts(self) -> list[tuple[Kind, int, np.ndarray, float]]:
        """Its amplitudes, for `listed_forcings`."""
        unknowns, parts = self.transform.unknowns.values(), list[tuple[Kind, int, np.ndarray, float]]()
        for function, own in itertools.groupby(unknowns, lambda one: one.function * self.is_learning):
            frequencies = np.array([one.frequencies if function else (0.0,) for one in own])
            parts.append(("function" if function else "unknowns", 0, frequencies, 0.0))
        return parts

    def of(self, names: Collection[str]) -> "Gaussian":
        """The marginal of some of the unknowns."""
        if list(names) == self.transform.names:
            return self
        own = [self.transform.names.index(name) for name in names]
        return Gaussian(self.transform.only(names), self.mean[own], np.linalg.qr(self.factor[:, own]).R)

    @classmethod
    def of_draws(cls, transform: Transform, z: np.ndarray) -> "Gaussian":
        # The factor is square, however few the draws.
        rows = np.vstack([(z - z.mean(axis=0)) / math.sqrt(len(z)), 1e-12 * np.eye(z.shape[1])])
        return cls(transform, z.mean(axis=0), np.linalg.qr(rows).R)

    @classmethod
    def none(cls) -> "Gaussian":
        return cls(Transform({}), np.empty(0), np.empty((0, 0)))
