"""Default fits of manufactured problems on random shapes.

python -m benchmarks.shapes.manufactured [FIRST_SEED [COUNT]]
"""

import sys

import numpy as np
import pandas as pd
import sympy

from benchmarks.manufactured.judging import run
from benchmarks.manufactured.problems import NOISES, Case, log_uniform, smooth_function
from benchmarks.shapes import outlines
from benchmarks.shapes.families import FAMILIES, minimal_surface

_SOLID_SHARE = 0.2
_CONTRAST = 8  # of the conductivity, in a problem with layers


class Derivative:
    """By the scaled coordinates, of exact fields. Of a field's symbol, it gives the problem's own text."""

    def __init__(self, starts, lengths):
        self.lengths = lengths
        self.scaled = {axis: (sympy.Symbol(axis) - starts[axis]) / span for axis, span in lengths.items()}
        self.space = [axis for axis in lengths if axis != "t"]
        self.s = [self.scaled[axis] for axis in self.space]

    def __call__(self, expression, axis):
        expression = sympy.sympify(expression)
        if all(variable.name in self.lengths for variable in expression.free_symbols):
            return self.lengths[axis] * expression.diff(axis)
        return self.lengths[axis] * sympy.Symbol(f"diff({expression}, {axis})")


def _exact_fields(family, d, rng):
    """In scaled variables. A flow is the curl of a potential."""

    def smooth():
        whole = smooth_function(d.scaled, (), rng)
        # With both products, these sources would be longer than a formula may be.
        is_long = family.terms is minimal_surface or len(d.space) == 3
        return sympy.Add.make_args(whole)[0] if is_long else whole

    names = "uvw"[: len(d.space)]
    if family.fields == "flow":
        first, second = smooth() / 3, smooth() / 3
        velocity = {"u": d(first, "y"), "v": -d(first, "x")}
        if "z" in d.space:
            velocity |= {"v": velocity["v"] + d(second, "z"), "w": -d(second, "y")}
        return velocity | {"p": smooth()}
    return {name: smooth() for name in (names if family.fields == "vector" else family.fields)}


def _conditions(parts, written, exact, terms, exact_terms, d, rng, may_have_fluxes):
    """The first part gets values. Each other gets values, fluxes or Robin conditions."""
    for index, part in enumerate(parts):
        kind = rng.integers(3) if index and may_have_fluxes else 0
        for u, true_u, (flux, _), (true_flux, _) in zip(written, exact, terms, exact_terms, strict=True):
            if flux is None:
                continue
            sides = []
            for value, vector in ((u, flux), (true_u, true_flux)):
                normal = sum(sympy.Symbol(f"n_{axis}") * f for axis, f in zip(d.space, vector, strict=True))
                sides.append([value, normal, normal + 2 * value][kind])
            yield f"{sides[0]} = {sides[1]} at {part}"


