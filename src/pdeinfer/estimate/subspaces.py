"""The fine scales of unknown functions: the likelihood-informed subspace, and the variance outside it.

The subspace is spanned by the leading eigenvectors of the prior-preconditioned Gauss-Newton Hessian
(Bui-Thanh, Ghattas, Martin and Stadler 2013; Cui, Martin, Marzouk, Solonen and Spantini 2014).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import aslinearoperator

from pdeinfer.estimate.hierarchical import Iterate
from pdeinfer.model import Problem
from pdeinfer.model.subspace import Subspace
from pdeinfer.model.symbolic.functions import Function
from pdeinfer.numerics import threads_for
from pdeinfer.numerics.low_rank import truncated_svd
from pdeinfer.priors.fine_scales import FineScales
from pdeinfer.priors.function_bases import Bases
from pdeinfer.priors.options import BASES


class _Renewal(NamedTuple):
    subspace: Subspace
    values: dict[str, float]  # of its coefficients, which keep the predictions as they are


def by_adjoints(iterate: Iterate) -> list[str]:
    """The functions whose fine scales the forward model can differentiate by."""
    return _with_fine_scales(iterate.parameters.problem) if iterate.point.state.by_spline else []


def renewed(iterate: Iterate, names: Iterable[str], rng: np.random.Generator) -> Problem | None:
    """Give these functions the subspaces of this iterate, where those hold more than the present ones."""
    renewals = {name: renewal for name in names if (renewal := _renewal(iterate, name, rng))}
    if not renewals:
        return None
    problem = iterate.parameters.at(iterate.point.z).problem
    problem = problem.with_bases({name: {"subspace": part.subspace} for name, part in renewals.items()})
    values = {name: value for part in renewals.values() for name, value in part.values.items()}
    return problem.at({**problem.values, **values})


def fine_variances(iterate: Iterate, particles: np.ndarray) -> Bases:
    """The prior variance of each function's fine scales, averaged over particles of the hyperparameters."""
    bases = {}
    for name in _with_fine_scales(iterate.parameters.problem):
        variances = [
            _fine_scales(iterate, function, particles).variance * _unit(iterate, function) ** 2
            for function in _instances(iterate, name)
        ]
        bases[name] = {"fine_variance": float(np.mean(variances))}
    return bases


def _renewal(iterate: Iterate, name: str, rng: np.random.Generator) -> _Renewal | None:
    prediction = iterate.point.state
    instances = _instances(iterate, name)
    candidates = [_fine_scales(iterate, function, iterate.hyperparameters[None]) for function in instances]
    fine = max(candidates, key=lambda candidate: candidate.variance)
    unit = _unit(iterate, fine.function)
    whitening = aslinearoperator(sparse.diags_array(1 / _noise_sds(iterate)))
    by_spline = whitening @ prediction.by_spline(name, fine.grid)
    design = unit * by_spline @ fine.root()
    left, singular_values, right = truncated_svd(design, BASES.max_rank, BASES.least_signal, rng)
    if not _is_gain(iterate, instances, left * singular_values):
        return None

    subspace, sds = fine.subspace(right)
    values = {}
    for function in instances:
        coefficients = np.zeros(len(sds))
        if function.subspace:
            spline = function.subspace.columns @ [prediction.unknowns[key] for key in function.of_subspace]
            coefficients = unit * sds * (by_spline @ spline @ left) / singular_values
        for index, value in enumerate(coefficients.tolist(), function.cosine_count):
            values[function.coefficient(index)] = value
    return _Renewal(subspace, values)


def _is_gain(iterate: Iterate, instances: Iterable[Function], columns: np.ndarray) -> bool:
    """Whether the data determines more, if these columns replace those of the function's subspace."""
    root = iterate.response.prior.factor.T * np.sqrt(iterate.variances[0])
    design = np.vstack(list(iterate.response.jacobians.values())) @ root / _noise_sds(iterate)[:, None]
    replaced = [key for function in instances for key in function.of_subspace]
    is_kept = ~np.isin(iterate.likelihood.transform.names, replaced)
    before = _degrees_of_freedom(design)
    after = _degrees_of_freedom(np.hstack([design[:, is_kept], columns]))
    return after - before > BASES.least_gain + BASES.least_relative_gain * before


def _noise_sds(iterate: Iterate) -> np.ndarray:
    """Those of all the rows. Their correlation matters to the fit, but little to the choice of a subspace."""
    return np.concatenate([model.sds for model in iterate.observed.values()])


def _degrees_of_freedom(design: np.ndarray) -> float:
    """How many directions the data determines, given a whitened design for standard normal variables."""
    with threads_for(design.size * min(design.shape)):
        gram = design.T @ design if len(design) > design.shape[1] else design @ design.T
        eigenvalues = np.maximum(linalg.eigvalsh(gram), 0)
    return float(np.sum(eigenvalues / (1 + eigenvalues)))


def _with_fine_scales(problem: Problem) -> list[str]:
    return [
        name
        for name, function in problem.functions.items()
        if len(function.of) > 1 and set(function.of) <= set(problem.coordinates)
    ]


def _instances(iterate: Iterate, name: str) -> list[Function]:
    """The function, or that of each experiment if they differ. They share a basis."""
    functions = [experiment.functions[name] for experiment in iterate.parameters.problem.experiments]
    return list({function.name: function for function in functions}.values())


def _fine_scales(iterate: Iterate, function: Function, hyperparameters: np.ndarray) -> FineScales:
    unknowns = iterate.parameters.problem.unknowns.values()
    learned = list(dict.fromkeys(unknown.function for unknown in unknowns if unknown.function))
    hyperprior = iterate.hyperposterior.hyperprior
    return FineScales(function, hyperprior.function_spectrum(learned.index(function.name), hyperparameters))


def _unit(iterate: Iterate, function: Function) -> float:
    """The value of a coefficient whose transformed parameter is 1."""
    return iterate.likelihood.transform.scale_of[function.coefficient(0)]
