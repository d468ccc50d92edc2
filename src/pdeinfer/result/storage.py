"""Encode each kind of posterior as JSON and arrays, and decode it again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.posterior import SolutionMixture
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.solver import Grid, Solver, reaches_end
from pdeinfer.backends.pinn.posterior import TangentMixture, WeightDraws
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.detail import Detail, Details
from pdeinfer.outcomes.posterior import NoFields, Posterior
from pdeinfer.papers.fixed_grid.grid import Piecewise
from pdeinfer.papers.fixed_solution import FixedSolution
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes
from pdeinfer.scales.wells import all_holes

MOST_STORED = 2e7  # numbers in a solution. One with more is solved again when the file is opened.

Arrays = Mapping[str, tuple[str, np.ndarray]]  # for each variable, its dimensions and its values
Group = Mapping[str, np.ndarray]  # the values of each variable, as read from the file
Groups = Mapping[str, Group]


class Encoded(NamedTuple):
    group: str  # the NetCDF group, whose name tells the kind of posterior
    metadata: dict[str, Any]  # for the JSON header
    arrays: Arrays


def encode(posterior: Posterior, measured: tuple[str, ...]) -> Encoded:
    """Encode one experiment's posterior. `measured` names the measured quantities, in the file's order."""
    if isinstance(posterior, NoFields):
        return Encoded("posterior-none", {}, {})
    if isinstance(posterior, SolutionMixture):
        return _encode_solution_mixture(posterior)
    if isinstance(posterior, FixedSolution):
        return _encode_fixed_solution(posterior)
    if isinstance(posterior, WeightDraws):
        return _encode_weight_draws(posterior)
    assert isinstance(posterior, TangentMixture)
    return _encode_tangent_mixture(posterior, measured)


def decode(problem: Problem, metadata: Mapping[str, Any], groups: Groups) -> Posterior:
    if "posterior-none" in groups:
        return NoFields.of(problem)
    if "posterior-solutions" in groups:
        return _decode_solution_mixture(problem, metadata, groups["posterior-solutions"])
    if "posterior-fixed" in groups:
        return _decode_fixed_solution(problem, metadata, groups["posterior-fixed"])
    if "posterior-draws" in groups:
        return _decode_weight_draws(problem, metadata, groups["posterior-draws"])
    return _decode_tangent_mixture(problem, metadata, groups["posterior-mixture"])


def _network_metadata(network: Network) -> dict[str, Any]:
    return {"frame": TypeAdapter(Frame).dump_python(network.frame), "sizes": network.sizes}


def _decode_network(problem: Problem, metadata: Mapping[str, Any], arrays: Group) -> Network:
    frame = TypeAdapter(Frame).validate_python(metadata["frame"])
    frame = replace(frame, holes=all_holes(problem))
    return Network(frame, tuple(metadata["sizes"]), arrays["network"])


def _encode_weight_draws(posterior: WeightDraws) -> Encoded:
    metadata = _network_metadata(posterior.network)
    metadata["noise_units"] = dict(posterior.noise_units)
    metadata["known_noise"] = dict(posterior.known_noise)
    arrays = {
        "network": ("weight", posterior.network.weights),
        "draws": ("component weight", posterior.draws),
    }
    return Encoded("posterior-draws", metadata, arrays)


def _decode_weight_draws(problem: Problem, metadata: Mapping[str, Any], arrays: Group) -> WeightDraws:
    network = _decode_network(problem, metadata, arrays)
    return WeightDraws(network, arrays["draws"], metadata["noise_units"], metadata["known_noise"])


def _encode_tangent_mixture(posterior: TangentMixture, measured: tuple[str, ...]) -> Encoded:
    # Fields that share the first field's modes store none.
    shared_modes = posterior.tangent.modes[0]
    arrays = {
        "network": ("weight", posterior.network.weights),
        "modes": ("mode axis", shared_modes.numbers),
    }
    for field, modes in enumerate(posterior.tangent.modes):
        if modes is not shared_modes:
            arrays[f"modes-{field}"] = (f"mode-{field} axis", modes.numbers)
    arrays |= {
        "shift": ("coefficient", posterior.tangent.shift),
        "basis": ("coefficient rank", posterior.basis),
        "weights": ("component", posterior.weights),
        "means": ("component rank", posterior.means),
        "factors": ("component factor rank", posterior.factors),
    }
    for index, name in enumerate(measured):
        if name in posterior.noise:
            arrays[f"noise-{index}"] = ("component", posterior.noise[name])
    for field, detail in posterior.details.by_field.items():
        arrays |= _spline_arrays("detail", field, detail.knots, detail.coefficients)
    if posterior.values:
        arrays["unknowns"] = ("unknown", np.array(list(posterior.values.values())))
        arrays["unknowns-basis"] = ("unknown rank", posterior.of_unknowns)
    return Encoded("posterior-mixture", _network_metadata(posterior.network), arrays)


def _decode_tangent_mixture(problem: Problem, metadata: Mapping[str, Any], arrays: Group) -> TangentMixture:
    network = _decode_network(problem, metadata, arrays)
    axes = network.frame.axes
    shared_modes = Modes(axes, arrays["modes"])
    modes = []
    details = {}
    for field in range(len(problem.fields)):
        if f"modes-{field}" in arrays:
            modes.append(Modes(axes, arrays[f"modes-{field}"]))
        else:
            modes.append(shared_modes)
        if f"detail-{field}" in arrays:
            details[field] = Detail(_knots(arrays, field, len(axes)), arrays[f"detail-{field}"])
    noise = {}
    for index, name in enumerate(metadata["measured"]):
        if f"noise-{index}" in arrays:
            noise[name] = arrays[f"noise-{index}"]
    unknowns = dict(zip(problem.unknowns, arrays.get("unknowns", ()), strict=True))
    return TangentMixture(
        Tangent(network, tuple(modes), arrays["shift"]),
        arrays["basis"],
        arrays["weights"],
        arrays["means"],
        arrays["factors"],
        noise,
        unknowns,
        arrays.get("unknowns-basis", np.empty((0, 0))),
        Details(details),
    )


def _spline_arrays(name: str, field: int, knots: Sequence[np.ndarray], coefficients: np.ndarray) -> Arrays:
    """Return the knots along each axis, and the coefficients, of one field's tensor-product spline."""
    arrays = {f"knots-{field}-{axis}": (f"knot-{field}-{axis}", line) for axis, line in enumerate(knots)}
    dimensions = " ".join(f"spline-{field}-{axis}" for axis in range(len(knots)))
    arrays[f"{name}-{field}"] = (dimensions, coefficients)
    return arrays


