"""Warnings that say which unknowns, or which combinations of them, the data does not determine."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.sparse.csgraph import connected_components

from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import Estimate, Verdict

_TIED = 0.99  # the correlation above which two unknowns are determined only together
_TIED_IF_FLAT = 0.1  # the same if both lie along flat directions, of which there may be several
_FLAT_VARIANCE = 1e6
_TOLERANCE = 0.02  # for an exponent or a coefficient to count as a simple number
_PRODUCTS = {1: "{}*{}", -1: "{}/{}", 2: "{}*{}^2", -2: "{}/{}^2", 0.5: "{}^2*{}", -0.5: "{}^2/{}"}
_SUMS = {1: "{} + {}", -1: "{} - {}"}


def unidentified_sentences(
    transform: Transform,
    z: np.ndarray,
    unknowns: Mapping[str, Estimate],
    correlations: np.ndarray,
    covariance: np.ndarray,
) -> tuple[str, ...]:
    """A warning for each group of unidentified unknowns that are strongly correlated with each other."""
    unidentified = np.flatnonzero([not estimate.identified for estimate in unknowns.values()])
    is_flat = covariance.diagonal() > _FLAT_VARIANCE
    is_tied = np.abs(correlations) > np.where(np.outer(is_flat, is_flat), _TIED_IF_FLAT, _TIED)
    count, labels = connected_components(is_tied[np.ix_(unidentified, unidentified)], directed=False)
    sentences = []
    for label in range(count):
        group = unidentified[labels == label]
        names = [transform.names[index] for index in group]
        if len(group) == 1:
            sentences.append(_sentence_for_single(names[0], unknowns[names[0]], transform))
            continue
        combination = None
        if len(group) == 2:
            _, eigenvectors = np.linalg.eigh(covariance[np.ix_(group, group)])
            flattest_direction = eigenvectors[:, -1] * transform.derivatives(z)[group]
            combination = _invariant_of_pair(names, flattest_direction, transform.array(z)[group])
        sentences.append(
            f"The data does not determine {', '.join(names[:-1])} and {names[-1]} separately, but only "
            f"{combination or 'in combination'}. "
            "Fix one in [constants], give it a prior, or measure something else."
        )
    return tuple(map(Verdict, sentences))


def _sentence_for_single(name: str, estimate: Estimate, transform: Transform) -> str:
    unknown = transform.unknowns[name]
    has_low = estimate.low > unknown.low
    has_high = estimate.high < unknown.high
    if unknown.prior:
        return f"The data does not determine {name}: its interval is mostly that of its prior."
    if has_low != has_high:
        limit = f"{name} > {estimate.low:.3g}" if has_low else f"{name} < {estimate.high:.3g}"
        return f"The data gives only a bound on {name}: {limit}."
    return f"The data does not determine {name}. Measure where it has an effect, or fix it in [constants]."


def _invariant_of_pair(names: list[str], direction: np.ndarray, values: np.ndarray) -> str | None:
    """The simple combination of two unknowns that is constant along a direction, if there is exactly one.

    Along (da, db), the sum a + c b is constant for c = -da / db, and the product a b^p for p = c b / a.
    """
    coefficient = -direction[0] / direction[1]
    power = coefficient * values[1] / values[0] if values[0] else math.nan
    forms = [form for simple, form in _PRODUCTS.items() if abs(power / simple - 1) < _TOLERANCE]
    forms += [form for simple, form in _SUMS.items() if abs(coefficient - simple) < _TOLERANCE]
    return forms[0].format(*names) if len(forms) == 1 else None
