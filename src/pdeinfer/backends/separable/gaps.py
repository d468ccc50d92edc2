"""The parts of a window that are far from every measurement.

Conjugate gradients reach them last. A draw that starts from zero would stop with no spread there, so it
starts from a random field in the gaps, of which the iterations then remove what the equations determine.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pdeinfer.backends.separable.network import Network, Window
from pdeinfer.backends.separable.sampling import along_all

_EDGE = 1.0, 2.0  # the distances at which a gap begins and is complete, in correlation lengths
_MIN_SHARE = 0.005  # of the window. Random points leave smaller gaps by chance.
_TINY = 1e-30


@dataclass(frozen=True)
class Gaps:
    """A mask that rises from 0 near the data to 1, on a grid with one node for each product of outputs."""

    mask: np.ndarray
    outputs: list[np.ndarray]  # for each axis: [nodes, outputs]
    sizes: np.ndarray  # of the fitted weights, which give the random field its spectrum

    @classmethod
    def of(cls, window: Window, network: Network) -> "Gaps | None":
        if window.is_determined:
            return None
        lines = [subnetwork.gauss_rule[0] for subnetwork in network.subnetworks]
        nodes = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
        points = np.vstack([window.data.quantities[names[0]].points for names in window.data.together()])
        wavenumbers = _wavenumbers(window, network)
        distances, _ = KDTree(points * wavenumbers).query(nodes * wavenumbers, distance_upper_bound=_EDGE[1])
        mask = np.sin(np.interp(distances, _EDGE, [0, np.pi / 2])) ** 2 * window.problem.domain.contains(
            nodes
        )
        if mask.mean() < _MIN_SHARE:
            return None
        outputs = [subnetwork(line) for subnetwork, line in zip(network.subnetworks, lines, strict=True)]
        sizes = np.abs(network.weights)
        sizes.reshape(len(sizes), -1)[:, 0] = 0
        return cls(mask.reshape(network.sizes), outputs, sizes / np.sqrt(max(1 - mask.mean(), _MIN_SHARE)))

    def filled(self, normals: np.ndarray) -> np.ndarray:
        """The weights of random fields that are like the fitted ones in the gaps, and zero elsewhere."""
        weights = normals * self.sizes
        inverses = list(map(np.linalg.inv, self.outputs))
        return np.array(
            [along_all(self.mask * along_all(field, self.outputs), inverses) for field in weights]
        )


def _wavenumbers(window: Window, network: Network) -> np.ndarray:
    """The root mean square wavenumber of the fields along each axis, and at least half a wave."""
    squares = np.sum(network.weights**2, axis=0)
    squares.flat[0] = 0
    half_waves = []
    for axis, frequencies in enumerate(network.frequencies):
        by_output = np.moveaxis(squares, axis, 0).reshape(len(frequencies), -1).sum(axis=1)
        half_waves.append(np.sqrt(by_output @ frequencies**2 / (squares.sum() + _TINY)))
    return np.pi * np.maximum(half_waves, 1) / np.ptp(window.ranges, axis=1)
