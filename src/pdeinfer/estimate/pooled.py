"""The experiments of a problem as one model of its data, and their findings as one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from pdeinfer.backends.pinn.residuals import balance
from pdeinfer.data.table import Measurements
from pdeinfer.errors import quoted
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import Model, Prediction
from pdeinfer.outcomes.findings import Findings

Part = TypeVar("Part", bound=Model)


class Pooled(Generic[Part]):
    """A prediction's `fields` are a list of each experiment's."""

    def __init__(self, problem: Problem, models: Sequence[Part]) -> None:
        self.problem, self.models = problem, models
        self.columns = [positions(problem, own) for own in problem.experiments]

    @property
    def resolution(self) -> float:
        return max(model.resolution for model in self.models)

    @property
    def spent(self) -> float:
        """More experiments deserve a longer search, though not in proportion."""
        return sum(model.spent for model in self.models) / math.sqrt(len(self.models))

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        fitted = {name: np.empty(len(rows.values)) for name, rows in data.quantities.items()}
        slopes, fields = {name: np.zeros((len(own), len(values))) for name, own in fitted.items()}, []
        for k, (model, problem) in enumerate(zip(self.models, self.problem.experiments, strict=True)):
            if (found := model.predict({n: values[n] for n in problem.unknowns}, data.parts[k])) is None:
                return None
            for name in found.values:
                rows = data.rows(name, k)
                block = np.zeros((len(found.values[name]), len(values)))
                block[:, self.columns[k]] = found.jacobians[name]
                fitted[name][rows], slopes[name][rows] = found.values[name], block
            fields.append(found.fields)
        return Prediction(fitted, slopes, fields)


def positions(problem: Problem, experiment: Problem) -> list[int]:
    """Of its unknowns among all."""
    return [list(problem.unknowns).index(name) for name in experiment.unknowns]


def plausible(problem: Problem, data: Measurements, rng: np.random.Generator) -> balance.Plausible:
    """See `balance.plausible`. A shared unknown takes the median of what the experiments suggest."""
    found = [
        balance.plausible(own, rows.values, rng)
        for own, rows in zip(problem.experiments, data.parts, strict=True)
    ]
    if len(found) == 1:
        return found[0]
    near, balanced = (median([own.transform.values(own[k]) for own in found]) for k in (1, 2))  # type: ignore[arg-type]
    transform = Transform(problem.unknowns, balanced)
    return balance.Plausible(transform, transform.of(near), transform.of(balanced))


def median(entries: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for own in entries for name in own)
    return {name: float(np.median([own[name] for own in entries if name in own])) for name in names}


def merged(problem: Problem, found: Sequence[Findings]) -> Findings:
    """Of the fields. The departures are those of the experiment that has the largest."""
    if len(found) == 1:
        return found[0]
    owners: dict[str, list[str]] = {}
    for own, experiment in zip(found, problem.experiments, strict=True):
        for warning in own.warnings:
            owners.setdefault(warning, []).append(quoted(experiment.name))
    worst = max(
        found, key=lambda own: max((d.share for d in own.departures[: len(problem.equations)]), default=0)
    )
    return replace(
        worst,
        converged=all(own.converged for own in found),
        physics_contradicted=any(own.physics_contradicted for own in found),
        noise=median([own.noise for own in found]),
        moved=median([own.moved for own in found]),
        uncertainty=median([own.uncertainty for own in found]),
        undetermined=tuple(dict.fromkeys(name for own in found for name in own.undetermined)),
        warnings=tuple(
            f"In {', '.join(names[:6])}{', ...' * (len(names) > 6)}: {warning}"
            if len(names) < len(found)
            else warning
            for warning, names in owners.items()
        ),
    )
