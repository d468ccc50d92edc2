"""Several experiments as one model of the data, and their findings as one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import quoted
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import Model, Prediction
from pdeinfer.outcomes.findings import Findings
from pdeinfer.scales import balance

_MOST_NAMED = 6  # experiments in one warning

ExperimentModel = TypeVar("ExperimentModel", bound=Model)


class Pooled(Generic[ExperimentModel]):
    """A model that stacks those of the experiments. A prediction's `fields` list each experiment's."""

    def __init__(self, problem: Problem, models: Sequence[ExperimentModel]) -> None:
        self.problem = problem
        self.models = models
        self.columns = [positions(problem, experiment) for experiment in problem.experiments]

    @property
    def resolution(self) -> float:
        return max(model.resolution for model in self.models)

    @property
    def spent(self) -> float:
        """The work so far. More experiments deserve a longer search, though not in proportion."""
        return sum(model.spent for model in self.models) / math.sqrt(len(self.models))

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        predicted = {name: np.empty(len(rows.values)) for name, rows in data.quantities.items()}
        jacobians = {
            name: np.zeros((len(rows.values), len(values))) for name, rows in data.quantities.items()
        }
        fields = []
        for index, (model, experiment) in enumerate(zip(self.models, self.problem.experiments, strict=True)):
            prediction = model.predict(
                {name: values[name] for name in experiment.unknowns}, data.parts[index]
            )
            if prediction is None:
                return None
            for name in prediction.values:
                rows = data.rows(name, index)
                block = np.zeros((len(prediction.values[name]), len(values)))
                block[:, self.columns[index]] = prediction.jacobians[name]
                predicted[name][rows] = prediction.values[name]
                jacobians[name][rows] = block
            fields.append(prediction.fields)
        return Prediction(predicted, jacobians, fields)


def positions(problem: Problem, experiment: Problem) -> list[int]:
    """The indices of an experiment's unknowns among those of the whole problem."""
    return [list(problem.unknowns).index(name) for name in experiment.unknowns]


def plausible(problem: Problem, data: Measurements, rng: np.random.Generator) -> balance.Plausible:
    """`balance.plausible` for all experiments. A shared unknown takes the median of what they suggest."""
    suggestions = [
        balance.plausible(experiment, rows.values, rng)
        for experiment, rows in zip(problem.experiments, data.parts, strict=True)
    ]
    if len(suggestions) == 1:
        return suggestions[0]
    near = median([suggestion.transform.values(suggestion.near) for suggestion in suggestions])
    balanced = median([suggestion.transform.values(suggestion.balanced) for suggestion in suggestions])
    transform = Transform(problem.unknowns, balanced)
    return balance.Plausible(transform, transform.of(near), transform.of(balanced))


def median(mappings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """For each name, the median over the mappings that have it."""
    samples: dict[str, list[float]] = {}
    for mapping in mappings:
        for name, value in mapping.items():
            samples.setdefault(name, []).append(value)
    return {name: float(np.median(values)) for name, values in samples.items()}


def merged(problem: Problem, parts: Sequence[Findings]) -> Findings:
    """Merge the experiments' findings about the fields.

    The equation residuals are those of the experiment that has the largest.
    """
    if len(parts) == 1:
        return parts[0]

    def largest_residual(findings: Findings) -> float:
        of_equations = findings.departures[: len(problem.equations)]
        return max((departure.share for departure in of_equations), default=0)

    return replace(
        max(parts, key=largest_residual),
        converged=all(part.converged for part in parts),
        physics_contradicted=any(part.physics_contradicted for part in parts),
        noise=median([part.noise for part in parts]),
        moved=median([part.moved for part in parts]),
        uncertainty=median([part.uncertainty for part in parts]),
        undetermined=tuple(dict.fromkeys(name for part in parts for name in part.undetermined)),
        warnings=_merged_warnings(problem, parts),
    )


def _merged_warnings(problem: Problem, parts: Sequence[Findings]) -> tuple[str, ...]:
    """Each warning once. Unless it applies to all experiments, it names those that it applies to."""
    affected: dict[str, list[str]] = {}
    for part, experiment in zip(parts, problem.experiments, strict=True):
        for warning in part.warnings:
            affected.setdefault(warning, []).append(quoted(experiment.name))
    warnings = []
    for warning, names in affected.items():
        if len(names) >= len(parts):
            warnings.append(warning)
            continue
        listing = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            listing += ", ..."
        warnings.append(f"In {listing}: {warning}")
    return tuple(warnings)
