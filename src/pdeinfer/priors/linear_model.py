"""The Bayesian linear model: the data as a linear function of a forcing's coefficients, plus Gaussian noise.

The data is y = A c + e, with independent coefficients c ~ N(0, V) and errors e ~ N(0, R). With c integrated
out, y ~ N(0, K), where K = A V Aᵀ + R.
"""

import copy
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import linalg

from pdeinfer.errors import InputError
from pdeinfer.numerics import threads_for
from pdeinfer.observe.model import ObservationModel
from pdeinfer.outcomes.findings import rms
from pdeinfer.priors.compression import compressed
from pdeinfer.priors.hyperprior import usual_spectrum
from pdeinfer.response import Response

_MAX_ROWS = 600  # rows are rotated into at most this many, which keep what a forcing can explain
_COMPRESSION_LENGTH = 0.1  # the correlation length of that forcing
_JITTER = 1e-13  # the fraction of the trace of A V Aᵀ that is added to each noise variance, against rounding
_ROWS_PER_TABLE = 4096
_MAX_PRODUCTS = 12e6
_KNOWN = -1  # in place of an index into the noises


class LinearModel:
    """Rows are whitened by their observation model. A noise of unknown size is in units of the scale.

    Methods take `variance`, the diagonal of V, and `noise`, which holds the unknown noise variances.
    """

    def __init__(
        self,
        response: Response,
        models: Mapping[str, ObservationModel],
        scales: Mapping[str, float],
        points: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """The response is asked at the `points`, which default to those of the models' rows."""
        groups = _noise_groups(models)
        self.scales = scales
        self.known_noise = {name: model.noise for name, model in models.items()}  # unless it is `estimated`
        self.forcings = response.forcings
        self.estimated = [name for name, is_known, _ in groups if not is_known]  # whose noise is unknown
        # The rows that compression drops still tell of each unknown noise.
        self._dropped_rows = np.zeros(len(self.estimated))
        self._dropped_squares = np.zeros(len(self.estimated))

        spectra = [usual_spectrum(forcing, _COMPRESSION_LENGTH) for forcing in response.forcings]
        prior_sd = np.sqrt(np.concatenate(spectra))
        kept_tables = [np.empty((0, len(prior_sd) + 1))]
        noise_indices = []
        for name, is_known, in_group in groups:
            model = models[name]
            count = in_group.sum()
            gain = 1.0 if is_known else float(rms(model.sds[in_group])) / scales[name]
            tables = _tables(
                response, name, points[name] if points else model.rows.points, model, in_group, gain
            )
            kept, dropped_squares = compressed(tables, prior_sd, _MAX_ROWS // len(groups), is_known)
            kept_tables.append(kept)

            variance_index = _KNOWN
            if not is_known:
                variance_index = self.estimated.index(name)
                self._dropped_rows[variance_index] = count - len(kept)
                self._dropped_squares[variance_index] = dropped_squares
            noise_indices += [variance_index] * len(kept)

        table = np.vstack(kept_tables)
        self.design = np.ascontiguousarray(table[:, :-1])
        self.data = table[:, -1]
        self._noise_indices = np.array(noise_indices, int)  # of each row's variance in `noise`
        self._column_squares = np.sum(self.design**2, axis=0)

    def log_likelihood(
        self, variances: np.ndarray, noises: np.ndarray, products: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the marginal log-likelihood -(yᵀK⁻¹y + log det K) / 2, for each row of the arguments."""
        row_noises = self._row_noise(variances, noises)
        values = self._dropped_log_likelihood(noises)
        with threads_for(self.design.size * len(self.data) * len(variances)):
            for index, signal in enumerate(self._signal_covariances(variances, products)):
                factor = self._factor(variances[index], row_noises[index], signal)
                values[index] += self._kept_log_likelihood(factor)
        return values

    def products(self) -> np.ndarray | None:
        """Return the entrywise product of each pair of rows of A, or None if there are too many.

        With these, one matrix product gives A V Aᵀ for many V at once.
        """
        if len(self.data) * self.design.size > 2 * _MAX_PRODUCTS:
            return None
        return np.vstack([row * self.design[k:] for k, row in enumerate(self.design)])

    def expansion(
        self, variance: np.ndarray, noise: np.ndarray, by_variance: np.ndarray, by_noise: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the marginal log-likelihood, with its gradient and information by some hyperparameters.

        The last two arguments have a row of derivatives for each hyperparameter. With a = K⁻¹y, the gradient
        is (aᵀKᵢa - tr K⁻¹Kᵢ) / 2, where Kᵢ is a derivative of K. The information is aᵀKᵢK⁻¹Kⱼa / 2: the
        average of the observed and the expected, which needs no product of matrices (Gilmour, Thompson and
        Cullis 1995).
        """
        with threads_for(self.design.size * len(self.data) * 10):
            factor = np.tril(self._factor(variance, self._row_noise(variance, noise)))
            inverse, failed = linalg.lapack.dtrtri(factor, lower=True)
            if failed:
                raise linalg.LinAlgError("the covariance of the rows is singular")
            whitened = linalg.blas.dtrmm(1.0, inverse, self.design.T, side=1, lower=True, trans_a=True)
        row_weights = inverse.T @ (inverse @ self.data)  # a
        column_weights = row_weights @ self.design  # Aᵀa

        by_log_noise = by_noise / noise
        padded = np.pad(by_log_noise, ((0, 0), (0, 1)))  # `_KNOWN` picks the column of zeros
        by_row_noise = padded[:, self._noise_indices] * self._row_noise(0 * variance, noise)
        dropped_chi_squares = self._dropped_squares / noise

        through_variance = by_variance @ (column_weights**2 - np.einsum("ij,ij->i", whitened, whitened))
        through_noise = by_row_noise @ (row_weights**2 - np.sum(inverse**2, axis=0))
        through_dropped = by_log_noise @ (dropped_chi_squares - self._dropped_rows)
        gradient = through_variance + through_noise + through_dropped

        root = (by_variance * column_weights) @ whitened + (by_row_noise * row_weights) @ inverse.T
        of_dropped = by_log_noise * (dropped_chi_squares + self._dropped_rows) / 2 @ by_log_noise.T
        information = root @ root.T + of_dropped
        value = self._kept_log_likelihood(factor) + float(self._dropped_log_likelihood(noise))
        return value, gradient / 2, information / 2

    def least_squares(
        self, variance: np.ndarray, noise: np.ndarray, columns: slice
    ) -> tuple[np.ndarray, float]:
        """Return the likelihood of some coefficients `c`, with the others integrated out.

        The result is a table and a constant, and the log-likelihood is
        `constant - |table[:, :-1] @ c - table[:, -1]|² / 2`.
        """
        other_variances = variance.copy()
        other_variances[columns] = 0
        factor = self._factor(other_variances, self._row_noise(other_variances, noise))
        table = np.column_stack([self.design[:, columns], self.data])
        whitened = linalg.solve_triangular(factor, table, lower=True, check_finite=False)
        constant = self._dropped_log_likelihood(noise) - np.log(factor.diagonal()).sum()
        return np.linalg.qr(whitened).R, float(constant)

    def substituted(self, columns: slice, mean: np.ndarray, factor: np.ndarray) -> "LinearModel":
        """Return the same model in new coefficients `b`, where those of `columns` are `mean + b @ factor`."""
        model = copy.copy(self)
        model.data = self.data - self.design[:, columns] @ mean
        model.design = self.design.copy()
        model.design[:, columns] = self.design[:, columns] @ factor.T
        model._column_squares = np.sum(model.design**2, axis=0)
        return model

    def posterior(
        self, variance: np.ndarray, noise: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients' posterior mean V AᵀK⁻¹y, and draws of their deviation: [count, columns].

        By Matheron's rule, a deviation is c - V AᵀK⁻¹(A c + e), with c and e drawn from their priors.
        """
        draws = np.sqrt(variance) * rng.standard_normal((count, len(variance)))
        if not len(self.data):
            return np.zeros(len(variance)), draws
        row_noise = self._row_noise(variance, noise)
        errors = np.sqrt(row_noise) * rng.standard_normal((count, len(self.data)))
        data_sets = np.vstack([self.data, draws @ self.design.T + errors])
        solved = linalg.cho_solve((self._factor(variance, row_noise), True), data_sets.T, check_finite=False)
        means = solved.T @ self.design * variance
        return means[0], draws - means[1:]

    def informed(self, variance: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the fraction of each coefficient's variance that the data removes: diag(V AᵀK⁻¹A)."""
        factor = self._factor(variance, self._row_noise(variance, noise))
        whitened = linalg.solve_triangular(factor, self.design, lower=True)
        return variance * np.sum(whitened**2, axis=0)

    def _signal_covariances(
        self, variances: np.ndarray, products: np.ndarray | None
    ) -> Iterator[np.ndarray | None]:
        """Yield the upper triangle of A V Aᵀ for each row of variances, or None without `products`."""
        if products is None:
            yield from [None] * len(variances)
            return
        size = len(self.data)
        positions = np.zeros((size, size), int)  # of each entry among the products
        positions[np.triu_indices(size)] = np.arange(len(products))
        for packed in variances @ products.T:
            yield packed.take(positions)

    def _kept_log_likelihood(self, factor: np.ndarray) -> float:
        """Return the marginal log-likelihood of the kept rows, given the Cholesky factor of K."""
        whitened = linalg.blas.dtrsv(factor, self.data, lower=True)
        return -whitened @ whitened / 2 - np.log(factor.diagonal()).sum()

    def _dropped_log_likelihood(self, noise: np.ndarray) -> np.ndarray:
        """Return the log-likelihood of the rows that compression dropped, which hold only noise."""
        return -(np.log(noise) @ self._dropped_rows + (1 / noise) @ self._dropped_squares) / 2

    def _row_noise(self, variance: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the diagonal of R with the jitter, for one case or for a row of each."""
        ones = np.ones((*noise.shape[:-1], 1))
        padded = np.concatenate([noise, ones], axis=-1)  # `_KNOWN` picks the 1
        jitter = _JITTER * (variance @ self._column_squares)
        return padded[..., self._noise_indices] + jitter[..., None]

    def _factor(
        self, variance: np.ndarray, row_noise: np.ndarray, signal: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the lower Cholesky factor of K. Its upper triangle is not cleared.

        `signal` is the upper triangle of A V Aᵀ, if that is at hand. It is overwritten.
        """
        if signal is None:
            covariance = linalg.blas.dsyrk(1.0, (self.design * np.sqrt(variance)).T, trans=True, lower=True)
        else:
            covariance = signal.T
        covariance.flat[:: len(covariance) + 1] += row_noise  # the diagonal
        factor, failed = linalg.lapack.dpotrf(covariance, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return factor
        # Rounding left the covariance indefinite. QR of its square root gives the same factor without it.
        root = np.vstack([(self.design * np.sqrt(variance)).T, np.diag(np.sqrt(row_noise))])
        triangle = np.linalg.qr(root).R
        return triangle.T * np.sign(triangle.diagonal())


def _noise_groups(models: Mapping[str, ObservationModel]) -> list[tuple[str, bool, np.ndarray]]:
    """Split each quantity's rows by whether their noise is known. Return its name, that flag and a mask."""
    groups = []
    for name, model in models.items():
        for is_known, in_group in ((False, model.is_estimated), (True, ~model.is_estimated)):
            if in_group.any():
                groups.append((name, is_known, in_group))
    return groups


def _tables(
    response: Response,
    name: str,
    points: np.ndarray,
    model: ObservationModel,
    in_group: np.ndarray,
    gain: float,
) -> Iterator[np.ndarray]:
    """Yield blocks of whitened rows, times `gain`: the sensitivities, then the data less the unforced value.

    That data is the working response of iteratively reweighted least squares, about the model's mean.
    """
    for block, block_model in model.blocks(_ROWS_PER_TABLE):
        if not in_group[block].any():
            continue
        _, unforced, sensitivities = zip(*response.of(name, points[block]), strict=True)
        table = np.column_stack([np.vstack(sensitivities), block_model.mean - np.concatenate(unforced)])
        is_undefined = ~np.isfinite(table).all(axis=1)
        if is_undefined.any():
            point = points[block][is_undefined][0].tolist()
            raise InputError(
                f"{name} has no finite value at the measured point {point}. "
                "Look in its definition for a division by zero or the logarithm of a negative number."
            )
        table = block_model.whiten(table)
        table[:, -1] -= block_model.residuals
        yield gain * table[in_group[block]]
