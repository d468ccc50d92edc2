"""What is believed of the unknowns before a linear update."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pdeinfer.problem.transform import Transform


@dataclass(frozen=True)
class Belief:
    """A Gaussian over their coordinates, with the covariance factor.T @ factor."""

    transform: Transform
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def broad(cls, transform: Transform, z: np.ndarray, sd: float) -> "Belief":
        """The stated priors, and a spread of `sd` around z that keeps a linear step within reason."""
        rows = np.vstack([transform.priors(z), np.eye(len(z), len(z) + 1) / sd])
        factor = np.linalg.inv(np.linalg.qr(rows[:, :-1], mode="r")).T
        return cls(transform, z - factor.T @ factor @ (rows[:, -1] @ rows[:, :-1]), factor)

    def of(self, names: Collection[str]) -> "Belief":
        """The marginal of some of the unknowns."""
        if list(names) == self.transform.names:
            return self
        own = [self.transform.names.index(name) for name in names]
        return Belief(self.transform.only(names), self.mean[own], np.linalg.qr(self.factor[:, own]).R)

    @classmethod
    def none(cls) -> "Belief":
        return cls(Transform({}), np.empty(0), np.empty((0, 0)))
