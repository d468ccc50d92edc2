"""A result in a few lines that a person can read. What went wrong, or surprised, comes first."""

import numpy as np

from pdeinfer.errors import quoted
from pdeinfer.model.experiments import declared
from pdeinfer.outcomes.findings import Estimate, Findings
from pdeinfer.result.record import Record

_NOTES = 6
_LISTED = 10
_CORRELATED = 0.7


def summary(record: Record) -> str:
    findings, data = record.findings, record.data
    lines = [] if findings.converged else ["NOT CONVERGED: do not rely on this result."]
    if findings.physics_contradicted:
        follows = " The fields follow the data, and their bands allow for that." * bool(
            findings.moved or record.method == "prior"
        )
        lines.append(f"The data contradicts the equations.{follows}")
    lines += [
        f"Warning: {warning}" for warning in (*findings.warnings, *data.warnings, *outlier_sentence(record))
    ]
    done = f"Fitted {len(data):,} measurement{'s' * (len(data) > 1)}" if data else "Solved"
    lines += [f"{done} in {record.seconds:.1f} s.", f"Method: {record.method}. {record.reason}"]
    lines += [f"Data: {note}." for note in data.notes[:_NOTES]]
    if len(data.notes) > _NOTES:
        lines.append(f"Data: and {len(data.notes) - _NOTES:,} more tables.")
    tables = (
        _estimates(record),
        _correlations(record),
        _functions(record),
        _sampling(record),
        _quantities(record),
        _departures(record),
    )
    return "\n\n".join("\n".join(part) for part in (lines, *tables) if part)


def outlier_sentence(record: Record) -> list[str]:
    """A sentence that lists the first rows set aside, if there are any."""
    rows = list(dict.fromkeys(wild.row for wild in record.findings.set_aside))
    tables: dict[str, list[str]] = {}
    for table, _, number in (row.rpartition(" ") for row in rows[:_LISTED]):
        tables.setdefault(table, []).append(number)
    listed = "; ".join(f"{table} {', '.join(numbers)}" for table, numbers in tables.items())
    more = f" and {len(rows) - _LISTED:,} more, which the report and --json list" * (len(rows) > _LISTED)
    sentence = (
        f"Set aside {len(rows):,} wild row{'s' * (len(rows) > 1)}, far from the fit and from all nearby"
    )
    return [f"{sentence}: {listed}{more}. --keep-wild fits every row."] if rows else []


def rounded(found: Estimate) -> list[str]:
    """The estimate and the ends of its interval, with two digits of the uncertainty."""
    share = found.sd / abs(found.estimate) if found.estimate and found.identified else 1
    share = 1e-3 if np.isnan(share) else share
    digits = int(np.clip(2 - np.floor(np.log10(share + 1e-300)), 3, 10))
    return [f"{value:.{digits}g}" for value in (found.estimate, found.low, found.high)]


def in_a_line(findings: Findings) -> str:
    """The estimates of a fit that is still at work."""
    parts = []
    for name, estimate in list(findings.unknowns.items())[:_LISTED]:
        value, low, high = rounded(estimate)
        parts.append(f"{name} = {value} ({low} to {high})")
    return f"Estimates so far: {', '.join(parts)}{', ...' * (len(findings.unknowns) > _LISTED)}"


def _estimates(record: Record) -> list[str]:
    findings, units, rows = (
        record.findings,
        record.problem.units,
        [["unknown", "estimate", "95% interval", ""]],
    )
    for name, found in {**findings.unknowns, **findings.derived}.items():
        value, low, high = rounded(found)
        notes = ["derived"] * (name in findings.derived)
        notes += ["NOT IDENTIFIED"] * (findings.converged and not found.identified)
        label = f"{name} [{units[declared(name)]}]" if declared(name) in units else name
        rows.append([label, value, "none" if np.isnan(found.sd) else f"{low} to {high}", ", ".join(notes)])
    return _aligned(rows)


def _correlations(record: Record) -> list[str]:
    names, matrix = list(record.findings.unknowns), record.findings.correlations
    pairs = [(matrix[i][j], names[j], names[i]) for i in range(len(names)) for j in range(i)]
    strong = sorted((pair for pair in pairs if abs(pair[0]) > _CORRELATED), key=lambda pair: -abs(pair[0]))
    listed = ", ".join(f"{a} with {b} {value:+.2f}" for value, a, b in strong[:_NOTES])
    return [f"  Correlated: {listed}"] if strong else []


def _functions(record: Record) -> list[str]:
    rows, units = [["function", "ranges over", "typical sd"]], record.problem.units
    for name, found in record.findings.functions.items():
        label = f"{name}({', '.join(record.problem.functions[declared(name)].of)})"
        label += f" [{units[declared(name)]}]" if declared(name) in units else ""
        rows.append([label, f"{found.least:.4g} to {found.most:.4g}", f"{found.sd:.2g}"])
    return _aligned(rows)


def _sampling(record: Record) -> list[str]:
    rows = [
        [name, f"{own.r_hat:.3f}", f"{own.effective:.0f}"] for name, own in record.findings.sampling.items()
    ]
    return _aligned([["drawn by NUTS", "R-hat", "effective draws"], *rows])


def _quantities(record: Record) -> list[str]:
    findings, units = record.findings, record.problem.units
    columns = {
        "typical sd" if record.data else "estimated error": findings.uncertainty,
        "moved from the physics by": findings.moved,
        "noise sd": findings.noise,
    }
    columns = {title: values for title, values in columns.items() if values}
    rows = [["quantity", *columns]]
    for name in dict.fromkeys([*record.problem.fields, *findings.noise]):
        cells = [f"{values[name]:.2g}" if name in values else "" for values in columns.values()]
        if name in findings.noise:
            cells[-1] += f" ({record.data.quantities[name].noise_is})"
        rows.append([f"{name} [{units[name]}]" if name in units else name, *cells])
    return _aligned(rows)


def _departures(record: Record) -> list[str]:
    rows = [["left - right", "largest term", "relation (mean sizes, in its own units)"]]
    for departure in record.findings.departures:
        rows.append(
            [
                f"{departure.residual:.2g}",
                f"{departure.largest_term:.2g}",
                quoted(departure.relation, 70)[1:-1],
            ]
        )
    return _aligned(rows)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows if len(rows) > 1]
