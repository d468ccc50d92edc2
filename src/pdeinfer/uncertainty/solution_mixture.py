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

_THIN = 2e-3  # an end element below this share of the range marks a boundary layer, which figures stretch
_MAX_CUTS = 30  # the most discontinuities that a figure resolves
_MAX_ROOT = 3  # points of a profile with a larger root of the deviance are ignored
_MAX_DISTORTION = 0.4  # in standard deviations, up to which one Gaussian is enough
_MIN_WEIGHT = 0.03  # of a component

# One component: its weight, its mean, and a factor of its covariance in the transformed parameters.
Part = tuple[float, Point, np.ndarray]


@dataclass(frozen=True)
class SolutionMixture:
    """A mixture of Gaussians over the unknowns, with a solution at the mean of each component."""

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
        """One solution at the problem's values of the unknowns, with no uncertainty in them."""
        values = np.array([list(problem.values.values())])
        weights = np.ones(1)
        factors = np.zeros((1, values.size, values.size))
        return cls(problem, [solution], tolerance, values, weights, factors, errors, noise={})

    @property
    def _best_values(self) -> dict[str, float]:
        """The unknowns in the component of greatest weight."""
        return dict(zip(self.problem.unknowns, self.values[np.argmax(self.weights)], strict=True))

    @property
    def _best_solution(self) -> Solution:
        return self.solutions[int(np.argmax(self.weights))]

    @property
    def axes(self) -> tuple[Axis, ...]:
        solution = self._best_solution
        problem = self.problem.at(self._best_values)
        meshes = dict(zip(solution.space.plan.space, solution.space.mesh, strict=True)) or {0: solution.times}
        axes = []
        for index, (name, (low, high)) in enumerate(problem.domain.items()):
            is_periodic = name in problem.periodic
            mesh = meshes.get(index)
            layers = _boundary_layers(mesh, high - low) if isinstance(mesh, np.ndarray) else (0.0, 0.0)
            switches = sorted({at for relation in problem.relations for at in relation.switches[index]})
            cuts = tuple(switches) if len(switches) <= _MAX_CUTS and not is_periodic else ()
            axes.append(Axis(low, high, is_periodic, layers, cuts=cuts))
        return tuple(axes)

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        values = self._best_values
        with np.errstate(all="ignore"):
            return self._best_solution.evaluate([formula.at(values) for formula in formulas], points)

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        """The unknowns' values and a factor of their covariance, as in `TangentMixture.unknowns`."""
        return self._best_values, pooled_factor(self.weights, self.values, self.factors)

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """The formulas as linear functions of standard normal variables, as in `TangentMixture.linear`."""
        values, factor = self.unknowns
        numbered = {str(index): formula.at(values) for index, formula in enumerate(formulas)}
        expanded = self._best_solution.expand(numbered, points, list(values))
        return np.array([np.column_stack([mean, jacobian @ factor.T]) for mean, jacobian in expanded])

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        """Each quantity's mean and sd in each component, by the delta method, with the numerical error."""
        names = list(self.problem.unknowns)
        by_component = []
        for solution, component_values, factor in zip(self.solutions, self.values, self.factors, strict=True):
            values = dict(zip(names, component_values, strict=True))
            formulas = {name: formula.at(values) for name, formula in quantities.items()}
            expanded = solution.expand(formulas, points, names)
            by_component.append(
                [(mean, np.linalg.norm(jacobian @ factor.T, axis=1)) for mean, jacobian in expanded]
            )
        by_quantity = zip(*by_component, strict=True)
        for name, moments in zip(quantities, by_quantity, strict=True):
            means, sds = np.transpose(moments, (1, 2, 0))
            noise = np.full_like(means, self.noise[name]) if name in self.noise else None
            yield Components(means, np.hypot(sds, self.errors[name]), noise)


def _boundary_layers(mesh: np.ndarray, length: float) -> tuple[float, float]:
    """The widths of the first and the last element as shares of the length, or zero where one is not thin."""
    first, last = np.diff(mesh)[[0, -1]] / length
    return float(first) if first < _THIN else 0.0, float(last) if last < _THIN else 0.0


def along_profile(assessment: Assessment) -> list[Part]:
    """The posterior as one Gaussian if that fits, or else as one at each point of the worst profile."""
    best = assessment.best
    factor = Curvature(best).factor
    traces = [
        [(root, point) for root, point in profile.trace if abs(root) < _MAX_ROOT]
        for profile in assessment.intervals.profiles
    ]

    def distortion(index: int) -> float:
        """The largest difference between the Gaussian's z score and the signed root of the deviance."""
        sd = np.linalg.norm(factor[:, index])
        return max((abs((point.z - best.z)[index] / sd - root) for root, point in traces[index]), default=0)

    worst = max(range(len(traces)), key=distortion, default=None)
    if worst is not None and distortion(worst) > _MAX_DISTORTION:
        return _parts_along([(0.0, best), *traces[worst]], worst)
    return [(1.0, best, factor)]


def _parts_along(trace: list[tuple[float, Point]], index: int) -> list[Part]:
    """A component at each point of the profile of the transformed parameter `index`.

    The signed root of the deviance is about standard normal. So a point's weight is the normal probability
    between the midpoints to its neighbours.
    """
    trace = sorted(trace, key=lambda pair: pair[1].z[index])
    points = [point for _, point in trace]
    roots = np.maximum.accumulate([root for root, _ in trace])
    midpoints = (roots[1:] + roots[:-1]) / 2
    weights = np.maximum(np.diff(ndtr([-np.inf, *midpoints, np.inf])), _MIN_WEIGHT)
    # One more row narrows each component to the gap to its neighbours. Its spread across the profile stays.
    widths = np.gradient([point.z[index] for point in points]) / 3 + 1e-12
    factors = []
    for point, width in zip(points, widths, strict=True):
        row = np.zeros(len(point.z) + 1)
        row[index] = 1 / width
        factors.append(Curvature(replace(point, rows=np.vstack([point.rows, row]))).factor)
    return list(zip((weights / weights.sum()).tolist(), points, factors, strict=True))


def mixtures(
    problem: Problem,
    transform: Transform,
    tolerance: float,
    errors: Sequence[Mapping[str, float]],
    noise: Mapping[str, float],
    parts: Sequence[Part],
) -> list[SolutionMixture]:
    """The posterior of each experiment.

    The rows of all their factors belong to the same standard normal variables, which keeps them correlated.
    """
    weights, points, _ = zip(*parts, strict=True)
    values = np.array([transform.array(point.z) for point in points])
    factors = np.array([factor * transform.derivatives(point.z) for _, point, factor in parts])
    posteriors = []
    for index, experiment in enumerate(problem.experiments):
        columns = positions(problem, experiment)
        posteriors.append(
            SolutionMixture(
                experiment,
                solutions=[point.state.fields[index] for point in points],
                tolerance=tolerance,
                values=values[:, columns],
                weights=np.array(weights),
                factors=factors[..., columns],
                errors=errors[index],
                noise=noise,
            )
        )
    return posteriors
