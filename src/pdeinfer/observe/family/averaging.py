"""Average a linearised fit over the error models, and find the one that best stands for that average."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.observe.errors.censored import are_clear
from pdeinfer.observe.errors.correlation import Layout
from pdeinfer.observe.family import members
from pdeinfer.observe.family.evidence import Linearised, posteriors
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.family.posterior import Drawn, Family, Posterior
from pdeinfer.observe.family.rows import are_exact, in_runs, pinned, with_errors
from pdeinfer.observe.likelihood import Z95
from pdeinfer.observe.mixtures import interval
from pdeinfer.observe.model import ObservationModel

_MIN_ROWS = 2
_MAX_ENTRIES = 200_000  # of the Jacobian on the rows that are explored
_FEW_PARAMETERS = 32  # of more, the directions that the data hardly informs are left out:
_UNINFORMED = 0.1  # those whose prior sd moves the rows by less than this many sds of their noise
_MIN_DRAWS = 6
_MAX_LEVERAGE = 0.9


@dataclass(frozen=True)
class Fit:
    """A fit, linearised in parameters that have a standard normal prior about `prior_mean`."""

    problem: Problem
    data: Measurements
    models: Mapping[str, ObservationModel]  # about the fit, with the errors that it assumed
    jacobians: Mapping[str, np.ndarray]
    prior_mean: np.ndarray  # as a step from the fit
    values: Mapping[str, float] | None  # of the unknowns in formulas for the noise
    numerical_errors: Mapping[str, float]
    exact: Collection[str] = ()  # the quantities whose residuals may be all numerical error


@dataclass(frozen=True)
class Average:
    """The data twice: with its most probable errors, and with those that stand for the average."""

    probable: Measurements
    working: Measurements
    factor: float = 1.0  # by which the working errors' sds must grow to match the average


def average(fit: Fit, targets: np.ndarray, may_be_wrong: bool = True) -> Average:
    """`targets` has a row for each combination of the parameters whose interval matters most.

    If the equations `may_be_wrong`, smooth model error competes with the errors. Where it wins, the errors
    are those that are most probable beside it, and the test for lack of fit will find it in the residuals.
    """
    means = {name: model.mean for name, model in fit.models.items()}
    limits = {
        name: pinned(fit.data.errors_of(name), rows, means[name], fit.numerical_errors[name])
        for name, rows in fit.data.quantities.items()
        if name not in fit.exact
    }
    if any(errors != fit.data.errors_of(name) for name, errors in limits.items()):
        # The residuals say nothing else until the fit has let go of the pinned rows.
        censored = _with_models(fit.data, limits, means)
        return Average(censored, censored)

    rotation, matrices, leverages = _rotated(fit)
    prior = np.eye(rotation.shape[1] + 1)
    prior[:-1, -1] = prior[-1, :-1] = -fit.prior_mean @ rotation
    whole = _informative(fit, rotation, leverages)
    families = _families(fit, whole)

    def others(name: str) -> np.ndarray:
        return prior + sum(matrix for other, matrix in matrices.items() if other != name)

    found, rivals = {}, {}
    for name, family in families.items():
        found[name] = Posterior(family, others(name), False)
        mode = found[name].mode
        if may_be_wrong and (mode.is_correlated or mode.power or mode.cumulative or mode.kind != "gaussian"):
            rivals[name] = Posterior(family, others(name), True)
        if family.linearised is whole[name]:
            matrices[name] = max(
                [found[name], rivals.get(name, found[name])], key=lambda p: p.log_evidence
            ).matrix
    modes = {name: posterior.mode for name, posterior in found.items()}

    # A priori, model error shows in each quantity or not with equal odds.
    log_factors = {name: rival.log_evidence - found[name].log_evidence for name, rival in rivals.items()}
    if sum(np.logaddexp(0, factor) - math.log(2) for factor in log_factors.values()) > math.log(
        FAMILY.bayes_factor
    ):
        modes |= {name: rivals[name].mode for name, factor in log_factors.items() if factor > 0}
        probable = _with_models(fit.data, modes, means)
        return Average(probable, probable)

    drawn = {}
    for name, posterior in found.items():
        count = min(max(FAMILY.drawn_rows // len(whole[name].mean), _MIN_DRAWS), FAMILY.draws)
        drawn[name] = posterior.drawn(whole[name], count)
        if families[name].linearised is not whole[name]:
            drawn[name] = _most_probable_first(drawn[name])
            modes[name] = drawn[name].models[0]
    fixed = prior + sum(matrix for name, matrix in matrices.items() if name not in drawn)
    working, factor = _projected(drawn, fixed, np.vstack([targets @ rotation, np.eye(rotation.shape[1])]))
    return Average(_with_models(fit.data, modes, means), _with_models(fit.data, working, means), factor)


def _with_models(
    data: Measurements, models: Mapping[str, ErrorModel], means: Mapping[str, np.ndarray]
) -> Measurements:
    quantities = {
        name: with_errors(data.quantities[name], errors, means[name]) for name, errors in models.items()
    }
    return replace(data, quantities={**data.quantities, **quantities}, errors={**data.errors, **models})


def _rotated(fit: Fit) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, float]]:
    """The principal axes of the posterior, in which Gram matrices lose no digits.

    Also returns each quantity's Gram matrix in those axes, and the mean leverage of its rows.
    """
    triangles = {}
    for name, model in fit.models.items():
        table = np.column_stack([model.whiten(fit.jacobians[name]), model.residuals])
        triangles[name] = np.asarray(np.linalg.qr(table, mode="r"))
    _, singular_values, axes = np.linalg.svd(np.vstack(list(triangles.values()))[:, :-1], full_matrices=False)
    is_kept = (singular_values > _UNINFORMED) | (len(singular_values) <= _FEW_PARAMETERS)
    rotation = axes[is_kept].T
    matrices, leverages = {}, {}
    for name, triangle in triangles.items():
        table = np.column_stack([triangle[:, :-1] @ rotation, triangle[:, -1]])
        matrices[name] = table.T @ table
        leverage = np.sum(matrices[name].diagonal()[:-1] / (1 + singular_values[is_kept] ** 2))
        leverages[name] = min(float(leverage) / len(fit.models[name].mean), _MAX_LEVERAGE)
    return rotation, matrices, leverages


def _informative(fit: Fit, rotation: np.ndarray, leverages: Mapping[str, float]) -> dict[str, Linearised]:
    """The quantities whose residuals are more than numerical error, on the rows that tell of the errors."""
    quantities = {}
    for name, model in fit.models.items():
        rows = fit.data.quantities[name]
        error = fit.numerical_errors[name]
        chosen = np.flatnonzero(are_clear(model) & ~are_exact(model, error))
        if len(chosen) < _MIN_ROWS or name in fit.exact:
            continue
        layout = Layout(fit.problem, replace(rows, signal=model.mean))
        linearised = Linearised(
            layout, model.mean, fit.jacobians[name] @ rotation, fit.values, error, leverages[name]
        )
        quantities[name] = linearised.where(chosen)
    return quantities


def _families(fit: Fit, whole: Mapping[str, Linearised]) -> dict[str, Family]:
    explored = {}
    for name, rows in whole.items():
        most = min(FAMILY.most_rows, _MAX_ENTRIES // (rows.jacobian.shape[1] + 1))
        explored[name] = rows.where(in_runs(rows.layout.series, most))
    visible = _visible_offsets(explored)
    sensors = sum(rows.layout.series.sensors[-1] + 1 for rows in whole.values())
    families = {}
    for name, rows in whole.items():
        stated = fit.problem.stated_errors(name)
        marginals = members.marginals(rows.layout, rows.mean, stated, fit.data.errors_of(name), rows.leverage)
        is_seen = sensors > 1 and visible[name] > FAMILY.visible_offsets
        families[name] = Family(
            explored[name], stated, marginals, FAMILY.offset if is_seen else FAMILY.unseen_offset
        )
    return families


def _visible_offsets(quantities: Mapping[str, Linearised]) -> dict[str, float]:
    """How many of each quantity's offsets show in the residuals, since no parameter can mimic them."""
    jacobians = {name: rows.table(ErrorModel()).columns[:-1].T for name, rows in quantities.items()}
    information = sum(jacobian.T @ jacobian for jacobian in jacobians.values())
    visible = {}
    for name, jacobian in jacobians.items():
        series = quantities[name].layout.series
        starts = np.flatnonzero(np.diff(series.sensors, prepend=-1))
        effects = 1 / quantities[name].table(ErrorModel()).sizes[series.order]
        sums = np.add.reduceat(jacobian[series.order] * effects[:, None], starts)
        mimicked = np.sum(sums * np.linalg.solve(information + np.eye(sums.shape[1]), sums.T).T, axis=1)
        visible[name] = float(np.sum(1 - mimicked / np.add.reduceat(effects**2, starts)))
    return visible


