import dataclasses
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pdeinfer
from benchmarks.inverse_problems import draw
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.outcomes.posterior import NoFields

RELEASED = Path(__file__).with_name("format-3")


def reopened(result, folder):
    result.save(folder / "r.nc")
    return pdeinfer.load(folder / "r.nc")


def with_posterior(result, **changes):
    return dataclasses.replace(result, posteriors=(dataclasses.replace(result.posterior, **changes),))


@pytest.mark.parametrize(
    ("name", "method", "noise"),
    [
        ("reaction-chain", "solver", 0.3),
        ("heated-plate", "solver", None),
        ("only-together", "solver", None),
        ("tiny-beside-large", "solver", None),
        ("reaction-chain", "prior", None),
    ],
)
def test_a_result_with_unknowns_opens_whole(name, method, noise, tmp_path):
    problem, data = draw(name, noise=noise)
    result = dataclasses.replace(
        pdeinfer.fit(problem, data, method=method), options={"search": {"starts": 3}}
    )
    again = reopened(result, tmp_path)
    assert (again.to_dict(), repr(again), again.options) == (result.to_dict(), repr(result), result.options)
    pd.testing.assert_frame_equal(again.predict(data), result.predict(data), rtol=1e-12, atol=0)
    with xr.open_datatree(tmp_path / "r.nc") as tree:
        assert tree.attrs["method"] == method


@pytest.fixture(scope="module")
def thermostat():
    """From t = log 2 it slides along u = 1, where the heater is on for half of the time."""
    return pdeinfer.solve(
        pdeinfer.Problem(
            fields="u",
            equations="u_t = where(u < 1, 2, 0) - u",
            conditions="u = 0 at t = 0",
            domain={"t": [0, 2]},
            define={"heating": "where(1 > u, 2, 0)"},
        )
    )


def test_a_definition_keeps_its_place_within_a_ramp(thermostat, tmp_path):
    np.testing.assert_allclose(
        reopened(thermostat, tmp_path).predict({"t": [0.5, 1.5]}).heating, [2, 1], 1e-3
    )
    # Files name their switches by this text, so it must not change.
    with xr.open_dataset(tmp_path / "r.nc", group="experiment-0/solution-0") as solution:
        assert json.loads(solution.switches) == [
            {"argument": "field[0] - 1.0", "thresholds": [0], "is_jump": True}
        ]


def test_latent_variables_and_details_of_the_solver_are_kept(tmp_path):
    result = pdeinfer.load(RELEASED / "outbreak.nc")
    (solution,) = result.posterior.solutions
    steps = [np.concatenate([step, step[:1]]) for step in solution.steps]
    details = pdeinfer.load(RELEASED / "detail.nc").posterior.details
    # The latent variable scales the fields, and has the sd 0.1.
    factors = np.pad(0 * result.posterior.factors, ((0, 0), (0, 1), (0, 1)))
    factors[0, -1, -1] = 0.1
    solution = dataclasses.replace(solution, steps=steps, names=(*solution.names, "scale"))
    result = with_posterior(result, solutions=[solution], factors=factors, latent=("scale",), details=details)
    error = result.posterior.errors[result.problem.fields[1]]
    table = reopened(result, tmp_path).predict(grid={"t": 50})
    pd.testing.assert_frame_equal(table, result.predict(grid={"t": 50}), check_exact=True)
    name = result.problem.fields[1]
    np.testing.assert_allclose(table[f"{name}_sd"], np.hypot(0.1 * table[name], error))
    assert details.by_field


def test_a_fit_with_no_solution_opens(thermostat, tmp_path):
    failed = dataclasses.replace(thermostat, posteriors=(NoFields.of(thermostat.problem),))
    assert reopened(failed, tmp_path).predict({"t": [1]}).u.isna().all()


def test_a_large_solution_keeps_its_fields_and_rounds_its_sensitivities(tmp_path, monkeypatch):
    result = pdeinfer.load(RELEASED / "aquifer.nc")
    result.save(tmp_path / "exact.nc")
    monkeypatch.setattr("pdeinfer.backends.common.storage.MAX_EXACT_NUMBERS", 100)
    (exact,), (rounded,) = (one.posterior.solutions[0].steps for one in (result, reopened(result, tmp_path)))
    assert (tmp_path / "r.nc").stat().st_size < (tmp_path / "exact.nc").stat().st_size - 2 * exact.size
    np.testing.assert_array_equal(rounded[0], exact[0])
    np.testing.assert_allclose(rounded, exact, rtol=2e-9)


def perturbed(value):
    if type(value) is float:
        return 1.3 * value
    if type(value) is int:
        return value + 1
    return tuple(map(perturbed, value)) if type(value) is tuple else value


