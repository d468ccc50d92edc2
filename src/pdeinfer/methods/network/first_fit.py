"""Values of the unknowns, and a network, that fit data and physics roughly."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.balance import plausible
from pdeinfer.backends.pinn.training.joint import JointTraining
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.misfit import FALSE_ALARMS, structure
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import median
from pdeinfer.methods.solver.solver_method import scanned
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import data_scales, thinned

_ROWS = 1200  # in all, for each coordinate beyond the first
_GOOD = 0.05  # a sum of the scaled residuals of physics and data
_FAR = 4 * math.log(10)  # from the balance of the terms, a guess is likely to be on a plateau
_LOST = 1e-3  # of the value that the smoothed data suggests
_PATIENCE = 30  # of effort, after which no other start is tried


def first_fits(
    problem: Problem, data: Measurements, rng: np.random.Generator, budgets: Sequence[Budget], may_scan: bool
) -> tuple[Problem, list[Network | None]]:
    """For all the experiments. No network is needed where the solver has found the values."""
    # Training on one experiment cannot see what the others fix, nor can it move a switch.
    is_hard = len(budgets) > 1 or bool(event_parameters(problem))
    if (
        (may_scan or is_hard)
        and problem.unknowns
        and (values := scanned(problem, data, rng, budgets[0].report))
    ):
        return problem.at(values), [None] * len(budgets)
    found, networks = [], list[Network | None]()
    for own, rows, budget in zip(problem.experiments, data.parts, budgets, strict=True):
        fitted, network = _first_fit(
            own.holding(event_parameters(own)), rows, rng, budget, not (may_scan or is_hard)
        )
        found.append(fitted.values)
        networks.append(network)
    return problem.at({**problem.values, **median(found)}), networks


def second_opinion(
    problem: Problem, data: Measurements, rng: np.random.Generator, budget: Budget
) -> Mapping[str, float]:
    """Values from one training. A network follows the data from its first step, and so meets other optima."""
    transform, near, _ = plausible(problem, data.values, rng)
    return _joint(problem, data, transform, rng, budget)[0].train(near, 0.1)[1].values


def _joint(
    problem: Problem, data: Measurements, transform: Transform, rng: np.random.Generator, budget: Budget
) -> tuple[JointTraining, Measurements]:
    """With the rows that it trains on."""
    scales = data_scales(data)
    some = thinned(data, _ROWS * max(len(problem.coordinates) - 1, 1) // math.isqrt(len(scales) + 1), rng)
    groups = []
    for name, readings in some.quantities.items():
        sds = readings.sd + 1e-6 * scales[name]
        trust = np.nan_to_num(np.minimum(np.nanmedian([*sds, scales[name]]) / sds, 3), nan=1)
        weights = trust / scales[name] / math.sqrt(len(some))
        groups.append(Rows([problem.quantities[name]], readings.points, weights[None], readings.values[None]))

    def misfit(network: Network, fitted: Problem) -> tuple[float, float]:
        smooth, total = 0.0, 0.0
        for name, rows in zip(some.quantities, groups, strict=True):
            residual = Rows([fitted.quantities[name]], rows.points, rows.weights, rows.targets).residual(
                network
            )
            chance, visible = structure(rows.points, residual.T)
            smooth, total = smooth + visible * (chance < FALSE_ALARMS), total + np.sum(residual**2)
        return math.sqrt(smooth), math.sqrt(max(total - smooth, 0))

    return JointTraining(problem, transform, groups, data.values, misfit, rng, budget), some


def _first_fit(
    problem: Problem, data: Measurements, rng: np.random.Generator, budget: Budget, may_scan: bool
) -> tuple[Problem, Network]:
    """After a poor fit from the guesses, other starts are tried."""
    transform, near, centre = plausible(problem, data.values, rng)
    (joint, some), found = _joint(problem, data, transform, rng, budget), []

    def is_good(z: np.ndarray, first_strength: float) -> bool:
        z = _gauged(problem, transform, transform.clip(z), some, rng, budget)
        training, fitted = joint.train(z, first_strength)
        # A term that swamps the others also makes their scaled residual vanish.
        has_fled = np.abs(transform.of(fitted.values) - z).max(initial=0) > 2 * _FAR
        found.append(
            (training.error + joint.misfit(training.network, fitted)[0] + has_fled, fitted, training.network)
        )
        return found[-1][0] < _GOOD or not transform

    smoothed = {} if problem.functions else gradient_matching_estimate(problem, data, transform, near, rng)
    near, is_blind = (
        transform.of(transform.values(near) | smoothed),
        np.isin(transform.names, list(smoothed), invert=True),
    )
    is_flat = np.abs(centre - transform.start).max(initial=0, where=is_blind) > _FAR
    if is_flat or not is_good(near, 0.1):
        # A scan needs hundreds of solutions, which only a coarse grid gives in time.
        if may_scan and (values := scanned(problem, data, rng, budget.report)):
            return problem.at(values), joint.train(transform.of(values), 0.3)[0].network
        for start in [(near, 0.1)] * bool(is_flat) + [
            (centre + shift * ~transform.is_basis_coefficient, 0.01) for shift in (0, 3, -3)
        ]:
            if (found and budget.spent > _PATIENCE) or is_good(*start):
                break
    _, fitted, network = min(found, key=lambda entry: entry[0])
    # Where an axis is stretched, training can silence its own ripples by taking their coefficient to zero.
    if lost := {name: own for name, own in smoothed.items() if abs(fitted.values[name]) < _LOST * abs(own)}:
        fitted, network = _first_fit(
            problem.at({**fitted.values, **lost}).holding(lost), data, rng, budget, False
        )
    return problem.at({**fitted.values, **lost}), network


def _gauged(
    problem: Problem,
    transform: Transform,
    z: np.ndarray,
    data: Measurements,
    rng: np.random.Generator,
    budget: Budget,
) -> np.ndarray:
    """First fit the gauges, or the fields would bend to make up for them."""
    problem, scales = problem.at(transform.values(z)), data_scales(data)
    own = {name for quantity in data.quantities for name in problem.quantities[quantity].unknowns}
    own &= problem.observation_parameters
    if not own:
        return z
    network = PhysicsTraining(problem, _GOOD, rng, budget, data.values).begin().network
    fields = Tangent.of(network, [Modes.lowest(network.frame, 1)] * len(problem.fields))
    still = np.zeros((len(fields.shift), len(z)))

    def objective(z: np.ndarray) -> Point | None:
        parts, steps = [], dict(zip(transform.names, np.diag(transform.derivatives(z)), strict=True))
        for name, rows in data.quantities.items():
            own = fields.along(still, [problem.quantities[name].at(transform.values(z))], rows.points, steps)[
                0
            ]
            parts.append(np.column_stack([own[:, 1:], own[:, 0] - rows.values]) / scales[name])
        table = 100 * np.vstack(parts)
        return Point(z, float(np.sum(table[:, -1] ** 2)), table) if np.abs(table).max() < 1e140 else None

    start = objective(z)
    return minimise(objective, start, transform.box_for(own, z), 1e-3).z if start else z
