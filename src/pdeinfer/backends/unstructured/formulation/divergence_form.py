"""An equation as the divergence of a flux plus a source, which is ready for integration by parts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.probes import derivative
from pdeinfer.backends.unstructured.formulation.variables import Axes, has_indicator, normal
from pdeinfer.errors import quoted
from pdeinfer.model.symbolic.symbols import Diff, expand, outermost, slots_of, symbol


@dataclass(frozen=True)
class DivergenceForm:
    """factor * residual = div(flux) + source, where neither has a second derivative in space."""

    axes: Axes
    factor: sympy.Expr
    fluxes: Mapping[int, sympy.Expr]  # by axis
    source: sympy.Expr

    @classmethod
    def of(
        cls, text: str, residual: sympy.Expr, weight: sympy.Expr, multipliers: Collection[int], axes: Axes
    ) -> Self:
        """Use c d(g)/dx = d(c g)/dx - g dc/dx on each outer derivative. Raises `NotApplicable`."""
        residual = _with_rates_inside(residual)
        nodes = [node for node in outermost(residual, Diff) if _is_divergence(node, multipliers, axes)]
        dummies = {node: sympy.Dummy(real=True) for node in nodes}
        in_dummies = expand(residual.xreplace(dummies), axes.names)
        coefficients = {node: derivative(in_dummies, dummy) for node, dummy in dummies.items()}
        divisor = _jumping_factor(text, coefficients.values())
        factor = weight / divisor

        fluxes = dict.fromkeys(axes.space, sympy.S.Zero)
        source = factor * in_dummies.xreplace(dict.fromkeys(dummies.values(), sympy.S.Zero))
        for node, coefficient in coefficients.items():
            inner, coordinate = expand(node.args[0], axes.names), node.args[1]
            coefficient = weight * (coefficient / divisor)
            fluxes[axes.names.index(coordinate.name)] += coefficient * inner
            source -= expand(Diff(coefficient, coordinate), axes.names) * inner

        parts = sympy.Tuple(source, *fluxes.values())
        if parts.has(*dummies.values()) or axes.highest_space_order(parts) > 1:
            raise NotApplicable(
                f"on a mesh, {quoted(text)} must have its second derivatives in the divergence of a flux. "
                "Write them as diff(flux, x)"
            )
        return cls(axes, factor, fluxes, source)

    def negated(self) -> "DivergenceForm":
        fluxes = {axis: -flux for axis, flux in self.fluxes.items()}
        return DivergenceForm(self.axes, -self.factor, fluxes, -self.source)

    @property
    def normal_flux(self) -> sympy.Expr:
        return sympy.Add(*(flux * normal(self.axes.names[axis]) for axis, flux in self.fluxes.items()))

    def diffusivities(self, field: int) -> list[sympy.Expr]:
        """Along each axis of space, the k in a flux of -k du/dx."""
        return [-derivative(flux, self.axes.slot(field, axis).symbol) for axis, flux in self.fluxes.items()]


def _with_rates_inside(residual: sympy.Expr) -> sympy.Expr:
    """Swap derivatives, so that those in space are outermost."""
    time = symbol("t")

    def inside(inner: sympy.Expr, coordinate: sympy.Symbol) -> sympy.Expr:
        if coordinate == time and isinstance(inner, Diff) and inner.args[1] != time:
            return Diff(inside(inner.args[0], time), inner.args[1])
        return Diff(inner, coordinate)

    return residual.replace(Diff, inside, simultaneous=False)


def _is_divergence(node: Diff, multipliers: Collection[int], axes: Axes) -> bool:
    """Whether it differentiates in space something that may be discontinuous, or a multiplier."""
    if node.args[1].name == "t":
        return False
    inner = expand(node.args[0], axes.names)
    has_multiplier = any(slot.field in multipliers for slot in slots_of(inner))
    return has_multiplier or has_indicator(inner) or axes.highest_space_order(inner) > 0


def _jumping_factor(text: str, coefficients: Collection[sympy.Expr]) -> sympy.Expr:
    """The discontinuous factor that all the coefficients share. Dividing by it keeps the equation's meaning.

    In k*(u_xx + u_yy), the gradient is continuous where k jumps. In diff(k*u_x, x), the flux is.
    """
    factors = {
        sympy.Mul(*filter(has_indicator, sympy.Mul.make_args(coefficient))) for coefficient in coefficients
    }
    if len(factors) > 1:
        raise NotApplicable(
            f"in {quoted(text)}, a coefficient that jumps multiplies only some of the second derivatives. "
            "Put it inside them, as in diff(k*u_x, x)"
        )
    return factors.pop() if factors else sympy.S.One
