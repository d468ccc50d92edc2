"""Estimates with 95% intervals, for the unknowns and for numbers derived from them."""

import math
from dataclasses import dataclass, field

import numpy as np
import sympy

from pdeinfer.inference.constants.combinations import unidentified_sentences
from pdeinfer.inference.constants.likelihood import Z95
from pdeinfer.inference.constants.profile import FARTHEST, Function, Profile
from pdeinfer.inference.findings import Estimate
from pdeinfer.optimize.trust_region import Objective, Point
from pdeinfer.problem import Formula, Problem
from pdeinfer.problem.symbols import symbol
from pdeinfer.problem.transform import Transform

_NULL = 3e-5  # a singular value of the normalised Jacobian that numerical error could account for
_WIDEST = math.log(100)  # an interval that spans more does not pin its unknown down
_UNMOVED = 0.7  # nor does one that keeps this share of its prior's width
BROAD = 2.0  # the standard deviation that stands in for none at all, in predictions


class Curvature:
    """The Gaussian at a point, and the directions in which the data says nothing."""

    def __init__(self, point: Point) -> None:
        jacobian = point.rows[:, :-1]
        norms = np.linalg.norm(jacobian, axis=0) + 1e-6
        _, values, vectors = np.linalg.svd(np.vstack([jacobian / norms, np.zeros((len(norms),) * 2)]), False)
        is_null = values < _NULL
        self._units, self._null = norms, vectors[is_null]
        self.root = vectors[~is_null] / values[~is_null, None] / norms  # the covariance is root.T @ root
        self.flat = np.linalg.qr((self._null / norms).T)[0].T

    def sd(self, gradient: np.ndarray) -> float:
        scaled = gradient / self._units
        is_open = np.linalg.norm(self._null @ scaled) > 3e-3 * np.linalg.norm(scaled)
        return math.inf if is_open else float(np.linalg.norm(self.root @ gradient))

    @property
    def factor(self) -> np.ndarray:
        """A root of the covariance, with no direction wider than `BROAD`."""
        own = self.root - self.root @ self.flat.T @ self.flat
        _, sds, axes = np.linalg.svd(np.vstack([own, BROAD * self.flat]), False)
        return np.minimum(sds, BROAD)[:, None] * axes


@dataclass(frozen=True)
class Intervals:
    unknowns: dict[str, Estimate] = field(default_factory=dict)
    derived: dict[str, Estimate] = field(default_factory=dict)
    correlations: tuple[tuple[float, ...], ...] = ()
    sentences: tuple[str, ...] = ()  # on what the data does not determine
    profiles: tuple[Profile, ...] = ()  # of the unknowns


def intervals(
    problem: Problem, transform: Transform, objective: Objective, best: Point, linear: float
) -> Intervals:
    """While no unknown's interval is wider than `linear` in its coordinate, the likelihood is a Gaussian."""
    curvature, box, count = Curvature(best), (transform.low, transform.high), len(transform)
    sds = np.array([curvature.sd(unit) for unit in np.eye(count)])
    is_near = (np.minimum(best.z - box[0], box[1] - best.z) < 2 * Z95 * sds) & np.isfinite(sds)
    is_linear = bool(np.all(np.isinf(sds) | (Z95 * sds < linear))) and not (is_near.any() and count > 1)

    def ends(function: Function, farthest: float) -> tuple[np.ndarray, float, Profile]:
        profile, (centre, gradient) = Profile(objective, box, best, function), function(best.z)
        sd = curvature.sd(gradient) if np.isfinite(gradient).all() else math.inf
        if is_linear or math.isinf(sd) or not sd:
            return centre + Z95 * sd * np.array([-1, 1]), sd, profile
        return (
            np.array(
                [profile.end(sign, sd, farthest * (sd if farthest > FARTHEST else 1)) for sign in (-1, 1)]
            ),
            sd,
            profile,
        )

    found = [ends(lambda z, unit=unit: (z @ unit, unit), FARTHEST) for unit in np.eye(count)]  # type: ignore[misc]
    spans = np.reshape([own for own, *_ in found], (count, 2)).T
    lows, highs = transform.array(spans)
    priors = np.linalg.norm(transform.priors(best.z)[:, :-1], axis=0)
    estimates, slopes, unknowns = transform.array(best.z), transform.slopes(best.z), {}
    for i, name in enumerate(transform.names):
        is_open = (spans[0, i] <= box[0][i], spans[1, i] >= box[1][i])
        width = min(spans[1, i], box[1][i]) - max(spans[0, i], box[0][i])
        # An interval that ends at a stated bound is still narrow if the data keeps it close to that bound.
        is_wide = width > (_WIDEST if transform.signs[i] else 2 * FARTHEST) or all(is_open)
        is_wide |= any(is_open) and highs[i] - lows[i] > 0.5 * np.ptp(transform.bounds[:, i])
        identified = not is_wide and width * priors[i] < _UNMOVED * 2 * Z95
        unknowns[name] = _estimate(estimates[i], slopes[i] * sds[i], lows[i], highs[i], identified)

    derived, loose = {}, {name for name, estimate in unknowns.items() if not estimate.identified}
    for name, formula in problem.derived.items():
        is_positive = _is_positive(formula, transform)
        function = _function(formula, transform, is_positive)
        (low, high), sd, _ = ends(function, FARTHEST if is_positive else 5 * Z95)
        value, is_narrow = function(best.z)[0], high - low < (_WIDEST if is_positive else math.inf)
        if loose & set(formula.unknowns):
            # Then only the data itself, and not a prior or a bound, can be what determines it.
            is_narrow &= high - low < (1 if is_positive else abs(value))
        if is_positive:
            with np.errstate(over="ignore"):
                value, low, high = np.exp([value, low, high])
        derived[name] = _estimate(value, sd * (value if is_positive else 1), low, high, is_narrow)

    covariance = curvature.root.T @ curvature.root + 1e12 * curvature.flat.T @ curvature.flat
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    sentences = unidentified_sentences(transform, best.z, unknowns, correlations, covariance)
    return Intervals(
        unknowns, derived, tuple(map(tuple, correlations.tolist())), sentences, tuple(p for *_, p in found)
    )


def _estimate(value: float, sd: float, low: float, high: float, identified: bool) -> Estimate:
    """Where the likelihood is flat at the estimate and steep beyond, the interval gives the better sd."""
    if not sd < high - low:
        sd = (high - low) / (2 * Z95)
    return Estimate(float(value), float(sd), float(low), float(high), bool(identified))


def _is_positive(formula: Formula, transform: Transform) -> bool:
    signs = zip(transform.names, transform.signs, strict=True)
    known = {symbol(name): int(sign) * sympy.Dummy(positive=True) for name, sign in signs if sign}
    return bool(formula.expression.xreplace(known).is_positive)


def _function(formula: Formula, transform: Transform, is_logarithm: bool) -> Function:
    def function(z: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, _, by_unknown = formula.at(transform.values(z)).on_grid([0] * formula.dimension, {})
            gradient = np.array([by_unknown.get(name, 0) for name in transform.names]) * transform.slopes(z)
            return (float(np.log(value)), gradient / value) if is_logarithm else (float(value), gradient)

    return function
