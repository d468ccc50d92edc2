"""The solver's posterior in a result file: knots, nodes and coefficients. Opening it builds no solver."""

import math

import numpy as np

from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.common.storage import codec, round_sensitivities
from pdeinfer.backends.galerkin.discretisation.basis import BSplines, Functions, Trigonometric
from pdeinfer.backends.galerkin.discretisation.piecewise import (
    PiecewiseFields,
    StoredFields,
    Switch,
    TensorBasis,
)
from pdeinfer.backends.galerkin.posterior import TensorMixture
from pdeinfer.model import Problem
from pdeinfer.output.groups import Group


def save_solution(solution: PiecewiseFields, problem: Problem) -> Group:
    basis = solution.basis
    group = Group.of(
        description="Fields that are polynomials on each step of the marched coordinate, if there is one.",
        marched="" if basis.time is None else basis.coordinates[basis.time],
        sensitivities=solution.names,
        nodes=basis.in_time.nodes.tolist(),
        levels={problem.fields[field]: level.tolist() for field, level in solution.levels.items()},
    )
    group.add("step_ends", ["step_end"], solution.times, "the marched coordinate at the ends of the steps")
    if solution.widths.size:
        group.set(switches=[switch._asdict() for switch in basis.switches])
        group.add("ramp_widths", ["step", "switch"], solution.widths, "half-width of each switch's ramp")

    fields_by_basis: dict[tuple[Functions, ...], list[int]] = {}
    for field, functions in enumerate(basis.in_space):
        fields_by_basis.setdefault(functions, []).append(field)
    for index, fields in enumerate(fields_by_basis.values()):
        group.groups[f"basis-{index}"] = _save_fields(solution, fields, problem)
    return group


def _save_fields(solution: PiecewiseFields, fields: list[int], problem: Problem) -> Group:
    """Save some fields that have the same basis in space."""
    basis = solution.basis
    group = Group.of(fields=[problem.fields[field] for field in fields])
    coordinates = [basis.coordinates[axis] for axis in basis.space]
    in_space = basis.in_space[fields[0]]
    for coordinate, functions in zip(coordinates, in_space, strict=True):
        if isinstance(functions, BSplines):
            group.add_knots(coordinate, functions.knots, functions.degree)
        else:
            ends = np.array([functions.low, functions.high])
            group.add(f"period_{coordinate}", ["end"], ends, "ends of the period of the Fourier series")

    columns, nodes, _ = solution.steps[0].shape
    shape = [functions.size for functions in in_space]
    coefficients = np.empty((columns, len(solution.steps), nodes, len(fields), *shape))
    for index, step in enumerate(solution.steps):
        for position, field in enumerate(fields):
            coefficients[:, index, :, position] = step[..., basis.spans[field]].reshape(
                columns, nodes, *shape
            )
    round_sensitivities(coefficients, len(solution.steps) * solution.steps[0].size)
    dimensions = ["column", "step", "node", "field", *(f"basis_{name}" for name in coordinates)]
    description = "coefficients of the fields in column 0, and of their sensitivities in the other columns"
    group.add("coefficients", dimensions, coefficients, description)
    return group


def _load_solution(group: Group, problem: Problem) -> StoredFields:
    marched = group.attributes["marched"]
    time = problem.coordinates.index(marched) if marched else None
    space = tuple(axis for axis in range(len(problem.coordinates)) if axis != time)
    names = tuple(group.json("sensitivities"))
    times = group["step_ends"]
    nodes = np.array(group.json("nodes"), float)

    in_space = {}
    spans = {}
    blocks = []
    start = 0
    for fields in group.numbered("basis"):
        coefficients = fields["coefficients"]
        sizes = zip(space, coefficients.shape[4:], strict=True)
        functions = tuple(_load_functions(fields, problem.coordinates[axis], size) for axis, size in sizes)
        size = math.prod(along_axis.size for along_axis in functions)
        field_names = fields.json("fields")
        for name in field_names:
            in_space[name] = functions
            spans[name] = slice(start, start + size)
            start += size
        blocks.append(
            coefficients.reshape(1 + len(names), len(times) - 1, len(nodes), len(field_names) * size)
        )
    steps = [np.concatenate([block[:, step] for block in blocks], axis=-1) for step in range(len(times) - 1)]

    switches: tuple[Switch, ...] = ()
    widths = np.empty((0, 0))
    if "ramp_widths" in group.variables:
        entries = group.json("switches")
        switches = tuple(Switch(one["argument"], tuple(one["thresholds"]), one["is_jump"]) for one in entries)
        widths = group["ramp_widths"].reshape(len(steps), len(switches))
    basis = TensorBasis(
        problem.coordinates,
        time,
        space,
        Lagrange(nodes),
        [in_space[name] for name in problem.fields],
        [spans[name] for name in problem.fields],
        switches,
    )
    levels = {
        problem.fields.index(name): np.array(level, float) for name, level in group.json("levels").items()
    }
    return StoredFields(basis, names, times, steps, widths, levels)


def _load_functions(group: Group, coordinate: str, size: int) -> Functions:
    if f"period_{coordinate}" in group.variables:
        low, high = group[f"period_{coordinate}"]
        return Trigonometric(low, high, size)
    return BSplines(*group.knots(coordinate))


SOLUTION_MIXTURE = codec(TensorMixture, 1, save_solution, _load_solution)
