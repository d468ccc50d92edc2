"""Several experiments as one model of the data, and their findings as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from pdeinfer.data.table import Measurements
from pdeinfer.errors import quoted
from pdeinfer.forward import Component, ForwardModel, Prediction, Solved
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.splines import SplineGrid
from pdeinfer.outcomes.findings import Findings
from pdeinfer.scales import balance

_MOST_NAMED = 6  # experiments in one warning


@dataclass(frozen=True)
class Pooled:
    """The experiments' forward models, stacked. A prediction's `fields` are their predictions."""

    problem: Problem
    models: Sequence[ForwardModel]

    @property
    def names(self) -> Sequence[str]:
        others = [name for model in self.models for name in model.names if name not in self.problem.unknowns]
        return [*others, *self.problem.unknowns]

    @property
    def resolution(self) -> float:
        return max(model.resolution for model in self.models)

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction:
        parts = [
            model.predict({name: values[name] for name in model.names}, rows)
            for model, rows in zip(self.models, data.parts, strict=True)
        ]
        jacobians = {
            name: np.zeros((len(rows.values), len(values))) for name, rows in data.quantities.items()
        }
        columns = {name: column for column, name in enumerate(values)}
        for index, part in enumerate(parts):
            selection = np.zeros((len(part.unknowns), len(values)))
            selection[range(len(selection)), [columns[name] for name in part.unknowns]] = 1
            for name, jacobian in part.jacobians.items():
                jacobians[name][data.rows(name, index)] = jacobian @ selection
        return Prediction(
            values,
            data.joined([part.values for part in parts]),
            jacobians,
            data.joined([part.errors for part in parts]),
            max(part.error_bound for part in parts),
            parts,
            all(part.has_row_errors for part in parts),
            sum(part.effort for part in parts),
            partial(_by_spline, parts, data) if all(part.by_spline for part in parts) else None,
        )

    def centred(self, prediction: Prediction) -> Self:
        pairs = zip(self.models, prediction.fields, strict=True)
        return replace(self, models=[model.centred(part) for model, part in pairs])

    def refined(self, prediction: Prediction) -> Self | None:
        """Refine each experiment that can be."""
        finer = [model.refined(part) for model, part in zip(self.models, prediction.fields, strict=True)]
        if not any(finer):
            return None
        pairs = zip(finer, self.centred(prediction).models, strict=True)
        return replace(self, models=[fine or unrefined for fine, unrefined in pairs])

    def relaxed(self) -> Self:
        return replace(self, models=[model.relaxed() for model in self.models])

    def propagate(
        self, components: Sequence[Component], noise: Mapping[str, float], rng: np.random.Generator
    ) -> list[Solved]:
        """The factors' rows belong to the same variables, which keeps the experiments correlated."""
        solved = []
        for index, model in enumerate(self.models):
            marginals = [
                Component(weight, distribution.columns(model.names), parts[index].fields)
                for weight, distribution, parts in components
            ]
            solved += model.propagate(marginals, noise, rng)
        return solved


def _by_spline(
    parts: Sequence[Prediction], data: Measurements, function: str, grid: SplineGrid
) -> LinearOperator:
    """The experiments' Jacobians, with their rows in the order of the data."""
    ends = np.cumsum([len(values) for values in data.values.values()])
    positions = dict(zip(data.quantities, np.split(np.arange(len(data)), ends[:-1]), strict=True))
    identity = sparse.eye_array(len(data), format="csc")
    terms = []
    for index, (part, rows) in enumerate(zip(parts, data.parts, strict=True)):
        if part.by_spline and rows:
            places = np.concatenate([positions[name][data.rows(name, index)] for name in rows.quantities])
            terms.append(aslinearoperator(identity[:, places]) @ part.by_spline(function, grid))
    return sum(terms[1:], terms[0])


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
