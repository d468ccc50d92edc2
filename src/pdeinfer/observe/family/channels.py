"""The channels of a logger: quantities that each read the same thing at a place of their own.

Like the sensors of one quantity, they have errors of one form. So their rows are weighed together.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pdeinfer.data.table import Readings
from pdeinfer.model import Problem
from pdeinfer.model.integration.sensors import At
from pdeinfer.model.symbolic.composite import Composite
from pdeinfer.observe.errors.correlation import Layout
from pdeinfer.observe.errors.cumulative import increments
from pdeinfer.observe.family.evidence import Linearised
from pdeinfer.outcomes.findings import rms

_SIMILAR = 3.0  # the factor within which the scatter of like sensors lies


def groups_of(problem: Problem, quantities: Mapping[str, Linearised]) -> list[list[str]]:
    """Each quantity is in one group, which is its own unless it has like channels."""
    groups: list[list[str]] = []
    for name in quantities:
        for group in groups:
            if _are_alike(problem, quantities, group[0], name):
                group.append(name)
                break
        else:
            groups.append([name])
    return groups


def joined(problem: Problem, channels: Mapping[str, Linearised]) -> Linearised:
    """The rows of all the channels, each as a sensor at its place."""
    first, *others = channels.values()
    if not others:
        return first
    parts = []
    for index, (name, channel) in enumerate(channels.items()):
        rows = channel.layout.rows
        points = rows.points.copy()
        coordinates = points[:, : len(problem.coordinates)]
        _, place = _reading(problem, name) or (None, None)
        assert place
        for axis, position in place.positions.items():
            points[:, axis] = position.at(problem.values)(coordinates, {})
        series = channel.layout.series
        sensors = np.empty(len(series), int)
        sensors[series.order] = series.sensors * len(channels) + index
        parts.append(replace(rows, points=points, sensor=sensors))
    return replace(
        first,
        layout=Layout(problem, Readings.joined(parts)),
        mean=np.concatenate([channel.mean for channel in channels.values()]),
        jacobian=np.vstack([channel.jacobian for channel in channels.values()]),
        leverage=float(np.mean([channel.leverage for channel in channels.values()])),
    )


def _are_alike(problem: Problem, quantities: Mapping[str, Linearised], first: str, second: str) -> bool:
    readings = _reading(problem, first), _reading(problem, second)
    if readings[0] is None or readings[1] is None or readings[0][0] != readings[1][0]:
        return False
    if problem.stated_errors(first) != problem.stated_errors(second):
        return False
    if quantities[first].has_stated_scale != quantities[second].has_stated_scale:
        return False
    lesser, greater = sorted(_scatter(quantities[name]) for name in (first, second))
    return greater < _SIMILAR * lesser


def _reading(problem: Problem, name: str) -> tuple[object, At] | None:
    """What a quantity reads and where, if it is one sensor."""
    quantity = problem.quantities[name]
    if not isinstance(quantity, Composite) or len(quantity.parts) > 1:
        return None
    ((part, rule),) = quantity.parts
    return (part.expression, rule) if isinstance(rule, At) else None


def _scatter(channel: Linearised) -> float:
    """That of the residuals from row to row, which an offset does not change."""
    series = channel.layout.series
    steps = increments(series, channel.layout.rows.values - channel.mean)[series.order][~series.is_first]
    return float(rms(steps)) if len(steps) else 0.0
