"""Samples of incompressible periodic flows, from a code that is independent of pdeinfer's solver."""

import numpy as np
from scipy import ndimage

from pdeinfer.examples.spectral import evolve


def sampled(start, nu, end, count, size, rng, instants=100):
    """`count` random points, shared among many instants: the coordinates with time last, and the velocity."""
    times, points, values = np.sort(rng.uniform(0, end, instants)), [], []
    for time, velocity in zip(times, evolve(start, nu, times, size, 0.04), strict=True):
        places = rng.uniform(0, 2 * np.pi, (len(velocity), count // instants))
        cells = places * size / (2 * np.pi)
        values.append([ndimage.map_coordinates(u, cells, order=5, mode="grid-wrap") for u in velocity])
        points.append([*places, np.full(count // instants, time)])
    return np.hstack(points), np.hstack(values)


def uneven(x, y):
    """Three modes of different lengths, whose advection is no gradient."""
    return (
        np.sin(x) * np.cos(y) + 0.6 * np.cos(2 * y + 1),
        -np.cos(x) * np.sin(y) + 0.4 * np.sin(x + 0.5),
    )
