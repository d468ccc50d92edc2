"""The posterior by NUTS, in coordinates that the fast posterior makes nearly standard normal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pdeinfer.model.experiments import declared
from pdeinfer.model.transform import Transform
from pdeinfer.numerics import chains
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import Diagnosis
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.hyperprior import Hyperprior
from pdeinfer.priors.joint_model import JointModel
from pdeinfer.progress import Report
from pdeinfer.uncertainty.assessment import Assessment
from pdeinfer.uncertainty.curvature import BROAD

_NUDGE = 1e-5
_STEP_SECONDS, _MOST_STRIDE = 2e-3, 4
_WIDENED = 1.05
_DOUBTFUL, _FAILED = 1.03, 1.1  # R-hat
_LEAST_EFFECTIVE = 100
_DIVERGENT = 0.02
_GRID = (33, 9)  # points along each argument of a function, by their number


class Sampled(NamedTuple):
    z: np.ndarray  # of the unknowns: [chains, draws, coordinates]
    others: dict[str, np.ndarray]  # settings by name
    statistics: dict[str, np.ndarray]


def _whitening(particles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their mean, and a root of their covariance. Few particles get some of their variances alone."""
    share, centred = min(3 * particles.shape[1] / len(particles), 1), particles - particles.mean(axis=0)
    covariance = centred.T @ centred / len(centred)
    blend = (1 - share) * covariance + np.diag(share * covariance.diagonal() + 1e-4)
    return particles.mean(axis=0), np.linalg.cholesky(blend).T


