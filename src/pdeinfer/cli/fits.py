"""The commands that make one result, and the check before them."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import pdeinfer
from pdeinfer.cli import arguments
from pdeinfer.cli.options import (
    NOT_CONVERGED,
    DataPaths,
    Json,
    KeepWild,
    Method,
    Out,
    ProblemPath,
    Seed,
    TimeLimit,
)
from pdeinfer.cli.progress import progress_bar, show
from pdeinfer.output import check_target, formats


def check(
    problem: ProblemPath,
    data: DataPaths = None,
    method: Method = "auto",
    as_json: Json = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="SHAPE.png", help="Draw the shape with its names: a PNG, PDF or SVG file."),
    ] = None,
) -> None:
    """Show how the problem and its data are read, and which method would fit them."""
    if out:
        check_target(out, [problem, *(data or [])])
        formats.check_picture(out)
    checked = pdeinfer.check(problem, data or None, method=method)
    print(json.dumps(checked.to_dict()) if as_json else checked)
    if out:
        checked.plot(out)
        print(f"Wrote {out}.", file=sys.stderr)


def fit(
    problem: ProblemPath,
    data: DataPaths = None,
    method: Method = "auto",
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
    posterior: Annotated[
        str,
        typer.Option(metavar="fast|nuts", help="nuts checks the intervals by sampling, which is far slower."),
    ] = "fast",
    prior: Annotated[
        str | None,
        typer.Option(
            metavar="KIND[,KEY=VALUE...]",
            help="A prior on each weight, as in Menicali et al., in place of the random forcing: fixed, "
            "relative, vague or vague-by-layer. For example: relative,size=0.03,hidden=10x10,published=true.",
        ),
    ] = None,
    pinn: Annotated[
        str | None,
        typer.Option(
            metavar="KIND[,KEY=VALUE...]",
            help="The weighted-loss PINN of Jekic et al.: plain or balanced, as in balanced,adam=2000.",
        ),
    ] = None,
    fem: Annotated[
        str | None,
        typer.Option(
            metavar="KIND[,KEY=VALUE...]",
            help="Their fixed finite elements with SLSQP: implicit or projection. With --pinn, they solve at "
            "its estimate. For example: projection,elements=64,degree=3.",
        ),
    ] = None,
    keep_wild: KeepWild = False,
    time_limit: TimeLimit = None,
) -> None:
    """Infer the fields and the unknown constants from the equations and some measurements."""
    parsed = pdeinfer.Problem.from_file(problem)
    if out:
        check_target(out, [problem, *arguments.tables(parsed, data or [])])
        formats.check_result(out)
    published = arguments.published({"prior": prior, "pinn": pinn, "fem": fem})
    with progress_bar() as progress:
        result = pdeinfer.fit(
            parsed,
            data or None,
            method=method,
            seed=seed,
            posterior=posterior,
            **published,
            keep_wild=keep_wild,
            time_limit=time_limit,
            progress=progress,
            show=show,
        )
    _finish(result, out, as_json)


def solve(
    problem: ProblemPath,
    method: Annotated[
        str, typer.Option(metavar="auto|pinn|solver", help="What represents the fields.")
    ] = "auto",
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
    accuracy: Annotated[
        float | None,
        typer.Option(metavar="1e-7", help="Work until the error is this share of each field's range."),
    ] = None,
) -> None:
    """Solve the equations alone, with no data."""
    parsed = pdeinfer.Problem.from_file(problem)
    if out:
        check_target(out, [problem, *arguments.tables(parsed, [])])
        formats.check_result(out)
    with progress_bar() as progress:
        result = pdeinfer.solve(parsed, method=method, seed=seed, accuracy=accuracy, progress=progress)
    _finish(result, out, as_json)


def example(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Leave it out to list the examples.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write it. The default is NAME.")
    ] = None,
) -> None:
    """List the examples, or write one out and run it."""
    with progress_bar() as progress:
        result = pdeinfer.example(name, out, progress=progress)
    if isinstance(result, dict):
        for example_name, description in result.items():
            print(f"{example_name:16}{description}")
        return
    stem = Path(out or str(name)) / str(name)
    print(f"{result}\n\nWrote {stem}.toml, with its data, .nc (result) and .png (picture).")
    print(f"For the points to measure next, run: pdeinfer suggest {stem}.nc")
    print(f"For a full report, run: pdeinfer report {stem}.nc --out {stem}.html")
    print(f"Edit the problem, and run it again with: pdeinfer fit {stem}.toml")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


def _finish(result: "pdeinfer.Result", out: Path | None, as_json: bool) -> None:
    if out:
        result.save(out)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print(f"{result}\n")
        print(f"Saved to {out}." if out else "Not saved: add --out RESULT.nc to predict, plot or report.")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)
