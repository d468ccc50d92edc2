"""A result in a few lines that a person can read. What went wrong, or surprised, comes first."""

import numpy as np

from pdeinfer.errors import quoted
from pdeinfer.model.experiments import declared
from pdeinfer.outcomes.findings import Estimate, Findings
from pdeinfer.result import errors
from pdeinfer.result.record import Record

_MAX_NOTES = 6
_MAX_PAIRS = 6  # of correlated unknowns
_MAX_LISTED = 10  # outliers, or estimates in one line
_STRONG_CORRELATION = 0.7
_RELATION_WIDTH = 70  # characters


def summary(record: Record) -> str:
    sections = (
        _headlines(record),
        _estimates(record),
        _correlations(record),
        _functions(record),
        _sampling(record),
        _quantities(record),
        _departures(record),
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def counted(count: int, noun: str) -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}s" if count > 1 else f"{count:,} {noun}"


def outlier_sentence(record: Record) -> list[str]:
    """Return a sentence that lists the first rows excluded as outliers, or nothing if there are none."""
    rows = list(dict.fromkeys(outlier.row for outlier in record.findings.set_aside))
    if not rows:
        return []
    # A row reads "run.csv, line 12". Rows of one table are listed together.
    numbers_by_table: dict[str, list[str]] = {}
    for row in rows[:_MAX_LISTED]:
        table, _, number = row.rpartition(" ")
        numbers_by_table.setdefault(table, []).append(number)
    listed = "; ".join(f"{table} {', '.join(numbers)}" for table, numbers in numbers_by_table.items())
    if len(rows) > _MAX_LISTED:
        listed += f" and {len(rows) - _MAX_LISTED:,} more, which the report and --json list"
    sentence = f"Set aside {counted(len(rows), 'outlier')}, far from the fit and from all nearby"
    return [f"{sentence}: {listed}. --keep-wild fits every row."]


def rounded(estimate: Estimate) -> list[str]:
    """Format an estimate and the ends of its interval, with enough digits to show two of its sd."""
    relative_sd = 1.0
    if estimate.estimate and estimate.identified:
        relative_sd = estimate.sd / abs(estimate.estimate)
    if np.isnan(relative_sd):
        relative_sd = 1e-3  # An estimate with no sd gets five digits.
    digits = int(np.clip(2 - np.floor(np.log10(relative_sd + 1e-300)), 3, 10))
    return [f"{value:.{digits}g}" for value in (estimate.estimate, estimate.low, estimate.high)]


def in_a_line(findings: Findings) -> str:
    """Return one line with the estimates of a fit that is still running."""
    phrases = []
    for name, estimate in list(findings.unknowns.items())[:_MAX_LISTED]:
        value, low, high = rounded(estimate)
        phrases.append(f"{name} = {value} ({low} to {high})")
    if len(findings.unknowns) > _MAX_LISTED:
        phrases.append("...")
    return f"Estimates so far: {', '.join(phrases)}"


def _headlines(record: Record) -> list[str]:
    """Return the warnings, and then what was done and with which data."""
    findings = record.findings
    data = record.data
    lines = []
    if not findings.converged:
        lines.append("NOT CONVERGED: do not rely on this result.")
    if findings.physics_contradicted:
        verdict = "The data contradicts the equations."
        if findings.moved or record.method == "prior":
            verdict += " The fields follow the data, and their bands allow for that."
        lines.append(verdict)
    for warning in (*findings.warnings, *data.warnings, *outlier_sentence(record)):
        lines.append(f"Warning: {warning}")
    lines += errors.sentences(record)
    done = f"Fitted {counted(len(data), 'measurement')}" if data else "Solved"
    lines.append(f"{done} in {record.seconds:.1f} s.")
    lines.append(f"Method: {record.method}. {record.reason}")
    lines += [f"Data: {note}." for note in data.notes[:_MAX_NOTES]]
    if len(data.notes) > _MAX_NOTES:
        lines.append(f"Data: and {len(data.notes) - _MAX_NOTES:,} more tables.")
    return lines


