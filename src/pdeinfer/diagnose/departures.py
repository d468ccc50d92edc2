"""The residuals that fitted fields leave in the equations, and the scales of the measured quantities."""

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.observe.likelihood import data_scales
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
    """`data_scales` over the data and the solution together. A field's is at least that of the frame."""
    points = problem.to_real(uniform(frame, _SCALE_POINTS, np.random.default_rng(0)))
    ranges = {}
    for name in data.quantities:
        solution = fields([problem.quantities[name]], points)[0]
        ranges[name] = np.quantile(np.nan_to_num(solution), [0.02, 0.98])
    of_fields = dict(zip(problem.fields, frame.scales, strict=True))
    return {name: max(scale, of_fields.get(name, 0)) for name, scale in data_scales(data, ranges).items()}
