"""What a result comes to, in a few plain sentences."""

import numpy as np

from pdeinfer.model.experiments import declared
from pdeinfer.numerics.neighbours import Neighbours
from pdeinfer.result.figures.view import View
from pdeinfer.result.record import Record
from pdeinfer.result.summary import rounded

_MOST = 6  # unknowns or fields that are named


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def answer(record: Record) -> list[str]:
    findings, problem = record.findings, record.problem

    def unit(name: str) -> str:
        return f" {problem.units[declared(name)]}" if declared(name) in problem.units else ""

    if not findings.converged:
        return ["The fit did not converge. Do not rely on anything on this page."]
    sentences = []
    estimates = {**findings.unknowns, **findings.derived}
    shared = [name for name in estimates if name == declared(name)]
    for name, found in [
        (name, estimates[name]) for name in (shared if len(estimates) > _MOST and shared else estimates)
    ][:_MOST]:
        value, low, high = rounded(found)
        interval = "" if np.isnan(found.sd) else f", with a 95% interval from {low} to {high}"
        sentence = f"{name} is {value}{unit(name)}{interval}."
        sentences.append(sentence if found.identified else f"The data does not determine {name}.")
    for name, own in list(findings.functions.items())[:_MOST]:
        sentences.append(
            f"{name} ranges from {own.least:.3g} to {own.most:.3g}{unit(name)}, and is typically known to "
            f"±{_two_digits(2 * own.sd)}{unit(name)}."
        )
    known = [
        name for name in problem.fields if name not in findings.undetermined and name in findings.uncertainty
    ]
    doubts = listed(
        [
            f"{name} to within about ±{_two_digits(2 * findings.uncertainty[name])}{unit(name)}"
            for name in known[:_MOST]
        ]
    )
    if not record.data:
        return [f"The equations were solved with no data, which gives {doubts or 'no field uniquely'}."]
    if doubts:
        sentences.append(f"The equations and {len(record.data):,} measured values give {doubts}, at 95%.")
    if findings.undetermined:
        sentences.append(f"They leave {listed(list(findings.undetermined))} undetermined.")
    sentences += _verdict(record)
    if count := len({wild.row for wild in findings.set_aside}):
        sentences.append(f"{count:,} wild {'rows were' if count > 1 else 'row was'} set aside.")
    return sentences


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
    if record.has_model_error:
        sentences.append("The fields follow the data, and their bands allow for that.")
    if findings.unknowns and record.request.method == "auto":
        sentences.append("The intervals were widened to allow for model error.")
    return sentences


def hot_spots(view: View) -> list[str]:
    """Where each measured quantity is furthest from a fit that obeys the equations."""
    sentences = []
    for own in (own for own in view.residuals if len(own.misfit) > 1):
        rows = np.arange(len(own.misfit))
        around = np.column_stack(
            [rows, Neighbours(own.points, view.problem.has_experiments).of(rows, len(rows) // 30 + 1)]
        )
        smooth = np.nan_to_num(own.misfit)[around].mean(axis=1)
        row = np.argmax(np.abs(smooth))
        place = view.record.described(own.points[row], 3)
        side = "above" if smooth[row] > 0 else "below"
        sentences.append(
            f"The measured {own.name} is furthest off around {place}: {abs(smooth[row]):.2g} {side} the fit."
        )
    return sentences
