"""The commands that write a table, a picture or a page."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import pdeinfer
from pdeinfer.cli import arguments
from pdeinfer.cli.options import ResultPath
from pdeinfer.cli.progress import progress_bar
from pdeinfer.output import as_text, check_target, replacing


def predict(
    result: ResultPath,
    points: Annotated[
        Path | None, typer.Argument(metavar="POINTS", help="A table with a column for each coordinate.")
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="x=200,t=100", help="Evenly spaced points, in place of a table.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PREDICTIONS.csv", help="Write here, and not to standard output.")
    ] = None,
    change: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="Q=900", help="What would happen with another constant. May be repeated."
        ),
    ] = None,
) -> None:
    """Write the fields and their 95% bands at some points."""
    if out:
        check_target(out, [result, *([points] if points else [])])
    counts, loaded = None if grid is None else arguments.grid(grid), pdeinfer.load(result)
    with progress_bar() as progress:
        table = loaded.predict(points, grid=counts, set=arguments.constants(change or []), progress=progress)
    if not loaded.converged:
        print("Warning: this fit did not converge. Do not rely on its predictions.", file=sys.stderr)
    _write_csv(table, out, loaded.problem.has_experiments or bool(loaded.problem.holes))


def suggest(
    result: ResultPath,
    allowed: Annotated[
        Path | None, typer.Argument(metavar="ALLOWED", help="A table of the positions that can be measured.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many points.")] = 5,
    target: Annotated[
        str | None,
        typer.Option("--for", metavar="NAME", help="An unknown or a quantity, in place of all fields."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="POINTS.csv", help="Write here, and not to standard output.")
    ] = None,
) -> None:
    """Say where to measure next, and what that should gain."""
    if out:
        check_target(out, [result, *arguments.files([allowed] if allowed else [])])
    table = pdeinfer.suggest(result, count, target=target, allowed=allowed)
    found = table.attrs
    print(
        f"These should leave {found['variance_left']:.1%} of the variance of {found['of']}. "
        f"As many points at random would leave {found['at_random']:.1%}.",
        file=sys.stderr,
    )
    _write_csv(table, out, True)


def plot(
    result: ResultPath,
    out: Annotated[Path, typer.Option(metavar="PICTURE.png", help="A PNG, PDF or SVG file.")],
    show: Annotated[
        str,
        typer.Option(metavar="fields|unknowns|residuals|equations", help="Which of the report's figures."),
    ] = "fields",
) -> None:
    """Draw the fields, their bands and the data."""
    check_target(out, [result])
    pdeinfer.load(result).plot(out, show=show)
    print(f"Wrote {out}.", file=sys.stderr)


def report(
    result: ResultPath, out: Annotated[Path, typer.Option(metavar="REPORT.html", help="The page to write.")]
) -> None:
    """Write one page that gives the answer, the pictures and the checks, and works offline."""
    check_target(out, [result])
    pdeinfer.load(result).report(out)
    print(f"Wrote {out}.", file=sys.stderr)


def average(
    frames: Annotated[
        list[Path],
        typer.Argument(metavar="FRAMES", help="Files of vectors on one grid, or a quoted pattern."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="MEAN.csv", help="Write here, and not to standard output.")
    ] = None,
) -> None:
    """Reduce PIV frames to means, Reynolds stresses, counts and standard errors."""
    if out:
        check_target(out, arguments.files(frames))
    with progress_bar() as progress:
        table = pdeinfer.average(frames, progress=progress)
    found = table.attrs
    units = ", ".join(f"{name} in {unit}" for name, unit in found["units"].items() if unit)
    print(
        f"Averaged {found['frames']:,} frame{'s' * (found['frames'] > 1)}, and dropped {found['dropped']:,} "
        f"of {found['vectors']:,} vectors as bad, masked or empty.{f' Units: {units}.' * bool(units)}",
        file=sys.stderr,
    )
    _write_csv(table, out)


def _write_csv(table: Any, out: Path | None, has_text_or_gaps: bool = False) -> None:
    """NumPy writes numbers in a third of pandas' time."""
    import numpy as np

    with replacing(out) if out else nullcontext(sys.stdout) as target:
        if has_text_or_gaps:
            texts = {name: table[name].map(as_text) for name in table.select_dtypes(exclude="number")}
            table.assign(**texts).to_csv(target, index=False, float_format="%.15g")
        else:
            np.savetxt(
                target, table.to_numpy(), "%.15g", ",", header=",".join(table), comments="", encoding="utf-8"
            )
    if out:
        print(f"Wrote {len(table):,} points to {out}.", file=sys.stderr)
