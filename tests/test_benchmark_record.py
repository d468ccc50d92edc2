import copy
import math

import numpy as np
import pytest

from benchmarks.record import __main__ as command
from benchmarks.record import file
from benchmarks.record.cases import all_cases
from benchmarks.record.compare import differences, is_slower
from benchmarks.record.measure import measure


def row(value, sd):
    return [value, sd, value - 1.96 * sd, value + 1.96 * sd]


def entry(k=(2.0, 0.1), u=(5.0, 0.01), seconds=10.0, **verdicts):
    return {
        "seconds": seconds,
        "data_checksum": "0",
        "verdicts": {"converged": True, "sampled": False, "observations": 20} | verdicts,
        "estimates": {"k[one]": row(*k)},
        "predictions": {"u": {"t=1": row(*u), "t=2": row(3.0, 0.01), "t=3": [math.nan] * 4}},
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"k": (2.009, 0.109), "u": (4.9991, 0.0091)}, None),
        ({"k": (2.011, 0.1)}, "k[one] is 2.011"),
        ({"k": (2.0, 0.111)}, "the sd is 0.111"),
        ({"k": (2.0, 0.089)}, "the sd is 0.089"),
        ({"u": (5.0011, 0.01)}, "u at t=1 is 5.0011"),
        ({"u": (5.0, 0.0112)}, "u at t=1: the sd"),
        ({"u": (math.nan, math.nan)}, "u at t=1 is [nan"),
        ({"converged": False}, "converged is False"),
    ],
)
def test_a_difference_is_a_tenth_of_an_sd_or_of_a_width(change, words):
    sentences = differences(entry(), entry(**change))
    assert [words in sentence for sentence in sentences] == ([True] if words else [])


def test_other_differences():
    wider, lost = entry(), entry()
    wider["estimates"]["k[one]"][3] += 0.05
    lost["predictions"] = {}
    assert "interval's width" in differences(entry(), wider)[0]
    assert "u is missing" in differences(entry(), lost)[0]
    assert "u is new" in differences(lost, entry())[0]
    assert "data has changed" in differences(entry(), entry() | {"data_checksum": "1"})[0]


def test_a_solution_without_data_may_get_better_but_not_worse():
    recorded = entry(observations=0)
    assert not differences(recorded, entry(u=(5.02, 1e-9), observations=0))
    assert differences(recorded, entry(u=(5.04, 0.01), observations=0))
    assert differences(recorded, entry(u=(5.0, 0.03), observations=0))


def test_times():
    assert is_slower(entry(), entry(seconds=11.5))
    assert not is_slower(entry(), entry(seconds=10.9))
    assert not is_slower(entry(seconds=0.2), entry(seconds=0.4))


def test_the_file_keeps_its_numbers(tmp_path):
    written = entry()
    written["estimates"] = {"k[one]": [-2.5e-9, math.inf, 0.125, 3e20]}
    written["predictions"] = {"u": {"x=0.5, t=1": [1.0, 0.5, math.nan, math.nan]}}
    file.write(tmp_path / "record.toml", {"a case": written})
    np.testing.assert_equal(file.read(tmp_path / "record.toml"), {"a case": written})


def test_every_case_is_recorded():
    assert list(file.read(file.PATH)) == list(all_cases())


def test_the_command_finds_a_change_and_a_slowdown(tmp_path, monkeypatch, capsys):
    name, path = "noise-formula", tmp_path / "record.toml"
    measured = measure(name)
    monkeypatch.setattr(command, "measure_afresh", lambda _: copy.deepcopy(measured))
    arguments = [name, "--record", str(path)]
    assert command.main(arguments) == 1
    assert command.main([*arguments, "--write"]) == 0
    assert command.main(arguments) == 0

    measured["seconds"] += 60
    assert command.main(arguments) == 1
    assert f"Slower: {name}" in capsys.readouterr().out
    assert command.main([*arguments, "--ignore-times"]) == 0

    measured["estimates"]["k"][0] *= 1.01
    assert command.main([*arguments, "--ignore-times"]) == 1
    assert f"Changed: {name}" in capsys.readouterr().out
