"""The linear response of a trained network to a forcing of its equations and conditions.

With J the Jacobian of the weighted residuals and F the forcing's basis functions at the same points, the
forcing's coefficients c shift the tangent's coefficients by (JᵀJ + η²ΦᵀΦ)⁻¹ JᵀF c. The second term is the
penalty of `regularisation`, and no damping of the training enters. A load is a right-hand side of these
normal equations.

In order, c holds the coefficients of each relation's model discrepancy, of the free fields, of the draws of
the numerical error, and of the unknowns, which are whitened by their distribution.
"""

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from pdeinfer.backends.pinn.error_draws import DRAWS, regularisation_loads, typical_draw, weighting_loads
from pdeinfer.backends.pinn.regularisation import free_fields, penalty_rows, penalty_terms
from pdeinfer.backends.pinn.representation.levels import centre
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, draw, sites_of
from pdeinfer.model import Formula, Problem, Quantity, read
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics import add_gram, threads_for
from pdeinfer.numerics.taylor import sum_in_place
from pdeinfer.priors.discrepancy import Load
from pdeinfer.response import Forcing, Kind, listed_forcings
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes
from pdeinfer.scales.splitting import constraints

_MODES = (128, 500, 800, 1000)  # for each field, by the number of coordinates
_MODES_PER_PIECE = (20, 200, 300, 300)
_MAX_MODES = 2100  # of all fields together
_ROWS_PER_COEFFICIENT = 3.5
_RIDGE = 1e-12  # the basis is redundant, so rounding needs one
_DIFFERENCE_STEP = 1e-4  # the fraction of a step from which its linearised residual is extrapolated
# The prior sd of the coefficients of the error's draws, as a fraction of the residual. Their loads make up
# for it. It is small because the forcings' errors must still add up to the residual, which the modes carry.
_ERROR_UNIT = 0.1
# The error left after the Newton step is like that step, times this and the ratio of the residuals.
_ERROR_SAFETY = 3
_MIN_ERROR_FRACTION = 0.03


