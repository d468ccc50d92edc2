"""Unknown functions by the solver: Gauss-Newton steps, each under the smoothness that suits it best."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.diagnose.misfit import examine
from pdeinfer.estimate.pooled import Pooled
from pdeinfer.methods.solver import solver_method
from pdeinfer.methods.solver.model import SolverModel
from pdeinfer.methods.solver.refinement import COSTLY, Accuracy, tighten
from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood, data_scales, thinned
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.function_bases import FEW_WAVES, Bases, enlarged, first_bases, ranges_of
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.progress import Report
from pdeinfer.response import listed_forcings
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import TOO_NARROW, is_contradiction, with_noise
from pdeinfer.uncertainty.curvature import BROAD
from pdeinfer.uncertainty.moments import Moments, with_unknowns
from pdeinfer.uncertainty.solution_mixture import mixtures

_MOST_STEPS = 40
_MOST_BASES = 4
_MOST_WORK = 900.0
_FIRST_ROWS = 10_000  # of each quantity
_BOLDNESS = 0.1  # a step aims to leave no less than this share of the misfit, since it is only linear
_LONGEST = 2.0  # step in the coordinates
_KEPT = 0.7  # of its promise, by an early step
_STILL = 0.2  # a promised fall in cost
_FINE = 0.15  # the solver's tolerance, as a share of the noise
_FINEST = 3e-7
_CHEAP = 3.0  # work for one solution, above which neither the mesh nor the basis grows


class _Slopes:
    """A prediction as a `Response` to its unknowns. Its points are the numbers of the rows."""

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        self.distribution, self._point = Gaussian.broad(likelihood.transform, point.z, BROAD), point
        self.forcings = listed_forcings(self.distribution.parts)
        quantities, resolution = {}, likelihood.model.resolution
        for name, own in likelihood.data.values.items():
            sds = np.hypot(likelihood.known(name, point.state), 10 * resolution * likelihood.scales[name])
            quantities[name] = Readings(np.c_[: len(own)], own, sds)
        self.data = Measurements(quantities)

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        distribution, z, state, rows = self.distribution, self._point.z, self._point.state, points[:, 0]
        slopes = state.jacobians[quantity][rows] * distribution.transform.derivatives(z)
        yield (
            slice(None),
            state.values[quantity][rows] + slopes @ (distribution.mean - z),
            slopes @ distribution.factor.T,
        )


@dataclass(frozen=True)
class _Pass:
    """The linear problem at one point, under its best settings."""

    likelihood: Likelihood
    point: Point
    slopes: _Slopes
    settings: Hyperposterior
    best: np.ndarray
    variances: np.ndarray  # of the amplitudes
    noises: np.ndarray
    noise: dict[str, float]  # where it is estimated

    @classmethod
    def at(
        cls, likelihood: Likelihood, point: Point, near: "_Pass | None", rng: np.random.Generator
    ) -> "_Pass":
        slopes = _Slopes(likelihood, point)
        settings = Hyperposterior(LinearModel(slopes, slopes.data, likelihood.scales), False)
        best = settings.best(near.best if near else None, rng)
        (variances,), (noises,) = settings.hyperprior.variances(best[None])
        estimated = zip(settings.model.estimated, noises, strict=False)
        noise = {name: likelihood.scales[name] * math.sqrt(own) for name, own in estimated}
        return cls(likelihood, point, slopes, settings, best, variances, noises, noise)

    def sds(self, name: str) -> np.ndarray:
        return np.nan_to_num(self.slopes.data.quantities[name].sd, nan=self.noise.get(name, 0))

    def misfit(self, values: Mapping[str, np.ndarray]) -> float:
        pairs = self.slopes.data.values.items()
        return sum(float(np.sum(((values[name] - own) / self.sds(name)) ** 2)) for name, own in pairs)

    @cached_property
    def is_contradicted(self) -> bool:
        """The residuals of a fit are rougher than noise, so ignoring its slopes errs on the safe side."""
        likelihood, state = self.likelihood, self.point.state
        blind = replace(state, jacobians={name: own[:, :0] for name, own in state.jacobians.items()})
        misfit = examine(
            replace(likelihood, transform=Transform({})), Point(np.empty(0), 0, np.empty((0, 1)), blind)
        )
        return is_contradiction(misfit, 100 * likelihood.model.resolution)

    def penalty(self, z: np.ndarray) -> float:
        distribution = self.slopes.distribution
        return float(np.sum(((z - distribution.mean) / distribution.factor.diagonal()) ** 2 / self.variances))


def _descend(
    likelihood: Likelihood, pooled: Pooled[SolverModel], point: Point, rng: np.random.Generator
) -> tuple[_Pass, bool]:
    """The last pass, and whether it has settled."""
    last, transform, heat = None, likelihood.transform, math.inf
    models = pooled.models
    for _ in range(_MOST_STEPS):
        solver_method.checkpoint(pooled, likelihood, point)
        last = _Pass.at(likelihood, point, last, rng)
        distribution, misfit = last.slopes.distribution, last.misfit(point.state.values)
        heat = max(min(_BOLDNESS**2 * misfit / len(likelihood.data), heat / 2), 1)
        noise = min(np.median(last.sds(name)) / scale for name, scale in likelihood.scales.items())
        is_coarse = models[0].tolerance > max(_FINE * noise * math.sqrt(heat), _FINEST)
        if is_coarse and max(own.cost for own in models) < _CHEAP and (before := tighten(*models)):
            if finer := likelihood(point.z):
                point = finer
                continue
            for model in models:
                model.tolerance = before
        mean = last.settings.model.posterior(last.variances / heat, last.noises, 0, rng)[0]
        step = transform.clip(distribution.mean + mean @ distribution.factor) - point.z
        state, change = point.state, step * transform.derivatives(point.z)
        linear = {name: own + state.jacobians[name] @ change for name, own in state.values.items()}
        cost = misfit / heat + last.penalty(point.z)
        predicted_reduction = cost - last.misfit(linear) / heat - last.penalty(point.z + step)
        if (predicted_reduction < _STILL and heat == 1) or likelihood.model.spent > _MOST_WORK:
            break
        longest = max(np.abs(step).max(), np.linalg.norm(step[transform.is_basis_coefficient]))
        for share in 0.5 ** np.arange(7) * _LONGEST / max(longest, _LONGEST):
            trial = likelihood(point.z + share * step)
            # A step that falls far short of its promise may have crossed to another branch of solutions.
            enough = cost - _KEPT * predicted_reduction * share * (2 - share) * (heat > 1)
            if trial and last.misfit(trial.state.values) / heat + last.penalty(trial.z) < enough:
                point = trial
                break
        else:
            if heat == 1:
                break
    assert last
    # A step of a tenth of a standard deviation along each direction does no harm.
    return last, heat == 1 and predicted_reduction < 3 + 0.01 * len(transform)


def _informed(last: _Pass) -> dict[str, np.ndarray]:
    """For each wave of each function, the share of its prior variance that the data removes.

    If the fit falls short of the data, that counts as all.
    """
    shares = last.settings.model.informed(last.variances, last.noises)
    owners = np.array([unknown.function for unknown in last.slopes.distribution.transform.unknowns.values()])
    return {
        owner: np.maximum(shares[owners == owner], last.is_contradicted)
        for owner in dict.fromkeys(owners.tolist())
        if owner
    }


def fit(
    problem: Problem,
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """The functions start flat, at the levels that fit best."""
    pooled = solver_method.models(problem, report)
    search = solver_method.search(pooled, data, rng, report)
    if search.best is None:
        return solver_method.failure(problem, reason)
    scales, found = search.likelihood.transform.scale_of, search.best
    problem = problem.at(search.likelihood.transform.values(found.z))
    ranges = ranges_of(problem, data, _evaluators(found))
    if not all(own.is_bounded for own in problem.functions.values()):
        problem = problem.with_bases(first_bases(problem, ranges, FEW_WAVES))
        problem = problem.with_bases(_scales(problem, search.likelihood, report))
    bases = first_bases(problem, ranges)
    rows, tolerance, done = thinned(data, _FIRST_ROWS, rng), pooled.models[0].tolerance, None
    for _ in range(_MOST_BASES):
        trial = problem.with_bases(bases)
        pooled, transform = solver_method.models(trial, report), Transform(trial.unknowns, scales)
        for model in (models := list(pooled.models)):
            model.tolerance, model.work_limit = tolerance, COSTLY * (4 + len(transform) / 4)
        likelihood = Likelihood(pooled, rows, transform, data_scales(data), trial)
        if (point := likelihood(transform.of(trial.values))) is None:
            break
        last, is_settled = _descend(likelihood, pooled, point, rng)
        problem, tolerance = trial.at(transform.values(last.point.z)), models[0].tolerance
        done = problem, pooled, likelihood, last, is_settled
        ranges = ranges_of(problem, data, _evaluators(last.point))
        informed = _informed(last)
        bases = enlarged(problem, ranges, informed if max(model.cost for model in models) < _CHEAP else {})
        if not bases:
            break
    if done is None:
        return solver_method.failure(problem, reason)
    problem, pooled, likelihood, last, is_settled = done
    if rows is not data and (point := (likelihood := replace(likelihood, data=data))(last.point.z)):
        last, is_settled = _descend(likelihood, pooled, point, rng)
    report("Averaging over the smoothness")
    return _outcome(problem, pooled, last, is_settled, reason, may_widen, rng, report)


def _scales(problem: Problem, flat: Likelihood, report: Report) -> Bases:
    """For each function with no bounds: a change as large as the data, or as its terms if that is less."""
    found, bases = solver_method.models(problem, report).predict(problem.values, flat.data), {}
    owners, measured = np.array([declared(name) for name in problem.unknowns]), flat.data.values
    # A few rows may happen to agree, and then say nothing of how much their quantity varies.
    sizes = {key: flat.scales[key] + np.abs(own).max() / len(own) for key, own in measured.items()}
    for name in (name for name, own in problem.functions.items() if found and not own.is_bounded):
        assert found
        effect = max(rms(own[:, owners == name].T).max() / sizes[key] for key, own in found.jacobians.items())
        levels = [key for key in flat.transform.names if declared(key) == name]
        balanced = max(flat.transform.scale_of[key] for key in levels)
        level = max(abs(problem.values[key]) for key in levels)
        bases[name] = {"scale": max(1 / max(float(effect), 1 / balanced), level / 2)}
    return bases


def _evaluators(point: Point) -> list[Callable[..., np.ndarray]]:
    return [solution.evaluate for solution in point.state.fields]


def _outcome(
    problem: Problem,
    pooled: Pooled[SolverModel],
    last: _Pass,
    is_settled: bool,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    likelihood, distribution = last.likelihood, last.slopes.distribution
    transform, models = likelihood.transform, pooled.models
    particles = last.settings.sample(rng).particles
    mean, deviations, noises = last.settings.amplitudes(particles, last.slopes.data, likelihood.scales, rng)
    point = likelihood(transform.clip(distribution.mean + mean @ distribution.factor)) or last.point
    draws, contradicted = np.vstack(list(deviations)) @ distribution.factor, last.is_contradicted
    whole = Moments.spanning(point.z, draws, transform.is_basis_coefficient)
    factor = np.linalg.qr(draws).R / math.sqrt(len(draws))
    noise = {name: float(rms(own)) for name, own in noises.items()}
    warnings = ["The fit of the unknown functions did not settle. Give closer guesses, or bounds."] * (
        not is_settled
    )
    findings = Findings(
        is_settled,
        contradicted,
        noise,
        warnings=(*warnings, *[TOO_NARROW] * (contradicted and not may_widen)),
    )
    if point.state.noise:
        point.state.noise.check()
    findings = with_noise(problem, with_unknowns(problem, transform, whole, findings), point.state.noise)
    fitted = problem.at(transform.values(point.z))
    accuracies = [
        Accuracy.of(*each) for each in zip(fitted.experiments, models, point.state.fields, strict=True)
    ]
    built = partial(
        mixtures, fitted, transform, models[0].tolerance, [own.errors for own in accuracies], noise
    )
    posteriors = built([(1.0, point, factor)])
    target = nuts.Target(likelihood, last.point, (last.settings.hyperprior.of_functions(), particles))
    return Outcome(
        fitted,
        posteriors,
        solver_method.with_fields(fitted, findings, posteriors, accuracies),
        "solver",
        reason,
        Gaussian(transform, point.z, factor),
        sampled=partial(solver_method.sampled, target, built, rng, report),
        is_resolved=is_settled and not any(accuracy.warnings for accuracy in accuracies),
    )