def case(seed):
    rng, name = np.random.default_rng(seed), list(FAMILIES)[seed % len(FAMILIES)]
    family = FAMILIES[name]
    is_solid = rng.random() < _SOLID_SHARE and not family.time_order
    length = log_uniform(rng, 1e-4, 1e4)
    lengths = dict.fromkeys("xyz" if is_solid else "xy", length)
    if family.time_order:
        lengths["t"] = log_uniform(rng, 1e-4, 1e4)
    starts = {axis: float(f"{rng.choice([0, 0, -0.5, 10]) * span:.4g}") for axis, span in lengths.items()}
    d = Derivative(starts, lengths)
    outline = rng.choice(outlines.SOLID if is_solid else outlines.PLANE)(d.s, rng)
    entries = _shape_entries(outline, starts, d)
    parts = [*(["elsewhere"] if outline.has_outer_faces else []), *outline.holes]
    if outline.polygon is not None:
        entries["boundaries"] = {"west": f"{d.s[0]} < 0.35"}
        parts.append("west")

    exact = _exact_fields(family, d, rng)
    sizes = {field: log_uniform(rng, 1e-4, 1e4) for field in exact}
    sizes |= {field: sizes["u"] for field in exact if family.fields in ("vector", "flow") and field != "p"}
    written = [sympy.Symbol(field) / size for field, size in sizes.items()]
    constants = {key: log_uniform(rng, *ends) for key, ends in family.constants.items()}
    terms = family.terms(written, {key: sympy.Symbol(key) for key in constants}, d)
    if name == "layers":
        exact, terms, exact_terms = _with_inclusion(exact["u"], terms, constants, family, d, entries)
    else:
        exact_terms = family.terms(list(exact.values()), constants, d)

    def residual(flux, source):
        return source - sum(d(f, axis) for f, axis in zip(flux or (), d.space, strict=False))

    pairs = zip(terms, exact_terms, strict=True)
    entries["equations"] = [f"{residual(*given)} = {_text(residual(*true))}" for given, true in pairs]
    # A flux that is given where a flow enters would make the problem unstable.
    may_have_fluxes = name not in ("advection", "layers")
    true_values = [_text(value) for value in exact.values()] if name == "layers" else exact.values()
    entries["conditions"] = list(
        _conditions(parts, written, true_values, terms, exact_terms, d, rng, may_have_fluxes)
    )
    for u, true_u in zip(written, exact.values(), strict=True):
        for _ in range(family.time_order):
            entries["conditions"].append(f"{u} = {true_u} at t = {starts['t']}")
            u, true_u = d(u, "t"), d(true_u, "t")

    variant = rng.choice(["complete", "no unknown"], p=[0.85, 0.15])
    chosen = rng.permutation(list(constants))[: rng.integers(1, 3) * (variant == "complete")].tolist()
    unknowns = {key: constants.pop(key) for key in chosen}
    guesses = {key: {"guess": value * log_uniform(rng, 0.3, 3), "min": 0} for key, value in unknowns.items()}
    entries |= {"fields": list(exact), "constants": constants, "unknowns": guesses}

    fields = {field: sizes[field] * value for field, value in exact.items()}
    noise, truth = rng.choice(NOISES), _sampled(500, fields, outline, starts, d, rng)
    data = _sampled(int(log_uniform(rng, 25, 400) * len(lengths)), fields, outline, starts, d, rng)
    for field in fields:
        data[field] += noise * truth[field].std() * rng.standard_normal(len(data))
    return Case(f"{name}, {len(d.space)}D", str(variant), entries, unknowns, float(noise), data, truth)


def _shape_entries(outline, starts, d):
    domain = {axis: [start, start + d.lengths[axis]] for axis, start in starts.items()}
    entries = {"holes": {name: _text(test) for name, test in outline.holes.items()}}
    if outline.polygon is not None:
        origin = np.array([domain.pop(axis)[0] for axis in d.space])
        entries["geometry"] = {"polygon": (origin + d.lengths["x"] * outline.polygon).tolist()}
    return entries | ({"domain": domain} if domain else {})


def _with_inclusion(smooth, terms, constants, family, d, entries):
    """u = level * smooth / conductivity is continuous where the level is zero, and so is its flux."""
    level = (d.s[0] - 0.4) ** 2 + (d.s[1] - 0.45) ** 2 - 0.09
    entries["regions"] = {"core": f"{level} < 0"}
    potential = 5 * level * smooth
    exact = potential / sympy.Piecewise((_CONTRAST, level < 0), (1, True))
    ((flux, source),), ((true_flux, _),) = terms, family.terms([potential], constants, d)
    conductivity = sympy.Symbol(f"where(core, {_CONTRAST}, 1)")
    return {"u": exact}, [([conductivity * f for f in flux], source)], [(true_flux, constants["b"] * exact)]


def _text(expression):
    """In the syntax of a problem, as a symbol."""

    def where(inside, outside):
        return sympy.Symbol(f"where({inside.cond}, {inside.expr}, {outside.expr})")

    text = str(sympy.sympify(expression).replace(sympy.Piecewise, where))
    return (
        text.replace(" & ", " and ")
        if isinstance(expression, sympy.logic.boolalg.Boolean)
        else sympy.Symbol(f"({text})")
    )


def _sampled(count, fields, outline, starts, d, rng):
    symbols = sympy.symbols(list(starts))
    scaled = rng.random((10 * count, len(starts)))
    points = np.array(list(starts.values())) + scaled * list(d.lengths.values())
    points = points[outline.contains(scaled[:, :2], points, symbols)][:count]
    values = {name: sympy.lambdify(symbols, value)(*points.T) for name, value in fields.items()}
    return pd.DataFrame(points, columns=list(starts)).assign(**values)


if __name__ == "__main__":
    run(case, *(map(int, sys.argv[1:]) if sys.argv[1:] else (1000, 100)))
