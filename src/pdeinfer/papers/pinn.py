"""The weighted-loss PINN of Raissi et al., as Jekic et al. train it: Adam, and then L-BFGS."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from pdeinfer import deadline
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.observe.likelihood import selected
from pdeinfer.papers.losses import Losses, Term
from pdeinfer.progress import Report
from pdeinfer.recipes import PinnRecipe

_HISTORY_ROWS = 200
_LBFGS_MEMORY = 50
_BALANCING_INTERVAL = 10  # the steps between updates of the data's weight
_BALANCING_RATE = 0.1  # of the moving average of that weight

# Kingma and Ba's constants for Adam. Each moving average is a weight for the past, and one for the new value.
_MEAN_DECAY, _MEAN_GAIN = 0.9, 0.1
_SQUARE_DECAY, _SQUARE_GAIN = 0.999, 0.001
_EPSILON = 1e-8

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
    """Minimise physics loss + weight * data loss, and return the network, the unknowns and the history.

    The conditions count as data. `fields` are the quantities that repeat along a periodic coordinate.
    """
    training, validation = _split(data, recipe.validation, int(rng.integers(2**32)))
    if recipe.stop_after is not None and not validation:
        raise InputError(
            "stop_after needs rows to judge by. Give a larger validation, such as validation=0.2."
        )
    losses = Losses(problem, recipe)
    if recipe.points is None:
        collocation = np.vstack([training.quantities[names[0]].points for names in training.together()])
    else:
        collocation = problem.domain.sample(recipe.points, rng=rng)
    condition_terms = _condition_terms(problem, fields, losses, recipe, rng)
    terms_by_loss = {
        "physics": losses.terms([equation.formula for equation in problem.equations], collocation),
        "data": _data_terms(problem, losses, training) + condition_terms,
        "validation": _data_terms(problem, losses, validation),
        "test": _data_terms(problem, losses, test),
    }
    terms_by_loss = {name: terms for name, terms in terms_by_loss.items() if terms}
    with np.errstate(all="ignore"):
        return _Training(losses, recipe, terms_by_loss, report).run(rng)


def _split(data: Measurements, fraction: float, seed: int) -> tuple[Measurements, Measurements]:
    """Hold out a random fraction of the rows, and return the training and validation sets."""

    def is_held_out(count: int) -> np.ndarray:
        # With one seed, quantities that were measured together hold out the same rows.
        return np.random.default_rng(seed).permutation(count) < int(fraction * count)

    training = selected(data, lambda rows: ~is_held_out(len(rows.values)))
    validation = selected(data, lambda rows: is_held_out(len(rows.values)))
    return training, validation


def _data_terms(problem: Problem, losses: Losses, data: Measurements) -> list[Term]:
    terms = []
    for names in data.together():
        formulas = [problem.local(name) for name in names]
        values = [data.values[name] for name in names]
        terms += losses.terms(formulas, data.quantities[names[0]].points, values)
    return terms


def _condition_terms(
    problem: Problem, fields: Sequence[str], losses: Losses, recipe: PinnRecipe, rng: np.random.Generator
) -> list[Term]:
    """Sample the initial conditions, the boundary conditions and periodicity."""
    faces = list(dict.fromkeys(condition.face for condition in problem.conditions if condition.face))
    boundaries = [face for face in faces if problem.coordinates[face.axis] != "t"]
    per_boundary = math.ceil(recipe.boundary / max(len(boundaries) + len(problem.periodic), 1))
    terms = []
    for face in faces:
        formulas = [condition.formula for condition in problem.conditions if condition.face == face]
        count = per_boundary if face in boundaries else recipe.initial
        terms += losses.terms(formulas, problem.domain.sample(count, face, rng))
    for name in problem.periodic:
        pairs = np.repeat(problem.domain.sample(per_boundary, rng=rng), 2, axis=0)
        pairs[:, problem.coordinates.index(name)] = np.tile(problem.domain[name], per_boundary)
        terms += losses.terms([problem.local(field) for field in fields], pairs, is_paired=True)
    return terms


class _Training:
    def __init__(
        self, losses: Losses, recipe: PinnRecipe, terms: dict[str, list[Term]], report: Report
    ) -> None:
        self._losses = losses
        self._recipe = recipe
        self._terms = terms
        self._report = report
        self._record_interval = math.ceil((recipe.adam + recipe.lbfgs + 1) / _HISTORY_ROWS)
        self._data_weight = recipe.weight
        self._steps = 0
        self._rows: list[dict[str, float]] = []
        self._latest_parameters = np.empty(0)
        # For early stopping.
        self._best_validation_loss = math.inf
        self._best_parameters: np.ndarray | None = None

    def run(self, rng: np.random.Generator) -> tuple[Network, dict[str, float], History]:
        try:
            parameters = self._adam(self._losses.start(rng))
            parameters = self._lbfgs(parameters)
        except deadline.OutOfTime:
            parameters = self._latest_parameters
        self._record(parameters, "Training")
        if self._best_parameters is not None:
            parameters = self._best_parameters
        history = {key: tuple(row[key] for row in self._rows) for key in self._rows[0]}
        values, _ = self._losses.unknowns(parameters)
        return self._losses.network(parameters), values, history

    def _adam(self, parameters: np.ndarray) -> np.ndarray:
        """Run Kingma and Ba's Adam on the full batch."""
        mean = np.zeros_like(parameters)
        mean_square = np.zeros_like(parameters)
        weight_count = len(self._losses.network(parameters).weights)
        for count in range(1, self._recipe.adam + 1):
            self._count_step(parameters, "Adam")
            _, physics_gradient = self._losses(parameters, self._terms["physics"])
            _, data_gradient = self._losses(parameters, self._terms["data"])
            if self._recipe.kind == "balanced" and count % _BALANCING_INTERVAL == 0:
                self._rebalance(physics_gradient[:weight_count], data_gradient[:weight_count])
            gradient = physics_gradient + self._data_weight * data_gradient

            mean = _MEAN_DECAY * mean + _MEAN_GAIN * gradient
            mean_square = _SQUARE_DECAY * mean_square + _SQUARE_GAIN * gradient**2
            unbiased_mean = mean / (1 - _MEAN_DECAY**count)
            unbiased_square = mean_square / (1 - _SQUARE_DECAY**count)
            step = unbiased_mean / (np.sqrt(unbiased_square) + _EPSILON)
            parameters = parameters - self._recipe.learning_rate * step
        return parameters

    def _rebalance(self, physics_gradient: np.ndarray, data_gradient: np.ndarray) -> None:
        """Move the data's weight towards max |physics gradient| / mean |data gradient|."""
        target = np.abs(physics_gradient).max() / (np.abs(data_gradient).mean() + 1e-300)
        self._data_weight += _BALANCING_RATE * float(target - self._data_weight)

    def _lbfgs(self, parameters: np.ndarray) -> np.ndarray:
        steps = self._recipe.lbfgs
        if steps == 0:
            return parameters
        optimum = minimize(
            self._total_loss,
            parameters,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": steps, "maxfun": 2 * steps, "maxcor": _LBFGS_MEMORY, "ftol": 0, "gtol": 0},
            callback=lambda parameters: self._count_step(parameters, "L-BFGS"),
        )
        return optimum.x

    def _total_loss(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        physics_loss, physics_gradient = self._losses(parameters, self._terms["physics"])
        data_loss, data_gradient = self._losses(parameters, self._terms["data"])
        weight = self._data_weight
        return physics_loss + weight * data_loss, physics_gradient + weight * data_gradient

    def _count_step(self, parameters: np.ndarray, stage: str) -> None:
        if self._steps % self._record_interval == 0:
            self._record(parameters, stage)
        self._steps += 1
        self._latest_parameters = parameters.copy()
        deadline.check()

    def _record(self, parameters: np.ndarray, stage: str) -> None:
        """Add a row to the history, report progress, and keep the best parameters for early stopping."""
        row = {f"{name} loss": self._losses(parameters, terms)[0] for name, terms in self._terms.items()}
        values, _ = self._losses.unknowns(parameters)
        self._rows.append({"step number": self._steps, **row, "data weight": self._data_weight, **values})
        self._report(f"{stage}, step {self._steps:,}: loss {row['physics loss'] + row['data loss']:.1e}")
        stop_after = self._recipe.stop_after
        may_stop = stop_after is not None and self._steps >= stop_after
        if may_stop and row["validation loss"] < self._best_validation_loss:
            self._best_validation_loss = row["validation loss"]
            self._best_parameters = parameters.copy()
