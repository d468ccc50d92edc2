"""Values of the unknowns, and a network, that fit data and physics roughly."""

import math

import numpy as np

from pdeinfer.inference.constants.likelihood import data_scales, thinned
from pdeinfer.inference.constants.misfit import FALSE_ALARMS, structure
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.balance import plausible
from pdeinfer.network.joint import Joint
from pdeinfer.network.network import Network
from pdeinfer.network.rows import Rows
from pdeinfer.network.training import Effort
from pdeinfer.problem import Problem

_ROWS = 1200  # in all, for each coordinate beyond the first
_GOOD = 0.05  # a sum of the scaled residuals of physics and data
_PATIENCE = 30  # of effort, after which no other start is tried


def first_fit(
    problem: Problem, data: Measurements, rng: np.random.Generator, effort: Effort
) -> tuple[Problem, Network]:
    """After a poor fit from the guesses, starts on either side of the terms' balance are tried."""
    (transform, near, centre), scales = plausible(problem, data.values, rng), data_scales(data)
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

    joint = Joint(problem, transform, groups, data.values, misfit, rng, effort)
    found = []
    for z in (near, centre, centre + 3, centre - 3):
        training, fitted = joint.train(transform.clip(z))
        found.append((training.error + misfit(training.network, fitted)[0], fitted, training.network))
        if found[-1][0] < _GOOD or effort.spent > _PATIENCE or not transform:
            break
    return min(found, key=lambda entry: entry[0])[1:]
