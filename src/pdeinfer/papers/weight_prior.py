"""The model of Menicali, Richter and Castruccio: mean and variance outputs, and a diagonal prior."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.rounds import MAX_WEIGHTS
from pdeinfer.errors import InputError
from pdeinfer.recipes import Hidden, Positive, checked

_SIZES = {"fixed": 0.0025, "relative": 0.03, "vague": 1.0, "vague-by-layer": 1.0}
_SMALLEST_SD = 1e-12  # the C rule gives a weight of zero no room at all


@dataclass(frozen=True)
class WeightPrior:
    """An independent Gaussian on each weight, updated by Bayes by Backprop.

    - "fixed": centred on the physics, with the standard deviation `size`.
    - "relative": centred on the physics, with the standard deviation `size`/N times the mean. N counts the
      layer's weights, and `size` is the paper's C.
    - "vague": centred on zero, with the standard deviation `size`.
    - "vague-by-layer": centred on zero, with the variance `size`²/N.

    `published` trains as the authors' code does: it averages the log-likelihood over each batch, which
    counts the prior several times, and keeps the learning rate constant.
    """

    __pydantic_config__ = ConfigDict(revalidate_instances="always")

    kind: Literal["fixed", "relative", "vague", "vague-by-layer"] = "fixed"
    size: Positive | None = None
    hidden: Hidden = (10, 10, 10, 10)
    published: bool = False
    epochs: Annotated[int, Field(ge=1, le=10**7)] | None = None
    batch: Annotated[int, Field(ge=1, le=10**5)] | None = None
    learning_rate: Positive = 1e-3
    draws: Annotated[int, Field(ge=20, le=2000)] = 100

    def checked(self) -> "WeightPrior":
        prior = checked(WeightPrior, self, "prior")
        if sum(a * b for a, b in zip(prior.hidden, prior.hidden[1:], strict=False)) > MAX_WEIGHTS:
            raise InputError(
                f"the network is over the limit of {MAX_WEIGHTS:,} weights. Make hidden smaller."
            )
        return prior

    @property
    def is_informed(self) -> bool:
        return self.kind in ("fixed", "relative")

    def schedule(self, rows: int) -> tuple[int, int]:
        """The rows in a batch, and the epochs."""
        batch = min(self.batch or (4 if self.published else 64), rows)
        return batch, self.epochs or (10_000 if self.published else math.ceil(20_000 / (rows // batch)))

    def moments(self, network: Network) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each weight of a calibrated network."""
        size = self.size or _SIZES[self.kind]
        counts = np.concatenate([np.full(layer.size, layer.size) for layer in network.layers])
        sds = {
            "relative": size / counts * np.abs(network.weights),
            "vague-by-layer": size / np.sqrt(counts),
        }.get(self.kind, np.full(len(counts), size))
        return network.weights * self.is_informed, np.maximum(sds, _SMALLEST_SD)
