"""The posterior of fields in a tensor-product basis."""

import numpy as np

from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.backends.galerkin.discretisation.piecewise import PiecewiseFields
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.scales.axis import Axis

_MAX_CUTS = 30  # the most discontinuities that a figure resolves


class TensorMixture(SolutionMixture[PiecewiseFields]):
    kind = "galerkin"

    @property
    def axes(self) -> tuple[Axis, ...]:
        solution = self.best_solution
        problem = self.problem.at(self.best_values)
        meshed = solution.basis.space or (0,)
        axes = []
        for index, (name, (low, high)) in enumerate(problem.domain.items()):
            is_periodic = name in problem.periodic
            has_mesh = index in meshed and not is_periodic
            layers = _boundary_layers(solution.panels(index), high - low) if has_mesh else (0.0, 0.0)
            switches = sorted({at for relation in problem.relations for at in relation.switches[index]})
            cuts = tuple(switches) if len(switches) <= _MAX_CUTS and not is_periodic else ()
            axes.append(Axis(low, high, is_periodic, layers, cuts=cuts))
        return tuple(axes)


def _boundary_layers(mesh: np.ndarray, length: float) -> tuple[float, float]:
    """The widths of the first and the last element as shares of the length, or zero where one is not thin."""
    widths = np.diff(mesh)[[0, -1]] / length
    first, last = np.where(widths < MESHES.thin_layer, widths, 0.0).tolist()
    return first, last
