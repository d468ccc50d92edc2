"""Estimates with 95% intervals, for the unknowns and for numbers derived from them."""

import math
from collections.abc import Callable, Mapping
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
from pdeinfer.uncertainty.profile import Function, Profile


@dataclass(frozen=True)
class IntervalOptions:
    """Distances are in the transformed parameters, in which 0.05 is about 5% of a value."""

    # Intervals that are all narrower are not profiled: a profile's ends would move by under 3% of that.
    wald_half_width: float = 0.05
    # The same where solves are costly. The ends then move by up to 15%, but the width by only 3%.
    costly_wald_half_width: float = 0.3
    # With more coordinates a solve counts as costly, since a fine one takes seconds.
    most_cheap_coordinates: int = 2
    # An unknown within so many half-widths of a bound may reach it along another's profile.
    bound_clearance: float = 2
    # After this many profiles in a row agree with Wald's intervals, the narrower unknowns will agree too.
    agreements: int = 3
    # The relative difference in their ends that counts as agreement, which is about a profile's own error.
    agreement: float = 0.05
    # An interval is open if it reaches this far, a factor of a thousand. No user needs to know where it ends.
    farthest: float = 7.0
    # An unknown of one sign is not identified if its interval spans a larger factor.
    widest_factor: float = 100
    # Nor is one whose interval keeps this share of its prior's width: the prior then says more than the data.
    prior_share: float = 0.7


INTERVALS = IntervalOptions()


@dataclass(frozen=True)
class Intervals:
    unknowns: dict[str, Estimate]
    derived: dict[str, Estimate]
    correlations: tuple[tuple[float, ...], ...]
    sentences: tuple[str, ...]  # warnings on what the data does not determine
    profiles: tuple[Profile, ...]  # of the unknowns

    def traces(self, transform: Transform) -> dict[str, tuple[tuple[float, float], ...]]:
        """The pairs (value, deviance) along the profile of each unknown that was profiled."""
        traces = {}
        for name, profile in zip(transform.names, self.profiles, strict=True):
            if profile.trace:
                pairs = [(transform.values(point.z)[name], root**2) for root, point in profile.trace]
                traces[name] = tuple(sorted(pairs))
        return traces


def widest_wald(problem: Problem) -> float:
    """The half-width up to which the profiles of this problem are not worth their solves."""
    is_cheap = len(problem.coordinates) <= INTERVALS.most_cheap_coordinates
    return INTERVALS.wald_half_width if is_cheap else INTERVALS.costly_wald_half_width


def intervals(
    problem: Problem,
    transform: Transform,
    objective: Objective,
    best: Point,
    linear: float,
    is_spent: Callable[[], bool] = lambda: False,
) -> Intervals:
    """Wald intervals if the likelihood is nearly Gaussian, and otherwise profile likelihood intervals.

    It counts as Gaussian if each transformed parameter's half-width is below `linear`, and none is near a
    bound. `is_spent` says when the profiles have used up their budget.
    """
    curvature = Curvature(best)
    box = transform.low, transform.high
    unit_vectors = np.eye(len(transform))
    sds = np.array([curvature.sd(unit) for unit in unit_vectors])
    # An unknown that is near a bound changes the intervals of the others.
    distance_to_bound = np.minimum(best.z - transform.low, transform.high - best.z)
    is_near_bound = (distance_to_bound < INTERVALS.bound_clearance * Z95 * sds) & (len(transform) > 1)
    is_narrow = (Z95 * sds < linear) & ~is_near_bound
    is_gaussian = bool(np.all(np.isinf(sds) | is_narrow))

    profiles = [Profile(objective, box, best, partial(_component, unit)) for unit in unit_vectors]
    if is_gaussian:
        ends = best.z + Z95 * np.outer([-1, 1], sds)
    else:
        # Where solves are costly, a narrow interval is not profiled for the sake of a wider one.
        is_costly = linear > INTERVALS.wald_half_width
        needs_profile = (Z95 * sds >= INTERVALS.wald_half_width) | is_near_bound | (not is_costly)
        ends = _profiled_ends(transform, best.z, sds, profiles, needs_profile, is_near_bound, is_spent)
    unknowns = _estimates_of_unknowns(transform, best.z, sds, ends)

    derived = {}
    for name, formula in problem.derived.items():
        if unknowns.keys() >= set(formula.unknowns):
            in_logs = _is_positive(formula, transform)
            profile = Profile(objective, box, best, _function(formula, transform, in_logs))
            inputs = {other: unknowns[other] for other in formula.unknowns}
            derived[name] = _estimate_of_derived(profile, curvature, inputs, in_logs, is_gaussian)

    covariance = curvature.covariance
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    sentences = unidentified_sentences(transform, best.z, unknowns, correlations, covariance)
    return Intervals(unknowns, derived, tuple(map(tuple, correlations.tolist())), sentences, tuple(profiles))


