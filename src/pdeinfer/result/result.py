"""What `fit`, `solve` and `load` return."""

import math
from collections.abc import Mapping
from dataclasses import astuple, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdeinfer.data.points import grid_points, needs, read_points
from pdeinfer.data.tables import with_tables
from pdeinfer.diagnose.ranges import check_ranges
from pdeinfer.errors import InputError
from pdeinfer.methods import what_if
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.findings import Estimate
from pdeinfer.output import formats, replacing
from pdeinfer.progress import Report, silent
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.summary import outlier_sentence, summary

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
    def warnings(self) -> list[str]:
        return [*self.data.warnings, *self.findings.warnings, *outlier_sentence(self)]

    @property
    def unknowns(self) -> pd.DataFrame:
        """A row for each unknown constant that was estimated."""
        return _table(self.findings.unknowns)

    @property
    def derived(self) -> pd.DataFrame:
        """The same for each definition that is made of unknowns alone."""
        return _table(self.findings.derived)

    @property
    def correlations(self) -> pd.DataFrame:
        """Between the unknowns, in their logarithms where they have one sign."""
        names = list(self.findings.unknowns)
        return pd.DataFrame(list(self.findings.correlations), names, names, dtype=float)

    @property
    def set_aside(self) -> pd.DataFrame:
        """A row for each value that was left out as wild, or because another in its row was."""
        rows = [
            (w.row, *self.place(w.point).values(), w.quantity, w.value, w.fitted)
            for w in self.findings.set_aside
        ]
        place = self.place([0] * (len(self.problem.coordinates) + 1))
        return pd.DataFrame(rows, columns=["row", *place, "quantity", "value", "fitted"])

    @property
    def history(self) -> pd.DataFrame:
        """The losses and the unknowns along the steps of a published recipe."""
        return pd.DataFrame(self.findings.history)

    @property
    def sampling(self) -> pd.DataFrame:
        """For each variable that NUTS drew: its split R-hat, and its effective sample size."""
        found = self.findings.sampling
        return pd.DataFrame(list(map(astuple, found.values())), list(found), ["r_hat", "effective"])

    @property
    def draws(self) -> "xr.DataTree":
        """Those of NUTS, in ArviZ's groups."""
        import xarray as xr

        if not self.chains:
            raise InputError('this result has no draws. Fit with posterior="nuts".')
        groups = {
            name: {k: (dims.split(), v) for k, (dims, v) in own.items()} for name, own in self.chains.items()
        }
        return xr.DataTree.from_dict({name: xr.Dataset(own) for name, own in groups.items()})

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
        problem = with_tables(what_if.changed(self.problem, set)) if set else self.problem
        places, given = (
            read_points(problem, points) if grid is None else (grid_points(problem, grid), list(grid))
        )
        record = self._under(problem, progress or silent) if set else self
        names = [name for name in problem.quantities if all(key in given for key in needs(problem, name))]
        return predictions(record, places, names).drop(
            columns=[k for k in problem.coordinates if k not in given]
        )

    def _under(self, problem: Problem, report: Report) -> Record:
        if self.settings:
            raise InputError(
                "a published method's result cannot be carried to other constants. Fit without it."
            )
        with one_thread():
            rng = np.random.default_rng(self.seed)
            fit = what_if.Fit(
                self.problem, self.data, self.posteriors, self.findings, self.method, self.has_model_error
            )
            found = what_if.posteriors(fit, problem, rng, report)
            for own, posterior in zip(problem.experiments, found, strict=True):
                check_ranges(own, posterior)
        return replace(self, problem=problem, posteriors=tuple(found))

    def plot(self, path: str | PathLike[str] | None = None, *, show: str = "fields") -> "Figure":
        """The report's figures of the "fields", the "unknowns", the "residuals" or the "equations".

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
        """What `fit --json` prints."""
        return {
            "method": self.method,
            "reason": self.reason,
            "converged": self.converged,
            "seconds": round(self.seconds, 2),
            "observations": self.observations,
            "unknowns": _plain(self.findings.unknowns),
            "derived": _plain(self.findings.derived),
            "correlations": {name: _finite(own) for name, own in self.correlations.to_dict().items()},
            "functions": _plain(self.findings.functions),
            "sampling": _plain(self.findings.sampling),
            "noise": self.noise,
            "physics_contradicted": self.physics_contradicted,
            "departures": [vars(departure).copy() for departure in self.findings.departures],
            "moved": self.findings.moved,
            "uncertainty": self.findings.uncertainty,
            "undetermined": list(self.findings.undetermined),
            "data": list(self.data.notes),
            "set_aside": [
                _finite(vars(wild)) | {"point": self.place(wild.point)} for wild in self.findings.set_aside
            ],
            "seed": self.seed,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return summary(self)


def _table(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    kinds = {field.name: field.type for field in fields(Estimate)}
    return pd.DataFrame(list(map(astuple, estimates.values())), list(estimates), list(kinds)).astype(kinds)


def _plain(estimates: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: _finite(vars(estimate)) for name, estimate in estimates.items()}


def _finite(entries: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in entries.items()}
