import re
import runpy
import shlex
import tomllib
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks.flows import turbulence
from pdeinfer.cli.main import main
from pdeinfer.data.gather import gather
from pdeinfer.examples import elements, write_out
from pdeinfer.examples.data import MAKERS, eddies, kovasznay

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/reference/problems.md",
        "docs/reference/shapes.md",
        "docs/how-to/experiments.md",
        "docs/how-to/functions.md",
        "docs/how-to/unknowns.md",
    ],
)
def test_the_problems_in_the_docs_are_solved(page):
    assert pdeinfer.solve(pdeinfer.Problem(**tomllib.loads(blocks(page, "toml")[0]))).converged


def run(lines):
    for line in lines.splitlines():
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(line)[1:])


def test_the_readme(capsys):
    write_out("viscosity", Path("viscosity"))
    run(blocks("README.md", "sh")[-1])
    names = {path.name for path in Path().iterdir()}
    assert names == {"viscosity", "next.csv", "result.nc", "predicted.csv", "report.html"}
    assert blocks("README.md", "text")[0] in capsys.readouterr().out
    run_python("README.md")
    assert "u_obs_high" in capsys.readouterr().out


def run_python(page):
    Path("example.py").write_text(blocks(page, "python")[0])
    runpy.run_path("example.py")


def entries(page, index):
    return tomllib.loads(blocks(page, "toml")[index])


def test_checking_a_problem(capsys):
    Path("rod.toml").write_text(blocks("docs/reference/interface.md", "toml")[0])
    Path("rod.csv").write_text(blocks("docs/reference/interface.md", "csv")[0])
    run(blocks("docs/reference/interface.md", "sh")[0])
    assert capsys.readouterr().out == blocks("docs/reference/interface.md", "text")[0]


def test_the_experiments_page():
    problem = pdeinfer.Problem(**entries("docs/how-to/experiments.md", 0))
    pdeinfer.solve(problem).save("result.nc")
    Path("points.csv").write_text("x,t\n1,1.01\n")
    run(blocks("docs/how-to/experiments.md", "sh")[0])
    decay = {
        "fields": "c",
        "equations": "c_t = -k*c",
        "conditions": "c = dose/V at t = 0",
        "domain": {"t": [0, 2]},
    }
    Path("one.csv").write_text("t,c\n0,16\n1,8\n2,4\n")
    problem = pdeinfer.Problem(**decay, **entries("docs/how-to/experiments.md", 1))
    estimates = pdeinfer.fit(problem).unknowns.estimate
    assert estimates.to_dict() == pytest.approx({"k": np.log(2), "V[one]": 20}, rel=1e-3)
    plane = {"fields": "T", "equations": "T_xx + T_yy = 0", "domain": {"x": [-1, 1], "y": [-1, 1]}}
    (hole,) = pdeinfer.Problem(**plane, **entries("docs/how-to/experiments.md", 2)).holes
    assert hole.contains_strictly(np.array([[0.3, 0.3], [0.4, 0.4]])).tolist() == [True, False]


def test_the_stated_errors_of_the_measurements_page():
    fields = ["T", "V", "cases"]
    problem = pdeinfer.Problem(
        fields=fields,
        equations=[f"{field}_t = 0" for field in fields],
        domain={"t": [0, 1]},
        **entries("docs/reference/measurements.md", 1),
    )
    assert [problem.stated_errors(field).kind for field in fields] == [None, "lognormal", "counts"]


def test_the_measurements_page():
    def rows(field, axes, given=None, **more):
        domain = dict.fromkeys(axes, (0, 50))
        problem = pdeinfer.Problem(fields=field, equations=f"{field}_t = 0", domain=domain, **more)
        readings = gather(problem, given).quantities[field]
        return np.column_stack([readings.points, readings.values, np.nan_to_num(readings.sd)]).tolist()

    Path("d.csv").write_text(blocks("docs/reference/measurements.md", "text")[0])
    assert rows("u", "xt", "d.csv") == [[0.25, 0.5, -0.61, 0.05], [0.75, 1, -0.17, 0]]
    Path("well-1.txt").write_text("time (min),level,quality\n1,0.1,1\n720,0.2,1\n1440,0.3,0\n")
    assert rows("h", "rt", **entries("docs/reference/measurements.md", 0)) == [[30, 0.5, 0.2, 0.01]]
    dated = {"when": ["2026-03-03"], "h": [1]}
    assert rows("h", "t", dated, data=entries("docs/reference/measurements.md", 2), units={"t": "day"}) == [
        [2, 1, 0]
    ]


def test_averaging_frames():
    Path("run").mkdir()
    for name in "ab":
        Path(f"run/{name}.vec").write_text(MAKERS["piv"]())
    run(blocks("docs/reference/piv.md", "sh")[0])
    assert pd.read_csv("mean.csv")["count"].max() == 2


def test_suggesting_points():
    run(blocks("docs/how-to/suggest.md", "sh")[0])
    table = pd.read_csv("next.csv")
    assert len(table) == 10 and np.all(np.abs(table.x - 2 - 0.5 * table.t) < 1.2)


def test_asking_for_an_accuracy():
    write_out("fin", Path())
    run(blocks("docs/methods/solver.md", "sh")[0])
    assert pdeinfer.load("result.nc").findings.uncertainty["T"] < 60e-8