@dataclass(frozen=True)
class Target:
    """The exact likelihood of the unknowns. An unknown noise is integrated out, under a log-uniform prior."""

    likelihood: Likelihood
    best: Point
    # For functions: their hyperprior, and particles that end in its settings.
    functions: tuple[Hyperprior, np.ndarray] | None = None

    @classmethod
    def of(cls, assessment: Assessment, plain: Likelihood) -> "Target":
        """Intervals that were widened for the error of the model, or of its solution, stay so."""
        likelihood = assessment.likelihood if assessment.findings.widening > _WIDENED else plain
        return cls(likelihood, likelihood.point(assessment.best.z, assessment.best.state) or assessment.best)

    def sample(self, rng: np.random.Generator, report: Report) -> Sampled:
        transform, best, size = self.likelihood.transform, self.best, len(self.best.z)
        hyperprior, particles = self.functions or (None, np.empty((1, 0)))
        centre, root = _whitening(particles[:, particles.shape[1] - len(hyperprior or ()) :])
        rows, is_basis_coefficient = np.linalg.qr(best.rows).R, transform.is_basis_coefficient

        @lru_cache(16)
        def frame(*white: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
            """The linearised posterior under some settings. Following it leaves NUTS no funnel to cross."""
            setting, weights = centre + np.array(white) @ root, np.full(size, 1 / BROAD)
            if hyperprior:
                weights[is_basis_coefficient] = hyperprior.variances(setting[None])[0][0] ** -0.5
            prior = np.column_stack([np.diag(weights), weights * best.z * is_basis_coefficient])
            table = linalg.qr(np.vstack([rows, prior]), mode="raw")[1][:size]
            cost = setting @ setting / 2 + np.log(np.abs(table.diagonal())).sum() - np.log(weights).sum()
            return table[:, :-1], table[:, -1], weights * is_basis_coefficient, cost

        def place(position: np.ndarray) -> tuple[np.ndarray, float]:
            """The unknowns, and the part of the potential that needs no solution."""
            factor, residual, weights, cost = frame(*position[size:])
            signs = np.sign(factor.diagonal())
            z = best.z + linalg.solve_triangular(factor, signs * position[:size] - residual)
            return z, cost + np.sum((weights * z) ** 2) / 2

        def potential(position: np.ndarray) -> tuple[float, np.ndarray]:
            z, cost = place(position)
            folded, signs = _folded(z, transform)
            if not np.isfinite(cost) or (point := self.likelihood(folded)) is None:
                return np.inf, 0 * position
            pull = signs * (point.rows[:, -1] @ point.rows[:, :-1])
            factor, _, weights, _ = frame(*position[size:])
            gradient = np.sign(factor.diagonal()) * linalg.solve_triangular(
                factor, pull + weights**2 * z, "T"
            )
            nudged = (place(position + step) for step in _NUDGE * np.eye(len(position))[size:])
            by_settings = [(pull @ (other - z) + more - cost) / _NUDGE for other, more in nudged]
            return cost + (point.cost - best.cost) / 2, np.append(gradient, by_settings)

        positions, statistics = chains.run(potential, size + len(centre), rng, report)
        z = np.apply_along_axis(lambda position: _folded(place(position)[0], transform)[0], 2, positions)
        return Sampled(
            z, hyperprior.named(centre + positions[..., size:] @ root) if hyperprior else {}, statistics
        )


def _folded(z: np.ndarray, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    """Mirrored in the bounds, so that a trajectory bounces off them; and the slopes of that."""
    width = transform.high - transform.low
    along = (z - transform.low) % (2 * width)
    is_inside = (transform.low <= z) & (z <= transform.high)
    return np.where(is_inside, z, transform.high - np.abs(along - width)), np.where(along <= width, 1, -1)


def of_hyperparameters(
    model: JointModel, particles: Sequence[np.ndarray], rng: np.random.Generator, report: Report
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """For linear models, whose amplitudes are integrated out. `particles` are each experiment's."""
    centres, roots = zip(*map(_whitening, particles), strict=True)
    centre, root = np.concatenate(centres), linalg.block_diag(*roots)

    def potential(position: np.ndarray) -> tuple[float, np.ndarray]:
        setting = centre + position @ root
        value, gradient = model.log_likelihood(setting)
        return setting @ setting / 2 - value, root @ (setting - gradient)

    # Few rows leave a posterior far from a Gaussian, which mixes slowly. But then each step is cheap.
    stride = int(np.clip(_STEP_SECONDS / model.cost, 1, _MOST_STRIDE))
    positions, statistics = chains.run(potential, len(centre), rng, report, stride)
    return centre + positions @ root, statistics


def reported(outcome: Outcome, transform: Transform, found: Sampled) -> Outcome:
    """With the intervals of the draws, their diagnostics, and the draws themselves."""
    problem, findings = outcome.problem, outcome.findings
    values = dict(zip(transform.names, np.moveaxis(transform.array(found.z), 2, 0), strict=True))
    variables = {name: values[name] for name in findings.unknowns if name in values}
    for name, formula in problem.derived.items():
        if values.keys() >= set(formula.unknowns):
            variables[name] = formula.at(values).value_on([0] * formula.dimension, {})

    def redone(estimates: Mapping) -> dict:
        ends = {name: np.quantile(own, [0.5, 0.025, 0.975]).tolist() for name, own in variables.items()}
        return {
            name: replace(
                own,
                estimate=ends[name][0],
                low=ends[name][1],
                high=ends[name][2],
                sd=float(variables[name].std()),
            )
            if name in variables
            else own
            for name, own in estimates.items()
        }

    own = [index for index, name in enumerate(findings.unknowns) if name in values]
    correlations = np.reshape(findings.correlations, (len(findings.unknowns),) * 2).copy()
    chosen = [transform.names.index(name) for name in findings.unknowns if name in values]
    if len(own) > 1 and np.ptp(flat := found.z[..., chosen].reshape(-1, len(own)), axis=0).all():
        correlations[np.ix_(own, own)] = np.corrcoef(flat.T)
    # A NetCDF name has no slash, which that of an experiment may.
    arrays = {name.replace("/", "_"): ("chain draw", own) for name, own in (variables | found.others).items()}
    lines = {"chain": np.arange(chains.CHAINS), "draw": np.arange(chains.DRAWS)}
    for function in {
        own.name: own for part in problem.experiments for own in part.functions.values()
    }.values():
        grid = {
            f"{key}_of_{declared(function.name)}": np.linspace(ends[0], ends[1], _GRID[len(function.of) - 1])
            for key, ends in zip(function.of, function.ranges, strict=True)
        }
        arrays[function.name.replace("/", "_")] = (
            " ".join(["chain draw", *grid]),
            function.on_grid(values, list(grid.values())),
        )
        lines |= grid
    diagnoses = {name: Diagnosis(*chains.diagnosed(own)) for name, (_, own) in arrays.items()}
    worst, least = max(d.r_hat for d in diagnoses.values()), min(d.effective for d in diagnoses.values())
    divergent, warnings = float(found.statistics["diverging"].mean()), []
    if worst > _DOUBTFUL or least < _LEAST_EFFECTIVE or divergent > _DIVERGENT:
        warnings.append(
            f"NUTS mixed poorly: R-hat is up to {worst:.2f}, the effective sample as small as {least:.0f}, "
            f"and {divergent:.0%} of the steps diverged. Give priors to unknowns that are not identified."
        )
    findings = replace(
        findings,
        converged=findings.converged and worst < _FAILED,
        unknowns=redone(findings.unknowns),
        derived=redone(findings.derived),
        correlations=tuple(map(tuple, correlations.tolist())),
        profiles={name: trace for name, trace in findings.profiles.items() if name not in variables},
        sampling=diagnoses,
        warnings=(*findings.warnings, *warnings),
    )
    coordinates = {name: (name, line) for name, line in lines.items()}
    statistics = {name: ("chain draw", own) for name, own in found.statistics.items()}
    draws = {
        "posterior": arrays | coordinates,
        "sample_stats": statistics | {name: coordinates[name] for name in ("chain", "draw")},
    }
    reason = f"{outcome.reason} The intervals are from {chains.CHAINS * chains.DRAWS:,} draws by NUTS."
    return replace(outcome, findings=findings, reason=reason, draws=draws)
