"""All that a result consists of."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.experiments import COLUMN
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.outcome import Draws
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.request import Request


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    problem: Problem
    data: Measurements
    posteriors: tuple[Posterior, ...]  # for each experiment
    findings: Findings
    method: str
    reason: str  # what was chosen and why, in a sentence
    settings: dict[str, object]  # of a prior that is not the default
    seed: int
    seconds: float
    request: Request
    chains: Draws = field(default_factory=dict)

    @property
    def posterior(self) -> Posterior:
        """Of its only experiment."""
        (only,) = self.posteriors
        return only

    @property
    def has_model_error(self) -> bool:
        """Whether the fields were free to leave the equations, and their bands allow for that.

        `auto` frees them once the data contradicts the equations. It left no departures if that failed.
        """
        was_freed = self.request.method == "auto" and self.findings.physics_contradicted
        return bool(self.data and self.findings.departures) and (self.method == "prior" or was_freed)

    @cached_property
    def parts(self) -> tuple["Record", ...]:
        """A record of each experiment alone, with the findings of all."""
        if not self.problem.has_experiments:
            return (self,)
        found, each = [], zip(self.problem.experiments, self.data.parts, self.posteriors, strict=True)
        for k, (problem, data, posterior) in enumerate(each):
            wild = tuple(replace(w, point=w.point[:-1]) for w in self.findings.set_aside if w.point[-1] == k)
            findings = replace(self.findings, set_aside=wild)
            found.append(
                replace(self, problem=problem, data=data, posteriors=(posterior,), findings=findings)
            )
        return tuple(found)

    def place(self, point: Sequence[float]) -> dict[str, float | str]:
        """A point's coordinates by name, and its experiment."""
        own = dict[str, float | str](zip(self.problem.coordinates, point, strict=False))
        return (
            own | {COLUMN: self.problem.experiments[int(point[-1])].name}
            if self.problem.has_experiments
            else own
        )

    def described(self, point: Sequence[float], digits: int) -> str:
        pairs = self.place(point).items()
        return ", ".join(f"{k} {x}" if isinstance(x, str) else f"{k} = {x:.{digits}g}" for k, x in pairs)
