import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pdeinfer
from pdeinfer import InputError, studies
from pdeinfer.recipes import checked
from pdeinfer.studies import noise, priors, tunnel
from pdeinfer.studies.flows import vortex_3d
from pdeinfer.studies.summary import summarised


@pytest.fixture
def in_this_process(monkeypatch):
    """tests/runs has the cluster."""

    def run_all(jobs, folder, *_):
        folder.mkdir(exist_ok=True)
        return [json.loads(json.dumps(job.function(**job.settings, **job.inputs()))) for job in jobs]

    monkeypatch.setattr(studies, "run_all", run_all)


def medians(summary, measure):
    return summary[summary.measure == measure].set_index(["case", "method"])["median"]


def test_the_physics_beats_a_vague_prior(in_this_process, tmp_path):
    summary = pdeinfer.study("burgers-priors", tmp_path, repeats=1)
    errors, variances = (medians(summary, measure)["n = 50"] for measure in ("squared_error", "variance"))
    assert errors["vague"] > 50 * max(errors["physics-informed"], errors["default"])
    assert variances["physics-informed"] == pytest.approx(0.01, rel=0.5)
    assert len(list(tmp_path.glob("*.png"))) == 3 and len(pd.read_csv(tmp_path / "runs.csv")) == 3
    assert "[0.157]" in summary.attrs["text"]


def test_a_study_of_noise_runs_every_method_on_the_same_data(in_this_process, tmp_path, monkeypatch):
    tiny = noise._changed(
        noise._SETUPS["plane"]["quick"], noise._short(30, 10, 100), {"elements": 6, "step": 0.05}, rows=600
    )
    monkeypatch.setitem(noise._SETUPS["plane"], "quick", tiny)
    monkeypatch.setitem(noise._NOISES, "plane", ((0, 1), ()))
    summary = pdeinfer.study("taylor-green-2d", tmp_path, size="quick")
    nu = medians(summary, "nu")["noise 1"]
    assert nu["PINN"] == nu["PINN/FEM"] and nu["FEM/SLSQP"] == pytest.approx(nu["default"], rel=0.05)
    # For 5,000 points at random it is 0.10 times the noise.
    assert medians(summary, "cramer_rao")["noise 1", "default"] == pytest.approx(
        0.1 * (5000 / 600) ** 0.5, rel=0.15
    )
    assert {path.stem for path in tmp_path.glob("*.png")} == {"against-noise", "histories"}


VORTEX_NOISES = [0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1]
# Each case's noise, and whether its rows are whole slices of time.
CASES = {
    "burgers-noise": [(sd, False) for sd in (0, 0.5, 1, 2, 3, 5, 7, 10, 25)] + [(0, True), (1, True)],
    "taylor-green-2d": [(sd, False) for sd in VORTEX_NOISES],
    "taylor-green-3d": [(sd, False) for sd in VORTEX_NOISES],
}
# From docs/methods/papers.md: the rows, the hidden layers, the steps of Adam and of L-BFGS, and the elements.
SETUPS = {
    ("burgers-noise", "quick"): (3072, 4, 1400, 900, 255),
    ("burgers-noise", "standard"): (3072, 4, 4000, 4000, 255),
    ("burgers-noise", "full"): (3072, 4, 4000, 4000, 255),
    ("taylor-green-2d", "quick"): (1500, 4, 2000, 700, 16),
    ("taylor-green-2d", "standard"): (6000, 4, 8000, 3000, 64),
    ("taylor-green-2d", "full"): (6000, 9, 200_000, 50_000, 64),
    ("taylor-green-3d", "quick"): (3000, 4, 2000, 700, 12),
    ("taylor-green-3d", "standard"): (20_000, 4, 4000, 2000, 32),
    ("taylor-green-3d", "full"): (400_000, 9, 200_000, 50_000, 32),
}


@pytest.mark.parametrize(("name", "size"), SETUPS)
def test_a_study_of_noise_has_the_documented_runs(name, size):
    jobs = studies.STUDIES[name].jobs(size, 2, None)
    runs = [tuple(job.settings[key] for key in ("noise", "slices", "method", "repeat")) for job in jobs]
    expected = itertools.product(CASES[name], ["PINN", "FEM/SLSQP", "default"], range(2))
    assert sorted(runs) == sorted((*case, method, repeat) for case, method, repeat in expected)
    assert len({job.key for job in jobs}) == len(jobs)
    for setup in (job.settings["setup"] for job in jobs):
        pinn = checked(pdeinfer.PinnRecipe, pdeinfer.PinnRecipe(**setup["pinn"]), "recipe")
        fem = checked(pdeinfer.FemRecipe, pdeinfer.FemRecipe(**setup["fem"]), "recipe")
        assert (setup["rows"], len(pinn.hidden), pinn.adam, pinn.lbfgs, fem.elements) == SETUPS[name, size]


