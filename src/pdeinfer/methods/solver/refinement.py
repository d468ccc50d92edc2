"""Tighten the solver's tolerance, and judge each grid by its difference from the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.methods.accuracy import reached
from pdeinfer.methods.solver.model import SolverModel
from pdeinfer.model import Formula, Problem
from pdeinfer.model.places import anywhere
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import rms
from pdeinfer.uncertainty.assessment import ENOUGH, movement

_SHARE_OF_SD = 0.1
_SHARE_OF_VALUE = 1e-5
_AIM = 1e-5  # for a solution without data, as a share of the fields' ranges. It loosens as the work grows.
_FINEST = 1e-8
_UNRESOLVED = 1e-2
_CHECK = 30  # times the work of a solution
_CHEAP = 0.5  # work for one solution, below which the tolerance falls in long strides
COSTLY = 15.0  # and above which it falls no further


@dataclass(frozen=True)
class Accuracy:
    errors: dict[str, float]  # of each quantity, as a root mean square
    share: float  # the largest of a field, over its range

    @classmethod
    def of(
        cls,
        problem: Problem,
        model: SolverModel,
        fine: Solution,
        coarse: Solution | None = None,
        before: float = 0.0,
    ) -> "Accuracy":
        """`coarse` had the tolerance `before`. The two may share a mesh, so its own estimate counts too."""

        def sampled(solution: Solution) -> np.ndarray:
            """An integral costs hundreds of points, and varies less. So it is read at fewer."""
            points, formulas = anywhere(problem, 1024), problem.quantities.values()
            local = iter(solution.evaluate([own for own in formulas if isinstance(own, Formula)], points))
            rows = (
                next(local) if isinstance(f, Formula) else solution.evaluate([f], points[:16])
                for f in formulas
            )
            return np.array([np.resize(row, len(points)) for row in rows])

        values = sampled(fine)
        changes = rms(values - sampled(coarse)) if coarse else np.zeros(len(values))
        shares = np.delete(changes[: len(problem.fields)] / fine.sizes[-1], fine.space.plan.multipliers)
        spreads = np.hypot(rms(values - np.nanmedian(values, axis=1, keepdims=True)), 1e-5 * rms(values))
        spreads[: len(problem.fields)] += fine.sizes[-1] / 10
        errors = np.hypot(
            changes * min(5 * model.error / (before or 1), 1), model.error * spreads * (0.1 if coarse else 1)
        )
        return cls(
            dict(zip(problem.quantities, errors.tolist(), strict=True)), max(shares.max(), model.error)
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        warning = (
            "The solver could not resolve the solution within its limits of size, as happens at a shock or a "
            "singularity. Try a shorter domain, or --method pinn."
        )
        return (warning,) if self.share > _UNRESOLVED else ()


def refine_solution(
    problem: Problem, model: SolverModel, solution: Solution, asked: float | None = None
) -> tuple[Solution, Accuracy]:
    def is_rough() -> bool:
        if asked:
            return (
                accuracy.share > _UNRESOLVED or reached(problem, solution.evaluate, accuracy.errors) > asked
            )
        return bool(accuracy.share > _AIM * np.clip(model.cost / 0.05, 1, 10) ** 2)

    accuracy = Accuracy.of(problem, model, solution)
    while is_rough() and (tolerance := tighten(model, finest=min(asked or 1, 10 * _FINEST) / 10)):
        if (finer := model.solve(problem.values)) is None:
            model.tolerance = tolerance
            break
        solution, accuracy = finer, Accuracy.of(problem, model, finer, solution, tolerance)
    return solution, accuracy


def refine_fit(
    problem: Problem, models: Sequence[SolverModel], likelihood: Likelihood, point: Point
) -> tuple[Point, dict[str, np.ndarray], list[Accuracy]]:
    """The optimum on grids whose errors hardly move it, and each row's change from the grids before."""
    transform, error = likelihood.transform, max(model.error for model in models)
    errors = {
        name: np.full(len(v), error * likelihood.scales[name]) for name, v in point.state.values.items()
    }

    def judged(fine: Point, coarse: Point | None, before: float) -> list[Accuracy]:
        own, earlier = (
            problem.at(transform.values(fine.z)).experiments,
            coarse.state.fields if coarse else [None] * len(models),
        )
        return [
            Accuracy.of(*each, before) for each in zip(own, models, fine.state.fields, earlier, strict=True)
        ]

    accuracies = judged(point, None, 0.0)
    while tolerance := tighten(*models):
        sizes = (
            np.linalg.norm(own / likelihood.whitened(name, point.z, point.state)[1])
            for name, own in errors.items()
        )
        if math.hypot(*sizes) < 1:
            # The error is lost in the noise already, so a check on it is not worth a long wait.
            for model in models:
                model.work_limit = min(model.work_limit, 1 + _CHECK * model.cost)
        if (finer := likelihood(point.z)) is None:
            for model in models:
                model.tolerance = tolerance
            break
        errors = {name: values - point.state.values[name] for name, values in finer.state.values.items()}
        accuracies = judged(finer, point, tolerance)
        step, sds = movement(likelihood, finer, errors)
        # The step is the error of the coarser grids, and that of the finer ones falls with the tolerance.
        step *= min(5 * max(model.error for model in models) / tolerance, 1)
        is_minute = np.abs(step * transform.derivatives(point.z)) < _SHARE_OF_VALUE * np.abs(
            transform.array(point.z)
        )
        point = minimise(likelihood, finer, likelihood.box, ENOUGH, 20)
        if (sds < _SHARE_OF_SD or is_minute.all()) and max(own.share for own in accuracies) < _UNRESOLVED / 3:
            break
    return point, errors, accuracies


def tighten(*models: SolverModel, finest: float = _FINEST) -> float | None:
    """The tolerance as it was, or None if it can fall no further."""
    before, cost = models[0].tolerance, max(model.cost for model in models)
    if before <= finest or not cost < COSTLY or max(model.error for model in models) > 3 * before:
        return None
    for model in models:
        model.tolerance = max(before / (30 if cost < _CHEAP else 8), finest)
    return before
