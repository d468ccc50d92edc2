"""What inference needs from a representation of the fields: their linear response to a forcing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

Kind = Literal["even", "local", "terms", "error", "free", "unknowns", "function"]


@dataclass(frozen=True)
class Forcing:
    """A function, as a sum of shapes whose amplitudes are consecutive columns of the response.

    - "even": waves of one size everywhere, added to the problem's relation at `index`.
    - "local": waves that crowd into thin layers, and follow the size of the relation's terms.
    - "terms": the terms of that relation, as if their coefficients were wrong.
    - "error": waves that stand only for the representation's own error.
    - "free": waves that guess at the field at `index`, and count only where the physics leaves it open.
    - "unknowns": changes of the unknown constants, along the axes of what is believed of them.
    - "function": the waves of an unknown function, whose size and smoothness are still to be learned.

    An amplitude of 1 is as large as the relation's terms could be, as the field, or as the belief's spread.
    """

    kind: Kind
    index: int
    columns: slice
    frequencies: np.ndarray  # [shapes, coordinates], in radians over the whole range
    error: float = 0.0  # the size of what the representation itself leaves unsatisfied


def listed_forcings(parts: Sequence[tuple[Kind, int, np.ndarray, float]]) -> tuple[Forcing, ...]:
    """Each part has the other entries of one, in the order of the columns."""
    ends = np.cumsum([0, *(len(part[2]) for part in parts)]).tolist()
    return tuple(
        Forcing(kind, index, slice(start, stop), frequencies, error)
        for (kind, index, frequencies, error), start, stop in zip(parts, ends, ends[1:], strict=False)
    )


class Response(Protocol):
    @property
    def forcings(self) -> tuple[Forcing, ...]: ...

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each block of points: the quantity without forcing, and its change per unit amplitude."""
