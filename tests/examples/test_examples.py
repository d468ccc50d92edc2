import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import pdeinfer
from pdeinfer.examples import write_out
from pdeinfer.examples.data import (
    GEOMETRY_MAKERS,
    cole_hopf,
    conductivity,
    dosed,
    fin,
    infected,
    wall_and_wake,
)

TRUTHS = {
    "burgers": ("u", {"x": 40, "t": 20}, lambda p: cole_hopf(p.x, p.t, 0.12), 0.04),
    "boundary-layer": ("u", {"x": 10, "y": 60}, lambda p: wall_and_wake(p.x, p.y), 0.004),
    "fin": ("T", {"x": 50}, lambda p: fin(p.x), 1.5),
    "viscosity": ("u", {"x": 40, "t": 20}, lambda p: cole_hopf(p.x, p.t, 0.01 / np.pi), 0.005),
    "outbreak": ("I", {"t": 50}, lambda p: infected(p.t), 4e3),
}
CONSTANTS = {"nu": 0.01 / np.pi, "beta": 0.4, "gamma": 0.1, "I0": 25}


@pytest.mark.parametrize("name", TRUTHS)
def test_each_example_finds_its_truth(name, tmp_path):
    result = pdeinfer.example(name, tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".nc", ".png", ".toml"]
    assert result.converged and result.physics_contradicted == result.unknowns.empty
    for key, found in result.unknowns.iterrows():
        assert abs(found.estimate - CONSTANTS[key]) < 3 * found.sd

    field, grid, exact, tolerance = TRUTHS[name]
    table = result.predict(grid=grid)
    table = table.query("y > 0") if "y" in grid else table
    truth = exact(table)
    assert np.sqrt(np.mean((table[field] - truth) ** 2)) < tolerance
    assert np.mean((table[f"{field}_low"] <= truth) & (truth <= table[f"{field}_high"])) > 0.85


def test_every_example_is_tested():
    """tests/test_docs.py follows the tutorials. The slow ones are benchmarks."""
    slow = "plate", "cylinder", "enzyme", "vortex"
    assert set(pdeinfer.example()) == {
        *TRUTHS,
        "wall",
        "piv",
        "tracks",
        "bearing",
        "dosing",
        "aquifer",
        "plume",
        *slow,
    }


def test_the_dosing_example(tmp_path):
    result = pdeinfer.example("dosing", tmp_path)
    found = result.unknowns
    assert np.all(np.abs(found.estimate - [0.12, *range(20, 54, 3), 0.1]) < 3.5 * found.sd)
    table = result.predict({"experiment": [2, 2], "t": [5, 40]})
    np.testing.assert_allclose(table.C, dosed(table.t, 100, 23), rtol=0.1)
    # The shared unknowns are drawn first.
    matrix = result.plot(show="unknowns").axes[-1]
    names = [label.get_text() for label in matrix.get_yticklabels()]
    np.testing.assert_allclose(matrix.images[0].get_array(), result.correlations.loc[names, names])


def test_the_aquifer_example(tmp_path):
    result = pdeinfer.example("aquifer", tmp_path)
    table = result.predict(grid={"x": 20, "y": 20})
    truth = conductivity(table.x, table.y)
    assert (
        np.median(np.abs(table.K / truth - 1)) < 0.03
        and np.mean((table.K_low < truth) & (truth < table.K_high)) > 0.88
    )
    assert not result.warnings and result.unknowns.empty and "K(x, y)" in repr(result)


def test_the_plume_example_suggests_points_on_the_plume(tmp_path):
    pdeinfer.example("plume", tmp_path)
    table = pd.read_csv(tmp_path / "next.csv")
    assert len(table) == 5 and np.all(np.abs(table.x - 2 - 0.5 * table.t) < 1.2)


def test_an_edited_example_is_not_overwritten(tmp_path):
    write_out("fin", tmp_path).write_text("mine")
    with pytest.raises(pdeinfer.InputError, match="differs"):
        pdeinfer.example("fin", tmp_path)
    assert (tmp_path / "fin.toml").read_text() == "mine"


def test_a_geometry_is_written_quietly_and_alike_each_time(capfd):
    """A second run of its example would otherwise take the file for one that the user has edited."""
    first, second = (GEOMETRY_MAKERS["bearing"]() for _ in range(2))
    assert first == second and first.startswith("ISO-10303-21;")
    assert capfd.readouterr().out == ""


def test_an_example_that_needs_ngsolve_is_refused_without_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ngsolve", None)
    with pytest.raises(pdeinfer.InputError, match="plate needs NGSolve"):
        pdeinfer.example("plate", tmp_path / "plate")
    assert not list(tmp_path.iterdir())


def test_cole_hopf_matches_the_published_solution(shared_data):
    published = loadmat(shared_data / "burgers/burgers_shock.mat")
    x, t = (a.ravel() for a in np.meshgrid(published["x"], published["t"], indexing="ij"))
    np.testing.assert_allclose(cole_hopf(x, t, 0.01 / np.pi), published["usol"].ravel(), atol=1e-9)