def _knots(arrays: Group, field: int, axis_count: int) -> tuple[np.ndarray, ...]:
    return tuple(arrays[f"knots-{field}-{axis}"] for axis in range(axis_count))


def _encode_fixed_solution(posterior: FixedSolution) -> Encoded:
    solution = posterior.solution
    arrays: dict[str, tuple[str, np.ndarray]] = {}
    for field, (knots, coefficients) in enumerate(zip(solution.knots, solution.coefficients, strict=True)):
        arrays |= _spline_arrays("field", field, knots, coefficients)
    return Encoded("posterior-fixed", {"order": solution.order, "values": dict(posterior.values)}, arrays)


def _decode_fixed_solution(problem: Problem, metadata: Mapping[str, Any], arrays: Group) -> FixedSolution:
    order = tuple(metadata["order"])
    fields = range(len(problem.fields))
    knots = tuple(_knots(arrays, field, len(order)) for field in fields)
    coefficients = tuple(arrays[f"field-{field}"] for field in fields)
    return FixedSolution.of(problem, Piecewise(order, knots, coefficients), metadata["values"])


def _encode_solution_mixture(posterior: SolutionMixture) -> Encoded:
    arrays = {"weights": ("component", posterior.weights)}
    entries = []
    for k, solution in enumerate(posterior.solutions):
        entry = {
            "values": posterior.values[k].tolist(),
            "mesh": [np.asarray(line).tolist() for line in solution.space.mesh],
            "levels": [[field, level.tolist()] for field, level in solution.levels.items()],
        }
        entries.append(entry)
        step_count = len(solution.steps)
        if step_count == 1 or step_count * solution.steps[0].size <= MOST_STORED:
            arrays[f"times-{k}"] = (f"time-{k}", solution.times)
            arrays[f"steps-{k}"] = (f"step-{k} column node coefficient-{k}", np.array(solution.steps))
            if solution.widths.size:
                arrays[f"widths-{k}"] = (f"step-{k} ramp", solution.widths)
    arrays["factors"] = ("component factor unknown", posterior.factors)
    metadata = {
        "solutions": entries,
        "tolerance": posterior.tolerance,
        "errors": dict(posterior.errors),
        "noise": dict(posterior.noise),
    }
    return Encoded("posterior-solutions", metadata, arrays)


def _decode_solution_mixture(problem: Problem, metadata: Mapping[str, Any], arrays: Group) -> SolutionMixture:
    entries = metadata["solutions"]
    solver = Solver(problem)
    solutions = []
    for k, entry in enumerate(entries):
        unknowns = dict(zip(problem.unknowns, entry["values"], strict=True))
        layout = solver.first_grid.moved(unknowns).layout
        mesh = tuple(np.array(line, float) if isinstance(line, list) else int(line) for line in entry["mesh"])
        if not layout.meshing.is_allowed(mesh):
            raise InputError("its mesh is over the solver's limits. Fit again.")
        if f"steps-{k}" in arrays:
            solution = _stored_solution(solver, Grid(layout, mesh), arrays, k)
        else:
            solution = _solve_again(solver, Grid(layout, mesh), unknowns, metadata["tolerance"])
        levels = {field: np.array(level) for field, level in entry["levels"]}
        solutions.append(replace(solution, levels=levels))
    values = np.reshape([entry["values"] for entry in entries], (len(entries), len(problem.unknowns)))
    return SolutionMixture(
        problem,
        solutions,
        metadata["tolerance"],
        values,
        arrays["weights"],
        arrays["factors"],
        metadata["errors"],
        metadata["noise"],
    )


def _stored_solution(solver: Solver, grid: Grid, arrays: Group, k: int) -> Solution:
    """Rebuild the solution of component `k` on the solver's mesh."""
    space = Space(grid.layout.problem, solver.plan, grid.mesh)
    solution = Solution(space, tuple(solver.names), arrays[f"times-{k}"], list(arrays[f"steps-{k}"]), [])
    return replace(solution, widths=arrays.get(f"widths-{k}", solution.widths))


def _solve_again(solver: Solver, grid: Grid, unknowns: dict[str, float], tolerance: float) -> Solution:
    """Compute a solution that was too large to store, on the solver's mesh."""
    with one_thread():
        solution = solver.on_grid(unknowns, tolerance, grid)
    if solution is None or not reaches_end(solution, grid):
        raise InputError("its equations could not be solved again. Fit again.")
    return solution
