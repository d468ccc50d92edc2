"""The migration of format 3, which versions up to 0.4.0 wrote, to the layout of format 4.

Format 3 left much to the code that read it. The constants of that code are here, and must never change.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from pdeinfer.backends.common.elimination import with_fluxes_eliminated
from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.galerkin.discretisation.basis import BSplines, Functions, Trigonometric
from pdeinfer.backends.galerkin.discretisation.mesh import are_among, table_bends
from pdeinfer.backends.galerkin.discretisation.piecewise import PiecewiseFields, StoredFields, TensorBasis
from pdeinfer.backends.galerkin.formulation.impulses import with_flux_impulses_as_sources
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.solver import Grid, Solver, reaches_end
from pdeinfer.backends.galerkin.storage import save_solution
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.detail import median_derivatives
from pdeinfer.output.groups import Group, Variable

_MARGIN = 0.25  # of the cosines of a network and of an unknown function
_STRETCHING = {"layer": 0.25, "piece": 0.7, "empty_piece": 0.15, "jump": 0.4}
_WELL = {"exponent": 1e-6, "half_log_range": 3.0, "min_square": 0.99}

_DETAIL_PADDING = 6  # knots beyond each end of the data
_DETAIL_SD_PER_MEDIAN = 1.5
_DETAIL_SD_POINTS = 2000

_DEGREE_ON_A_LINE = 5
_DEGREE_IN_MORE_DIMENSIONS = 4
_MIN_BEND = 3e-3  # a table that bent by this fraction of its range had a repeated knot there,
_MAX_BENDS = (0, 60, 16, 4, 2)  # up to a count that fell with the number of axes in space

Header = Mapping[str, Any]


def upgraded(old: Group) -> Group:
    """Return what the reader of format 4 takes from a file. It has no preview and no descriptions."""
    header = old.json("header")
    entries = old.json("problem")
    for unknown in entries.get("unknowns", {}).values():
        if basis := unknown.get("basis"):
            basis.update(size=basis.pop("waves"), margin=_MARGIN)
    findings = header["findings"]
    findings["inflation_factor"] = findings.pop("widening")
    root = Group.of(
        problem=entries,
        seed=int(old.attributes["seed"]),
        options={},
        data_notes=header["notes"],
        data_warnings=header["warnings"],
        sensors=[],
        errors={},
        **{
            key: header[key]
            for key in ("method", "reason", "seconds", "findings", "request", "settings", "measured")
        },
    )
    for index, name in enumerate(header["measured"]):
        data = root.groups[f"data-{name}"] = old.groups[f"data-{index}"]
        if "rule" in data.variables:
            data.variables["noise_formula"] = data.variables.pop("rule")
    if "posterior" in old.groups:
        root.groups |= {name: old.groups[name] for name in ("posterior", "sample_stats")}
        statistics = old.groups["sample_stats"].variables
        dimensions, diverging, _ = statistics["diverging"]
        statistics["diverging"] = Variable(dimensions, diverging.astype(bool), {})

    # The first experiment's entries were at the top of the header, and its group had no prefix.
    headers = [header, *header["others"]]
    experiments = zip(Problem(**entries).experiments, headers, strict=True)
    for index, (problem, experiment_header) in enumerate(experiments):
        prefix = f"experiment-{index}-" if index else ""
        (kind,) = (kind for kind in _POSTERIORS if prefix + kind in old.groups)
        group = _POSTERIORS[kind](old.groups[prefix + kind], header | experiment_header, problem)
        root.groups[f"experiment-{index}"] = group
    return root


def _network(old: Group, header: Header, kind: str) -> Group:
    frame = header["frame"]
    axes = [
        {
            **{key: axis[key] for key in ("low", "high", "periodic")},
            "boundary_layers": axis["layers"],
            "interior_layers": axis["steps"],
            "truncated_powers": axis["kinks"],
            "interfaces": axis["cuts"],
            "stretching": _STRETCHING,
        }
        for axis in frame["axes"]
    ]
    group = Group.of(
        kind=kind,
        version=1,
        activation="tanh",
        layer_sizes=header["sizes"],
        axes=axes,
        poles=[pole | _WELL for pole in frame["poles"]],
        output_offsets=frame["offsets"],
        output_scales=frame["scales"],
    )
    group.variables |= old.variables
    return group


def _network_draws(old: Group, header: Header, problem: Problem) -> Group:
    group = _network(old, header, "network-draws")
    group.set(noise_scales=header["noise_units"], noise_sd=header["known_noise"])
    return group


def _linearised_network(old: Group, header: Header, problem: Problem) -> Group:
    group = _network(old, header, "linearised-network")
    measured = enumerate(header["measured"])
    group.set(
        noise_sd={name: old[f"noise-{i}"].tolist() for i, name in measured if f"noise-{i}" in old.variables},
        unknowns=dict(
            zip(problem.unknowns, old["unknowns"].tolist() if problem.unknowns else (), strict=True)
        ),
    )
    group.add("unknowns_basis", (), old["unknowns-basis"] if problem.unknowns else np.empty((0, 0)), "")
    for field, name in enumerate(problem.fields):
        modes = old.variables.get(f"modes-{field}", old.variables["modes"])
        group.add(f"modes_{name}", (), modes.values, "", margin=_MARGIN)
        if f"detail-{field}" in old.variables:
            group.groups[f"detail-{name}"] = _detail(old, field, problem)
    return group


def _detail(old: Group, field: int, problem: Problem) -> Group:
    """The standard deviations of a detail's derivatives were not stored, but sampled on opening."""
    knots = _knots(old, field, problem)
    coefficients = old[f"detail-{field}"]
    rng = np.random.default_rng(0)
    inner_knots = [line[_DETAIL_PADDING:-_DETAIL_PADDING] for line in knots]
    points = np.column_stack([np.quantile(line, rng.random(_DETAIL_SD_POINTS)) for line in inner_knots])
    group = Group()
    group.add_spline(problem.coordinates, knots, coefficients)
    group.add("sd", (), _DETAIL_SD_PER_MEDIAN * median_derivatives(knots, coefficients, points), "")
    return group


