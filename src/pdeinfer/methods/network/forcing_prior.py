"""The physics-informed prior with the doubt in the equations: they hold up to a smooth random forcing.

Without data there is no doubt, so the same steps solve the physics, and the bands show the numerical error.
"""

import math
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.collocation import field_values
from pdeinfer.backends.pinn.residuals.sampling import uniform
from pdeinfer.backends.pinn.residuals.splitting import recut
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.backends.pinn.training.solving import calibrated
from pdeinfer.data.table import Measurements
from pdeinfer.methods.accuracy import held_to_resolution, network_error
from pdeinfer.methods.network.linearisation import Linearisation, Stance
from pdeinfer.methods.network.relinearisation import UNSETTLED
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete, open_axes, open_holes
from pdeinfer.outcomes.findings import AIM, NEGLIGIBLE, Findings, Verdict, departures, quantity_scales, rms

_CONTRADICTED = math.log(30)  # the Bayes factor for doubt, against the physics as written
_OPEN = 0.2  # a field is undetermined if its standard deviation is this share of its scale


def begin(
    problem: Problem,
    data: Measurements,
    rng: np.random.Generator,
    budget: Budget,
    stance: Stance,
    network: Network | None,
) -> Linearisation:
    """At `network`, or else at one that is calibrated on the physics."""
    fields = (network and recut(network, problem)) or calibrated(problem, AIM, data.values, rng, budget)
    scales = quantity_scales(problem, data, fields.frame, fields.evaluate)
    return Linearisation.at(problem, fields, data, scales, stance, rng)


def revised(findings: Findings, last: Linearisation, rng: np.random.Generator) -> Findings:
    """For the same linearisation, with a few rows more or less."""
    points = uniform(last.response.network.frame, 1024, rng)
    return replace(findings, noise=_noise(last), uncertainty=_uncertainty(last, points))


def _noise(last: Linearisation) -> dict[str, float]:
    return {name: float(np.median(sds)) for name, sds in last.noise.items()}


def _uncertainty(last: Linearisation, points: np.ndarray) -> dict[str, float]:
    return {name: float(rms(last.sds(name, points))) for name in last.problem.fields}


def _is_material(first: Linearisation, last: Linearisation) -> bool:
    """Data with no noise would contradict the network's own error, too."""
    physics = first.response.forced(0 * first.mean)
    for name, rows in last.data.quantities.items():
        points = rows.points[:: len(rows.points) // 512 + 1]
        before = physics.evaluate([first.problem.quantities[name]], points)
        moved = rms(last.fields.evaluate([last.fitted.quantities[name]], points) - before)
        if moved > NEGLIGIBLE * last.scales[name] and moved > 2 * network_error(first, name, points):
            return True
    return False


def describe(first: Linearisation, last: Linearisation, gap: float, rng: np.random.Generator) -> Findings:
    problem, frame = last.fitted, last.response.network.frame
    values, points, complete = field_values(problem), uniform(frame, 1024, rng), is_complete(problem)
    sds = _uncertainty(last, points)
    physics = first.response.forced(0 * first.mean).evaluate(values, points)
    moved = dict(
        zip(problem.fields, rms(last.fields.evaluate(values, points) - physics).tolist(), strict=True)
    )

    warnings = last.unsolved
    if gap > UNSETTLED:
        warnings.append(
            "The fit did not settle: another pass would move it by more than its bands. "
            "Check the units and the constants, add conditions, or shorten the domain."
        )
    converged = not warnings
    loose = [
        name for name, scale in zip(problem.fields, frame.scales, strict=True) if sds[name] > _OPEN * scale
    ]
    undetermined = () if complete else tuple(loose)
    if undetermined:
        places = [f"along {problem.coordinates[axis]}" for axis in open_axes(problem)]
        along = " and ".join(places + [f"at {name}" for name in open_holes(problem)])
        cure = f"Add {f'conditions {along}' if along else 'equations'}, or measurements."
        warnings.append(Verdict(f"Left undetermined: {', '.join(undetermined)}. {cure}"))
    # The physics as written is linearised best at its own solution, if it has only one.
    odds = last.evidence(True, rng) - (first if complete else last).evidence(False, rng) if last.data else 0
    findings = Findings(
        converged=converged,
        physics_contradicted=bool(odds > _CONTRADICTED) and _is_material(first, last),
        noise=_noise(last),
        departures=departures(problem, frame, last.fields.evaluate, rng),
        moved=moved if last.data and complete else {},
        uncertainty=sds,
        undetermined=undetermined,
        warnings=tuple(warnings),
    )
    return held_to_resolution(findings, last)
