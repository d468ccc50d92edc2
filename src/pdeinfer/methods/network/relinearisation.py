"""Linearise again at the posterior mean, until that would not move it."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, field_values
from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.backends.pinn.training.retraining import retrain
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.methods.network.linearisation import Linearisation
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.outcomes.findings import AIM, SOLVED, rms

UNSETTLED = 2.0  # a change of the mean, in posterior standard deviations, that must not be left out
_SETTLED = 0.25  # one that is not worth another pass
_MOST_PASSES = 12
_LEAST_ALLOWANCE = 1.5  # of effort for each pass, which may otherwise take as much as the calibration
_STALLED = 0.7  # a pass that leaves this share of the gap calls for a larger network
_WORSE = 1.0  # a fall in the log-evidence that is more than chance
_RESOLUTION = 1e-5  # of the scales: no smaller change counts
_CHECKED = 512  # rows of each measured definition


def relinearise(
    latest: Linearisation, rng: np.random.Generator, budget: Budget
) -> tuple[Linearisation, float]:
    """The linearisation to use, and how far one more pass would have moved the mean.

    Where the physics has one solution, each linearisation is a prior in its own right, whose forcing includes
    the terms that it leaves out. So a later one must explain the data as well as an earlier, and while those
    terms are small it is worth one pass only.
    """
    problem, frame = latest.problem, latest.response.network.frame
    values, points, before = field_values(problem), spread(frame, None, 512, rng), None
    is_anchored, work_limit = bool(latest.data) and is_complete(problem), max(budget.spent, _LEAST_ALLOWANCE)
    last_gap, was_optional, best = math.inf if latest.data else 0.0, False, latest
    best_data_gap = math.inf
    for count in range(1, _MOST_PASSES + 1):
        budget.report(f"Updating with the data, pass {count}" if latest.data else "Estimating the error")
        mean = latest.fields.evaluate(values, points)
        sds = np.array([latest.sds(name, points) for name in problem.fields])
        sds += _RESOLUTION * np.array(frame.scales)[:, None]
        gap = float(rms((latest.response.corrected(latest.mean).evaluate(values, points) - mean) / sds).max())
        if before is not None:
            gap = min(gap, float(rms((mean - before) / sds).max()))
        data_gap = _data_gap(latest)
        gap = max(gap, data_gap)
        if not is_anchored or best_data_gap > UNSETTLED or _is_as_good(latest, best):
            best, best_data_gap = latest, data_gap
        is_optional = is_anchored and gap < UNSETTLED
        is_settled = gap < (UNSETTLED / 2 if latest.is_costly else _SETTLED)
        if is_settled or count == _MOST_PASSES or budget.is_exhausted or (is_optional and was_optional):
            break
        # A long step cannot meet both the mean and the physics, whatever the network's size.
        may_grow = not is_optional and _STALLED * last_gap < gap < math.inf
        last_gap, was_optional = gap, is_optional
        enough = float(np.clip(0.1 * np.min(rms(sds) / frame.scales), AIM, SOLVED))
        problem, aim, sites = _step(latest)
        network = retrain(problem, aim, sites, enough, rng, budget, work_limit, may_grow)
        if network is None or not math.isfinite(_misfit(latest, problem, network)):
            break
        before, latest = (
            mean,
            Linearisation.at(problem, network, latest.data, latest.scales, latest.stance, rng, sites),
        )
        budget.spent += latest.cost
        if is_optional and not _is_as_good(latest, best):
            break
    return best, gap


def _is_as_good(later: Linearisation, earlier: Linearisation) -> bool:
    return bool(earlier.unsolved) or (
        not later.unsolved and later.log_evidence > earlier.log_evidence - _WORSE
    )


def _curved(latest: Linearisation) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The measured definitions that are not linear in the fields, each with some points and values."""
    return [
        (
            name,
            rows.points[(some := slice(None, None, math.ceil(len(rows.values) / _CHECKED)))],
            rows.values[some],
        )
        for name, rows in latest.data.quantities.items()
        if (formula := latest.problem.quantities[name]).unknowns or not formula.is_linear
    ]


def _data_gap(latest: Linearisation) -> float:
    """What linearising those left out, in standard deviations of their fitted values."""
    gaps = [0.0]
    for name, points, _ in _curved(latest):
        linear = [value + change @ latest.mean for _, value, change in latest.response.of(name, points)]
        left_out = latest.fields.evaluate([latest.fitted.quantities[name]], points)[0] - np.concatenate(
            linear
        )
        sds = latest.sds(name, points) + _RESOLUTION * latest.scales[name]
        gaps.append(float(rms(left_out / sds)) if np.isfinite(left_out).all() else math.inf)
    return max(gaps)


def _misfit(latest: Linearisation, problem: Problem, fields: Network | Tangent) -> float:
    """Their sum of squares. It is infinite if one has no value."""
    total = 0.0
    for name, points, values in _curved(latest):
        errors = (fields.evaluate([problem.quantities[name]], points)[0] - values) / latest.scales[name]
        total += (
            float(np.sum(np.minimum(np.abs(errors), 1e30) ** 2)) if np.isfinite(errors).all() else math.inf
        )
    return total


def _step(latest: Linearisation) -> tuple[Problem, Tangent, list[Site]]:
    """The unknowns, fields and forced physics to go to: the mean, or the part of the way that fits best.

    The whole way may overshoot, as to where a measured logarithm has no value.
    """
    fields, sites = latest.fields, latest.response.forced_sites(latest.mean)
    response = latest.response
    shares = 0.5 ** np.arange(6) / np.abs(response.coordinates(latest.mean) - response.z).max(initial=1)
    misfits = [
        _misfit(latest, response.moved(latest.mean, s), fields.shifted(s * fields.shift)) for s in shares
    ]
    share = shares[np.argmax(np.less_equal(misfits, 2 * min(misfits)))]
    problem = response.moved(latest.mean, share)
    sites = [site.at(problem.values) for site in sites]
    if share == 1:
        return problem, fields, sites

    def between(old: Site, new: Site, points: np.ndarray) -> np.ndarray:
        assert new.targets
        return share * new.targets(points) + (1 - share) * (old.targets(points) if old.targets else 0)

    pairs = zip(latest.response.sites, sites, strict=True)
    return (
        problem,
        fields.shifted(share * fields.shift),
        [replace(new, targets=partial(between, old, new)) for old, new in pairs],
    )
