"""Where to measure next: a Bayesian A-optimal design for the linearised posterior."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.labels import Sensors
from pdeinfer.data.points import needs
from pdeinfer.data.table import NO_SENSOR
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import sources
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.result.record import Record
from pdeinfer.result.suggestion.candidates import (
    GROUP,
    POINT,
    SENSOR,
    Groups,
    distinct,
    from_table,
    new_sensors,
    perturbed,
    shares_errors,
    space_filling,
)
from pdeinfer.result.suggestion.errors import with_errors
from pdeinfer.result.suggestion.linearised import LinearisedPosterior
from pdeinfer.result.suggestion.options import DESIGN
from pdeinfer.uncertainty import design

MAX_COUNT = 200
_MAX_BATCH_NUMBERS = 4e7  # in the sensitivities and the correlations of one batch of candidates


class _DesignSearch:
    """The best design so far, which Fedorov's exchange algorithm improves with each batch of candidates."""

    def __init__(
        self, posterior: LinearisedPosterior, groups: Groups, target: np.ndarray, count: int
    ) -> None:
        self._posterior = posterior
        self._groups = groups
        self._target = target
        self._count = count
        self.chosen = np.empty((0, 0))
        self.measurements: design.Candidates  # of the chosen ones, from the first offer on

    def offer(self, candidates: np.ndarray) -> design.Candidates:
        """Choose again from the design and the candidates, and return the measurements of them all."""
        kept = len(self.chosen)
        pool = np.vstack([self.chosen, candidates]) if kept else candidates
        pool = distinct(self._posterior.record, self._groups, pool)
        measurements = with_errors(self._posterior, self._groups, pool)
        best = design.choose(measurements, self._target, min(self._count, len(pool)), range(kept))
        self.chosen = pool[best]
        self.measurements = measurements.where(best)
        return measurements


def suggestions(record: Record, count: int, name: str | None, allowed: Any) -> pd.DataFrame:
    """Choose `count` points that together leave the least variance of `name`, or of all the fields.

    The candidates are the `allowed` positions. Without them they fill the domain, and then are drawn ever
    closer to the points chosen so far.
    """
    _check(record, count)
    posterior = LinearisedPosterior(record)
    rng = np.random.default_rng(record.seed)
    groups = record.data.together()
    target = posterior.target(name)
    sensors = Sensors(record.data.sensors)
    batch_size = _batch_size(posterior, count)
    are_pointwise = np.array([_is_pointwise(record, group) for group in groups])

    if allowed is None:
        totals = np.where(are_pointwise, min(DESIGN.candidates, batch_size), DESIGN.integral_candidates)
        per_experiment = np.maximum(totals // len(record.parts), 2 * count)
        candidates = space_filling(record, groups, per_experiment.tolist(), rng)
    else:
        candidates = from_table(record, groups, allowed, sensors)
    candidates = distinct(record, groups, rng.permutation(candidates))
    if len(candidates) < count:
        raise InputError(
            f"only {len(candidates)} distinct positions are allowed. Add some, or lower the count."
        )

    search = _DesignSearch(posterior, groups, target, count)
    batch_count = math.ceil(len(candidates) / max(batch_size, count))
    first_batch, *other_batches = np.array_split(candidates, batch_count)
    at_random = _left_by_random_designs(search.offer(first_batch), target, count, rng)
    for batch in other_batches:
        search.offer(batch)
    if allowed is None:
        spacing = len(candidates) ** (-1 / len(record.problem.coordinates))
        for radius in DESIGN.radii:
            movable = search.chosen[are_pointwise[search.chosen[:, GROUP].astype(int)]]
            search.offer(perturbed(record, groups, movable, radius * spacing, rng))

    order, variance_left = design.in_order(search.measurements, target)
    table = _table(record, groups, search.chosen[order], sensors.names).assign(variance_left=variance_left)
    table.attrs = {
        "of": name or "the fields",
        "variance_left": variance_left[-1],
        "at_random": at_random,
        "new_sensors": new_sensors(record, groups, search.chosen),
    }
    return table


def _batch_size(posterior: LinearisedPosterior, count: int) -> int:
    names = list(posterior.record.data.quantities)
    numbers = posterior.rank  # for each quantity of a candidate
    if shares_errors(posterior.record, names):
        numbers += count + DESIGN.sensor_readings
    return int(_MAX_BATCH_NUMBERS / (numbers * len(names)))


def _left_by_random_designs(
    measurements: design.Candidates, target: np.ndarray, count: int, rng: np.random.Generator
) -> float:
    """Return the median fraction of the variance that `count` candidates drawn at random would leave."""
    fractions = []
    for _ in range(DESIGN.random_designs):
        chosen = rng.permutation(len(measurements))[:count].tolist()
        fractions.append(design.share_left(measurements.where(chosen).whitened(), target))
    return float(np.median(fractions))


def _table(record: Record, groups: Groups, chosen: np.ndarray, sensors: Sequence[str]) -> pd.DataFrame:
    """List the chosen points. A coordinate that a measurement does not depend on is left empty."""
    table = pd.DataFrame([record.place(point) for point in chosen[:, POINT]])
    chosen_groups = [groups[int(index)] for index in chosen[:, GROUP]]
    if len(groups) > 1:
        table["measure"] = [" ".join(group) for group in chosen_groups]
    numbers = chosen[:, SENSOR].astype(int)
    if (numbers != NO_SENSOR).any():
        table[sources.SENSOR] = [None if number == NO_SENSOR else sensors[number] for number in numbers]
    for coordinate in record.problem.coordinates:
        is_unused = [coordinate not in needs(record.problem, group[0]) for group in chosen_groups]
        table.loc[is_unused, coordinate] = np.nan
    return table.dropna(axis=1, how="all")


def _check(record: Record, count: int) -> None:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_COUNT:
        raise InputError(f"the count is {quoted(count)}. Give a whole number from 1 to {MAX_COUNT}.")
    if not record.data:
        raise InputError(
            "this result has no measurements, so their kind and noise are unknown. Fit some first."
        )
    if record.settings:
        raise InputError("a published method's result cannot say where to measure. Fit without it.")
    if not record.findings.converged:
        raise InputError("this fit did not converge, so it cannot say where to measure. Mend it first.")


def _is_pointwise(record: Record, group: Sequence[str]) -> bool:
    """Return whether no quantity of the group is an integral."""
    return all(is_pointwise(record.problem.quantities[name]) for name in group)
