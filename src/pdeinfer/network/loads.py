"""The shapes that a forcing of each equation and condition is made of."""

from dataclasses import dataclass

import numpy as np

from pdeinfer.network.modes import Modes
from pdeinfer.network.network import Network
from pdeinfer.network.sampling import spread
from pdeinfer.network.scaling import residual_scale
from pdeinfer.problem import Formula, Relation

_FACE_MODES = (1, 32, 120, 200)  # by the number of coordinates
_FAINT_TERM = 0.01  # a smaller term may be numerical error, so it is not magnified to full size


@dataclass(frozen=True)
class Load:
    """For one relation: waves, and then its own terms. Each shape is about as large as `residual_scale`."""

    network: Network
    formula: Formula
    modes: Modes
    terms: tuple[Formula, ...]
    gains: np.ndarray  # bring the terms to that size

    @classmethod
    def of(cls, relation: Relation, network: Network, modes: Modes, rng: np.random.Generator) -> "Load":
        frame = network.frame
        if relation.face is not None:
            modes = Modes.lowest(frame, _FACE_MODES[len(frame.axes) - 1], relation.face)
        # On a single point, every term has the shape of the one wave.
        terms = relation.terms if len(modes) > 1 else ()
        raw = cls(network, relation.formula, modes, terms, np.ones(len(terms)))
        points = spread(frame, relation.face, 512, rng)
        shares = raw._terms(points) / residual_scale(frame, relation.formula, points)[:, None]
        gains = 1 / np.maximum(np.sqrt(np.mean(shares**2, axis=0)), _FAINT_TERM)
        return cls(network, relation.formula, modes, terms, gains)

    def __len__(self) -> int:
        return len(self.modes) + len(self.terms)

    def shapes(self, points: np.ndarray) -> np.ndarray:
        """[points, shapes], in the relation's own units."""
        scale = residual_scale(self.network.frame, self.formula, points)
        return np.hstack([self.modes.values(points) * scale[:, None], self._terms(points)])

    def _terms(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.network.evaluate(self.terms, points).T, posinf=0, neginf=0) * self.gains
