import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pdeinfer

BOUNDS = [{}, {"min": 0}, {"min": 2}, {"max": -1}, {"min": -1, "max": 3}]


def problem(**entry):
    return pdeinfer.Problem(
        fields="u",
        equations="diff(D*u_x, x) + D_t = 1",
        domain={"x": [0, 2], "t": [1, 3]},
        periodic="x",
        unknowns={"D": entry},
    )


@settings(max_examples=8)
@given(st.sampled_from(BOUNDS), st.sampled_from([["x"], ["t", "x"], ["u"]]), st.integers(0, 99))
def test_derivatives_match_differences_and_values_keep_to_the_bounds(bounds, of, seed):
    rng = np.random.default_rng(seed)
    model = problem(of=of, **bounds)
    model = model.with_bases({"D": {"ranges": [model.domain.get(key, (0, 1)) for key in of], "size": 7}})
    values = {name: start + 0.3 * rng.random() for name, start in model.values.items()}
    formula, points = model.equations[0].formula, rng.uniform([0, 1], [2, 3], (5, 2))
    jets = {slot: rng.random(5) for slot in (*formula.slots, *model.quantities["u"].slots)}
    by_unknown = formula.at(values).expand(points, jets).by_unknown
    for name in values:
        ahead, behind = (formula.at(values | {name: values[name] + h})(points, jets) for h in (1e-6, -1e-6))
        np.testing.assert_allclose(by_unknown.get(name, 0), (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-7)
    here, around = (model.quantities["D"].at(values)(points + np.array([x, 0]), jets) for x in (0, 2))
    assert np.all((bounds.get("min", -np.inf) < here) & (here < bounds.get("max", np.inf)))
    np.testing.assert_allclose(here, around)


@pytest.mark.parametrize("bounds", BOUNDS)
def test_a_function_starts_flat_at_its_guess(bounds):
    guess = -1.5 if bounds == {"max": -1} else 2.5
    assert problem(of="x", guess=guess, **bounds).quantities["D"](np.ones((1, 2)), {}) == pytest.approx(guess)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"of": "z"}, "of names 'z'"),
        ({"of": ["x", "t", "u", "x"]}, "at most 3"),
        ({"of": "x", "min": 1, "prior": "normal(2, 1)"}, "no bound but"),
    ],
)
def test_a_bad_function_is_refused(entry, message):
    with pytest.raises(pdeinfer.InputError, match=message):
        problem(**entry)
