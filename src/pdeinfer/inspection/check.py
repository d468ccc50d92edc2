"""What `check` returns, and what `fit` shows of it before it starts."""

import itertools
from dataclasses import asdict, dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.inspection.conditions import missing_conditions
from pdeinfer.inspection.data import Measured, Range, Table, likely_mistakes, tables_of
from pdeinfer.inspection.equations import as_read
from pdeinfer.inspection.shape import Shape
from pdeinfer.model import Problem, Relation
from pdeinfer.observe.noise import check_before
from pdeinfer.scales.sizes import first_frame
from pdeinfer.workflow.choice import Choice, choose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLES_BEFORE_A_FIT, _TABLES_IN_A_CHECK = 6, 50
_LONGEST_FORMULA = 400  # characters, in the text


@dataclass(frozen=True, repr=False)
class Check:
    """A problem and its data as they were read, and the method that a fit would start with."""

    problem: Problem
    data: Measurements
    choice: Choice | None  # None for a published method

    @classmethod
    def of(cls, problem: Problem, data: Measurements, method: str | None) -> "Check":
        """Raises `InputError` where a fit could not start. `method` is None for a published one."""
        check_before(problem, data)
        return cls(problem, data, choose(problem, method, bool(data)) if method else None)

    def try_formulas(self) -> None:
        """Take the fit's first step, which finds the scales and refuses a formula with no finite value."""
        if self.method == "solver" and not (self.data and self.problem.unknowns):
            return  # The solver alone needs no scales.
        for experiment in self.problem.experiments:
            first_frame(experiment, {}, {}, np.random.default_rng(0))

    @property
    def method(self) -> str | None:
        return self.choice.method if self.choice else None

    @property
    def missing_conditions(self) -> list[str]:
        return missing_conditions(self.problem)

    @property
    def unmeasured(self) -> list[str]:
        """The fields that no table has a value of."""
        return [name for name in self.problem.fields if name not in self.data.quantities]

    @property
    def measured(self) -> dict[str, Measured]:
        return {name: Measured.of(self.problem, name, rows) for name, rows in self.data.quantities.items()}

    @property
    def warnings(self) -> list[str]:
        mistakes = likely_mistakes(self.problem, self.data) if self.data else ()
        return list(dict.fromkeys([*self.data.warnings, *mistakes]))

    def to_dict(self) -> dict[str, Any]:
        """What `check --json` prints."""
        problem = self.problem
        return {
            "fields": list(problem.fields),
            "domain": {name: list(ends) for name, ends in problem.domain.items()},
            **asdict(Shape.of(problem)),
            "units": dict(problem.units),
            "unknowns": list(problem.description.unknowns),
            "experiments": [experiment.name for experiment in problem.experiments if experiment.name],
            "equations": [self._relation(equation) for equation in problem.equations],
            "conditions": [self._relation(condition) for condition in problem.conditions],
            "missing_conditions": self.missing_conditions,
            "observations": len(self.data),
            "data": [asdict(table) for table in tables_of(problem, self.data)],
            "measured": {name: asdict(quantity) for name, quantity in self.measured.items()},
            "unmeasured": self.unmeasured,
            "method": self.method,
            "reason": self.choice.reason if self.choice else None,
            "warnings": self.warnings,
        }

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Draw the shape with its named boundaries, its regions and the sensors. Save it, given a path."""
        from pdeinfer.result.figures import save, stacked
        from pdeinfer.result.figures.meshes.names import Names

        data = self.data.parts[0] if self.problem.has_experiments and self.data else self.data
        names = Names.of(self.problem.experiments[0], data, {})
        if names is None:
            raise InputError(
                "this problem has no shape to draw. That takes two or three coordinates of space, "
                "with a geometry, fixed holes or named parts."
            )
        figure = stacked([names.panel])
        if path is not None:
            save(figure, path)
        return figure

    def before_fit(self) -> str:
        """The part of the text that `fit` shows."""
        lines = [*self._data_lines(_TABLES_BEFORE_A_FIT), *self._method_lines()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        parts = (
            self._name_lines(),
            Shape.of(self.problem).lines(len(self.problem.domain.space)),
            self._physics_lines(),
            self._data_lines(_TABLES_IN_A_CHECK),
            self._method_lines(),
        )
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _relation(self, relation: Relation) -> dict[str, str]:
        return {"text": relation.text, "residual": as_read(self.problem, relation)}

    def _name_lines(self) -> list[str]:
        problem = self.problem
        ranges = []
        for name, ends in problem.domain.items():
            written = zip(ends, problem.dimensions.ends[name], problem.description.ranges[name], strict=True)
            low, high = (f"{value:.6g}" if end.is_number else text for value, end, text in written)
            periodic = " (periodic)" * (name in problem.periodic)
            ranges.append(f"{self._with_unit(name)} from {low} to {high}{periodic}")
        lists = {
            "Fields": [self._with_unit(name) for name in problem.fields],
            "Domain": ranges,
            "Unknowns": [self._with_unit(name) for name in problem.description.unknowns],
            "Experiments": [experiment.name for experiment in problem.experiments if experiment.name],
        }
        return [f"{title}: {', '.join(items)}" for title, items in lists.items() if items]

    def _with_unit(self, name: str) -> str:
        return f"{name} [{self.problem.units[name]}]" if name in self.problem.units else name

    def _physics_lines(self) -> list[str]:
        problem, lines = self.problem, []
        reading = "in the first experiment, read as" if problem.has_experiments else "read as"
        for title, relations in (("Equations", problem.equations), ("Conditions", problem.conditions)):
            lines.append(f"{title}:" if relations else f"{title}: none")
            for _, group in itertools.groupby(relations, lambda relation: relation.text):
                relation, *others = group
                residual = as_read(problem, relation)
                if len(residual) > _LONGEST_FORMULA:
                    residual = f"{residual[:_LONGEST_FORMULA]}..."
                lines += [f"  {' '.join(relation.text.split())}", f"      {reading} {residual} = 0"]
                if others and relation.place:
                    lines[-1] += f", and likewise on {len(others)} more faces or holes"
        missing = self.missing_conditions
        if not missing:
            return [*lines, "No condition is missing."]
        lines += ["Missing conditions:", *(f"  {sentence}" for sentence in missing)]
        return [*lines, "  What is missing counts as unknown, and is learned from the data."]

    def _data_lines(self, most_tables: int) -> list[str]:
        if not self.data:
            return ["Data: none."]
        tables, lines = tables_of(self.problem, self.data), []
        for table in tables[:most_tables]:
            lines += [f"Data: {table.description}.", *_range_lines(table)]
        if len(tables) > most_tables:
            lines.append(f"Data: and {len(tables) - most_tables:,} more tables, which check --json lists.")
        # One place is no array of sensors, and nor are points that are each read once.
        sensors = [
            f"{m.sensors:,} of {name}" for name, m in self.measured.items() if 1 < m.sensors < m.observations
        ]
        if sensors:
            lines.append(f"Sensors: {', '.join(sensors)}.")
        if self.unmeasured:
            lines.append(f"Not measured: {', '.join(self.unmeasured)}.")
        return [*lines, *(f"Warning: {warning}" for warning in self.warnings)]

    def _method_lines(self) -> list[str]:
        if self.choice is None:
            return []
        title = "Method" if self.data else "Method, with no data"
        fallback = " If the solver fails, a network is tried." if self.choice.may_fall_back else ""
        return [f"{title}: {self.choice.method}. {self.choice.reason}{fallback}"]


def _range_lines(table: Table) -> list[str]:
    """Swapped columns and wrong units show in these."""
    labels = [f"{name} [{span.unit}]" if span.unit else name for name, span in table.ranges.items()]
    width = max(map(len, labels), default=0)
    pairs = zip(labels, table.ranges.values(), strict=True)
    return [f"  {label:{width}}   {_described(span)}" for label, span in pairs]


def _described(span: Range) -> str:
    if span.low == span.high:
        return f"{span.low:.6g}"
    text = f"{span.low:.6g} to {span.high:.6g}"
    if span.domain is None:
        return text
    start, end = span.domain
    percent = 100 * (span.high - span.low) / (end - start)
    return f"{text}, which is {percent:.3g}% of the domain's {start:.6g} to {end:.6g}"
