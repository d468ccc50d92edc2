"""The iterated Laplace approximation: linearise again at the posterior mean, until that would not move it.

A shift is a root mean square change of the mean, in posterior standard deviations.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.forcing_prior.pooling import JointPosterior
from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.retraining import retrain
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.outcomes.findings import SOLVED, TRAINING_TOLERANCE, rms
from pdeinfer.scales.sampling import spread

_STALLED = 0.7  # a pass that leaves this share of the shift calls for a larger network
_WORSE_EVIDENCE = 1.0  # a fall in the log evidence that is more than chance
_RESOLUTION = 1e-5  # as a share of the scales; no smaller change counts
_RESIDUAL_OVER_SD = 0.1  # the target of retraining
_CHECKED_POINTS = 512  # in the domain, and among the rows of each measured definition
_STEP_LENGTHS = 0.5 ** np.arange(6)
_LARGEST_RESIDUAL = 1e30  # so that its square does not overflow


class Step(NamedTuple):
    """Where to linearise one experiment next."""

    problem: Problem
    network: Network
    sites: list[Site]  # the forced equations, which it solves


def relinearise(
    posterior: JointPosterior,
    update: Callable[[Sequence[Step]], JointPosterior],
    rng: np.random.Generator,
    progresses: Sequence[Progress],
) -> tuple[JointPosterior, list[float]]:
    """Returns the posterior to use, and the shift that one more pass would have made in each experiment.

    `update` gives the posterior under the next linearisations.

    Where the equations have one solution, each linearisation is a prior in its own right, whose discrepancy
    includes the terms that it leaves out. So a later one must explain the data as well as an earlier, and
    while those terms are small it is worth one pass only.
    """
    latest = posterior.linearisations
    has_data = any(part.data for part in latest)
    compares_evidence = has_data and all(is_complete(part.problem) for part in latest)
    max_passes = NETWORK.max_passes(max(len(part.fields.shift) for part in latest))
    is_costly = any(part.linear.hyperposterior.is_costly for part in latest)
    tolerance = NETWORK.large_shift / 2 if is_costly else NETWORK.small_shift
    points = [spread(part.fields.frame, None, _CHECKED_POINTS, rng) for part in latest]

    best = posterior
    best_data_shift = math.inf
    checks: list[_Check] = []
    previous_shift = math.inf if has_data else 0.0
    was_optional = False
    for count in range(1, max_passes + 1):
        progresses[0].report(f"Updating with the data, pass {count}" if has_data else "Estimating the error")
        checks = [_checked(*arguments) for arguments in zip_longest(latest, points, checks)]
        shift = max(check.shift for check in checks)
        if (
            not compares_evidence
            or best_data_shift > NETWORK.large_shift
            or _is_as_good(latest, best.linearisations)
        ):
            best = posterior
            best_data_shift = max(check.data_shift for check in checks)
        is_optional = compares_evidence and shift < NETWORK.large_shift
        if shift < tolerance or count == max_passes or (is_optional and was_optional):
            break

        # A long step cannot meet both the mean and the equations, whatever the network's size.
        may_grow = not is_optional and _STALLED * previous_shift < shift < math.inf
        steps = _retrained(latest, checks, may_grow, rng, progresses)
        if steps is None:
            break
        posterior = update(steps)
        latest = posterior.linearisations
        if is_optional and not _is_as_good(latest, best.linearisations):
            break
        previous_shift = shift
        was_optional = is_optional
    return best, [check.shift for check in checks]


class _Check(NamedTuple):
    """How far one experiment is from convergence."""

    mean: np.ndarray  # of the fields at the checked points
    shift: float
    data_shift: float  # its part from measured definitions
    relative_sd: float  # of the best determined field, over its scale


def _checked(latest: Linearisation, points: np.ndarray, previous: _Check | None) -> _Check:
    """The shift is that of one step of the chord method, or that of the last pass if it was smaller."""
    formulas = latest.problem.field_formulas
    scales = np.array(latest.fields.frame.scales)
    mean = latest.fields.evaluate(formulas, points)
    sds = np.array([latest.sds(name, latest.problem.to_real(points)) for name in latest.problem.fields])
    sds += _RESOLUTION * scales[:, None]
    others = [latest.response.corrected(latest.mean).evaluate(formulas, points)]
    if previous:
        others.append(previous.mean)
    shift = min(float(rms((other - mean) / sds).max()) for other in others)
    data_shift = _data_shift(latest)
    return _Check(mean, max(shift, data_shift), data_shift, float(np.min(rms(sds) / scales)))


def _is_as_good(later: Sequence[Linearisation], earlier: Sequence[Linearisation]) -> bool:
    if any(part.unsolved for part in earlier):
        return True
    if any(part.unsolved for part in later):
        return False
    after, before = (sum(part.linear.sample.log_evidence for part in parts) for parts in (later, earlier))
    # The Monte Carlo errors of the experiments' evidences are independent.
    return after > before - _WORSE_EVIDENCE * math.sqrt(len(later))


def _retrained(
    latest: Sequence[Linearisation],
    checks: Sequence[_Check],
    may_grow: bool,
    rng: np.random.Generator,
    progresses: Sequence[Progress],
) -> list[Step] | None:
    """Networks that are a damped step towards the mean. None if a switch or a definition forbids one."""
    length = _step_length(latest)
    steps = []
    for part, check, progress in zip(latest, checks, progresses, strict=True):
        tolerance = float(np.clip(_RESIDUAL_OVER_SD * check.relative_sd, TRAINING_TOLERANCE, SOLVED))
        problem, target, sites = _damped_step(part, length)
        network = retrain(problem, target, sites, tolerance, rng, progress, may_grow)
        if network is None or not math.isfinite(_nonlinear_misfit(part, problem, network)):
            return None
        steps.append(Step(problem, network, sites))
    return steps


def _nonlinear_measurements(latest: Linearisation) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The name and some points and values of each measured definition that is not linear in the fields."""
    for name, rows in latest.data.quantities.items():
        formula = latest.problem.quantities[name]
        if formula.unknowns or not formula.is_linear:
            stride = math.ceil(len(rows.values) / _CHECKED_POINTS)
            yield name, rows.points[::stride], rows.values[::stride]