def _knots(old: Group, field: int, problem: Problem) -> tuple[np.ndarray, ...]:
    return tuple(old[f"knots-{field}-{axis}"] for axis in range(len(problem.coordinates)))


def _fixed_grid(old: Group, header: Header, problem: Problem) -> Group:
    coordinates = [problem.coordinates[axis] for axis in header["order"]]
    group = Group.of(kind="fixed-grid", version=1, axes=coordinates, unknowns=header["values"])
    for field, name in enumerate(problem.fields):
        spline = group.groups[f"field-{name}"] = Group()
        spline.add_spline(coordinates, _knots(old, field, problem), old[f"field-{field}"])
    return group


def _galerkin(old: Group, header: Header, problem: Problem) -> Group:
    entries = header["solutions"]
    group = Group.of(
        kind="galerkin",
        version=1,
        unknowns=list(problem.unknowns),
        latent=[],
        # An experiment lacked any definition that had no field in it.
        numerical_error=dict.fromkeys(problem.quantities, 0.0) | header["errors"],
        noise_sd=header["noise"],
    )
    group.variables |= old.variables
    means = np.reshape([entry["values"] for entry in entries], (len(entries), len(problem.unknowns)))
    group.add("means", (), means, "")

    rewritten = with_fluxes_eliminated(with_flux_impulses_as_sources(problem))
    plan = Plan.of(rewritten)
    for index, entry in enumerate(entries):
        values = dict(zip(problem.unknowns, entry["values"], strict=True))
        # The ends of the elements along a bounded axis, or the highest wave number along a periodic one.
        mesh = tuple(np.array(line, float) if isinstance(line, list) else int(line) for line in entry["mesh"])
        if f"steps-{index}" in old.variables:
            solution = _solution(
                rewritten.at(values), plan, mesh, old[f"times-{index}"], old[f"steps-{index}"]
            )
        else:
            solution = _solved_again(problem, values, mesh, header["tolerance"])
        saved = group.groups[f"solution-{index}"] = save_solution(solution, problem)
        saved.set(levels={problem.fields[field]: level for field, level in entry["levels"]})
    return group


