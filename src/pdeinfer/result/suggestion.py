"""Where to measure next."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pdeinfer.backends.pinn.representation.rows import blocks
from pdeinfer.backends.pinn.residuals.sampling import kronecker
from pdeinfer.data.points import are_buried, by_experiment, inside, needs, read_points
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model import Formula, Quantity
from pdeinfer.model.places import open_points
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.outcomes.posterior import BLOCK, Components, TangentMixture
from pdeinfer.result.prediction import new_noise
from pdeinfer.result.record import Record
from pdeinfer.uncertainty import design
from pdeinfer.uncertainty.solution_mixture import SolutionMixture

MAX_COUNT = 200
MAX_ALLOWED = 100_000
_CANDIDATES = 3000
_ZOOMS = (1.0, 0.25, 0.06)  # around the places chosen so far, as shares of the candidates' spacing
_ON_FACES = 0.06  # how far the candidates reach beyond the box, before they are moved onto it
_FIRST_INSTANT = 1e-3
_TARGET_RANK = 64
_LEAST_NOISE = 1e-3  # as a share of the largest doubt, for data that had none
_MOST_NUMBERS = 4e7


class _Spreads:
    """Quantities as linear functions of one standard normal, for all the experiments."""

    def __init__(self, record: Record) -> None:
        self.record, self.posteriors = record, list[SolutionMixture | TangentMixture]()
        for own in record.posteriors:
            assert isinstance(own, SolutionMixture | TangentMixture)
            self.posteriors.append(own)
        ranks = [own.unknowns[1].shape[0] for own in self.posteriors]
        # Solutions share their draws. Networks were linearised apart.
        is_shared = isinstance(self.posteriors[0], SolutionMixture)
        whole = block_diag(*map(np.eye, ranks))
        self._places = (
            [np.eye(ranks[0])] * len(ranks) if is_shared else np.split(whole, np.cumsum(ranks)[:-1])
        )
        self.rank = self._places[0].shape[1]

    def of(self, k: int, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """[formulas, points, 1 + rank]: each value, and then its changes."""
        with np.errstate(all="ignore"):
            parts = [
                self.posteriors[k].linear(formulas, points[block]) for block in blocks(len(points), BLOCK)
            ]
        table = np.nan_to_num(np.concatenate(parts, axis=1), posinf=0, neginf=0)
        return (
            table if len(self._places) == 1 else np.dstack([table[..., :1], table[..., 1:] @ self._places[k]])
        )

    def target(self, name: str | None) -> np.ndarray:
        """Rows whose variances are to be summed."""
        rows = []
        for k, own in enumerate(self.record.problem.experiments):
            points = open_points(own)
            if name in own.reported or name in own.derived:
                number = own.derived.get(name) or Formula(symbol(name), own.coordinates)
                rows.append(self.of(k, [number], points[:1])[0, :, 1:])
            elif name in own.quantities:
                formula = own.latent(name) if name in own.functions else own.quantities[name]
                rows.append(
                    self.of(k, [formula], points[: None if isinstance(formula, Formula) else 32])[0, :, 1:]
                )
            elif name is None:
                # Each field counts by its own range.
                tables = self.of(k, [own.quantities[key] for key in own.fields], points)
                rows += [
                    table[:, 1:] / math.hypot(np.ptp(table[:, 0]), table[:, 1:].std(), 1e-150)
                    for table in tables
                ]
        if not rows:
            names = [
                *self.record.findings.unknowns,
                *self.record.findings.derived,
                *self.record.problem.quantities,
            ]
            known = [own for own in names if own not in self.record.problem.noise_unknowns]
            raise InputError(
                f"{quoted(name)} is no unknown or quantity of the fields.{did_you_mean(str(name), known)} "
                f"Use one of {', '.join(known[:12])}."
            )
        _, sizes, axes = np.linalg.svd(np.vstack(rows), False)
        if not sizes.any():
            raise InputError(
                "this fit takes the equations as exact, and leaves nothing to learn. Use --method prior."
            )
        return (sizes[:, None] / sizes[0] * axes)[:_TARGET_RANK]

    def measured(self, groups: Sequence[Sequence[str]], places: np.ndarray) -> np.ndarray:
        """[places, quantities, rank], in units of the noise. Each place ends in the number of its group."""
        rows = np.zeros((len(places), max(map(len, groups)), self.rank))
        for index, names in enumerate(groups):
            chosen = np.flatnonzero(places[:, -1] == index)
            for k, own, points in (
                by_experiment(self.record.problem, places[chosen, :-1]) if len(chosen) else ()
            ):
                part, points = self.record.parts[k], inside(self.record.problem.experiments[k], points)
                tables = self.of(k, [part.problem.quantities[name] for name in names], points)
                for at, (name, table) in enumerate(zip(names, tables, strict=True)):
                    noise = new_noise(part, name, points, Components(table[:, :1], table[:, :1], None))
                    noise = np.hypot(noise, _LEAST_NOISE * np.abs(table[:, 1:]).max() + 1e-300)
                    rows[chosen[own], at] = (
                        table[:, 1:] / noise * ~are_buried(part.problem, name, points)[:, None]
                    )
        return rows


def suggestions(record: Record, count: int, name: str | None, allowed: Any) -> pd.DataFrame:
    _check(record, count)
    problem, spreads, rng = record.problem, _Spreads(record), np.random.default_rng(record.seed)
    groups, target = record.data.together(), spreads.target(name)
    most = int(_MOST_NUMBERS / (spreads.rank * len(record.data.quantities)))
    # An integral costs hundreds of points and varies slowly, so it gets few candidates.
    is_local = np.array([all(isinstance(problem.quantities[key], Formula) for key in own) for own in groups])
    if allowed is None:
        numbers = np.maximum(np.where(is_local, min(_CANDIDATES, most), 24) // len(record.parts), 2 * count)
        lists = [_anywhere(record, int(number), rng) for number in numbers]
    else:
        points, given = read_points(problem, allowed)
        if len(points) > MAX_ALLOWED:
            raise InputError(f"the allowed positions are over the limit of {MAX_ALLOWED:,}. Thin them.")
        lists = [points[: len(points) * set(given).issuperset(needs(problem, own[0]))] for own in groups]
    places = np.vstack([np.column_stack([own, np.full(len(own), k)]) for k, own in enumerate(lists)])
    places = _distinct(record, groups, rng.permutation(places))
    if len(places) < count:
        raise InputError(f"only {len(places)} distinct positions are allowed. Add some, or lower the count.")

    # The places chosen so far meet each further batch of candidates.
    batches = np.array_split(places, math.ceil(len(places) / max(most, count)))
    best, kept = places[:0], np.empty((0, max(map(len, groups)), spreads.rank))
    spacing = len(places) ** (-1 / len(problem.coordinates))
    for batch in [*batches, *(_ZOOMS if allowed is None else ())]:
        local = best[is_local[best[:, -1].astype(int)]]
        new = _near(record, local, batch * spacing, rng) if isinstance(batch, float) else batch
        pool = _distinct(record, groups, np.vstack([best, new]))
        rows = np.vstack([kept, spreads.measured(groups, pool[len(best) :])])
        if not len(best):
            usual = [design.share_left(rng.choice(rows, count), target) for _ in range(21)]
        chosen = design.choose(rows, target, min(count, len(rows)), list(range(len(best))))
        best, kept = pool[chosen], rows[chosen]
    order, shares = design.in_order(kept, target)
    table = pd.DataFrame([record.place(point) for point in best[order]])
    if len(groups) > 1:
        table["measure"] = [" ".join(groups[int(k)]) for k in best[order, -1]]
    for key in problem.coordinates:
        table.loc[[key not in needs(problem, groups[int(k)][0]) for k in best[order, -1]], key] = np.nan
    table = table.dropna(axis=1, how="all").assign(variance_left=shares)
    table.attrs = {
        "of": name or "the fields",
        "variance_left": shares[-1],
        "at_random": float(np.median(usual)),
    }
    return table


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


def _distinct(record: Record, groups: Sequence[Sequence[str]], places: np.ndarray) -> np.ndarray:
    """Outside holes, in their order, and without those that differ only in what their group does not need."""
    problem, keys, is_open = record.problem, places.copy(), np.ones(len(places), bool)
    for index, (name, *_) in enumerate(groups):
        own = np.flatnonzero(places[:, -1] == index)
        keys[own, : len(problem.coordinates)] *= np.isin(problem.coordinates, needs(problem, name))
        for k, rows, points in by_experiment(problem, places[own, :-1]):
            is_open[own[rows]] = ~are_buried(problem.experiments[k], name, points)
    return places[is_open][np.sort(np.unique(keys[is_open], axis=0, return_index=True)[1])]


def _anywhere(record: Record, count: int, rng: np.random.Generator) -> np.ndarray:
    """That many points in each experiment."""
    parts = []
    for k, axes in enumerate(own.axes for own in record.posteriors):
        shares = np.clip(kronecker(count, len(axes), rng) * (1 + 2 * _ON_FACES) - _ON_FACES, 0, 1)
        lines = [axis.position(own) for axis, own in zip(axes, shares.T, strict=True)]
        parts.append(np.column_stack(lines + [np.full(count, k)] * record.problem.has_experiments))
    return _after_start(record, np.vstack(parts))


def _after_start(record: Record, points: np.ndarray) -> np.ndarray:
    """Nobody can measure in the first instant, where a sudden start would seem to tell the most."""
    if "t" in record.problem.domain:
        (low, high), axis = record.problem.domain["t"], record.problem.coordinates.index("t")
        points[:, axis] = np.maximum(points[:, axis], low + _FIRST_INSTANT * (high - low))
    return points


def _near(record: Record, places: np.ndarray, reach: float, rng: np.random.Generator) -> np.ndarray:
    near = np.repeat(places, 600 // (len(places) + 1) + 8, axis=0)
    for k, rows, points in by_experiment(record.problem, near[:, :-1]):
        for index, axis in enumerate(record.posteriors[k].axes):
            shares = axis.stretched(points[:, index])[0] + reach * rng.standard_normal(len(points))
            near[rows, index] = axis.position(np.clip(shares, 0, 1))
    return _after_start(record, near)
