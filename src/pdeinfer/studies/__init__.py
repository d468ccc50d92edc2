"""The two papers' experiments. Each is a table of settings that runs through the public functions."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pdeinfer.api import PathName
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.output import replacing
from pdeinfer.output.tables import write_table
from pdeinfer.output.text import EXACT
from pdeinfer.progress import Report, silent
from pdeinfer.request import versions
from pdeinfer.runs.pool import run_all
from pdeinfer.studies import noise, priors, tunnel
from pdeinfer.studies.plan import SIZES, Study
from pdeinfer.studies.summary import as_text, summarised

STUDIES: dict[str, Study] = {
    "burgers-priors": priors.COMPARISON,
    "burgers-sensitivity": priors.SENSITIVITY,
    "boundary-layer": tunnel.STUDY,
    "burgers-noise": noise.BURGERS,
    "taylor-green-2d": noise.VORTEX_2D,
    "taylor-green-3d": noise.VORTEX_3D,
}
MAX_REPEATS = 1000


def study(
    name: str,
    out: PathName,
    *,
    size: str = "standard",
    repeats: int | None = None,
    data: PathName | None = None,
    scheduler: str | None = None,
    progress: Report | None = None,
) -> pd.DataFrame:
    """Run one of the papers' studies at the size "quick", "standard" or "full", and return its summary.

    The folder `out` gets the tables and the figures. A second call does only what is missing there.
    """
    folder = Path(out)
    report = progress or silent
    _check_request(name, size, repeats, data)
    plan = STUDIES[name]
    repeats = repeats or plan.repeats[SIZES.index(size)]
    jobs = plan.jobs(size, repeats, Path(data) if data else None)
    answers = run_all(jobs, folder, scheduler, report)
    errors = [answer["error"] for answer in answers if "error" in answer]
    if errors:
        raise InputError(
            f"{len(errors):,} of {len(jobs):,} runs failed, and the others are saved. The first: {errors[0]}"
        )

    report("Drawing")
    runs, curves = _collect(answers)
    summary = summarised(runs, plan)
    for stem, table in {"runs": runs, "summary": summary, "curves": curves}.items():
        write_table(table, folder / f"{stem}.csv", numbers=EXACT)
    first_repeat = [job.settings for job in jobs if job.settings["repeat"] == 0]
    settings = {"study": name, "size": size, "repeats": repeats, "versions": versions(), "runs": first_repeat}
    with replacing(folder / "settings.json") as draft:
        draft.write_text(json.dumps(settings, indent=1), encoding="utf-8")
    for stem, figure in plan.figures(summary, curves).items():
        with replacing(folder / f"{stem}.png") as draft:
            figure.savefig(draft, format="png", dpi=100)
    summary.attrs["text"] = f"{name}, {size} size, {repeats} of each run\n\n{as_text(summary, plan)}"
    return summary


def _collect(answers: Sequence[dict[str, Any]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Join the jobs' scores into one table, and their curves into another."""
    scores = []
    curves = []
    for answer in answers:
        scores += answer["scores"]
        curves += [pd.DataFrame(curve) for curve in answer["curves"]]
    return pd.DataFrame(scores), pd.concat(curves, ignore_index=True)


def _check_request(name: str, size: str, repeats: int | None, data: PathName | None) -> None:
    if name not in STUDIES:
        raise InputError(
            f"there is no study {quoted(name)}.{did_you_mean(name, STUDIES)} Use one of {', '.join(STUDIES)}."
        )
    if size not in SIZES:
        raise InputError(f"{quoted(size)} is not a size. Use {', '.join(SIZES)}.")
    if repeats is not None and not (isinstance(repeats, int) and 1 <= repeats <= MAX_REPEATS):
        raise InputError(
            f"cannot repeat {quoted(repeats)} times. Give a whole number from 1 to {MAX_REPEATS:,}."
        )
    takes_data = STUDIES[name].takes_data
    if data is None and takes_data:
        raise InputError(
            f"{name} needs the tunnel's field, with columns x, y, u and uv. Name it with --data."
        )
    if data is not None and not takes_data:
        raise InputError(f"{name} makes its own data. Leave --data out.")
