import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks.constants import draw
from benchmarks.timing import PROBLEMS
from pdeinfer import FemRecipe, InputError, PinnRecipe, Problem
from pdeinfer.cli.main import main
from pdeinfer.papers.losses import Losses
from pdeinfer.papers.rewriting import with_stream_function
from pdeinfer.studies.flows import burgers

HEAT = Problem(
    fields="u",
    equations="u_t = k*u_xx",
    conditions=["u = sin(pi*x) at t = 0", "u = 0 at x = 0", "u = 0 at x = 1"],
    domain={"x": [0, 1], "t": [0, 1]},
    unknowns={"k": {"guess": 1, "min": 0}},
)
SMALL = {"hidden": (12, 12), "adam": 300, "lbfgs": 500, "learning_rate": 0.01, "points": 300}


def heat(count, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x, t = rng.random((2, count))
    return pd.DataFrame(
        {"x": x, "t": t, "u": np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t) + rng.normal(0, noise, count)}
    )


@pytest.mark.parametrize("scale", ["log", "softplus"])
def test_the_gradient_is_that_of_the_loss(scale):
    problem, rng = (
        with_stream_function(Problem.from_file(PROBLEMS / "taylor-green-2d.toml")),
        np.random.default_rng(0),
    )
    losses, points = Losses(problem, PinnRecipe(hidden=(6, 6), scale=scale)), rng.random((700, 3))
    terms = losses.terms([equation.formula for equation in problem.equations], points)
    terms += losses.terms([problem.quantities["u"], problem.quantities["p"]], points, is_paired=True)
    terms += losses.terms([problem.quantities["v"]], points, [points[:, 0]])
    start = losses.start(rng)
    for step in (1e-3 * rng.normal(size=len(start)), 0.03 * np.eye(len(start))[-1]):
        difference = (losses(start + step, terms)[0] - losses(start - step, terms)[0]) / 2
        assert losses(start, terms)[1] @ step == pytest.approx(difference, rel=5e-3)


def test_a_stream_function_has_the_right_signs():
    problem = with_stream_function(Problem.from_file(PROBLEMS / "taylor-green-2d.toml"))
    assert (problem.fields, len(problem.equations)) == (("psi", "p"), 2)
    assert problem.description.define == {"u": "diff(psi, y)", "v": "-diff(psi, x)"}
    with pytest.raises(InputError, match="stream function needs"):
        with_stream_function(HEAT)


@pytest.mark.parametrize(
    "options",
    [
        {"pinn": PinnRecipe(**SMALL)},
        {"pinn": PinnRecipe("balanced", scale="softplus", **SMALL)},
        {"pinn": PinnRecipe(**SMALL), "fem": FemRecipe(elements=40)},
        {"fem": FemRecipe(elements=40)},
        {"fem": FemRecipe(elements=10, degree=2, gradient="differences")},
    ],
)
def test_each_recipe_finds_a_diffusivity_and_its_report_repeats_it(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heat(200).to_csv("d.csv", index=False)
    result, elsewhere = pdeinfer.fit(HEAT, "d.csv", **options), heat(100, seed=1)
    assert result.converged and result.unknowns.estimate.k == pytest.approx(0.1, rel=0.03)
    assert result.to_dict()["unknowns"]["k"]["low"] is None and result.history.k.iloc[0] == pytest.approx(1)
    result.save("saved.nc")
    saved = pdeinfer.load("saved.nc")
    table = saved.predict(elsewhere)
    assert np.abs(table.u - elsewhere.u).max() < 0.02 and table.u_low.isna().all()
    if len(options) == 2:
        Path("problem.toml").write_text(
            html.unescape(re.search(r'id="problem">(.*?)</pre>', page := saved._repr_html_(), re.DOTALL)[1])
        )
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(html.unescape(re.search(r'id="command">(.*?)</pre>', page)[1]))[1:])
        assert pdeinfer.load("result.nc").unknowns.estimate.k == result.unknowns.estimate.k


def test_early_stopping_keeps_the_best_network_after_its_lag():
    recipe = PinnRecipe(
        **SMALL | {"lbfgs": 300}, weight=100, validation=0.3, stop_after=100, test=heat(50, seed=1)
    )
    result = pdeinfer.fit(HEAT, heat(40, 0.3), pinn=recipe)
    late = result.history[result.history["step number"] >= 100]
    best = late["validation loss"].idxmin()
    assert result.unknowns.estimate.k == late.k[best] and best < late.index[-1] and "test loss" in late


def test_a_floor_holds():
    assert pdeinfer.fit(
        HEAT, heat(50), fem=FemRecipe(elements=20, floor=0.2)
    ).unknowns.estimate.k == pytest.approx(0.2)


def test_the_baseline_has_the_bias_of_the_authors_code():
    """Their code, run again on whole slices without noise, is 4.9% high with an RMSE of 5.9e-3.

    The bias depends on the slices, which they draw at random.
    """
    nu = 0.01 / np.pi
    truth, problem = burgers(nu, 0.99, 0), PROBLEMS / "burgers-inverse.toml"
    slices = truth[truth.t.isin(truth.t.unique()[5::8])]
    result = pdeinfer.fit(problem, slices, fem=FemRecipe(step=0.01, floor=np.pi / 1000))
    assert 0.01 < result.unknowns.estimate.nu / nu - 1 < 0.07
    assert np.std(result.predict(truth).u - truth.u) == pytest.approx(5.9e-3, rel=0.05)


def test_the_projection_finds_the_viscosity_of_a_vortex():
    result = pdeinfer.fit(
        PROBLEMS / "taylor-green-2d.toml",
        draw("2D vortex", 0, 0)[:500],
        fem=FemRecipe("projection", 8, 3, 0.05),
    )
    assert result.unknowns.estimate.nu == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pinn": PinnRecipe(adam=-1)}, "recipe's adam is not valid"),
        ({"pinn": PinnRecipe(stop_after=5)}, "needs rows to judge by"),
        ({"pinn": PinnRecipe(), "method": "prior"}, "takes the place of the method"),
        ({"fem": FemRecipe("projection")}, "incompressible flow"),
        ({"fem": "implicit"}, "the recipe is not valid"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        pdeinfer.fit(HEAT, heat(20), **options)
