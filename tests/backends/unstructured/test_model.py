"""Fits on a mesh, and the derivatives that they rest on."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer.backends.unstructured.model import MeshModel
from pdeinfer.data.gather import gather
from tests.backends.unstructured.shapes import (
    DISC,
    FLOW,
    LAPLACE,
    PLATE,
    STRIP,
    points_in,
    through_time,
)

ROBIN = ["u = 1 at pin", "u_x*n_x + u_y*n_y = -a*u at elsewhere"]
LAYERED = {"fields": "u", "equations": "diff(k*u_x, x) + diff(k*u_y, y) = 0"}
DIFFERENTIATED = {
    "a value and a flux": {**LAPLACE, **PLATE, "conditions": ["u = b at pin", ROBIN[1]]},
    "a point source": {
        **DISC,
        "fields": "u",
        "equations": "u_xx + u_yy = b*dirac(x - a)*dirac(y)",
        "conditions": "u = 0 at rim",
    },
    "a region": {
        **LAYERED,
        **STRIP,
        "conditions": ["u = 0 at x = 0", "u = 1 at x = 1", "u_y = 0 at elsewhere"],
        "define": {"k": "where(x < a + b*y, 5, 1)"},
    },
    "a flow": {
        **FLOW,
        **PLATE,
        "conditions": ["u = b at elsewhere", "v = 0 at elsewhere", "u = 0 at pin", "v = 0 at pin"],
        "define": {"nu": "a/5"},
    },
    "through time": {
        **through_time(PLATE, 1),
        "fields": "u",
        "equations": "u_t = u_xx + u_yy - u**2",
        "conditions": ["u = 1 + b*x at t = 0", "u_x*n_x + u_y*n_y = -a*u at elsewhere"],
    },
}


def noisy(problem, exact, count, sd):
    points = points_in(problem, count)
    return points.assign(u=exact(*points.to_numpy().T) + np.random.default_rng(0).normal(0, sd, len(points)))


def assert_found(result, **truth):
    estimates = result.unknowns.loc[list(truth)]
    assert result.converged and not result.physics_contradicted and "mesh" in result.reason
    assert np.all(np.abs(estimates.estimate - list(truth.values())) < 3 * estimates.sd)
    assert np.all(estimates.sd < 0.02 * estimates.estimate)


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_the_jacobian_agrees_with_differences(name):
    values = {"a": 0.43, "b": 0.3}
    unknowns = {key: {"guess": value} for key, value in values.items()}
    problem = pdeinfer.Problem(**DIFFERENTIATED[name], unknowns=unknowns)
    data = gather(problem, points_in(problem, 16).assign(u=0.0))
    model = MeshModel.of(problem)
    jacobian = model.predict(values, data).jacobians["u"]
    for column, key in enumerate(values):
        ahead, behind = (
            model.predict(values | {key: values[key] + h}, data).values["u"] for h in (3e-3, -3e-3)
        )
        difference = (ahead - behind) / 6e-3
        assert np.linalg.norm(jacobian[:, column] - difference) < 0.005 * np.linalg.norm(difference)


def dipole(x, y):
    """A disc of radius 0.3 at (0.2, 0), whose conductivity is 10, in a uniform gradient."""
    squared = (x - 0.2) ** 2 + y**2
    return (x - 0.2) * np.where(squared < 0.09, 2 / 11, 1 - 9 / 11 * 0.09 / squared)


@pytest.fixture(scope="module")
def inclusion():
    problem = pdeinfer.Problem(
        **LAYERED,
        **DISC,
        conditions="u = (x - 0.2)*(1 - 9/11*0.09/((x - 0.2)**2 + y**2)) at rim",
        regions={"core": "(x - a)**2 + y**2 < R**2"},
        unknowns={"a": {"guess": -0.1}, "R": {"guess": 0.2, "min": 0}},
        constants={"contrast": 10},
        define={"k": "where(core, contrast, 1)"},
    )
    return pdeinfer.fit(problem, noisy(problem, dipole, 80, 0.002))


def test_an_inclusion_is_found(inclusion):
    assert_found(inclusion, a=0.2, R=0.3)
    points = points_in(inclusion.problem, 500)[100:]
    table = inclusion.predict(points)
    assert np.mean(np.abs(table.u - dipole(table.x, table.y)) < 3 * table.u_sd) > 0.95


def test_a_result_opens_whole_and_without_ngsolve(inclusion, tmp_path):
    inclusion.save(tmp_path / "r.nc")
    points = points_in(inclusion.problem, 20)
    pd.testing.assert_frame_equal(pdeinfer.load(tmp_path / "r.nc").predict(points), inclusion.predict(points))
    predict = "pdeinfer.load('r.nc').predict({'x': [0], 'y': [0]})"
    code = f"import sys, pdeinfer; {predict}; print('ngsolve' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "False"


def test_a_measured_level_is_fitted_and_is_uncertain():
    conditions = "k*(u_x*n_x + u_y*n_y) = n_x at rim"
    problem = pdeinfer.Problem(
        **LAPLACE, **DISC, conditions=conditions, unknowns={"k": {"guess": 1, "min": 0}}
    )
    data = noisy(problem, lambda x, y: 5 + x / 3, 50, 0.01)
    result = pdeinfer.fit(problem, data)
    assert_found(result, k=3)
    centre = result.predict({"x": [0], "y": [0]})
    assert centre.u[0] == pytest.approx(5, abs=0.005)
    assert centre.u_sd[0] == pytest.approx(0.01 / np.sqrt(len(data)), rel=0.5)


@pytest.mark.parametrize("source", [0, 1])
def test_with_no_unknowns_the_equations_are_a_prior_on_the_mesh(source):
    def exact(x, y):
        return x * y + source * (1 - x**2 - y**2) / 4

    problem = pdeinfer.Problem(**LAPLACE, **DISC, conditions="u = x*y at rim")
    result = pdeinfer.fit(problem, noisy(problem, exact, 90, 0.01))
    table = result.predict(points_in(problem, 500)[100:])
    errors = table.u - exact(table.x, table.y)
    assert result.method == "prior" and "mesh" in result.reason
    assert result.converged and result.physics_contradicted == bool(source)
    assert np.sqrt(np.mean(errors**2)) < 0.005 and np.mean(np.abs(errors) < 2 * table.u_sd) > 0.85
