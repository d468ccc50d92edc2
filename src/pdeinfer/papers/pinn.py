"""The weighted-loss PINN of Raissi et al., as Jekic et al. train it: Adam, and then L-BFGS."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from pdeinfer import deadline
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Face, Problem
from pdeinfer.observe.likelihood import selected
from pdeinfer.papers.losses import Losses, Term
from pdeinfer.progress import Report
from pdeinfer.recipes import PinnRecipe

_RECORDS = 200
_MEMORY = 50  # of L-BFGS
_BALANCING, _SMOOTHING = 10, 0.1  # the steps between new weights, and the share of each in their average

History = dict[str, tuple[float, ...]]


def train(
    problem: Problem,
    fields: Sequence[str],
    data: Measurements,
    test: Measurements,
    recipe: PinnRecipe,
    rng: np.random.Generator,
    report: Report,
) -> tuple[Network, dict[str, float], History]:
    """`fields` are the quantities that repeat along a periodic coordinate."""
    seed = rng.integers(2**32)

    def share(is_held: bool) -> Measurements:
        def choose(count: int) -> np.ndarray:
            return (
                np.random.default_rng(seed).permutation(count) < int(recipe.validation * count)
            ) == is_held

        return selected(data, lambda rows: choose(len(rows.values)))

    if recipe.stop_after is not None and not share(True):
        raise InputError(
            "stop_after needs rows to judge by. Give a larger validation, such as validation=0.2."
        )
    losses, fitted = Losses(problem, recipe), share(False)
    places = np.vstack([fitted.quantities[names[0]].points for names in fitted.together()])
    inside = places if recipe.points is None else _random(problem, recipe.points, rng)
    terms = {
        "physics": losses.terms([equation.formula for equation in problem.equations], inside),
        "data": _measured(problem, losses, fitted) + _conditions(problem, fields, losses, recipe, rng),
        "validation": _measured(problem, losses, share(True)),
        "test": _measured(problem, losses, test),
    }
    with np.errstate(all="ignore"):
        return _Training(losses, recipe, {name: own for name, own in terms.items() if own}, report).run(rng)


def _random(problem: Problem, count: int, rng: np.random.Generator, face: Face | None = None) -> np.ndarray:
    ends = np.array(list(problem.domain.values()))
    points = rng.uniform(ends[:, 0], ends[:, 1], (count, len(ends)))
    if face:
        points[:, face.axis] = ends[face]
    return points


def _measured(problem: Problem, losses: Losses, data: Measurements) -> list[Term]:
    terms = []
    for names in data.together():
        formulas, values = list(map(problem.local, names)), [data.values[name] for name in names]
        terms += losses.terms(formulas, data.quantities[names[0]].points, values)
    return terms


def _conditions(
    problem: Problem, fields: Sequence[str], losses: Losses, recipe: PinnRecipe, rng: np.random.Generator
) -> list[Term]:
    faces = list(dict.fromkeys(condition.face for condition in problem.conditions if condition.face))
    sides = [face for face in faces if problem.coordinates[face.axis] != "t"]
    each, terms = math.ceil(recipe.boundary / max(len(sides) + len(problem.periodic), 1)), []
    for face in faces:
        formulas = [relation.formula for relation in problem.conditions if relation.face == face]
        terms += losses.terms(
            formulas, _random(problem, each if face in sides else recipe.initial, rng, face)
        )
    for name in problem.periodic:
        points = np.repeat(_random(problem, each, rng), 2, axis=0)
        points[:, problem.coordinates.index(name)] = np.tile(problem.domain[name], each)
        terms += losses.terms(list(map(problem.local, fields)), points, is_paired=True)
    return terms


class _Training:
    def __init__(
        self, losses: Losses, recipe: PinnRecipe, terms: dict[str, list[Term]], report: Report
    ) -> None:
        self._losses, self._recipe, self._terms, self._report = losses, recipe, terms, report
        self._every = math.ceil((recipe.adam + recipe.lbfgs + 1) / _RECORDS)
        self._steps, self._rows, self._weight = 0, list[dict[str, float]](), recipe.weight
        self._best: tuple[float, np.ndarray | None] = math.inf, None
        self._latest = np.empty(0)

    def run(self, rng: np.random.Generator) -> tuple[Network, dict[str, float], History]:
        try:
            parameters = self._lbfgs(self._adam(self._losses.start(rng)))
        except deadline.OutOfTime:
            parameters = self._latest
        self._look(parameters, "Training")
        parameters = parameters if self._best[1] is None else self._best[1]
        history = {key: tuple(row[key] for row in self._rows) for key in self._rows[0]}
        return self._losses.network(parameters), self._losses.values(parameters)[0], history

    def _adam(self, parameters: np.ndarray) -> np.ndarray:
        """Kingma and Ba's, with their constants."""
        first, second, own = 0 * parameters, 0 * parameters, len(self._losses.network(parameters).weights)
        for count in range(1, self._recipe.adam + 1):
            self._stepped(parameters, "Adam")
            by_physics, by_data = (
                self._losses(parameters, self._terms[name])[1] for name in ("physics", "data")
            )
            if self._recipe.kind == "balanced" and count % _BALANCING == 0:
                wanted = np.abs(by_physics[:own]).max() / (np.abs(by_data[:own]).mean() + 1e-300)
                self._weight += _SMOOTHING * float(wanted - self._weight)
            gradient = by_physics + self._weight * by_data
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            step = first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 1e-8)
            parameters = parameters - self._recipe.learning_rate * step
        return parameters

    def _lbfgs(self, parameters: np.ndarray) -> np.ndarray:
        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            physics, data = (self._losses(parameters, self._terms[name]) for name in ("physics", "data"))
            return physics[0] + self._weight * data[0], physics[1] + self._weight * data[1]

        if not (steps := self._recipe.lbfgs):
            return parameters
        options = {"maxiter": steps, "maxfun": 2 * steps, "maxcor": _MEMORY, "ftol": 0, "gtol": 0}
        return minimize(
            objective, parameters, jac=True, method="L-BFGS-B", options=options,
            callback=lambda parameters: self._stepped(parameters, "L-BFGS"),
        ).x  # fmt: skip

    def _stepped(self, parameters: np.ndarray, stage: str) -> None:
        if self._steps % self._every == 0:
            self._look(parameters, stage)
        self._steps, self._latest = self._steps + 1, parameters.copy()
        deadline.check()

    def _look(self, parameters: np.ndarray, stage: str) -> None:
        row = {f"{name} loss": self._losses(parameters, terms)[0] for name, terms in self._terms.items()}
        values, stop_after = self._losses.values(parameters)[0], self._recipe.stop_after
        self._rows.append({"step number": self._steps, **row, "data weight": self._weight, **values})
        self._report(f"{stage}, step {self._steps:,}: loss {row['physics loss'] + row['data loss']:.1e}")
        if stop_after is not None and self._steps >= stop_after and row["validation loss"] < self._best[0]:
            self._best = row["validation loss"], parameters.copy()
