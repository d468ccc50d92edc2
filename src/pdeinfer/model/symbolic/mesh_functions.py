"""Functions of position that only a mesh can evaluate, as SymPy functions of the coordinates of space."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy


class MeshFunction(sympy.Function):
    """Each such function is a subclass, which carries its values. Its derivatives are zero unless given."""

    is_real = True
    at_points: ClassVar[Callable[[np.ndarray], np.ndarray]]  # takes finite points, as [points, space]
    gradient: ClassVar[Sequence[type["MeshFunction"]]] = ()

    @classmethod
    def define(cls, name: str, at_points: Callable[[np.ndarray], np.ndarray], **attributes: Any) -> Any:
        return type(name, (cls,), {"at_points": staticmethod(at_points), **attributes})

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.gradient[argindex - 1](*self.args) if self.gradient else sympy.S.Zero

    def on_grid(self, coordinates: Sequence[Any]) -> np.ndarray:
        """The values for coordinates that broadcast against each other."""
        points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
        is_finite = np.isfinite(points).all(axis=-1)
        values = np.full(is_finite.shape, np.nan)
        values[is_finite] = type(self).at_points(points[is_finite])
        return values


class InRegion(MeshFunction):
    """1 in a region that a mesh or a STEP file names, and -1 in the rest."""

    region: ClassVar[str]  # its key in `Mesh.regions`
