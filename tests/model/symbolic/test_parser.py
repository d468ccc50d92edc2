import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdeinfer import InputError, Problem
from pdeinfer.model import Slot


def value_of(text, x=0.3, **constants):
    problem = Problem(
        fields="u",
        equations="u_x = 0",
        domain={"x": [0, 1]},
        constants=constants,
        define={"f": f"u + ({text})"},
    )
    return problem.quantities["f"](np.array([[x]]), {Slot(0, (0,)): np.zeros(1)})[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 - x^2", 0.91),
        ("-x^2", -0.09),
        ("2^3^2", 512),
        ("1/2*x", 0.15),
        ("2*pi", math.tau),
        ("erf(x) + log(x) + abs(-x)", math.erf(0.3) + math.log(0.3) + 0.3),
        ("where(0.2 < x < 0.4, 1, 2) + max(x, 0.5, 0.1)", 1.5),
        ("diff(sin(x)*x, x)", 0.3 * math.cos(0.3) + math.sin(0.3)),
        ("diff(diff(exp(x), x), x) + diff(diff(0, x), x)", math.exp(0.3)),
        ("(x - 1)^3", -0.343),
        ("1 \u2212 x", 0.7),
    ],
)
def test_expressions_read_as_on_paper(text, expected):
    assert value_of(text) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lambda", "E", "I", "S", "gamma", "u_tau", "u_xx", "sin", "N"])
def test_a_declared_name_wins(name):
    assert value_of(f"{name}*x", **{name: 4}) == pytest.approx(1.2)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "x.real",
        "[x]",
        "x if x else 1",
        "lambda: 1",
        "x; 1",
        "2x",
        "x // 2",
        "open(x)",
        "9**9**9",
        "1e999",
        "1/0",
        "sqrt(-1)",
        "(" * 300 + "x" + ")" * 300,
        "-" * 500 + "x",
    ],
)
def test_anything_but_finite_arithmetic_is_refused(text):
    with pytest.raises(InputError):
        value_of(text)


_LEAVES = st.sampled_from([("x", 0.3), ("2", 2.0), ("0.5", 0.5), ("pi", math.pi)])


def _branches(parts):
    return st.one_of(
        st.builds(lambda a, b: (f"({a[0]} + {b[0]})", a[1] + b[1]), parts, parts),
        st.builds(lambda a, b: (f"({a[0]} - {b[0]})", a[1] - b[1]), parts, parts),
        st.builds(lambda a, b: (f"({a[0]}*{b[0]})", a[1] * b[1]), parts, parts),
        st.builds(lambda a, b: (f"({a[0]}/(1 + {b[0]}^2))", a[1] / (1 + b[1] ** 2)), parts, parts),
        st.builds(lambda a: (f"tanh({a[0]})", math.tanh(a[1])), parts),
    )


@given(st.recursive(_LEAVES, _branches, max_leaves=8))
def test_random_expressions_agree_with_python(pair):
    assert value_of(pair[0]) == pytest.approx(pair[1], abs=1e-9)


@given(st.lists(st.sampled_from([*"xu+-*/^(),<=. 1e_", "sin", "where", "diff", "and", "max"]), max_size=12))
def test_random_text_parses_or_is_refused(words):
    try:
        problem = Problem(fields="u", equations=f"u_x = {''.join(words)}", domain={"x": [0, 1]})
    except InputError as error:
        assert "equation" in str(error)
    else:
        assert problem.equations[0].formula.slots
