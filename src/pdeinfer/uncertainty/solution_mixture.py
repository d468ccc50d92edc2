"""The solver's posterior: solutions at a few values of the unknowns, each linearised in them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.estimate.pooled import positions
from pdeinfer.model import Problem, Quantity
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.outcomes.posterior import Components, pooled_factor
from pdeinfer.uncertainty.assessment import Assessment
from pdeinfer.uncertainty.curvature import Curvature

_THIN = 2e-3  # an element at an end, as a share of the range, that calls for a stretched picture
_MOST_CUTS = 30  # that a picture resolves

Part = tuple[float, Point, np.ndarray]  # a weight, a mean, and a factor of the covariance in the coordinates


@dataclass(frozen=True)
class SolutionMixture:
    problem: Problem
    solutions: Sequence[Solution]
    tolerance: float
    values: np.ndarray  # [components, unknowns]
    weights: np.ndarray
    factors: np.ndarray  # [components, rank, unknowns]; a covariance of the values is factor.T @ factor
    errors: Mapping[str, float]  # each quantity's numerical error
    noise: Mapping[str, float]

    @classmethod
    def certain(
        cls, problem: Problem, solution: Solution, tolerance: float, errors: Mapping[str, float]
    ) -> "SolutionMixture":
        """At the problem's own values of the unknowns."""
        values = np.array([list(problem.values.values())])
        return cls(
            problem,
            [solution],
            tolerance,
            values,
            np.ones(1),
            np.zeros((1, values.size, values.size)),
            errors,
            {},
        )

    @property
    def _best(self) -> dict[str, float]:
        return dict(zip(self.problem.unknowns, self.values[np.argmax(self.weights)], strict=True))

    @property
    def axes(self) -> tuple[Axis, ...]:
        solution, problem = self.solutions[int(np.argmax(self.weights))], self.problem
        plan, problem = solution.space.plan, problem.at(self._best)
        lines = dict(zip(plan.space, solution.space.mesh, strict=True)) or {0: solution.times}
        axes = []
        for index, (name, (low, high)) in enumerate(problem.domain.items()):
            line = lines.get(index)
            first, last = np.diff(line)[[0, -1]] / (high - low) if isinstance(line, np.ndarray) else (1, 1)
            layers = float(first * (first < _THIN)), float(last * (last < _THIN))
            switches = sorted({at for relation in problem.relations for at in relation.switches[index]})
            cuts = tuple(switches) if len(switches) <= _MOST_CUTS and name not in problem.periodic else ()
            axes.append(Axis(low, high, name in problem.periodic, layers, cuts=cuts))
        return tuple(axes)

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        best = int(np.argmax(self.weights))
        with np.errstate(all="ignore"):
            return self.solutions[best].evaluate([formula.at(self._best) for formula in formulas], points)

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        """See `TangentMixture`."""
        return self._best, pooled_factor(self.weights, self.values, self.factors)

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        (values, factor), solution = self.unknowns, self.solutions[int(np.argmax(self.weights))]
        found = solution.expand(
            {str(k): own.at(values) for k, own in enumerate(formulas)}, points, list(values)
        )
        return np.array([np.column_stack([value, slopes @ factor.T]) for value, slopes in found])

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        names, parts = list(self.problem.unknowns), []
        for solution, values, factor in zip(self.solutions, self.values, self.factors, strict=True):
            formulas = {n: f.at(dict(zip(names, values, strict=True))) for n, f in quantities.items()}
            expanded = solution.expand(formulas, points, names)
            parts.append([(mean, np.linalg.norm(slopes @ factor.T, axis=1)) for mean, slopes in expanded])
        for name, own in zip(quantities, zip(*parts, strict=True), strict=True):
            means, sds = np.transpose(own, (1, 2, 0))
            noise = np.full_like(means, self.noise[name]) if name in self.noise else None
            yield Components(means, np.hypot(sds, self.errors[name]), noise)


def along_profile(assessment: Assessment) -> list[Part]:
    """One Gaussian, or one at each point along the least Gaussian profile."""
    best, transform = assessment.best, assessment.likelihood.transform
    factor = Curvature(best).factor

    def distortion(index: int) -> float:
        sd = np.linalg.norm(factor[:, index])
        trace = assessment.intervals.profiles[index].trace
        return max((abs((p.z - best.z)[index] / sd - root) for root, p in trace if abs(root) < 3), default=0)

    index = max(range(len(transform)), key=distortion, default=None)
    points, weights, factors = [best], np.ones(1), [factor]
    if index is not None and distortion(index) > 0.4:
        trace = [
            (0.0, best),
            *(pair for pair in assessment.intervals.profiles[index].trace if abs(pair[0]) < 3),
        ]
        trace.sort(key=lambda pair: pair[1].z[index])
        roots, points = np.maximum.accumulate([root for root, _ in trace]), [point for _, point in trace]
        weights = np.maximum(np.diff(ndtr([-np.inf, *(roots[1:] + roots[:-1]) / 2, np.inf])), 0.03)
        # Each component fills the gap to its neighbours, and keeps the spread across the profile.
        gaps = np.gradient([point.z[index] for point in points]) / 3 + 1e-12
        ties = [np.append(np.eye(len(transform))[index] / gap, 0) for gap in gaps]
        factors = [
            Curvature(replace(p, rows=np.vstack([p.rows, tie]))).factor
            for p, tie in zip(points, ties, strict=True)
        ]
    return list(zip((weights / weights.sum()).tolist(), points, factors, strict=True))


def mixtures(
    problem: Problem,
    transform: Transform,
    tolerance: float,
    errors: Sequence[Mapping[str, float]],
    noise: Mapping[str, float],
    parts: Sequence[Part],
) -> list[SolutionMixture]:
    """For each experiment. The rows of their factors are the same draws, which keeps them correlated."""
    weights, points, _ = zip(*parts, strict=True)
    values = np.array([transform.array(point.z) for point in points])
    scaled = np.array([factor * transform.derivatives(point.z) for _, point, factor in parts])
    return [
        SolutionMixture(
            experiment,
            [point.state.fields[k] for point in points],
            tolerance,
            values[:, (own := positions(problem, experiment))],
            np.array(weights),
            scaled[..., own],
            errors[k],
            noise,
        )
        for k, experiment in enumerate(problem.experiments)
    ]
