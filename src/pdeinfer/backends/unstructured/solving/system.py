"""The discrete equations of one experiment on one mesh."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.coefficients import Forcings, State
from pdeinfer.backends.unstructured.discretisation.forms import Forms
from pdeinfer.backends.unstructured.discretisation.linear.choice import CORRECTIONS, ONCE, STEPS
from pdeinfer.backends.unstructured.discretisation.linear.inverse import Inverse, MatrixInverse, inverse
from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.backends.unstructured.formulation.segments import segments
from pdeinfer.backends.unstructured.formulation.weak_form import WeakForm
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.model.mesh.mesh import Mesh


class System:
    def __init__(self, weak_form: WeakForm, mesh: Mesh, forcings: Forcings) -> None:
        """Raises `SolveFailed` if the mesh has a kind of boundary that the weak form has not seen."""
        self.weak_form = weak_form
        facets = segments(weak_form.problem, weak_form.regions, mesh)
        if not facets.keys() <= weak_form.probes.keys():
            raise SolveFailed(Failure.NO_SOLUTION)
        fields = range(len(weak_form.problem.fields))
        multipliers = weak_form.roles.multipliers
        self.controlled = list(weak_form.roles.controlled)
        self.space = Space(
            mesh, [mesh.degree - (field in multipliers) for field in fields], list(facets.values())
        )
        self._shared = self.space, list(facets), weak_form.regions.names, forcings
        self.forms = Forms(weak_form.integrands, weak_form.point_sources, *self._shared)
        self.initial_forms = [Forms(integrands, (), *self._shared) for integrands in weak_form.initial]

    @cached_property
    def laplace_forms(self) -> Forms:
        return Forms(self.weak_form.laplace, (), *self._shared)

    @cached_property
    def modes(self) -> np.ndarray:
        """A basis of the null space, as [modes, coefficients]."""
        affine = np.insert(self.space.mesh.nodes, 0, 1, axis=1).T
        modes = [self.space.interpolate(mode @ affine) for mode in self.weak_form.modes]
        return np.reshape(modes, (-1, self.space.size))

    def inverse(self, jacobians: Sequence[sparse.csr_array], rate: complex = 0.0) -> MatrixInverse:
        """That of the Jacobian, where each derivative in time is a product with `rate`."""
        matrix = jacobians[0]
        for order, of_rate in enumerate(jacobians[1:], 1):
            matrix = matrix + rate**order * of_rate
        steady_use = ONCE if self.forms.integrands.is_linear else CORRECTIONS
        use = STEPS if rate else steady_use
        return inverse(matrix.astype(type(rate), copy=False), self.space, self.modes, use)

    def auxiliary_inverse(self, forms: Forms, state: State) -> Inverse:
        """That of the Jacobian of `initial_forms` or `laplace_forms`, which are linear and regular."""
        return inverse(forms.jacobians(state)[0], self.space, self.modes[:0])

    def norms(self, coefficients: np.ndarray) -> np.ndarray:
        """Each field's root mean square over the nodes, and over any leading axes."""
        squares = self.space.at_nodes(coefficients) ** 2
        return np.sqrt(squares.reshape(-1, *squares.shape[-2:]).mean(axis=(0, 2)))

    def extremes(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each field's least and greatest value."""
        values = self.space.at_nodes(coefficients)
        values = values.reshape(-1, *values.shape[-2:])
        return values.min(axis=(0, 2)), values.max(axis=(0, 2))
