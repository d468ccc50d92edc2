"""Refine a mesh around the narrow peaks of known formulas, which its quadrature might miss altogether."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.backends.unstructured.options import ADAPTIVITY
from pdeinfer.model import Formula, Problem
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import Triangulation
from pdeinfer.model.symbolic.functions import Variation

_TIMES = 5  # at which a peak that moves is looked for. The steps in time find the rest of its path.
_SAMPLE_DEGREE = 3
_MARGIN = 0.1  # of the range of an exponent's samples in a cell, for what lies between them
_MAX_RANGE = 200  # of an exponent in a cell. A Gaussian's cell is then about ten of its widths across.
_MAX_CELLS = 50_000


def exponents(problem: Problem) -> list[Formula]:
    """The known arguments of exp and cosh that vary in space. The function changes where one is near zero."""
    space = Axes(problem.coordinates).space_symbols
    nodes = sympy.Tuple(*(relation.residual for relation in problem.relations)).atoms(sympy.exp, sympy.cosh)
    arguments = sorted(
        (node.args[0] for node in nodes if not node.has(Variation)), key=sympy.default_sort_key
    )
    formulas = [Formula(argument, problem.coordinates) for argument in arguments if argument.has(*space)]
    return [formula for formula in formulas if not formula.slots]


def with_peaks_resolved(
    triangulation: Triangulation, problem: Problem, formulas: Sequence[Formula], values: Mapping[str, float]
) -> Triangulation:
    """The same object, if it needs no refinement. The estimate of the error takes over from there."""
    for _ in range(ADAPTIVITY.max_rounds if formulas else 0):
        mesh = triangulation.mesh(1)
        masks = [_hides_peak(mesh, problem, formula.at(values)) for formula in formulas]
        marked = np.sum(masks, axis=0) > 0
        if not marked.any() or len(mesh.cells) > _MAX_CELLS:
            break
        triangulation = triangulation.refined(marked)
    return triangulation


def _hides_peak(mesh: Mesh, problem: Problem, exponent: Formula) -> np.ndarray:
    positions = mesh.positions(simplex.nodes(mesh.dimension, _SAMPLE_DEGREE)).reshape(-1, mesh.dimension)
    time = Axes(problem.coordinates).time
    by_time = [positions]
    if time is not None:
        by_time = [
            np.insert(positions, time, at, axis=1) for at in np.linspace(*problem.domain["t"], _TIMES)[1:]
        ]
    samples = np.array([exponent(points, {}) for points in by_time]).reshape(
        len(by_time), len(mesh.cells), -1
    )
    with np.errstate(invalid="ignore"):
        low, high = samples.min(axis=2), samples.max(axis=2)
        spread = high - low
        may_be_zero = (low - _MARGIN * spread < 0) & (high + _MARGIN * spread > 0)
        return np.sum(may_be_zero & (spread > _MAX_RANGE) & np.isfinite(spread), axis=0) > 0