def _data_shift(latest: Linearisation) -> float:
    """The largest error from linearising a measured definition, in its posterior standard deviations."""
    shifts = [0.0]
    for name, points, _ in _nonlinear_measurements(latest):
        blocks = [value + jacobian @ latest.mean for _, value, jacobian in latest.response.of(name, points)]
        exact = latest.fields.evaluate([latest.fitted.quantities[name]], points)[0]
        errors = exact - np.concatenate(blocks)
        sds = latest.sds(name, points) + _RESOLUTION * latest.scales[name]
        shifts.append(float(rms(errors / sds)) if np.isfinite(errors).all() else math.inf)
    return max(shifts)


def _nonlinear_misfit(latest: Linearisation, problem: Problem, fields: Network | Tangent) -> float:
    """The scaled sum of squares of the nonlinear measurements. It is infinite if one has no value."""
    total = 0.0
    for name, points, measured in _nonlinear_measurements(latest):
        predicted = fields.evaluate([problem.quantities[name]], points)[0]
        residuals = (predicted - measured) / latest.scales[name]
        if not np.isfinite(residuals).all():
            return math.inf
        total += float(np.sum(np.minimum(np.abs(residuals), _LARGEST_RESIDUAL) ** 2))
    return total


def _step_length(latest: Sequence[Linearisation]) -> float:
    """The longest step towards the posterior mean whose misfit is within twice the least.

    The whole step may overshoot, as to where a measured logarithm has no value.
    """
    # No transformed parameter moves by more than 1.
    changes = np.concatenate([part.response.coordinates(part.mean) - part.response.z for part in latest])
    lengths = _STEP_LENGTHS / np.abs(changes).max(initial=1)
    misfits = np.zeros(len(lengths))
    for part in latest:
        for index, length in enumerate(lengths):
            fields = part.fields.shifted(length * part.fields.shift)
            misfits[index] += _nonlinear_misfit(part, part.response.moved(part.mean, length), fields)
    return float(lengths[np.argmax(misfits <= 2 * misfits.min())])


def _damped_step(latest: Linearisation, length: float) -> tuple[Problem, Tangent, list[Site]]:
    """The unknowns, the fields and the forced equations, a share `length` of the way to the mean."""
    fields = latest.fields
    response = latest.response
    forced_sites = response.forced_sites(latest.mean)
    problem = response.moved(latest.mean, length)
    sites = [site.at(problem.values) for site in forced_sites]
    if length == 1:
        return problem, fields, sites

    def blended_forcing(old: Site, new: Site, points: np.ndarray) -> np.ndarray:
        assert new.targets
        new_forcing = new.targets(points)
        old_forcing = old.targets(points) if old.targets else 0
        return length * new_forcing + (1 - length) * old_forcing

    blended_sites = [
        replace(new, targets=partial(blended_forcing, old, new))
        for old, new in zip(response.sites, sites, strict=True)
    ]
    return problem, fields.shifted(length * fields.shift), blended_sites