def mode_count(frame: Frame) -> int:
    """Return the number of modes for each field."""
    index = len(frame.axes) - 1
    count = max(_MODES[index], _MODES_PER_PIECE[index] * frame.pieces)
    return min(count, _MAX_MODES // len(frame.scales))


class _PhysicsLoads(NamedTuple):
    discrepancies: list[np.ndarray]  # JᵀF for each relation
    unknowns: np.ndarray  # for a unit change of each transformed parameter
    unforcing: np.ndarray  # removes the forcing that the fields were trained with
    newton: np.ndarray  # removes the residual that training left


class NetworkResponse:
    def __init__(
        self,
        problem: Problem,
        fields: Network | Tangent,
        rng: np.random.Generator,
        levelled: Collection[int] = (),
        sites: Sequence[Site] | None = None,
        is_step: bool = False,
        distribution: Gaussian | None = None,
        loads: Sequence[Load] | None = None,
        mode_share: float = 1.0,
    ) -> None:
        """The fields were trained on `sites`. Data will set the level of the fields in `levelled`.

        `is_step` says that it is on the way to a fit, so that only the linearised physics has to be solved.
        It has the `mode_share` of the usual number of modes.
        """
        frame = fields.frame
        count = math.ceil(mode_share * mode_count(frame))
        relations = constraints(problem)
        if isinstance(fields, Network):
            self._tangent = Tangent.of(fields, [Modes.lowest(frame, count)] * len(problem.fields))
        else:
            self._tangent = fields
        self.problem = problem
        self.network = self._tangent.network
        self.distribution = distribution or Gaussian.none()
        self.z = self.distribution.transform.of(problem.values)  # where the unknowns were for the training
        self.loads = loads or [
            Load.of(relation, frame, fields.evaluate, count, rng) for relation in relations
        ]
        self.sites = sites or sites_of(problem)
        self._relation_indices = [
            [index for index, relation in enumerate(relations) if relation.place == site.place]
            for site in self.sites
        ]
        point_count = int(_ROWS_PER_COEFFICIENT * len(self._tangent.shift) / np.sqrt(len(problem.equations)))
        self._draws = [draw(self.network, site, point_count, rng) for site in self.sites]

        free = free_fields(problem, set(frame.up_to_a_constant), set(levelled))
        penalty = penalty_rows(problem, self._tangent, free, rng)
        normal, centring_load, free_loads = penalty_terms(self._tangent, penalty, free)
        physics = self._add_physics(normal)
        self._factor = _cholesky(normal)

        step, residuals, self.error_shifts = self._newton_step(physics.newton, is_step)
        to_mean_load = physics.unknowns @ (self.distribution.mean - self.z)
        self._unforced = self._solve(physics.unforcing + centring_load + to_mean_load) + step

        residual = float(np.linalg.norm(residuals)) or 1e-30
        self._error_unit = _ERROR_UNIT * residual
        groups = [site_draw.rows for site_draw in self._draws]
        error_loads = weighting_loads(self._tangent, groups, step, rng)
        if is_complete(problem) and not free:
            # Otherwise some directions are meant to be open, and the free fields' prior spans them.
            error_loads += regularisation_loads(self._tangent, groups, penalty, self._solve, residual, rng)

        unknown_loads = physics.unknowns @ self.distribution.factor.T
        all_loads = [*physics.discrepancies, *free_loads, error_loads / self._error_unit, unknown_loads]
        self._matrix = self._solve(np.hstack(all_loads))
        for field in set(frame.up_to_a_constant) - set(levelled):
            centre(self._tangent, problem, field, self._unforced, self._matrix)
        self.forcings = self._list_forcings(residuals, free)

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield each block of points, the quantity there without forcing, and its sensitivities to c."""
        formula = self.problem.quantities[quantity]
        # Only the weights and the modes of the quantity's fields count.
        parts = [slice(len(self.network.weights))]
        parts += [self._tangent.columns(field) for field in {slot.field for slot in formula.slots}]
        for _, block, value, gradient in self._tangent.rows([formula], points):
            direct = self._partials_by_unknowns(formula, points[block])
            with threads_for(gradient.size * self._matrix.shape[1]):
                sensitivities = sum_in_place(gradient[:, part] @ self._matrix[part] for part in parts)
            sensitivities[:, self.unknowns] += direct @ self.distribution.factor.T
            unforced = value + gradient @ self._unforced + direct @ (self.distribution.mean - self.z)
            yield block, unforced, sensitivities

    def jacobian(self, quantity: str, points: np.ndarray) -> np.ndarray:
        """Return the sensitivities of `of` in one array: [points, coefficients]."""
        return np.vstack([block for _, _, block in self.of(quantity, points)])

    def by_unknowns(self, quantity: str, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the quantity, its sensitivities to the unknowns' coefficients, and its numerical error."""
        distribution = self.distribution
        error_draws = self._error_unit * self._matrix[:, self.error_draws]
        shifts = [self._unforced, self.error_shifts, error_draws, self._matrix[:, self.unknowns]]
        # The change of the unknowns that goes with each of those columns.
        no_change = np.zeros((len(self.z), 1 + DRAWS))
        z_changes = np.column_stack([distribution.mean - self.z, no_change, distribution.factor.T])
        changes = distribution.transform.derivatives(self.z)[:, None] * z_changes
        changes_by_name = dict(zip(distribution.transform.names, changes, strict=True))

        formula = self.problem.quantities[quantity]
        table = self._tangent.along(np.column_stack(shifts), [formula], points, changes_by_name)[0]
        value_and_shift, step_error, drawn_errors, sensitivities = np.split(table, [2, 3, 3 + DRAWS], axis=1)
        error = max(step_error[:, 0], typical_draw(drawn_errors), key=np.linalg.norm)
        return value_and_shift.sum(axis=1), sensitivities, error

    def with_distribution(self, distribution: Gaussian) -> "NetworkResponse":
        """Return the same response, with the unknowns whitened by another distribution."""
        by_z = self._matrix[:, self.unknowns] @ np.linalg.inv(self.distribution.factor.T)
        response = copy.copy(self)
        response.distribution = distribution
        response._unforced = self._unforced + by_z @ (distribution.mean - self.distribution.mean)
        response._matrix = np.hstack([self._matrix[:, : self.unknowns.start], by_z @ distribution.factor.T])
        return response

    @property
    def residual(self) -> float:
        """The scaled residual that the network leaves."""
        return math.hypot(*(forcing.error for forcing in self.forcings))

    @property
    def unknowns(self) -> slice:
        """Where the unknowns' coefficients are in c."""
        return slice(self._matrix.shape[1] - len(self.z), self._matrix.shape[1])

    @property
    def error_draws(self) -> slice:
        """Where the coefficients of the draws of the numerical error are in c."""
        return slice(self.unknowns.start - DRAWS, self.unknowns.start)

    def coordinates(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the transformed parameters that these coefficients stand for."""
        return self.distribution.mean + coefficients[..., self.unknowns] @ self.distribution.factor

    def moved(self, coefficients: np.ndarray, fraction: float = 1.0) -> Problem:
        """Return the problem, with its unknowns a fraction of the way to where the coefficients put them."""
        transform = self.distribution.transform
        z = self.z + fraction * (self.coordinates(coefficients) - self.z)
        return self.problem.at({**self.problem.values, **transform.values(transform.clip(z))})

    def change(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the shift of the tangent that these coefficients cause."""
        return self._matrix @ coefficients

    def forced(self, coefficients: np.ndarray) -> Tangent:
        """Return the fields under this forcing, to first order."""
        return self._tangent.shifted(self._tangent.shift + self._unforced + self.change(coefficients))

    def forcing(self, index: int, coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return what the coefficients add to the right-hand side of one relation, in its units."""
        start = sum(map(len, self.loads[:index]))
        return self.loads[index].total(coefficients[start : start + len(self.loads[index])], points)

    def forced_sites(self, coefficients: np.ndarray) -> list[Site]:
        """Return the physics with this forcing on its right-hand side."""

        def targets(indices: list[int], points: np.ndarray) -> np.ndarray:
            return np.array([self.forcing(index, coefficients, points) for index in indices])

        pairs = zip(self.sites, self._relation_indices, strict=True)
        return [Site(site.place, site.formulas, partial(targets, indices)) for site, indices in pairs]

    def corrected(self, coefficients: np.ndarray) -> Tangent:
        """Return `forced` after one step of the chord method, which makes up for the nonlinear terms."""
        forced = self.forced(coefficients)
        shift = forced.shift - self._tangent.shift
        # The cuts stay where they are, so the parameters that place the switches must too.
        fixed = {name: self.problem.values[name] for name in event_parameters(self.problem)}
        values = {**self.moved(coefficients).values, **fixed}
        z_step = self.coordinates(coefficients) - self.z
        z_step[np.isin(self.distribution.transform.names, list(fixed))] = 0

        load = np.zeros(len(self._unforced))
        for site_draw in self._draws:
            rows = site_draw.rows
            if all(formula.is_linear and not formula.unknowns for formula in rows.formulas):
                continue
            exact = forced.evaluate([formula.at(values) for formula in rows.formulas], rows.points)
            for k, block, value, gradient in self._tangent.rows(rows.formulas, rows.points):
                by_unknowns = self._partials_by_unknowns(rows.formulas[k], rows.points[block])
                linear = value + gradient @ shift + by_unknowns @ z_step
                weight = rows.weights[k, block]
                remainder = np.nan_to_num(weight * (exact[k, block] - linear), posinf=0, neginf=0)
                load -= (weight * remainder) @ gradient
        return forced.shifted(forced.shift + self._solve(load))

    def _add_physics(self, normal: np.ndarray) -> _PhysicsLoads:
        """Add JᵀJ to the normal matrix, and return the loads that need J."""
        size = len(normal)
        discrepancies = [np.zeros((size, len(load))) for load in self.loads]
        unknowns = np.zeros((size, len(self.z)))
        unforcing = np.zeros(size)
        newton = np.zeros(size)
        for site_draw, indices in zip(self._draws, self._relation_indices, strict=True):
            rows = site_draw.rows
            for k, block, value, gradient in self._tangent.rows(rows.formulas, rows.points):
                points, target = rows.points[block], rows.targets[k, block]
                weight = np.where(np.isfinite(value), rows.weights[k, block], 0.0)
                gradient *= weight[:, None]
                add_gram(normal, gradient)
                basis = self.loads[indices[k]].values(points)
                discrepancies[indices[k]] += gradient.T @ (weight[:, None] * basis)
                by_unknowns = self._partials_by_unknowns(rows.formulas[k], points)
                unknowns -= gradient.T @ (weight[:, None] * by_unknowns)
                unforcing -= (weight * target) @ gradient
                newton -= (weight * np.nan_to_num(value - target, posinf=0, neginf=0)) @ gradient
        return _PhysicsLoads(discrepancies, unknowns, unforcing, newton)

    def _newton_step(
        self, load: np.ndarray, is_linearised: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a step, each relation's residual after it, and a shift as large as the error that is left.

        One Gauss-Newton step in the enriched basis usually gains two digits on what training reached. Where
        it does not lower the residual, the step is zero.
        """
        step = self._solve(load)
        no_step = 0 * step
        fraction = _DIFFERENCE_STEP if is_linearised else 1
        after = self._validation_errors(step, fraction)
        before = self._validation_errors(no_step, fraction)
        norm_after, norm_before = np.linalg.norm(after), np.linalg.norm(before)
        error_fraction = np.clip(_ERROR_SAFETY * norm_after / (norm_before + 1e-300), _MIN_ERROR_FRACTION, 1)
        if norm_after < norm_before:
            return step, after, step * error_fraction
        return no_step, before, step * error_fraction

    def _partials_by_unknowns(self, formula: Quantity, points: np.ndarray) -> np.ndarray:
        """Return the derivatives by the transformed parameters, with the fields fixed: [points, unknowns]."""

        def at_nodes(parts: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            for part in parts:
                value, _, by_unknown = part.expand(nodes, self._tangent.jets([part], nodes))
                columns = self.distribution.transform.columns(by_unknown, self.z, len(nodes))
                yield np.column_stack([value, columns])

        if not (formula.unknowns and len(self.z)):
            return np.zeros((len(points), len(self.z)))
        return read([formula], points, at_nodes, self.network.frame.panels)[0][:, 1:]

    def _validation_errors(self, shift: np.ndarray, fraction: float) -> np.ndarray:
        """Return each relation's scaled RMS residual after a shift, extrapolated from a fraction of it."""
        errors = np.zeros(len(self.loads))
        shifted = self._tangent.shifted(self._tangent.shift + fraction * shift)
        for site, site_draw, indices in zip(self.sites, self._draws, self._relation_indices, strict=True):
            rows = site_draw.validation
            start = self._tangent.evaluate(rows.formulas, rows.points)
            ahead = shifted.evaluate(rows.formulas, rows.points)
            with np.errstate(invalid="ignore"):
                misfit = start + (ahead - start) / fraction - rows.targets
            misfit = np.nan_to_num(rows.weights * misfit / site.weight, nan=1, posinf=1, neginf=1)
            errors[indices] = np.sqrt(np.mean(misfit**2, axis=1))
        return errors

    def _list_forcings(self, errors: np.ndarray, free: Collection[int]) -> tuple[Forcing, ...]:
        parts: list[tuple[Kind, int, np.ndarray, float]] = []
        for index, load in enumerate(self.loads):
            # The last set of modes is scaled as the residuals are, so it carries their error.
            carrier = [part for part in load.parts if part.kind != "terms"][-1]
            for part in load.parts:
                error = float(errors[index]) if part is carrier else 0.0
                parts.append((part.kind, index, part.frequencies, error))
        parts += [("free", field, self._tangent.modes[field].frequencies, 0.0) for field in free]
        parts.append(("error", 0, np.zeros((DRAWS, len(self.network.frame.axes))), self._error_unit))
        return listed_forcings(parts + self.distribution.parts)

    def _solve(self, load: np.ndarray) -> np.ndarray:
        with threads_for(load.size * len(load)):
            return cho_solve(self._factor, load, check_finite=False)


def _cholesky(normal: np.ndarray) -> tuple[np.ndarray, bool]:
    """Factor the lower triangle of the normal matrix in place, after adding a ridge."""
    size = len(normal)
    normal[np.diag_indices(size)] += _RIDGE * (normal.diagonal() + 1)
    with threads_for(size**3 / 3):
        return cho_factor(normal, lower=True, overwrite_a=True, check_finite=False)
