"""The fields under other constants, with what the fit learned of the unknowns and the physics."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.pinn.residuals import splitting
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.retraining import retrain
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.backends.pinn.training.solving import calibrated
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.methods.network import network_methods
from pdeinfer.methods.network.linearisation import Linearisation, levelled_fields
from pdeinfer.methods.network.summarise import summarise
from pdeinfer.methods.network.updating import Updating
from pdeinfer.methods.solver.model import SolverModel
from pdeinfer.methods.solver.refinement import COSTLY, refine_solution
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.structure import floating_fields
from pdeinfer.model.experiments import declared
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import AIM, Findings, unsolved
from pdeinfer.outcomes.posterior import Posterior, TangentMixture
from pdeinfer.progress import Report
from pdeinfer.uncertainty.curvature import BROAD
from pdeinfer.uncertainty.solution_mixture import SolutionMixture

_CURVED = 0.05  # a standard deviation in the coordinates, beyond which one linearisation is too few
_SPLIT = np.polynomial.hermite_e.hermegauss(5)
_WITHIN = 0.25  # the share of the variance that each of those components keeps
_PASSES = 3


def changed(problem: Problem, constants: Mapping[str, float | str]) -> Problem:
    known = problem.experiments[0].constants
    for name in (name for name in constants if name not in known):
        if declared(name) in problem.description.unknowns:
            raise InputError(
                f"{name} is an unknown, and only constants can be set. To scale it, multiply it in the "
                "equations by a constant that is 1, fit again, and set that."
            )
        raise InputError(
            f"{quoted(name)} is not a constant.{did_you_mean(name, known)} "
            f"Set one of those in [constants]: {', '.join(list(known)[:20]) or 'there are none'}."
        )
    return problem.with_constants(constants)


@dataclass(frozen=True)
class Fit:
    """What a result holds of the fit."""

    problem: Problem
    data: Measurements
    posteriors: Sequence[Posterior]
    findings: Findings
    method: str
    has_model_error: bool


def posteriors(fit: Fit, new: Problem, rng: np.random.Generator, report: Report) -> list[Posterior]:
    """For each experiment of `new`, which is the fitted problem with other constants."""
    each = list(zip(fit.problem.experiments, new.experiments, fit.posteriors, strict=True))
    if all(_still_holds(posterior, before, after) for before, after, posterior in each):
        return list(fit.posteriors)
    if not all(map(is_complete, new.experiments)):
        raise InputError(
            "conditions are missing, and the data stood in for them, so there is no telling what they would "
            "be with other constants. Add the conditions, with unknowns where needed, and fit again."
        )
    has_fitted_level = bool(levelled_fields(fit.problem, fit.data) & set(floating_fields(fit.problem)))
    is_network_with_level = fit.method == "pinn" and has_fitted_level
    if not (fit.has_model_error or is_network_with_level):
        return [_as_written(after, posterior, fit.findings, rng, report) for _, after, posterior in each]
    if any(before.domain != after.domain for before, after, _ in each):
        learned = "the error of its equations" if fit.has_model_error else "the level of a field"
        raise InputError(
            f"this fit learned {learned} on its own domain, and that constant changes the domain. "
            "Fit with --method solver, which takes the equations as written."
        )
    # A result keeps the fields and not the errors or levels behind them, so those are inferred again.
    distribution = _belief(fit.problem, fit.findings, fit.posteriors[0])
    estimates = distribution.transform.values(distribution.mean)
    updating = Updating(fit.problem.at(estimates), fit.data, rng, [Budget(report) for _ in each])
    # Unknowns that were estimated with those are estimated again, or the data would count twice.
    was_joint = fit.method == "prior" or is_network_with_level or bool(fit.problem.functions)
    lasts = updating.run([None] * len(each), fit.has_model_error, None if was_joint else distribution).lasts
    pairs = zip(lasts, new.at(estimates).experiments, strict=True)
    return [_with_errors(last, after, rng, Budget(report)) for last, after in pairs]


def _still_holds(posterior: Posterior, before: Problem, after: Problem) -> bool:
    """A network's numerical error is that of its fields. The solver's was estimated for each definition."""
    is_by_solver = isinstance(posterior, SolutionMixture)
    if is_by_solver and _definitions(before) != _definitions(after):
        return False
    return _physics(before) == _physics(after)


def _physics(problem: Problem) -> str:
    """As text, since two readings of a table are different objects."""
    residuals = [(relation.residual, relation.face) for relation in problem.relations]
    return repr((residuals, problem.domain, [hole.level.expression for hole in problem.holes]))


def _definitions(problem: Problem) -> str:
    return repr([quantity.expression for quantity in problem.quantities.values()])


def _belief(problem: Problem, findings: Findings, fitted: Posterior) -> Gaussian:
    """From the estimates and their correlations, which may include those of the noise but not of waves."""
    if problem.functions:
        assert isinstance(fitted, SolutionMixture | TangentMixture)
        means, factor = fitted.unknowns
        z = (transform := Transform(problem.unknowns, _sizes(means, np.linalg.norm(factor, axis=0)))).of(
            means
        )
        return Gaussian(
            transform,
            z,
            np.linalg.qr(np.vstack([factor / transform.derivatives(z), 1e-9 * np.eye(len(z))])).R,
        )
    own = [list(findings.unknowns).index(name) for name in problem.unknowns]
    values, sds = (
        {n: getattr(findings.unknowns[n], k) for n in problem.unknowns} for k in ("estimate", "sd")
    )
    transform = Transform(problem.unknowns, _sizes(values, np.array(list(sds.values()))))
    z = transform.of(values)
    widths = np.fmin(np.array(list(sds.values())) / transform.derivatives(z), BROAD)
    variances, axes = np.linalg.eigh(
        np.reshape(findings.correlations, (len(findings.unknowns),) * 2)[np.ix_(own, own)]
    )
    return Gaussian(transform, z, (axes * np.sqrt(np.maximum(variances, 1e-12))).T * widths)


def _sizes(values: Mapping[str, float], sds: np.ndarray) -> dict[str, float]:
    """Scales at which the coordinate of an unknown of either sign is nearly linear across its interval."""
    return dict(zip(values, np.hypot(list(values.values()), 10 * np.nan_to_num(sds, posinf=0)), strict=True))


def _as_written(
    problem: Problem, fitted: Posterior, findings: Findings, rng: np.random.Generator, report: Report
) -> Posterior:
    distribution = _belief(problem, findings, fitted)
    transform, problem = distribution.transform, problem.at(distribution.transform.values(distribution.mean))
    if isinstance(fitted, SolutionMixture):
        centres = [transform.of(dict(zip(transform.names, own, strict=True))) for own in fitted.values]
        parts = [
            (w, z, f / transform.derivatives(z))
            for w, z, f in zip(fitted.weights, centres, fitted.factors, strict=True)
        ]
    else:
        parts = [(1.0, distribution.mean, distribution.factor)]
    # A function's longest axis only trades its level against its waves.
    parts = parts if len(parts) > 1 or problem.functions else _split(*parts[0][1:])
    try:
        if mixture := _solved(problem, transform, parts, report):
            return _with_levels(replace(mixture, noise=findings.noise), fitted)
    except NotApplicable:
        pass
    splitting.check(problem)
    posterior, solved = network_methods.solve(problem, rng, Budget(report), distribution)
    _require(solved.warnings)
    return replace(
        posterior, noise={k: np.full(len(posterior.weights), sd) for k, sd in findings.noise.items()}
    )


def _with_levels(mixture: SolutionMixture, fitted: Posterior) -> SolutionMixture:
    """A field that the equations define only up to a constant keeps the level that the data gave it."""
    if not isinstance(fitted, SolutionMixture):
        return mixture
    levels = fitted.solutions[int(np.argmax(fitted.weights))].levels
    return replace(mixture, solutions=[replace(solution, levels=levels) for solution in mixture.solutions])


def _split(z: np.ndarray, factor: np.ndarray) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """A wide Gaussian as five narrower ones along its longest axis."""
    _, sds, axes = np.linalg.svd(factor, False)
    if sds.max(initial=0) < _CURVED:
        return [(1.0, z, factor)]
    step, narrower = sds[0] * axes[0] * np.sqrt(1 - _WITHIN), np.append(sds[0] * np.sqrt(_WITHIN), sds[1:])
    return [
        (w / _SPLIT[1].sum(), z + x * step, narrower[:, None] * axes) for x, w in zip(*_SPLIT, strict=True)
    ]


def _solved(
    problem: Problem, transform: Transform, parts: list[tuple[float, np.ndarray, np.ndarray]], report: Report
) -> SolutionMixture | None:
    model = SolverModel(problem, report)
    model.work_limit = 4 * COSTLY
    if (first := model.solve(problem.values)) is None or (
        accuracy := refine_solution(problem, model, first)[1]
    ).warnings:
        return None
    weights, places, factors = zip(*((w, transform.clip(z), f) for w, z, f in parts), strict=True)
    solutions = [solution for z in places if (solution := model.solve(transform.values(z)))]
    if len(solutions) < len(parts):
        return None
    return SolutionMixture(
        problem,
        solutions,
        model.tolerance,
        np.array([transform.array(z) for z in places]),
        np.array(weights),
        np.array([own * transform.derivatives(z) for own, z in zip(factors, places, strict=True)]),
        accuracy.errors,
        {},
    )


def _with_errors(
    last: Linearisation, problem: Problem, rng: np.random.Generator, budget: Budget
) -> TangentMixture:
    """The same amplitudes of the same errors. One in a term's coefficient grows with that term."""
    problem, sites = problem.at(last.problem.values), None
    splitting.check(problem)
    relations, levelled = splitting.constraints(problem), levelled_fields(problem, last.data)
    if len(relations) != len(last.response.loads):
        raise InputError("that value adds or removes a switch. Fit with --method solver or pinn to set it.")
    # A fitted level is an amplitude around the network's offset, which the same data must set.
    floating = [problem.fields[index] for index in floating_fields(problem)]
    measured = {name: values for name, values in last.data.values.items() if name in floating}
    network = calibrated(problem, AIM, measured, rng, budget)
    for count in range(_PASSES):
        loads = [load.on(own, network) for load, own in zip(last.response.loads, relations, strict=True)]
        response = NetworkResponse(
            problem, network, rng, levelled, sites, bool(sites), last.response.distribution, loads
        )
        if count < _PASSES - 1:
            problem = response.moved(last.mean)
            sites = [site.at(problem.values) for site in response.forced_sites(last.mean)]
            network = (
                retrain(problem, response.forced(last.mean), sites, 10 * AIM, rng, budget, 5, True) or network
            )
    moved = copy.copy(last)
    moved.response, moved.fields, moved.fitted = (
        response,
        response.forced(last.mean),
        response.moved(last.mean),
    )
    _require(unsolved(moved.error, 0.3 * moved.departure))
    return summarise(moved, rng)


def _require(warnings: Sequence[str]) -> None:
    if warnings:
        raise InputError(f"no solution was found with those constants. {warnings[0]}")
