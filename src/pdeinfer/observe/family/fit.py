"""A linearised fit, and the family of error models that each of its quantities may have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.observe.errors.censored import are_clear
from pdeinfer.observe.errors.correlation import Layout
from pdeinfer.observe.family import members
from pdeinfer.observe.family.evidence import Linearised
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.family.posterior import Family
from pdeinfer.observe.family.rows import are_exact, in_runs
from pdeinfer.observe.model import ObservationModel
from pdeinfer.outcomes.findings import rms

_MIN_ROWS = 2
_MAX_ENTRIES = 200_000  # of the Jacobian on the rows that are explored
_FEW_PARAMETERS = 32  # of more, the directions that the data hardly informs are left out:
UNINFORMED = 0.3  # those whose prior sd moves the rows by less than this many sds of their noise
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
    all_rows: Measurements  # of which `data` may be some
    exact: Collection[str] = ()  # the quantities whose residuals may be all numerical error


def rotated(fit: Fit) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, float]]:
    """The principal axes of the posterior, in which Gram matrices lose no digits.

    Also returns each quantity's Gram matrix in those axes, and the mean leverage of its rows.
    """
    triangles = {}
    for name, model in fit.models.items():
        table = np.column_stack([model.whiten(fit.jacobians[name]), model.residuals])
        triangles[name] = np.asarray(np.linalg.qr(table, mode="r"))
    _, singular_values, axes = np.linalg.svd(np.vstack(list(triangles.values()))[:, :-1], full_matrices=False)
    is_kept = (singular_values > UNINFORMED) | (len(singular_values) <= _FEW_PARAMETERS)
    rotation = axes[is_kept].T
    matrices, leverages = {}, {}
    for name, triangle in triangles.items():
        table = np.column_stack([triangle[:, :-1] @ rotation, triangle[:, -1]])
        matrices[name] = table.T @ table
        leverage = np.sum(matrices[name].diagonal()[:-1] / (1 + singular_values[is_kept] ** 2))
        leverages[name] = min(float(leverage) / len(fit.models[name].mean), _MAX_LEVERAGE)
    return rotation, matrices, leverages


def informative(fit: Fit, rotation: np.ndarray, leverages: Mapping[str, float]) -> dict[str, Linearised]:
    """The quantities whose residuals are more than numerical error, on the rows that tell of the errors."""
    quantities = {}
    for name, model in fit.models.items():
        rows = fit.data.quantities[name]
        error = fit.numerical_errors[name]
        chosen = np.flatnonzero(are_clear(model) & ~are_exact(model, error))
        is_within_stated_sd = (
            not model.is_estimated.any() and rms(rows.values - model.mean) < FAMILY.exact_share * model.noise
        )
        if len(chosen) < _MIN_ROWS or name in fit.exact or is_within_stated_sd:
            continue
        layout = Layout(fit.problem, replace(rows, signal=model.mean))
        linearised = Linearised(
            layout, model.mean, fit.jacobians[name] @ rotation, fit.values, error, leverages[name]
        )
        quantities[name] = linearised.where(chosen)
    return quantities


def families_of(
    fit: Fit, whole: Mapping[str, Linearised], groups: Mapping[str, list[str]], has_discrepancy: bool
) -> dict[str, Family]:
    """Of many rows, each family is explored on some."""
    explored = {}
    for name, rows in whole.items():
        most = min(FAMILY.most_rows, _MAX_ENTRIES // (rows.jacobian.shape[1] + 1))
        explored[name] = rows.where(in_runs(rows.layout.series, most))
    visible = _visible_offsets(explored)
    sensors = sum(rows.layout.series.sensors[-1] + 1 for rows in whole.values())
    families = {}
    for name, rows in whole.items():
        stated = fit.problem.stated_errors(name)
        forms = members.possible_forms(
            fit.problem, [fit.all_rows.quantities[each] for each in groups[name]], stated
        )
        marginals = members.marginals(rows.layout, rows.mean, stated, forms, rows.leverage)
        probability = FAMILY.offset if rows.layout.series.sensors[-1] else FAMILY.lone_offset
        if has_discrepancy or sensors == 1 or visible[name] < FAMILY.visible_offsets:
            probability = 0.0
        families[name] = Family(explored[name], stated, marginals, probability, not has_discrepancy)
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
