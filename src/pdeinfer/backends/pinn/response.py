"""The linear response of a trained network to a forcing of its equations and conditions.

With J the Jacobian of the weighted residuals and F the forcing's shapes at the same points, amplitudes z move
the coefficients by (JᵀJ + η²ΦᵀΦ)⁻¹ JᵀF z. Φ gives the fields' values, and its weak pull η settles, in terms
of the fields and not of the weights, whatever the physics leaves open. No damping of the training enters.
"""

import copy
from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce
from operator import iadd

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from pdeinfer.backends.pinn.error_draws import DRAWS, regularisation_loads, typical_draw, weighting_loads
from pdeinfer.backends.pinn.loads import Load
from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.levels import centre
from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, draw, field_values, sites_of
from pdeinfer.backends.pinn.residuals.sampling import lattice, spread
from pdeinfer.backends.pinn.residuals.splitting import constraints
from pdeinfer.model import Formula, Problem, Quantity, read
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics import add_gram, threads_for
from pdeinfer.response import Forcing, Kind, listed_forcings

_MODES = (128, 500, 800, 1000)  # for each field, by the number of coordinates
_PER_PIECE = (20, 200, 300, 300)
_MOST_MODES = 2100
_FAINT_PULL = 2e-5  # on fields that the physics determines
_PULL = 3e-3  # on the others. The basis follows an open direction only to about this residual.
# The size given to the amplitudes of the error's draws, as a share of the residual. Their shapes make up for
# it. It is small because the forcings' errors must still add up to the residual, which the waves carry.
_ERROR_UNIT = 0.1
_RIDGE = 1e-12  # the basis is redundant, so rounding needs one


