"""The shapes that a forcing of each equation and condition is made of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy

from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.sampling import spread, uniform
from pdeinfer.backends.pinn.residuals.scaling import residual_scale
from pdeinfer.model import Formula, Relation
from pdeinfer.model.symbolic.functions import amplitudes
from pdeinfer.response import Kind

_FACE_MODES = (1, 32, 120, 200)  # by the number of coordinates
_UNEVEN = 10  # terms whose size varies by this factor over the domain call for local waves
_FAINT_TERM = 0.01  # a smaller term may be numerical error, so it is not magnified to full size


@dataclass(frozen=True)
class Waves:
    kind: Kind
    modes: Modes
    size: Callable[[np.ndarray], np.ndarray]  # at some points, in the relation's own units

    @property
    def frequencies(self) -> np.ndarray:
        return self.modes.frequencies

    def shapes(self, points: np.ndarray) -> np.ndarray:
        """[points, shapes]"""
        return self.modes.values(points) * self.size(points)[:, None]

    def total(self, amplitudes: np.ndarray, points: np.ndarray) -> np.ndarray:
        zero = (0,) * points.shape[1]
        return self.modes.sums(amplitudes, points, {zero})[zero] * self.size(points)


@dataclass(frozen=True)
class Terms:
    """The relation's own terms, each brought to the size that all could have."""

    network: Network | Tangent
    terms: tuple[Formula, ...]
    gains: np.ndarray
    kind: Kind = "terms"

    @classmethod
    def of(cls, relation: Relation, network: Network | Tangent, rng: np.random.Generator) -> "Terms":
        # One term keeps its coefficient. At a fit, all of them sum to the fitted forcing, and offering that
        # as a shape would count the data twice.
        sizes = np.nan_to_num(
            np.abs(network.evaluate(relation.terms, uniform(network.frame, 256, rng, relation.place)))
        )
        time = relation.coordinates.index("t") if "t" in relation.coordinates else None
        ranks = [
            (
                0 if time is None else term.order(time),
                max((sum(s.orders) for s in term.slots), default=-1),
                np.median(size),
            )
            for term, size in zip(relation.terms, sizes, strict=True)
        ]
        fixed = {ranks.index(max(ranks))}
        fields, floating = {slot.field for slot in relation.formula.slots}, set(network.frame.floating)
        if fields & floating and fields - floating:
            # A pressure balances whatever the largest terms are, so no data would keep them from vanishing or
            # changing sign, and it with them. Only the highest derivatives are in doubt.
            highest, largest = max(rank[1] for rank in ranks), np.argmax(sizes.mean(axis=1))
            fixed = {i for i, rank in enumerate(ranks) if rank[0] or rank[1] < highest or i == largest}
        terms = tuple(term for i, term in enumerate(relation.terms) if i not in fixed)
        raw = cls(network, terms, np.ones(len(terms)))
        points = spread(network.frame, relation.place, 512, rng)
        shares = raw.shapes(points) / residual_scale(network.frame, relation.whole, points)[:, None]
        return replace(raw, gains=1 / np.maximum(np.sqrt(np.mean(shares**2, axis=0)), _FAINT_TERM))

    def on(self, relation: Relation, network: Network | Tangent) -> "Terms":
        def form(term: Formula) -> tuple[set[Any], set[type]]:
            return term.expression.free_symbols, set(map(type, term.expression.atoms(sympy.Function)))

        left, nothing = list(relation.terms), Formula(sympy.S.Zero, relation.coordinates)
        found = []
        for old in self.terms:
            alike = sorted(
                (t for t in left if form(t) == form(old)), key=lambda t: t.expression != old.expression
            )
            found.append(left.pop(left.index(alike[0])) if alike else nothing)
        return replace(self, network=network, terms=tuple(found))

    @property
    def frequencies(self) -> np.ndarray:
        return np.zeros((len(self.terms), len(self.network.frame.axes)))

    def shapes(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.network.evaluate(self.terms, points).T, posinf=0, neginf=0) * self.gains

    def total(self, amplitudes: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.shapes(points) @ amplitudes


def _is_free(relation: Relation) -> bool:
    """Whether it has an unknown function of all the coordinates that it runs along."""
    along = {
        name
        for axis, name in enumerate(relation.coordinates)
        if not relation.face or axis != relation.face.axis
    }
    return bool(along) and any(along <= set(own.of) for own in amplitudes(relation.residual).values())


@dataclass(frozen=True)
class Load:
    """All the shapes for one relation."""

    parts: tuple[Waves | Terms, ...]

    @classmethod
    def of(
        cls, relation: Relation, network: Network | Tangent, count: int, rng: np.random.Generator
    ) -> "Load":
        frame, face = network.frame, relation.place
        count = _FACE_MODES[len(frame.axes) - 1] if face else count
        local = partial(residual_scale, frame, relation.whole)
        usual = np.median(local(uniform(frame, 256, rng, face)))
        # A field is continuous whatever else is wrong, and a forcing would only take a free function's place.
        # But the network may fall short of either.
        holds = bool(relation.jump) or _is_free(relation)
        even = Waves(
            "error" if holds else "even",
            Modes.lowest(frame.unstretched, count, face),
            lambda points: np.full(len(points), usual),
        )
        parts: list[Waves | Terms] = [even]
        low, high = np.quantile(local(spread(frame, face, 256, rng)), [0.05, 0.95])
        along = (a for i, a in enumerate(frame.axes) if not relation.face or i != relation.face.axis)
        is_stretched = any(any(axis.layers) or axis.steps or axis.cuts for axis in along)
        if (is_stretched or high > _UNEVEN * low) and not holds:
            parts.append(Waves("local", Modes.lowest(frame, count, face), local))
        # On a single point, every term has the shape of the one wave.
        if len(relation.terms) > 1 and not (_is_free(relation) or (relation.face and len(frame.axes) == 1)):
            parts.append(Terms.of(relation, network, rng))
        return cls(tuple(part for part in parts if len(part.frequencies)))

    def on(self, relation: Relation, network: Network | Tangent) -> "Load":
        """The same errors, in a relation that has other constants and so another solution."""
        return Load(tuple(p.on(relation, network) if isinstance(p, Terms) else p for p in self.parts))

    def __len__(self) -> int:
        return sum(len(part.frequencies) for part in self.parts)

    def shapes(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([part.shapes(points) for part in self.parts])

    def total(self, amplitudes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The shapes times their amplitudes."""
        split = np.split(
            amplitudes, np.cumsum([len(part.frequencies) for part in self.parts[:-1]], dtype=int)
        )
        return np.sum([part.total(own, points) for part, own in zip(self.parts, split, strict=True)], axis=0)
