"""Starting values by dominant balance.

No descent can move an unknown whose term is negligible, or swamps all the others. So each unknown is scanned
over many decades for a value at which it has an influence on the relative sizes of the terms.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdeinfer.model import Formula, Problem, Slot
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.transform import Transform
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread
from pdeinfer.scales.sizes import first_frame, typical_states
from pdeinfer.scales.splitting import constraints

# The logarithms of the factors by which an unknown is scanned, nearest first.
_LOG_FACTORS = sorted(math.log(10) * np.arange(-40, 40.1, 0.5), key=abs)


@dataclass(frozen=True)
class BalanceOptions:
    """When an unknown has enough influence for a search to start from its value."""

    perturbation: float = 1.1  # the factor that measures it: small enough to act as a derivative
    noticeable: float = 0.03  # of the full influence: a term of 1% of the others, which a descent feels
    balanced: float = 0.6  # of the full influence: a term within a factor of 5 of the known ones
    points: int = 24  # for each relation. Only the orders of magnitude of its terms matter.
    max_scale_over_data: float = 100  # A scale further above its data comes from a wrong guess.

    @property
    def full_influence(self) -> float:
        """The most that a factor of a term can have, which it has when that term is half of the total."""
        return (self.perturbation - 1) / 2


BALANCE = BalanceOptions()


class Plausible(NamedTuple):
    """Two starts, as transformed parameters."""

    transform: Transform  # in which an unknown of either sign has the scale at which its term balances
    near: np.ndarray  # the guesses, moved only as far as they must be to have an influence
    balanced: np.ndarray  # values at which the unknowns' terms are as large as the known ones


def plausible(problem: Problem, measured: Mapping[str, np.ndarray], rng: np.random.Generator) -> Plausible:
    """Return starts for the unknown constants. The coefficients of unknown functions are zero."""
    constants = {name: unknown for name, unknown in problem.unknowns.items() if not unknown.function}
    transform = Transform(constants)
    zeros = dict.fromkeys(problem.unknowns, 0.0)
    # The sizes of unmeasured fields follow from the unknowns, so each round improves the next.
    rounds = 2 if transform else 0
    z = transform.start
    starts = []
    for is_balanced in (False, True):
        for _ in range(rounds):
            current = problem.at(zeros | transform.values(z))
            frame = _frame_from_data(current, measured, rng)
            z = influential_parameters(current, transform, frame, rng, is_balanced)
        starts.append(zeros | transform.values(z))
    near, balanced = starts
    transform = Transform(problem.unknowns, balanced)
    return Plausible(transform, transform.of(near), transform.of(balanced))


def _frame_from_data(problem: Problem, measured: Mapping[str, np.ndarray], rng: np.random.Generator) -> Frame:
    """Give a measured field the size of its data, whatever a wrong guess in a condition says."""
    frame = first_frame(problem, {}, measured, rng)
    offsets, scales = list(frame.offsets), list(frame.scales)
    for field, name in enumerate(problem.fields):
        if name not in measured:
            continue
        data_range = float(np.ptp(measured[name]))
        if data_range and scales[field] > BALANCE.max_scale_over_data * data_range:
            offsets[field] = float(np.mean(measured[name]))
            scales[field] = data_range
    return replace(frame, offsets=tuple(offsets), scales=tuple(scales))


def influential_parameters(
    problem: Problem, transform: Transform, frame: Frame, rng: np.random.Generator, is_balanced: bool = False
) -> np.ndarray:
    """Return the nearest transformed parameters at which each unknown is noticeable, by coordinate search.

    With `is_balanced`, each must count for about as much as the known terms.
    """
    z = transform.of(problem.values)
    influence = _Influence(problem, transform, frame, rng, is_balanced)
    fraction = BALANCE.balanced if is_balanced else BALANCE.noticeable
    sweeps = 2 if np.sum(~transform.is_basis_coefficient) > 1 else 1
    with np.errstate(all="ignore"):
        for _ in range(sweeps):
            for index, name in enumerate(transform.names):
                if transform.is_linear[index] or influence.of(name, z) > BALANCE.full_influence * fraction:
                    continue
                trial = _scan(influence, transform, z, index, fraction)
                # An unknown of either sign finds its way up from zero, but must not start far too large.
                if is_balanced or transform.signs[index] or abs(trial[index]) < abs(z[index]):
                    z = trial
    return z


def _scan(
    influence: "_Influence", transform: Transform, z: np.ndarray, index: int, fraction: float
) -> np.ndarray:
    """Move one unknown the least way to `fraction` of the full influence, or else of the most that it has."""
    trials = np.tile(z, (len(_LOG_FACTORS), 1))
    if transform.signs[index]:
        trials[:, index] = z[index] + _LOG_FACTORS
    else:
        trials[:, index] = np.arcsinh((np.sinh(z[index]) or 1) * np.exp(_LOG_FACTORS))
    trials = transform.clip(trials)
    influences = []
    for trial in trials:
        influences.append(influence.of(transform.names[index], trial))
        if influences[-1] >= fraction * BALANCE.full_influence:
            return trial
    if not any(influences):
        return z
    return trials[np.argmax(np.array(influences) >= fraction * max(influences))]


class _SampledRelation:
    """The terms of one relation at typical states of the fields, and the unknowns that it judges."""

    def __init__(
        self,
        unknowns: set[str],
        terms: tuple[Formula, ...],
        points: np.ndarray,
        states: dict[Slot, np.ndarray],
    ) -> None:
        self.unknowns = unknowns
        self.terms = terms
        self._points = points
        self._states = states
        self._sizes: dict[tuple, float] = {}  # most terms stay as they are while one unknown moves

    def size(self, term: Formula, values: Mapping[str, float]) -> float:
        """Return the mean absolute value of a term."""
        needed = {name: values[name] for name in term.unknowns}
        key = (term, *needed.values())
        if key not in self._sizes:
            self._sizes[key] = float(np.mean(np.abs(term.at(needed)(self._points, self._states))))
        return self._sizes[key]


class _Influence:
    """Measures how much a small change of one unknown shifts the relative sizes of the terms."""

    def __init__(
        self,
        problem: Problem,
        transform: Transform,
        frame: Frame,
        rng: np.random.Generator,
        is_balanced: bool,
    ) -> None:
        self._problem = problem
        self._transform = transform
        self._is_balanced = is_balanced
        self._relations = []
        unstretched = frame.unstretched
        in_equations = {name for equation in problem.equations for name in equation.formula.unknowns}
        for relation in constraints(problem):
            if not relation.formula.unknowns:
                continue
            # Only the stretched frame has the cuts on which a jump condition holds.
            points = spread(frame if relation.jump else unstretched, relation.place, BALANCE.points, rng)
            unknowns = set(relation.formula.unknowns) - set(event_parameters(problem))
            if relation.place:
                # An unknown of the equations has to matter there. The conditions judge only the others.
                unknowns -= in_equations
            states = typical_states(unstretched, relation.formula, points)
            self._relations.append(_SampledRelation(unknowns, relation.terms, points, states))

    def of(self, name: str, z: np.ndarray) -> float:
        """Return the sum of the changes of the terms' relative sizes, in the relation that changes most."""
        values = {**self._problem.values, **self._transform.values(z)}
        perturbed = values | {name: values[name] * BALANCE.perturbation}
        changes = [0.0]
        for relation in self._relations:
            if name not in relation.unknowns:
                continue
            terms = relation.terms
            has_known_term = not all(term.unknowns for term in terms)
            if self._is_balanced and has_known_term:
                terms = tuple(term for term in terms if name in term.unknowns or not term.unknowns)
            before = np.array([relation.size(term, values) for term in terms])
            after = np.array([relation.size(term, perturbed) for term in terms])
            changes.append(np.abs(after / after.sum() - before / before.sum()).sum())
        return float(np.nanmax(changes))
