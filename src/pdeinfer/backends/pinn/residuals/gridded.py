"""One site's residuals on a grid, for fields that are sums of modes. Every sum then goes axis by axis."""

import math
from functools import reduce

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.modes import axis_modes
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.residuals.sampling import line
from pdeinfer.backends.pinn.residuals.scaling import residual_scale
from pdeinfer.model import Face, Formula, Slot
from pdeinfer.model.symbolic.symbols import MAX_ORDER

_POINTS = 1.7e5


def grid_sizes(frame: Frame) -> tuple[list[int], list[int]]:
    """The points and the modes along each axis. Time is usually the smoothest."""
    shares = [0.5 if index == frame.time else 1 for index in range(len(frame.axes))]
    points = [int(share * (_POINTS / math.prod(shares)) ** (1 / len(shares))) for share in shares]
    return points, [
        n - 3 if axis.periodic else n * 3 // 4 for axis, n in zip(frame.axes, points, strict=True)
    ]


class Gridded:
    """Amplitudes are [fields, *mode numbers], and residuals [formulas, points]."""

    def __init__(self, frame: Frame, site: Site) -> None:
        sizes, counts = grid_sizes(frame)
        face = site.place if isinstance(site.place, Face) else None
        formulas = [formula for formula in site.formulas if isinstance(formula, Formula)]
        lines = [line(axis, size) for axis, size in zip(frame.axes, sizes, strict=True)]
        if face:
            lines[face.axis] = np.array([frame.axes[face.axis].end(face.side)])
        points = np.column_stack([x.ravel() for x in np.meshgrid(*lines, indexing="ij")])
        weights = site.weight / np.stack([residual_scale(frame, formula, points) for formula in formulas])
        weights *= (frame.fading(face, points) if face else 1) / math.sqrt(len(points))
        self.rows, self._frame = (
            Rows(formulas, points, weights, site.targets(points) if site.targets else 0 * weights),
            frame,
        )
        self._formulas = formulas
        self._shape, self._counts = tuple(map(len, lines)), counts
        self._tables = [
            axis_modes(a, x, n - 1, MAX_ORDER) for a, x, n in zip(frame.axes, lines, counts, strict=True)
        ]
        self._slots = {slot for formula in site.formulas for slot in formula.slots}
        self._slopes: list[dict[Slot, np.ndarray]] = []

    def linearise(self, amplitudes: np.ndarray) -> np.ndarray:
        """The residual. The other methods are for the Jacobian at these amplitudes."""
        offsets, rows, residuals = self._frame.offsets, self.rows, []
        jets = {
            s: jet + (0 if any(s.orders) else offsets[s.field]) for s, jet in self._jets(amplitudes).items()
        }
        self._slopes = []
        for formula, weights, targets in zip(self._formulas, rows.weights, rows.targets, strict=True):
            value, slopes = formula.linearise(rows.points, jets)
            residuals.append(np.nan_to_num(weights * (value - targets), nan=1, posinf=1, neginf=1))
            self._slopes.append({slot: weights * slope for slot, slope in slopes.items()})
        return np.array(residuals)

    def times(self, amplitudes: np.ndarray) -> np.ndarray:
        jets = self._jets(amplitudes)
        return np.array([sum(slope * jets[slot] for slot, slope in own.items()) for own in self._slopes])

    def transposed(self, residuals: np.ndarray, power: int = 1) -> np.ndarray:
        """With a `power` of 2 and residuals of 1, about the diagonal of JᵀJ."""
        total = np.zeros((len(self._frame.scales), *self._counts))
        for slot in self._slots:
            pairs = zip(self._slopes, residuals, strict=True)
            values = np.sum([own[slot] ** power * residual for own, residual in pairs if slot in own], axis=0)
            matrices = [
                table[order].T ** power for table, order in zip(self._tables, slot.orders, strict=True)
            ]
            total[slot.field] += self._frame.unit(slot) ** power * _across(
                values.reshape(self._shape), matrices
            )
        return total

    def _jets(self, amplitudes: np.ndarray) -> dict[Slot, np.ndarray]:
        jets = {}
        for slot in self._slots:
            matrices = [table[order] for table, order in zip(self._tables, slot.orders, strict=True)]
            jets[slot] = _across(self._frame.unit(slot) * amplitudes[slot.field], matrices).ravel()
        return jets


def _across(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    return reduce(lambda partial, matrix: np.tensordot(partial, matrix, (0, 0)), matrices, array)