def _estimates(record: Record) -> list[str]:
    findings = record.findings
    rows = [["unknown", "estimate", "95% interval", ""]]
    for name, estimate in {**findings.unknowns, **findings.derived}.items():
        value, low, high = rounded(estimate)
        interval = "none" if np.isnan(estimate.sd) else f"{low} to {high}"
        notes = []
        if name in findings.derived:
            notes.append("derived")
        if findings.converged and not estimate.identified:
            notes.append("NOT IDENTIFIED")
        rows.append([name + _unit_suffix(record, declared(name)), value, interval, ", ".join(notes)])
    return _aligned(rows)


def _correlations(record: Record) -> list[str]:
    names = list(record.findings.unknowns)
    strong = []
    for i in range(len(names)):
        for j in range(i):
            correlation = record.findings.correlations[i][j]
            if abs(correlation) > _STRONG_CORRELATION:
                strong.append((correlation, names[j], names[i]))
    if not strong:
        return []
    strong.sort(key=lambda pair: -abs(pair[0]))
    phrases = [f"{first} with {second} {value:+.2f}" for value, first, second in strong[:_MAX_PAIRS]]
    return [f"  Correlated: {', '.join(phrases)}"]


def _functions(record: Record) -> list[str]:
    rows = [["function", "ranges over", "typical sd"]]
    for name, function in record.findings.functions.items():
        arguments = ", ".join(record.problem.functions[declared(name)].of)
        label = f"{name}({arguments}){_unit_suffix(record, declared(name))}"
        rows.append([label, f"{function.least:.4g} to {function.most:.4g}", f"{function.sd:.2g}"])
    return _aligned(rows)


def _sampling(record: Record) -> list[str]:
    rows = [["drawn by NUTS", "R-hat", "effective draws"]]
    for name, diagnosis in record.findings.sampling.items():
        rows.append([name, f"{diagnosis.r_hat:.3f}", f"{diagnosis.effective:.0f}"])
    return _aligned(rows)


def _quantities(record: Record) -> list[str]:
    findings = record.findings
    uncertainty_title = "typical sd" if record.data else "estimated error"
    columns = {
        uncertainty_title: findings.uncertainty,
        "moved from the physics by": findings.moved,
        "noise sd": findings.noise,
    }
    columns = {title: values for title, values in columns.items() if values}
    if not columns:
        return []
    rows = [["quantity", *columns]]
    for name in dict.fromkeys([*record.problem.fields, *findings.noise]):
        cells = [f"{values[name]:.2g}" if name in values else "" for values in columns.values()]
        if name in findings.noise:
            cells[-1] += f" ({_noise_is(record, name)})"
        rows.append([name + _unit_suffix(record, name), *cells])
    return _aligned(rows)


def _noise_is(record: Record, name: str) -> str:
    errors = record.data.errors_of(name)
    words = [record.data.quantities[name].noise_is]
    if errors.power or errors.kind != "gaussian":
        words.append("RMS over the rows")
    if errors.cumulative:
        words.append("of an increment")
    return ", ".join(words)


def _departures(record: Record) -> list[str]:
    rows = [["left - right", "largest term", "relation (mean sizes, in its own units)"]]
    for departure in record.findings.departures:
        relation = quoted(departure.relation, _RELATION_WIDTH)[1:-1]  # shortened, without the quotes
        rows.append([f"{departure.residual:.2g}", f"{departure.largest_term:.2g}", relation])
    return _aligned(rows)


def _unit_suffix(record: Record, name: str) -> str:
    units = record.problem.units
    return f" [{units[name]}]" if name in units else ""


def _aligned(rows: list[list[str]]) -> list[str]:
    """Lay out a table whose first row is its header. A header alone gives no lines."""
    if len(rows) == 1:
        return []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  " + "   ".join(cells).rstrip())
    return lines
