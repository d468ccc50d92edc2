"""A noise sd that is a formula of the coordinates, the quantity's value and some unknowns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdeinfer.data.table import Readings
from pdeinfer.errors import InputError
from pdeinfer.model import Problem, Slot


class FormulaSds(NamedTuple):
    """Each row's sd by its formula, with derivatives. Where no formula applies, the sd is NaN."""

    sd: np.ndarray
    by_value: np.ndarray  # the derivative by the quantity's value
    by_unknown: dict[str, np.ndarray]


@dataclass(frozen=True)
class NoiseFormulas:
    """A problem's formulas for the noise, at some values of its unknowns."""

    problem: Problem
    values: Mapping[str, float]

    def expand(self, rows: Readings, signal: np.ndarray) -> FormulaSds:
        """Evaluate each row's formula, where the quantity has the values `signal`."""
        count = len(signal)
        result = FormulaSds(np.full(count, np.nan), np.zeros(count), {})
        dimension = len(self.problem.coordinates)
        for index, formula in enumerate(self.problem.noises.values()):
            applies = rows.follows(index)
            if not applies.any():
                continue
            points = rows.points[applies, :dimension]
            sd, by_slot, by_unknown = formula.at(self.values).expand(points, {self._slot: signal[applies]})
            result.sd[applies] = sd
            result.by_value[applies] = by_slot.get(self._slot, 0)
            for name, derivative in by_unknown.items():
                result.by_unknown.setdefault(name, np.zeros(count))[applies] = derivative
        return result

    def typical_sds(self, rows: Readings, points: np.ndarray, signals: np.ndarray) -> np.ndarray:
        """The RMS of the formulas that `rows` use, at other points. `signals` is [points, cases]."""
        variances = []
        for index, formula in enumerate(self.problem.noises.values()):
            if rows.follows(index).any():
                sds = formula.at(self.values)(points, {self._slot: signals.T})
                variances.append(np.broadcast_to(sds, signals.T.shape) ** 2)
        return np.sqrt(np.mean(variances, axis=0)).T

    @property
    def _slot(self) -> Slot:
        """A formula reads the quantity's value as its field number 0."""
        return Slot(0, (0,) * len(self.problem.coordinates))


def not_positive(
    problem: Problem, name: str, rows: Readings, sds: np.ndarray, is_wrong: np.ndarray
) -> InputError:
    """The error that names the first row at which a noise formula is not positive."""
    first = int(np.argmax(is_wrong))
    place = ", ".join(
        f"{key} = {x:.6g}" for key, x in zip(problem.coordinates, rows.points[first], strict=False)
    )
    return InputError(
        f"the formula for the noise of {name} is not positive: it is {sds[first]:.3g} at {place}, where "
        f"{name} = {rows.values[first]:.6g}. It must be a standard deviation: use abs({name}), add a "
        "constant term, and give its unknowns min = 0."
    )
