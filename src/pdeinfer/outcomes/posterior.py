"""A posterior is a weighted mixture of components, each a mean with a low-rank factor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.backends.pinn.representation.rows import blocks
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.model import Formula, Problem, Quantity, Slot
from pdeinfer.outcomes.detail import Detail

BLOCK = 1024  # points to ask for at once. Fewer keep threads waiting for the interpreter.


class Components(NamedTuple):
    """One quantity at some points. Each array is [points, components]."""

    means: np.ndarray
    sds: np.ndarray
    noise: np.ndarray | None  # the standard deviation of a new measurement's error, if it was measured

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mixture's mean and standard deviation."""
        mean = self.means @ weights
        return mean, np.sqrt(((self.means - mean[:, None]) ** 2 + self.sds**2) @ weights)


class Posterior(Protocol):
    @property
    def weights(self) -> np.ndarray: ...

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The coordinates, stretched where the fields have thin layers."""

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]: ...

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """For the fields and the unknowns at the middle, which is much quicker: [formulas, points]."""


@dataclass(frozen=True)
class TangentMixture:
    """Gaussians over the coefficients of a linearised network, in one basis around their common mean."""

    tangent: Tangent
    basis: np.ndarray  # [coefficients, rank]
    weights: np.ndarray  # [components]
    means: np.ndarray  # [components, rank]
    factors: np.ndarray  # [components, rank, rank]; a covariance is factor.T @ factor
    noise: Mapping[str, np.ndarray]  # [components] for each measured quantity
    values: Mapping[str, float]  # of the unknowns
    of_unknowns: np.ndarray  # their part of the basis: [unknowns, rank]
    details: Mapping[int, Detail] = field(default_factory=dict)  # by field. The centre has none.

    @property
    def network(self) -> Network:
        return self.tangent.network

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.network.frame.axes

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        return self.tangent.evaluate([formula.at(self.values) for formula in formulas], points)

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        def detail(slot: Slot, nodes: np.ndarray) -> np.ndarray | float:
            return self.details[slot.field](nodes, slot.orders) if slot.field in self.details else 0.0

        formulas = [formula.at(self.values) for formula in quantities.values()]
        unknowns = dict(zip(self.values, self.of_unknowns, strict=True))
        tables = self.tangent.along(self.basis, formulas, points, unknowns, detail)
        for name, formula, table in zip(quantities, formulas, tables, strict=True):
            spread = table[:, 1:] @ self.factors.transpose(0, 2, 1)
            sds = np.sqrt(np.einsum("knr,knr->nk", spread, spread) + self._doubt(formula, points))
            noise = np.broadcast_to(self.noise[name], sds.shape) if name in self.noise else None
            yield Components(table[:, :1] + table[:, 1:] @ self.means.T, sds, noise)

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.qr(pooled_factor(self.weights, self.means, self.factors)).R

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        """Their values, and a factor of their covariance whose rows are the columns of `linear`."""
        return self.values, self._root @ self.of_unknowns.reshape(len(self.values), self._root.shape[1]).T

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """Each value, and then its slopes by one standard normal: [formulas, points, 1 + rank]."""
        unknowns = dict(zip(self.values, self.unknowns[1].T, strict=True))
        own = [formula.at(self.values) for formula in formulas]
        return np.array(self.tangent.along(self.basis @ self._root.T, own, points, unknowns))

    def _doubt(self, formula: Quantity, points: np.ndarray) -> np.ndarray | float:
        """The variance of the detail. In an integral, it averages out."""
        own = [slot for slot in formula.slots if slot.field in self.details]
        if not own or not isinstance(formula, Formula):
            return 0.0
        is_plain = formula.is_linear and not formula.unknowns
        jets = (
            dict.fromkeys(formula.slots, np.zeros(len(points)))
            if is_plain
            else self.tangent.jets([formula], points)
        )
        slopes = formula.linearise(points, jets)[1]
        return sum((slopes[s][:, None] * self.details[s.field].size(s.orders)) ** 2 for s in own)


@dataclass(frozen=True)
class WeightDraws:
    """Draws of a network's weights, as components of rank zero.

    After the fields, the network has an output for the variance of each quantity in `noise_units`.
    """

    network: Network
    draws: np.ndarray  # [components, weights]
    noise_units: Mapping[str, float]
    known_noise: Mapping[str, float]  # of the other measured quantities

    @property
    def weights(self) -> np.ndarray:
        return np.full(len(self.draws), 1 / len(self.draws))

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.network.frame.axes

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        return np.hstack([self.network.evaluate(formulas, points[block]) for block in blocks(len(points))])

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        frame, first = self.network.frame, len(self.network.frame.scales)
        probe = Probe.at(frame, points, (slot for formula in quantities.values() for slot in formula.slots))
        outputs = np.stack([self.network.with_weights(w).outputs(probe) for w in self.draws], axis=1)
        for name, formula in quantities.items():
            assert isinstance(formula, Formula)
            means = np.broadcast_to(formula(points, probe.read(outputs)), outputs.shape[1:3]).T
            noise = np.full_like(means, self.known_noise[name]) if name in self.known_noise else None
            if name in self.noise_units:
                raw = outputs[0, :, :, first + list(self.noise_units).index(name)].T
                noise = self.noise_units[name] * np.sqrt(np.logaddexp(0, raw))
            yield Components(means, np.zeros_like(means), noise)


@dataclass(frozen=True)
class NoFields:
    """What stands for a solution that was not found: it has no value anywhere."""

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


def pooled_factor(weights: np.ndarray, means: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Of a mixture's whole covariance."""
    rows = np.concatenate([factors, (means - weights @ means)[:, None]], axis=1)
    return np.vstack(list(np.sqrt(weights)[:, None, None] * rows))


def moments(posterior: Posterior, problem: Problem, name: str, points: np.ndarray) -> np.ndarray:
    """A quantity's mean and standard deviation: [2, points]."""
    quantity = {name: problem.quantities[name]}
    parts = (next(posterior.components(quantity, points[block])) for block in blocks(len(points), BLOCK))
    return np.hstack([part.moments(posterior.weights) for part in parts])
