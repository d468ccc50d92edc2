"""Collocation in time at Radau's points: order 2s - 1 for s stages, and stable however stiff the problem.

It needs no equation solved for its rate, and takes constraints as they are (Hairer and Wanner, Solving
Ordinary Differential Equations II, chapters IV.5 and VII.4).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre


class Tableau:
    """A step runs from 0 to 1. Its nodes are 0, and then the stages."""

    def __init__(self, stages: int) -> None:
        roots = np.sort(legendre.legroots([0] * (stages - 1) + [-1, 1]).real)
        self.stages = np.append(roots[:-1] + 1, 2) / 2
        self.to_legendre = np.linalg.inv(legendre.legvander(np.append(-1, 2 * self.stages - 1), stages))
        self.rates = self.values(self.stages, 1)[:, 1:]  # from the rises since the start
        self.backward = legendre.legvander(-1, stages - 1)[0] @ np.linalg.inv(
            legendre.legvander(2 * self.stages - 1, stages - 1)
        )  # the start, as the stages alone suggest it
        # The stages uncouple in the eigenvectors. Those come in conjugate pairs, of which one serves.
        eigenvalues, vectors = np.linalg.eig(self.rates)
        kept = eigenvalues.imag >= 0
        self.eigenvalues, self.uncouple = eigenvalues[kept], np.linalg.inv(vectors)[kept]
        self.couple = vectors[:, kept] * np.where(self.eigenvalues.imag > 0, 2, 1)

    def values(self, shares: np.ndarray, order: int = 0) -> np.ndarray:
        """Maps values at the nodes to a derivative at some shares of the step."""
        series = legendre.legder(self.to_legendre, order, 2)
        return legendre.legvander(2 * shares - 1, len(series) - 1) @ series


tableau = cache(Tableau)


@dataclass(frozen=True)
class Step:
    """Each derivative in time at the stages, as a linear function of the coefficients' rises.

    Arrays of coefficients lead with columns: the solution, and then its slope by each unknown.
    """

    times: np.ndarray
    length: float
    scheme: Tableau
    powers: list[np.ndarray]  # for each order, [stages, stages]
    histories: list[np.ndarray]  # for each order, [columns, stages, coefficients] at no rise

    @classmethod
    def after(cls, time: float, length: float, memory: np.ndarray, stages: int) -> "Step":
        """`memory` is [orders, columns, coefficients] at `time`, up to the order that the equations have."""
        scheme = tableau(stages)
        rates = scheme.rates / length
        powers, histories = [np.eye(stages)], [np.repeat(memory[0][:, None], stages, axis=1)]
        for known in memory[:-1]:
            powers.append(rates @ powers[-1])
            histories.append(rates @ (histories[-1] - known[:, None]))
        # The last stage stops just short, lest a switch at the step's end count as passed.
        times = time + length * scheme.stages
        times[-1] -= 1e-11 * length + 8 * np.spacing(abs(times[-1]))
        return cls(times, length, scheme, powers, histories)

    def derivatives(self, increments: np.ndarray, columns: slice | int | None) -> list[np.ndarray]:
        """For each order. Without `columns`, only the part that the rises cause."""
        caused = [increments, *(power @ increments for power in self.powers[1:])]
        if columns is None:
            return caused
        return [own + history[columns] for own, history in zip(caused, self.histories, strict=True)]
