"""Estimates with 95% intervals, for the unknowns and for numbers derived from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy

from pdeinfer.model import Formula, Problem
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Objective, Point
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import Estimate
from pdeinfer.uncertainty.combinations import unidentified_sentences
from pdeinfer.uncertainty.curvature import Curvature
from pdeinfer.uncertainty.profile import FARTHEST, Function, Profile

_AGREEMENTS, _CLOSE = 3, 0.05  # profiles in a row, each with its ends within this share of a Gaussian's
_WIDEST = math.log(100)  # an interval that spans more does not pin its unknown down
_UNMOVED = 0.7  # nor does one that keeps this share of its prior's width


@dataclass(frozen=True)
class Intervals:
    unknowns: dict[str, Estimate]
    derived: dict[str, Estimate]
    correlations: tuple[tuple[float, ...], ...]
    sentences: tuple[str, ...]  # on what the data does not determine
    profiles: tuple[Profile, ...]  # of the unknowns

    def traces(self, transform: Transform) -> dict[str, tuple[tuple[float, float], ...]]:
        """Each unknown's values along its profile, with their deviances. None where it was not traced."""
        return {
            name: tuple(sorted((transform.values(point.z)[name], root**2) for root, point in profile.trace))
            for name, profile in zip(transform.names, self.profiles, strict=True)
            if profile.trace
        }


def intervals(
    problem: Problem,
    transform: Transform,
    objective: Objective,
    best: Point,
    linear: float,
    is_spent: Callable[[], bool] = lambda: False,
) -> Intervals:
    """While no unknown's half-width is over `linear` in its coordinate, the likelihood is a Gaussian.

    `is_spent` says when profiles have had enough work.
    """
    curvature, box, units = Curvature(best), (transform.low, transform.high), np.eye(len(transform))
    sds = np.array([curvature.sd(unit) for unit in units])
    # An unknown that leans on a bound changes the intervals of the others.
    leans = (np.minimum(best.z - box[0], box[1] - best.z) < 2 * Z95 * sds) & (len(transform) > 1)
    is_linear = bool(np.all(np.isinf(sds) | ((Z95 * sds < linear) & ~leans)))

    def ends(profile: Profile, sd: float, farthest: float) -> np.ndarray:
        if is_linear or not 0 < sd < math.inf:
            return profile.function(best.z)[0] + Z95 * sd * np.array([-1, 1])
        return np.array([profile.end(sign, sd, farthest) for sign in (-1, 1)])

    profiles = [Profile(objective, box, best, partial(_coordinate, unit)) for unit in units]
    if is_linear:
        spans = best.z + Z95 * np.outer([-1, 1], sds)
    else:
        expected = _gaussian_spans(transform, best.z, sds)
        spans = _profiled(
            transform, best.z, expected, lambda k: ends(profiles[k], sds[k], FARTHEST), leans, is_spent
        )
    columns = transform.array(best.z), transform.derivatives(best.z) * sds, *transform.array(spans)
    unknowns = dict(
        zip(transform.names, map(_estimate, *columns, _are_pinned(transform, best.z, spans)), strict=True)
    )

    derived = {}
    for name, formula in (
        pair for pair in problem.derived.items() if unknowns.keys() >= set(pair[1].unknowns)
    ):
        is_positive = _is_positive(formula, transform)
        profile = Profile(objective, box, best, _function(formula, transform, is_positive))
        value, gradient = profile.function(best.z)
        sd = curvature.sd(gradient)
        low, high = ends(profile, sd, FARTHEST if is_positive else 5 * Z95 * sd)
        widest = _WIDEST if is_positive else math.inf
        if not all(unknowns[other].identified for other in formula.unknowns):
            # Then a wide interval is that of a prior or a bound, and not of the data.
            widest = 1 if is_positive else abs(value)
        with np.errstate(over="ignore"):
            found = np.exp([value, low, high]) if is_positive else (value, low, high)
        derived[name] = _estimate(
            found[0], sd * (found[0] if is_positive else 1), found[1], found[2], high - low < widest
        )

    covariance = curvature.covariance
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    sentences = unidentified_sentences(transform, best.z, unknowns, correlations, covariance)
    return Intervals(unknowns, derived, tuple(map(tuple, correlations.tolist())), sentences, tuple(profiles))


def _gaussian_spans(transform: Transform, z: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """In the logarithm of an unknown of one sign, and in the value of any other: [2, unknowns]."""
    reach, is_plain = Z95 * np.outer([-1, 1], sds), transform.is_linear | (transform.signs != 0)
    own = np.where(is_plain, 0, z)
    return np.where(is_plain, z + reach, np.arcsinh(np.sinh(own) + np.cosh(own) * reach))


def _profiled(
    transform: Transform,
    z: np.ndarray,
    expected: np.ndarray,
    profile: Callable[[int], np.ndarray],
    leans: np.ndarray,
    is_spent: Callable[[], bool],
) -> np.ndarray:
    """Each profile costs solutions with all their slopes, so many unknowns cannot all have one.

    The widest of each kind go first. Once they agree with a Gaussian, or the work is spent, the others get
    the Gaussian's ends, stretched as much as those last profiles were.
    """
    spans, reach = expected.copy(), expected - z
    order = [
        k for k in np.argsort(reach[0] - reach[1]) if np.isfinite(reach[:, k]).all() and reach[:, k].all()
    ]
    for is_logarithm in (True, False):
        ratios: list[np.ndarray] = []
        for k in (k for k in order if bool(transform.signs[k]) == is_logarithm):
            last = np.ravel(ratios[-_AGREEMENTS:])
            is_known = len(ratios) >= _AGREEMENTS and np.isfinite(last).all()
            if is_known and (is_spent() or (np.abs(last - 1).max() < _CLOSE and not leans[k])):
                spans[:, k] = z[k] + max(last.max(), 1) * reach[:, k]
            else:
                spans[:, k] = profile(k)
                ratios.append((spans[:, k] - z[k]) / reach[:, k])
    return spans


def _coordinate(unit: np.ndarray, z: np.ndarray) -> tuple[float, np.ndarray]:
    return float(z @ unit), unit


def _are_pinned(transform: Transform, z: np.ndarray, spans: np.ndarray) -> np.ndarray:
    is_open = np.array([spans[0] <= transform.low, spans[1] >= transform.high])
    widths = np.diff(transform.clip(spans), axis=0)[0]
    is_wide = (widths > np.where(transform.signs, _WIDEST, FARTHEST)) | is_open.all(axis=0)
    # An interval that ends at a stated bound is still narrow if the data keeps it close to that bound.
    is_wide |= is_open.any(axis=0) & (
        np.ptp(transform.array(spans), axis=0) > np.ptp(transform.bounds, axis=0) / 2
    )
    return ~is_wide & (widths * np.linalg.norm(transform.priors(z)[:, :-1], axis=0) < _UNMOVED * 2 * Z95)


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
            gradient = np.array(
                [by_unknown.get(name, 0) for name in transform.names]
            ) * transform.derivatives(z)
            return (float(np.log(value)), gradient / value) if is_logarithm else (float(value), gradient)

    return function
