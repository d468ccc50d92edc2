"""The report's opening: the answer, in a few plain sentences."""

import numpy as np

from pdeinfer.model.experiments import declared
from pdeinfer.numerics.neighbours import Neighbours
from pdeinfer.result.figures.view import View
from pdeinfer.result.record import Record
from pdeinfer.result.summary import rounded

MAX_NAMED = 6  # unknowns or fields in one sentence or title
_ROWS_PER_NEIGHBOUR = 30  # Each residual is averaged with the nearest thirtieth of the rows.


def listed(words: list[str]) -> str:
    """Join words as in "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def answer(record: Record) -> list[str]:
    findings = record.findings
    if not findings.converged:
        return ["The fit did not converge. Do not rely on anything on this page."]
    precision = _precision_of_fields(record)
    if not record.data:
        return [f"The equations were solved with no data, which gives {precision or 'no field uniquely'}."]

    sentences = [*_constants(record), *_functions(record)]
    if precision:
        sentences.append(f"The equations and {len(record.data):,} measured values give {precision}, at 95%.")
    if findings.undetermined:
        sentences.append(f"They leave {listed(list(findings.undetermined))} undetermined.")
    sentences += _verdict(record)
    excluded = len({outlier.row for outlier in findings.set_aside})
    if excluded:
        sentences.append(f"{excluded:,} {'outliers were' if excluded > 1 else 'outlier was'} set aside.")
    return sentences


def _unit(record: Record, name: str) -> str:
    units = record.problem.units
    return f" {units[declared(name)]}" if declared(name) in units else ""


def _half_width(record: Record, name: str, sd: float) -> str:
    """Format two standard deviations to two digits, as in "±1,200 Pa"."""
    two_digits = float(f"{2 * sd:.2g}")
    return f"±{two_digits:,g}{_unit(record, name)}"


def _constants(record: Record) -> list[str]:
    """Describe the estimates. Of too many, only those that all experiments share are described."""
    estimates = {**record.findings.unknowns, **record.findings.derived}
    names = list(estimates)
    shared = [name for name in names if name == declared(name)]
    if len(names) > MAX_NAMED and shared:
        names = shared
    sentences = []
    for name in names[:MAX_NAMED]:
        estimate = estimates[name]
        if not estimate.identified:
            sentences.append(f"The data does not determine {name}.")
            continue
        value, low, high = rounded(estimate)
        interval = "" if np.isnan(estimate.sd) else f", with a 95% interval from {low} to {high}"
        sentences.append(f"{name} is {value}{_unit(record, name)}{interval}.")
    return sentences


def _functions(record: Record) -> list[str]:
    return [
        f"{name} ranges from {function.least:.3g} to {function.most:.3g}{_unit(record, name)}, and is "
        f"typically known to {_half_width(record, name, function.sd)}."
        for name, function in list(record.findings.functions.items())[:MAX_NAMED]
    ]


def _precision_of_fields(record: Record) -> str:
    findings = record.findings
    phrases = []
    for name in record.problem.fields:
        if name in findings.uncertainty and name not in findings.undetermined:
            phrases.append(f"{name} to within about {_half_width(record, name, findings.uncertainty[name])}")
    return listed(phrases[:MAX_NAMED])


def _verdict(record: Record) -> list[str]:
    findings = record.findings
    if record.settings:
        return []  # The published methods make no test.
    if not findings.physics_contradicted:
        return ["The data is consistent with the equations."]
    sentences = ["The data contradicts the equations."]
    equations = findings.departures[: len(record.problem.equations)]
    if len(equations) > 1:
        worst = max(equations, key=lambda departure: departure.share)
        sentences.append(f"It departs most from {worst.relation}, by {worst.share:.0%} of the largest term.")
    if record.has_discrepancy:
        sentences.append("The fields follow the data, and their bands allow for that.")
    if findings.unknowns and record.request.method == "auto":
        sentences.append("The intervals were widened to allow for model error.")
    return sentences


def largest_misfits(view: View) -> list[str]:
    """Say where the smoothed residual of each measured quantity is largest."""
    sentences = []
    for residuals in view.residuals:
        rows = np.arange(len(residuals.misfit))
        if len(rows) < 2:
            continue
        neighbours = Neighbours(residuals.points, view.problem.has_experiments)
        nearest = neighbours.of(rows, len(rows) // _ROWS_PER_NEIGHBOUR + 1)
        windows = np.column_stack([rows, nearest])
        smoothed = np.nan_to_num(residuals.misfit)[windows].mean(axis=1)
        worst = np.argmax(np.abs(smoothed))
        place = view.record.describe_point(residuals.points[worst], digits=3, quantity=residuals.name)
        side = "above" if smoothed[worst] > 0 else "below"
        sentences.append(
            f"The measured {residuals.name} is furthest off around {place}: "
            f"{abs(smoothed[worst]):.2g} {side} the fit."
        )
    return sentences
