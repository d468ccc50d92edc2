"""Values at which the unknowns matter. No descent can move one whose term is lost, or swamps all others."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.backends.pinn.residuals.scaling import first_frame, typical_states
from pdeinfer.backends.pinn.residuals.splitting import constraints
from pdeinfer.model import Formula, Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.transform import Transform

_OFFSETS = sorted(math.log(10) * np.arange(-40, 40.1, 0.5), key=abs)
_FELT = 0.03  # of the most that an unknown can matter
_MOST = 0.05  # what `say` is at best, for a factor of a term


class Plausible(NamedTuple):
    transform: Transform  # in which an unknown of either sign has the scale at which its term balances
    near: np.ndarray  # the guesses, moved only as far as they must be to matter
    balanced: np.ndarray


def plausible(problem: Problem, measured: Mapping[str, np.ndarray], rng: np.random.Generator) -> Plausible:
    transform = Transform({name: own for name, own in problem.unknowns.items() if not own.function})
    flat = dict.fromkeys(problem.unknowns, 0.0)
    found, z = [], transform.start
    for is_balanced in (False, True):
        # The sizes of unmeasured fields follow from the unknowns, so each round improves the other.
        for _ in range(2 * bool(transform)):
            moved = problem.at(flat | transform.values(z))
            z = felt(moved, transform, _as_measured(moved, measured, rng), rng, is_balanced)
        found.append(flat | transform.values(z))
    transform = Transform(problem.unknowns, found[1])
    return Plausible(transform, *map(transform.of, found))


def _as_measured(problem: Problem, measured: Mapping[str, np.ndarray], rng: np.random.Generator) -> Frame:
    """A measured field has the size of its data, whatever a wrong guess in a condition says."""
    frame = first_frame(problem, {}, measured, rng)
    offsets, scales = list(frame.offsets), list(frame.scales)
    for field, name in enumerate(problem.fields):
        if name in measured and (extent := float(np.ptp(measured[name]))) and scales[field] > 100 * extent:
            offsets[field], scales[field] = float(np.mean(measured[name])), extent
    return replace(frame, offsets=tuple(offsets), scales=tuple(scales))


def felt(
    problem: Problem, transform: Transform, frame: Frame, rng: np.random.Generator, is_balanced: bool = False
) -> np.ndarray:
    """The nearest coordinates at which each unknown matters a little, or as much as the known terms."""
    z, sites, share = transform.of(problem.values), [], 0.6 if is_balanced else _FELT
    whole, frame = frame, frame.unstretched
    in_equations = {name for equation in problem.equations for name in equation.formula.unknowns}
    for relation in (relation for relation in constraints(problem) if relation.formula.unknowns):
        points = spread(whole if relation.jump else frame, relation.place, 24, rng)
        # An unknown of the equations has to matter there. The conditions judge only the others.
        judged = (
            set(relation.formula.unknowns)
            - (in_equations if relation.place else set())
            - set(event_parameters(problem))
        )
        sites.append((judged, relation.terms, points, typical_states(frame, relation.formula, points)))

    @cache
    def size(site: int, term: Formula, *values: float) -> float:
        """Most terms stay as they are while one unknown moves."""
        points, states = sites[site][2:]
        return float(np.mean(np.abs(term.at(dict(zip(term.unknowns, values, strict=True)))(points, states))))

    def say(name: str, trial: np.ndarray) -> float:
        """How much a tenth more of one unknown shifts the shares of the terms, where it does so most."""
        values, shifts = {**problem.values, **transform.values(trial)}, [0.0]
        for site, (judged, terms, _, _) in enumerate(sites):
            if name not in judged:
                continue
            if is_balanced and not all(term.unknowns for term in terms):
                terms = tuple(term for term in terms if name in term.unknowns or not term.unknowns)
            pair = (values, values | {name: values[name] * 1.1})
            sizes = np.array([[size(site, t, *map(own.get, t.unknowns)) for t in terms] for own in pair])
            shifts.append(np.abs(np.diff(sizes / sizes.sum(axis=1, keepdims=True), axis=0)).sum())
        return float(np.nanmax(shifts))

    with np.errstate(all="ignore"):
        for index, name in list(enumerate(transform.names)) * (
            1 + (np.sum(~transform.is_basis_coefficient) > 1)
        ):
            if transform.is_linear[index] or say(name, z) > _MOST * share:
                continue
            trials, sizes = np.tile(z, (len(_OFFSETS), 1)), (np.sinh(z[index]) or 1) * np.exp(_OFFSETS)
            trials[:, index] = z[index] + _OFFSETS if transform.signs[index] else np.arcsinh(sizes)
            trials, says = transform.clip(trials), []
            for chosen in trials:
                says.append(say(name, chosen))
                if says[-1] >= share * _MOST:
                    break
            else:
                chosen = trials[np.argmax(np.array(says) >= share * max(says))] if any(says) else z
            # An unknown of either sign finds its own way up from zero, but must not start far too large.
            z = chosen if is_balanced or transform.signs[index] or abs(chosen[index]) < abs(z[index]) else z
    return z
