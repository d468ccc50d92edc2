"""A record as a tree of described arrays, and back. docs/reference/results.md specifies the layout."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pdeinfer.backends.galerkin.storage import SOLUTION_MIXTURE
from pdeinfer.backends.pinn.storage import TANGENT_MIXTURE, WEIGHT_DRAWS
from pdeinfer.backends.separable.storage import SEPARABLE_MIXTURE
from pdeinfer.backends.unstructured.posterior import MESH_MIXTURE
from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.points import are_in_hole, grid_points
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.posterior import NO_FIELDS, Posterior, moments
from pdeinfer.output.groups import Group, Variable
from pdeinfer.papers.fixed_solution import FIXED_SOLUTION
from pdeinfer.request import Request
from pdeinfer.result.geometry import load_problem, save_problem
from pdeinfer.result.record import Record

_CODECS = {
    codec.kind: codec
    for codec in (
        SOLUTION_MIXTURE,
        MESH_MIXTURE,
        SEPARABLE_MIXTURE,
        TANGENT_MIXTURE,
        WEIGHT_DRAWS,
        FIXED_SOLUTION,
        NO_FIELDS,
    )
}
_CHAIN_GROUPS = ("posterior", "sample_stats")  # the groups that ArviZ reads
_PREVIEW_POINTS = {1: 201, 2: 41, 3: 11, 4: 6}  # along each coordinate, by the number of coordinates
_COLUMNS = {
    "points": "coordinates of each row, and then the number of its experiment if there are several",
    "values": "measured value",
    "sd": "stated standard deviation of the noise, or NaN",
    "noise_formula": "number of the formula for the noise, or -1",
    "censoring": "-1 if the measurement is known only to be at or below the value, 1 if at or above, else 0",
    "signal": "fitted value at which the size of the row's error is taken",
    "sensor": "number of the sensor that the table names, or -1",
}
_DESCRIPTION = (
    "A result of pdeinfer. The variables at the root preview the fields on a coarse grid. The groups data-* "
    "hold the measurements, and the groups experiment-* hold the fields in full, with their uncertainty."
)


def to_group(record: Record) -> Group:
    findings = TypeAdapter(Findings).dump_python(record.findings)
    root = Group.of(
        description=_DESCRIPTION,
        method=record.method,
        reason=record.reason,
        converged=int(record.findings.converged),
        seed=record.seed,
        seconds=record.seconds,
        findings=findings,
        request=TypeAdapter(Request).dump_python(record.request),
        settings=record.settings,
        options=record.options,
        measured=list(record.data.quantities),
        errors={name: asdict(errors) for name, errors in record.data.errors.items()},
        data_notes=record.data.notes,
        data_warnings=record.data.warnings,
        sensors=record.data.sensors,
    )
    save_problem(record.problem, root)
    _add_preview(root, record.parts[0])
    for name, readings in record.data.quantities.items():
        root.groups[f"data-{name}"] = _save_readings(readings)
    for index, (problem, posterior) in enumerate(
        zip(record.problem.experiments, record.posteriors, strict=True)
    ):
        codec = _CODECS[posterior.kind]
        group = root.groups[f"experiment-{index}"] = codec.save(posterior, problem)
        group.set(experiment=problem.name, kind=codec.kind, version=codec.version)
    for name, draws in record.chains.items():
        variables = {
            key: Variable(dimensions.split(), values, {}) for key, (dimensions, values) in draws.items()
        }
        root.groups[name] = Group(variables=variables)
    return root


def from_group(root: Group) -> Record:
    problem = load_problem(root)
    data = Measurements(
        {name: _load_readings(root.groups[f"data-{name}"]) for name in root.json("measured")},
        tuple(root.json("data_notes")),
        tuple(root.json("data_warnings")),
        errors=TypeAdapter(dict[str, ErrorModel]).validate_python(root.json("errors")),
        experiments=len(problem.experiments) if problem.has_experiments else 0,
        sensors=tuple(root.json("sensors")),
    )
    experiments = zip(root.numbered("experiment"), problem.experiments, strict=True)
    chains = {}
    for name in _CHAIN_GROUPS:
        if name in root.groups:
            variables = root.groups[name].variables
            chains[name] = {
                key: (" ".join(draws.dimensions), draws.values) for key, draws in variables.items()
            }
    return Record(
        problem=problem,
        data=data,
        posteriors=tuple(_load_posterior(group, experiment) for group, experiment in experiments),
        findings=_load_findings(root.json("findings")),
        method=str(root.attributes["method"]),
        reason=str(root.attributes["reason"]),
        settings=dict(root.json("settings")),
        seed=int(root.attributes["seed"]),
        seconds=float(root.attributes["seconds"]),
        request=TypeAdapter(Request).validate_python(root.json("request")),
        chains=chains,
        options=dict(root.json("options")),
    )


def _add_preview(root: Group, record: Record) -> None:
    """Evaluate the fields on a coarse grid, for a look with any NetCDF viewer."""
    problem = record.problem
    count = _PREVIEW_POINTS[len(problem.coordinates)]
    shape = (count,) * len(problem.coordinates)

    def units(name: str) -> dict[str, str]:
        return {"units": problem.units[name]} if name in problem.units else {}

    for name, ends in problem.extent.items():
        root.add(name, [name], np.linspace(*ends, count), name, **units(name))
    points = grid_points(problem, dict.fromkeys(problem.coordinates, count))
    for name in (*problem.fields, *problem.functions):
        table = moments(record.posterior, problem, name, points)
        table[:, are_in_hole(problem, name, points)] = np.nan
        mean, sd = table.reshape(2, *shape)
        root.add(name, problem.coordinates, mean, f"posterior mean of {name}", **units(name))
        root.add(
            f"{name}_sd", problem.coordinates, sd, f"posterior standard deviation of {name}", **units(name)
        )


def _save_readings(readings: Readings) -> Group:
    group = Group.of(description="The measurements of one quantity that were fitted.")
    for name, column in readings.columns.items():
        group.add(name, ["row", "axis"][: column.ndim], column, _COLUMNS[name])
    return group


def _load_readings(group: Group) -> Readings:
    return Readings(**{name: group[name] for name in group.variables})


def _load_findings(stored: dict[str, Any]) -> Findings:
    """Every key must have its place, so that no finding is lost when one is renamed."""
    unplaced = stored.keys() - {field.name for field in fields(Findings)}
    if unplaced:
        raise KeyError(unplaced.pop())
    return TypeAdapter(Findings).validate_python(stored)


def _load_posterior(group: Group, problem: Problem) -> Posterior:
    kind, version = group.attributes["kind"], int(group.attributes["version"])
    if kind not in _CODECS or version > _CODECS[kind].version:
        raise InputError(f"its fields are of the kind {quoted(kind)}, version {version}. Upgrade pdeinfer.")
    posterior = _CODECS[kind].load(group, problem)
    # A trial evaluation, so that arrays that do not fit together fail now and not in a prediction.
    corners = np.transpose(list(problem.domain.values()))
    with np.errstate(all="ignore"):
        for components in posterior.components(
            {name: problem.quantities[name] for name in problem.fields}, corners
        ):
            components.moments(posterior.weights)
    return posterior
