"""The data as a linear function of the forcing's amplitudes, plus Gaussian noise."""

import copy
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from scipy import linalg

from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.numerics import threads_for
from pdeinfer.priors.hyperprior import usual_spectrum
from pdeinfer.response import Response

_MOST_ROWS = 600  # rows are rotated into at most this many, which keep what a forcing can explain
_FEW_ROWS = 64
_PLAUSIBLE = 0.01  # a forcing's variance
_FAINT = 0.02  # a ratio of variances, signal to noise
_LEAST_NOISE = 1e-6  # as a share of the quantity's scale
_ROUNDING = 1e-13
_STACK = 4096
_MOST_PRODUCTS = 12e6


class LinearModel:
    """Rows are in units of their noise where that is known, and else of their quantity's scale.

    Real errors are often shared between neighbouring points, and then average out less than independent ones.
    So where many rows are rotated into few, the noise of those few is larger by an unknown excess. A row of
    `noises` holds the unknown variances, and then the excesses.
    """

    def __init__(self, response: Response, data: Measurements, scales: Mapping[str, float]) -> None:
        groups = [
            (name, known, chosen)
            for name, readings in data.quantities.items()
            for known in (False, True)
            if (chosen := np.isfinite(readings.sd) == known).any()
        ]
        self.estimated = [name for name, known, _ in groups if not known]  # whose noise is unknown
        self.forcings = response.forcings
        reach = np.sqrt(np.concatenate([usual_spectrum(forcing, 0.1) for forcing in response.forcings]))
        parts, owners = [np.empty((0, len(reach) + 1))], []
        self.excesses: list[tuple[str, float]] = []  # the quantity, and the share of its rows that has each
        # What no amplitude can explain, for each unknown noise and then for all known ones.
        self._spare_rows, self._spare_squares = np.zeros((2, len(self.estimated) + 1))
        for name, known, chosen in groups:
            readings, owner = data.quantities[name], -1 if known else self.estimated.index(name)
            unit = np.hypot(readings.sd, _LEAST_NOISE * scales[name]) if known else scales[name]
            weights = (np.ones(len(chosen)) / unit)[chosen]
            rows = _rows(response, name, readings.points[chosen], readings.values[chosen], weights)
            kept, squares = _compressed(rows, reach, _MOST_ROWS // len(groups), known)
            parts.append(kept)
            is_dense = len(weights) >= 2 * len(kept)
            owners += [(owner, len(self.estimated) + len(self.excesses) if is_dense else -1)] * len(kept)
            self.excesses += [(name, len(kept) / len(chosen))] * is_dense
            self._spare_rows[owner] += len(weights) - len(kept)
            self._spare_squares[owner] += squares
        table = np.vstack(parts)
        self.design, self.data = np.ascontiguousarray(table[:, :-1]), table[:, -1]
        self._owners = np.array(owners, dtype=int).reshape(-1, 2)  # the two factors of each row's noise
        self._powers = np.sum(self.design**2, axis=0)

    @property
    def cost(self) -> float:
        """Roughly, the seconds that one likelihood takes."""
        rows, columns = self.design.shape
        return 2e-5 + 1e-8 * columns + 1.2e-9 * rows * columns + 1.2e-11 * rows**2 * (columns + 2 * rows)

    def log_likelihood(
        self, variances: np.ndarray, noises: np.ndarray, products: np.ndarray | None = None
    ) -> np.ndarray:
        """With the amplitudes integrated out, for each row of variances. Constant terms are left out."""
        if products is None:
            signals: Iterable[np.ndarray | None] = [None] * len(variances)
        else:
            signals = squares = np.zeros((len(variances), len(self.data), len(self.data)))
            with threads_for(len(variances) * products.size):
                squares[:, *np.triu_indices(len(self.data))] = variances @ products.T
        with threads_for(self.design.size * len(self.data) * 10):
            each = zip(variances, noises, signals, strict=True)
            return np.array([self._value(self._factor(*own), own[1]) for own in each])

    def products(self) -> np.ndarray | None:
        """Of each pair of rows, if they are few. One large product then gives many covariances at once."""
        if len(self.data) * self.design.size > 2 * _MOST_PRODUCTS:
            return None
        return np.vstack([row * self.design[k:] for k, row in enumerate(self.design)])

    def expansion(
        self, variance: np.ndarray, noise: np.ndarray, by_variance: np.ndarray, by_noise: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, with its gradient and information by some settings.

        The last two arguments have a row of slopes for each setting. The information is the average of the
        observed and the expected, which needs no product of matrices (Gilmour, Thompson and Cullis 1995).
        """
        with threads_for(self.design.size * len(self.data) * 10):
            factor = np.tril(self._factor(variance, noise))
            inverse, failed = linalg.lapack.dtrtri(factor, lower=True)
            if failed:
                raise linalg.LinAlgError("the covariance of the rows is singular")
            white = linalg.blas.dtrmm(1.0, inverse, self.design.T, side=1, lower=True, trans_a=True)
        pulled = inverse.T @ (inverse @ self.data)
        pushed, by_log = pulled @ self.design, by_noise / noise
        by_row = np.pad(by_log, ((0, 0), (0, 1)))[:, self._owners].sum(axis=2) * self._row_noise(
            0 * variance, noise
        )
        by_white = by_log[:, : len(self.estimated)]
        rows, squares = self._spare_rows[:-1], self._spare_squares[:-1] / noise[: len(self.estimated)]
        gradient = (
            by_variance @ (pushed**2 - np.einsum("ij,ij->i", white, white))
            + by_row @ (pulled**2 - np.sum(inverse**2, axis=0))
            + by_white @ (squares - rows)
        )
        moved = (by_variance * pushed) @ white + (by_row * pulled) @ inverse.T
        information = moved @ moved.T + by_white * (squares + rows) / 2 @ by_white.T
        return self._value(factor, noise), gradient / 2, information / 2

    def _value(self, factor: np.ndarray, noise: np.ndarray) -> float:
        solved = linalg.blas.dtrsv(factor, self.data, lower=True)
        return self._normalisation(factor, noise) - float(solved @ solved) / 2

    def _normalisation(self, factor: np.ndarray, noise: np.ndarray) -> float:
        """The part of the log-likelihood that does not depend on the misfit of the rows that were kept."""
        white = noise[: len(self.estimated)]
        spare = np.log(white) @ self._spare_rows[:-1] + (1 / white) @ self._spare_squares[:-1]
        return float(-spare / 2 - np.log(factor.diagonal()).sum())

    def least_squares(
        self, variance: np.ndarray, noise: np.ndarray, columns: slice
    ) -> tuple[np.ndarray, float]:
        """The likelihood of some amplitudes `a`, with the others integrated out, as a table and a constant.

        Its logarithm is `constant - |table[:, :-1] @ a - table[:, -1]|² / 2`.
        """
        others = variance.copy()
        others[columns] = 0
        factor = self._factor(others, noise)
        rows = np.column_stack([self.design[:, columns], self.data])
        whitened = linalg.solve_triangular(factor, rows, lower=True, check_finite=False)
        return np.linalg.qr(whitened).R, self._normalisation(factor, noise)

    def substituted(self, columns: slice, mean: np.ndarray, factor: np.ndarray) -> "LinearModel":
        """The same model in new amplitudes `b`, where those of `columns` are `mean + b @ factor`."""
        model = copy.copy(self)
        model.data = self.data - self.design[:, columns] @ mean
        model.design = self.design.copy()
        model.design[:, columns] = self.design[:, columns] @ factor.T
        model._powers = np.sum(model.design**2, axis=0)
        return model

    def posterior(
        self, variance: np.ndarray, noise: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The amplitudes' mean, and draws of their deviation from it by Matheron's rule: [count, columns]."""
        draws = np.sqrt(variance) * rng.standard_normal((count, len(variance)))
        if not len(self.data):
            return np.zeros(len(variance)), draws
        errors = np.sqrt(self._row_noise(variance, noise)) * rng.standard_normal((count, len(self.data)))
        targets = np.vstack([self.data, draws @ self.design.T + errors])
        solved = linalg.cho_solve((self._factor(variance, noise), True), targets.T, check_finite=False)
        explained = solved.T @ self.design * variance
        return explained[0], draws - explained[1:]

    def informed(self, variance: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The share of each amplitude's variance that the data removes."""
        white = linalg.solve_triangular(self._factor(variance, noise), self.design, lower=True)
        return variance * np.sum(white**2, axis=0)

    def _row_noise(self, variance: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.append(noise, 1.0)[self._owners].prod(axis=1) + _ROUNDING * (self._powers @ variance)

    def _factor(
        self, variance: np.ndarray, noise: np.ndarray, signal: np.ndarray | None = None
    ) -> np.ndarray:
        """The lower Cholesky factor of the rows' covariance. Its upper triangle is not cleared.

        `signal` is the upper triangle of the covariance without the noise, if that is at hand.
        """
        if signal is None:
            signal = linalg.blas.dsyrk(1.0, (self.design * np.sqrt(variance)).T, trans=True, lower=True).T
        covariance, row_noise = signal.T, self._row_noise(variance, noise)
        covariance.flat[:: len(covariance) + 1] += row_noise
        factor, failed = linalg.lapack.dpotrf(covariance, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return factor
        # Rounding left the covariance indefinite. QR of its square root gives the same factor without it.
        root = np.vstack([(self.design * np.sqrt(variance)).T, np.diag(np.sqrt(row_noise))])
        triangle = np.linalg.qr(root).R
        return triangle.T * np.sign(triangle.diagonal())


def _rows(
    response: Response, name: str, points: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> Iterator[np.ndarray]:
    """Stacks of rows, each the response and then the misfit."""
    for start in range(0, len(points), _STACK):
        here = slice(start, start + _STACK)
        _, unforced, change = zip(*response.of(name, points[here]), strict=True)
        stack = np.column_stack([np.vstack(change), values[here] - np.concatenate(unforced)])
        if (broken := ~np.isfinite(stack).all(axis=1)).any():
            raise InputError(
                f"{name} has no finite value at the measured point {points[here][broken][0].tolist()}. "
                "Look in its definition for a division by zero or the logarithm of a negative number."
            )
        yield stack * weights[here, None]


def _compressed(
    stacks: Iterable[np.ndarray], reach: np.ndarray, most: int, is_white: bool
) -> tuple[np.ndarray, float]:
    """At most `most` rotated rows, and the sum of squares of the misfit in the others.

    The others are those in which a forcing could hardly be told from the noise, which is 1 if `is_white`.
    """
    table, count, rest = np.empty((0, len(reach) + 1)), 0, 0.0
    for stack in stacks:
        table, count = np.vstack([table, stack]), count + len(stack)
        if len(table) > 2 * table.shape[1]:
            with threads_for(table.size * table.shape[1]):
                table = linalg.qr(table, mode="raw", overwrite_a=True, check_finite=False)[1]
            # The last row is no measurement, but the misfit of all those that were rotated away.
            table, rest = table[:-1], rest + float(table[-1, -1] ** 2)
    if len(table) <= min(most, _FEW_ROWS):
        return table, rest
    with threads_for(table.size * most):
        powers, rotation = _strongest(table[:, :-1] * reach, most)
        rotated = rotation.T @ table
    squares, half = rotated[:, -1] ** 2, min(len(table) // 2, most)
    rest += float(np.sum((table[:, -1] - rotation @ rotated[:, -1]) ** 2))
    noise = 1.0 if is_white else (squares[half:].sum() + rest) / (count - half)
    # The size of forcing that the strongest signal calls for, or that is plausible without one.
    loud = (squares > 25 * noise) & (powers > 0)
    size = np.max(squares[loud] / powers[loud], initial=_PLAUSIBLE)
    kept = int(np.clip(np.sum(size * powers > _FAINT * noise), min(most, _FEW_ROWS), most))
    return rotated[:kept], float(squares[kept:].sum()) + rest


def _strongest(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At least `count` of the largest squared singular values, and their left vectors."""
    span = None
    if len(matrix) > 2 * count:
        # The values fall fast, so a random sketch with one pass of refinement holds the leading ones.
        span = matrix @ np.random.default_rng(0).standard_normal((matrix.shape[1], count + count // 4))
        for refine in (True, False):
            span = linalg.qr(span, mode="economic", overwrite_a=True, check_finite=False)[0]
            span = matrix @ (matrix.T @ span) if refine else span
        matrix = span.T @ matrix
    powers, vectors = (part[..., ::-1] for part in linalg.eigh(matrix @ matrix.T, driver="evd"))
    return powers, vectors if span is None else span @ vectors
