"""The network as a forward model: trained on the physics alone, with its response to the unknowns.

Training is too slow to repeat for each step of a sampler. So the model is piecewise linear: a solution, which
is an anchor, serves the cell around it in which its first-order expansion is good. The anchors lie on a
lattice around the model's centre, and each is trained from its parent with the same seed. So a prediction
does not depend on which others were asked for.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.accuracy import network_error
from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.solutions import with_bands, with_noise
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.solving import Trained, approximations
from pdeinfer.data.table import Measurements
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.forward import Component, Prediction, Solved
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.outcomes.findings import SOLVED, TRAINING_TOLERANCE, rms

_RESOLUTION = TRAINING_TOLERANCE / 30
_SPACING = 1.8  # of a lattice, in half-widths of a cell. It is under 2, so that neighbouring cells overlap.
# A draft's sensitivities err by about its residual. Were that over this share of their least singular value,
# a combination of unknowns that the data leaves open could seem determined.
_SEPARATION = 0.1
_LEVELS = 3  # of lattices within lattices, where the cells shrink away from the centre


class _Expansion(NamedTuple):
    """The measured quantities at an anchor, and the cell in which they are linear."""

    data: Measurements
    values: dict[str, np.ndarray]
    jacobians: dict[str, np.ndarray]  # by the transformed parameters
    errors: dict[str, np.ndarray]  # numerical
    axes: np.ndarray  # of the cell, as orthonormal rows
    half_widths: np.ndarray
    least_singular_value: float  # of the weighted Jacobian, with its columns normalised
    negligible: float  # an error that the noise hides, as a share of a quantity's scale


@dataclass(frozen=True, eq=False)
class Anchor:
    """A solution at some values of the unknowns. The dictionaries are caches."""

    trained: Trained
    response: NetworkResponse
    children: dict[tuple[float, ...], "Anchor"] = field(default_factory=dict)
    _expansions: dict[int, _Expansion] = field(default_factory=dict)  # by the identity of their data

    def expansion(self, data: Measurements) -> _Expansion:
        if id(data) not in self._expansions:
            self._expansions[id(data)] = _expanded(self.response, data)
        return self._expansions[id(data)]


@dataclass(frozen=True)
class NetworkModel:
    """The predictions of one experiment, whose equations have one solution."""

    problem: Problem
    transform: Transform
    start: Trained | None  # fields near the solution at the problem's values
    data: Measurements  # sets only the fields' scales, and how accurate they must be
    seed: int
    progress: Progress
    max_growth: float = NETWORK.max_growth  # of the network, from an anchor to its child
    centre: Anchor | None = None  # by default, the solution at the problem's values

    @property
    def names(self) -> Sequence[str]:
        return self.transform.names

    @property
    def resolution(self) -> float:
        return _RESOLUTION

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction:
        z = self.transform.of(values)
        anchor = self._anchor_for(z, data)
        expansion = anchor.expansion(data)
        step = z - anchor.response.z
        derivatives = self.transform.derivatives(z)
        predicted = {
            name: value + expansion.jacobians[name] @ step for name, value in expansion.values.items()
        }
        jacobians = {name: jacobian / derivatives for name, jacobian in expansion.jacobians.items()}
        return Prediction(
            values, predicted, jacobians, expansion.errors, 5 * anchor.response.residual, anchor
        )

    def centred(self, prediction: Prediction) -> Self:
        return replace(self, centre=prediction.fields)

    def refined(self, prediction: Prediction) -> None:
        """Training already widens the network until it meets its tolerance."""

    def relaxed(self) -> Self:
        return replace(self, centre=self._origin, max_growth=self.max_growth * NETWORK.max_growth)

    def propagate(
        self, components: Sequence[Component], noise: Mapping[str, float], rng: np.random.Generator
    ) -> list[Solved]:
        """The fields are linear about one anchor, so the mixture counts only by its mean and covariance."""
        anchor: Anchor = max(components, key=lambda component: component.weight).fields
        distribution = _matched_moments(components, self.transform)
        posterior, findings = with_bands(anchor.response.with_distribution(distribution), rng)
        return [Solved(with_noise(posterior, noise), findings)]

    @cached_property
    def _origin(self) -> Anchor:
        return self.centre or self._solve(self.transform.of(self.problem.values), self.start, math.inf)

    def _anchor_for(self, z: np.ndarray, data: Measurements) -> Anchor:
        """The centre if z is in its cell, and else the nearest node of its lattice, and so on from there."""
        anchor = self._origin
        for _ in range(_LEVELS):
            expansion = anchor.expansion(data)
            offsets = expansion.axes @ (z - anchor.response.z)
            if np.all(np.abs(offsets) <= expansion.half_widths):
                break
            spacing = _SPACING * expansion.half_widths
            to_node = (spacing * np.round(offsets / spacing)) @ expansion.axes
            node = self.transform.clip(anchor.response.z + to_node)
            anchor = self._child(anchor, node)
        return anchor

    def _child(self, parent: Anchor, z: np.ndarray) -> Anchor:
        """Raises `SolveFailed` if it leaves the equations unsolved, and is far worse than its parent."""
        key = (self.max_growth, *z)
        if key not in parent.children:
            parent.children[key] = self._solve(z, parent.trained, self.max_growth)
        child = parent.children[key]
        if child.response.residual > max(SOLVED, 3 * parent.response.residual):
            raise SolveFailed(Failure.NO_SOLUTION)
        return child

    def _solve(self, z: np.ndarray, near: Trained | None, max_growth: float) -> Anchor:
        """Training stops at a draft if more digits could not change the fit."""
        rng = np.random.default_rng(self.seed)
        problem = self.problem.at(self.transform.values(z))
        # With a unit covariance, the response to the coefficients is the Jacobian.
        unit_gaussian = Gaussian(self.transform, z, np.eye(len(z)))
        measured = self.data.values
        for trained in approximations(
            problem, near, TRAINING_TOLERANCE, measured, rng, self.progress, max_growth
        ):
            self.progress.report("Finding the response to the unknowns")
            share = NETWORK.draft_modes if trained.is_draft else 1.0
            response = NetworkResponse(
                problem, trained.network, rng, distribution=unit_gaussian, mode_share=share
            )
            anchor = Anchor(trained, response)
            if trained.is_draft:
                expansion = anchor.expansion(self.data)
                allowed = float(np.clip(expansion.negligible, *NETWORK.draft_errors))
                target = max(trained.target_error, allowed)
                is_distinct = target < _SEPARATION * expansion.least_singular_value
                if is_distinct and _relative_error(response, expansion) <= allowed:
                    return replace(anchor, trained=trained._replace(target_error=target))
        return anchor


def _relative_error(response: NetworkResponse, expansion: _Expansion) -> float:
    """The largest numerical error of a measured quantity or of a field, as a share of its scale."""
    problem = response.problem
    errors = [response.residual]  # the test for lack of fit is blind below it
    errors += [rms(expansion.errors[name]) / scale for name, scale in data_scales(expansion.data).items()]
    for name, scale in zip(problem.fields, response.network.frame.scales, strict=True):
        errors.append(network_error(response, name, problem.extent.probes()) / scale)
    return max(errors)


def _expanded(response: NetworkResponse, data: Measurements) -> _Expansion:
    """Raises `SolveFailed` if a measured definition has no value.

    The cell lies along the principal axes of the likelihood, so that a posterior crosses few cells. It ends
    where the second-order term that the expansion omits would show. That term is taken as half the
    first-order one, times the relative change of an unknown or of the quantity, whichever is larger.
    """
    size = len(response.z)
    scales = data_scales(data)
    values, jacobians, errors, tolerances = {}, {}, {}, {}
    negligible = math.inf
    information = np.zeros((size, size))
    for name, rows in data.quantities.items():
        value, jacobian, error = response.by_unknowns(name, rows.points)
        if not (np.isfinite(value).all() and np.isfinite(jacobian).all()):
            raise SolveFailed(Failure.NOT_FINITE)
        values[name], jacobians[name], errors[name] = value, jacobian, error
        misfit = rows.values - value
        unexplained = misfit - jacobian @ np.linalg.lstsq(jacobian, misfit)[0]
        noise = max(rms(unexplained), rms(np.nan_to_num(rows.sd)))
        hidden_by_noise = NETWORK.expansion_error * noise / math.sqrt(len(misfit))
        negligible = min(negligible, hidden_by_noise / scales[name])
        tolerances[name] = max(
            hidden_by_noise,
            rms(error) / 3,
            max(_RESOLUTION, response.residual / 100) * scales[name],
        )
        information += jacobian.T @ jacobian / (len(misfit) * tolerances[name] ** 2)

    axes = np.linalg.eigh(information).eigenvectors.T
    curvatures = np.full(size, 2.0)  # in tolerances. No half-width is over 1.
    for name, jacobian in jacobians.items():
        slopes = rms(np.abs(axes) @ np.abs(jacobian).T)
        relative_changes = np.maximum(np.abs(axes).max(axis=1, initial=0), slopes / scales[name])
        curvatures = np.maximum(curvatures, slopes * relative_changes / tolerances[name])
    half_widths = np.sqrt(2 / curvatures)
    least = _least_singular_value(information)
    return _Expansion(data, values, jacobians, errors, axes, half_widths, least, negligible)


def _least_singular_value(gram: np.ndarray) -> float:
    """Of the matrix with this Gram matrix, once its columns are normalised."""
    norms = np.sqrt(gram.diagonal()) + 1e-150
    eigenvalues = np.linalg.eigvalsh(gram / np.outer(norms, norms))
    return math.sqrt(max(eigenvalues.min(initial=1), 0))


def _matched_moments(components: Sequence[Component], transform: Transform) -> Gaussian:
    """The Gaussian with the mixture's mean and covariance, in the parameters of `transform`."""
    given = components[0].distribution.transform
    mean = np.sum([weight * part.mean for weight, part, _ in components], axis=0)
    rows = [math.sqrt(weight) * np.vstack([part.factor, part.mean - mean]) for weight, part, _ in components]
    z = transform.of(given.values(mean))
    factor = np.vstack(rows) * given.derivatives(mean) / transform.derivatives(z)
    return Gaussian(transform, z, np.linalg.qr(factor).R)
