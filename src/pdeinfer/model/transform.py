"""The unknowns as coordinates in which a step of 1 is a large one, whatever their units."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from pdeinfer.model.unknowns import Unknown

REACH = 92.0  # of a search from its start, where there is no bound: forty decades, as SI units can need
_LINEAR_REACH = 660.0


def listed(values: Mapping[str, float], most: int = 3) -> str:
    """For a line of progress, with a comma in front."""
    plain = [pair for pair in values.items() if not pair[0].endswith("]")]
    return "".join(f", {name} = {value:.4g}" for name, value in plain[:most])


class Transform:
    """An unknown of one sign becomes its logarithm, and any other asinh(value / scale).

    A function's waves stay linear, and so does a level that they add to.
    """

    def __init__(self, unknowns: Mapping[str, Unknown], scales: Mapping[str, float] | None = None) -> None:
        self.unknowns, self.names = unknowns, list(unknowns)
        entries = list(unknowns.values())
        self.bounds = np.reshape([(u.low, u.high) for u in entries], (-1, 2)).T
        self.signs = np.array([1.0 if u.low >= 0 else -1.0 if u.high <= 0 else 0.0 for u in entries])
        starts = np.array(
            [
                u.start or Unknown(None, u.low, u.high, None).start * bool(s)
                for u, s in zip(entries, self.signs, strict=True)
            ]
        )
        self.scales = np.array(
            [abs((scales or {}).get(n, start)) or 1.0 for n, start in zip(self.names, starts, strict=True)]
        )
        self._positions = {name: index for index, name in enumerate(self.names)}
        self.is_basis_coefficient = np.array([bool(u.function) for u in entries], bool)
        self.is_linear = self.is_basis_coefficient.copy()
        for index in np.flatnonzero(self.is_basis_coefficient):
            level = self._positions[entries[index].function]
            self.is_linear[level] = not self.signs[level]
            self.scales[level] = entries[index].scale or self.scales[level]
            self.scales[index] = 1 if self.signs[level] else self.scales[level]
        self.start = self._forward(starts)
        ends = self._forward(self.bounds)
        reach = np.outer([-1, 1], np.where(self.is_linear, _LINEAR_REACH, REACH))
        self.low, self.high = np.where(np.isfinite(ends), ends, self.start * self.signs**2 + reach)

    def __len__(self) -> int:
        return len(self.names)

    def only(self, names: Collection[str]) -> "Transform":
        return Transform({name: self.unknowns[name] for name in names}, self.scale_of)

    @property
    def scale_of(self) -> dict[str, float]:
        return dict(zip(self.names, self.scales.tolist(), strict=True))

    def of(self, values: Mapping[str, float]) -> np.ndarray:
        return self.clip(self._forward(np.array([values[name] for name in self.names])))

    def array(self, z: np.ndarray) -> np.ndarray:
        """The values. An infinite coordinate gives the bound."""
        with np.errstate(over="ignore", invalid="ignore"):
            signed = self.scales * np.where(self.is_linear, z, np.sinh(z))
            values = np.where(self.signs, self.signs * np.exp(self.signs * z), signed)
        return np.clip(values, *self.bounds)

    def values(self, z: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, self.array(z).tolist(), strict=True))

    def derivatives(self, z: np.ndarray) -> np.ndarray:
        """Of the values."""
        return np.where(self.signs, np.exp(self.signs * z), self.scales * np.cosh(z * ~self.is_linear))

    def columns(self, by_unknown: Mapping[str, np.ndarray], z: np.ndarray, rows: int) -> np.ndarray:
        """Slopes by some of the values, as slopes by all the coordinates: [rows, unknowns]."""
        table = np.zeros((rows, len(z)))
        for name, slope in by_unknown.items():
            table[:, self._positions[name]] = slope
        return table * self.derivatives(z)

    def clip(self, z: np.ndarray) -> np.ndarray:
        return np.clip(z, self.low, self.high)

    def box_for(self, names: Collection[str], z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that leave these unknowns free, and hold the others at `z`."""
        is_free = np.isin(self.names, list(names))
        return np.where(is_free, self.low, z), np.where(is_free, self.high, z)

    def priors(self, z: np.ndarray) -> np.ndarray:
        """A row for each stated belief, as if it were a measurement: its slopes, and then its residual."""
        rows, values, slopes = np.zeros((len(z), len(z) + 1)), self.array(z), self.derivatives(z)
        for index, unknown in enumerate(self.unknowns.values()):
            if unknown.prior:
                family, centre, spread = unknown.prior
                if family == "normal":
                    rows[index, [index, -1]] = np.divide([slopes[index], values[index] - centre], spread)
                else:
                    rows[index, [index, -1]] = np.divide([1, z[index] - math.log(centre)], math.log(spread))
        return rows[rows.any(axis=1)]

    def _forward(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            signed = np.where(self.is_linear, values / self.scales, np.arcsinh(values / self.scales))
            return np.where(self.signs, self.signs * np.log(np.abs(values)), signed)
