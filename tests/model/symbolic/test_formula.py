import numpy as np
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.model import Slot

FUNCTIONS = ["abs", "sign", "sqrt", "log", "exp", "tanh", "atan", "acosh", "sech"]
FORMS = [
    *(f"{name}({{}})" for name in FUNCTIONS),
    *("({})**k", "({})**1.5", "({}) - 1", "-({})", "diff({}, x)", "where({} > 0.9, {}, u)"),
    *("({})*({})", "({}) + ({})", "({})/({})", "({})**({})", "min({}, {})", "max({}, {})", "atan2({}, {})"),
]


def generated(rng, depth):
    if not depth:
        return rng.choice(["u", "u", "k", "x", "u**k", "log(u)", "sqrt(u)"])
    form = rng.choice(FORMS)
    return form.format(*(generated(rng, depth - 1) for _ in range(form.count("{}"))))


def with_definition(text):
    return Problem(
        fields="u", equations="u_x = k", domain={"x": [0, 1]}, unknowns={"k": {}}, define={"f": f"u + {text}"}
    )


@pytest.mark.parametrize("seed", range(3))
def test_derivatives_of_generated_formulas_match_differences(seed):
    rng, compared = np.random.default_rng(seed), 0
    for text in (generated(rng, 3) for _ in range(25)):
        try:
            formula = with_definition(text).quantities["f"]
        except InputError:
            continue
        x, k = rng.uniform(0.1, 1, (20, 1)), 1.3
        jets = {slot: rng.uniform(0.2, 2, 20) for slot in formula.slots}
        moves = {slot: rng.normal(size=20) for slot in jets}
        _, by_slot, by_unknown = formula.at({"k": k}).expand(x, jets)
        exact = sum(by_slot[slot] * moves[slot] for slot in jets) + by_unknown.get("k", 0)
        values = [
            formula.at({"k": k + step})(x, {slot: jets[slot] + step * moves[slot] for slot in jets})
            for step in (-1e-6, 1e-6)
        ]
        is_ordinary = np.all(np.abs(values) < 1e3, axis=0)
        differences = np.diff(np.compress(is_ordinary, values, axis=1), axis=0)[0] / 2e-6
        np.testing.assert_allclose(
            np.broadcast_to(exact, 20)[is_ordinary], differences, 1e-3, 1e-5, err_msg=text
        )
        compared += is_ordinary.sum()
    assert compared > 100


def test_a_power_at_zero_leaves_the_derivatives_of_the_other_terms():
    formula = with_definition("u**k + sqrt(u) + 3*k").quantities["f"].at({"k": 0.5})
    value, by_slot, by_unknown = formula.expand(np.zeros((2, 1)), {Slot(0, (0,)): np.array([0.0, -1e-9])})
    np.testing.assert_allclose([value, by_slot[Slot(0, (0,))], by_unknown["k"]], [[1.5] * 2, [1, 1], [3, 3]])
