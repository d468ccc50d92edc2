"""What several commands share: their options, and the exit statuses."""

from pathlib import Path
from typing import Annotated

import typer

BAD_INPUT, NOT_CONVERGED = 2, 3

ProblemPath = Annotated[Path, typer.Argument(metavar="PROBLEM", help="The problem file (TOML).")]
DataPaths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="DATA", help="Tables of measurements, in place of the path in [[data]]."),
]
ResultPath = Annotated[Path, typer.Argument(metavar="RESULT", help="A file that fit or solve wrote.")]
Out = Annotated[Path | None, typer.Option(metavar="RESULT.nc", help="Save the result here.")]
TableOut = Annotated[
    Path | None,
    typer.Option(
        metavar="TABLE.csv", help="Write a .csv, .tsv, .xlsx, .parquet or .nc, and not to standard output."
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same answer.")]
Method = Annotated[
    str, typer.Option(metavar="auto|prior|pinn|solver", help="What to assume of the equations.")
]
KeepWild = Annotated[bool, typer.Option("--keep-wild", help="Fit every row, and set no outlier aside.")]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop a fit then, and give its best result so far.")
]
Folder = Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write. Run again to resume.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler to use in place of this machine's cores."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the summary.")]
