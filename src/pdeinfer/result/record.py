"""The data that a result holds, without the methods that present it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pdeinfer.data.points import needs
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.experiments import COLUMN
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.outcome import Draws
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.request import Request
from pdeinfer.scales.axis import Axis


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    problem: Problem
    data: Measurements
    posteriors: tuple[Posterior, ...]  # for each experiment
    findings: Findings
    method: str
    reason: str  # what was chosen and why, in a sentence
    settings: dict[str, object]  # of a published method; empty for the default methods
    seed: int
    seconds: float
    request: Request
    chains: Draws = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # of the numerical methods, as plain JSON

    def __post_init__(self) -> None:
        object.__setattr__(self, "problem", self.problem.placed_by(self.findings.estimates))

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes of a record that has one experiment, in real coordinates."""
        pairs = zip(self.posterior.axes, self.problem.extent.values(), strict=True)
        return tuple(axis.onto(*ends) for axis, ends in pairs)

    @property
    def posterior(self) -> Posterior:
        """The posterior of a record that has one experiment."""
        (only,) = self.posteriors
        return only

    @property
    def has_discrepancy(self) -> bool:
        """Whether the fields were free to leave the equations, and their bands allow for that.

        `auto` estimates a model discrepancy once the data contradicts the equations. If that failed, there
        are no departures.
        """
        if not self.data or not self.findings.departures:
            return False
        auto_added_discrepancy = self.request.method == "auto" and self.findings.physics_contradicted
        return self.method == "prior" or auto_added_discrepancy

    @cached_property
    def parts(self) -> tuple["Record", ...]:
        """A record for each experiment, with only its data, posterior and outliers."""
        if not self.problem.has_experiments:
            return (self,)
        parts = []
        experiments = zip(self.problem.experiments, self.data.parts, self.posteriors, strict=True)
        for index, (problem, data, posterior) in enumerate(experiments):
            # A point's last entry is the index of its experiment.
            outliers = tuple(
                replace(outlier, point=outlier.point[:-1])
                for outlier in self.findings.set_aside
                if outlier.point[-1] == index
            )
            findings = replace(self.findings, set_aside=outliers)
            part = replace(self, problem=problem, data=data, posteriors=(posterior,), findings=findings)
            parts.append(part)
        return tuple(parts)

    def place(self, point: Sequence[float], quantity: str = "") -> dict[str, float | str]:
        """Return a point's coordinates by name, and the name of its experiment if there are several.

        With a `quantity`, the coordinates that it does not depend on are left out.
        """
        names = needs(self.problem, quantity) if quantity else self.problem.coordinates
        pairs = zip(self.problem.coordinates, point, strict=False)
        place: dict[str, float | str] = {name: x for name, x in pairs if name in names}
        if self.problem.has_experiments:
            place[COLUMN] = self.problem.experiments[int(point[-1])].name
        return place

    def describe_point(self, point: Sequence[float], digits: int, quantity: str = "") -> str:
        """Return text such as "x = 0.5, experiment B"."""
        phrases = []
        for name, value in self.place(point, quantity).items():
            if isinstance(value, str):
                phrases.append(f"{name} {value}")
            else:
                phrases.append(f"{name} = {value:.{digits}g}")
        return ", ".join(phrases)