def perturb_constants(monkeypatch):
    """Change every numeric constant of a module, and every real default of a dataclass."""
    # The version of the file, and the reciprocal of a complex constant.
    kept = {"FORMAT_VERSION", "_FIRST_RELEASED_VERSION", "_INVERSE_STEP"}
    for module in [module for name, module in sys.modules.items() if name.startswith("pdeinfer.")]:
        for name, value in vars(module).items():
            if name.isupper() and name not in kept and perturbed(value) is not value:
                monkeypatch.setattr(module, name, perturbed(value))
            elif isinstance(value, type) and dataclasses.is_dataclass(value):
                defaults = getattr(value.__init__, "__defaults__", None)
                if defaults and value.__module__ == module.__name__:
                    changed = [perturbed(one) if type(one) is float else one for one in defaults]
                    monkeypatch.setattr(value.__init__, "__defaults__", tuple(changed))


@pytest.mark.parametrize(
    "name",
    ["aquifer", "wall", "channel", "detail", "layers", "well", "published-fem", "weight-prior", "thermostat"],
)
def test_a_file_predicts_the_same_whatever_the_constants_and_with_no_solver(
    name, thermostat, tmp_path, monkeypatch
):
    result = thermostat if name == "thermostat" else pdeinfer.load(RELEASED / f"{name}.nc")
    result.save(tmp_path / "r.nc")
    grid = dict.fromkeys(result.problem.coordinates, 11)
    # The ends of the bands depend on the probability of 95%, which is a constant too.
    before = result.predict(grid=grid).filter(regex="(?<!_low)(?<!_high)$")
    perturb_constants(monkeypatch)
    monkeypatch.delattr(Plan, "of")
    after = pdeinfer.load(tmp_path / "r.nc").predict(grid=grid)
    pd.testing.assert_frame_equal(after[before.columns], before, rtol=1e-9, atol=1e-13)


def test_the_solver_s_fields_can_be_evaluated_as_the_manual_says(tmp_path):
    result = pdeinfer.load(RELEASED / "wall.nc")
    result.save(tmp_path / "r.nc")
    manual = (Path(__file__).parents[2] / "docs/reference/results.md").read_text(encoding="utf-8")
    (tmp_path / "example.py").write_text(manual.split("```python")[1].split("```")[0], encoding="utf-8")
    example = runpy.run_path(str(tmp_path / "example.py"))
    expected = result.predict({"x": [0.3], "t": [0.11]})["T"][0]
    assert example["evaluate"](tmp_path / "r.nc", 0.3, 0.11) == pytest.approx(expected, rel=1e-12)


def test_a_network_s_fields_can_be_evaluated_as_the_manual_says(tmp_path):
    result = pdeinfer.load(RELEASED / "layers.nc")
    result.save(tmp_path / "r.nc")
    with xr.open_dataset(tmp_path / "r.nc", group="experiment-0") as stored:
        stored.load()
    (axis,) = json.loads(stored.axes)
    constants = axis["stretching"]
    x = 0.9  # on the second of two pieces of [0, 1], with a boundary layer at 1
    thickness = axis["boundary_layers"][1]

    def terms(x, jump):
        """The value and the length of each term of the stretched coordinate."""
        pieces = (2 * x * constants["piece"] + jump, 2 * constants["piece"] + jump)
        length = np.log1p(1 / thickness)
        layer = constants["layer"] * np.array([length - np.log1p((1 - x) / thickness), length])
        return np.array([(x, 1), pieces, layer]).T

    def stretched(x):
        values, lengths = terms(x, jump=0)
        return values.sum() / lengths.sum()

    def network(weights):
        values, lengths = terms(x, constants["jump"])
        layer = np.append(2 * values / lengths - 1, 1.0)  # and the step at 0.5
        for depth, size in enumerate(json.loads(stored.layer_sizes)[1:]):
            matrix, weights = np.split(weights, [(len(layer) + 1) * size])
            layer = np.append(np.tanh(layer) if depth else layer, 1) @ matrix.reshape(-1, size)
        return layer[0]

    coefficients = stored["shift"].values + stored.basis.values @ (
        stored.weights.values @ stored.means.values
    )
    change, amplitudes = np.split(coefficients, [stored.network.size])
    linearised = network(stored.network.values + 1e-20j * change)
    numbers, margin = stored.modes_u.values[:, 0], stored.modes_u.margin
    s = (stretched(x) - stretched(0.5)) / (1 - stretched(0.5))
    modes = np.cos(np.pi * (numbers // 2) * (s + margin) / (1 + 2 * margin)) * (
        (numbers % 2) | (numbers == 0)
    )
    output = linearised.real + 1e20 * linearised.imag + modes @ amplitudes
    value = json.loads(stored.output_offsets)[0] + json.loads(stored.output_scales)[0] * output
    assert value == pytest.approx(result.predict({"x": [x]}).u[0], abs=1e-11)