def _most_probable_first(drawn: Drawn) -> Drawn:
    order = np.argsort(-drawn.probabilities, kind="stable")
    return Drawn([drawn.models[index] for index in order], drawn.probabilities[order], drawn.matrices[order])


def _projected(
    drawn: Mapping[str, Drawn], fixed: np.ndarray, targets: np.ndarray
) -> tuple[dict[str, ErrorModel], float]:
    """The members, and a factor of their sds, whose intervals of the targets are closest to the average's.

    Closeness is the Kullback-Leibler divergence of normal distributions with those intervals, as in the
    projection of Goutis and Robert (1998).
    """
    targets = targets[targets.any(axis=1)]
    if not (drawn and len(targets)):
        return {name: draws.models[0] for name, draws in drawn.items()}, 1.0
    rng = np.random.default_rng(0)
    count = 4 * FAMILY.draws
    levels = (np.arange(count) + 0.5) / count
    picks = np.transpose(
        [np.searchsorted(np.cumsum(draws.probabilities), rng.permutation(levels)) for draws in drawn.values()]
    )
    # The modes come first, and have no weight of their own.
    picks, weights = np.unique(np.vstack([0 * picks[:1], picks]), axis=0, return_counts=True)
    weights[0] -= 1
    matrices = fixed + sum(
        draws.matrices[indices] for draws, indices in zip(drawn.values(), picks.T, strict=True)
    )
    means, covariances = posteriors(matrices)
    means = means @ targets.T
    variances = np.sum(targets @ covariances * targets, axis=2)
    low, high = interval(means.T, np.sqrt(variances.T), weights / count)

    wanted = ((high - low) / (2 * Z95)) ** 2
    ratios = (wanted + (means - (low + high) / 2) ** 2) / variances
    divergences = (np.log(ratios.mean(axis=1)) - np.log(wanted / variances).mean(axis=1)) / 2
    # Of members with the same shape, the one that needs the least rescaling is the more plausible.
    divergences += FAMILY.rescaling * np.log(ratios.mean(axis=1)) ** 2
    divergences[0] -= FAMILY.indifference
    best = int(np.argmin(divergences))
    models = {
        name: draws.models[index] for (name, draws), index in zip(drawn.items(), picks[best], strict=True)
    }
    return models, math.sqrt(ratios[best].mean())
