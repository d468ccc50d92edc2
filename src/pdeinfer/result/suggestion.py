"""Where to measure next: a Bayesian A-optimal design for the linearised posterior.

A candidate is a row that holds the coordinates, the index of the experiment if there are several, and last
the index of a group. A group is a set of quantities that are measured together, such as u and v.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.backends.galerkin.posterior import SolutionMixture
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.data.points import are_in_hole, by_experiment, needs, read_points
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model import Formula, Quantity
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.numerics.points import blocks, kronecker
from pdeinfer.outcomes.posterior import BLOCK, Components
from pdeinfer.result.prediction import new_noise
from pdeinfer.result.record import Record
from pdeinfer.uncertainty import design

MAX_COUNT = 200
MAX_ALLOWED = 100_000
_MAX_BATCH_NUMBERS = 4e7  # in the sensitivities of one batch of candidates


@dataclass(frozen=True)
class DesignOptions:
    """How the search for a design lays out its candidates, and judges them."""

    candidates: int = 3000  # for each group: enough to find the region of each optimum, which is then refined
    integral_candidates: int = 24  # few, since an integral costs hundreds of points and varies slowly
    integral_target_points: int = 32  # at which an integral is judged as a target, few for the same reason
    # Of each round of refinement, over the candidates' spacing. Each searches the gaps that the last left.
    radii: tuple[float, ...] = (1.0, 0.25, 0.06)
    round_candidates: int = 600  # shared among the chosen points, so that a round costs less than the first
    point_candidates: int = 8  # more for each of them, so that those of a large design still move
    overhang: float = 0.06  # beyond each range. Such candidates move onto the faces, where optima often are.
    first_instant: float = 1e-3  # the fraction of the time span in which nobody can measure
    target_rank: int = 64  # of the target's truncated SVD, to which the cost of each exchange is proportional
    min_relative_noise: float = 1e-3  # of the largest sensitivity, so that exact data has finite information
    random_designs: int = 21  # whose median is reported for comparison: an odd number, and cheap


_OPTIONS = DesignOptions()

Groups = Sequence[Sequence[str]]


class _LinearisedPosterior:
    """The quantities of all experiments, as affine functions of one standard normal vector of size `rank`."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.posteriors: list[SolutionMixture | TangentMixture] = []
        for posterior in record.posteriors:
            assert isinstance(posterior, SolutionMixture | TangentMixture)
            self.posteriors.append(posterior)
        ranks = [posterior.unknowns[1].shape[0] for posterior in self.posteriors]
        # Each embedding maps an experiment's standard normal vector into the common one.
        if isinstance(self.posteriors[0], SolutionMixture):
            # The solutions of all experiments depend on the same unknowns.
            self._embeddings = [np.eye(ranks[0])] * len(ranks)
        else:
            # The networks were linearised separately.
            self._embeddings = np.split(np.eye(sum(ranks)), np.cumsum(ranks)[:-1])
        self.rank = self._embeddings[0].shape[1]

    def evaluate(self, experiment: int, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """Return each value and then its sensitivities, as [formulas, points, 1 + rank]."""
        posterior = self.posteriors[experiment]
        with np.errstate(all="ignore"):
            parts = [posterior.linear(formulas, points[block]) for block in blocks(len(points), BLOCK)]
        table = np.nan_to_num(np.concatenate(parts, axis=1), posinf=0, neginf=0)
        if len(self._embeddings) == 1:
            return table
        return np.dstack([table[..., :1], table[..., 1:] @ self._embeddings[experiment]])

    def target(self, name: str | None) -> np.ndarray:
        """Return the matrix T of the criterion trace(T C T'), where C is the covariance after measuring.

        T is the truncated SVD of the sensitivities of `name`, or of all the fields, scaled to unit norm.
        """
        rows = []
        for index in range(len(self.posteriors)):
            rows += self._target_sensitivities(index, name)
        if not rows:
            raise self._unknown_target(name)
        _, singular_values, right_vectors = np.linalg.svd(np.vstack(rows), full_matrices=False)
        if not singular_values.any():
            raise InputError(
                "this fit takes the equations as exact, and leaves nothing to learn. Use --method prior."
            )
        return (singular_values[:, None] / singular_values[0] * right_vectors)[: _OPTIONS.target_rank]

    def _target_sensitivities(self, index: int, name: str | None) -> list[np.ndarray]:
        """Return the target's sensitivities in one experiment, as blocks of [points, rank]."""
        problem = self.record.problem.experiments[index]
        points = problem.extent.probes()
        if name in problem.reported or name in problem.derived:
            constant = problem.derived.get(name) or Formula(symbol(name), problem.coordinates)
            return [self.evaluate(index, [constant], points[:1])[0, :, 1:]]
        if name in problem.quantities:
            formula = problem.latent(name) if name in problem.functions else problem.quantities[name]
            if not is_pointwise(formula):
                points = points[: _OPTIONS.integral_target_points]
            return [self.evaluate(index, [formula], points)[0, :, 1:]]
        if name is not None:
            return []
        # Each field is scaled by its range, so that its unit does not matter.
        scaled = []
        for table in self.evaluate(index, [problem.quantities[field] for field in problem.fields], points):
            values, sensitivities = table[:, 0], table[:, 1:]
            scaled.append(sensitivities / math.hypot(np.ptp(values), sensitivities.std(), 1e-150))
        return scaled

    def _unknown_target(self, name: str | None) -> InputError:
        findings = self.record.findings
        problem = self.record.problem
        names = [*findings.unknowns, *findings.derived, *problem.quantities]
        targets = [target for target in names if target not in problem.noise_unknowns]
        return InputError(
            f"{quoted(name)} is no unknown or quantity of the fields.{did_you_mean(str(name), targets)} "
            f"Use one of {', '.join(targets[:12])}."
        )

    def whitened_sensitivities(self, groups: Groups, candidates: np.ndarray) -> np.ndarray:
        """Return the measurements' sensitivities over their noise sd, as [candidates, quantities, rank]."""
        whitened = np.zeros((len(candidates), max(map(len, groups)), self.rank))
        for group, names in enumerate(groups):
            members = np.flatnonzero(candidates[:, -1] == group)
            if not len(members):
                continue
            for index, rows, points in by_experiment(self.record.problem, candidates[members, :-1]):
                part = self.record.parts[index]
                points = part.problem.predictable.clip(points)
                tables = self.evaluate(index, [part.problem.quantities[name] for name in names], points)
                for column, (name, table) in enumerate(zip(names, tables, strict=True)):
                    whitened[members[rows], column] = _whiten(part, name, points, table)
        return whitened


def _whiten(record: Record, name: str, points: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Divide one quantity's sensitivities by the noise sd. A point in a hole carries no information."""
    values, sensitivities = table[:, :1], table[:, 1:]
    noise = new_noise(record, name, points, Components(values, values, None))
    noise = np.hypot(noise, _OPTIONS.min_relative_noise * np.abs(sensitivities).max() + 1e-300)
    is_buried = are_in_hole(record.problem, name, points)
    return np.where(is_buried[:, None], 0.0, sensitivities / noise)


class _DesignSearch:
    """The best design so far, which Fedorov's exchange algorithm improves with each batch of candidates."""

    def __init__(
        self, posterior: _LinearisedPosterior, groups: Groups, target: np.ndarray, count: int
    ) -> None:
        self._posterior = posterior
        self._groups = groups
        self._target = target
        self._count = count
        self.chosen = np.empty((0, 0))
        self.sensitivities = np.empty((0, max(map(len, groups)), posterior.rank))

    def offer(self, candidates: np.ndarray) -> np.ndarray:
        """Choose again from the design and the candidates, and return the sensitivities of them all."""
        kept = len(self.chosen)
        pool = np.vstack([self.chosen, candidates]) if kept else candidates
        pool = _distinct(self._posterior.record, self._groups, pool)
        new_sensitivities = self._posterior.whitened_sensitivities(self._groups, pool[kept:])
        sensitivities = np.vstack([self.sensitivities, new_sensitivities])
        best = design.choose(sensitivities, self._target, min(self._count, len(pool)), list(range(kept)))
        self.chosen = pool[best]
        self.sensitivities = sensitivities[best]
        return sensitivities


def suggestions(record: Record, count: int, name: str | None, allowed: Any) -> pd.DataFrame:
    """Choose `count` points that together leave the least variance of `name`, or of all the fields.

    The candidates are the `allowed` positions. Without them they fill the domain, and then are drawn ever
    closer to the points chosen so far.
    """
    _check(record, count)
    problem = record.problem
    posterior = _LinearisedPosterior(record)
    rng = np.random.default_rng(record.seed)
    groups = record.data.together()
    target = posterior.target(name)
    batch_size = int(_MAX_BATCH_NUMBERS / (posterior.rank * len(record.data.quantities)))
    are_pointwise = np.array([_is_pointwise(record, group) for group in groups])

    if allowed is None:
        totals = np.where(are_pointwise, min(_OPTIONS.candidates, batch_size), _OPTIONS.integral_candidates)
        per_experiment = np.maximum(totals // len(record.parts), 2 * count)
        points_by_group = [_space_filling(record, int(number), rng) for number in per_experiment]
    else:
        points_by_group = _allowed_points(record, groups, allowed)
    labelled = [_with_index(points, group) for group, points in enumerate(points_by_group)]
    candidates = _distinct(record, groups, rng.permutation(np.vstack(labelled)))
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
        spacing = len(candidates) ** (-1 / len(problem.coordinates))
        for radius in _OPTIONS.radii:
            movable = search.chosen[are_pointwise[search.chosen[:, -1].astype(int)]]
            search.offer(_perturbed(record, movable, radius * spacing, rng))

    order, variance_left = design.in_order(search.sensitivities, target)
    table = _table(record, groups, search.chosen[order]).assign(variance_left=variance_left)
    table.attrs = {"of": name or "the fields", "variance_left": variance_left[-1], "at_random": at_random}
    return table


def _left_by_random_designs(
    sensitivities: np.ndarray, target: np.ndarray, count: int, rng: np.random.Generator
) -> float:
    """Return the median fraction of the variance that `count` candidates drawn at random would leave."""
    fractions = [
        design.share_left(rng.choice(sensitivities, count), target) for _ in range(_OPTIONS.random_designs)
    ]
    return float(np.median(fractions))


def _table(record: Record, groups: Groups, chosen: np.ndarray) -> pd.DataFrame:
    """List the chosen points. A coordinate that a measurement does not depend on is left empty."""
    table = pd.DataFrame([record.place(point) for point in chosen])
    chosen_groups = [groups[int(index)] for index in chosen[:, -1]]
    if len(groups) > 1:
        table["measure"] = [" ".join(group) for group in chosen_groups]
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


def _with_index(points: np.ndarray, index: int) -> np.ndarray:
    return np.column_stack([points, np.full(len(points), index)])


def _allowed_points(record: Record, groups: Groups, allowed: Any) -> list[np.ndarray]:
    """Return the user's positions for each group, or none for a group that needs a coordinate they lack."""
    points, given_coordinates = read_points(record.problem, allowed)
    if len(points) > MAX_ALLOWED:
        raise InputError(f"the allowed positions are over the limit of {MAX_ALLOWED:,}. Thin them.")
    points_by_group = []
    for group in groups:
        is_located = set(needs(record.problem, group[0])) <= set(given_coordinates)
        points_by_group.append(points if is_located else points[:0])
    return points_by_group


def _distinct(record: Record, groups: Groups, candidates: np.ndarray) -> np.ndarray:
    """Drop the candidates outside the domain, and those that repeat all that their group needs."""
    problem = record.problem
    keys = candidates.copy()
    is_open = np.ones(len(candidates), bool)
    for group, names in enumerate(groups):
        members = np.flatnonzero(candidates[:, -1] == group)
        for axis, coordinate in enumerate(problem.coordinates):
            if coordinate not in needs(problem, names[0]):
                keys[members, axis] = 0
        for index, rows, points in by_experiment(problem, candidates[members, :-1]):
            is_open[members[rows]] = ~are_in_hole(problem.experiments[index], names[0], points)
    _, first_occurrences = np.unique(keys[is_open], axis=0, return_index=True)
    return candidates[is_open][np.sort(first_occurrences)]


def _space_filling(record: Record, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` points of a Kronecker sequence in each experiment, with some on the domain's faces."""
    parts = []
    for index, part in enumerate(record.parts):
        unit_points = kronecker(count, len(part.axes), rng)
        unit_points = np.clip(unit_points * (1 + 2 * _OPTIONS.overhang) - _OPTIONS.overhang, 0, 1)
        columns = [axis.position(column) for axis, column in zip(part.axes, unit_points.T, strict=True)]
        points = np.column_stack(columns)
        parts.append(_with_index(points, index) if record.problem.has_experiments else points)
    return _after_start(record, np.vstack(parts))


def _after_start(record: Record, points: np.ndarray) -> np.ndarray:
    """Move points out of the first instant, where a sudden start tells most but nobody can measure."""
    if "t" in record.problem.domain:
        start, end = record.problem.extent["t"]
        axis = record.problem.coordinates.index("t")
        points[:, axis] = np.maximum(points[:, axis], start + _OPTIONS.first_instant * (end - start))
    return points


def _perturbed(record: Record, centres: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Draw candidates around each centre, from a Gaussian of sd `radius` in the stretched unit box."""
    copies = _OPTIONS.round_candidates // (len(centres) + 1) + _OPTIONS.point_candidates
    candidates = np.repeat(centres, copies, axis=0)
    for index, rows, points in by_experiment(record.problem, candidates[:, :-1]):
        for column, axis in enumerate(record.parts[index].axes):
            fractions = axis.stretched(points[:, column])[0] + radius * rng.standard_normal(len(points))
            candidates[rows, column] = axis.position(np.clip(fractions, 0, 1))
    return _after_start(record, candidates)
