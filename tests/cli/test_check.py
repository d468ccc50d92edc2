import io
import json
import sys
from pathlib import Path

import pytest

import pdeinfer
from pdeinfer.cli.main import main

RATE = """fields = ["c"]
equations = ["c_t = -k*c"]
conditions = ["c = 1 at t = 0"]
domain = { t = [0, 2] }
unknowns = { k = { min = 0 } }
"""


def test_check_prints_what_python_returns(run):
    assert run("check p.toml d.csv") == (0, f"{pdeinfer.check('p.toml', 'd.csv')}\n", "")
    assert json.loads(run("check p.toml d.csv --json")[1])["observations"] == 3
    status, out, _ = run("check p.toml")
    assert status == 0 and "Data: none." in out


def test_fit_shows_the_data_before_it_starts(run):
    Path("p.toml").write_text(RATE)
    Path("d.csv").write_text("t,c,spare\n0.5,0.61,1\n1,0.36,1\n1.5,0.23,1\n")
    status, out, err = run("fit p.toml d.csv --json")
    assert status == 0 and json.loads(out)["observations"] == 3
    facts = err[: err.index("Method: solver")]
    assert facts.startswith("Data: d.csv") and "ignored 'spare'" in facts and "0.23 to 0.61" in facts
    assert facts.strip() in run("check p.toml d.csv")[1]


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        (RATE + '[[data]]\ncolumns = { C = "c" }', ""),
        (RATE + '[[data]]\ncolumns = { c = "conc" }', ""),
        (RATE + '[[data]]\nnoise = { c = "-0.1*c" }', ""),
        (RATE.replace("[0, 2]", "[0, 1]"), ""),
        (RATE.replace("-k*c", "-k*c + sqrt(t - 1)"), ""),
        (RATE.replace('"c = 1 at t = 0"', ""), "--method solver"),
        (RATE, "--method best"),
    ],
)
def test_check_refuses_in_the_words_of_fit(run, problem, options):
    Path("p.toml").write_text(problem)
    status, out, err = run(f"check p.toml d.csv {options}")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    status, _, refusal = run(f"fit p.toml d.csv {options}")
    # A formula is tried at random points, and the message names one.
    assert status == 2 and refusal.splitlines()[-1].split(" at t = ")[0] == err.strip().split(" at t = ")[0]


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_no_command_crashes_on_a_console_that_lacks_a_character(run, monkeypatch, encoding):
    more = 'units = { c = "µg/L", k = "°θ" }\n[[data]]\nexperiment = "λ"\npath = "ψ.csv"'
    Path("p.toml").write_text(RATE + more, encoding="utf-8")
    Path("ψ.csv").write_text("t,c [µg/L],ξ [°C]\n0.5,0.61,1\n1,0.36,1\n1.5,0.23,1\n", encoding="utf-8")
    lines = {
        "check p.toml": (0, r"\u03be"),
        "fit p.toml --out ω.nc": (0, r"Saved to \u03c9.nc"),
        "predict ω.nc --grid t=2": (0, r"\u03bb,2,"),
        "check ζ.toml": (2, r"\u03b6.toml"),
        "check --ζ": (2, "No such option"),
        "fit --help": (0, "PROBLEM"),
    }
    for line, (status, expected) in lines.items():
        console = Terminal(io.BytesIO(), encoding)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "stdout", console)
            patch.setattr(sys, "stderr", console)
            main(line.split())
        console.flush()
        assert stop.value.code == status and expected.encode() in console.buffer.getvalue(), line
