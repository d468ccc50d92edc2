"""Plain words for what the data does not determine."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.sparse.csgraph import connected_components

from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import Estimate, Verdict

_TIED = 0.99  # a correlation


def unidentified_sentences(
    transform: Transform,
    z: np.ndarray,
    unknowns: Mapping[str, Estimate],
    correlations: np.ndarray,
    covariance: np.ndarray,
) -> tuple[str, ...]:
    loose = np.flatnonzero([not estimate.identified for estimate in unknowns.values()])
    # With several flat directions, partners need not be fully correlated.
    is_flat = covariance.diagonal() > 1e6
    tied = np.abs(correlations) > np.where(np.outer(is_flat, is_flat), 0.1, _TIED)
    count, labels = connected_components(tied[np.ix_(loose, loose)], False)
    sentences = []
    for group in (loose[labels == label] for label in range(count)):
        names = [transform.names[index] for index in group]
        if len(group) == 1:
            sentences.append(_alone(names[0], unknowns[names[0]], transform))
            continue
        direction = (
            np.linalg.eigh(covariance[np.ix_(group, group)])[1][:, -1] * transform.derivatives(z)[group]
        )
        combination = _pair(names, direction, transform.array(z)[group]) if len(group) == 2 else None
        sentences.append(
            f"The data does not determine {', '.join(names[:-1])} and {names[-1]} separately, but only "
            f"{combination or 'in combination'}. "
            "Fix one in [constants], give it a prior, or measure something else."
        )
    return tuple(map(Verdict, sentences))


def _alone(name: str, estimate: Estimate, transform: Transform) -> str:
    unknown = transform.unknowns[name]
    has_low, has_high = estimate.low > unknown.low, estimate.high < unknown.high
    if unknown.prior:
        return f"The data does not determine {name}: its interval is mostly that of its prior."
    if has_low != has_high:
        limit = f"{name} > {estimate.low:.3g}" if has_low else f"{name} < {estimate.high:.3g}"
        return f"The data gives only a bound on {name}: {limit}."
    return f"The data does not determine {name}. Measure where it has an effect, or fix it in [constants]."


def _pair(names: list[str], direction: np.ndarray, values: np.ndarray) -> str | None:
    """The simple combination of two unknowns that stays the same along a direction, if there is one."""
    (a, b), ratio = names, -direction[0] / direction[1]
    power = ratio * values[1] / values[0] if values[0] else math.nan
    forms = {1: "{}*{}", -1: "{}/{}", 2: "{}*{}^2", -2: "{}/{}^2", 0.5: "{}^2*{}", -0.5: "{}^2/{}"}
    found = [form.format(a, b) for simple, form in forms.items() if abs(power / simple - 1) < 0.02]
    found += [f"{a} {sign} {b}" for simple, sign in ((1, "+"), (-1, "-")) if abs(ratio - simple) < 0.02]
    return found[0] if len(found) == 1 else None
