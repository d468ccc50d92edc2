"""The residuals that fitted fields leave in the equations, and the scales of the measured quantities."""

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.outcomes.findings import Departure
from pdeinfer.outcomes.posterior import Fields
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import quadrature, uniform

_FACE_POINTS = 512
_INTERIOR_POINTS = 2048
_SCALE_POINTS = 256


def departures(
    problem: Problem, frame: Frame, fields: Fields, rng: np.random.Generator
) -> tuple[Departure, ...]:
    """The mean absolute residual of each equation and condition, by quadrature."""
    results = []
    for relation in problem.relations:
        count = _FACE_POINTS if relation.place else _INTERIOR_POINTS
        points, weights = quadrature(frame, count, rng, relation.place)
        sizes = np.abs(fields([relation.formula, *relation.terms], points))
        residual, *terms = (np.nan_to_num(sizes, posinf=0) @ weights).tolist()
        results.append(Departure(relation.text, residual, max(terms)))
    return tuple(results)


def quantity_scales(problem: Problem, data: Measurements, frame: Frame, fields: Fields) -> dict[str, float]:
    """Half the range of each measured quantity, over the data and the solution together."""
    points = uniform(frame, _SCALE_POINTS, np.random.default_rng(0))
    scales = {}
    for name, readings in data.quantities.items():
        solution = fields([problem.quantities[name]], points)[0]
        solution_range = np.quantile(np.nan_to_num(solution), [0.02, 0.98])
        values = np.append(readings.values, solution_range)
        scales[name] = float(max(np.ptp(values) / 2, 1e-9 * np.abs(values).max()) or 1)
        if name in problem.fields:
            scales[name] = max(scales[name], frame.scales[problem.fields.index(name)])
    return scales
