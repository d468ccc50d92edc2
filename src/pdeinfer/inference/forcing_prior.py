"""The physics-informed prior with the doubt in the equations: they hold up to a smooth random forcing.

Without data there is no doubt, so the same steps solve the physics, and the bands show the numerical error.
"""

import math

import numpy as np

from pdeinfer.inference.findings import AIM, SOLVED, Findings, departures, quantity_scales, rms
from pdeinfer.inference.linearisation import Linearisation
from pdeinfer.inference.posterior import TangentMixture
from pdeinfer.inference.summarise import summarise
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.calibration import calibrate
from pdeinfer.network.collocation import field_values
from pdeinfer.network.following import follow
from pdeinfer.network.sampling import spread, uniform
from pdeinfer.network.training import Effort
from pdeinfer.problem import Problem
from pdeinfer.problem.completeness import is_complete, open_axes

_MOST_PASSES = 10
_LEAST_ALLOWANCE = 1.5  # of effort for each pass, which may otherwise take as much as the calibration
_PASS_EFFORT = 1.0  # beside its training
_STALLED = 0.7  # a pass that leaves this share of the gap calls for a larger network
_WORSE = 2.0  # a fall in the log-evidence that is more than chance
_SETTLED = 0.25  # a change of the mean, in posterior standard deviations, that is not worth another pass
_UNSETTLED = 2.0  # one that counts as a failure to converge
_RESOLUTION = 1e-5  # of the scales: no smaller change counts
_CONTRADICTED = math.log(30)  # the Bayes factor for doubt, against the physics as written
_OPEN = 0.2  # a field is undetermined if its standard deviation is this share of its scale


def infer(
    problem: Problem, data: Measurements, rng: np.random.Generator, effort: Effort
) -> tuple[TangentMixture, Findings]:
    measured = {name: readings.values for name, readings in data.quantities.items()}
    network = calibrate(problem, AIM, rng, effort, measured).network
    scales = quantity_scales(problem, data, network.frame, network.evaluate)
    first = Linearisation(problem, network, data, scales, rng)
    last, gap = _settle(first, rng, effort)
    effort.report("Summing up")
    return summarise(last, rng), _findings(first, last, gap, rng)


def _settle(latest: Linearisation, rng: np.random.Generator, effort: Effort) -> tuple[Linearisation, float]:
    """Linearise again at the posterior mean until that would not move it. Return by how much it would.

    Where the physics has one solution, each linearisation is a prior in its own right, whose forcing includes
    the terms that it leaves out. One that explains the data better is then welcome, but worth one pass only.
    """
    problem, frame = latest.problem, latest.response.network.frame
    values, points, before = field_values(problem), spread(frame, None, 512, rng), None
    is_anchored, allowance = bool(latest.data) and is_complete(problem), max(effort.spent, _LEAST_ALLOWANCE)
    last_gap, was_optional = math.inf if latest.data else 0.0, False
    for count in range(1, _MOST_PASSES + 1):
        effort.report(f"Updating with the data, pass {count}" if latest.data else "Estimating the error")
        mean = latest.fields.values(values, points)
        sds = np.array([latest.sds(name, points) for name in problem.fields])
        sds += _RESOLUTION * np.array(frame.scales)[:, None]
        corrected, data_gap = latest.response.corrected(latest.mean).values(values, points), _data_gap(latest)
        gap = max(float(rms((corrected - mean) / sds).max()), data_gap)
        if before is not None:
            gap = min(gap, float(rms((mean - before) / sds).max()))
        if DEBUG:
            print(
                "gap",
                gap,
                len(latest.response.network.weights),
                f"{latest.error:.1e} {latest.departure:.1e}",
                effort.spent,
                latest.log_evidence,
            )
        is_optional = is_anchored and gap < _UNSETTLED
        if gap < _SETTLED or count == _MOST_PASSES or effort.is_exhausted or (is_optional and was_optional):
            break
        was_optional = is_optional
        # A long step cannot meet both the mean and the physics, whatever the network's size.
        may_grow, last_gap = not is_optional and gap > _STALLED * last_gap, gap
        enough = float(np.clip(0.1 * np.min(rms(sds) / frame.scales), AIM, SOLVED))
        network = follow(problem, latest.fields, latest.sites, enough, rng, effort, allowance, may_grow)
        trial = Linearisation(problem, network, latest.data, latest.scales, rng, latest.sites)
        effort.spent += _PASS_EFFORT
        if DEBUG:
            print("  trial", f"{trial.error:.1e} {trial.departure:.1e}", trial.log_evidence)
        if is_optional and (trial.unsolved or trial.log_evidence < latest.log_evidence - _WORSE):
            break
        before, latest = mean, trial
    return latest, gap


DEBUG = False


def _data_gap(latest: Linearisation) -> float:
    """What linearising the measured definitions left out, in standard deviations of their fitted values."""
    gaps = [0.0]
    for name, readings in latest.data.quantities.items():
        if not (formula := latest.problem.quantities[name]).is_linear:
            points = readings.points[:: math.ceil(len(readings.points) / 512)]
            linear = [value + change @ latest.mean for _, value, change in latest.response.of(name, points)]
            left_out = latest.fields.values([formula], points)[0] - np.concatenate(linear)
            gaps.append(float(rms(left_out / (latest.sds(name, points) + _RESOLUTION * latest.scales[name]))))
    return max(gaps)


def _findings(first: Linearisation, last: Linearisation, gap: float, rng: np.random.Generator) -> Findings:
    problem, frame = last.problem, last.response.network.frame
    values, points, complete = field_values(problem), uniform(frame, 1024, rng), is_complete(problem)
    sds = {name: float(rms(last.sds(name, points))) for name in problem.fields}
    physics = first.response.forced(0 * first.mean).values(values, points)
    moved = dict(zip(problem.fields, rms(last.fields.values(values, points) - physics).tolist(), strict=True))

    warnings = last.unsolved
    if gap > _UNSETTLED:
        warnings.append(
            f"The fit did not settle: another pass would move it by {gap:.2g} standard deviations. "
            "Check the units and the constants, add conditions, or shorten the domain."
        )
    converged = not warnings
    loose = [
        name for name, scale in zip(problem.fields, frame.scales, strict=True) if sds[name] > _OPEN * scale
    ]
    undetermined = () if complete else tuple(loose)
    if undetermined:
        along = " and ".join(problem.coordinates[axis] for axis in open_axes(problem))
        warnings.append(
            f"Left undetermined: {', '.join(undetermined)}. "
            f"Add {f'conditions along {along}' if along else 'equations'}, or measurements."
        )
    # The physics as written is linearised best at its own solution, if it has only one.
    exact = (first if complete else last).evidence_without_doubt(rng) if last.data else math.inf
    return Findings(
        converged=converged,
        physics_contradicted=bool(last.log_evidence - exact > _CONTRADICTED),
        noise={name: float(np.median(sds)) for name, sds in last.noise.items()},
        departures=departures(problem, frame, last.fields.values, rng),
        moved=moved if last.data and complete else {},
        uncertainty=sds,
        undetermined=undetermined,
        warnings=tuple(warnings),
    )
