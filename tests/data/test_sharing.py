import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import pdeinfer
from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather
from pdeinfer.data.points import needs, read_points

DEFINITIONS = {"y": "g*c", "z": "h*c + b", "w": "g*h*integral(c, x)", "total": "g*integral(c, x) + h*c"}


def measured(problem):
    """Each measurement as (experiment, quantity, coordinates..., value)."""
    return sorted(
        (experiment.name, name, *point, value)
        for experiment, part in zip(problem.experiments, gather(problem).parts, strict=True)
        for name, rows in part.quantities.items()
        for point, value in zip(rows.points.tolist(), rows.values.tolist(), strict=True)
    )


def rod(data, **entries):
    entries = {"define": {"A": "c + 1", "B": "c + 2"}, **entries}
    return Problem(
        fields="c", equations="c_t = c_xx", domain={"x": [0, 1], "t": [0, 9]}, data=data, **entries
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_experiments_changes_nothing_that_is_read(tmp_path, seed):
    rng, data, cells = np.random.default_rng(seed), [], 0
    for name, (g, h) in zip("pqr", rng.permutation([(0, 0), (0, 2), (3, 0), (1, 1)]), strict=False):
        columns = rng.choice(["c", "y", "z", "total"], rng.integers(1, 4), replace=False)
        pd.DataFrame({key: rng.random(3) for key in ("x", "t", *columns)}).to_csv(tmp_path / name)
        constants, noise = {"g": int(g), "h": int(h)}, {"y": 0.1}
        data.append({"path": tmp_path / name, "experiment": name, "constants": constants, "noise": noise})
        cells += 3 * len(columns)
    outcomes = []
    for order in itertools.permutations(data):
        problem = rod(list(order), define=DEFINITIONS, unknowns={"b": {}})
        outcomes.append((measured(problem), [(name, needs(problem, name)) for name in problem.quantities]))
    assert len(outcomes[0][0]) == cells
    assert all(outcome == outcomes[0] for outcome in outcomes)


def test_a_control_in_either_place_gives_the_least_squares_fit_and_all_predictions(tmp_path):
    t, gains, rng = np.linspace(0.4, 4, 10), {"control": 0, "labelled": 3}, np.random.default_rng(1)

    def exact(k):
        return np.array([[2 * np.exp(-k * t), g * 2 * np.exp(-k * t)] for g in gains.values()])

    values, data = exact(0.5) + rng.normal(0, 0.01, (2, 2, len(t))), []
    for (name, g), (c, y) in zip(gains.items(), values, strict=True):
        pd.DataFrame({"t": t, "c": c, "y": y}).to_csv(tmp_path / name)
        noise = {"c": 0.01, "y": 0.01}
        data.append({"path": tmp_path / name, "experiment": name, "constants": {"g": g}, "noise": noise})
    best = least_squares(lambda k: (exact(k) - values).ravel(), [1]).x[0]
    for order in (data, data[::-1]):
        problem = Problem(
            fields="c",
            equations="c_t = -k*c",
            conditions="c = 2 at t = 0",
            domain={"t": [0, 4]},
            define={"y": "g*c"},
            unknowns={"k": {"guess": 1, "min": 0}},
            data=order,
        )
        result = pdeinfer.fit(problem, method="solver")
        result.save(tmp_path / "result.nc")
        predicted = pdeinfer.load(tmp_path / "result.nc").predict({"experiment": list(gains), "t": [1, 1]})
        assert result.unknowns.estimate["k"] == pytest.approx(best, rel=2e-4)
        np.testing.assert_allclose(predicted["y"], [0, 6 * np.exp(-best)], atol=1e-3)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text("t,A,B\n1,10,20\n2,11,21\n")
    return tmp_path / "log.csv"


@pytest.mark.parametrize("wheres", [(None, None), ("t < 1.5", None), ("t < 1.5", "t > 1.5")])
def test_a_column_that_one_entry_maps_is_not_matched_by_name_in_another(log, wheres):
    data = [
        {"path": log, "columns": {"A": "A", "x": {"value": 0.25}}, "where": wheres[0]},
        {"path": log.parent / "l*.csv", "columns": {"B": 3, "x": {"value": 0.75}}, "where": wheres[1]},
    ]
    for order in (data, data[::-1]):
        assert {row[1:3] for row in measured(rod(order))} == {("A", 0.25), ("B", 0.75)}


def test_entries_that_divide_the_rows_each_read_every_column(log):
    place = {"x": {"value": 0.5}}
    data = [
        {"path": log, "columns": {"A": {"scale": 2}, **place}, "where": "t < 1.5"},
        {"path": log, "columns": place, "where": "t > 1.5"},
    ]
    assert [row[-1] for row in measured(rod(data))] == [20, 11, 20, 21]


def test_a_cell_that_two_entries_read_alike_counts_once(log):
    data = [{"path": log, "columns": {"x": {"value": 0.5}}, "where": where} for where in ("t <= 1", "t >= 1")]
    assert [row[-1] for row in measured(rod(data))] == [10, 11, 20, 21]


def test_a_cell_is_not_read_at_two_places_or_for_two_experiments(log):
    data = [
        {"path": log, "columns": {"c": "A", "x": {"value": 0}}},
        {"path": log, "columns": {"x": {"value": 1}}},
    ]
    with pytest.raises(InputError, match="'B' as different measurements"):
        gather(rod(data))
    with pytest.raises(InputError, match="both the experiments 'a' and 'b'"):
        gather(rod([{"path": log, "columns": {"x": {"value": 0}}, "experiment": name} for name in "ba"]))


def test_a_measurement_that_names_no_experiment_is_not_lost(tmp_path):
    (tmp_path / "d.csv").write_text("experiment,x,t,c\na,0,1,5\n,0,2,6\nb,0,1,7\n")
    with pytest.raises(InputError, match="line 3: 'experiment' is empty"):
        gather(rod([{"path": tmp_path / "d.csv", "experiment": name} for name in "ab"]))


def test_points_to_predict_are_read_as_their_own_experiment_was():
    data = [
        {
            "experiment": name,
            "columns": {"t": {"from": "when", "origin": origin}, "x": {"from": "z", "scale": scale}},
        }
        for name, origin, scale in (("a", "2026-03-01", 0.1), ("b", "2026-03-05", 0.2))
    ]
    table = {"experiment": ["b", "a"], "when": ["2026-03-07", "2026-03-07"], "z": [1, 1]}
    for order in (data, data[::-1]):
        problem = rod(order, units={"t": "day"})
        np.testing.assert_allclose(read_points(problem, table)[0][:, :2], [[0.2, 2], [0.1, 6]])
    with pytest.raises(InputError, match="read x in different ways"):
        read_points(rod([{"columns": entry["columns"]} for entry in data], units={"t": "day"}), table)
