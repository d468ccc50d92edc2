"""What the conditions say of the fields' values, for a start, and the sizes of the penalties there."""

from collections.abc import Mapping

import numpy as np
import sympy

from pdeinfer.backends.unstructured.formulation.probes import COUNT, Probes, derivative
from pdeinfer.backends.unstructured.formulation.variables import penalty
from pdeinfer.backends.unstructured.formulation.weak_form import WeakForm
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.symbols import slots_of, symbol
from pdeinfer.numerics.roots import sign_change

_POSITIVE = np.geomspace(1e-30, 1e30, 61)
_TRIAL_VALUES = np.concatenate([_POSITIVE[::-1], -_POSITIVE])


def suggested_ranges(weak_form: WeakForm, values: Mapping[str, float]) -> np.ndarray:
    """For each field, the least and the greatest value at which a condition holds with no gradient.

    That is a given value, or the ambient one of a Robin condition. A field with neither has zeros.
    """
    axes = weak_form.axes
    roots: list[list[float]] = [[] for _ in weak_form.problem.fields]
    if weak_form.integrands.is_linear:
        return np.zeros((len(roots), 2))
    initial = [(weak_form.expanded(index), weak_form.probes[None]) for index in weak_form.initial_conditions]
    for residual, probes in (*weak_form.boundary_conditions(), *initial):
        residual = residual.xreplace(
            {slot.symbol: sympy.S.Zero for slot in slots_of(residual) if any(slot.orders)}
        )
        if len(slots := slots_of(residual)) == 1:
            value = axes.slot(slots[0].field).symbol
            roots[slots[0].field] += _roots(residual, value, _at(probes, values)).tolist()
    return np.array([[min(of_field, default=0), max(of_field, default=0)] for of_field in roots])


def degenerate_fields(weak_form: WeakForm, values: Mapping[str, float], rest: np.ndarray) -> list[int]:
    """The fields whose equations do not determine a small change, when each has its value at `rest`.

    Such a field has no finite and positive diffusivity there, or nothing that holds its level.
    """
    axes = weak_form.axes
    integrands = weak_form.integrands
    state = {
        slot.symbol: np.float64(0 if any(slot.orders) else rest[slot.field]) for slot in integrands.by_slot[0]
    }
    fields = []
    for field in weak_form.roles.diffusive:
        probes = _at(weak_form.probes[None], values).given(state)
        diffuses = np.any(probes(weak_form.equations[field].diffusivities(field)[0]) > 0)
        by_value = integrands.by_slot[0].get(axes.slot(field), {})
        is_held = any(
            np.any(np.abs(_at(weak_form.probes[place], values).given(state)(term)) > 0)
            for (place, _), term in by_value.items()
        )
        if not diffuses or (by_value and not is_held):
            fields.append(field)
    return fields


def penalties(weak_form: WeakForm, values: Mapping[str, float], ranges: np.ndarray) -> dict[str, float]:
    """Each field's largest diffusivity. If it has none, another of its coefficients is put in those units."""
    axes, domain = weak_form.axes, weak_form.problem.domain
    extremes = np.where(ranges[:, 1] >= -ranges[:, 0], ranges[:, 1], ranges[:, 0])
    states = {axes.slot(field).symbol: extreme or 1.0 for field, extreme in enumerate(extremes)}
    probes = _at(weak_form.probes[None], values).given(states)
    length = np.ptp(domain.ends[list(axes.space)], axis=1).min()
    duration = np.ptp(domain["t"]) if "t" in domain else 1.0
    sizes = {}
    for field, form in enumerate(weak_form.equations):
        coefficients = [derivative(flux, axes.slot(field, axis).symbol) for axis, flux in form.fluxes.items()]
        for slot in slots_of(form.source):
            if slot.field == field:
                unit = length ** (2 - axes.space_order(slot)) / duration ** axes.time_order(slot)
                coefficients.append(unit * derivative(form.source, slot.symbol))
        largest = [np.nanmax(np.abs(probes(coefficient)), initial=0) for coefficient in coefficients]
        diffusivity = max(largest[: len(form.fluxes)])
        sizes[penalty(field).name] = diffusivity or max(largest) or 1.0
    return sizes


def _at(probes: Probes, values: Mapping[str, float]) -> Probes:
    return probes.given(
        {symbol(name): np.float64(value) for name, value in values.items() if symbol(name) in probes.known}
    )


def _roots(residual: sympy.Expr, variable: sympy.Symbol, probes: Probes) -> np.ndarray:
    """The greatest root at each probe that has one."""
    inputs = probes.inputs(residual)

    def at(x: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        chosen = {
            name: value[rows] if np.shape(value) == (COUNT,) else value for name, value in inputs.items()
        }
        return evaluate(residual, chosen | {variable: x})

    with np.errstate(all="ignore"):
        signs = np.sign(at(_TRIAL_VALUES[:, None] + np.zeros(COUNT)))
        changes = signs[1:] * signs[:-1] <= 0
        rows = np.flatnonzero(changes.any(axis=0))
        first = changes.argmax(axis=0)[rows]
        roots = sign_change(
            lambda x, active: at(x, rows[active]), _TRIAL_VALUES[first], _TRIAL_VALUES[first + 1]
        )
    return np.where(np.abs(roots) > _POSITIVE[0], roots, 0.0)
