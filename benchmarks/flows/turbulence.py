"""Decaying periodic flows with their pressure, at any points. The code shares nothing with the solvers."""

import functools

import numpy as np
from scipy import fft

from pdeinfer.examples.spectral import evolve


def _wavenumbers(size, dimension):
    return np.array(np.meshgrid(*[fft.fftfreq(size, 1 / size)] * dimension, indexing="ij"))


def random_start(dimension, size, peak, rng):
    """A velocity without divergence. Its components have an RMS of 1, and its energy is near `peak`."""
    k = _wavenumbers(size, dimension)
    squares = (k**2).sum(axis=0)
    axes = tuple(range(1, dimension + 1))
    spectrum = fft.fftn(rng.standard_normal(k.shape), axes=axes)
    spectrum *= np.sqrt(squares) * np.exp(-squares / peak**2)
    spectrum -= k * (k * spectrum).sum(axis=0) / np.maximum(squares, 1)
    velocity = fft.ifftn(spectrum, axes=axes).real
    velocity /= velocity.std()
    return (lambda x, y: velocity) if dimension == 2 else (lambda x, y, z: velocity)


def spectra(start, nu, times, size, step):
    """Yield the Fourier coefficients of the velocity and then the pressure, at each time."""
    for velocity in evolve(start, nu, times, size, step):
        k = _wavenumbers(size, len(velocity))
        axes = tuple(range(-len(velocity), 0))
        stresses = fft.fftn(velocity[:, None] * velocity, axes=axes, norm="forward")
        pressure = -(k[:, None] * k * stresses).sum(axis=(0, 1)) / np.maximum((k**2).sum(axis=0), 1)
        yield np.concatenate([fft.fftn(velocity, axes=axes, norm="forward"), pressure[None]])


def at_points(spectrum, points):
    """The fields as [points, fields]."""
    k = fft.fftfreq(spectrum.shape[-1], 1 / spectrum.shape[-1])
    *others, last = (np.exp(1j * np.outer(k, line)) for line in points.T)
    values = spectrum @ last
    for waves in reversed(others):
        values = (values * waves).sum(axis=-2)
    return values.real.T


def mean_in_box(spectrum, ranges):
    """The mean of one field over a box."""
    k = fft.fftfreq(spectrum.shape[-1], 1 / spectrum.shape[-1])
    means = [np.exp(0.5j * k * (a + b)) * np.sinc(k * (b - a) / (2 * np.pi)) for a, b in ranges]
    return float(np.sum(spectrum * functools.reduce(np.multiply.outer, means)).real)
