"""How poor a fit is, and whether the search has shown that there is no better one."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from pdeinfer.diagnose.misfit import examine
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood

# Systematic misfits, as shares of the data's scale.
_SLIGHT_MISFIT = 0.01
_LARGE_MISFIT = 0.04
_GROSS_MISFIT = 0.15
# Shares of the data's variance that a fit leaves unexplained.
_LITTLE_UNEXPLAINED = 0.02
MOSTLY_UNEXPLAINED = 0.5

_MANY_ROWS = 100  # for each unknown; with so many, the lack-of-fit test alone is trusted
_SAME_COST = 4.0
_SAME_SDS = 4.0  # a distance between two optima, in standard deviations
_SAME_PLACE = 0.1  # a distance in the transformed parameters
_OTHER_PLACE = 0.3
_NO_EFFECT = 0.1  # a change of the predictions, in standard deviations of the noise
_MANY_SINGLETONS = 3  # optima that were reached only once


class Grade(IntEnum):
    """How poor a fit is."""

    GOOD = 0  # it leaves only noise
    FAIR = 1
    POOR = 2
    FAILED = 3  # it misses the data altogether


@dataclass(frozen=True)
class Descent:
    """One local optimisation."""

    start: np.ndarray
    optimum: Point


def grade(likelihood: Likelihood, point: Point | None) -> Grade:
    """Grade a fit by its systematic misfit, or failing that by the variance that it leaves."""
    if point is None:
        return Grade.FAILED
    unexplained = likelihood.unexplained(point)
    misfit = examine(likelihood, point)
    is_flat = _is_flat(point)
    if misfit.is_significant and misfit.size > _SLIGHT_MISFIT:
        if misfit.size > _GROSS_MISFIT:
            return Grade.FAILED
        return Grade.POOR if misfit.size > _LARGE_MISFIT or is_flat else Grade.FAIR
    has_many_rows = len(likelihood.data) > _MANY_ROWS * len(point.z)
    if unexplained > _LITTLE_UNEXPLAINED and not has_many_rows:
        # Where the noise is stated and explains the residuals, the data may well be mostly noise.
        is_noise_estimated = any(rows.is_estimated for rows in likelihood.data.quantities.values())
        if unexplained > MOSTLY_UNEXPLAINED and (misfit.is_significant or is_noise_estimated):
            return Grade.FAILED
        return Grade.FAIR
    return Grade.FAIR if is_flat else Grade.GOOD


def count_arrivals(best: Point | None, descents: Sequence[Descent]) -> int:
    """The number of descents that started elsewhere and ended at `best`."""
    if best is None or _is_flat(best):
        return 0
    count = 0
    for descent in descents:
        started_elsewhere = _distance(best.z, descent.start) > _OTHER_PLACE
        if started_elsewhere and _distance(best.z, descent.optimum.z) < _SAME_PLACE:
            count += 1
    return count


def is_conclusive(
    likelihood: Likelihood, best: Point, descents: Sequence[Descent], event_parameters: Set[str]
) -> bool:
    """Whether any misfit at `best` can be put down to the equations, and not to an optimum that was missed.

    The poorer the fit, the more descents must have ended at it, and not all from one start.
    """
    if not len(likelihood.transform):
        return True
    best_grade = grade(likelihood, best)
    if best_grade < Grade.POOR:
        return True
    if best_grade == Grade.FAILED:
        # On a plateau, descents agree because none can move. An event's location matters only near the truth.
        idle = _idle_unknowns(likelihood, best)
        if idle & event_parameters or (idle and examine(likelihood, best).is_significant):
            return False
    if likelihood.unexplained(best) > MOSTLY_UNEXPLAINED and _count_singletons(descents) >= _MANY_SINGLETONS:
        return False
    agreeing = [descent for descent in descents if _are_same(best, descent.optimum)]
    starts = {tuple(np.round(descent.start, 1)) for descent in agreeing}
    # A costly model may have had few descents. They must then all agree.
    needed = np.clip(len(descents), best_grade - 1, int(best_grade))
    return len(agreeing) >= needed and len(starts) >= min(needed, 2)


def _count_singletons(descents: Sequence[Descent]) -> int:
    """The number of optima that were reached only once.

    By the Good-Turing estimate, it shows how likely another optimum is. A chaotic system has many.
    """
    costs = np.array([descent.optimum.cost for descent in descents])
    times_reached = np.sum(np.abs(costs - costs[:, None]) < _SAME_COST, axis=1)
    return int(np.sum(times_reached == 1))


def _idle_unknowns(likelihood: Likelihood, point: Point) -> set[str]:
    """The unknowns that have no effect at `point`, as a frequency has none without an amplitude."""
    transform = likelihood.transform
    # An unknown on its way to zero still has an effect at its usual size.
    steps = np.maximum(transform.scales / transform.derivatives(point.z), 1)
    effects = np.linalg.norm(point.rows[:, :-1], axis=0) * steps
    return {name for name, effect in zip(transform.names, effects, strict=True) if effect < _NO_EFFECT}


def _are_same(best: Point, other: Point) -> bool:
    """Whether two descents ended at one optimum, or along one flat valley."""
    jacobian = best.rows[:, :-1]
    sds_apart = np.linalg.norm(jacobian @ (other.z - best.z))
    is_within_errors = sds_apart < _SAME_SDS and other.cost < best.cost + _SAME_COST
    return bool(is_within_errors or _distance(other.z, best.z) < _SAME_PLACE)


def _is_flat(point: Point) -> bool:
    """Whether some unknown could change by a factor of e unnoticed."""
    jacobian = point.rows[:, :-1]
    return bool(np.linalg.norm(jacobian, axis=0).min() < 1)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return np.abs(first - second).max()
