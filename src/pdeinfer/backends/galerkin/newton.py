"""Newton's method for one step or a steady state, and the exact slopes of its solution by the unknowns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.galerkin.discretisation.jacobian import Assembler, Inverse
from pdeinfer.backends.galerkin.discretisation.radau import Step
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import System
from pdeinfer.backends.galerkin.formulation.coupling import speed
from pdeinfer.backends.galerkin.ramp_control import Ramps
from pdeinfer.backends.galerkin.sizes import Sizes
from pdeinfer.model import Problem
from pdeinfer.numerics.krylov import gmres

_MOST_ITERATIONS = 7
_MOST_DAMPED = 60
_SHORTEST = 1e-4  # share of a damped step
_IMBALANCE = 0.05
_KRYLOV = 80
_STALE = 6  # GMRES iterations after which a preconditioner is built again


@dataclass
class Work:
    """Counted from sizes and not from a clock, so that the answer does not depend on the machine.

    One unit is about a second.
    """

    spent: float = 0.0
    limit: float = math.inf

    @property
    def is_exhausted(self) -> bool:
        return self.spent > self.limit


class Newton:
    def __init__(
        self, problem: Problem, assembler: Assembler, space: Space, tolerance: float, work: Work
    ) -> None:
        self.problem, self.space, self.tolerance, self.work = problem, space, tolerance, work
        self.sizes = Sizes(problem, space)
        self.watched = np.isin(range(len(problem.fields)), space.plan.multipliers, invert=True)
        self._assembler, self._length, self._is_stale = assembler, math.nan, True
        self._is_linear = all(block.formula.is_linear for block in space.blocks)
        self._slots = sum(len(block.formula.slots) for block in space.blocks)
        # All that the formulas take beside coordinates and fields.
        self.values: dict[str, Any] = {**problem.values, **space.diracs}
        self.values |= {speed(name): 0.0 for name in space.plan.joining.delay.unknowns}
        self.ramps = Ramps(problem, space, self.values)
        self._inverse: Inverse

    def converge(self, step: Step, increments: np.ndarray, is_damped: bool = False) -> np.ndarray | None:
        """The rises that solve the step, or None. Damping serves where no shorter step can be tried."""
        if self.ramps:
            # The steep slope of a ramp says nothing of how strongly the fields are coupled.
            self.sizes.couple(System(self.ramps.flattened, self.space, step, increments))
            sizes = self.sizes.including(step.histories[0][0] + increments)
            self.ramps.set_widths(step, increments, self.tolerance * sizes)
        system, last, share = self._system(step, increments), math.inf, 1.0
        for count in range(_MOST_DAMPED if is_damped else _MOST_ITERATIONS):
            if (is_damped or not count) and not self.ramps:
                self.sizes.couple(system)
            self._refresh(system)
            start = step.histories[0][0] + increments
            first = self._inverse(-system.residual()[None])[0]
            sizes = self.sizes.including(np.vstack([start, start + first]))
            update = self._improved(system, first, sizes, 0.3 * self.tolerance if self._is_linear else 0.02)
            size = self._norm(update, sizes)
            if self._is_linear and self._assembler.is_exact and size < math.inf:
                return increments + update
            if size < self.tolerance and self.ramps.have_converged(step, increments, update):
                return increments + update
            if not size < (math.inf if is_damped else 2 * last) or self.work.is_exhausted:
                return None
            # Deuflhard's test: the next update, with the same matrix, must be shorter.
            share, before = min(4 * share, 1.0), self._norm(first, sizes)
            while True:
                system = self._system(step, increments + share * update)
                if not is_damped or self._norm(self._inverse(system.residual()[None]), sizes) < before * (
                    1 - share / 4
                ):
                    break
                if (share := share / 3) < _SHORTEST:
                    return None
            increments, last = increments + share * update, size
        return None

    def is_consistent(self, step: Step, increments: np.ndarray) -> bool:
        return not self.space.plan.floating or self._system(step, increments).imbalance() < _IMBALANCE

    def sensitivities(self, step: Step, increments: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Of the rises by each unknown: [unknowns, stages, coefficients]."""
        if not names:
            return np.empty((0, *increments.shape))
        system = self._system(step, increments)
        firsts = self._inverse(-system.by_unknowns(names))
        accuracy = float(np.clip(30 * self.tolerance, 1e-4, 1e-2))
        return np.array([self._improved(system, first, self.sizes.so_far, accuracy) for first in firsts])

    def _system(self, step: Step, increments: np.ndarray) -> System:
        self._count(step)
        return System(self.values, self.space, step, increments)

    def _count(self, step: Step) -> None:
        deadline.check()
        self.work.spent += 4e-4 + self._slots * (2e-5 + 3.5e-9 * self.space.nodes * len(step.times))

    def _refresh(self, system: System) -> None:
        is_near = 0.7 < system.step.length / self._length < 1.4
        if self._assembler.is_exact or self._is_stale or not is_near:
            self._inverse = self._assembler.factor(system)
            self._length, self._is_stale = system.step.length, False
            self.work.spent += self._inverse.cost

    def _improved(self, system: System, first: np.ndarray, sizes: np.ndarray, accuracy: float) -> np.ndarray:
        """The solution of the linearised equations, given what the preconditioner makes of their load."""
        if self._assembler.is_exact or not np.isfinite(first.sum()) or not first.any():
            return first
        # A multiplier follows from the other fields, so it need not steer the iteration.
        weights = (np.sqrt(self.space.shares) / sizes * np.where(self.watched, 1, 1e-3))[self.space.owners]

        def product(vector: np.ndarray) -> np.ndarray:
            self._count(system.step)
            return self._inverse(system.times(vector / weights)[None])[0] * weights

        solved, products = gmres(product, first * weights, accuracy, _KRYLOV)
        is_cheap = self._inverse.cost < 1e-8 * products * self.space.nodes * self._slots
        self._is_stale |= products > _STALE * (1 if is_cheap else 3)
        return solved / weights

    def _norm(self, vectors: np.ndarray, sizes: np.ndarray) -> float:
        return float(np.max(self.space.norms(vectors)[self.watched] / sizes[self.watched]))
