"""The model of Menicali, Richter and Castruccio: mean and variance outputs, and a diagonal prior."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.errors import InputError
from pdeinfer.recipes import Hidden, Positive, checked

_DEFAULT_SIZES = {"fixed": 0.0025, "relative": 0.03, "vague": 1.0, "vague-by-layer": 1.0}
_MIN_SD = 1e-12  # the relative prior would give a weight of zero no variance at all
_PUBLISHED_BATCH = 4
_PUBLISHED_EPOCHS = 10_000
_DEFAULT_BATCH = 64
_DEFAULT_STEPS = 20_000
# Under a prior that is centred on the physics, the start is near the answer.
_MAX_INFORMED_EPOCHS = 2_000
_RATE = 1e-3
_MAX_RATE = 1e-2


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
    learning_rate: Positive | None = None
    draws: Annotated[int, Field(ge=20, le=2000)] = 100

    def checked(self) -> "WeightPrior":
        prior = checked(WeightPrior, self, "prior")
        if sum(inputs * outputs for inputs, outputs in pairwise(prior.hidden)) > NETWORK.max_weights:
            raise InputError(
                f"the network is over the limit of {NETWORK.max_weights:,} weights. Make hidden smaller."
            )
        return prior

    @property
    def is_informed(self) -> bool:
        return self.kind in ("fixed", "relative")

    def schedule(self, rows: int) -> tuple[int, int]:
        """Return the number of rows in a batch, and the number of epochs."""
        default_batch = _PUBLISHED_BATCH if self.published else _DEFAULT_BATCH
        batch = min(self.batch or default_batch, rows)
        default_epochs = math.ceil(_DEFAULT_STEPS / (rows // batch))
        if self.published:
            default_epochs = _PUBLISHED_EPOCHS
        elif self.is_informed:
            default_epochs = min(default_epochs, _MAX_INFORMED_EPOCHS)
        return batch, self.epochs or default_epochs

    def first_rate(self, rows: int) -> float:
        """Return the learning rate to start with. Fewer steps are longer, so that they can go as far."""
        batch, epochs = self.schedule(rows)
        stretched = _RATE * _DEFAULT_STEPS / (epochs * (rows // batch))
        default = _RATE if self.published else min(max(stretched, _RATE), _MAX_RATE)
        return self.learning_rate or default

    def moments(self, network: Network) -> tuple[np.ndarray, np.ndarray]:
        """Return each weight's prior mean and standard deviation, given a network trained on the physics."""
        size = self.size or _DEFAULT_SIZES[self.kind]
        layer_sizes = np.concatenate([np.full(layer.size, layer.size) for layer in network.layers])
        if self.kind == "relative":
            sds = size / layer_sizes * np.abs(network.weights)
        elif self.kind == "vague-by-layer":
            sds = size / np.sqrt(layer_sizes)
        else:
            sds = np.full(len(layer_sizes), size)
        means = network.weights.copy() if self.is_informed else np.zeros_like(network.weights)
        return means, np.maximum(sds, _MIN_SD)
