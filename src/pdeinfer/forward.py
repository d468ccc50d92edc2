"""The forward model: all that the statistics know of a back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator

from pdeinfer.data.table import Measurements
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics.splines import SplineGrid
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.posterior import Posterior


class Operator(Protocol):
    """A linear map that is known by its products. NumPy's arrays and SciPy's `LinearOperator` are such."""

    @property
    def T(self) -> "Operator": ...

    def __matmul__(self, columns: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Prediction:
    """The measured quantities at some values of the unknowns. Each mapping has an entry for each quantity."""

    unknowns: Mapping[str, float]
    values: Mapping[str, np.ndarray]
    jacobians: Mapping[str, Operator]  # by the values of the unknowns, as [rows, unknowns]
    errors: Mapping[str, np.ndarray]  # the back end's estimate of each row's numerical error
    error_bound: float  # a cautious bound on their typical size, as a share of each quantity's scale
    fields: Any  # the solution, which only its back end can read
    # Whether `errors` were estimated row by row, with their signs. If not, they only give a size.
    has_row_errors: bool = False
    effort: float = 0.0  # of the solve, where the back end counts it: about the seconds on one core
    # Where the back end has adjoints: given an unknown function's name, the Jacobian of all the rows, one
    # quantity after another, by the coefficients of a spline that is added to the function's series.
    by_spline: Callable[[str, SplineGrid], LinearOperator] | None = None


class Component(NamedTuple):
    """One Gaussian of a mixture over the unknowns, with a solution at or near its mean."""

    weight: float
    distribution: Gaussian
    fields: Any  # as in a `Prediction`


class Solved(NamedTuple):
    """The fields of one experiment. The findings give their uncertainty, and whether they are resolved."""

    posterior: Posterior
    findings: Findings


class ForwardModel(Protocol):
    """Predicts the data from the unknowns.

    A model never changes, so the same values give the same prediction whatever was asked before. A warm
    start, a finer mesh or a larger budget is another model.
    """

    @property
    def names(self) -> Sequence[str]:
        """The problem's unknowns, after the coefficients of any model discrepancy."""

    @property
    def resolution(self) -> float:
        """Roughly the least numerical error, as a share of a quantity's scale."""

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction:
        """Solve at these values of the unknowns, and evaluate at the rows of `data`. Raises `SolveFailed`."""

    def centred(self, prediction: Prediction) -> Self:
        """The model whose solves start from this one of its predictions, and so are quick near it."""

    def refined(self, prediction: Prediction) -> Self | None:
        """The model that is centred on a more accurate solution at the same values, or None at its limits."""

    def relaxed(self) -> Self:
        """The model with a larger budget of iterations for each solve."""

    def propagate(
        self, components: Sequence[Component], noise: Mapping[str, float], rng: np.random.Generator
    ) -> list[Solved]:
        """The posterior of each experiment's fields, given that of the unknowns and each quantity's noise."""
