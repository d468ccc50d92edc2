import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pdeinfer
from pdeinfer.uncertainty import design

T = np.linspace(3, 5, 12)


@pytest.fixture(scope="module")
def fitted(decay):
    entries = decay.to_dict() | {"constants": {}, "unknowns": {"k": {"min": 0}}}
    return pdeinfer.fit(
        pdeinfer.Problem(**entries), {"t": T, "c": 2 * np.exp(-0.8 * T), "c_sd": 0.002 + 0 * T}
    )


def test_a_rate_is_measured_best_after_one_lifetime(fitted):
    table = pdeinfer.suggest(fitted, 3, target="k")
    np.testing.assert_allclose(table.t, 1 / 0.8, rtol=0.02)
    information = (T * np.exp(-0.8 * T)) @ (T * np.exp(-0.8 * T))
    expected = information / (information + np.arange(1, 4) * (np.exp(-1) / 0.8) ** 2)
    np.testing.assert_allclose(table.variance_left, expected, rtol=0.01)
    assert table.t.is_unique and table.attrs["at_random"] > table.attrs["variance_left"]


def test_only_allowed_positions_are_suggested(fitted):
    assert fitted.suggest(2, allowed={"t": [0, 0.1, 1, 1, 2, 5]}).t.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "from 1 to 200"),
        ({"target": "kk"}, "Use one of k, c"),
        ({"allowed": {"t": [1, 1, 2]}}, "only 2 distinct"),
        ({"allowed": {"t": [9]}}, "outside the domain"),
    ],
)
def test_bad_requests_are_refused(fitted, options, message):
    with pytest.raises(pdeinfer.InputError, match=message):
        fitted.suggest(**options)


def test_points_for_a_field_go_into_the_gap(decay):
    t = np.r_[np.linspace(0.1, 1, 10), np.linspace(4, 5, 10)]
    result = pdeinfer.fit(
        decay, {"t": t, "c": 2 * np.exp(-0.4 * t) + 0.3 * np.sin(2 * t), "c_sd": 0.01 + 0 * t}
    )
    points = result.suggest(3).t.sort_values()
    assert points.between(1.1, 3.9).all() and points.diff().min() > 0.3


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.booleans())
def test_no_single_exchange_improves_the_choice(seed, is_correlated):
    rng = np.random.default_rng(seed)
    rows, target = rng.standard_normal((9, 2, 6)), rng.standard_normal((2, 6))
    sensors = rng.integers(3, size=9) if is_correlated else np.arange(9)
    gaps = np.abs(np.subtract.outer(*[rng.random(9)] * 2))
    correlation = np.equal.outer(sensors, sensors)[..., None] * np.exp(-gaps[..., None] / [0.3, 3])

    def left(places):
        precision = np.eye(6)
        for k in range(2):
            jacobian = rows[places, k]
            precision += jacobian.T @ np.linalg.solve(correlation[..., k][np.ix_(places, places)], jacobian)
        return np.trace(target @ np.linalg.inv(precision) @ target.T)

    candidates = design.Candidates(rows, correlation.__getitem__)
    chosen = design.choose(candidates, target, 3, sweeps=9)
    for kept, other in itertools.product(itertools.combinations(chosen, 2), set(range(9)) - set(chosen)):
        assert left(chosen) <= left([*kept, other]) * (1 + 1e-9)
    order, shares = design.in_order(candidates.where(chosen), target)
    expected = [left([chosen[k] for k in order[:count]]) / np.sum(target**2) for count in (1, 2, 3)]
    np.testing.assert_allclose(shares, expected)
