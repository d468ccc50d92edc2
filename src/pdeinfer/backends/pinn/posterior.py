"""The posteriors of a network's fields."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.model import Formula, Quantity, Slot
from pdeinfer.numerics.points import blocks
from pdeinfer.outcomes.detail import Details
from pdeinfer.outcomes.posterior import Components, pooled_factor
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.modes import Modes


@dataclass(frozen=True)
class TangentMixture:
    """Gaussians over the coefficients of a linearised network, in one basis around their common mean."""

    kind: ClassVar[str] = "linearised-network"

    tangent: Tangent
    basis: np.ndarray  # [coefficients, rank]
    weights: np.ndarray  # [components]
    means: np.ndarray  # [components, rank]
    factors: np.ndarray  # [components, rank, rank]; a covariance is factor.T @ factor
    noise: Mapping[str, np.ndarray]  # [components] for each measured quantity
    values: Mapping[str, float]  # of the unknowns
    of_unknowns: np.ndarray  # the unknowns' part of the basis: [unknowns, rank]
    details: Details = field(default_factory=Details)

    @property
    def network(self) -> Network:
        return self.tangent.network

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.network.frame.axes

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        return self.tangent.evaluate([formula.at(self.values) for formula in formulas], points)

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        def fields(formula: Formula, nodes: np.ndarray) -> Mapping[Slot, np.ndarray]:
            return self.tangent.jets([formula], nodes)

        formulas = [formula.at(self.values) for formula in quantities.values()]
        unknowns = dict(zip(self.values, self.of_unknowns, strict=True))
        tables = self.tangent.along(self.basis, formulas, points, unknowns, self.details)
        for name, formula, table in zip(quantities, formulas, tables, strict=True):
            at_centre, jacobian = table[:, :1], table[:, 1:]
            deviations = jacobian @ self.factors.transpose(0, 2, 1)  # [components, points, rank]
            variances = np.einsum("knr,knr->nk", deviations, deviations)
            sds = np.sqrt(variances + self.details.variance(formula, points, fields)[:, None])
            noise = np.broadcast_to(self.noise[name], sds.shape) if name in self.noise else None
            yield Components(at_centre + jacobian @ self.means.T, sds, noise)

    @cached_property
    def _root(self) -> np.ndarray:
        """A triangular factor of the covariance of the whole mixture."""
        return np.linalg.qr(pooled_factor(self.weights, self.means, self.factors)).R

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        of_unknowns = self.of_unknowns.reshape(len(self.values), self._root.shape[1])
        return self.values, self._root @ of_unknowns.T

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        _, factor = self.unknowns
        unknowns = dict(zip(self.values, factor.T, strict=True))
        at_values = [formula.at(self.values) for formula in formulas]
        return np.array(self.tangent.along(self.basis @ self._root.T, at_values, points, unknowns))

    def with_details(self, details: Details, noise: Mapping[str, float]) -> Self:
        by_component = {name: np.full(len(self.weights), sd) for name, sd in noise.items()}
        return replace(self, details=details, noise={**self.noise, **by_component})


@dataclass(frozen=True)
class WeightDraws:
    """Draws of a network's weights, as components of rank zero.

    After the fields, the network has an output for the variance of each quantity in `noise_units`.
    """

    kind: ClassVar[str] = "network-draws"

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
        frame = self.network.frame
        field_count = len(frame.scales)
        slots = [slot for formula in quantities.values() for slot in formula.slots]
        probe = Probe.at(frame, points, slots)
        outputs = np.stack([self.network.with_weights(draw).outputs(probe) for draw in self.draws], axis=1)
        for name, formula in quantities.items():
            assert isinstance(formula, Formula)
            means = np.broadcast_to(formula(points, probe.read(outputs)), outputs.shape[1:3]).T
            noise = np.full_like(means, self.known_noise[name]) if name in self.known_noise else None
            if name in self.noise_units:
                raw = outputs[0, :, :, field_count + list(self.noise_units).index(name)].T
                variance = np.logaddexp(0, raw)  # softplus
                noise = self.noise_units[name] * np.sqrt(variance)
            yield Components(means, np.zeros_like(means), noise)


def without_bands(
    network: Network, values: Mapping[str, float], measured: Iterable[str] = ()
) -> TangentMixture:
    """A posterior whose mean is the network, and whose standard deviations are NaN."""
    tangent = Tangent.of(network, [Modes.lowest(network.frame, 1)] * len(network.frame.scales))
    return TangentMixture(
        tangent,
        basis=np.zeros((len(tangent.shift), 1)),
        weights=np.ones(1),
        means=np.zeros((1, 1)),
        factors=np.full((1, 1, 1), np.nan),
        noise=dict.fromkeys(measured, np.full(1, np.nan)),
        values=values,
        of_unknowns=np.zeros((len(values), 1)),
    )
