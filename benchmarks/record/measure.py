"""Run one case, and reduce its result to an entry of the record."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pdeinfer
from benchmarks.record.cases import all_cases

# Where to predict, as fractions of each coordinate's range: a row for each point. None is a likely node.
FRACTIONS = np.array(
    [
        [0.07, 0.81, 0.33, 0.59],
        [0.29, 0.13, 0.71, 0.91],
        [0.57, 0.67, 0.11, 0.37],
        [0.88, 0.41, 0.93, 0.17],
    ]
)


def measure(name: str) -> dict[str, Any]:
    case = all_cases()[name]
    with tempfile.TemporaryDirectory() as folder:
        run = case.prepare(Path(folder))
        started, processor_started = time.perf_counter(), time.process_time()
        result = run()
        predictions = _predictions(result)
        seconds = time.perf_counter() - started
        processor_seconds = time.process_time() - processor_started
        checksum = case.checksum(Path(folder))

    summary = result.to_dict()
    estimates = summary["unknowns"] | summary["derived"]
    return {
        "seconds": round(seconds, 2),
        "processor_seconds": round(processor_seconds, 2),
        "data_checksum": checksum,
        "verdicts": {
            "method": summary["method"],
            "sampled": bool(summary["sampling"]),
            "converged": summary["converged"],
            "physics_contradicted": summary["physics_contradicted"],
            "observations": summary["observations"],
            "set_aside": sorted(f"{row['quantity']}={row['value']:.5g}" for row in summary["set_aside"]),
            "not_identified": sorted(key for key, row in estimates.items() if not row["identified"]),
            "undetermined": sorted(summary["undetermined"]),
        },
        "estimates": {key: _numbers(row) for key, row in estimates.items() if row["identified"]},
        "predictions": predictions,
    }


def _numbers(estimate: dict[str, Any]) -> list[float]:
    """JSON's null, for a number that is not finite, becomes NaN."""
    numbers = [estimate[key] for key in ("estimate", "sd", "low", "high")]
    return [math.nan if number is None else number for number in numbers]


def _points(result: pdeinfer.Result) -> pd.DataFrame:
    """The same for every version. Several experiments take turns."""
    coordinates = result.problem.coordinates
    corners = result.predict(grid=dict.fromkeys(coordinates, 2))
    points = pd.DataFrame()
    if "experiment" in corners:
        points["experiment"] = np.resize(sorted(set(corners["experiment"])), len(FRACTIONS))
    for coordinate, fractions in zip(coordinates, FRACTIONS.T, strict=False):
        low, high = corners[coordinate].min(), corners[coordinate].max()
        points[coordinate] = low + fractions * (high - low)
    return points


def _predictions(result: pdeinfer.Result) -> dict[str, dict[str, list[float]]]:
    """For each quantity and point: the mean, the standard deviation and the ends of the band."""
    points = _points(result)
    table = result.predict(points)
    labels = [_label(point) for point in points.to_dict("records")]
    predictions = {}
    for quantity in table.columns:
        if f"{quantity}_sd" in table:
            columns = [quantity, f"{quantity}_sd", f"{quantity}_low", f"{quantity}_high"]
            predictions[quantity] = dict(zip(labels, table[columns].to_numpy().tolist(), strict=True))
    return predictions


def _label(point: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={value}" if key == "experiment" else f"{key}={value:.4g}" for key, value in point.items()
    )
