"""The collocation points at which equations and conditions are enforced. They adapt to the residual."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.model import Interfaces, Place, Problem, Quantity
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread
from pdeinfer.scales.sizes import residual_scale
from pdeinfer.scales.splitting import constraints

_CONDITION_WEIGHT = 0.5
# Tried in turn, until the candidates can supply this share of the points at the density that is wanted.
_CANDIDATES_PER_POINT = (4, 16)
_LEAST_FILLED = 0.9
_ADAPTIVE_FRACTION = 0.6  # of the points, which follows the residual and its sensitivity in equal parts
_JITTER = 1e-6  # of the weights, for a finite difference
_FACE_DENSITY = 2.5  # relative to one slice of a grid of the domain's points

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
    """New rows for one site, and the weighted residuals at the candidate points they were chosen from."""

    rows: Rows
    candidates: np.ndarray
    candidate_residuals: np.ndarray
    validation: Rows  # at candidates that were not chosen, with the weights of a plain mean square

    @property
    def misfit(self) -> np.ndarray:
        """What each candidate adds to the mean squared residual."""
        return np.sum(self.candidate_residuals**2, axis=0) / len(self.candidates)


def sites_of(problem: Problem) -> list[Site]:
    """Return a site for the equations, and then one for the conditions at each place."""
    formulas: dict[Place, list[Quantity]] = {}
    for relation in constraints(problem):
        formulas.setdefault(relation.place, []).append(relation.whole)
    return [Site(place, tuple(group)) for place, group in formulas.items()]


def draw(network: Network, site: Site, count: int, rng: np.random.Generator) -> Draw:
    """Choose about `count` points in the domain, or fewer at a place, by residual-based adaptive sampling.

    A candidate's probability is a mixture of a uniform one, one in proportion to its residual, and one in
    proportion to the residual's change when the weights are jittered. Without the last, a front that is well
    fitted would lose its points, and the next round would spoil it.
    """
    count = _point_count(network.frame, site.place, count)
    for per_point in _CANDIDATES_PER_POINT:
        rows = _candidate_rows(network.frame, site, per_point * count, rng)
        candidates = rows.points
        residuals = rows.residual(network)
        jittered = network.with_weights(network.weights + _JITTER * rng.standard_normal(len(network.weights)))
        sensitivities = rows.residual(jittered) - residuals
        adaptive = (_density(residuals) + _density(sensitivities)) / 2
        density = 1 - _ADAPTIVE_FRACTION + _ADAPTIVE_FRACTION * adaptive
        probabilities = np.minimum(count * density / len(candidates), 1)
        # A narrow front calls for more points than there are candidates in it.
        if probabilities.sum() > _LEAST_FILLED * count:
            break
    chosen = _systematic_sample(probabilities, _spatial_order(candidates, count), rng)
    # The square root undoes only half of the crowding, so hard places also weigh more.
    importance = probabilities[chosen] ** -0.5
    training = rows.subset(chosen, np.sqrt(importance / importance.sum()))

    unchosen = np.setdiff1d(np.arange(len(candidates)), chosen)
    validation = rows.subset(unchosen[:count] if len(unchosen) else chosen)
    return Draw(training, candidates, residuals, validation)


def _density(values: np.ndarray) -> np.ndarray:
    """Return the norm over the formulas at each point, scaled to a mean of 1."""
    sizes = np.linalg.norm(values, axis=0) + 1e-300
    return sizes / sizes.mean()


def _candidate_rows(frame: Frame, site: Site, count: int, rng: np.random.Generator) -> Rows:
    points = spread(frame, site.place, count, rng)
    weights = site.weight / np.stack([residual_scale(frame, formula, points) for formula in site.formulas])
    if site.place is not None:
        weights *= frame.corner_weights(site.place, points)
    targets = np.zeros_like(weights) if site.targets is None else site.targets(points)
    return Rows(site.formulas, points, weights, targets)


def _point_count(frame: Frame, place: Place, domain_count: int) -> int:
    """Return the number of points for a place, given the number for the domain."""
    if place is None:
        return domain_count
    per_slice = domain_count ** (1 - 1 / len(frame.axes))
    count = max(min(int(_FACE_DENSITY * per_slice), domain_count // 4), 1)
    if isinstance(place, Interfaces):
        count *= len(frame.axes[place.axis].cuts)
        if len(frame.axes) == 1:
            count *= 3  # enough for every cut to be chosen
    return count


def _systematic_sample(probabilities: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of a systematic sample. Taken in order of position, it leaves no large gaps."""
    cumulative = rng.random() + np.append(0, np.cumsum(probabilities[order]))
    passes_an_integer = np.diff(np.floor(cumulative)) > 0
    return order[passes_an_integer]


def _spatial_order(points: np.ndarray, count: int) -> np.ndarray:
    """Sort points strip by strip, so that neighbours in the list are mostly neighbours in space."""
    varying = points[:, np.ptp(points, axis=0) > 0]
    if not varying.size:
        return np.arange(len(points))
    ranks = varying.argsort(axis=0).argsort(axis=0) / len(points)
    strips = np.floor(ranks[:, 1:] * count ** (1 / varying.shape[1]))
    return np.lexsort([ranks[:, 0], *strips.T])


def validation_error(draws: Sequence[Draw]) -> float:
    """Return the weighted root mean square of the residuals on points that training has not seen."""
    return float(np.sqrt(sum(draw.misfit.sum() for draw in draws)))
