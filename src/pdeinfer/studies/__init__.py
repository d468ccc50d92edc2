"""The two papers' experiments. Each is a table of settings that runs through the public functions."""

import json
from os import PathLike
from pathlib import Path

import pandas as pd

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.output import replacing
from pdeinfer.output.tables import write_table
from pdeinfer.output.text import EXACT
from pdeinfer.progress import Report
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
MOST_REPEATS = 1000


def conduct(
    name: str,
    out: Path,
    size: str,
    repeats: int | None,
    data: str | PathLike[str] | None,
    scheduler: str | None,
    report: Report,
) -> pd.DataFrame:
    if name not in STUDIES:
        raise InputError(
            f"there is no study {quoted(name)}.{did_you_mean(name, STUDIES)} Use one of {', '.join(STUDIES)}."
        )
    if size not in SIZES:
        raise InputError(f"{quoted(size)} is not a size. Use {', '.join(SIZES)}.")
    if repeats is not None and not (isinstance(repeats, int) and 1 <= repeats <= MOST_REPEATS):
        raise InputError(
            f"cannot repeat {quoted(repeats)} times. Give a whole number from 1 to {MOST_REPEATS:,}."
        )
    study = STUDIES[name]
    if data is None and study.takes_data:
        raise InputError(
            f"{name} needs the tunnel's field, with columns x, y, u and uv. Name it with --data."
        )
    if data is not None and not study.takes_data:
        raise InputError(f"{name} makes its own data. Leave --data out.")
    repeats = repeats or study.repeats[SIZES.index(size)]
    jobs = study.jobs(size, repeats, Path(data) if data else None)
    answers = run_all(jobs, out, scheduler, report)
    if failed := [answer["error"] for answer in answers if "error" in answer]:
        raise InputError(
            f"{len(failed):,} of {len(jobs):,} runs failed, and the others are saved. The first: {failed[0]}"
        )

    report("Drawing")
    runs = pd.DataFrame([row for answer in answers for row in answer["scores"]])
    curves = pd.concat(
        [pd.DataFrame(curve) for answer in answers for curve in answer["curves"]], ignore_index=True
    )
    summary = summarised(runs, study)
    for stem, table in {"runs": runs, "summary": summary, "curves": curves}.items():
        write_table(table, out / f"{stem}.csv", numbers=EXACT)
    settings = [job.settings for job in jobs if job.settings["repeat"] == 0]
    with replacing(out / "settings.json") as draft:
        ran = {"study": name, "size": size, "repeats": repeats, "versions": versions(), "runs": settings}
        draft.write_text(json.dumps(ran, indent=1), encoding="utf-8")
    for stem, figure in study.figures(summary, curves).items():
        with replacing(out / f"{stem}.png") as draft:
            figure.savefig(draft, format="png", dpi=100)
    summary.attrs["text"] = f"{name}, {size} size, {repeats} of each run\n\n{as_text(summary, study)}"
    return summary
