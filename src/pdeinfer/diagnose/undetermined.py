"""The fields that neither the conditions nor the data fix."""

from dataclasses import replace

from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete, open_axes, open_boundaries
from pdeinfer.outcomes.findings import Findings, Verdict
from pdeinfer.scales.frame import Frame

_MAX_SHARE = 0.2  # A field whose standard deviation is over this share of its scale says little.


def with_undetermined(problem: Problem, frame: Frame, findings: Findings) -> Findings:
    """Name those fields, with a warning that says what to add."""
    scales = zip(problem.fields, frame.scales, strict=True)
    fields = tuple(name for name, scale in scales if findings.uncertainty[name] > _MAX_SHARE * scale)
    if not fields or is_complete(problem):
        return findings
    places = [f"along {problem.coordinates[axis]}" for axis in open_axes(problem)]
    places += [f"at {name}" for name in open_boundaries(problem)]
    missing = f"conditions {' and '.join(places)}" if places else "equations"
    warning = Verdict(f"Left undetermined: {', '.join(fields)}. Add {missing}, or measurements.")
    return replace(findings, undetermined=fields, warnings=(*findings.warnings, warning))
