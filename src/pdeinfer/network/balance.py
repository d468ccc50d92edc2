"""Values at which the unknowns matter. Training cannot move one whose term is lost beside the others."""

import math

import numpy as np

from pdeinfer.network.frame import Frame
from pdeinfer.network.sampling import spread
from pdeinfer.network.scaling import typical_states
from pdeinfer.problem import Problem
from pdeinfer.problem.transform import Transform

_OFFSETS = math.log(10) * np.array(sorted(np.arange(-14, 14.1, 0.5), key=abs))
_FELT = 0.03  # of the most that an unknown's term can matter


def felt(
    problem: Problem, transform: Transform, frame: Frame, rng: np.random.Generator, share: float = _FELT
) -> np.ndarray:
    """The coordinates nearest to the problem's at which each unknown's term neither vanishes nor swamps."""
    z, sites = transform.of(problem.values), []
    for relation in (relation for relation in problem.relations if relation.formula.unknowns):
        points = spread(frame, relation.face, 24, rng)
        sites.append((relation, points, typical_states(frame, relation.formula, points)))

    def say(name: str, trial: np.ndarray) -> float:
        """How much a factor of e in one unknown shifts the shares of the terms, where it does so most."""
        values, shifts = transform.values(trial), [0.0]
        for relation, points, states in (site for site in sites if name in site[0].formula.unknowns):
            sizes = np.array([
                [np.nanmean(np.abs(term.at(own)(points, states))) for term in relation.terms]
                for own in (values, values | {name: values[name] * 1.1})
            ])  # fmt: skip
            shifts.append(np.abs(np.diff(sizes / sizes.sum(axis=1, keepdims=True), axis=0)).sum())
        return float(np.nanmax(shifts))

    with np.errstate(all="ignore"):
        for index in [*range(len(z))] * (1 + (len(z) > 1)):
            trials, own = np.tile(z, (len(_OFFSETS), 1)), math.sinh(z[index])
            trials[:, index] = (
                z[index] + _OFFSETS if transform.signs[index] else np.arcsinh(own * np.exp(_OFFSETS))
            )
            trials, name = transform.clip(trials), transform.names[index]
            if say(name, z) < 0.05 * share:
                says = np.array([say(name, trial) for trial in trials])
                # A linear unknown finds its own way up from zero, but must not start far too large.
                chosen = trials[np.argmax(says >= share * says.max())]
                z = chosen if transform.signs[index] or abs(chosen[index]) < abs(z[index]) else z
    return z
