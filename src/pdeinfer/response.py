"""What inference needs from a representation of the fields: their linear response to a forcing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

Kind = Literal["even", "local", "terms", "error", "free", "unknowns", "function"]


@dataclass(frozen=True)
class Forcing:
    """A perturbation of the problem, as a sum of basis functions.

    Their coefficients are consecutive columns of the response. The kinds are:

    - "even": model discrepancy of one size everywhere, added to the problem's relation at `index`.
    - "local": model discrepancy that resolves thin layers, and follows the size of the relation's terms.
    - "terms": the terms of that relation, as if their coefficients were wrong.
    - "error": the numerical error of the representation, and nothing else.
    - "free": variation of the field at `index`, which counts only where the physics leaves it undetermined.
    - "unknowns": changes of the unknown constants, along the axes of their Gaussian distribution.
    - "function": an unknown function, whose size and smoothness are still to be learned.

    A coefficient of 1 is as large as the relation's terms could be, as the field, or as one standard
    deviation of that distribution.
    """

    kind: Kind
    index: int
    columns: slice
    frequencies: np.ndarray  # [basis functions, coordinates], in radians over the whole range
    error: float = 0.0  # the size of the residual that the representation itself leaves


def listed_forcings(parts: Sequence[tuple[Kind, int, np.ndarray, float]]) -> tuple[Forcing, ...]:
    """Make a forcing of each (kind, index, frequencies, error), and give them consecutive columns."""
    forcings = []
    start = 0
    for kind, index, frequencies, error in parts:
        stop = start + len(frequencies)
        forcings.append(Forcing(kind, index, slice(start, stop), frequencies, error))
        start = stop
    return tuple(forcings)


class Response(Protocol):
    """The fields, linearised in the coefficients of their forcings."""

    @property
    def forcings(self) -> tuple[Forcing, ...]: ...

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield, for each block of points, its rows, the unforced quantity and its Jacobian."""
