"""Transport by a flow, stabilised by streamline-upwind Petrov-Galerkin (Brooks and Hughes, 1982)."""

import numpy as np
import sympy

from pdeinfer.backends.unstructured.formulation.divergence_form import DivergenceForm
from pdeinfer.backends.unstructured.formulation.probes import Probes
from pdeinfer.backends.unstructured.formulation.variables import (
    CELL_SIZE,
    DEGREE,
    Axes,
    Integrand,
    Test,
    normal,
)
from pdeinfer.model.symbolic.symbols import slots_of

_TINY = 1e-200  # keeps tau finite where nothing moves or diffuses


def velocity(field: int, form: DivergenceForm, probes: Probes) -> dict[int, sympy.Expr]:
    """The velocity that carries a field, by axis. It is empty if there is none, or it has that field."""
    axes = form.axes
    flat = {axes.slot(field, axis).symbol: sympy.S.Zero for axis in axes.space}
    components = {}
    for axis, flux in form.fluxes.items():
        in_source = probes.coefficient(form.source, axes.slot(field, axis))
        in_flux = probes.coefficient(flux, axes.slot(field))
        components[axis] = probes.simplified((in_source + in_flux).xreplace(flat))
    vector = sympy.Tuple(*components.values())
    is_nonlinear = any(slot.field == field for slot in slots_of(vector))
    if is_nonlinear or vector.has(sympy.nan, sympy.zoo) or not any(component != 0 for component in vector):
        return {}
    return components


def enters(flow: dict[int, sympy.Expr], axes: Axes, probes: Probes) -> bool:
    """Whether a flow that is known enters the domain at some probes on its boundary."""
    terms = [speed * normal(axes.names[axis]) for axis, speed in flow.items()]
    outflow = probes.simplified(sympy.Add(*terms))
    return not slots_of(outflow) and bool(np.any(probes(outflow) < 0))


def upwind_terms(
    field: int, form: DivergenceForm, flow: dict[int, sympy.Expr], residual: sympy.Expr
) -> Integrand:
    """tau (a . grad v) times the residual. Shakib's tau vanishes with the Péclet number of the nodes."""
    spacing = CELL_SIZE / DEGREE
    squared_speed = sympy.Add(*(component**2 for component in flow.values()))
    diffusivity = sympy.Add(*form.diffusivities(field)) / len(flow)
    tau = (4 * squared_speed / spacing**2 + (12 * diffusivity / spacing**2) ** 2 + _TINY) ** -0.5
    weighted_residual = tau * form.factor * residual
    return {Test(field, axis): component * weighted_residual for axis, component in flow.items()}
