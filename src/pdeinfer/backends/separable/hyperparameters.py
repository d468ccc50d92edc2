"""The variances of the weights and of every row, which are learned along with the weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from pdeinfer.backends.separable.least_squares import LeastSquares, Probe, Rows
from pdeinfer.backends.separable.network import Network, Window
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.sampling import summed
from pdeinfer.backends.separable.sites import Key, Linear, Site
from pdeinfer.backends.separable.spectrum import Spectrum
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.observe.model import ObservationModel

_FIRST_SPECTRUM = 0.02, 4.0, 0.4  # the amplitude, power and rate of a field that has a few waves
_FIRST_DISCREPANCY = 2.0, 0.1  # its power and rate
_FIRST_NOISE = 0.1  # of the data's scale
_MIN_FREEDOM = 30.0
_MIN_VARIANCE = 1e-20  # of a weight
_RELEVANCES = 1e-3, 1e2  # the least and the greatest
_MIN_VARIATION = 1e-3  # of a field, as a share of its scale, which a wild guess can make far too large
_MIN_RESIDUAL_FREEDOM = 0.02  # as a share of the rows, in a fit that interpolates them
_SOLUTION_MARGIN = 10.0  # the errors of many weights add up


@dataclass(frozen=True)
class Hyperparameters:
    """A relation's rows have independent errors, of its `variance` plus that of any discrepancy."""

    spectra: tuple[Spectrum, ...]  # of each field
    noise: Mapping[str, float]
    # The equations leave only a few of the weights free, so the prior is wider than the weights' own spectra.
    inflation: float = 1.0
    freedom: float = _MIN_FREEDOM  # the trace of the data's hat matrix
    variances: Mapping[Key, float] = field(default_factory=dict)
    is_inexact: bool = False  # whether the relations have discrepancies
    discrepancies: Mapping[Key, Spectrum] = field(default_factory=dict)
    # Once the output layers are trained: for each axis and output, a factor on the prior variances.
    relevances: tuple[np.ndarray, ...] = ()

    @classmethod
    def first(cls, window: Window, sizes: Sequence[int]) -> "Hyperparameters":
        spectrum = _first_spectrum(*_FIRST_SPECTRUM, sizes)
        noise = {name: _FIRST_NOISE * scale for name, scale in data_scales(window.data).items()}
        return cls((spectrum,) * len(window.problem.fields), noise)

    def at_start(self, variances: Mapping[Key, float], sites: Sequence[Site]) -> "Hyperparameters":
        """With the relations' first variances. Any discrepancies start as large, and learn to be smaller."""
        discrepancies = {
            key: _first_spectrum(variances[key], *_FIRST_DISCREPANCY, [len(k) for k in site.frequencies])
            for site in sites
            for key in site.formulas
            if self.is_inexact
        }
        return replace(self, discrepancies=discrepancies)

    def prior_variances(self, window: Window, network: Network) -> np.ndarray:
        variances = self.inflation * np.array([each.variances(network.frequencies) for each in self.spectra])
        if self.relevances:
            variances *= reduce(np.multiply.outer, self.relevances)
        for index in window.fields_without_a_level:
            variances[index][window.levels] = 0
        return variances + _MIN_VARIANCE

    def observation_model(
        self, window: Window, name: str, mean: np.ndarray, unknowns: Mapping[str, float]
    ) -> ObservationModel:
        data = window.data
        return observation_model(
            window.problem,
            data.quantities[name],
            data.errors_of(name),
            mean,
            values=unknowns,
            sd=self.noise[name],
            numerical_error=window.tolerance * data_scales(data)[name],
        )

    def relation_rows(self, site: Site, key: Key, linear: Linear) -> Rows:
        variances: np.ndarray | float = self.variances[key]
        if key in self.discrepancies:
            variances = variances + self.discrepancies[key].variances(site.frequencies)
        return Rows(linear, linear.values / np.sqrt(variances), 1 / variances)

    def updated(
        self,
        window: Window,
        network: Network,
        system: LeastSquares,
        residuals: np.ndarray,
        models: Mapping[str, ObservationModel],
        probe: Probe,
    ) -> "Hyperparameters":
        """Compare the fit, which has this network and these residuals, with one of simulated data."""
        perturbation, draw, prior_draw = probe
        response = system.product(draw)
        simulated = (response - perturbation.rows) ** 2
        noise = dict(self.noise)
        freedom = _MIN_FREEDOM
        for name, model in models.items():
            rows = system.slices[name]
            kept_share = simulated[rows].sum() / np.sum(perturbation.rows[rows] ** 2)
            noise[name] = model.fitted(1 - float(np.clip(kept_share, _MIN_RESIDUAL_FREEDOM, 1))).noise
            freedom += float(np.sum(response[rows] ** 2))

        fitted_weights = network.weights**2 / system.variances
        simulated_weights = (draw / np.sqrt(system.variances) - perturbation.weights) ** 2
        spectra = tuple(
            spectrum.updated(network.frequencies, fitted, expected, self.inflation)
            for spectrum, fitted, expected in zip(
                self.spectra, fitted_weights, simulated_weights, strict=True
            )
        )
        relevances = tuple(
            _updated_relevances(earlier, axis, fitted_weights, simulated_weights)
            for axis, earlier in enumerate(self.relevances)
        )
        # At the largest marginal likelihood, the prior's chi-square equals the data's degrees of freedom.
        plain = replace(self, spectra=spectra, relevances=relevances, inflation=1.0).prior_variances(
            window, network
        )
        inflation = max(float(np.sum(network.weights**2 / plain)) / freedom, 1.0)

        discrepancies = {}
        if prior_draw is not None:
            # The equations are no observations. Only what the data reveals of a discrepancy counts.
            simulated = system.product(prior_draw - draw) ** 2
        for site in system.sites:
            for key in site.formulas.keys() & self.discrepancies.keys():
                rows, shape = system.slices[key], system.rows[key].residuals.shape
                discrepancies[key] = self.discrepancies[key].updated(
                    site.frequencies,
                    residuals[rows].reshape(shape) ** 2,
                    simulated[rows].reshape(shape),
                    floor=self.variances[key],
                )
        return replace(
            self,
            spectra=spectra,
            noise=noise,
            inflation=inflation,
            freedom=freedom,
            discrepancies=discrepancies,
            relevances=relevances,
        )


