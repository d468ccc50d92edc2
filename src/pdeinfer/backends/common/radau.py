"""Radau IIA collocation in time: order 2s - 1 for s stages, and stable however stiff the problem.

It needs no equation solved for its rate, and takes constraints as they are (Hairer and Wanner, Solving
Ordinary Differential Equations II, chapters IV.5 and VII.4).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from pdeinfer.backends.common.lagrange import Lagrange

_END_MARGIN = 1e-11  # as a fraction of the step


class Tableau:
    """The matrices of the method on a step from 0 to 1. Its nodes are 0, and then the stages."""

    def __init__(self, stages: int) -> None:
        # On [-1, 1], the stages are the roots of P_s - P_(s-1). The last is exactly 1.
        roots = np.sort(legendre.legroots([0] * (stages - 1) + [-1, 1]).real)
        self.stages = np.append(roots[:-1] + 1, 2) / 2
        centred = 2 * self.stages - 1
        self.lagrange = Lagrange(np.append(0, self.stages))
        self.to_legendre = self.lagrange.to_legendre
        self.values = self.lagrange.values
        # Maps stage increments to rates at the stages. It is the inverse of Butcher's matrix.
        self.rates = self.values(self.stages, 1)[:, 1:]
        # Extrapolates values at the stages back to the start.
        stages_to_legendre = np.linalg.inv(legendre.legvander(centred, stages - 1))
        self.to_start = legendre.legvander(-1, stages - 1)[0] @ stages_to_legendre

        # The stages uncouple in the eigenvectors. Those come in conjugate pairs, and one of each is enough.
        eigenvalues, vectors = np.linalg.eig(self.rates)
        kept = eigenvalues.imag >= 0
        self.eigenvalues = eigenvalues[kept]
        self.uncouple = np.linalg.inv(vectors)[kept]
        self.couple = vectors[:, kept] * np.where(self.eigenvalues.imag > 0, 2, 1)


tableau = cache(Tableau)


@dataclass(frozen=True)
class Step:
    """One step, whose k-th time derivative at the stages is powers[k] @ increments + histories[k].

    A stage increment is the change of the coefficients since the start. Arrays of coefficients lead with
    columns: the solution, and then its sensitivity to each unknown.
    """

    times: np.ndarray
    length: float
    scheme: Tableau
    powers: list[np.ndarray]  # for each order, [stages, stages]
    histories: list[np.ndarray]  # for each order, [columns, stages, coefficients]

    @classmethod
    def after(cls, time: float, length: float, state: np.ndarray, stages: int) -> "Step":
        """Start at `time` from `state`: [orders, columns, coefficients], up to the equations' order."""
        scheme = tableau(stages)
        rates = scheme.rates / length
        powers = [np.eye(stages)]
        histories = [np.repeat(state[0][:, None], stages, axis=1)]
        for at_start in state[:-1]:
            powers.append(rates @ powers[-1])
            histories.append(rates @ (histories[-1] - at_start[:, None]))
        # The last stage stops just short, so that a switch at the step's end does not count as passed.
        times = time + length * scheme.stages
        times[-1] -= _END_MARGIN * length + 8 * np.spacing(abs(times[-1]))
        return cls(times, length, scheme, powers, histories)

    def derivatives(self, increments: np.ndarray, columns: slice | int) -> list[np.ndarray]:
        """Return the time derivative of each order at the stages, for the increments of these columns."""
        changes = self.derivative_changes(increments)
        return [change + history[columns] for change, history in zip(changes, self.histories, strict=True)]

    def derivative_changes(self, increments: np.ndarray) -> list[np.ndarray]:
        """Return the part of each time derivative that is proportional to the increments."""
        return [increments, *(power @ increments for power in self.powers[1:])]
