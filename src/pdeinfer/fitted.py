"""What `fit`, `solve` and `load` return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdeinfer.data.points import grid_points, needs, read_points
from pdeinfer.data.tables import with_tables
from pdeinfer.errors import InputError
from pdeinfer.methods import what_if
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.findings import Estimate
from pdeinfer.output import check_target, formats, replacing
from pdeinfer.progress import Report, silent
from pdeinfer.result.errors import as_entries
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.summary import outlier_sentence, summary
from pdeinfer.workflow.other_constants import with_other_constants

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


class Result(Record):
    """The posterior of the fields, with the problem and the data that led to it."""

    @property
    def converged(self) -> bool:
        return self.findings.converged

    @property
    def physics_contradicted(self) -> bool:
        return self.findings.physics_contradicted

    @property
    def observations(self) -> int:
        return len(self.data)

    @property
    def noise(self) -> dict[str, float]:
        """The standard deviation of each measured quantity's noise, as given or as estimated."""
        return self.findings.noise

    @property
    def errors(self) -> dict[str, dict[str, Any]]:
        """Each measured quantity's errors, as stated or as found, in the keys of `noise` in a problem."""
        return as_entries(self)

    @property
    def warnings(self) -> list[str]:
        return [*self.data.warnings, *self.findings.warnings, *outlier_sentence(self)]

    @property
    def unknowns(self) -> pd.DataFrame:
        """A row for each unknown constant that was estimated."""
        return _table(self.findings.unknowns)

    @property
    def derived(self) -> pd.DataFrame:
        """A row for each definition that is made of unknowns alone."""
        return _table(self.findings.derived)

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlation matrix of the unknowns. An unknown of one sign enters by its logarithm."""
        names = list(self.findings.unknowns)
        return pd.DataFrame(list(self.findings.correlations), names, names, dtype=float)

    @property
    def set_aside(self) -> pd.DataFrame:
        """A row for each value that was excluded: an outlier, or a value in the same row as one."""
        origin = [0] * (len(self.problem.coordinates) + 1)
        place_columns = list(self.place(origin))
        rows = []
        for outlier in self.findings.set_aside:
            place = self.place(outlier.point, outlier.quantity)
            cells = [place.get(name, math.nan) for name in place_columns]
            rows.append((outlier.row, *cells, outlier.quantity, outlier.value, outlier.fitted))
        return pd.DataFrame(rows, columns=["row", *place_columns, "quantity", "value", "fitted"])

    @property
    def history(self) -> pd.DataFrame:
        """The losses and the unknowns along the steps of a published recipe."""
        return pd.DataFrame(self.findings.history)

    @property
    def sampling(self) -> pd.DataFrame:
        """The split R-hat and the effective sample size of each variable that NUTS drew."""
        diagnoses = self.findings.sampling
        rows = [astuple(diagnosis) for diagnosis in diagnoses.values()]
        return pd.DataFrame(rows, index=list(diagnoses), columns=["r_hat", "effective"])

    @property
    def draws(self) -> "xr.DataTree":
        """The draws of NUTS, in ArviZ's groups."""
        import xarray as xr

        if not self.chains:
            raise InputError('this result has no draws. Fit with posterior="nuts".')
        groups = {}
        for group, variables in self.chains.items():
            arrays = {name: (dimensions.split(), values) for name, (dimensions, values) in variables.items()}
            groups[group] = xr.Dataset(arrays)
        return xr.DataTree.from_dict(groups)

    def suggest(self, count: int = 5, *, target: str | None = None, allowed: Any = None) -> pd.DataFrame:
        """The next points to measure, chosen together to shrink the variance of the fields or of `target`.

        `allowed` is a table of positions to choose from. `variance_left` is the share of the variance that
        each point and those before it are expected to leave.
        """
        from pdeinfer.result.suggestion import suggestions

        with one_thread():
            return suggestions(self, count, target, allowed)

    def predict(
        self,
        points: Any = None,
        *,
        grid: Mapping[str, int] | None = None,
        set: Mapping[str, float | str] | None = None,
        progress: Report | None = None,
    ) -> pd.DataFrame:
        """Each field and definition with its 95% band, at some points or on a grid such as {"x": 200}.

        `set` gives constants other values, as in {"Q": 900}. The bands still carry the unknowns' uncertainty.
        """
        if (points is None) == (grid is None):
            raise InputError("predict takes either a table of points or a grid. Give one of them.")
        problem = self._problem_with(set)
        if grid is None:
            positions, given_coordinates = read_points(problem, points)
        else:
            positions = grid_points(problem, grid)
            given_coordinates = list(grid)
        record = with_other_constants(self, problem, progress or silent) if set else self
        missing = [name for name in problem.coordinates if name not in given_coordinates]
        names = []
        for name in problem.quantities:
            if all(coordinate in given_coordinates for coordinate in needs(problem, name)):
                names.append(name)
        return predictions(record, positions, names).drop(columns=missing)

    def export(
        self,
        path: str | PathLike[str],
        points: Any = None,
        *,
        grid: Mapping[str, int] | None = None,
        times: Sequence[float] | None = None,
        set: Mapping[str, float | str] | None = None,
        progress: Report | None = None,
    ) -> None:
        """Write predictions for ParaView: a .vtu file, or a .pvd with a .vtu for each time.

        Without `points` or a `grid` in space, they are on the mesh, or on a grid that fills a box. By default
        a .vtu has the last time, and a .pvd has even steps.
        """
        from pdeinfer.result.export import export
        from pdeinfer.result.export.selection import Selection

        path = Path(path)
        formats.check_vtk(path)
        check_target(path)
        problem = self._problem_with(set)
        selection = Selection.read(problem, path.suffix.lower() == ".pvd", points, grid, times)
        record = with_other_constants(self, problem, progress or silent) if set else self
        export(record, selection, path, progress or silent)

    def _problem_with(self, constants: Mapping[str, float | str] | None) -> Problem:
        if not constants:
            return self.problem
        return with_tables(what_if.changed(self.problem, constants)).placed_by(self.findings.estimates)

    def plot(self, path: str | PathLike[str] | None = None, *, show: str = "fields") -> "Figure":
        """The report's figures of the "fields", "shape", "sensors", "unknowns", "residuals" or "equations".

        They are also saved, if a path is given.
        """
        from pdeinfer.result.figures import draw, save

        figure = draw(self, show)
        if path is not None:
            save(figure, path)
        return figure

    def report(self, path: str | PathLike[str]) -> None:
        """Write one page of HTML that works offline."""
        from pdeinfer.result.report import page

        formats.check_page(path)
        with replacing(path) as draft:
            draft.write_text(page(self), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        from pdeinfer.result.report import page

        return page(self, is_whole=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file, which `pdeinfer.load` and xarray open."""
        from pdeinfer.result.file import write

        formats.check_result(path)
        write(self, path)

    def to_dict(self) -> dict[str, Any]:
        """Return what `fit --json` prints."""
        correlations = {name: _finite_or_none(row) for name, row in self.correlations.to_dict().items()}
        outliers = [
            _finite_or_none(vars(outlier)) | {"point": self.place(outlier.point, outlier.quantity)}
            for outlier in self.findings.set_aside
        ]
        return {
            "method": self.method,
            "reason": self.reason,
            "converged": self.converged,
            "seconds": round(self.seconds, 2),
            "observations": self.observations,
            "unknowns": _as_dicts(self.findings.unknowns),
            "derived": _as_dicts(self.findings.derived),
            "correlations": correlations,
            "functions": _as_dicts(self.findings.functions),
            "sampling": _as_dicts(self.findings.sampling),
            "noise": self.noise,
            "errors": self.errors,
            "log_likelihood": self.findings.log_likelihood,
            "physics_contradicted": self.physics_contradicted,
            "departures": [vars(departure).copy() for departure in self.findings.departures],
            "moved": self.findings.moved,
            "uncertainty": self.findings.uncertainty,
            "undetermined": list(self.findings.undetermined),
            "data": list(self.data.notes),
            "set_aside": outliers,
            "seed": self.seed,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return summary(self)


def _table(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    dtypes = {field.name: field.type for field in fields(Estimate)}
    rows = [astuple(estimate) for estimate in estimates.values()]
    return pd.DataFrame(rows, index=list(estimates), columns=list(dtypes)).astype(dtypes)


def _as_dicts(instances: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: _finite_or_none(vars(instance)) for name, instance in instances.items()}


def _finite_or_none(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Replace infinities and NaN, which JSON lacks, by None."""
    cleaned = dict(entries)
    for key, value in entries.items():
        if isinstance(value, float) and not math.isfinite(value):
            cleaned[key] = None
    return cleaned