def _first_spectrum(amplitude: float, power: float, rate: float, sizes: Sequence[int]) -> Spectrum:
    """The numbers are those for the first size. A larger network spreads the variance over more outputs."""
    widths = np.maximum(np.array(sizes) / SEPARABLE.first_size, 1)
    return Spectrum(np.log([amplitude / widths.prod(), power, *(rate / widths**2)]))


def _updated_relevances(
    earlier: np.ndarray, axis: int, fitted: np.ndarray, simulated: np.ndarray
) -> np.ndarray:
    """MacKay's update of each output's share. One more degree of freedom keeps those that nothing informs."""
    others = tuple(other for other in range(fitted.ndim) if other != 1 + axis)
    ratios = (fitted.sum(axis=others) + 1) / (simulated.sum(axis=others) + 1)
    return np.clip(earlier * ratios * simulated.sum() / fitted.sum(), *_RELEVANCES)


def least_precision(window: Window) -> float:
    """Of a weight, relative to its field. A window with one solution is solved, whatever its data."""
    return _SOLUTION_MARGIN / window.tolerance**2 if window.is_determined else 1.0


def first_variances(
    network: Network, prior_variances: np.ndarray, sites: Sequence[Site], linears: Mapping[Key, Linear]
) -> dict[Key, float]:
    """Where continuation starts: above each residual, and above what the unmeasured fields may add to it."""
    variances = {}
    for site in sites:
        for key in site.formulas:
            values = linears[key].values
            squares = SEPARABLE.continuation * np.sum(values**2)
            for index, norms in site.column_norms(linears[key].terms, 1.0).items():
                if not network.weights[index].any():
                    squares += np.sum(norms * prior_variances[index])
            variances[key] = float(squares) / values.size
    return variances


def sufficient_variances(
    network: Network,
    prior_variances: np.ndarray,
    sites: Sequence[Site],
    linears: Mapping[Key, Linear],
    data_rows: Mapping[Key, Rows],
    precision: float,
) -> dict[Key, float]:
    """The variance of each relation's rows at which it is exact for all that the data can tell.

    It is a fixed share of the residual that the data's uncertainty in one weight would cause.
    `precision` is the least that a weight is to have.
    """
    weights = network.weights.reshape(len(network.weights), -1)
    variations = np.sum(weights[:, 1:] ** 2, axis=1) + _MIN_VARIATION**2
    data_norms = summed(
        part
        for site in sites
        for key in site.formulas.keys() & data_rows.keys()
        for part in site.column_norms(linears[key].terms, data_rows[key].precisions).items()
    )
    # All fields get the relative precision of the best measured one.
    for index, norms in data_norms.items():
        precision = max(precision, variations[index] * _informed_mean(norms, norms, prior_variances[index]))

    variances = {}
    for site in sites:
        for key in site.formulas.keys() - data_rows.keys():
            variance = 0.0
            for index, norms in site.column_norms(linears[key].terms, 1.0).items():
                of_weight = variations[index] / precision
                variance += of_weight * _informed_mean(norms, 1 / of_weight, prior_variances[index])
            variances[key] = variance / SEPARABLE.equation_precision or math.inf
    return variances


def truncation_variances(
    network: Network, sites: Sequence[Site], linears: Mapping[Key, Linear]
) -> dict[Key, np.ndarray]:
    """For each formula and axis: the mean square by which the rows change without the roughest outputs."""
    tails = [network.tail(axis) for axis in range(len(network.sizes))]
    variances: dict[Key, np.ndarray] = {}
    for site in sites:
        block = site.block([linears[key].terms for key in site.formulas])
        squares = np.array([[np.mean(rows**2) for rows in block.product(tail)] for tail in tails])
        variances |= dict(zip(site.formulas, squares.T, strict=True))
    return variances


def _informed_mean(values: np.ndarray, precisions: np.ndarray | float, prior_variances: np.ndarray) -> float:
    """The mean over the weights, each by the share of its prior variance that this precision removes."""
    shares = 1 - 1 / (1 + precisions * prior_variances)
    return float(np.sum(shares * values) / (shares.sum() + _MIN_VARIANCE))
