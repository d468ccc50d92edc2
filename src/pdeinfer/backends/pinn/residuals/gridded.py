"""One site's residuals on a tensor grid, for fields that are sums of modes.

The Jacobian is never formed. Its products go axis by axis, by sum factorisation.
"""

import math

import numpy as np

from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.model import Face, Formula, Slot
from pdeinfer.model.symbolic.symbols import MAX_ORDER
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import axis_modes
from pdeinfer.scales.sampling import line
from pdeinfer.scales.sizes import residual_scale

_GRID_POINTS = 1.7e5
_TIME_RESOLUTION = 0.5  # relative to space, since fields are usually smoothest in time


def grid_sizes(frame: Frame) -> tuple[list[int], list[int]]:
    """Return the numbers of points and of modes along each axis."""
    resolutions = [_TIME_RESOLUTION if index == frame.time else 1 for index in range(len(frame.axes))]
    points_in_space = (_GRID_POINTS / math.prod(resolutions)) ** (1 / len(resolutions))
    point_counts = [int(resolution * points_in_space) for resolution in resolutions]
    mode_counts = [
        count - 3 if axis.periodic else count * 3 // 4
        for axis, count in zip(frame.axes, point_counts, strict=True)
    ]
    return point_counts, mode_counts


class Gridded:
    """Coefficients have the shape [fields, *mode numbers], and residuals [formulas, points]."""

    def __init__(self, frame: Frame, site: Site) -> None:
        self._frame = frame
        self._formulas = [formula for formula in site.formulas if isinstance(formula, Formula)]
        self._slots = {slot for formula in site.formulas for slot in formula.slots}
        point_counts, self._mode_counts = grid_sizes(frame)

        face = site.place if isinstance(site.place, Face) else None
        lines = [line(axis, count) for axis, count in zip(frame.axes, point_counts, strict=True)]
        if face:
            lines[face.axis] = np.array([frame.axes[face.axis].end(face.side)])
        self._shape = tuple(map(len, lines))
        points = np.column_stack([x.ravel() for x in np.meshgrid(*lines, indexing="ij")])

        scales = np.stack([residual_scale(frame, formula, points) for formula in self._formulas])
        weights = site.weight / scales
        weights *= frame.corner_weights(face, points) / math.sqrt(len(points))
        targets = site.targets(points) if site.targets else 0 * weights
        self.rows = Rows(self._formulas, points, weights, targets)

        self._tables = [
            axis_modes(axis, x, count - 1, MAX_ORDER)
            for axis, x, count in zip(frame.axes, lines, self._mode_counts, strict=True)
        ]
        # For each formula, its weighted partial derivatives at the last linearisation.
        self._partials: list[dict[Slot, np.ndarray]] = []

    def residual(self, coefficients: np.ndarray) -> np.ndarray:
        jets = self._field_jets(coefficients)
        return self._weighted(np.array([formula(self.rows.points, jets) for formula in self._formulas]))

    def linearise(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the residual. The methods below then use the Jacobian J at these coefficients."""
        jets = self._field_jets(coefficients)
        values = []
        self._partials = []
        for formula, weights in zip(self._formulas, self.rows.weights, strict=True):
            value, partials = formula.linearise(self.rows.points, jets)
            values.append(value)
            self._partials.append({slot: weights * partial for slot, partial in partials.items()})
        return self._weighted(np.array(values))

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Return J times the coefficients."""
        jets = self._jets(coefficients)
        products = []
        for partials in self._partials:
            products.append(sum(partial * jets[slot] for slot, partial in partials.items()))
        return np.array(products)

    def transposed(self, residuals: np.ndarray) -> np.ndarray:
        """Return Jᵀ times the residuals."""
        return self._transposed_power(residuals, 1)

    def gram_diagonal(self) -> np.ndarray:
        """Return the diagonal of JᵀJ, without the cross terms between different derivatives."""
        return self._transposed_power(np.ones_like(self.rows.weights), 2)

    def _transposed_power(self, residuals: np.ndarray, power: int) -> np.ndarray:
        """Multiply by Jᵀ, with each derivative's contribution to an entry of J raised to `power`."""
        total = np.zeros((len(self._frame.scales), *self._mode_counts))
        for slot in self._slots:
            terms = [
                partials[slot] ** power * residual
                for partials, residual in zip(self._partials, residuals, strict=True)
                if slot in partials
            ]
            values = np.sum(terms, axis=0).reshape(self._shape)
            matrices = [matrix.T**power for matrix in self._axis_matrices(slot)]
            total[slot.field] += self._frame.unit(slot) ** power * _tensor_product(values, matrices)
        return total

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.rows.weights * (values - self.rows.targets), nan=1, posinf=1, neginf=1)

    def _field_jets(self, coefficients: np.ndarray) -> dict[Slot, np.ndarray]:
        """Return `_jets` with the fields' offsets."""
        jets = self._jets(coefficients)
        for slot in jets:
            if not any(slot.orders):
                jets[slot] = jets[slot] + self._frame.offsets[slot.field]
        return jets

    def _jets(self, coefficients: np.ndarray) -> dict[Slot, np.ndarray]:
        jets = {}
        for slot in self._slots:
            scaled = self._frame.unit(slot) * coefficients[slot.field]
            jets[slot] = _tensor_product(scaled, self._axis_matrices(slot)).ravel()
        return jets

    def _axis_matrices(self, slot: Slot) -> list[np.ndarray]:
        return [table[order] for table, order in zip(self._tables, slot.orders, strict=True)]


def _tensor_product(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Contract each axis of the array with the rows of one matrix."""
    for matrix in matrices:
        array = np.tensordot(array, matrix, (0, 0))
    return array
