"""A result as one page of HTML, which has no script and asks for nothing outside itself."""

import base64
import shlex
from collections.abc import Mapping
from typing import Any

import jinja2
import tomli_w
from markupsafe import Markup

from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.result import errors
from pdeinfer.result.figures import PARTS, as_png
from pdeinfer.result.figures.panel import Panel
from pdeinfer.result.figures.view import View
from pdeinfer.result.record import Record
from pdeinfer.result.report.answer import MAX_NAMED, answer, largest_misfits, listed
from pdeinfer.result.report.typeset import Typesetter, symbol
from pdeinfer.result.residuals import MAX_ROWS
from pdeinfer.result.summary import rounded

_MAX_LISTED = 1000  # outliers, or tables
_ASSUMPTIONS = {
    "prior": "The equations may be wrong. The data decides how far, and the bands allow for it.",
    "pinn": "The equations hold. Conditions may be missing, and the data then stands in for them.",
    "solver": "The equations hold, and their conditions are complete.",
}


def page(record: Record, is_whole: bool = True) -> str:
    """Render a whole HTML document, or only the article that a notebook shows."""
    findings = record.findings
    view = View(record)
    typesetter = Typesetter(record.problem)
    estimates = {**findings.unknowns, **findings.derived}
    misfit_is_in_residuals = findings.physics_contradicted and not record.has_discrepancy
    template = _environment().get_template("page.html" if is_whole else "article.html")
    return template.render(
        record=record,
        findings=findings,
        problem=record.problem,
        title=_title(record),
        answer=answer(record),
        assumptions=_ASSUMPTIONS[record.method],
        **_formulas(record.problem, typesetter),
        declared=declared,
        estimates=[(name, estimate, *rounded(estimate)) for name, estimate in estimates.items()],
        found_errors=errors.sentences(record),
        all_residuals=view.residuals,
        departures=[
            (typesetter.relation(departure.relation), departure) for departure in findings.departures
        ],
        largest_misfits=largest_misfits(view) if misfit_is_in_residuals else [],
        names=view.names,
        figures=_figures(view),
        source=_problem_text(record.problem),
        command=_command(record),
        has_limits=any(rows.is_censored.any() for rows in record.data.quantities.values()),
        max_rows=MAX_ROWS,
        max_listed=_MAX_LISTED,
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["symbol"] = lambda name: Markup("<math>{}</math>").format(symbol(name))
    return environment


def _formulas(problem: Problem, typesetter: Typesetter) -> dict[str, list[tuple[str, Markup]]]:
    """Return the problem's formulas by section, each as its text and its MathML."""
    description = problem.description
    definitions = [f"{name} = {text}" for name, text in description.define.items()]
    noises = []
    for source in description.data:
        for name, noise in source.noise_entries.items():
            if isinstance(noise.sd, str) and (name, noise.sd) not in noises:
                noises.append((name, noise.sd))
    return {
        "equations": [(text, typesetter.relation(text)) for text in description.equations],
        "conditions": [(text, typesetter.relation(text)) for text in description.conditions],
        "definitions": [(text, typesetter.relation(text)) for text in definitions],
        "holes": _labelled(typesetter, description.holes),
        "boundaries": _labelled(typesetter, description.boundaries),
        "regions": _labelled(typesetter, description.regions),
        "noises": [(text, typesetter.labelled(f"sd of {name} =", text)) for name, text in noises],
    }


def _labelled(typesetter: Typesetter, tests: Mapping[str, str]) -> list[tuple[str, Markup]]:
    return [(text, typesetter.labelled(f"{name}:", text)) for name, text in tests.items()]


def _figures(view: View) -> dict[str, list[tuple[Panel, str]]]:
    """Return the panels of each part, each with its PNG in base64."""
    figures = {}
    for part, panels in PARTS.items():
        figures[part] = [(panel, base64.b64encode(as_png(panel)).decode()) for panel in panels(view)]
    return figures


def _problem_text(problem: Problem) -> str:
    """Return the problem as TOML, without what the fit added: the tables read from files, and the bases."""
    entries = problem.to_dict()
    for table in entries.get("tables", {}).values():
        if "path" in table:
            table.pop("data", None)
    entries.get("geometry", {}).pop("data", None)
    for unknown in entries.get("unknowns", {}).values():
        unknown.pop("basis", None)
    return tomli_w.dumps(entries)


def _title(record: Record) -> str:
    problem = record.problem
    names = list(problem.description.unknowns) or list(problem.fields)
    sought = listed(names[:MAX_NAMED])
    if not record.data:
        return f"A solution for {sought}"
    measured = listed(list(record.data.quantities)[:MAX_NAMED])
    return f"{sought} from measurements of {measured}"


def _command(record: Record) -> str:
    """Return the command line that repeats the fit."""
    request = record.request
    words = ["pdeinfer", "fit" if record.data else "solve", "problem.toml", *request.data]
    words += ["--method", request.method, "--seed", str(record.seed)]
    # A prior's settings are stored at the top level, and each recipe's under the name of its option.
    published: dict[str, Any] = {"prior": record.settings} if "kind" in record.settings else record.settings
    for option, settings in published.items():
        words += [f"--{option}", _option_text(settings)]
    if request.posterior != "fast":
        words += ["--posterior", request.posterior]
    if request.accuracy:
        words += ["--accuracy", str(request.accuracy)]
    if request.keep_wild and record.data:
        words.append("--keep-wild")
    return shlex.join([*words, "--out", "result.nc"])


def _option_text(settings: dict[str, Any]) -> str:
    """Write a published method's settings as KIND,KEY=VALUE,..."""
    texts = {}
    for key, value in settings.items():
        texts[key] = "x".join(map(str, value)) if isinstance(value, list) else str(value).lower()
    kind = texts.pop("kind")
    pairs = [f"{key}={text}" for key, text in texts.items()]
    return ",".join([kind, *pairs])