def test_a_study_of_noise_draws_the_exact_vortex_with_that_noise():
    jobs = studies.STUDIES["taylor-green-2d"].jobs("quick", 1, None)
    data, unseen, _ = noise._drawn(jobs[0].settings["setup"], 0.25, False, 0)
    errors = data.u - np.sin(data.x) * np.cos(data.y) * np.exp(-2 * 0.1 * data.t)
    assert len(data) == 1500 and stats.kstest(errors, stats.norm(0, 0.25).cdf).pvalue > 0.01
    assert data.merge(unseen, on=["t", "x", "y"]).empty


@pytest.mark.parametrize("size", studies.SIZES)
def test_each_case_of_the_sensitivity_study_changes_the_one_setting_that_it_names(size):
    usual = {"n": 50, "noise": 0.1, "size": 0.0025, "nu": 0.05, "t": [0, 2], "x": None, "cosine": False}
    changes = {
        "n = 50": {}, "n = 2": {"n": 2}, "n = 250": {"n": 250},
        "t in [0, 0.25]": {"t": [0, 0.25]}, "t in [0.6, 0.9]": {"t": [0.6, 0.9]},
        "three sensors": {"x": [0, 0.5, 1]}, "five sensors": {"x": [-1, -0.5, 0, 0.5, 1]},
        "noise 0.5": {"noise": 0.5}, "noise 0.001": {"noise": 0.001},
        "prior sd 0.01": {"size": 0.01}, "prior sd 0.0001": {"size": 0.0001},
        "cosine, periodic": {"cosine": True}, "nu = 0.01": {"nu": 0.01},
    }  # fmt: skip
    jobs = priors.COMPARISON.jobs(size, 1, None) + priors.SENSITIVITY.jobs(size, 1, None)
    runs = sorted((job.settings["case"], job.settings["method"]) for job in jobs)
    assert runs == sorted([*itertools.product(changes, ["physics-informed", "default"]), ("n = 50", "vague")])
    for settings in (job.settings for job in jobs):
        scenario = usual | changes[settings["case"]]
        informed = {"kind": "fixed", "size": scenario["size"]}
        prior = {"physics-informed": informed, "vague": {"kind": "vague"}, "default": None}
        assert (settings["scenario"], settings["prior"]) == (scenario, prior[settings["method"]])


def test_the_references_are_the_published_ones(shared_data):
    published = np.load(shared_data / "burgers/phiflow.npz")
    x, t = (own.ravel() for own in np.meshgrid(published["x"], published["t"][::20]))
    for name, flow in {"base": (0.05, False), "low_viscosity": (0.01, False), "cosine": (0.05, True)}.items():
        assert np.mean((priors._truth(x, t, *flow).u - published[name][::20].ravel()) ** 2) < 2e-3
    assert len(tunnel.STUDY.jobs("quick", 1, shared_data / "water-tunnel/field.csv")) == 10


def test_the_vortex_loses_the_energy_that_it_should():
    last = vortex_3d(0.01, 1, 32).query("t == 1")
    assert np.mean(last.u**2 + last.v**2 + last.w**2) / 2 == pytest.approx(0.117481, rel=1e-5)


@pytest.mark.parametrize("shift", [-0.1, 0.05, 0.2])
def test_the_verdict_is_a_paired_test(shift):
    rng = np.random.default_rng(0)
    theirs = rng.uniform(1, 2, 12)
    ours = theirs + shift + 0.1 * rng.standard_normal(12)
    methods = {"default": ours, "published": theirs, "worse": theirs + 1, "physics-informed": 0 * ours}
    runs = pd.concat(
        pd.DataFrame({"case": "a", "method": m, "repeat": range(12), "squared_error": e**2})
        for m, e in methods.items()
    )
    behind = stats.ttest_rel(ours, theirs, alternative="greater").pvalue < 0.025
    verdict = "".join(summarised(runs, dataclasses.replace(priors.COMPARISON, paper={})).verdict)
    assert verdict == ("best" if shift < 0 else "behind" if behind else "level") and behind == (shift > 0.1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("burgers-prior", {}, "Did you mean 'burgers-priors'"),
        ("boundary-layer", {}, "--data"),
        ("burgers-noise", {"data": "d.csv"}, "makes its own data"),
        ("burgers-noise", {"repeats": 0}, "cannot repeat"),
        ("burgers-noise", {"scheduler": "nonsense://"}, "no Dask scheduler answers"),
    ],
)
def test_bad_requests_are_refused(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        pdeinfer.study(name, tmp_path, **options)
