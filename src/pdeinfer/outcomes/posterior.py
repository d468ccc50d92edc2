"""A posterior is a weighted mixture of components, each a mean with a low-rank factor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from pdeinfer.model import Problem, Quantity
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.numerics.points import blocks
from pdeinfer.outcomes.detail import Details
from pdeinfer.output.groups import Group
from pdeinfer.scales.axis import Axis

BLOCK = 1024  # points to ask for at once. Fewer keep threads waiting for the interpreter.

# The values of formulas at points, as [formulas, points].
Fields = Callable[[Sequence[Quantity], np.ndarray], np.ndarray]


class Components(NamedTuple):
    """One quantity at some points. Each array is [points, components]."""

    means: np.ndarray
    sds: np.ndarray
    noise: np.ndarray | None  # the standard deviation of a new measurement's error, if it was measured

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mixture's mean and standard deviation, by the law of total variance."""
        mean = self.means @ weights
        variance = ((self.means - mean[:, None]) ** 2 + self.sds**2) @ weights
        return mean, np.sqrt(variance)


class Posterior(Protocol):
    """The posterior of the fields of one experiment, as a mixture of Gaussians."""

    kind: ClassVar[str]  # the name of its `Codec` in a result file

    @property
    def weights(self) -> np.ndarray: ...

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The coordinates, stretched where the fields have thin layers."""

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]: ...

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """The formulas at the central estimate, as [formulas, points]. It is quicker than `components`."""


class Codec(NamedTuple):
    """How one kind of posterior is saved as a group of a result file, and opened again."""

    kind: str
    version: int  # of its layout. `load` takes every version up to this one.
    save: Callable[[Any, Problem], Group]
    load: Callable[[Group, Problem], Posterior]


@runtime_checkable
class LinearisedPosterior(Posterior, Protocol):
    """A posterior whose fields are linear in Gaussian variables. Each back end gives one."""

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        """The unknowns' values, and a factor of their covariance.

        Its rows belong to the same standard normal variables as the derivatives in `linear`.
        """

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """The formulas as linear functions of independent standard normal variables.

        Each value is followed by its derivatives by those variables: [formulas, points, 1 + rank].
        """

    def with_details(self, details: Details, noise: Mapping[str, float]) -> Self:
        """The posterior with fine detail in its fields, and with the noise that remains in some of them."""


@runtime_checkable
class MeshedPosterior(Posterior, Protocol):
    """A posterior whose fields are polynomials on the cells of a mesh."""

    @property
    def mesh(self) -> Mesh:
        """In reference coordinates."""


@dataclass(frozen=True)
class NoFields:
    """The posterior of a fit that has no solution. It is NaN everywhere."""

    kind: ClassVar[str] = "none"

    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, problem: Problem) -> "NoFields":
        return cls(tuple(Axis(*ends, name in problem.periodic) for name, ends in problem.domain.items()))

    @property
    def weights(self) -> np.ndarray:
        return np.ones(1)

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        return np.full((len(formulas), len(points)), np.nan)

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        nothing = np.full((len(points), 1), np.nan)
        return (Components(nothing, nothing, None) for _ in quantities)


NO_FIELDS = Codec(
    NoFields.kind,
    version=1,
    save=lambda posterior, problem: Group.of(description="No solution was found."),
    load=lambda group, problem: NoFields.of(problem),
)


def pooled_factor(weights: np.ndarray, means: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """A factor F of the covariance F.T @ F of a mixture: within its components, plus between their means."""
    offsets = means - weights @ means
    rows = np.concatenate([factors, offsets[:, None]], axis=1)
    return np.vstack(list(np.sqrt(weights)[:, None, None] * rows))


def moments(posterior: Posterior, problem: Problem, name: str, points: np.ndarray) -> np.ndarray:
    """A quantity's mean and standard deviation: [2, points]."""
    quantity = {name: problem.quantities[name]}
    parts = []
    for block in blocks(len(points), BLOCK):
        components = next(posterior.components(quantity, points[block]))
        parts.append(components.moments(posterior.weights))
    return np.hstack(parts)
