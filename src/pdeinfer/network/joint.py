"""Train the network and the unknowns together, on the physics and the data at once.

Any weighting of the two biases the unknowns, so this only finds a start for a fit that needs no weight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy

from pdeinfer.network.balance import felt
from pdeinfer.network.calibration import Calibration, is_outgrown
from pdeinfer.network.collocation import Site
from pdeinfer.network.network import Network
from pdeinfer.network.rows import Rows
from pdeinfer.network.training import Effort, Steering, Training
from pdeinfer.problem import Formula, Problem, Relation
from pdeinfer.problem.symbols import symbol
from pdeinfer.problem.transform import Transform

# The physics counts for little at first, so that the data shapes the fields and the unknowns follow them.
_STRENGTHS = (0.1, 0.3, 1.0)
_AIM = 1e-3
_STILL = 0.01  # a change of the coordinates over two rounds
_ALLOWANCE = 12.0  # of effort, for each coordinate beyond the first and each field


def train_jointly(
    problem: Problem,
    transform: Transform,
    rows: Sequence[Rows],
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    effort: Effort,
) -> tuple[Training, Problem]:
    """From the problem's values of the unknowns. Also returns the problem at those that were found."""
    limit = effort.spent + _ALLOWANCE * max(len(problem.coordinates) - 1, 0.3) * len(problem.fields) ** 0.5
    relations = [(relation.face, _normalised(relation)) for relation in problem.relations]
    plain = [Site(face, tuple(f for at, f in relations if at == face)) for face in dict(relations)]
    steering = Steering(list(rows), transform, transform.of(problem.values))

    def sites(strength: float) -> list[Site]:
        values = transform.values(steering.z)
        return [replace(site.at(values), strength=1 if site.face else strength) for site in plain]

    def start(network: Network) -> Training:
        return Training(network, sites(_STRENGTHS[0]), rng, effort, steering=steering)

    calibration = Calibration(problem, _AIM, rng, effort, measured)
    for _ in range(3):
        training = calibration.begin(start)
        for strength in _STRENGTHS:
            moved = problem.at(transform.values(steering.z))
            steering.z = felt(moved, transform, training.network.frame, rng)
            training.change(sites(strength))
            training.round()
        # The scales and the layers were read from the equations at the old values.
        before, calibration = (
            calibration,
            Calibration(problem.at(transform.values(steering.z)), _AIM, rng, effort, measured),
        )
        shrunk = np.divide(
            before.plain.floors,
            np.maximum(
                calibration.plain.floors,
                training.network.frame.scales * np.less(before.plain.floors, training.network.frame.scales),
            ),
        )
        is_thinner = any(t < before.possible.get(face, 1) / 30 for face, t in calibration.possible.items())
        if shrunk.max() < 10 and not (is_thinner and training.error > 30 * _AIM):
            break

    history = [steering.z]
    while effort.spent < limit and training.error > _AIM / 10:
        training.round()
        history.append(steering.z)
        is_still = len(history) > 2 and np.abs(history[-1] - history[-3]).max(initial=0) < _STILL
        is_stalled = training.gain(2) < 1.3
        if (is_still and training.error < _AIM) or (is_stalled and _is_held_by_data(training, rows)):
            break
        if is_outgrown(training) and not training.grow() and is_still:
            break
    return training, problem.at(transform.values(steering.z))


def _is_held_by_data(training: Training, rows: Sequence[Rows]) -> bool:
    """Whether the residual of the physics is what noise or model error would leave in any network."""
    assert training.steering
    values = training.steering.transform.values(training.steering.z)
    fitted = (replace(own, formulas=[f.at(values) for f in own.formulas]) for own in rows)
    return bool(
        np.sqrt(sum(np.sum(own.residual(training.network) ** 2) for own in fitted)) > 3 * training.error
    )


def _normalised(relation: Relation) -> Formula:
    """If every term has an unknown, all could shrink together. Dividing by one term's prevents that."""
    terms = relation.terms
    if not all(term.unknowns for term in terms):
        return relation.formula
    leading = max(terms, key=lambda term: len(term.slots) > 0)
    others = leading.expression.free_symbols - set(map(symbol, leading.unknowns))
    factor = sympy.factor_terms(leading.expression).as_independent(*others, as_Add=False)[0]
    return Formula(relation.residual / factor, relation.coordinates, relation.formula.values)
