"""Points at which equations and conditions are enforced. They follow the residual."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.backends.pinn.residuals.scaling import residual_scale
from pdeinfer.backends.pinn.residuals.splitting import constraints
from pdeinfer.model import Formula, Interfaces, Place, Problem, Quantity, Slot

_CONDITION_WEIGHT = 0.5
_POOL = 4  # fresh points for each one that is kept
_FOLLOWING = 0.6  # the share of points that is placed in proportion to the residual

# Values that formulas should take at some points: [formulas, points], in the user's units.
Targets = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Site:
    """Formulas that share points, in the domain or at one place. Without targets, they should vanish."""

    place: Place
    formulas: tuple[Quantity, ...]
    targets: Targets | None = None
    strength: float = 1.0

    @property
    def weight(self) -> float:
        return self.strength * (1.0 if self.place is None else _CONDITION_WEIGHT)

    def at(self, values: Mapping[str, float]) -> "Site":
        return replace(self, formulas=tuple(formula.at(values) for formula in self.formulas))


@dataclass(frozen=True)
class Draw:
    """New rows for one site, and the weighted residuals at the fresh points that they were chosen from."""

    rows: Rows
    fresh_points: np.ndarray
    fresh_residuals: np.ndarray
    unseen: Rows  # at some other points, with the weights of a plain mean square

    @property
    def misfit(self) -> np.ndarray:
        """What each fresh point adds to the squared error."""
        return np.sum(self.fresh_residuals**2, axis=0) / len(self.fresh_points)


def sites_of(problem: Problem) -> list[Site]:
    """The equations, and then the conditions at each place."""
    relations = constraints(problem)
    places = dict.fromkeys(relation.place for relation in relations)
    return [Site(place, tuple(r.whole for r in relations if r.place == place)) for place in places]


def field_values(problem: Problem) -> tuple[Formula, ...]:
    """The formulas with which a site asks the fields to follow a given function."""
    zero = (0,) * len(problem.coordinates)
    return tuple(Formula.of_slot(Slot(f, zero), problem.coordinates) for f in range(len(problem.fields)))


def draw(network: Network, site: Site, count: int, rng: np.random.Generator) -> Draw:
    """Choose about `count` points for the whole domain, or a face's share of that."""
    frame = network.frame
    if site.place is not None:
        count = max(min(int(2.5 * count ** (1 - 1 / len(frame.axes))), count // 4), 1)
    if isinstance(site.place, Interfaces):
        # On a line, this many keep every one.
        count *= len(frame.axes[site.place.axis].cuts) * (3 if len(frame.axes) == 1 else 1)
    pool = spread(frame, site.place, _POOL * count, rng)
    weights = site.weight / np.stack([residual_scale(frame, formula, pool) for formula in site.formulas])
    if site.place is not None:
        weights *= frame.fading(site.place, pool)
    targets = np.zeros_like(weights) if site.targets is None else site.targets(pool)
    residuals = Rows(site.formulas, pool, weights, targets).residual(network)

    size = np.linalg.norm(residuals, axis=0) + 1e-300
    chance = np.minimum(count * (1 - _FOLLOWING + _FOLLOWING * size / size.mean()) / len(pool), 1)
    # Systematic sampling in order of position leaves no large gaps.
    order = _by_position(pool, count)
    chosen = order[np.diff(np.floor(rng.random() + np.append(0, np.cumsum(chance[order])))) > 0]
    # The square root undoes only half of the crowding, so hard places also weigh more.
    share = chance[chosen] ** -0.5
    rows = Rows(site.formulas, pool, weights, targets)
    others = np.setdiff1d(np.arange(len(pool)), chosen)[:count] if len(chosen) < len(pool) else chosen
    return Draw(rows.subset(chosen, np.sqrt(share / share.sum())), pool, residuals, rows.subset(others))


def _by_position(points: np.ndarray, count: int) -> np.ndarray:
    """An order in which neighbours in the list are mostly neighbours in space."""
    varying = points[:, np.ptp(points, axis=0) > 0]
    if not varying.size:
        return np.arange(len(points))
    ranks = varying.argsort(axis=0).argsort(axis=0) / len(points)
    strips = np.floor(ranks[:, 1:] * count ** (1 / varying.shape[1]))
    return np.lexsort([ranks[:, 0], *strips.T])


def fresh_error(draws: Sequence[Draw]) -> float:
    """The weighted root mean square of the residuals on points that training has not seen."""
    return float(np.sqrt(sum(draw.misfit.sum() for draw in draws)))
