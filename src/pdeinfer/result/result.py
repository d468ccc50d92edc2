"""What `fit`, `solve` and `load` return."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdeinfer.errors import InputError
from pdeinfer.measurements.points import grid_points, read_points
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.summary import summary

if TYPE_CHECKING:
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
        return [*self.data.warnings, *self.findings.warnings]

    @property
    def unknowns(self) -> pd.DataFrame:
        """A row for each unknown constant that was estimated."""
        kinds = {"estimate": float, "sd": float, "low": float, "high": float, "identified": bool}
        return pd.DataFrame(columns=list(kinds)).astype(kinds)

    def predict(self, points: Any = None, *, grid: Mapping[str, int] | None = None) -> pd.DataFrame:
        """Each field and definition with its 95% band, at some points or on a grid such as {"x": 200}."""
        if (points is None) == (grid is None):
            raise InputError("predict takes either a table of points or a grid. Give one of them.")
        return predictions(
            self, read_points(self.problem, points) if grid is None else grid_points(self.problem, grid)
        )

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """The fields, their bands and the data. The figure is also saved, if a path is given."""
        from pdeinfer.result.plot import draw, save

        figure = draw(self)
        if path is not None:
            save(figure, path)
        return figure

    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file, which `pdeinfer.load` and xarray open."""
        from pdeinfer.result.file import write

        write(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What `fit --json` prints."""
        return {
            "method": self.method,
            "reason": self.reason,
            "converged": self.converged,
            "seconds": round(self.seconds, 2),
            "observations": self.observations,
            "unknowns": self.unknowns.to_dict("index"),
            "noise": self.noise,
            "physics_contradicted": self.physics_contradicted,
            "departures": [vars(departure).copy() for departure in self.findings.departures],
            "moved": self.findings.moved,
            "uncertainty": self.findings.uncertainty,
            "undetermined": list(self.findings.undetermined),
            "data": list(self.data.notes),
            "seed": self.seed,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return summary(self)
