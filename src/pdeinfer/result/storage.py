"""Each kind of posterior as JSON and arrays, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.wells import all_holes
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.detail import Detail
from pdeinfer.outcomes.posterior import NoFields, Posterior, TangentMixture, WeightDraws
from pdeinfer.papers.fixed_grid.grid import Piecewise
from pdeinfer.papers.fixed_solution import FixedSolution
from pdeinfer.uncertainty.solution_mixture import SolutionMixture

MOST_STORED = 2e7  # numbers in a solution. One with more is solved again when the file is opened.

Arrays = Mapping[str, tuple[str, np.ndarray]]  # for each variable, its dimensions and its values
Groups = Mapping[str, Mapping[str, np.ndarray]]


def stored(posterior: Posterior, measured: tuple[str, ...]) -> tuple[str, dict[str, Any], Arrays]:
    """The name of its group, its part of the header, and its arrays."""
    if isinstance(posterior, NoFields):
        return "posterior-none", {}, {}
    if isinstance(posterior, SolutionMixture):
        return "posterior-solutions", *_solutions(posterior)
    if isinstance(posterior, FixedSolution):
        return "posterior-fixed", *_fixed(posterior)
    assert isinstance(posterior, TangentMixture | WeightDraws)
    network = posterior.network
    described = {"frame": TypeAdapter(Frame).dump_python(network.frame), "sizes": network.sizes}
    arrays = {"network": ("weight", network.weights)}
    if isinstance(posterior, WeightDraws):
        described |= {"noise_units": dict(posterior.noise_units), "known_noise": dict(posterior.known_noise)}
        return "posterior-draws", described, arrays | {"draws": ("component weight", posterior.draws)}
    first = (modes := posterior.tangent.modes)[0]
    arrays |= {
        "modes": ("mode axis", first.numbers),
        **{f"modes-{i}": (f"mode-{i} axis", own.numbers) for i, own in enumerate(modes) if own is not first},
        "shift": ("coefficient", posterior.tangent.shift),
        "basis": ("coefficient rank", posterior.basis),
        "weights": ("component", posterior.weights),
        "means": ("component rank", posterior.means),
        "factors": ("component factor rank", posterior.factors),
        **{
            f"noise-{i}": ("component", posterior.noise[name])
            for i, name in enumerate(measured)
            if name in posterior.noise
        },
    }
    for index, detail in posterior.details.items():
        arrays |= _spline("detail", index, detail.knots, detail.coefficients)
    if posterior.values:
        arrays["unknowns"] = "unknown", np.array(list(posterior.values.values()))
        arrays["unknowns-basis"] = "unknown rank", posterior.of_unknowns
    return "posterior-mixture", described, arrays


def restored(problem: Problem, described: Mapping[str, Any], groups: Groups) -> Posterior:
    if "posterior-none" in groups:
        return NoFields.of(problem)
    if "posterior-solutions" in groups:
        return _solution_mixture(problem, described, groups["posterior-solutions"])
    if "posterior-fixed" in groups:
        own, order, fields = groups["posterior-fixed"], tuple(described["order"]), range(len(problem.fields))
        knots = tuple(_knots(own, field, len(order)) for field in fields)
        solution = Piecewise(order, knots, tuple(own[f"field-{field}"] for field in fields))
        return FixedSolution.of(problem, solution, described["values"])
    arrays = groups.get("posterior-draws") or groups["posterior-mixture"]
    frame = replace(TypeAdapter(Frame).validate_python(described["frame"]), holes=all_holes(problem))
    network = Network(frame, tuple(described["sizes"]), arrays["network"])
    if "posterior-draws" in groups:
        return WeightDraws(network, arrays["draws"], described["noise_units"], described["known_noise"])
    first, keys = Modes(frame.axes, arrays["modes"]), (f"modes-{i}" for i in range(len(problem.fields)))
    modes = tuple(Modes(frame.axes, arrays[key]) if key in arrays else first for key in keys)
    return TangentMixture(
        Tangent(network, modes, arrays["shift"]),
        arrays["basis"],
        arrays["weights"],
        arrays["means"],
        arrays["factors"],
        {
            name: arrays[f"noise-{index}"]
            for index, name in enumerate(described["measured"])
            if f"noise-{index}" in arrays
        },
        dict(zip(problem.unknowns, arrays.get("unknowns", ()), strict=True)),
        arrays.get("unknowns-basis", np.empty((0, 0))),
        {
            i: Detail(_knots(arrays, i, len(frame.axes)), arrays[f"detail-{i}"])
            for i in range(len(problem.fields))
            if f"detail-{i}" in arrays
        },
    )


def _spline(name: str, field: int, knots: Sequence[np.ndarray], coefficients: np.ndarray) -> Arrays:
    lines = {f"knots-{field}-{axis}": (f"knot-{field}-{axis}", line) for axis, line in enumerate(knots)}
    return lines | {
        f"{name}-{field}": (" ".join(f"spline-{field}-{a}" for a in range(len(knots))), coefficients)
    }


def _knots(arrays: Mapping[str, np.ndarray], field: int, count: int) -> tuple[np.ndarray, ...]:
    return tuple(arrays[f"knots-{field}-{axis}"] for axis in range(count))


def _fixed(posterior: FixedSolution) -> tuple[dict[str, Any], Arrays]:
    solution, arrays = posterior.solution, dict[str, tuple[str, np.ndarray]]()
    for field, pair in enumerate(zip(solution.knots, solution.coefficients, strict=True)):
        arrays |= _spline("field", field, *pair)
    return {"order": solution.order, "values": dict(posterior.values)}, arrays


def _solutions(posterior: SolutionMixture) -> tuple[dict[str, Any], Arrays]:
    arrays, solutions = {"weights": ("component", posterior.weights)}, []
    for k, solution in enumerate(posterior.solutions):
        solutions.append({
            "values": posterior.values[k].tolist(),
            "mesh": [np.asarray(line).tolist() for line in solution.space.mesh],
            "levels": [[field, level.tolist()] for field, level in solution.levels.items()],
        })  # fmt: skip
        if len(solution.steps) == 1 or len(solution.steps) * solution.steps[0].size <= MOST_STORED:
            arrays[f"times-{k}"] = f"time-{k}", solution.times
            arrays[f"steps-{k}"] = f"step-{k} column node coefficient-{k}", np.array(solution.steps)
            if solution.widths.size:
                arrays[f"widths-{k}"] = f"step-{k} ramp", solution.widths
    arrays["factors"] = "component factor unknown", posterior.factors
    errors, noise = dict(posterior.errors), dict(posterior.noise)
    return {
        "solutions": solutions,
        "tolerance": posterior.tolerance,
        "errors": errors,
        "noise": noise,
    }, arrays


def _solution_mixture(
    problem: Problem, described: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> SolutionMixture:
    entries, solver, solutions = described["solutions"], Solver(problem), []
    for k, entry in enumerate(entries):
        solver.place(dict(zip(problem.unknowns, entry["values"], strict=True)))
        solver.mesh = tuple(
            np.array(line, float) if isinstance(line, list) else int(line) for line in entry["mesh"]
        )
        if not solver.meshing.is_allowed(solver.mesh):
            raise InputError("its mesh is over the solver's limits. Fit again.")
        if f"steps-{k}" in arrays:
            space = Space(solver.problem, solver.plan, solver.mesh)
            solution = Solution(
                space, tuple(solver.names), arrays[f"times-{k}"], list(arrays[f"steps-{k}"]), []
            )
            solution = replace(solution, widths=arrays.get(f"widths-{k}", solution.widths))
        else:
            with one_thread():
                found = solver.on_mesh(
                    dict(zip(problem.unknowns, entry["values"], strict=True)), described["tolerance"]
                )
            if found is None or not solver.is_whole(found):
                raise InputError("its equations could not be solved again. Fit again.")
            solution = found
        solutions.append(
            replace(solution, levels={field: np.array(level) for field, level in entry["levels"]})
        )
    shape = len(entries), len(problem.unknowns)
    return SolutionMixture(
        problem,
        solutions,
        described["tolerance"],
        np.reshape([entry["values"] for entry in entries], shape),
        arrays["weights"],
        arrays["factors"],
        described["errors"],
        described["noise"],
    )
