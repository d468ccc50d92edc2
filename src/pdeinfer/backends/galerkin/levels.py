"""The level of a field that the equations define only up to a constant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.backends.common.fields import level_degree
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.data.table import Measurements
from pdeinfer.model import Formula, Quantity, Slot, read
from pdeinfer.observe.likelihood import data_scales


def with_fitted_levels(solution: Solution, formulas: Mapping[str, Quantity], data: Measurements) -> Solution:
    """Fit the level of each field that is defined only up to a constant, such as a pressure.

    The level is a polynomial in time, fitted to the measurements by linear least squares.
    """
    scales = data_scales(data)
    levels = {}
    for field in solution.space.plan.up_to_a_constant:
        blocks = []
        for name, formula in formulas.items():
            readings = data.quantities[name]
            points = readings.points
            slot = Slot(field, (0,) * points.shape[1])
            if slot not in formula.slots:
                continue
            evaluate = partial(_values_and_derivatives, solution, slot)
            value, derivative = read([formula], points, evaluate, solution.panels)[0].T
            residual = readings.values - value
            time_axis = solution.space.plan.time
            if time_axis is None:
                time = 0 * value
            else:
                time = (points[:, time_axis] - solution.times[0]) / np.ptp(solution.times)
            blocks.append(np.column_stack([time, derivative / scales[name], residual / scales[name]]))
        if blocks:
            time, derivative, residual = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0).T
            degree = level_degree(time)
            design = np.vander(time, degree + 1, increasing=True) * derivative[:, None]
            levels[field] = np.linalg.lstsq(design, residual)[0]
    return replace(solution, levels=levels)


def _values_and_derivatives(
    solution: Solution, slot: Slot, formulas: Sequence[Formula], points: np.ndarray
) -> Iterator[np.ndarray]:
    """For each formula, its values beside its derivatives with respect to `slot`."""
    for formula in formulas:
        jets = solution.jets(set(formula.slots), points, 1)
        value, derivatives = formula.linearise(points, {key: jet[0] for key, jet in jets.items()})
        yield np.column_stack([value, derivatives.get(slot, 0 * value)])
