import re
import shlex
import tomllib
from pathlib import Path

import pytest

import pdeinfer
from pdeinfer.cli.main import main
from pdeinfer.examples import write_out

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/problems.md", "docs/unknowns.md"])
def test_the_problems_in_the_docs_are_solved(page):
    assert pdeinfer.solve(pdeinfer.Problem(**tomllib.loads(blocks(page, "toml")[0]))).converged


def test_the_commands_in_the_readme_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_out("burgers", Path("burgers"))
    for line in blocks("README.md", "sh")[-1].splitlines():
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(line)[1:])
    assert {path.name for path in tmp_path.iterdir()} == {
        "burgers",
        "result.nc",
        "predicted.csv",
        "picture.png",
    }


def test_links_lead_to_pages():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
