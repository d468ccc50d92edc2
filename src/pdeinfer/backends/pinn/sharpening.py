"""Digits beyond those of training: steps in the network's tangent space, by QR factorisation.

Training is held back by its damping, and Cholesky's factor by rounding. Fields that are linear in their
coefficients need almost no damping, and QR does not square the condition number.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Draw, draw, sites_of
from pdeinfer.backends.pinn.response import mode_count
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.model import Problem
from pdeinfer.numerics import State, descend
from pdeinfer.numerics.normal_equations import QR
from pdeinfer.scales.modes import Modes

_ROWS_PER_COEFFICIENT = 8
_MAX_STEPS = 3
_MIN_GAIN = 5  # the factor by which a step must lower the residual for another to follow


def sharpened(problem: Problem, network: Network, rng: np.random.Generator, progress: Progress) -> Tangent:
    """Return more accurate fields."""
    modes = Modes.lowest(network.frame, mode_count(network.frame))
    fields = Tangent.of(network, [modes] * len(problem.fields))
    size = len(fields.shift)
    point_count = int(_ROWS_PER_COEFFICIENT * size / math.sqrt(len(problem.equations)))
    progress.report(f"Sharpening {size} coefficients")
    objective = _TangentRows(fields, [draw(network, site, point_count, rng) for site in sites_of(problem)])
    state = descend(objective, State(fields.shift, damping=0.0), QR, _MAX_STEPS, min_gain=_MIN_GAIN)
    return fields.shifted(state.weights)


@dataclass(frozen=True)
class _TangentRows:
    """A step is found on the training rows and judged on those held out, so one that overfits is damped."""

    fields: Tangent
    draws: Sequence[Draw]

    def residual(self, weights: np.ndarray) -> np.ndarray:
        fields = self.fields.shifted(weights)
        parts = []
        for site_draw in self.draws:
            rows = site_draw.validation
            residuals = rows.weights * fields.evaluate(rows.formulas, rows.points)
            parts.append(residuals.ravel() / math.sqrt(residuals.size))
        return np.concatenate(parts)

    def blocks(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        fields = self.fields.shifted(weights)
        for site_draw in self.draws:
            rows = site_draw.rows
            for k, block, value, gradient in fields.rows(rows.formulas, rows.points):
                table = np.column_stack([gradient, value]) * rows.weights[k, block, None]
                yield table[np.isfinite(table).all(axis=1)]
