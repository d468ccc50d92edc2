"""Incompressible periodic flows by a plain pseudo-spectral method, independent of pdeinfer's solver."""

import numpy as np
from scipy import fft, ndimage


def evolve(start, nu, times, size, step):
    """The velocity's spectrum at each time, on [0, 2 pi) along each axis. `start` takes the coordinates."""
    dimension = len(start(*np.zeros(start.__code__.co_argcount)))
    axes, shape = tuple(range(-dimension, 0)), (size,) * dimension
    lines = [fft.fftfreq(size, 1 / size)] * (dimension - 1) + [fft.rfftfreq(size, 1 / size)]
    k = np.array(np.meshgrid(*lines, indexing="ij"))
    square, kept = (k**2).sum(axis=0), (np.abs(k) < size / 3).all(axis=0)

    def rate(spectrum):
        u, push = fft.irfftn(spectrum, shape, axes, workers=2), np.zeros_like(spectrum)
        for i in range(dimension):
            for j in range(i + 1):
                flux = fft.rfftn(u[i] * u[j], workers=2)
                push[i] -= 1j * k[j] * flux
                push[j] -= 1j * k[i] * flux * (i != j)
        return kept * (push - k * (k * push).sum(axis=0) / np.maximum(square, 1))

    grid = np.meshgrid(*[np.arange(size) * 2 * np.pi / size] * dimension, indexing="ij")
    now, spectrum = 0.0, fft.rfftn(np.array(start(*grid)), axes=axes)
    for time in times:
        count = int(np.ceil((time - now) / step - 1e-9))
        for h in np.full(count, (time - now) / max(count, 1)):
            # Runge-Kutta of fourth order, with the viscous decay as an integrating factor.
            half = np.exp(-nu * square * h / 2)
            a = rate(spectrum)
            b = rate(half * (spectrum + h / 2 * a))
            c = rate(half * spectrum + h / 2 * b)
            d = rate(half**2 * spectrum + h * half * c)
            spectrum = half**2 * (spectrum + h / 6 * a) + h / 3 * half * (b + c) + h / 6 * d
        now = time
        yield fft.irfftn(spectrum, shape, axes)


def sampled(start, nu, end, count, size, rng, instants=100):
    """`count` random points, shared among many instants: the coordinates with time last, and the velocity."""
    times, points, values = np.sort(rng.uniform(0, end, instants)), [], []
    for time, velocity in zip(times, evolve(start, nu, times, size, 0.04), strict=True):
        places = rng.uniform(0, 2 * np.pi, (len(velocity), count // instants))
        cells = places * size / (2 * np.pi)
        values.append([ndimage.map_coordinates(u, cells, order=5, mode="grid-wrap") for u in velocity])
        points.append([*places, np.full(count // instants, time)])
    return np.hstack(points), np.hstack(values)


def taylor_green(x, y, z):
    return np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z), 0 * x


def uneven(x, y):
    """Three modes of different lengths, whose advection is no gradient."""
    return (
        np.sin(x) * np.cos(y) + 0.6 * np.cos(2 * y + 1),
        -np.cos(x) * np.sin(y) + 0.4 * np.sin(x + 0.5),
    )
