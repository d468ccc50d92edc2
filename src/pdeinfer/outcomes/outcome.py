"""What each method returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.posterior import Posterior

# For each of ArviZ's groups and each variable in it: its dimensions, and its values.
Draws = Mapping[str, Mapping[str, tuple[str, np.ndarray]]]


@dataclass(frozen=True)
class Outcome:
    """The result of one method."""

    problem: Problem  # with the bases that its functions were given
    posteriors: Sequence[Posterior]  # for each experiment
    findings: Findings
    method: str
    reason: str
    distribution: Gaussian = field(default_factory=Gaussian.none)  # of the unknowns, where the equations hold
    sampled: Callable[["Outcome"], "Outcome"] | None = None  # replaces the posterior by draws from NUTS
    # Fits nearly the same rows again, more quickly than from the start.
    again: Callable[[Measurements], "Outcome"] | None = None
    data: Measurements | None = None  # the fitted rows, with the errors that were found in them
    draws: Draws = field(default_factory=dict)
    is_resolved: bool = True  # if not, another representation of the fields may do better
    has_discrepancy: bool = False  # whether the fit included a model discrepancy

    def with_warning(self, warning: str) -> "Outcome":
        """The outcome with one more warning, which comes first."""
        return replace(self, findings=replace(self.findings, warnings=(warning, *self.findings.warnings)))
