import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer.backends.pinn.options import NETWORK, NetworkOptions
from pdeinfer.cli.main import main

DECAY = 'fields = ["c"]\nequations = ["c_t = -c"]\nconditions = ["c = 1 at t = 0"]\n[domain]\nt = [0, 2]\n'


def test_fit_then_predict_then_plot(run):
    status, out, err = run("fit p.toml d.csv --out r.nc --json --seed 3")
    report = json.loads(out)
    assert (status, bool(err), set(report["noise"])) == (0, True, {"c"})
    expected = {
        "method": "prior",
        "converged": True,
        "observations": 3,
        "unknowns": {},
        "physics_contradicted": False,
        "warnings": [],
    }
    assert {key: report[key] for key in expected} == expected

    assert run("predict r.nc d.csv --out p.csv")[0] == 0
    table = pd.read_csv("p.csv")
    np.testing.assert_allclose(table.c, np.exp(-table.t), atol=0.01)
    pd.testing.assert_frame_equal(table, pdeinfer.fit("p.toml", "d.csv", seed=3).predict("d.csv"))
    assert len(run("predict r.nc --grid t=7")[1].splitlines()) == 8
    status, out, err = run("suggest r.nc d.csv --count 2 --for c")
    assert (status, out.splitlines()[0], len(out.splitlines())) == (
        0,
        "t,variance_left",
        3,
    ) and "at random" in err
    assert run("plot r.nc --out r.png")[0] == 0
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")


def test_a_problem_without_a_solution_exits_3_and_is_saved(run, monkeypatch):
    # The network, which takes over from the solver, would otherwise grow to 1,500 weights before it gives up.
    small = NetworkOptions(sizes=NETWORK.sizes[:1])
    monkeypatch.setattr("pdeinfer.backends.pinn.training.rounds.NETWORK", small)
    Path("p.toml").write_text(DECAY.replace('at t = 0"', 'at t = 0", "c = 1 at t = 2"'))
    status, out, _ = run("solve p.toml --out r.nc")
    assert (status, out[:13], pdeinfer.load("r.nc").converged) == (3, "NOT CONVERGED", False)
    assert "did not converge" in run("predict r.nc --grid t=2")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit none.toml d.csv --out r.nc", "cannot read the problem"),
        ("fit d.csv p.toml --out r.nc", "not valid TOML"),
        ("fit p.toml none.csv --out r.nc", "cannot read the table"),
        ("fit p.toml --out r.nc", "no data is given"),
        ("fit p.toml d.csv --out d.csv", "also an input"),
        ("fit p.toml d*.csv --out d.csv", "also an input"),
        ("fit p.toml d.csv --out none/r.nc", "no folder"),
        ("fit p.toml d.csv --out .", "is a folder"),
        ("fit p.toml d.csv --seed -1", "the seed"),
        ("fit p.toml d.csv --method solver --prior fixed", "needs the method prior"),
        ("fit p.toml d.csv --posterior mcmc", "not a posterior"),
        ("fit p.toml d.csv --posterior nuts --method solver", "needs an unknown"),
        ("fit p.toml d.csv --method best", "not a method"),
        ("fit p.toml d.csv --prior fixed,width=3", "no setting 'width'"),
        ("fit p.toml d.csv --prior fixed,hidden=axb", "hidden is not valid"),
        ("predict r.nc d.csv", "not a pdeinfer result"),
        ("predict r.nc --grid t=many", "whole numbers"),
        ("suggest r.nc --out p.csv", "not a pdeinfer result"),
        ("report r.nc --out r.html", "not a pdeinfer result"),
        ("average none*.vec", "no file matches"),
        ("example burger", "Did you mean 'burgers'"),
    ],
)
def test_bad_input_exits_2_and_touches_nothing(run, line, message):
    Path("r.nc").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(line)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


PLATE = 'fields = ["c"]\nequations = ["c_xx + c_y = 0"]\n[domain]\nx = [0, 2]\ny = [0, 1]\n[holes]\n'
RUNS = '[[data]]\npath = "d.csv"\nexperiment = "one"\nconstants = { k = 1 }\n[[data]]\npath = "d.csv"\n'


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (DECAY.replace("-c", "-I*c") + '[tables]\nI = { path = "d.csv", of = ["t"] }', "does not span"),
        (PLATE + 'h = "x < 3"', "covers all"),
        (PLATE + 'h = "x < 1"\n[[data]]\npath = "h.csv"', "line 3.*hole"),
        (DECAY.replace("-c", "-k*c") + RUNS + 'experiment = "two"', "'two'.*lacks the constant k"),
        (DECAY + '[[data]]\npath = "d.csv"\nnoise = { c = "-0.1*c" }', "not positive"),
    ],
)
def test_a_bad_experiment_exits_2(run, problem, message):
    Path("p.toml").write_text(problem)
    Path("h.csv").write_text("x,y,c\n1.5,0.5,1\n0.5,0.5,1\n")
    status, _, err = run("fit p.toml" + " d.csv" * ("[[data]]" not in problem))
    assert status == 2 and re.search(message, err), err


def test_predict_under_another_constant(run):
    Path("p.toml").write_text(DECAY.replace("-c", "-k*c") + "[constants]\nk = 1\n")
    assert run("solve p.toml --out r.nc")[0] == run("predict r.nc d.csv --set k=2 --out p.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("p.csv").c, np.exp([-1, -2, -3]), rtol=1e-4)
    assert run("predict r.nc d.csv --set k=0,5")[0] == 2


def test_the_version(run):
    assert run("--version")[:2] == (0, f"pdeinfer {version('pdeinfer')}\n")


def test_help_imports_nothing_numerical():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pdeinfer", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "predict" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "sympy", "pydantic"))


def test_an_average_is_ready_to_fit_and_spares_its_frames(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for index in (1, 3):
        (tmp_path / f"{index}.csv").write_text(
            f"X [mm];Y [mm];Vx [m/s];Vy [m/s]\n0;0;{index},5;1\n1;0;2;{index}\n"
        )
    for out, status in (("mean.txt", "0"), ("3.csv", "2")):
        with pytest.raises(SystemExit, match=status):
            main(["average", "*.csv", "--out", out])
    assert "Units: x in mm" in capsys.readouterr().err
    assert (tmp_path / "mean.txt").read_text().splitlines() == [
        "x [mm],y [mm],u [m/s],v [m/s],uu [(m/s)^2],vv [(m/s)^2],uv [(m/s)^2],count,u_sd [m/s],v_sd [m/s]",
        "0,0,2.5,1,1,0,0,2,1,0",
        "1,0,2,2,0,1,0,2,0,1",
    ]


def test_a_missing_argument_is_named(run):
    status, _, errors = run("fit")
    assert status == 2 and "Missing argument" in errors
