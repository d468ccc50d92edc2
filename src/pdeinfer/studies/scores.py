"""A fit beside the truth."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdeinfer.api import fit
from pdeinfer.model import Problem

if TYPE_CHECKING:
    from pdeinfer.result import Result


def field_scores(result: "Result", table: pd.DataFrame, truth: pd.Series, band: str = "") -> dict[str, float]:
    """Equation 14 of Menicali et al., and the coverage. `band` is "_obs" where the truth is itself measured.

    Their variance is that of a new measurement about the field, so their MSE cannot fall below the noise.
    """
    name, exact = str(truth.name), truth.to_numpy()
    error = float(np.mean((table[name] - exact) ** 2))
    width = (table[f"{name}_obs_high"] - table[f"{name}_obs_low"]) / (2 * 1.96)
    variance = float(np.mean(width**2 - table[f"{name}_sd"] ** 2)) if band else result.noise[name] ** 2
    coverage = float(np.mean((table[f"{name}{band}_low"] <= exact) & (exact <= table[f"{name}{band}_high"])))
    return {
        "squared_error": error, "variance": variance, "mse": error + variance,
        "coverage": coverage, "seconds": result.seconds,
    }  # fmt: skip


def curve(labels: dict[str, Any], kind: str, table: pd.DataFrame) -> dict[str, Any]:
    """For the figures. Six digits keep the records small."""
    return {
        **labels,
        "curve": kind,
        **{name: [float(f"{v:.6g}") for v in column] for name, column in table.items()},
    }


def fit_with(problem: Problem, data: pd.DataFrame, prior: dict[str, Any] | None, seed: int) -> "Result":
    """By a published prior, which knows nothing of wild rows, or else by default."""
    if prior is None:
        return fit(problem, data, seed=seed)

    from pdeinfer.papers.weight_prior import WeightPrior

    return fit(problem, data, seed=seed, keep_wild=True, prior=WeightPrior(published=True, **prior))