def test_a_batch():
    Path("problem.toml").write_text(blocks("docs/how-to/unknowns.md", "toml")[0])
    Path("runs").mkdir()
    Path("runs/a.csv").write_text("t,c\n0,2\n1,1\n2,0.5\n3,0.25\n")
    run(blocks("docs/how-to/runs.md", "sh")[0])
    assert pd.read_csv("fits/results.csv")["k.estimate"][0] == pytest.approx(np.log(2), rel=1e-3)


@pytest.mark.slow
def test_a_study():
    run(blocks("docs/how-to/runs.md", "sh")[1])
    assert list(Path("priors").glob("*.png"))


@pytest.mark.slow
def test_sampling():
    run(blocks("docs/how-to/sampling.md", "sh")[0])
    run_python("docs/how-to/sampling.md")
    assert pdeinfer.load("result.nc").sampling.r_hat.max() < 1.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "path"), [("piv", "piv/PIVchallengeCaseAvelField.txt"), ("wall", "wall-profiles/TBLData.txt")]
)
def test_the_tutorials_on_real_data(name, path, shared_data):
    Path("problems").symlink_to(ROOT / "problems")
    Path(Path(path).name).symlink_to(shared_data / path)
    run(blocks(f"docs/tutorials/{name}.md", "sh")[1])
    assert "contradicts" in next(Path().glob("*.html")).read_text(encoding="utf-8")


def followed(name):
    """The tutorial's result. Its first command would also fit, so only its files are written."""
    page = f"docs/tutorials/{name}.md"
    assert blocks(page, "toml")[0] in write_out(name, Path(name)).read_text(encoding="utf-8")
    first, *others = blocks(page, "sh")[0].splitlines()
    assert first == f"pdeinfer example {name}" and len(others) == 2
    run("\n".join(others))
    assert re.search("outliers? (was|were) set aside", Path(f"{name}.html").read_text(encoding="utf-8"))
    return pdeinfer.load(f"{name}.nc")


def test_the_wall_tutorial():
    result = followed("wall")
    assert result.unknowns.loc["u_tau", ["low", "high"]].tolist() == pytest.approx([0.0248, 0.0274], abs=2e-4)
    assert result.physics_contradicted and result.set_aside.row.tolist() == ["wall/wall.csv, line 15"]


def test_the_piv_tutorial():
    result = followed("piv")
    assert (result.set_aside.row.nunique(), result.physics_contradicted) == (12, False)
    table = result.predict(grid={"x": 40, "y": 40})
    for name, truth in kovasznay(table.x, table.y).items():
        error = table[name] - truth
        error -= error.mean() * (name == "p")
        assert error.std() < 0.015 * np.ptp(truth) and np.mean(error.abs() < 2 * table[f"{name}_sd"]) > 0.85


def test_the_tracks_tutorial():
    page = "docs/tutorials/tracks.md"
    assert blocks(page, "toml")[0] in write_out("tracks", Path("tracks")).read_text(encoding="utf-8")
    run(blocks(page, "sh")[0].splitlines()[1])
    result = pdeinfer.load("tracks.nc")
    assert result.unknowns.loc["nu", ["low", "high"]].tolist() == pytest.approx([9.1e-7, 1.06e-6], rel=0.02)

    # The truth is in centimetres, and its pressure is over the density.
    (spectrum,) = turbulence.spectra(eddies, 0.01, [0.5], 64, 0.01)
    x, y = np.random.default_rng(0).uniform(0, 3, (2, 500))
    k = np.fft.fftfreq(64, 1 / 64)
    vorticity = 1j * (k[:, None] * spectrum[1] - k * spectrum[0])
    p, vorticity = turbulence.at_points(np.array([spectrum[2], vorticity]), np.column_stack([x, y])).T
    p = 0.1 * (p - turbulence.mean_in_box(spectrum[2], [(0, 3)] * 2))
    table = result.predict({"x": x / 100, "y": y / 100, "t": np.full(500, 0.5)})
    for name, truth in {"p": p, "vorticity": vorticity}.items():
        error = table[name] - truth
        assert error.std() < 0.03 * truth.std() and np.mean(error.abs() < 2 * table[f"{name}_sd"]) > 0.85


@pytest.mark.slow
def test_the_bearing_tutorial():
    page = "docs/tutorials/bearing.md"
    run("".join(blocks(page, "sh")))
    assert blocks(page, "toml")[0] in Path("bearing/bearing.toml").read_text(encoding="utf-8")
    result = pdeinfer.load("bearing.nc")
    ends = result.unknowns[["low", "high"]].to_numpy()
    np.testing.assert_allclose(ends, [[29.8, 30.8], [1930, 2220]], rtol=0.005)

    exported = meshio.read("bearing.vtu")
    # The truth has another mesh, so it is read a little inside the surface, at the centres of cells.
    corners = exported.cells_dict["tetra"][::100]
    truth = elements.bearing()(*exported.points[corners].mean(axis=1).T)["T"]
    np.testing.assert_allclose(exported.point_data["T"][corners].mean(axis=1), truth, atol=0.4)
    cooled = meshio.read("cooled.vtu").point_data["T"].max()
    assert (exported.point_data["T"].max(), cooled) == pytest.approx((61, 46), abs=0.5)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """GitHub's anchor for each heading: in lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_pages_and_their_headings():
    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]:
        for link in re.findall(r"\]\(([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
