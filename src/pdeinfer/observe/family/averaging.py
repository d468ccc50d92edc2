"""Average a linearised fit over the error models, and find the one that best stands for that average."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.data.table import Measurements
from pdeinfer.model.sources import StatedErrors
from pdeinfer.observe.family import channels, members
from pdeinfer.observe.family.evidence import Linearised
from pdeinfer.observe.family.fit import Fit, families_of, informative, rotated
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.family.posterior import Family, Posterior
from pdeinfer.observe.family.projection import Mixture
from pdeinfer.observe.family.rows import pinned, with_errors

_TINY = 1e-300


@dataclass(frozen=True)
class Average:
    """The data twice: with its most probable errors, and with those that stand for the average."""

    probable: Measurements
    working: Measurements
    factor: float = 1.0  # by which the working errors' sds must grow to match the average
    # For a smooth model error, against any errors alone. It is None if plain errors explain the residuals.
    log_bayes_factor: float | None = None

    @property
    def has_model_error(self) -> bool:
        return (self.log_bayes_factor or 0) > math.log(FAMILY.bayes_factor)


def average(fit: Fit, hidden_ratio: float | None, targets: np.ndarray | None = None) -> Average:
    """Without `targets`, the working errors need no factor.

    `targets` has a row for each combination of the parameters whose interval matters most.

    With a `hidden_ratio`, smooth model error competes with the errors. Where it wins, the errors are those
    that are most probable beside it, and the test for lack of fit will find it in the residuals. Otherwise it
    is one more member, which moves the parameters by that ratio times its size.

    Without one, the fit has a model discrepancy already. Errors that would take its place are left out, and
    the most probable of the rest stand for the average.
    """
    means = {name: model.mean for name, model in fit.models.items()}
    limits = {name: _pinned(fit, name) for name in fit.models}
    if any(errors != fit.data.errors_of(name) for name, errors in limits.items()):
        # The residuals say nothing else until the fit has let go of the pinned rows.
        censored = with_models(fit.data, limits, means)
        return Average(censored, censored)

    rotation, matrices, leverages = rotated(fit)
    prior = np.eye(rotation.shape[1] + 1)
    prior[:-1, -1] = prior[-1, :-1] = -fit.prior_mean @ rotation
    quantities = informative(fit, rotation, leverages)
    stated = {name: _stated_only(fit, name) for name in fit.models if name not in quantities}
    prior += sum(matrices[name] for name in stated)
    # From here on, a group of channels goes by the name of its first.
    groups = {names[0]: names for names in channels.groups_of(fit.problem, quantities)}
    matrices = {first: np.sum([matrices[name] for name in names], axis=0) for first, names in groups.items()}
    whole = {
        first: channels.joined(fit.problem, {name: quantities[name] for name in names})
        for first, names in groups.items()
    }

    def data_with(models: Mapping[str, ErrorModel]) -> Measurements:
        of_each = {
            name: replace(models[first], below=limits[name].below, above=limits[name].above)
            for first, names in groups.items()
            for name in names
        }
        return with_models(fit.data, stated | of_each, means)

    found = _posteriors(families_of(fit, whole, groups, hidden_ratio is None), whole, matrices, prior)
    matrices = {name: posterior.matrix for name, posterior in found.items()}
    if hidden_ratio is None:
        probable = data_with({name: posterior.mode for name, posterior in found.items()})
        return Average(probable, probable)

    rivals = {name: posterior.rival() for name, posterior in found.items() if not posterior.mode.is_plain}
    log_factor, rivals = _model_error(found, rivals)
    if log_factor > math.log(FAMILY.bayes_factor):
        modes = {name: posterior.mode for name, posterior in (found | rivals).items()}
        # Whitening would stress the fine scales of the model error, which the intervals do not allow for.
        working = {
            name: _as_independent(mode, fit.problem.stated_errors(name)) for name, mode in modes.items()
        }
        return Average(data_with(modes), data_with(working), log_bayes_factor=log_factor)

    mixture = Mixture.of({name: posterior.drawn(whole[name]) for name, posterior in found.items()}, prior)
    if rivals and hidden_ratio:
        inflation = 1.0
        for name, rival in rivals.items():
            matrices[name], squares = rival.with_model_error_as_residual()
            inflation += hidden_ratio**2 * squares
        odds = FAMILY.model_error_odds * math.exp(log_factor)
        mixture = mixture.beside(prior + sum(matrices.values()), inflation, odds)
    axes = np.eye(rotation.shape[1])
    if targets is None:
        working, factor = mixture.projected(axes, may_rescale=False)
    else:
        working, factor = mixture.projected(np.vstack([targets @ rotation, axes]), may_rescale=True)
    return Average(data_with(mixture.models[0]), data_with(working), factor, log_factor if rivals else None)


def _posteriors(
    families: Mapping[str, Family],
    whole: Mapping[str, Linearised],
    matrices: Mapping[str, np.ndarray],
    prior: np.ndarray,
) -> dict[str, Posterior]:
    """Weigh each quantity's errors given the others', and once more if any of those has changed.

    `matrices` are the Gram matrices of the `whole` quantities, under the errors that the fit assumed.
    """
    explored = {
        name: matrices[name] * len(family.linearised.mean) / len(whole[name].mean)
        for name, family in families.items()
    }
    found: dict[str, Posterior] = {}
    for _ in range(2):
        for name, family in families.items():
            others = prior + sum(matrix for other, matrix in explored.items() if other != name)
            found[name] = Posterior(family, others, False)
            explored[name] = found[name].matrix
        if len(found) == 1 or all(posterior.mode.is_plain for posterior in found.values()):
            break
    return found


def _model_error(
    found: Mapping[str, Posterior], rivals: Mapping[str, Posterior]
) -> tuple[float, dict[str, Posterior]]:
    """The log Bayes factor for a model error, and the rivals that speak for it.

    A priori, it is as likely to show in any one set of the quantities as in another.
    """
    log_factors = {name: rival.log_evidence - found[name].log_evidence for name, rival in rivals.items()}
    log_total = float(np.logaddexp(0, list(log_factors.values())).sum()) + _TINY
    if not rivals:
        return -math.inf, {}
    log_mean = log_total + math.log(-math.expm1(-log_total) / (2 ** len(log_factors) - 1))
    least = min(max(log_factors.values()), 0)
    return log_mean, {name: rival for name, rival in rivals.items() if log_factors[name] >= least}


def _as_independent(errors: ErrorModel, stated: StatedErrors) -> ErrorModel:
    """Without a correlation, unless one is stated."""
    return errors if stated.memory or stated.offset or stated.window else errors.independent


def _pinned(fit: Fit, name: str) -> ErrorModel:
    errors = fit.data.errors_of(name)
    has_limits = any(name in source.limits for source in fit.problem.sources)
    if has_limits or name in fit.exact:
        return errors
    return pinned(errors, fit.data.quantities[name], fit.models[name].mean, fit.numerical_errors[name])


def _stated_only(fit: Fit, name: str) -> ErrorModel:
    series = Series.of(fit.problem, fit.data.quantities[name])
    return members.stated_only(
        fit.data.errors_of(name), fit.problem.stated_errors(name), series, fit.models[name].noise
    )


def with_models(
    data: Measurements, models: Mapping[str, ErrorModel], means: Mapping[str, np.ndarray]
) -> Measurements:
    """The data with these errors, about these fitted values."""
    quantities = {
        name: with_errors(data.quantities[name], errors, means[name]) for name, errors in models.items()
    }
    return replace(data, quantities={**data.quantities, **quantities}, errors={**data.errors, **models})