def _estimates_of_unknowns(
    transform: Transform, z: np.ndarray, sds: np.ndarray, ends: np.ndarray
) -> dict[str, Estimate]:
    """Convert the transformed parameters, their sds and their intervals' ends to the unknowns' units."""
    values = transform.array(z)
    value_sds = transform.derivatives(z) * sds
    lows, highs = transform.array(ends)
    are_identified = _are_identified(transform, z, ends)
    return {
        name: _estimate(values[index], value_sds[index], lows[index], highs[index], are_identified[index])
        for index, name in enumerate(transform.names)
    }


def _estimate_of_derived(
    profile: Profile, curvature: Curvature, inputs: Mapping[str, Estimate], in_logs: bool, is_gaussian: bool
) -> Estimate:
    """The estimate of a number derived from the unknowns `inputs`.

    With `in_logs`, the function of `profile` is the logarithm of that number.
    """
    value, gradient = profile.function(profile.best.z)
    sd = curvature.sd(gradient)
    if is_gaussian or not 0 < sd < math.inf:
        low, high = value + Z95 * sd * np.array([-1, 1])
    else:
        low, high = profile.ends(sd, INTERVALS.farthest if in_logs else 5 * Z95 * sd)

    if all(estimate.identified for estimate in inputs.values()):
        widest = math.log(INTERVALS.widest_factor) if in_logs else math.inf
    else:
        # Then a wide interval is that of a prior or a bound, and not of the data.
        widest = 1 if in_logs else abs(value)
    is_identified = high - low < widest
    if in_logs:
        with np.errstate(over="ignore"):
            value, low, high = np.exp([value, low, high])
        sd = sd * value
    return _estimate(value, sd, low, high, is_identified)


