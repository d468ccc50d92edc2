"""Seeded problems whose solution is chosen first. SymPy then finds the source and the conditions."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy

from benchmarks.manufactured.families import FAMILIES

NOISES = (0, 1e-3, 1e-2, 0.05, 0.2)  # as shares of a field's standard deviation


class Case(NamedTuple):
    family: str
    variant: str
    entries: dict  # of the problem
    unknowns: dict[str, float]
    noise: float
    data: pd.DataFrame
    truth: pd.DataFrame  # at other points


def log_uniform(rng, low, high):
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")


def smooth_function(shares, periodic, rng):
    """A sum of two products, with a wave, a slope, a front or a bump along each coordinate."""

    def factor(name, s):
        a, b = (sympy.Rational(int(n), 10) for n in (rng.integers(15, 60), rng.integers(2, 9)))
        wave = sympy.sin(2 * sympy.pi * int(rng.integers(1, 3)) * s + a)
        kinds = [
            sympy.sin(a * s + b),
            sympy.exp(-a * s / 2),
            sympy.tanh(a * (s - b)),
            sympy.exp(-a * (s - b) ** 2),
        ]
        return wave + b if name in periodic else kinds[rng.integers(4)]

    return sum(size * sympy.prod(factor(*pair) for pair in shares.items()) for size in (1, sympy.S.Half))


def _applied(term, fields):
    names = {
        name: sympy.diff(fields[name[0]], *sympy.symbols(list(name[2:]))) if name[2:] else fields[name]
        for name in re.findall(r"\b[uv](?:_[xyzt]+)?\b", term)
    }
    return sympy.sympify(term, names)


def _order(terms, field, axis):
    found = re.findall(rf"{field}_([xyzt]+)", " ".join(terms))
    return max((letters.count(axis) for letters in found), default=0)


def _conditions(family, exact, domain, periodic, lengths, rng):
    for (field, terms), (axis, ends) in itertools.product(family.equations.items(), domain.items()):
        order, slope = _order(terms, field, axis), f"{field}_{axis}"
        if axis in periodic:
            sides = []
        elif axis == "t" or order == 1:
            sides = [(f"{field}_{axis * k}".rstrip("_"), ends[0]) for k in range(order)]
        elif order == 2:
            other = rng.choice([field, slope, f"{lengths[axis]}*{slope} + {field}"])
            sides = [(field, ends[0]), (other, ends[1])]
        else:
            sides = [(field, end) for end in ends] + [(slope + axis * rng.integers(2), end) for end in ends]
        for left, end in sides:
            yield f"{left} = {_applied(left, exact).subs(axis, end)} at {axis} = {end}"


def case(seed):
    rng, name = np.random.default_rng(seed), list(FAMILIES)[seed % len(FAMILIES)]
    family = FAMILIES[name]
    variant = rng.choice(["complete", "a condition missing", "no unknown"], p=[0.7, 0.15, 0.15])
    length, duration = log_uniform(rng, 1e-6, 1e6), log_uniform(rng, 1e-6, 1e6)
    lengths = {axis: duration if axis == "t" else length for axis in family.coordinates}
    starts = {axis: float(f"{rng.choice([0, 0, -0.5, 10]) * span:.4g}") for axis, span in lengths.items()}
    domain = {axis: [start, float(f"{start + lengths[axis]:.6g}")] for axis, start in starts.items()}
    may_wrap = "t" in domain and len(domain) > 1
    periodic = ["x"] if family.is_periodic or (may_wrap and rng.random() < 0.2) else []
    shares = {axis: (sympy.Symbol(axis) - starts[axis]) / span for axis, span in lengths.items()}

    sizes = {field: log_uniform(rng, 1e-6, 1e6) for field in family.equations}
    is_linear = not re.search(r"\^|[uv]\*", "".join(itertools.chain(*family.equations.values())))
    level = 100 * (is_linear and rng.random() < 0.2)  # as of a temperature in kelvins
    exact = {field: size * (level + smooth_function(shares, periodic, rng)) for field, size in sizes.items()}

    # A term's units are what it makes of fields that grow by a factor of e across the domain.
    growing = {field: size * sympy.exp(sum(shares.values())) for field, size in sizes.items()}
    constants, equations, free = {}, [], []
    for terms in family.equations.values():
        units = {term: abs(float(_applied(term, growing).subs(starts))) for term in terms}
        lead, parts = next(term for term in terms if terms[term] == (1, 1)), {}
        for term, ends in terms.items():
            key = f"k{len(constants)}"
            constants[key] = float(f"{log_uniform(rng, *ends) * units[lead] / units[term]:.4g}")
            parts[f"{key}*({term})"] = constants[key] * _applied(term, exact)
            free += [key] * (term != lead)
        equations.append(f"{' + '.join(parts)} = {sum(parts.values())}")

    conditions = list(_conditions(family, exact, domain, periodic, lengths, rng))
    if variant == "a condition missing":
        del conditions[rng.integers(len(conditions))]
    chosen = rng.permutation(free)[: rng.integers(1, 4) * (variant != "no unknown")].tolist()
    unknowns = {key: constants.pop(key) for key in chosen}
    if unknowns and rng.random() < 0.2 and conditions:
        left, rest = conditions[0].split(" = ", 1)
        unknowns["gain"] = log_uniform(rng, 1e-6, 1e6)
        conditions[0] = f"{left} = gain/{unknowns['gain']}*({rest.replace(' at ', ') at ')}"
    entries = {
        "fields": list(exact),
        "equations": equations,
        "conditions": conditions,
        "periodic": periodic,
        "domain": domain,
        "constants": constants,
        "unknowns": {
            key: {
                k: v
                for k, v in (("min", 0), ("guess", value * log_uniform(rng, 0.01, 100)))
                if rng.random() < 0.7
            }
            for key, value in unknowns.items()
        },
    }

    def sampled(count):
        table = pd.DataFrame({axis: rng.uniform(*ends, count) for axis, ends in domain.items()})
        found = sympy.lambdify(sympy.symbols(list(domain)), list(exact.values()))(*table.to_numpy().T)
        return table.assign(**dict(zip(exact, found, strict=True)))

    noise, truth = rng.choice(NOISES), sampled(500)
    data = sampled(int(log_uniform(rng, 25, 400) * len(domain)))
    for field in exact:
        data[field] += noise * truth[field].std() * rng.standard_normal(len(data))
    if variant == "complete" and rng.random() < 0.5:
        data = data.drop(columns="v", errors="ignore")
    return Case(name, str(variant), entries, unknowns, float(noise), data, truth)
