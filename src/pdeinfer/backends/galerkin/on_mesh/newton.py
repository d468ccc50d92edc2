"""Newton's method for one step or a steady state, and the sensitivities of its solution to the unknowns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.discretisation.jacobian import Assembler, Inverse
from pdeinfer.backends.galerkin.discretisation.system import System
from pdeinfer.backends.galerkin.formulation.coupling import shift_derivative_name
from pdeinfer.backends.galerkin.on_mesh.forcing import RightSide
from pdeinfer.backends.galerkin.on_mesh.poles import Poles
from pdeinfer.backends.galerkin.on_mesh.ramp_control import Ramps
from pdeinfer.backends.galerkin.on_mesh.sizes import Sizes
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.budget import Budget
from pdeinfer.model import Problem
from pdeinfer.numerics.krylov import gmres
from pdeinfer.numerics.points import blocks

_MAX_GMRES_ITERATIONS = 80
_NODES_PER_BATCH = 60_000  # over all the sensitivities that are solved for together


class Newton:
    """Solves a step's equations F(z) = 0 for its stage increments z.

    Each linear system is solved directly if the assembler's Jacobian is exact. Otherwise GMRES solves it,
    with that Jacobian as the preconditioner.
    """

    def __init__(
        self, problem: Problem, assembler: Assembler, tolerance: float, budget: Budget, right_side: RightSide
    ) -> None:
        """The budget counts the evaluations of the equations, and GMRES's iterations for the fields."""
        space = assembler.space
        self.problem = problem
        self.space = space
        self.tolerance = tolerance
        self.budget = budget
        self.right_side = right_side
        self.sizes = Sizes(problem, space)
        # The tolerance applies to every field but the Lagrange multipliers.
        self.is_controlled = np.isin(range(len(problem.fields)), space.plan.multipliers, invert=True)
        # The formulas' inputs, other than coordinates and fields.
        self.values: dict[str, Any] = {**problem.values, **space.diracs}
        for name in space.plan.coupling.time_shift.unknowns:
            self.values[shift_derivative_name(name)] = 0.0
        self.ramps = Ramps(problem, space, self.values)
        self.poles = Poles(problem, space, self.values)

        self._assembler = assembler
        self._is_linear = all(block.formula.is_linear for block in space.blocks)
        self._inverse: Inverse
        self._factored_length = math.nan  # of the step that `_inverse` was built for
        self._is_stale = True
        # The right-hand side in the step that is being solved, and its derivatives by the unknowns.
        self._forcing: np.ndarray | float = 0.0
        self._forcing_by_unknowns: np.ndarray | float = 0.0

    def converge(self, step: Step, increments: np.ndarray, is_damped: bool = False) -> np.ndarray | None:
        """Iterate from a guess at the stage increments, and return the converged ones or None.

        Damping is for when no shorter step can be tried.
        """
        if self.ramps:
            self._set_ramp_widths(step, increments)
        if self.right_side:
            self._forcing_by_unknowns = self.right_side.by_unknowns(self.space, step.times)
            self._forcing = np.tensordot(self.right_side.values, self._forcing_by_unknowns, 1)
        system = self._system(step, increments)
        previous_norm = math.inf
        damping = 1.0
        for iteration in range(STEPS.max_damped_iterations if is_damped else STEPS.max_iterations):
            if not self.ramps and (is_damped or iteration == 0):
                self.sizes.couple(system)
            self._update_factors(system)
            stage_values = step.histories[0][0] + increments
            preconditioned = self._inverse((self._forcing - system.residual())[None])[0]
            sizes = self.sizes.including(np.vstack([stage_values, stage_values + preconditioned]))
            (update,), products = self._solve_linear(system, preconditioned[None], sizes)
            self.budget.spend(products)
            norm = self._norm(update, sizes)

            if not math.isfinite(norm):
                return None
            if self._is_linear and self._assembler.is_exact:
                return increments + update
            if norm < self.tolerance and self._resolves_ramps_and_poles(step, increments, update):
                return increments + update
            is_diverging = not is_damped and norm >= 2 * previous_norm
            if is_diverging or self.budget.is_exhausted:
                return None

            if is_damped:
                norm_to_beat = self._norm(preconditioned, sizes)
                damped = self._backtrack(step, increments, update, min(4 * damping, 1.0), sizes, norm_to_beat)
                if damped is None:
                    return None
                damping, system = damped
            else:
                system = self._system(step, increments + update)
            increments = increments + damping * update
            previous_norm = norm
        return None

    def is_consistent(self, step: Step, increments: np.ndarray) -> bool:
        """Check the compatibility condition of each field that is defined only up to a constant."""
        if not self.space.plan.up_to_a_constant:
            return True
        return self._system(step, increments).imbalance() < STEPS.max_imbalance

    def sensitivities(self, step: Step, increments: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Solve (∂F/∂z) dz/dθ = -∂F/∂θ for each unknown θ. The result is [unknowns, stages, coefficients]."""
        if not names:
            return np.empty((0, *increments.shape))
        system = self._system(step, increments)
        preconditioned = self._inverse(self._forcing_by_unknowns - system.by_unknowns(names))
        accuracy = STEPS.sensitivity_accuracy * self.tolerance
        accuracy = min(max(accuracy, STEPS.min_sensitivity_error), STEPS.max_sensitivity_error)
        sizes = self.sizes.so_far
        batches = blocks(len(names), max(_NODES_PER_BATCH // self.space.nodes, 1))
        solved = [self._solve_linear(system, preconditioned[batch], sizes, accuracy)[0] for batch in batches]
        return np.concatenate(solved)

    def _resolves_ramps_and_poles(self, step: Step, increments: np.ndarray, update: np.ndarray) -> bool:
        return all(feature.have_converged(step, increments, update) for feature in (self.ramps, self.poles))

    def _set_ramp_widths(self, step: Step, increments: np.ndarray) -> None:
        # The steep slope of a ramp says nothing about how strongly the fields are coupled.
        self.sizes.couple(System(self.ramps.flattened, self.space, step, increments))
        sizes = self.sizes.including(step.histories[0][0] + increments)
        self.ramps.set_widths(step, increments, self.tolerance * sizes)

    def _backtrack(
        self,
        step: Step,
        increments: np.ndarray,
        update: np.ndarray,
        damping: float,
        sizes: np.ndarray,
        norm_to_beat: float,
    ) -> tuple[float, System] | None:
        """Reduce the damping factor λ until it passes, and return it with the equations at that point.

        This is Deuflhard's monotonicity test, ‖J⁻¹F(z + λΔz)‖ < (1 - λ/4) ‖J⁻¹F(z)‖, with one J in both.
        """
        while damping >= STEPS.min_damping:
            system = self._system(step, increments + damping * update)
            next_norm = self._norm(self._inverse((self._forcing - system.residual())[None]), sizes)
            if next_norm < norm_to_beat * (1 - damping / 4):
                return damping, system
            damping /= 3
        return None

    def _system(self, step: Step, increments: np.ndarray) -> System:
        deadline.check()
        self.budget.spend()
        return System(self.values, self.space, step, increments)

    def _update_factors(self, system: System) -> None:
        """Factor the Jacobian: always if it is exact, and otherwise only if the last one is out of date."""
        length_ratio = system.step.length / self._factored_length
        is_similar_step = 1 / STEPS.reuse_factor < length_ratio < STEPS.reuse_factor
        if self._assembler.is_exact or self._is_stale or not is_similar_step:
            self._inverse = self._assembler.factor(system)
            self._factored_length = system.step.length
            self._is_stale = False

    def _solve_linear(
        self,
        system: System,
        preconditioned: np.ndarray,
        sizes: np.ndarray,
        accuracy: float = STEPS.gmres_accuracy,
    ) -> tuple[np.ndarray, int]:
        """Solve J X = B, given M⁻¹B as [columns, stages, rows]. Also return the number of iterations.

        Unless M is exact, this is left-preconditioned global GMRES (Jbilou, Messaoudi and Sadok 1999), which
        takes all the columns, each scaled to unit length, as one vector.
        """
        if self._assembler.is_exact or not np.isfinite(preconditioned.sum()) or not preconditioned.any():
            return preconditioned, 0
        importance = np.where(self.is_controlled, 1, STEPS.multiplier_weight)
        field_weights = np.sqrt(self.space.norm_weights) / sizes * importance
        weights = field_weights[self.space.field_of]
        lengths = np.linalg.norm(preconditioned * weights, axis=(1, 2), keepdims=True)
        weights = weights / np.where(lengths > 0, lengths, 1)

        def product(columns: np.ndarray) -> np.ndarray:
            deadline.check()
            return self._inverse(system.jacobian_times(columns / weights)) * weights

        weighted, iterations = gmres(product, preconditioned * weights, accuracy, _MAX_GMRES_ITERATIONS)
        if iterations > STEPS.stale_iterations:
            self._is_stale = True
        return weighted / weights, iterations

    def _norm(self, vectors: np.ndarray, sizes: np.ndarray) -> float:
        """Return the largest root mean square of a controlled field, relative to its size."""
        norms = self.space.norms(vectors)
        return float(np.max(norms[self.is_controlled] / sizes[self.is_controlled]))
