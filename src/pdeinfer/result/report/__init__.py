"""A result as one page of HTML, which has no script and asks for nothing outside itself."""

import base64
import shlex
from typing import Any

import jinja2
import tomli_w
from markupsafe import Markup

from pdeinfer.model.experiments import declared
from pdeinfer.result.figures import PARTS, as_png
from pdeinfer.result.figures.view import View
from pdeinfer.result.record import Record
from pdeinfer.result.report.answer import answer, hot_spots, listed
from pdeinfer.result.report.typeset import Typesetter, symbol
from pdeinfer.result.residuals import MOST_ROWS
from pdeinfer.result.summary import rounded

_MOST_LISTED = 1000  # wild values, or tables
_ASSUMES = {
    "prior": "The equations may be wrong. The data decides how far, and the bands allow for it.",
    "pinn": "The equations hold. Conditions may be missing, and the data then stands in for them.",
    "solver": "The equations hold, and their conditions are complete.",
}


def page(record: Record, is_whole: bool = True) -> str:
    """A whole document, or the part of it that a notebook shows."""
    problem, findings, view = record.problem, record.findings, View(record)
    description, typesetter = problem.description, Typesetter(problem)
    typeset, entries = typesetter.relation, problem.to_dict()
    for table in (table for table in entries.get("tables", {}).values() if "path" in table):
        table.pop("data", None)
    for unknown in entries.get("unknowns", {}).values():
        unknown.pop("basis", None)
    noises = {(k, v): None for own in description.data for k, v in own.noise.items() if isinstance(v, str)}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters |= {"symbol": lambda name: Markup("<math>{}</math>").format(symbol(name))}
    figures = {
        part: [(panel, base64.b64encode(as_png(panel)).decode()) for panel in panels(view)]
        for part, panels in PARTS.items()
    }
    return environment.get_template("page.html" if is_whole else "article.html").render(
        record=record,
        findings=findings,
        problem=problem,
        title=_title(record),
        answer=answer(record),
        assumes=_ASSUMES[record.method],
        equations=[(text, typeset(text)) for text in description.equations],
        conditions=[(text, typeset(text)) for text in description.conditions],
        definitions=[(f"{k} = {v}", typeset(f"{k} = {v}")) for k, v in description.define.items()],
        holes=[(text, typesetter.labelled(f"{name}:", text)) for name, text in description.holes.items()],
        noises=[(text, typesetter.labelled(f"sd of {name} =", text)) for name, text in noises],
        declared=declared,
        estimates=[(name, e, *rounded(e)) for name, e in {**findings.unknowns, **findings.derived}.items()],
        residuals=view.residuals,
        departures=[(typeset(own.relation), own, own.share) for own in findings.departures],
        hot_spots=hot_spots(view) if findings.physics_contradicted and not record.has_model_error else [],
        figures=figures,
        source=tomli_w.dumps(entries),
        command=_command(record),
        most_rows=MOST_ROWS,
        most_listed=_MOST_LISTED,
    )


def _title(record: Record) -> str:
    problem, description = record.problem, record.problem.description
    sought = listed([*description.unknowns][:6] or [*problem.fields][:6])
    return (
        f"{sought} from measurements of {listed([*record.data.quantities][:6])}"
        if record.data
        else f"A solution for {sought}"
    )


def _command(record: Record) -> str:
    request, settings = record.request, dict[str, Any](record.settings)
    words = ["pdeinfer", "fit" if record.data else "solve", "problem.toml", *request.data]
    words += ["--method", request.method, "--seed", str(record.seed)]
    for option, own in ({"prior": settings} if "kind" in settings else settings).items():
        texts = {
            key: "x".join(map(str, v)) if isinstance(v, list) else str(v).lower() for key, v in own.items()
        }
        words += [f"--{option}", ",".join([texts.pop("kind"), *map("=".join, texts.items())])]
    words += ["--posterior", request.posterior] * (request.posterior != "fast")
    words += ["--accuracy", str(request.accuracy)] * bool(request.accuracy)
    words += ["--keep-wild"] * (request.keep_wild and bool(record.data))
    return shlex.join([*words, "--out", "result.nc"])
