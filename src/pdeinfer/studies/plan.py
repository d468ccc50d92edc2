"""What a study consists of."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pdeinfer.runs.pool import Job

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZES = ("quick", "standard", "full")
DEFAULT = "default"  # the label of a fit with default settings, among the published methods
PROBLEMS = Path(__file__).parent / "problems"  # the papers' problem files


@dataclass(frozen=True)
class Study:
    """The jobs of a study, and how to present their answers.

    A job's answer has "scores", with a row for each method, and "curves", each a dict of columns.
    """

    jobs: Callable[[str, int, Path | None], list[Job]]  # from the size, the repeats and the data
    repeats: tuple[int, int, int]  # at each size
    figures: Callable[[pd.DataFrame, pd.DataFrame], Mapping[str, "Figure"]]  # from the summary and the curves
    shown: Sequence[str]  # the measures to print
    statistic: str  # that the paper reports: the median or the mean
    paper: Mapping[tuple[str, str], Mapping[str, float]] = field(default_factory=dict)  # by case and method
    unranked: Sequence[str] = ()  # methods whose prior is fixed tightly on the true equation
    takes_data: bool = False


def problem_entries(name: str) -> dict[str, Any]:
    """Read one of the papers' problem files, as keyword arguments for `Problem`."""
    return tomllib.loads((PROBLEMS / f"{name}.toml").read_text(encoding="utf-8"))
