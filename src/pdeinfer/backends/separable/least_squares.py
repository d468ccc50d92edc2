"""One Gauss-Newton problem: minimise |r + J s|² + Σ (w + s)² / λ over the step s of the weights w."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.separable.device import Product, in_single_precision, normal_product
from pdeinfer.backends.separable.jacobian import Diagonal, Jacobian, Whitening
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.sites import Key, Linear, Site
from pdeinfer.numerics.krylov import conjugate_gradients
from pdeinfer.observe.model import ObservationModel

# The squared errors that a solve may leave, as shares of the squares that it is about.
_STEP_ERROR = 1e-3
_SENSITIVITY_ERROR = 1e-2
_DRAW_ERROR = 3e-2


@dataclass(frozen=True)
class Correlated:
    """The `Whitening` of an observation model, for rows in units of `unit`."""

    model: ObservationModel
    unit: float

    def product(self, rows: np.ndarray) -> np.ndarray:
        return self.model.whiten(self.unit * rows[:, None].astype(float))[:, 0].astype(rows.dtype)

    def transposed(self, rows: np.ndarray) -> np.ndarray:
        return (self.unit * self.model.whiten_transposed(rows[:, None].astype(float))[:, 0]).astype(
            rows.dtype
        )


class Rows(NamedTuple):
    """One formula's rows with their errors."""

    linear: Linear
    residuals: np.ndarray  # whitened
    precisions: np.ndarray | float  # of each row or, if they are correlated, the typical one
    model: ObservationModel | None = None  # if they are

    @property
    def unit(self) -> float:
        """A typical error. In this unit, single precision has the range for any problem."""
        return float(np.mean(self.precisions)) ** -0.5

    @property
    def whitening(self) -> Whitening:
        if self.model:
            return Correlated(self.model, self.unit)
        return Diagonal(np.sqrt(self.precisions) * self.unit)

    def whiten(self, changes: np.ndarray) -> np.ndarray:
        return self.whitening.product(changes / self.unit).ravel()


class Sensitivity(NamedTuple):
    """What a unit change of one unknown does, if the weights follow it as well as they can."""

    weights: np.ndarray
    rows: np.ndarray  # the change that remains in the whitened rows


class Perturbation(NamedTuple):
    """Standard normal errors of the prior mean and of the whitened rows."""

    weights: np.ndarray
    rows: np.ndarray


class Probe(NamedTuple):
    """Simulated errors, and the deviations of the weights that they cause."""

    perturbation: Perturbation
    draw: np.ndarray  # from the posterior
    prior_draw: np.ndarray | None  # given the equations alone, if those have discrepancies


