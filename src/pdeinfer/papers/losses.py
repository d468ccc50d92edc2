"""The losses of a published PINN, with their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.backends.pinn.representation.rows import blocks
from pdeinfer.model import Formula, Problem
from pdeinfer.recipes import PinnRecipe

_BLOCK = 640  # points, whose jets stay in the processor's cache. Pairs are not split, as it is even.


@dataclass(frozen=True)
class Term:
    """A block of the rows of a mean square. Paired points, the two ends of a period, come in turns."""

    formulas: Sequence[Formula]
    probe: Probe
    targets: np.ndarray
    share: float  # of each row in the mean
    is_paired: bool


class Losses:
    """The parameters are the network's weights, and then one for each unknown."""

    def __init__(self, problem: Problem, recipe: PinnRecipe) -> None:
        self._unknowns, self._is_log, count = problem.unknowns, recipe.scale == "log", len(problem.fields)
        # Inputs run from -1 to 1, and outputs are in the user's units. Periodicity is one more loss.
        axes = tuple(Axis(*ends) for ends in problem.domain.values())
        self._frame = Frame(axes, (0.0,) * count, (1.0,) * count, (1.0,) * count)
        self._sizes = (len(axes), *recipe.hidden, count)

    def terms(
        self,
        formulas: Sequence[Formula],
        points: np.ndarray,
        targets: Sequence[np.ndarray] = (),
        is_paired: bool = False,
    ) -> list[Term]:
        slots = [slot for formula in formulas for slot in formula.slots]
        wanted = np.array(targets) if targets else np.zeros((len(formulas), len(points)))
        terms = []
        for block in blocks(len(points), _BLOCK):
            probe = Probe.at(self._frame, points[block], slots)
            probe = replace(probe, inputs=probe.inputs.astype(np.float32))
            terms.append(Term(formulas, probe, wanted[:, block], 1 / len(points), is_paired))
        return terms

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """Glorot's weights, and the guesses."""
        shapes = zip(self._sizes, self._sizes[1:], strict=False)
        layers = [np.pad(rng.normal(0, (2 / (a + b)) ** 0.5, (a, b)), ((0, 1), (0, 0))) for a, b in shapes]
        raws = []
        for unknown in self._unknowns.values():
            gap = max(unknown.start - unknown.low, 1e-6 * abs(unknown.start), 1e-12)
            own = np.log(max(unknown.start, gap)) if self._is_log else gap + np.log(-np.expm1(-gap))
            raws.append(own if unknown.low >= 0 else unknown.start)
        return np.append(Network.of_layers(self._frame, layers).weights, raws)

    def network(self, parameters: np.ndarray) -> Network:
        return Network(self._frame, self._sizes, parameters[: len(parameters) - len(self._unknowns)])

    def values(self, parameters: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        """The unknowns, and their slopes by their parameters."""
        raws, lows = (
            parameters[len(parameters) - len(self._unknowns) :],
            np.array([u.low for u in self._unknowns.values()]),
        )
        values, slopes = (np.exp(raws),) * 2 if self._is_log else (lows + np.logaddexp(0, raws), expit(raws))
        return dict(zip(self._unknowns, np.where(lows >= 0, values, raws).tolist(), strict=True)), np.where(
            lows >= 0, slopes, 1
        )

    def __call__(self, parameters: np.ndarray, terms: Sequence[Term]) -> tuple[float, np.ndarray]:
        """The sum of each formula's mean square, and its gradient.

        The paper adds residuals before squaring them, which would let them cancel. The network is in single
        precision, which is PyTorch's default and takes half the time.
        """
        network, (values, slopes) = self.network(parameters.astype(np.float32)), self.values(parameters)
        total, by_weights, by_unknowns = 0.0, np.zeros(len(network.weights)), dict.fromkeys(values, 0.0)
        for term in terms:
            probe, tape = term.probe, list[tuple]()
            jets = network.jets(probe, tape)
            pulls = {slot: np.zeros(len(probe.points)) for slot in probe.slots}
            for formula, target in zip(term.formulas, term.targets, strict=True):
                value, by_slot, by_unknown = formula.at(values).on_grid(list(probe.points.T), jets)
                misfit = value - (value.reshape(-1, 2)[:, ::-1].ravel() if term.is_paired else target)
                total, pull = (
                    total + term.share * (misfit @ misfit),
                    2 * (1 + term.is_paired) * term.share * misfit,
                )
                for slot, slope in by_slot.items():
                    pulls[slot] += pull * slope
                for name, slope in by_unknown.items():
                    by_unknowns[name] += np.sum(pull * slope)
            by_weights += network.gradient(probe, tape, pulls)
        return float(total), np.append(by_weights, slopes * list(by_unknowns.values()))
