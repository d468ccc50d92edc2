"""The transformed parameters z, in which a step of 1 is a large one whatever the units of the unknowns."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from pdeinfer.model.unknowns import Unknown

# How far z may go where there is no bound: forty decades, as SI units can need.
REACH = 92.0
_LINEAR_REACH = 660.0


def listed(values: Mapping[str, float], count: int = 3) -> str:
    """The first few values for a line of progress, each after a comma. Indexed names are left out."""
    names = [name for name in values if not name.endswith("]")]
    return "".join(f", {name} = {values[name]:.4g}" for name in names[:count])


class Transform:
    """The map between the values of the unknowns and the transformed parameters z.

    - An unknown whose bounds fix its sign has z = sign * log|value|.
    - A coefficient of an unknown function has z = value / scale, and so has the level of an unbounded one.
    - Any other unknown has z = asinh(value / scale).

    A scale that `scales` does not give is the size of the starting value.
    """

    def __init__(self, unknowns: Mapping[str, Unknown], scales: Mapping[str, float] | None = None) -> None:
        self.unknowns = unknowns
        self.names = list(unknowns)
        self._positions = {name: index for index, name in enumerate(self.names)}
        entries = list(unknowns.values())
        self.bounds = np.reshape([(unknown.low, unknown.high) for unknown in entries], (-1, 2)).T
        self.signs = np.array([_sign(unknown) for unknown in entries])
        self.is_basis_coefficient = np.array([bool(unknown.function) for unknown in entries], bool)

        starts = np.array([_transformable_start(unknown) for unknown in entries])
        sizes = dict(zip(self.names, starts, strict=True)) | dict(scales or {})
        self.scales = np.array([abs(sizes[name]) or 1.0 for name in self.names])
        self.is_linear = self.is_basis_coefficient.copy()
        for index in np.flatnonzero(self.is_basis_coefficient):
            # A coefficient adds to its function's level, or to the logarithm of a level of one sign.
            level = self._positions.get(entries[index].function)
            if level is None:  # a model discrepancy has none
                continue
            self.is_linear[level] = not self.signs[level]
            self.scales[level] = entries[index].scale or self.scales[level]
            self.scales[index] = 1 if self.signs[level] else self.scales[level]

        self.start = self._forward(starts)
        transformed_bounds = self._forward(self.bounds)
        centre = np.where(self.signs, self.start, 0)
        reach = np.where(self.is_linear, _LINEAR_REACH, REACH)
        default_bounds = [centre - reach, centre + reach]
        self.low, self.high = np.where(np.isfinite(transformed_bounds), transformed_bounds, default_bounds)

    def __len__(self) -> int:
        return len(self.names)

    def only(self, names: Collection[str]) -> "Transform":
        """The transform of some of the unknowns, with the same scales."""
        return Transform({name: self.unknowns[name] for name in names}, self.scale_of)

    @property
    def scale_of(self) -> dict[str, float]:
        return dict(zip(self.names, self.scales.tolist(), strict=True))

    def of(self, values: Mapping[str, float]) -> np.ndarray:
        """The z of these values, clipped to its bounds."""
        return self.clip(self._forward(np.array([values[name] for name in self.names])))

    def array(self, z: np.ndarray) -> np.ndarray:
        """The values at z. An infinite z gives the bound."""
        with np.errstate(over="ignore", invalid="ignore"):
            of_either_sign = self.scales * np.where(self.is_linear, z, np.sinh(z))
            values = np.where(self.signs, self.signs * np.exp(self.signs * z), of_either_sign)
        return np.clip(values, *self.bounds)

    def values(self, z: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, self.array(z).tolist(), strict=True))

    def derivatives(self, z: np.ndarray) -> np.ndarray:
        """The derivative of each value by its z."""
        # A linear parameter has the derivative scale * cosh(0). Its z itself could overflow the cosh.
        of_either_sign = self.scales * np.cosh(np.where(self.is_linear, 0, z))
        return np.where(self.signs, np.exp(self.signs * z), of_either_sign)

    def columns(self, by_unknown: Mapping[str, np.ndarray], z: np.ndarray, rows: int) -> np.ndarray:
        """The Jacobian by z, as [rows, unknowns], from the derivatives by some of the values."""
        by_value = np.zeros((rows, len(z)))
        for name, derivative in by_unknown.items():
            by_value[:, self._positions[name]] = derivative
        return by_value * self.derivatives(z)

    def clip(self, z: np.ndarray) -> np.ndarray:
        return np.clip(z, self.low, self.high)

    def box_for(self, names: Collection[str], z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that leave these unknowns free, and hold the others at `z`."""
        is_free = np.isin(self.names, list(names))
        return np.where(is_free, self.low, z), np.where(is_free, self.high, z)

    def priors(self, z: np.ndarray) -> np.ndarray:
        """Each stated prior as a row [J r] of a least-squares problem, as if it were a measurement.

        The residual r is (value - mean) / sd for a normal prior, and log(value / median) / log(factor) for a
        lognormal one. J is its gradient by z.
        """
        values = self.array(z)
        derivatives = self.derivatives(z)
        rows = np.zeros((len(z), len(z) + 1))
        for index, unknown in enumerate(self.unknowns.values()):
            if not unknown.prior:
                continue
            family, centre, spread = unknown.prior
            if family == "normal":
                rows[index, index] = derivatives[index] / spread
                rows[index, -1] = (values[index] - centre) / spread
            else:
                rows[index, index] = 1 / math.log(spread)
                rows[index, -1] = (z[index] - math.log(centre)) / math.log(spread)
        return rows[rows.any(axis=1)]

    def _forward(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            of_either_sign = np.where(self.is_linear, values / self.scales, np.arcsinh(values / self.scales))
            return np.where(self.signs, self.signs * np.log(np.abs(values)), of_either_sign)


def _sign(unknown: Unknown) -> float:
    """The sign that the bounds impose, or 0 if they allow either."""
    if unknown.low >= 0:
        return 1.0
    if unknown.high <= 0:
        return -1.0
    return 0.0


def _transformable_start(unknown: Unknown) -> float:
    """The starting value. Zero has no logarithm, so an unknown of one sign then starts as if unguessed."""
    if unknown.start == 0 and _sign(unknown):
        return Unknown(None, unknown.low, unknown.high, None).start
    return unknown.start
