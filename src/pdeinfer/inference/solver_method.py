"""The method `solver`: search on coarse grids, and refine until the discretisation no longer matters."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdeinfer.inference.constants.assessment import assess, rivals
from pdeinfer.inference.constants.curvature import Curvature
from pdeinfer.inference.constants.likelihood import Likelihood, data_scales, thinned
from pdeinfer.inference.constants.search import Search
from pdeinfer.inference.findings import Estimate, Findings, rms
from pdeinfer.inference.posterior import moments
from pdeinfer.inference.refinement import COSTLY, anywhere, refine_fit, refine_solution
from pdeinfer.inference.solution_mixture import SolutionMixture, mixture_along_profile
from pdeinfer.inference.solver_model import SolverModel
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.balance import plausible
from pdeinfer.network.belief import Belief
from pdeinfer.problem import Problem
from pdeinfer.solver.plan import NotApplicable

Report = Callable[[str], None]

_SEARCH_ROWS = 3000  # of each quantity
_NEARLY_GAUSSIAN = 0.05  # a half-width in the coordinates


def solve(problem: Problem, report: Report) -> tuple[SolutionMixture, Findings]:
    model = SolverModel(problem, report)
    model.allowance = 4 * COSTLY
    if (first := model.solve(problem.values)) is None:
        return _nothing(model, Measurements())
    solution, accuracy = refine_solution(problem, model, first)
    uncertainty = {name: accuracy.errors[name] for name in problem.fields}
    findings = Findings(not accuracy.warnings, uncertainty=uncertainty, warnings=accuracy.warnings)
    return SolutionMixture.certain(problem, solution, model.tolerance, accuracy.errors), findings


def search(model: SolverModel, data: Measurements, rng: np.random.Generator, report: Report) -> Search:
    """On a coarse grid, and for some of the rows."""
    rows, (transform, *starts) = thinned(data, _SEARCH_ROWS, rng), plausible(model.problem, data.values, rng)
    found = Search(Likelihood(model, rows, transform, data_scales(data)), model.solver.plan.time, rng, report)
    found.run(starts)
    if found.best is None and model.was_short:
        model.allowance *= 20
        found.run(starts)
    return found


def scanned(
    problem: Problem, data: Measurements, rng: np.random.Generator, report: Report
) -> dict[str, float] | None:
    """The best values on a coarse grid, as a start for a network. None if the solver finds none."""
    try:
        found = search(SolverModel(problem, report), data, rng, report)
    except NotApplicable:
        return None
    return found.likelihood.transform.values(found.best.z) if found.best else None


def fit(
    problem: Problem, data: Measurements, may_widen: bool, rng: np.random.Generator, report: Report
) -> tuple[SolutionMixture, Findings, Belief]:
    model = SolverModel(problem, report)
    found = search(model, data, rng, report)
    likelihood, point = replace(found.likelihood, data=data), found.best
    if point is not None:
        model.solver.mesh, model.allowance = point.state.fields.space.mesh, 4 * COSTLY
        point = likelihood(point.z)
    if point is None:
        return *_nothing(model, data), Belief.none()

    point, errors, accuracy = refine_fit(problem, model, likelihood, point)
    report("Finding the intervals")
    model.allowance, linear = 10 * model.cost + 1, _NEARLY_GAUSSIAN * (1 if model.cost < 3 else 10)
    assessment = assess(problem, likelihood, point, errors, model.error / 5, may_widen, linear)
    posterior = mixture_along_profile(problem, assessment, model.tolerance, accuracy.errors)
    findings, points = assessment.findings, anywhere(problem, 256)
    findings = replace(
        findings,
        converged=findings.converged and not accuracy.warnings,
        uncertainty={
            name: float(rms(moments(posterior, problem, name, points)[1])) for name in problem.fields
        },
        warnings=(*findings.warnings, *rivals(assessment, found.optima), *accuracy.warnings),
    )
    return (
        posterior,
        findings,
        Belief(likelihood.transform, assessment.best.z, Curvature(assessment.best).factor),
    )


def _nothing(model: SolverModel, data: Measurements) -> tuple[SolutionMixture, Findings]:
    problem = model.problem
    warning = (
        f"The solver found no solution{' at any values that it tried' * bool(problem.unknowns)}. "
        "It may blow up, or not exist. Check the signs and the conditions, shorten the domain, "
        "or try --method pinn."
    )
    unknowns = {
        name: Estimate(problem.values[name], math.inf, unknown.low, unknown.high, False)
        for name, unknown in problem.unknowns.items()
    }
    correlations = tuple(map(tuple, np.eye(len(unknowns)).tolist()))
    errors = dict.fromkeys(problem.quantities, 0.0)
    posterior = SolutionMixture.certain(problem, model.solver.blank(), model.tolerance, errors)
    findings = Findings(False, warnings=(warning,), unknowns=unknowns, correlations=correlations)
    return replace(posterior, noise=dict.fromkeys(data.quantities, 0.0)), findings
