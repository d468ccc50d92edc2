import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

import pdeinfer
from pdeinfer.cli.main import main
from pdeinfer.examples import write_out
from pdeinfer.examples.data import kovasznay

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/problems.md", "docs/experiments.md", "docs/functions.md", "docs/unknowns.md"]
)
def test_the_problems_in_the_docs_are_solved(page):
    assert pdeinfer.solve(pdeinfer.Problem(**tomllib.loads(blocks(page, "toml")[0]))).converged


def test_the_commands_in_the_readme_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_out("viscosity", Path("viscosity"))
    for line in blocks("README.md", "sh")[-1].splitlines():
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(line)[1:])
    assert {path.name for path in tmp_path.iterdir()} == {
        "viscosity",
        "next.csv",
        "result.nc",
        "predicted.csv",
        "report.html",
    }
    assert blocks("README.md", "text")[0] in repr(pdeinfer.load("result.nc"))


def followed(name):
    """The tutorial's result. Its first command would also fit, so only its files are written."""
    page = f"docs/tutorial-{name}.md"
    assert blocks(page, "toml")[0] in write_out(name, Path(name)).read_text(encoding="utf-8")
    first, *others = blocks(page, "sh")[0].splitlines()
    assert first == f"pdeinfer example {name}" and len(others) == 2
    for line in others:
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(line)[1:])
    assert "wild row" in Path(f"{name}.html").read_text(encoding="utf-8")
    return pdeinfer.load(f"{name}.nc")


def test_the_wall_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = followed("wall")
    assert result.unknowns.loc["u_tau", ["low", "high"]].tolist() == pytest.approx([0.0248, 0.0274], abs=2e-4)
    assert result.physics_contradicted and result.set_aside.row.tolist() == ["wall/wall.csv, line 15"]


def test_the_piv_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = followed("piv")
    assert (result.set_aside.row.nunique(), result.physics_contradicted) == (12, False)
    table = result.predict(grid={"x": 40, "y": 40})
    for name, truth in kovasznay(table.x, table.y).items():
        error = table[name] - truth
        error -= error.mean() * (name == "p")
        assert error.std() < 0.015 * np.ptp(truth) and np.mean(error.abs() < 2 * table[f"{name}_sd"]) > 0.85


def test_links_lead_to_pages():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
