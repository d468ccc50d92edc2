import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks.constants import draw
from benchmarks.timing import PROBLEMS
from benchmarks.wild import pumping_test, spoiled
from pdeinfer.examples.data import cole_hopf
from pdeinfer.numerics.sampling import chains

BURGERS = PROBLEMS / "burgers-inverse.toml"
DECAY = pdeinfer.Problem(
    fields="c",
    equations="c_t = -k*c",
    conditions="c = a at t = 0",
    domain={"t": [0, 10]},
    unknowns={"k": {"min": 0}, "a": {"min": 0}},
)


def decay(count, seed=0):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 10, count))
    return t, np.exp(-0.6 * t), rng.standard_normal(count)


@pytest.fixture(scope="module")
def shock():
    table = draw("Burgers", 0.05, 7)
    return table, pdeinfer.fit(BURGERS, table)


def test_clean_data_gives_exactly_least_squares(shock):
    table, result = shock
    assert result.set_aside.empty and not result.warnings
    pd.testing.assert_frame_equal(
        result.unknowns, pdeinfer.fit(BURGERS, table, keep_wild=True).unknowns, check_exact=True
    )


@pytest.mark.parametrize("kind", ["uniform in -1 to 1", "uniform in -5 to 5", "-9999"])
def test_wild_rows_do_not_move_the_viscosity(shock, kind):
    table, clean = shock
    dirty = spoiled(table, "u", kind, 1)
    result, errors = pdeinfer.fit(BURGERS, dirty), (dirty.u - table.u).abs()
    aside = {int(row.split()[-1]) - 1 for row in result.set_aside.row}
    assert set(errors.index[errors > 0.5]) <= aside <= set(errors.index[errors > 0])
    assert abs(result.unknowns.estimate.nu - clean.unknowns.estimate.nu) < clean.unknowns.sd.nu / 2
    assert not result.physics_contradicted


def with_a_misplaced_front(noise):
    table = draw("Burgers", noise, 2)
    moved = cole_hopf(table.x - 0.02 * table.t * (1 - table.x**2), table.t, 0.003)
    table["u"] += moved - cole_hopf(table.x, table.t, 0.01 / np.pi)
    return table


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_front_in_the_wrong_place_loses_no_row(noise):
    result = pdeinfer.fit(BURGERS, with_a_misplaced_front(noise), method="solver")
    assert result.physics_contradicted and result.set_aside.empty


def test_a_row_at_a_sharp_front_is_kept_if_few_others_lie_there():
    sparse = with_a_misplaced_front(0.01).sample(400, random_state=2)
    assert pdeinfer.fit(BURGERS, sparse, method="solver").set_aside.empty


@pytest.mark.parametrize("count", [15, 40, 400])
@pytest.mark.parametrize("known", [False, True])
def test_a_mistyped_row_is_listed_and_the_rest_is_least_squares(tmp_path, count, known):
    t, c, noise = decay(count)
    table = pd.DataFrame({"t": t, "c": c + 0.01 * noise} | ({"c_sd": 0.01} if known else {}))
    table.loc[6, "c"] += 0.3
    table.to_csv(tmp_path / "d.csv", index=False)
    result = pdeinfer.fit(DECAY, tmp_path / "d.csv")
    (wild,) = result.to_dict()["set_aside"]
    assert wild["row"].endswith("d.csv, line 8") and wild["fitted"] == pytest.approx(c[6], abs=0.03)
    assert "1 outlier" in str(result) and result.observations == count - 1
    np.testing.assert_allclose(result.unknowns.estimate, pdeinfer.fit(DECAY, table.drop(6)).unknowns.estimate)
    result.save(tmp_path / "r.nc")
    pd.testing.assert_frame_equal(pdeinfer.load(tmp_path / "r.nc").set_aside, result.set_aside)


@pytest.mark.parametrize("count", [12, 30, 300])
def test_smooth_misfit_and_growing_noise_are_not_wild(count):
    for seed in range(4):
        t, c, noise = decay(count, seed)
        for values in (c * (1 + 0.1 * noise), c + 0.5 * np.exp(-2 * t), c + 0.1 * np.exp(-((t - 6) ** 2))):
            assert pdeinfer.fit(DECAY, {"t": t, "c": values}, method="solver").set_aside.empty


