"""Incompressible periodic flows by a plain pseudo-spectral method.

It shares nothing with the solver, so a fit to its data cannot gain from sharing its errors.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import fft


def evolve(
    start: Callable[..., Sequence[np.ndarray]], nu: float, times: Iterable[float], size: int, step: float
) -> Iterator[np.ndarray]:
    """Yield the velocity at each time, on a grid of `size` points over [0, 2 pi) along each axis.

    `start` gives the initial velocity from the coordinates. The method is Fourier collocation, dealiased by
    the 2/3 rule, with time steps of at most `step`.
    """
    origin = np.zeros(start.__code__.co_argcount)
    dimension = len(start(*origin))
    axes = tuple(range(-dimension, 0))
    shape = (size,) * dimension
    frequencies = [fft.fftfreq(size, 1 / size)] * (dimension - 1) + [fft.rfftfreq(size, 1 / size)]
    k = np.array(np.meshgrid(*frequencies, indexing="ij"))
    k_squared = (k**2).sum(axis=0)
    is_resolved = (np.abs(k) < size / 3).all(axis=0)

    def convection(spectrum: np.ndarray) -> np.ndarray:
        """Return the spectrum of -div(u u), projected onto the fields without divergence."""
        u = fft.irfftn(spectrum, shape, axes)
        force = np.zeros_like(spectrum)
        for i in range(dimension):
            for j in range(i + 1):
                flux = fft.rfftn(u[i] * u[j])
                force[i] -= 1j * k[j] * flux
                if i != j:
                    force[j] -= 1j * k[i] * flux
        gradient_part = k * (k * force).sum(axis=0) / np.maximum(k_squared, 1)
        return np.where(is_resolved, force - gradient_part, 0)

    def advance(spectrum: np.ndarray, h: float) -> np.ndarray:
        """Take a classical fourth-order Runge-Kutta step, with the viscous decay as an integrating factor."""
        half_decay = np.exp(-nu * k_squared * h / 2)
        a = convection(spectrum)
        b = convection(half_decay * (spectrum + h / 2 * a))
        c = convection(half_decay * spectrum + h / 2 * b)
        d = convection(half_decay**2 * spectrum + h * half_decay * c)
        return half_decay**2 * (spectrum + h / 6 * a) + h / 3 * half_decay * (b + c) + h / 6 * d

    line = np.arange(size) * 2 * np.pi / size
    grid = np.meshgrid(*[line] * dimension, indexing="ij")
    spectrum = fft.rfftn(np.array(start(*grid)), axes=axes)
    now = 0.0
    for time in times:
        step_count = int(np.ceil((time - now) / step - 1e-9))
        for _ in range(step_count):
            spectrum = advance(spectrum, (time - now) / step_count)
        now = time
        yield fft.irfftn(spectrum, shape, axes)


def taylor_green(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z), 0 * x
