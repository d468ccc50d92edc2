"""The iterated Laplace approximation: linearise again at the posterior mean, until that would not move it.

A shift is a root mean square change of the mean, in posterior standard deviations.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.options import OPTIONS
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, field_values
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


def relinearise(
    latest: Linearisation, rng: np.random.Generator, progress: Progress
) -> tuple[Linearisation, float]:
    """Returns the linearisation to use, and the shift that one more pass would have made.

    Where the equations have one solution, each linearisation is a prior in its own right, whose discrepancy
    includes the terms that it leaves out. So a later one must explain the data as well as an earlier, and
    while those terms are small it is worth one pass only.
    """
    problem = latest.problem
    frame = latest.response.network.frame
    formulas = field_values(problem)
    points = spread(frame, None, _CHECKED_POINTS, rng)
    compares_evidence = bool(latest.data) and is_complete(problem)
    max_passes = OPTIONS.max_passes(len(latest.fields.shift))

    best = latest
    best_data_shift = math.inf
    previous_mean = None
    previous_shift = math.inf if latest.data else 0.0
    was_optional = False
    for count in range(1, max_passes + 1):
        progress.report(f"Updating with the data, pass {count}" if latest.data else "Estimating the error")
        mean = latest.fields.evaluate(formulas, points)
        sds = np.array([latest.sds(name, points) for name in problem.fields])
        sds += _RESOLUTION * np.array(frame.scales)[:, None]
        next_mean = latest.response.corrected(latest.mean).evaluate(formulas, points)
        shift = _largest_shift(next_mean - mean, sds)
        if previous_mean is not None:
            shift = min(shift, _largest_shift(mean - previous_mean, sds))
        data_shift = _data_shift(latest)
        shift = max(shift, data_shift)
        if not compares_evidence or best_data_shift > OPTIONS.large_shift or _is_as_good(latest, best):
            best = latest
            best_data_shift = data_shift

        is_optional = compares_evidence and shift < OPTIONS.large_shift
        tolerance = OPTIONS.large_shift / 2 if latest.is_costly else OPTIONS.small_shift
        if shift < tolerance or count == max_passes or (is_optional and was_optional):
            break

        # A long step cannot meet both the mean and the equations, whatever the network's size.
        may_grow = not is_optional and _STALLED * previous_shift < shift < math.inf
        relative_sd = np.min(rms(sds) / frame.scales)
        target_residual = float(np.clip(_RESIDUAL_OVER_SD * relative_sd, TRAINING_TOLERANCE, SOLVED))
        problem, target, sites = _damped_step(latest)
        network = retrain(problem, target, sites, target_residual, rng, progress, may_grow)
        if network is None or not math.isfinite(_nonlinear_misfit(latest, problem, network)):
            break
        latest = Linearisation.at(
            problem, network, latest.data, latest.scales, latest.assumptions, rng, sites
        )
        if is_optional and not _is_as_good(latest, best):
            break
        previous_mean = mean
        previous_shift = shift
        was_optional = is_optional
    return best, shift


def _largest_shift(changes: np.ndarray, sds: np.ndarray) -> float:
    """The largest shift of any field. Both arrays are [fields, points]."""
    return float(rms(changes / sds).max())


def _is_as_good(later: Linearisation, earlier: Linearisation) -> bool:
    if earlier.unsolved:
        return True
    return not later.unsolved and later.log_evidence > earlier.log_evidence - _WORSE_EVIDENCE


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


def _damped_step(latest: Linearisation) -> tuple[Problem, Tangent, list[Site]]:
    """The unknowns, the fields and the forced equations at the next point of linearisation.

    It is the longest step towards the posterior mean whose misfit is within twice the least. The whole step
    may overshoot, as to where a measured logarithm has no value.
    """
    fields = latest.fields
    response = latest.response
    forced_sites = response.forced_sites(latest.mean)
    # No transformed parameter moves by more than 1.
    lengths = _STEP_LENGTHS / np.abs(response.coordinates(latest.mean) - response.z).max(initial=1)
    misfits = [
        _nonlinear_misfit(latest, response.moved(latest.mean, length), fields.shifted(length * fields.shift))
        for length in lengths
    ]
    is_acceptable = np.less_equal(misfits, 2 * min(misfits))
    length = lengths[np.argmax(is_acceptable)]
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