def test_the_prior_does_not_bend_to_a_wild_row():
    t, c, noise = decay(25)
    values = c + 0.01 * noise + 0.3 * (np.arange(25) == 12)
    result = pdeinfer.fit(DECAY.with_constants({"k": 0.4, "a": 1}), {"t": t, "c": values, "c_sd": 0.01})
    assert result.set_aside.t.tolist() == [t[12]]
    np.testing.assert_allclose(result.predict({"t": t}).c, c, atol=0.03)


def test_the_pumping_test_keeps_its_rows_and_its_constants(shared_data):
    problem, table = pumping_test()
    clean = pdeinfer.fit(problem, table, method="solver")
    assert clean.set_aside.empty
    extra = pd.DataFrame({"r": [30, 90], "t": [0.01, 0.1], "h": [-6.0, -0.25]})
    result = pdeinfer.fit(problem, pd.concat([table, extra]), method="solver")
    np.testing.assert_allclose(result.unknowns.estimate, clean.unknowns.estimate)


def pulse(rng):
    """It decays within three rows, and the second of those fixes the rate."""
    problem = pdeinfer.Problem(
        fields="y", equations="y_t = -k*(y - b) + Q*dirac(t - 5)", conditions="y = b at t = 0",
        domain={"t": [0, 10]},
        unknowns={"Q": {"guess": 1, "min": 0}, "b": {"guess": 1}, "k": {"guess": 3, "min": 0}},
    )  # fmt: skip
    t = 0.02 + 0.2 * np.arange(50)
    return problem, t, 1 + 10 * (t > 5) * np.exp(-8 * np.abs(t - 5)) + rng.normal(0, 0.1, len(t))


@pytest.mark.parametrize("errors", [{}, {10: 1.5, 40: -20}])
def test_true_rows_on_a_pulse_are_kept_and_outliers_elsewhere_are_not(errors):
    problem, t, y = pulse(np.random.default_rng(0))
    y[list(errors)] += list(errors.values())
    assert pdeinfer.fit(problem, {"t": t, "y": y}).set_aside.t.tolist() == t[list(errors)].tolist()


def test_an_outlier_of_high_leverage_that_no_fit_explains_is_set_aside():
    t = np.append(np.linspace(0.1, 0.6, 20), 4)
    c = np.exp(-0.6 * t) + np.random.default_rng(0).normal(0, 0.01, len(t)) + 0.6 * (t == 4)
    assert pdeinfer.fit(DECAY, {"t": t, "c": c}, method="solver").set_aside.t.tolist() == [4]


def test_a_refit_with_model_error_keeps_the_outliers_and_is_what_nuts_samples(monkeypatch):
    def standard_normal(potential, size, rng, report, stride=1):
        shape = chains.CHAINS, chains.DRAWS
        return rng.standard_normal((*shape, size)), {"diverging": np.zeros(shape, bool)}

    monkeypatch.setattr(chains, "run", standard_normal)
    monkeypatch.setattr(chains, "DRAWS", 20)
    problem = pdeinfer.Problem(
        fields="u", equations="u_x = 0", conditions="u = 2 at x = 0", define={"y": "k*u"},
        domain={"x": [0, 1]}, unknowns={"k": {"min": 0, "of": ["x"]}},
    )  # fmt: skip
    x, noise = np.linspace(0.05, 1, 30), np.random.default_rng(0).normal(0, 0.01, (2, 30))
    data = {"x": x, "u": 2 + 0.3 * x + noise[0], "y": 2 * (1 + x) + noise[1] + 30 * (x == x[12])}
    result = pdeinfer.fit(problem, data, posterior="nuts")
    assert (result.method, result.observations) == ("solver", 58)
    assert result.set_aside.x.tolist() == [x[12]] * 2 and "1 outlier" in str(result)
    np.testing.assert_allclose(result.set_aside.fitted, [2 + 0.3 * x[12], 2 * (1 + x[12])], atol=0.02)
    assert result.reason.count("NUTS") == 1 and "error_size" in result.draws["posterior"]


@pytest.mark.slow
def test_a_gross_value_is_not_taken_back_with_the_true_row_beside_it():
    """Without the two rows of the pulse, the fit is so uncertain that neither surprises it."""
    problem, t, y = pulse(np.random.default_rng(0))
    y[26] = 9999
    result = pdeinfer.fit(problem, {"t": t, "y": y})
    assert result.set_aside.t.tolist() == [t[26]]
    assert result.unknowns.estimate["Q"] == pytest.approx(10, rel=0.1)
