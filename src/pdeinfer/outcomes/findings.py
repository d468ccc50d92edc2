"""What a method reports beside its posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.residuals.sampling import quadrature, uniform
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem, Quantity

AIM = 1e-4  # for training, as a share of the fields' scales
SOLVED = 3e-3  # the largest scaled residual of a solution
NEGLIGIBLE = 3e-4  # a misfit below this share of the scale is no contradiction: other solvers err as much

# The values of formulas at points, as [formulas, points].
Fields = Callable[[Sequence[Quantity], np.ndarray], np.ndarray]


class Verdict(str):
    """A warning about the data or the equations, which only a converged fit is entitled to."""


@dataclass(frozen=True)
class Departure:
    """Mean absolute values over the domain or the face, in the relation's own units."""

    relation: str
    residual: float  # left - right, for the posterior mean
    largest_term: float

    @property
    def share(self) -> float:
        return self.residual / self.largest_term if self.largest_term else 0.0


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval. An end that neither the data nor a bound sets is infinite."""

    estimate: float
    sd: float
    low: float
    high: float
    identified: bool


@dataclass(frozen=True)
class FunctionSummary:
    """Over the domain: the range of an unknown function's estimate, and its median standard deviation."""

    least: float
    most: float
    sd: float


@dataclass(frozen=True)
class Diagnosis:
    """Of one variable's draws."""

    r_hat: float
    effective: float


@dataclass(frozen=True)
class Outlier:
    """A value in a row that was set aside. Another value of that row may be the cause."""

    quantity: str
    row: str  # such as "run.csv, line 12"
    point: tuple[float, ...]
    value: float
    fitted: float


@dataclass(frozen=True)
class Findings:
    converged: bool
    physics_contradicted: bool = False
    noise: dict[str, float] = field(default_factory=dict)
    departures: tuple[Departure, ...] = ()
    moved: dict[str, float] = field(default_factory=dict)  # each field's distance from the physics alone
    uncertainty: dict[str, float] = field(default_factory=dict)  # each field's typical standard deviation
    undetermined: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unknowns: dict[str, Estimate] = field(default_factory=dict)
    derived: dict[str, Estimate] = field(default_factory=dict)
    correlations: tuple[tuple[float, ...], ...] = ()  # of the unknowns
    # For each unknown, the values at which its likelihood was profiled, and the deviance at each.
    profiles: dict[str, tuple[tuple[float, float], ...]] = field(default_factory=dict)
    widening: float = 1.0  # of the unknowns' intervals, beyond those for noise alone
    set_aside: tuple[Outlier, ...] = ()
    history: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of a published recipe, by column
    functions: dict[str, FunctionSummary] = field(default_factory=dict)
    sampling: dict[str, Diagnosis] = field(default_factory=dict)

    @property
    def estimates(self) -> dict[str, float]:
        return {name: found.estimate for name, found in self.unknowns.items()}

    def as_reported(self) -> "Findings":
        """Without a verdict on the data or the equations if the fit did not converge: that is our failure."""
        warnings = tuple(
            str(text) for text in self.warnings if self.converged or not isinstance(text, Verdict)
        )
        if self.converged:
            return replace(self, warnings=warnings)
        return replace(self, warnings=warnings, physics_contradicted=False, undetermined=())


def rms(values: np.ndarray) -> np.ndarray:
    """Along the last axis. Places where a formula has no value count as zero."""
    return np.sqrt(np.mean(np.where(np.isfinite(values), values, 0) ** 2, axis=-1))


def unsolved(error: float, allowed: float = SOLVED) -> list[str]:
    """A warning if the scaled residual is too large."""
    warning = (
        f"The network did not solve the equations: their residual is {error:.1%} of their terms. "
        "The problem may be beyond its limits, or have no solution. Try a shorter domain, or --method solver."
    )
    return [] if error <= max(allowed, SOLVED) else [warning]


def departures(
    problem: Problem, frame: Frame, fields: Fields, rng: np.random.Generator
) -> tuple[Departure, ...]:
    found = []
    for relation in problem.relations:
        points, shares = quadrature(frame, 512 if relation.place else 2048, rng, relation.place)
        sizes = np.abs(fields([relation.formula, *relation.terms], points))
        residual, *terms = (np.nan_to_num(sizes, posinf=0) @ shares).tolist()
        found.append(Departure(relation.text, residual, max(terms)))
    return tuple(found)


def quantity_scales(problem: Problem, data: Measurements, frame: Frame, fields: Fields) -> dict[str, float]:
    """How much each measured quantity varies, in the data and in the physics together."""
    points, scales = uniform(frame, 256, np.random.default_rng(0)), {}
    for name, readings in data.quantities.items():
        physics = fields([problem.quantities[name]], points)[0]
        values = np.append(readings.values, np.quantile(np.nan_to_num(physics), [0.02, 0.98]))
        scales[name] = float(max(np.ptp(values) / 2, 1e-9 * np.abs(values).max()) or 1)
        if name in problem.fields:
            scales[name] = max(scales[name], frame.scales[problem.fields.index(name)])
    return scales
