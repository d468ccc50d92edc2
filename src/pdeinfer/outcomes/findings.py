"""What a method reports beside its posterior."""

from dataclasses import dataclass, field, replace

import numpy as np

TRAINING_TOLERANCE = 1e-4  # the accuracy that training aims for, as a share of the fields' scales
SOLVED = 3e-3  # the largest scaled residual of a solution
NEGLIGIBLE = 3e-4  # a misfit below this share of the scale is not lack of fit: other solvers err as much


class Verdict(str):
    """A warning about the data or the equations, which only a converged fit is entitled to."""


@dataclass(frozen=True)
class Departure:
    """The residual of an equation or a condition, beside its largest term.

    Both are mean absolute values over the domain or the face, in the units of the relation.
    """

    relation: str
    residual: float  # left - right, for the posterior mean
    largest_term: float

    @property
    def share(self) -> float:
        return self.residual / self.largest_term if self.largest_term else 0.0


@dataclass(frozen=True)
class Estimate:
    """An estimate with its 95% interval. An end that neither the data nor a bound sets is infinite."""

    estimate: float
    sd: float
    low: float
    high: float
    identified: bool


@dataclass(frozen=True)
class FunctionSummary:
    """The range of an unknown function's estimate over the domain, and its median standard deviation."""

    least: float
    most: float
    sd: float


@dataclass(frozen=True)
class Diagnosis:
    """The convergence diagnostics of one variable's draws: R-hat, and the effective sample size."""

    r_hat: float
    effective: float


@dataclass(frozen=True)
class Outlier:
    """A value in a row that was excluded. Another value of that row may be the cause."""

    quantity: str
    row: str  # such as "run.csv, line 12"
    point: tuple[float, ...]
    value: float
    fitted: float


@dataclass(frozen=True)
class Findings:
    """The estimates and the diagnostics of a fit. These names are the keys in a result file."""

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
    inflation_factor: float = 1.0  # of the unknowns' intervals, over those for noise alone
    log_likelihood: float | None = None  # of the fitted rows, under their most probable errors
    set_aside: tuple[Outlier, ...] = ()
    history: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of a published recipe, by column
    functions: dict[str, FunctionSummary] = field(default_factory=dict)
    sampling: dict[str, Diagnosis] = field(default_factory=dict)

    @property
    def estimates(self) -> dict[str, float]:
        return {name: unknown.estimate for name, unknown in self.unknowns.items()}

    def as_reported(self) -> "Findings":
        """The findings that the user sees.

        A fit that did not converge passes no verdict on the data or the equations: the failure is ours.
        """
        if self.converged:
            return replace(self, warnings=tuple(str(text) for text in self.warnings))
        warnings = tuple(str(text) for text in self.warnings if not isinstance(text, Verdict))
        return replace(self, warnings=warnings, physics_contradicted=False, undetermined=())


def rms(values: np.ndarray) -> np.ndarray:
    """The root mean square along the last axis. Values that are not finite count as zero."""
    return np.sqrt(np.mean(np.where(np.isfinite(values), values, 0) ** 2, axis=-1))


def unsolved(error: float, allowed: float = SOLVED) -> list[str]:
    """A warning if the scaled residual is too large."""
    warning = (
        f"The network did not solve the equations: their residual is {error:.1%} of their terms. "
        "The problem may be beyond its limits, or have no solution. Try a shorter domain, or --method solver."
    )
    return [] if error <= max(allowed, SOLVED) else [warning]
