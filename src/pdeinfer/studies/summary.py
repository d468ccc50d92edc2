"""A study's runs, reduced to a row for each case, method and measure."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from pdeinfer.studies.plan import DEFAULT, Study

_KEYS = ["case", "method"]
_SIGNIFICANCE = 0.025  # of the one-sided test that the default is behind


def summarised(runs: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Return statistics over the repeats, the paper's value, and a verdict on the default's error."""
    long = runs.melt([*_KEYS, "repeat"], var_name="measure").dropna(subset="value").astype({"value": float})
    values = long.groupby([*_KEYS, "measure"], sort=False)["value"]
    table = values.agg(["count", "mean", "std", "median"]).rename(columns={"count": "runs", "std": "sd"})
    table["q25"] = values.quantile(0.25)
    table["q75"] = values.quantile(0.75)
    table["paper"] = [
        study.paper.get((case, method), {}).get(measure, np.nan) for case, method, measure in table.index
    ]
    ranked = runs[~runs["method"].isin(study.unranked)].groupby("case")
    verdicts = {(case, DEFAULT, "squared_error"): _verdict(case_runs) for case, case_runs in ranked}
    table["verdict"] = [verdicts.get(key, "") for key in table.index]

    # Melting sorted the rows by measure. Restore the order of the cases and methods.
    pairs = list(runs.groupby(_KEYS, sort=False).size().index)
    positions = [pairs.index((case, method)) for case, method, _ in table.index]
    return table.reset_index().iloc[np.argsort(positions, kind="stable")]


def _verdict(runs: pd.DataFrame) -> str:
    """Compare the default with the best published method, by a paired t test on their RMS errors."""
    errors = runs.pivot(index="repeat", columns="method", values="squared_error") ** 0.5
    default_errors = errors.pop(DEFAULT)
    if errors.empty:
        return "not ranked"
    best_method = errors.mean().idxmin()
    differences = default_errors - errors[best_method]
    if differences.mean() <= 0:
        return "best"
    if len(differences) < 2:
        return "behind in one run"
    t_statistic = differences.mean() / (differences.sem() + 1e-300)
    p_value = stdtr(len(differences) - 1, -t_statistic)
    return "behind" if p_value < _SIGNIFICANCE else "level"


def as_text(summary: pd.DataFrame, study: Study) -> str:
    """Format the summary as a Markdown table. The paper's numbers are in brackets."""
    header = ["case", "method", *study.shown, "default is"]
    rows = [header, ["---"] * len(header)]
    for (case, method), measures in summary.groupby(_KEYS, sort=False):
        measures = measures.set_index("measure")
        cells = [_cell(measures, measure, study.statistic) for measure in study.shown]
        rows.append([case, method, *cells, "".join(measures["verdict"])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)


def _cell(measures: pd.DataFrame, measure: str, statistic: str) -> str:
    if measure not in measures.index:
        return ""
    value, paper = measures.loc[measure, [statistic, "paper"]]
    text = "" if np.isnan(value) else f"{value:.3g}"
    if not np.isnan(paper):
        text += f" [{paper:.3g}]"
    return text
