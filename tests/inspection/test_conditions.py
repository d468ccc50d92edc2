import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pdeinfer import Problem
from pdeinfer.inspection.conditions import missing_conditions

BOX = {"x": [0, 2], "t": [0, 1]}
FLOW = ["u*u_x + v*u_y = -p_x + u_xx + u_yy", "u*v_x + v*v_y = -p_y + v_xx + v_yy", "u_x + v_y = 0"]
WALLS = [f"{name} = 0 at {face}" for name in "uv" for face in ("x = 0", "x = 1", "y = 0", "y = 1")]
SQUARE = {"x": [0, 1], "y": [0, 1]}


@pytest.mark.parametrize(
    ("fields", "equations", "conditions", "more", "expected"),
    [
        ("u", "u_t = u_xx", ["u = 0 at t = 0", "u_x = 0 at x = 0"], {}, ["u needs a condition at x = 2."]),
        ("u", "u_tt = u_xx", ["u = 0 at t = 0"], {"periodic": "x"}, ["u_t needs a start value at t = 0."]),
        ("u", "u_tt = u_xx", ["u_t = 0 at t = 0"], {"periodic": "x"}, ["u needs a start value at t = 0."]),
        ("u", "u_t = 3*u_x", ["u = 0 at t = 0"], {}, ["u needs a condition at x = 2."]),
        ("u", "u_t = u_xx + u_x/x", ["u = 0 at t = 0"], {}, ["u needs a condition at x = 2."]),
        ("u", "u_x = -u", [], {}, ["u needs a condition at x = 0 or x = 2."]),
        ("w", "w_xxxx = 1", ["w = 0 at x = 0", "w_x = 0 at x = 0"], {}, ["w needs 2 conditions at x = 2."]),
        ("uvp", FLOW, WALLS[:-1], {"domain": SQUARE}, ["v needs a condition at y = 1."]),
        ("uvp", FLOW, WALLS, {"domain": SQUARE}, []),
        (
            "uvp",
            FLOW,
            [*WALLS, "u = 0 at rod"],
            {"domain": SQUARE, "holes": {"rod": "(x - 0.5)**2 + (y - 0.5)**2 < 0.01"}},
            ["v needs a condition at the hole rod."],
        ),
        ("uv", "u_t = v_x", [], {}, ["An equation is missing: u, v need one each."]),
    ],
)
def test_the_field_and_the_face_are_named(fields, equations, conditions, more, expected):
    problem = Problem(
        fields=list(fields), equations=equations, conditions=conditions, **{"domain": BOX} | more
    )
    assert missing_conditions(problem) == expected


PLACES = [(name, face) for name in "ab" for face in ("t = 0", "x = 0", "x = 2")]


@settings(max_examples=20)
@given(st.sets(st.sampled_from(PLACES)))
def test_whatever_is_left_out_is_named(left_out):
    conditions = [f"{name} = 1 at {face}" for name, face in PLACES if (name, face) not in left_out]
    problem = Problem(
        fields=["a", "b"],
        equations=["a_t = a_xx - a*b", "b_t = b_xx + a*b"],
        conditions=conditions,
        domain=BOX,
    )
    assert {(sentence[0], sentence[-6:-1]) for sentence in missing_conditions(problem)} == left_out
