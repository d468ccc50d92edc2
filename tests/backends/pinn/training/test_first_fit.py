import numpy as np
import pandas as pd
import pytest

from benchmarks.manufactured.problems import case
from benchmarks.peers.cases import CASES
from pdeinfer import Problem
from pdeinfer.backends.pinn.options import NetworkOptions
from pdeinfer.backends.pinn.training.first_fit import first_fits, no_search
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.gather import gather


def test_a_diffusivity_of_either_sign_does_not_vanish_beside_a_corner(monkeypatch):
    monkeypatch.setattr("pdeinfer.backends.pinn.training.joint.NETWORK", NetworkOptions(joint_rounds=0))
    monkeypatch.setattr("pdeinfer.backends.pinn.training.joint._STRENGTHS", (0.3,))
    made = case(369)
    problem = Problem(**made.entries)
    fitted, _ = first_fits(
        problem, gather(problem, made.data), np.random.default_rng(0), [Progress()], no_search, False
    )
    assert made.entries["unknowns"]["k4"] == {}
    assert fitted.values["k4"] == pytest.approx(made.unknowns["k4"], rel=0.3)


def test_fitting_the_noise_does_not_silence_the_highest_derivative():
    wave, rng = CASES["long wave"], np.random.default_rng(0)
    problem = Problem(**wave.entries)
    table = pd.DataFrame({name: rng.uniform(*ends, wave.rows) for name, ends in problem.domain.items()})
    table["u"] = wave.exact(table)["u"] + rng.normal(0, 0.05, wave.rows)
    fitted, _ = first_fits(problem, gather(problem, table), rng, [Progress()], no_search, False)
    assert fitted.values == pytest.approx(wave.unknowns, rel=0.2)
