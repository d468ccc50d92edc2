"""The losses of a published PINN, with their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import expit

from pdeinfer.backends.pinn.representation.network import Network, Probe, Tape
from pdeinfer.model import Formula, Problem
from pdeinfer.numerics.points import blocks
from pdeinfer.recipes import PinnRecipe
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.frame import Frame

# The derivatives at this many points fit in the processor's cache. It is even, so pairs are not split.
_POINTS_PER_BLOCK = 640
# An unknown starts at least this far above its lower bound.
_MIN_RELATIVE_GAP = 1e-6
_MIN_GAP = 1e-12


@dataclass(frozen=True)
class Term:
    """A block of the rows of a mean square."""

    formulas: Sequence[Formula]
    probe: Probe
    targets: np.ndarray
    row_weight: float  # in the mean
    is_paired: bool  # if so, points come in pairs at the two ends of a period, and each is the other's target


class Losses:
    """The parameters are the network's weights, and then one for each unknown.

    An unknown that cannot be negative is exp(parameter), or its lower bound plus softplus(parameter).
    """

    def __init__(self, problem: Problem, recipe: PinnRecipe) -> None:
        self._unknowns = problem.unknowns
        self._is_log = recipe.scale == "log"
        # Inputs run from -1 to 1, and outputs are in the user's units. Periodicity is one more loss.
        axes = tuple(Axis(*ends) for ends in problem.domain.values())
        count = len(problem.fields)
        self._frame = Frame(axes, (0.0,) * count, (1.0,) * count, (1.0,) * count)
        self._sizes = (len(axes), *recipe.hidden, count)

    def terms(
        self,
        formulas: Sequence[Formula],
        points: np.ndarray,
        targets: Sequence[np.ndarray] = (),
        is_paired: bool = False,
    ) -> list[Term]:
        """Return the mean square of each formula less its targets, in blocks. The default target is zero."""
        slots = [slot for formula in formulas for slot in formula.slots]
        all_targets = np.array(targets) if targets else np.zeros((len(formulas), len(points)))
        terms = []
        for block in blocks(len(points), _POINTS_PER_BLOCK):
            probe = Probe.at(self._frame, points[block], slots)
            probe = replace(probe, inputs=probe.inputs.astype(np.float32))
            terms.append(Term(formulas, probe, all_targets[:, block], 1 / len(points), is_paired))
        return terms

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """Return the first parameters: Glorot's normal weights, zero biases, and the unknowns' guesses."""
        layers = []
        for inputs, outputs in pairwise(self._sizes):
            weights = rng.normal(0, (2 / (inputs + outputs)) ** 0.5, (inputs, outputs))
            layers.append(np.vstack([weights, np.zeros(outputs)]))
        guesses = [self._to_parameter(unknown.start, unknown.low) for unknown in self._unknowns.values()]
        return np.append(Network.of_layers(self._frame, layers).weights, guesses)

    def network(self, parameters: np.ndarray) -> Network:
        return Network(self._frame, self._sizes, parameters[: len(parameters) - len(self._unknowns)])

    def unknowns(self, parameters: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        """Return the unknowns' values, and the derivative of each by its parameter."""
        transformed = parameters[len(parameters) - len(self._unknowns) :]
        lows = np.array([unknown.low for unknown in self._unknowns.values()])
        if self._is_log:
            values = derivatives = np.exp(transformed)
        else:
            values = lows + np.logaddexp(0, transformed)
            derivatives = expit(transformed)
        values = np.where(lows >= 0, values, transformed)
        derivatives = np.where(lows >= 0, derivatives, 1)
        return dict(zip(self._unknowns, values.tolist(), strict=True)), derivatives

    def __call__(self, parameters: np.ndarray, terms: Sequence[Term]) -> tuple[float, np.ndarray]:
        """Return the sum of each formula's mean square, and its gradient by backpropagation.

        The paper adds residuals before squaring them, which would let them cancel. The network is in single
        precision, which is PyTorch's default and takes half the time.
        """
        network = self.network(parameters.astype(np.float32))
        values, value_derivatives = self.unknowns(parameters)
        loss = 0.0
        weight_gradient = np.zeros(len(network.weights))
        unknown_gradient = dict.fromkeys(values, 0.0)
        for term in terms:
            probe = term.probe
            tape = Tape()
            jets = network.jets(probe, tape)
            jet_gradients = {slot: np.zeros(len(probe.points)) for slot in probe.slots}
            for formula, target in zip(term.formulas, term.targets, strict=True):
                value, by_slot, by_unknown = formula.at(values).on_grid(list(probe.points.T), jets)
                residual, value_gradient = _residual(term, value, target)
                loss += term.row_weight * (residual @ residual)
                for slot, partial in by_slot.items():
                    jet_gradients[slot] += value_gradient * partial
                for name, partial in by_unknown.items():
                    unknown_gradient[name] += np.sum(value_gradient * partial)
            weight_gradient += network.gradient(probe, tape, jet_gradients)
        return float(loss), np.append(weight_gradient, value_derivatives * list(unknown_gradient.values()))

    def _to_parameter(self, value: float, low: float) -> float:
        if low < 0:
            return value
        gap = max(value - low, _MIN_RELATIVE_GAP * abs(value), _MIN_GAP)
        if self._is_log:
            return np.log(max(value, gap))
        return gap + np.log(-np.expm1(-gap))  # the inverse of softplus


def _residual(term: Term, value: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a formula's residual, and the gradient of its mean square by the formula's value."""
    if not term.is_paired:
        residual = value - target
        return residual, 2 * term.row_weight * residual
    # Each value is in two rows: its own and its partner's.
    partners = value.reshape(-1, 2)[:, ::-1].ravel()
    residual = value - partners
    return residual, 4 * term.row_weight * residual