def _wald_ends(transform: Transform, z: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """The ends of Wald intervals, as transformed parameters: [2, unknowns].

    An interval is symmetric in the logarithm of an unknown of one sign, and in the value of any other.
    """
    offsets = Z95 * np.outer([-1, 1], sds)
    is_symmetric_in_z = transform.is_linear | (transform.signs != 0)
    asinh_z = np.where(is_symmetric_in_z, 0, z)  # the others are zeroed, as their sinh could overflow
    symmetric_in_value = np.arcsinh(np.sinh(asinh_z) + np.cosh(asinh_z) * offsets)
    return np.where(is_symmetric_in_z, z + offsets, symmetric_in_value)


def _profiled_ends(
    transform: Transform,
    z: np.ndarray,
    sds: np.ndarray,
    profiles: list[Profile],
    needs_profile: np.ndarray,
    is_near_bound: np.ndarray,
    is_spent: Callable[[], bool],
) -> np.ndarray:
    """The ends of profile likelihood intervals, as transformed parameters: [2, unknowns].

    A profile costs several solves with their Jacobians, so many unknowns cannot all have one. Among the
    unknowns of one sign, and then among the rest, the widest go first. Once their profiles agree with Wald's
    intervals, or the budget is spent, the others get Wald's, stretched as much as the last profiles were.
    """
    ends = _wald_ends(transform, z, sds)
    wald_offsets = ends - z
    can_profile = needs_profile & np.isfinite(wald_offsets).all(axis=0) & wald_offsets.all(axis=0)
    widest_first = np.argsort(wald_offsets[0] - wald_offsets[1])
    has_one_sign = transform.signs != 0
    for in_group in (has_one_sign, ~has_one_sign):
        stretches: list[np.ndarray] = []  # of each profile's two ends, over Wald's
        for index in widest_first:
            if not (in_group[index] and can_profile[index]):
                continue
            recent = np.ravel(stretches[-INTERVALS.agreements :])
            may_skip = False
            if len(stretches) >= INTERVALS.agreements and np.isfinite(recent).all():
                agrees_with_wald = np.abs(recent - 1).max() < INTERVALS.agreement and not is_near_bound[index]
                may_skip = is_spent() or agrees_with_wald
            if may_skip:
                ends[:, index] = z[index] + max(recent.max(), 1) * wald_offsets[:, index]
                continue
            if sds[index] > 0:
                ends[:, index] = profiles[index].ends(sds[index], INTERVALS.farthest)
            else:
                ends[:, index] = z[index]
            if profiles[index].failure and Z95 * sds[index] < INTERVALS.wald_half_width:
                # It was profiled only for the sake of a wider interval. Alone, it would have had Wald's.
                profiles[index].failure = None
                ends[:, index] = z[index] + wald_offsets[:, index]
            stretches.append((ends[:, index] - z[index]) / wald_offsets[:, index])
    return ends


def _component(unit: np.ndarray, z: np.ndarray) -> tuple[float, np.ndarray]:
    """The component of `z` along a unit vector, and its gradient."""
    return float(z @ unit), unit


def _are_identified(transform: Transform, z: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether the data confines each unknown much more than its bounds and its prior do."""
    reaches_low = ends[0] <= transform.low
    reaches_high = ends[1] >= transform.high
    widths = np.diff(transform.clip(ends), axis=0)[0]
    is_wide = widths > np.where(transform.signs, math.log(INTERVALS.widest_factor), INTERVALS.farthest)
    is_wide |= reaches_low & reaches_high
    # An interval that ends at a stated bound is still narrow if the data keeps it close to that bound.
    covers_half = np.ptp(transform.array(ends), axis=0) > np.ptp(transform.bounds, axis=0) / 2
    is_wide |= (reaches_low | reaches_high) & covers_half
    inverse_prior_sds = np.linalg.norm(transform.priors(z)[:, :-1], axis=0)  # zero where there is no prior
    is_narrower_than_prior = widths * inverse_prior_sds < INTERVALS.prior_share * 2 * Z95
    return ~is_wide & is_narrower_than_prior


def _estimate(value: float, sd: float, low: float, high: float, identified: bool) -> Estimate:
    if not sd < high - low:
        # The likelihood is flat at the estimate and steep beyond, so the interval gives the better sd.
        sd = (high - low) / (2 * Z95)
    return Estimate(float(value), float(sd), float(low), float(high), bool(identified))


def _is_positive(formula: Formula, transform: Transform) -> bool:
    """Whether the signs of the unknowns imply that a formula is positive."""
    signs = zip(transform.names, transform.signs, strict=True)
    signed = {symbol(name): int(sign) * sympy.Dummy(positive=True) for name, sign in signs if sign}
    return bool(formula.expression.xreplace(signed).is_positive)


def _function(formula: Formula, transform: Transform, in_logs: bool) -> Function:
    """A derived number, or its logarithm, as a function of the transformed parameters."""

    def function(z: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, _, by_unknown = formula.at(transform.values(z)).on_grid([0] * formula.dimension, {})
            by_values = np.array([by_unknown.get(name, 0) for name in transform.names])
            gradient = by_values * transform.derivatives(z)
            if in_logs:
                return float(np.log(value)), gradient / value
            return float(value), gradient

    return function