def _solution(
    problem: Problem, plan: Plan, mesh: tuple, times: np.ndarray, steps: np.ndarray
) -> PiecewiseFields:
    """Only the mesh was stored. The bases on it followed from the form of the equations."""
    if any(isinstance(line, int) and line > steps.shape[-1] for line in mesh):
        raise ValueError("there are more wave numbers than coefficients")
    by_axis = [_functions(problem, plan, axis, line) for axis, line in zip(plan.space, mesh, strict=True)]
    in_space = [tuple(functions[field] for functions in by_axis) for field in range(len(problem.fields))]
    starts = np.cumsum([0, *(math.prod(along.size for along in functions) for functions in in_space)])
    if starts[-1] != steps.shape[-1]:
        raise ValueError("the coefficients do not suit the mesh")
    spans = [slice(*ends) for ends in pairwise(starts.tolist())]
    in_time = Lagrange(_radau_nodes(stages=steps.shape[2] - 1))
    basis = TensorBasis(problem.coordinates, plan.time, plan.space, in_time, in_space, spans, switches=())
    used = {name for relation in problem.relations for name in relation.unknowns}
    names = tuple(name for name in problem.unknowns if name in used)
    return StoredFields(basis, names, times, list(steps), widths=np.empty((0, 0)), levels={})


def _radau_nodes(stages: int) -> np.ndarray:
    """Return 0 and then the stages of Radau IIA, which on [-1, 1] are the roots of P_s - P_(s-1)."""
    roots = legendre.legroots([0] * (stages - 1) + [-1, 1]).real if stages else np.empty(0)
    return np.append(0, (np.sort(roots) + 1) / 2)


def _functions(problem: Problem, plan: Plan, axis: int, line: np.ndarray | int) -> list[Functions]:
    """Return each field's basis along one axis of space."""
    if isinstance(line, int):
        low, high = problem.domain[problem.coordinates[axis]]
        return [Trigonometric(low, high, 2 * line + 1)] * len(problem.fields)

    formulas = [equation.formula for equation in problem.equations]
    usual_degree = _DEGREE_ON_A_LINE if len(plan.space) == 1 else _DEGREE_IN_MORE_DIMENSIONS
    full_degree = max(usual_degree, max(formula.order(axis) for formula in formulas) + 2)
    switches = [position for equation in problem.equations for position in equation.switches[axis]]
    bends = table_bends(problem.equations, axis, _MIN_BEND, _MAX_BENDS[len(plan.space)])
    is_kink = are_among(line, [*switches, *bends])
    is_interface = are_among(line, plan.coupling.breaks(problem, axis) if axis in plan.coupling.sides else ())

    @cache
    def splines(is_multiplier: bool, order: int) -> BSplines:
        """A field could jump at an interface, and its derivatives from `order` up at a kink."""
        degree = full_degree - 1 if is_multiplier else full_degree
        usual = 2 if plan.multipliers and not is_multiplier else 1
        multiplicities = np.where(is_kink, max(degree + 1 - order, usual), usual)
        multiplicities = np.where(is_interface, degree + 1, multiplicities)
        return BSplines(np.repeat(line, [degree + 1, *multiplicities, degree + 1]), degree)

    return [
        splines(field in plan.multipliers, max(formula.order(axis, field) for formula in formulas))
        for field in range(len(problem.fields))
    ]


def _solved_again(
    problem: Problem, values: Mapping[str, float], mesh: tuple, tolerance: float
) -> PiecewiseFields:
    """A solution of over 20 million numbers was left out. No other file is solved on opening."""
    solver = Solver(problem)
    grid = Grid(solver.first_grid.moved(values).layout, mesh)
    if not grid.layout.meshing.is_allowed(mesh):
        raise InputError("its mesh is over the solver's limits. Fit again.")
    with one_thread():
        solution = solver.on_grid(values, tolerance, grid)
    if solution is None or not reaches_end(solution, grid):
        raise InputError("its equations could not be solved again. Fit again.")
    return solution


_POSTERIORS = {
    "posterior-solutions": _galerkin,
    "posterior-mixture": _linearised_network,
    "posterior-draws": _network_draws,
    "posterior-fixed": _fixed_grid,
}