@dataclass(frozen=True)
class LeastSquares:
    """The rows of all the formulas are one vector, in the order of the sites."""

    sites: Sequence[Site]
    rows: Mapping[Key, Rows]
    weights: np.ndarray
    variances: np.ndarray  # λ
    freedom: float  # about how many directions of the weights are left to the data

    @cached_property
    def slices(self) -> dict[Key, slice]:
        ends = np.cumsum([0] + [rows.residuals.size for rows in self.rows.values()])
        return {key: slice(start, end) for key, start, end in zip(self.rows, ends, ends[1:], strict=False)}

    @cached_property
    def residuals(self) -> np.ndarray:
        return np.concatenate([rows.residuals.ravel() for rows in self.rows.values()])

    def column(self, name: str) -> np.ndarray:
        """The derivative of the whitened rows by an unknown."""
        return np.concatenate(
            [
                rows.whiten(rows.linear.by_unknown.get(name, np.zeros(rows.residuals.shape)))
                for rows in self.rows.values()
            ]
        )

    def product(self, weights: np.ndarray) -> np.ndarray:
        rows = self._jacobian.product(weights.astype(np.float32))
        return np.concatenate([row.ravel() for row in rows], dtype=float)

    def step(self) -> np.ndarray:
        def negligible(gain: float) -> float:
            return _STEP_ERROR * (gain + self.freedom)

        return self._minimum(self.residuals, self.weights, self.variances, None, negligible)

    def sensitivity(self, column: np.ndarray, start: np.ndarray | None) -> Sensitivity:
        """To the unknown that has this column, under the broad prior."""
        if not column.any():
            return Sensitivity(np.zeros_like(self.weights), column)
        variances = SEPARABLE.broadening * self.variances
        start = np.zeros_like(self.weights) if start is None else start
        squares = np.sum((column + self.product(start)) ** 2) + np.sum(start**2 / variances)

        def negligible(gain: float) -> float:
            return _SENSITIVITY_ERROR * abs(squares - gain)

        weights = self._minimum(column, 0.0, variances, start, negligible)
        return Sensitivity(weights, column + self.product(weights))

    def perturbation(self, rng: np.random.Generator) -> Perturbation:
        return Perturbation(rng.standard_normal(self.weights.shape), rng.standard_normal(len(self.residuals)))

    def draw(self, perturbation: Perturbation, start: np.ndarray | None) -> np.ndarray:
        """A draw of the weights' deviation from their posterior mean (Papandreou and Yuille 2010)."""
        prior_draw = perturbation.weights * np.sqrt(self.variances)
        return self._minimum(
            -perturbation.rows, -prior_draw, self.variances, start, lambda _: _DRAW_ERROR * self.freedom
        )

    def draw_without(
        self, names: Collection[str], perturbation: Perturbation, start: np.ndarray | None
    ) -> np.ndarray:
        """The same draw without the rows of these measured quantities, which are the last ones."""
        rows = {key: rows for key, rows in self.rows.items() if key not in names}
        system = replace(
            self, sites=[site for site in self.sites if site.formulas.keys() <= rows.keys()], rows=rows
        )
        return system.draw(perturbation._replace(rows=perturbation.rows[: len(system.residuals)]), start)

    def _minimum(
        self,
        residuals: np.ndarray,
        offsets: np.ndarray | float,
        variances: np.ndarray,
        start: np.ndarray | None,
        negligible: Callable[[float], float],
    ) -> np.ndarray:
        """The x that minimises |residuals + J x|² + Σ (offsets + x)² / variances."""
        if start is not None:
            residuals = residuals + self.product(start)
            offsets = offsets + start
        rows = [residuals[self.slices[key]].reshape(rows.residuals.shape) for key, rows in self.rows.items()]
        gradient = self._jacobian.transposed([row.astype(np.float32) for row in rows]) + offsets / variances
        precisions = (1 / variances).astype(np.float32)

        def product(x: np.ndarray) -> np.ndarray:
            deadline.check()
            image = self._normal_product(x)
            image += precisions * x
            return image

        diagonal = self._column_norms + precisions
        right_side = -gradient.astype(np.float32)
        x, _ = conjugate_gradients(product, right_side, diagonal, negligible, SEPARABLE.max_iterations)
        return x.astype(float) if start is None else start + x

    @cached_property
    def _jacobian(self) -> Jacobian:
        blocks = []
        for site in self.sites:
            all_rows = [self.rows[key] for key in site.formulas]
            terms = [
                {slot: part / rows.unit for slot, part in rows.linear.terms.items()} for rows in all_rows
            ]
            blocks.append(site.block(terms))
        whitenings = tuple(rows.whitening for rows in self.rows.values())
        counts = tuple(len(site.formulas) for site in self.sites)
        return in_single_precision(Jacobian(tuple(blocks), whitenings, counts, self.weights.shape))

    @cached_property
    def _normal_product(self) -> Product:
        return normal_product(self._jacobian)

    @cached_property
    def _column_norms(self) -> np.ndarray:
        norms = np.zeros(self.weights.shape, np.float32)
        for site in self.sites:
            for key in site.formulas:
                rows = self.rows[key]
                for field, part in site.column_norms(rows.linear.terms, rows.precisions).items():
                    norms[field] += part
        return norms
