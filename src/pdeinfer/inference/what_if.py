"""The fields under other constants, with what the fit learned of the unknowns and the physics."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.inference import network_methods
from pdeinfer.inference.constants.curvature import BROAD
from pdeinfer.inference.findings import AIM, Findings, unsolved
from pdeinfer.inference.linearisation import Linearisation, levelled_fields
from pdeinfer.inference.posterior import Posterior, TangentMixture
from pdeinfer.inference.refinement import COSTLY, refine_solution
from pdeinfer.inference.solution_mixture import SolutionMixture
from pdeinfer.inference.solver_model import SolverModel
from pdeinfer.inference.summarise import summarise
from pdeinfer.inference.updating import Updating
from pdeinfer.measurements.table import Measurements
from pdeinfer.network import splitting
from pdeinfer.network.belief import Belief
from pdeinfer.network.following import follow
from pdeinfer.network.response import NetworkResponse
from pdeinfer.network.solving import calibrated
from pdeinfer.network.training import Effort
from pdeinfer.problem import Problem
from pdeinfer.problem.completeness import is_complete
from pdeinfer.problem.experiments import declared
from pdeinfer.problem.transform import Transform
from pdeinfer.progress import Report
from pdeinfer.solver.impulses import NotApplicable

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


def posteriors(
    old: Problem,
    new: Problem,
    data: Measurements,
    fitted: Sequence[Posterior],
    findings: Findings,
    rng: np.random.Generator,
    report: Report,
) -> list[Posterior]:
    pairs = list(zip(old.experiments, new.experiments, strict=True))
    if all(_physics(before) == _physics(after) for before, after in pairs):
        pairs_with = zip(fitted, new.experiments, strict=True)
        return [
            replace(own, problem=after) if isinstance(own, SolutionMixture) else own
            for own, after in pairs_with
        ]
    if not all(map(is_complete, new.experiments)):
        raise InputError(
            "conditions are missing, and the data stood in for them, so there is no telling what they would "
            "be with other constants. Add the conditions, with unknowns where needed, and fit again."
        )
    if not (findings.departures and data):
        return [
            _as_written(after, own, findings, rng, report)
            for (_, after), own in zip(pairs, fitted, strict=True)
        ]
    if any(before.domain != after.domain for before, after in pairs):
        raise InputError(
            "this fit learned the error of its equations on its own domain, and that constant changes the "
            "domain. Fit with --method solver or pinn, which take the equations as written."
        )
    # A result keeps the fields and not the errors behind them, so those are inferred again.
    belief, efforts = _belief(old, findings, fitted[0]), [Effort(report) for _ in pairs]
    old, new = (own.at(belief.transform.values(belief.mean)) for own in (old, new))
    lasts = Updating(old, data, rng, efforts).run([None] * len(pairs), True, belief).lasts
    return [_with_errors(*pair, rng, Effort(report)) for pair in zip(lasts, new.experiments, strict=True)]


def _physics(problem: Problem) -> str:
    """As text, since two readings of a table are different objects."""
    residuals = [own.residual for own in problem.relations]
    return repr((residuals, problem.domain, [hole.level.expression for hole in problem.holes]))


def _belief(problem: Problem, findings: Findings, fitted: Posterior) -> Belief:
    """From the estimates and their correlations, which may include those of the noise but not of waves."""
    if problem.functions:
        assert isinstance(fitted, SolutionMixture | TangentMixture)
        means, factor = fitted.unknowns
        z = (transform := Transform(problem.unknowns, _sizes(means, np.linalg.norm(factor, axis=0)))).of(
            means
        )
        return Belief(
            transform, z, np.linalg.qr(np.vstack([factor / transform.slopes(z), 1e-9 * np.eye(len(z))])).R
        )
    own = [list(findings.unknowns).index(name) for name in problem.unknowns]
    values, sds = (
        {n: getattr(findings.unknowns[n], k) for n in problem.unknowns} for k in ("estimate", "sd")
    )
    transform = Transform(problem.unknowns, _sizes(values, np.array(list(sds.values()))))
    z = transform.of(values)
    widths = np.fmin(np.array(list(sds.values())) / transform.slopes(z), BROAD)
    variances, axes = np.linalg.eigh(
        np.reshape(findings.correlations, (len(findings.unknowns),) * 2)[np.ix_(own, own)]
    )
    return Belief(transform, z, (axes * np.sqrt(np.maximum(variances, 1e-12))).T * widths)


def _sizes(values: Mapping[str, float], sds: np.ndarray) -> dict[str, float]:
    """Scales at which the coordinate of an unknown of either sign is nearly linear across its interval."""
    return dict(zip(values, np.hypot(list(values.values()), 10 * np.nan_to_num(sds, posinf=0)), strict=True))


def _as_written(
    problem: Problem, fitted: Posterior, findings: Findings, rng: np.random.Generator, report: Report
) -> Posterior:
    belief = _belief(problem, findings, fitted)
    transform, problem = belief.transform, problem.at(belief.transform.values(belief.mean))
    if isinstance(fitted, SolutionMixture):
        centres = [transform.of(dict(zip(transform.names, own, strict=True))) for own in fitted.values]
        parts = [
            (w, z, f / transform.slopes(z))
            for w, z, f in zip(fitted.weights, centres, fitted.factors, strict=True)
        ]
    else:
        parts = [(1.0, belief.mean, belief.factor)]
    # A function's longest axis only trades its level against its waves.
    parts = parts if len(parts) > 1 or problem.functions else _split(*parts[0][1:])
    try:
        if found := _solved(problem, transform, parts, report):
            return replace(found, noise=findings.noise)
    except NotApplicable:
        pass
    splitting.check(problem)
    posterior, solved = network_methods.solve(problem, rng, Effort(report), belief)
    _require(solved.warnings)
    return replace(
        posterior, noise={k: np.full(len(posterior.weights), sd) for k, sd in findings.noise.items()}
    )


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
    model.allowance = 4 * COSTLY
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
        np.array([own * transform.slopes(z) for own, z in zip(factors, places, strict=True)]),
        accuracy.errors,
        {},
    )


def _with_errors(
    last: Linearisation, problem: Problem, rng: np.random.Generator, effort: Effort
) -> TangentMixture:
    """The same amplitudes of the same errors. One in a term's coefficient grows with that term."""
    problem, sites = problem.at(last.problem.values), None
    splitting.check(problem)
    relations, levelled = splitting.constraints(problem), levelled_fields(problem, last.data)
    if len(relations) != len(last.response.loads):
        raise InputError("that value adds or removes a switch. Fit with --method solver or pinn to set it.")
    network = calibrated(problem, AIM, {}, rng, effort)
    for count in range(_PASSES):
        loads = [load.on(own, network) for load, own in zip(last.response.loads, relations, strict=True)]
        response = NetworkResponse(
            problem, network, rng, levelled, sites, bool(sites), last.response.belief, loads
        )
        if count < _PASSES - 1:
            problem = response.moved(last.mean)
            sites = [site.at(problem.values) for site in response.forced_sites(last.mean)]
            network = (
                follow(problem, response.forced(last.mean), sites, 10 * AIM, rng, effort, 5, True) or network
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
        raise InputError(f"with those constants there is no solution to be had. {warnings[0]}")