def mode_count(frame: Frame) -> int:
    """For each field."""
    count = max(_MODES[len(frame.axes) - 1], _PER_PIECE[len(frame.axes) - 1] * frame.pieces)
    return min(count, _MOST_MODES // len(frame.scales))


def _free_fields(problem: Problem, floating: set[int], levelled: set[int]) -> list[int]:
    """Those that get a broad prior of their own, for what the physics leaves open."""
    fields = set(range(len(problem.fields)))
    if is_complete(problem):
        return sorted(floating & levelled)
    # The equations make a pressure of the other fields. With a prior of its own, a forcing could pass for it.
    follows = floating < fields and len(problem.equations) >= len(fields)
    return sorted(fields - (floating - levelled if follows else set()))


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
    ) -> None:
        """The fields were trained on `sites`. Data will set the level of the fields in `levelled`.

        `is_step` says that it is on the way to a fit, so that only the linearised physics has to be solved.
        """
        frame, given = fields.frame, fields
        count, relations = mode_count(frame), constraints(problem)
        if isinstance(fields, Network):
            fields = Tangent.of(fields, [Modes.lowest(fields.frame, count)] * len(problem.fields))
        self.problem, self._tangent, self.distribution = problem, fields, distribution or Gaussian.none()
        self.network = network = fields.network
        self.z = self.distribution.transform.of(problem.values)  # where the unknowns were for the training
        self.loads = loads or [Load.of(relation, given, count, rng) for relation in relations]
        self.sites = sites or sites_of(problem)
        self._indices = [[i for i, r in enumerate(relations) if r.place == s.place] for s in self.sites]
        size = len(self._tangent.shift)
        self._draws = [
            draw(network, site, int(3.5 * size / np.sqrt(len(problem.equations))), rng) for site in self.sites
        ]

        free = _free_fields(problem, set(frame.floating), set(levelled))
        pull = self._pull_rows(free, rng)
        normal, centring, guesses = self._pull(pull, free)
        pushes, by_unknowns, unforcing, polishing = self._add_physics(normal)
        normal[np.diag_indices(size)] += _RIDGE * (normal.diagonal() + 1)
        with threads_for(size**3 / 3):
            self._factor = cho_factor(normal, lower=True, overwrite_a=True, check_finite=False)

        # One Newton step in the enriched basis usually gains two digits on what training reached.
        polish = self._solve(polishing)
        errors = [self._errors(shift, 1e-4 if is_step else 1) for shift in (polish, 0 * polish)]
        helps = np.linalg.norm(errors[0]) < np.linalg.norm(errors[1])
        step, residuals = (polish, errors[0]) if helps else (0 * polish, errors[1])
        self._unforced = (
            self._solve(unforcing + centring + by_unknowns @ (self.distribution.mean - self.z)) + step
        )
        # The error that is left is taken to be like that step, and smaller as the residual is.
        self.error_shifts = polish * np.clip(
            3 * np.linalg.norm(errors[0]) / (np.linalg.norm(errors[1]) + 1e-300), 0.03, 1
        )
        residual = float(np.linalg.norm(residuals)) or 1e-30
        self._error_unit = _ERROR_UNIT * residual
        groups = [d.rows for d in self._draws]
        error_loads = weighting_loads(self._tangent, groups, step, rng)
        if is_complete(problem) and not free:
            # Otherwise some directions are meant to be open, and the free fields' prior spans them.
            error_loads += regularisation_loads(self._tangent, groups, pull, self._solve, residual, rng)
        columns = [
            *pushes,
            *guesses,
            error_loads / self._error_unit,
            by_unknowns @ self.distribution.factor.T,
        ]
        self._matrix = self._solve(np.hstack(columns))
        for field in set(frame.floating) - set(levelled):
            centre(self._tangent, problem, field, self._unforced, self._matrix)
        self.forcings = self._list_forcings(residuals, free)

    def of(self, quantity: str, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        formula = self.problem.quantities[quantity]
        # Only the weights and the modes of its own fields count.
        parts = [
            slice(len(self.network.weights)),
            *map(self._tangent.columns, {s.field for s in formula.slots}),
        ]
        for _, block, value, gradient in self._tangent.rows([formula], points):
            direct = self._by_unknowns(formula, points[block])
            with threads_for(gradient.size * self._matrix.shape[1]):
                change = reduce(iadd, (gradient[:, part] @ self._matrix[part] for part in parts))
            change[:, self.unknowns] += direct @ self.distribution.factor.T
            yield (
                block,
                value + gradient @ self._unforced + direct @ (self.distribution.mean - self.z),
                change,
            )

    def by_unknowns(self, quantity: str, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`of`, for the unknowns' amplitudes alone; and an estimate of the numerical error."""
        error_draws = self._error_unit * self._matrix[:, self.error_draws]
        shifts = np.column_stack(
            [self._unforced, self.error_shifts, error_draws, self._matrix[:, self.unknowns]]
        )
        still = np.zeros((len(self.z), 1 + DRAWS))
        steps = np.column_stack([self.distribution.mean - self.z, still, self.distribution.factor.T])
        own = dict(
            zip(
                self.distribution.transform.names,
                self.distribution.transform.derivatives(self.z)[:, None] * steps,
                strict=True,
            )
        )
        table = self._tangent.along(shifts, [self.problem.quantities[quantity]], points, own)[0]
        values, last_step, draws, slopes = np.split(table, [2, 3, 3 + DRAWS], axis=1)
        return values.sum(axis=1), slopes, max(last_step[:, 0], typical_draw(draws), key=np.linalg.norm)

    def with_distribution(self, distribution: Gaussian) -> "NetworkResponse":
        other, own = (
            copy.copy(self),
            self._matrix[:, self.unknowns] @ np.linalg.inv(self.distribution.factor.T),
        )
        other.distribution, other._unforced = (
            distribution,
            self._unforced + own @ (distribution.mean - self.distribution.mean),
        )
        other._matrix = np.hstack([self._matrix[:, : self.unknowns.start], own @ distribution.factor.T])
        return other

    @property
    def unknowns(self) -> slice:
        """Their amplitudes come last."""
        return slice(self._matrix.shape[1] - len(self.z), self._matrix.shape[1])

    @property
    def error_draws(self) -> slice:
        """The amplitudes of the draws of the numerical error."""
        return slice(self.unknowns.start - DRAWS, self.unknowns.start)

    def coordinates(self, amplitudes: np.ndarray) -> np.ndarray:
        """Of the unknowns."""
        return self.distribution.mean + amplitudes[..., self.unknowns] @ self.distribution.factor

    def moved(self, amplitudes: np.ndarray, share: float = 1.0) -> Problem:
        """The problem, with its unknowns a share of the way to where the amplitudes put them."""
        transform, z = self.distribution.transform, self.z + share * (self.coordinates(amplitudes) - self.z)
        return self.problem.at({**self.problem.values, **transform.values(transform.clip(z))})

    def change(self, amplitudes: np.ndarray) -> np.ndarray:
        """The change of the coefficients that some amplitudes cause."""
        return self._matrix @ amplitudes

    def forced(self, amplitudes: np.ndarray) -> Tangent:
        return self._tangent.shifted(self._tangent.shift + self._unforced + self.change(amplitudes))

    def forcing(self, index: int, amplitudes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """What the amplitudes add to the right-hand side of one relation, in its own units."""
        start = sum(map(len, self.loads[:index]))
        return self.loads[index].total(amplitudes[start : start + len(self.loads[index])], points)

    def forced_sites(self, amplitudes: np.ndarray) -> list[Site]:
        """The physics with this forcing on its right-hand side."""

        def targets(indices: list[int], points: np.ndarray) -> np.ndarray:
            return np.array([self.forcing(index, amplitudes, points) for index in indices])

        pairs = zip(self.sites, self._indices, strict=True)
        return [Site(site.place, site.formulas, partial(targets, indices)) for site, indices in pairs]

    def corrected(self, amplitudes: np.ndarray) -> Tangent:
        """`forced`, after one more step that makes up for what linearising the physics left out."""
        forced, load = self.forced(amplitudes), np.zeros(len(self._unforced))
        # The pieces stay where they are, so the switches must too.
        still = {name: self.problem.values[name] for name in event_parameters(self.problem)}
        values, step = {**self.moved(amplitudes).values, **still}, self.coordinates(amplitudes) - self.z
        step *= np.isin(self.distribution.transform.names, list(still), invert=True)
        for rows in (
            d.rows for d in self._draws if any(f.unknowns or not f.is_linear for f in d.rows.formulas)
        ):
            exact = forced.evaluate([formula.at(values) for formula in rows.formulas], rows.points)
            for k, block, value, gradient in self._tangent.rows(rows.formulas, rows.points):
                linear = (
                    value
                    + gradient @ (forced.shift - self._tangent.shift)
                    + self._by_unknowns(rows.formulas[k], rows.points[block]) @ step
                )
                left_out = rows.weights[k, block] * (exact[k, block] - linear)
                load -= (rows.weights[k, block] * np.nan_to_num(left_out, posinf=0, neginf=0)) @ gradient
        return forced.shifted(forced.shift + self._solve(load))

    def _pull_rows(self, free: Collection[int], rng: np.random.Generator) -> Rows:
        """ηΦ, with the fields' offsets as its targets."""
        frame, size = self.network.frame, len(self._tangent.shift)
        count = 2 * size // len(frame.scales) + 2 * max(map(len, self._tangent.modes))
        # A rough sum would show as ripples in a free field. A grid is fine enough only up to a plane.
        points = lattice(frame, count) if free and len(frame.axes) <= 2 else spread(frame, None, count, rng)
        strengths = np.array([_PULL if field in free else _FAINT_PULL for field in range(len(frame.scales))])
        ones = np.ones(len(points))
        weights = np.outer(strengths / np.sqrt(len(points)) / frame.scales, ones)
        return Rows(field_values(self.problem), points, weights, np.outer(frame.offsets, ones))

    def _pull(self, rows: Rows, free: Collection[int]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """η²ΦᵀΦ; the load that draws free fields to their offsets; and the loads of guesses at them."""
        size = len(self._tangent.shift)
        pull, centring = np.zeros((size, size), order="F"), np.zeros(size)
        for field, block, value, gradient in self._tangent.rows(rows.formulas, rows.points):
            weight = rows.weights[field, block]
            gradient *= weight[:, None]
            add_gram(pull, gradient)
            if field in free:
                centring += weight * (rows.targets[field, block] - value) @ gradient
        # The modes are among the basis functions, so Φᵀ times the modes is a part of ΦᵀΦ.
        whole = pull + np.tril(pull, -1).T if free else pull
        return pull, centring, [whole[:, self._tangent.columns(field)] for field in free]

    def _add_physics(self, normal: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """Add JᵀJ. Return JᵀF by relation and for the unknowns, and loads that undo targets and residuals."""
        by_unknowns = np.zeros((len(normal), len(self.z)))
        pushes = [np.zeros((len(normal), len(load))) for load in self.loads]
        unforcing, polishing = np.zeros(len(normal)), np.zeros(len(normal))
        for rows, indices in zip((d.rows for d in self._draws), self._indices, strict=True):
            for k, block, value, gradient in self._tangent.rows(rows.formulas, rows.points):
                weight, target = rows.weights[k, block] * np.isfinite(value), rows.targets[k, block]
                gradient *= weight[:, None]
                add_gram(normal, gradient)
                shapes = self.loads[indices[k]].shapes(rows.points[block])
                pushes[indices[k]] += gradient.T @ (weight[:, None] * shapes)
                by_unknowns -= gradient.T @ (
                    weight[:, None] * self._by_unknowns(rows.formulas[k], rows.points[block])
                )
                unforcing -= (weight * target) @ gradient
                polishing -= (weight * np.nan_to_num(value - target, posinf=0, neginf=0)) @ gradient
        return pushes, by_unknowns, unforcing, polishing

    def _by_unknowns(self, formula: Quantity, points: np.ndarray) -> np.ndarray:
        def local(own: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            for part in own:
                value, _, slopes = part.expand(nodes, self._tangent.jets([part], nodes))
                yield np.column_stack(
                    [value, self.distribution.transform.columns(slopes, self.z, len(nodes))]
                )

        if not (formula.unknowns and len(self.z)):
            return np.zeros((len(points), len(self.z)))
        return read([formula], points, local, self.network.frame.panels)[0][:, 1:]

    def _errors(self, shift: np.ndarray, share: float) -> np.ndarray:
        """Each relation's scaled residual on points that the shift has not seen, from a share of the way."""
        errors = np.zeros(len(self.loads))
        for site, pool, indices in zip(self.sites, self._draws, self._indices, strict=True):
            rows = pool.unseen
            start = self._tangent.evaluate(rows.formulas, rows.points)
            ahead = self._tangent.shifted(self._tangent.shift + share * shift).evaluate(
                rows.formulas, rows.points
            )
            with np.errstate(invalid="ignore"):
                misfit = start + (ahead - start) / share - rows.targets
            misfit = np.nan_to_num(rows.weights * misfit / site.weight, nan=1, posinf=1, neginf=1)
            errors[indices] = np.sqrt(np.mean(misfit**2, axis=1))
        return errors

    def _list_forcings(self, errors: np.ndarray, free: Collection[int]) -> tuple[Forcing, ...]:
        parts: list[tuple[Kind, int, np.ndarray, float]] = []
        for index, load in enumerate(self.loads):
            # The errors are scaled as the network's frame scales the last waves.
            last = [part for part in load.parts if part.kind != "terms"][-1]
            parts += [(p.kind, index, p.frequencies, float(errors[index]) * (p is last)) for p in load.parts]
        parts += [("free", field, self._tangent.modes[field].frequencies, 0.0) for field in free]
        parts.append(("error", 0, np.zeros((DRAWS, len(self.network.frame.axes))), self._error_unit))
        return listed_forcings(parts + self.distribution.parts)

    def _solve(self, load: np.ndarray) -> np.ndarray:
        with threads_for(load.size * len(load)):
            return cho_solve(self._factor, load, check_finite=False)
