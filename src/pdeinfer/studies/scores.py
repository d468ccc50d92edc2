"""Fit a study's data, and score the fit against the truth."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdeinfer.api import fit
from pdeinfer.model import Problem

if TYPE_CHECKING:
    from pdeinfer.fitted import Result


def field_scores(result: "Result", table: pd.DataFrame, truth: pd.Series, band: str = "") -> dict[str, float]:
    """Return the MSE of Menicali et al. (their equation 14), its two terms, and the coverage.

    Their variance is that of a new measurement about the field, so their MSE cannot fall below the noise.
    `band` is "_obs" where the truth is itself measured.
    """
    name = str(truth.name)
    exact = truth.to_numpy()
    squared_error = float(np.mean((table[name] - exact) ** 2))
    if band:
        predictive_sd = (table[f"{name}_obs_high"] - table[f"{name}_obs_low"]) / (2 * 1.96)
        variance = float(np.mean(predictive_sd**2 - table[f"{name}_sd"] ** 2))
    else:
        variance = result.noise[name] ** 2
    is_covered = (table[f"{name}{band}_low"] <= exact) & (exact <= table[f"{name}{band}_high"])
    return {
        "squared_error": squared_error,
        "variance": variance,
        "mse": squared_error + variance,
        "coverage": float(np.mean(is_covered)),
        "seconds": result.seconds,
    }


def curve(labels: dict[str, Any], kind: str, table: pd.DataFrame) -> dict[str, Any]:
    """Return a labelled table for the figures, as JSON. Six digits keep the records small."""
    columns = {**labels, "curve": kind}
    for name, column in table.items():
        columns[name] = [float(f"{value:.6g}") for value in column]
    return columns


def fit_with(problem: Problem, data: pd.DataFrame, prior: dict[str, Any] | None, seed: int) -> "Result":
    """Fit with a published prior, keeping any outliers as the paper does, or else with the defaults."""
    if prior is None:
        return fit(problem, data, seed=seed)

    from pdeinfer.papers.weight_prior import WeightPrior

    return fit(problem, data, seed=seed, keep_wild=True, prior=WeightPrior(published=True, **prior))
