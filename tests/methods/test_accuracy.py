import numpy as np
import pytest
from scipy.special import erfi

import pdeinfer
from benchmarks import real_cases
from benchmarks.equations import CASES
from pdeinfer.backends.galerkin.options import MeshOptions
from pdeinfer.backends.pinn.options import NetworkOptions, SizeLimits
from pdeinfer.diagnose.accuracy import worst_relative_error

ROD = pdeinfer.Problem(
    fields="u",
    equations="u_xx = 2*u^3",
    conditions=["u = 1/(x + 0.2) at x = 0", "u = 1/(x + 0.2) at x = 1"],
    domain={"x": [0, 1]},
)


@pytest.mark.parametrize(("method", "accuracy"), [("solver", 1e-3), ("solver", 1e-9), ("pinn", 1e-9)])
def test_the_accuracy_that_is_asked_for_is_reached(method, accuracy, tmp_path):
    pdeinfer.solve(ROD, method=method, accuracy=accuracy).save(tmp_path / "r.nc")
    result = pdeinfer.load(tmp_path / "r.nc")
    table = result.predict(grid={"x": 500})
    assert result.converged
    assert np.sqrt(np.mean((table.u - 1 / (table.x + 0.2)) ** 2)) < accuracy * np.ptp(table.u)


def test_an_accuracy_that_is_out_of_reach_is_not_called_converged(monkeypatch):
    monkeypatch.setattr("pdeinfer.backends.galerkin.model.MESHES", MeshOptions(much_effort=0))
    result = pdeinfer.solve(ROD, accuracy=1e-9)
    assert not result.converged and "Ask for less" in result.warnings[0]


@pytest.mark.parametrize(("conditions", "accuracy"), [(2, 0), (2, float("nan")), (2, "fine"), (1, 1e-6)])
def test_an_accuracy_that_means_nothing_is_refused(conditions, accuracy):
    entries = ROD.to_dict()
    with pytest.raises(pdeinfer.InputError, match="accuracy"):
        pdeinfer.solve(
            pdeinfer.Problem(**entries | {"conditions": entries["conditions"][:conditions]}),
            accuracy=accuracy,
        )


@pytest.mark.parametrize("share", [0.001, 0.03, 0.04, 0.5])
def test_a_large_error_is_never_scored_as_exact(share):
    def exact(formulas, points):
        return 1 / (points.T + 0.2)

    span = 1 / 0.2 - 1 / 1.2
    assert worst_relative_error(ROD, exact, {"u": share * span}) == pytest.approx(share)


def test_fields_that_are_zero_do_not_spoil_an_accuracy():
    """Both the pressure and the cross flow vanish."""
    entries, _ = CASES["starting-channel"]
    assert pdeinfer.solve(pdeinfer.Problem(**entries), method="solver", accuracy=1e-5).converged


def assert_unresolved(result):
    assert not result.converged and not result.physics_contradicted
    assert any("limit of this method" in warning for warning in result.warnings)


def test_a_network_that_misses_a_singularity_says_so(monkeypatch):
    """Motz's problem. Least squares meets it to 1e-4 with a smooth solution that is 9% off."""
    monkeypatch.setattr(
        "pdeinfer.backends.pinn.training.rounds.NETWORK", NetworkOptions(sizes=(SizeLimits(600, 4, 0.0),))
    )
    exact = "sqrt((sqrt(x**2 + y**2) - x)/2)"
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_xx + u_yy = 0",
        conditions=["where(x < 0, u_y, u) = 0 at y = 0"]
        + [f"u = {exact} at {face}" for face in ("x = -1", "x = 1", "y = 1")],
        domain={"x": [-1, 1], "y": [0, 1]},
    )
    result = pdeinfer.solve(problem, method="pinn")
    table = result.predict(grid={"x": 20, "y": 10}).query("0 < y < 1 and abs(x) < 1")
    truth = np.sqrt((np.hypot(table.x, table.y) - table.x) / 2)
    assert_unresolved(result)
    assert np.sqrt(np.mean((table.u - truth) ** 2)) > 0.01
    assert np.mean(np.abs(table.u - truth) < 2 * table.u_sd) > 0.9


def test_a_network_that_cannot_see_its_error_in_the_residual_says_so():
    """Any level between the two boundary layers leaves a residual of only 1e-10."""
    problem = pdeinfer.Problem(
        fields="u",
        equations="0.02*u_xx - x*u_x = 0",
        conditions=["u = 0 at x = -1", "u = 1 at x = 1.1"],
        domain={"x": [-1, 1.1]},
    )
    result = pdeinfer.solve(problem, method="pinn")
    table = result.predict({"x": np.linspace(-0.9, 0.9, 20)})
    truth = (erfi(5 * table.x) + erfi(5)) / (erfi(5.5) + erfi(5))
    assert_unresolved(result)
    assert np.all(np.abs(table.u - truth) < 2 * table.u_sd)


def test_an_ill_conditioned_problem_that_is_solved_well_has_converged():
    """Conductivities that differ 1,000 times amplify the residual, but it is only 1e-9."""
    case = real_cases.CASES["two layers"]
    result = pdeinfer.solve(case.problem.with_constants(case.truth), method="pinn")
    table = result.predict({"x": np.linspace(0.01, 0.99, 20)})
    assert result.converged and table.T_sd.max() < 0.01
    np.testing.assert_allclose(table["T"], case.measured["T"](table.x), atol=0.01)


# The solution is a*sin(5*t), and any error in it grows by a factor of e**20.
UNSTABLE = {
    "fields": "u",
    "equations": "u_t = 20*(u - a*sin(5*t)) + 5*a*cos(5*t)",
    "conditions": ["u = 0 at t = 0"],
    "domain": {"t": [0, 1]},
}
TIMES = np.linspace(0, 1, 40)
MEASURED = {"t": TIMES, "u": np.sin(5 * TIMES) + np.random.default_rng(0).normal(0, 0.002, len(TIMES))}


def test_a_fit_does_not_blame_the_equations_for_the_networks_error():
    problem = pdeinfer.Problem(**UNSTABLE, unknowns={"a": {"guess": 1}})
    assert_unresolved(pdeinfer.fit(problem, MEASURED, method="pinn"))


def test_data_corrects_the_networks_error_under_the_prior():
    result = pdeinfer.fit(pdeinfer.Problem(**UNSTABLE, constants={"a": 1}), MEASURED)
    assert result.converged and not result.physics_contradicted
    np.testing.assert_allclose(result.predict({"t": TIMES}).u, np.sin(5 * TIMES), atol=0.005)


def test_the_prior_says_so_where_its_data_leaves_the_networks_error():
    early = {name: values[:8] for name, values in MEASURED.items()}
    assert_unresolved(pdeinfer.fit(pdeinfer.Problem(**UNSTABLE, constants={"a": 1}), early))
