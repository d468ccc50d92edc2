"""The posterior over one quantity's error models, given what the other quantities say of the parameters.

The parts of the errors are nearly independent a posteriori. So each is weighed on its own grid, with the
others at their most probable values, until those settle (iterated conditional modes, Besag 1986).
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.model.sources import StatedErrors
from pdeinfer.observe.family import members
from pdeinfer.observe.family.evidence import Grams, Linearised, Weighed, least_squares
from pdeinfer.observe.family.members import Grid
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.family.smooth import SmoothBasis
from pdeinfer.outcomes.findings import rms

_MIN_DRAWS = 6
_SLIGHT = 0.1  # a direction of the model error whose sd is a smaller share of the noise's is left out


@dataclass(frozen=True)
class Family:
    """The error models that one quantity may have."""

    linearised: Linearised
    stated: StatedErrors
    marginals: dict[ErrorModel, float]
    offset_probability: float
    allows_long_memory: bool

    @cached_property
    def windows(self) -> Grid:
        return members.windows(self.linearised.layout, self.stated.window)

    @cached_property
    def memories(self) -> Grid:
        series = self.linearised.layout.series
        grid = members.memories(series, self.stated.memory)
        if self.allows_long_memory or self.stated.memory:
            return grid
        is_short = members.as_noise(series, grid) > 0.5
        return Grid(grid.values[is_short], grid.priors[is_short])

    @cached_property
    def smooth(self) -> SmoothBasis:
        layout = self.linearised.layout
        return SmoothBasis(layout.rows.points, len(layout.problem.coordinates))

    def offsets(self, noise: float, has_model_error: bool) -> Grid:
        """A model error would take in any offsets, so beside one they count only if they are stated."""
        if self.stated.offset is not None:
            return Grid.only(self.stated.offset / noise)
        if has_model_error:
            return Grid.only(0)
        return members.offsets(self.linearised.layout.series, self.offset_probability)


class Part(NamedTuple):
    """The posterior of one part of the errors, with the others fixed."""

    probabilities: np.ndarray
    chosen: int  # the most probable member of the most probable form
    log_prior: float  # of that member
    weighed: Weighed

    @classmethod
    def of(cls, weighed: Weighed, priors: np.ndarray, forms: np.ndarray) -> "Part":
        """Members of one form differ only in their numbers. Form 0 is the plainest."""
        log_posteriors = np.log(priors) + np.nan_to_num(weighed.log_evidences, nan=-np.inf)
        probabilities = np.exp(log_posteriors - log_posteriors.max())
        probabilities /= probabilities.sum()
        of_forms = np.bincount(forms, probabilities)
        of_forms[0] *= FAMILY.reported_odds
        best_form = np.argmax(of_forms)
        chosen = int(np.argmax(probabilities * (forms == best_form)))
        return cls(probabilities, chosen, float(np.log(priors[chosen])), weighed)

    @property
    def log_volume(self) -> float:
        """What summing over the part adds to the log evidence of its chosen member."""
        return self.log_prior - float(np.log(self.probabilities[self.chosen]))


class Drawn(NamedTuple):
    """Members with their posterior probabilities and their Gram matrices. The first is the most probable."""

    models: list[ErrorModel]
    probabilities: np.ndarray
    matrices: np.ndarray


class Posterior:
    """With `has_model_error`, the residuals also hold a smooth Gaussian process."""

    def __init__(self, family: Family, others: np.ndarray, has_model_error: bool) -> None:
        self._family = family
        self._others = others
        self._has_model_error = has_model_error
        self._rows = family.linearised
        self._model_error = np.empty((0, len(self._rows.mean)))  # its root: [directions, rows]
        self._parts: dict[str, Part] = {}
        self._marginal = next(iter(family.marginals))
        self._window = family.windows.values[0]
        self._memory = family.memories.values[0]
        self._noise = self._rows.table(self._marginal).noise
        self._offsets = family.offsets(self._noise, has_model_error)
        self._offset = self._offsets.values[0]

        steps = [self._weigh_marginals, self._weigh_windows, self._weigh_series]
        if has_model_error:
            steps.insert(0, self._weigh_model_error)
        # A part is weighed again only if another has changed since.
        unchanged = 0
        for step in steps * FAMILY.sweeps:
            before = self.mode, len(self._model_error)
            step()
            unchanged = unchanged + 1 if (self.mode, len(self._model_error)) == before else 1
            if unchanged == len(steps) + bool(family.stated.offset):
                break

    @property
    def mode(self) -> ErrorModel:
        return _model(self._marginal, self._window, self._memory, self._offset)

    @property
    def matrix(self) -> np.ndarray:
        """The Gram matrix under the mode."""
        return np.asarray(self._latest.weighed.matrices[self._latest.chosen])

    @property
    def log_evidence(self) -> float:
        """Of the whole family, as an explanation by noise."""
        family = self._family
        of_memories = self._parts["series"].probabilities.reshape(len(family.memories.priors), -1).sum(axis=1)
        as_noise = 1.0
        if not family.stated.memory:
            as_noise *= of_memories @ members.as_noise(self._rows.layout.series, family.memories)
        # A running total of anything but counts is a random walk, which is as like a trend as a long memory.
        is_walk = [model.cumulative and model.kind != "counts" for model in family.marginals]
        if not family.stated.cumulative:
            as_noise *= self._parts["marginal"].probabilities @ np.where(is_walk, FAMILY.long_as_noise, 1)
        of_mode = self._latest.weighed.log_evidences[self._latest.chosen]
        return float(of_mode + np.log(as_noise) + sum(part.log_volume for part in self._parts.values()))

    def rival(self) -> "Posterior":
        """The posterior with a model error."""
        return Posterior(self._family, self._others, True)

    def with_model_error_as_residual(self) -> tuple[np.ndarray, float]:
        """The Gram matrix of a fit that ignores the model error, and that error's whitened sum of squares."""
        none = self._model_error[:0]
        plain = self._rows.weighed(
            self._rows.grams(self._marginal, self._window, self._memory[None], self._offset, none),
            self._others,
        )
        allowed_for = self._grams(self._marginal, self._window).matrices / plain.scales**2
        before, after = least_squares(np.concatenate([plain.matrices, allowed_for]) + self._others)
        return plain.matrices[0], max(float(before - after), 0.0)

    def drawn(self, rows: Linearised) -> Drawn:
        """Importance sampling on `rows`, from the product of the parts' posteriors."""
        family = self._family
        count = min(max(FAMILY.drawn_rows // len(rows.mean), _MIN_DRAWS), FAMILY.draws)
        parts = [self._parts[name] for name in ("marginal", "window", "series")]
        draws = systematic_draws([part.probabilities for part in parts], count)
        draws = np.vstack([[part.chosen for part in parts], draws])
        picks, firsts, counts = np.unique(draws, axis=0, return_index=True, return_counts=True)
        picks, counts = picks[np.argsort(firsts)], counts[np.argsort(firsts)]

        marginals = list(family.marginals)
        of_memory, of_offset = np.divmod(picks[:, 2], len(self._offsets.priors))
        groups = defaultdict(list)
        for index, (marginal, window, _) in enumerate(picks):
            groups[marginal, window].append(index)
        size = len(self._others)
        grams = Grams(np.empty((len(picks), size, size)), np.empty(len(picks)))
        for (marginal, window), group in groups.items():
            memories, at_memory = np.unique(of_memory[group], return_inverse=True)
            offsets, at_offset = np.unique(of_offset[group], return_inverse=True)
            found = rows.grams(
                marginals[marginal],
                family.windows.values[window],
                family.memories.values[memories],
                self._offsets.values[offsets, 0],
                np.empty((0, len(rows.mean))),
            )
            wanted = at_memory * len(offsets) + at_offset
            grams.matrices[group], grams.deviances[group] = found.matrices[wanted], found.deviances[wanted]
        weighed = rows.weighed(grams, self._others)

        # A part's evidences are proportional to its probabilities over its priors.
        proposed = sum(
            part.weighed.log_evidences[indices] for part, indices in zip(parts, picks.T, strict=True)
        )
        log_weights = np.log(counts) + weighed.log_evidences - proposed
        models = [
            _model(marginals[marginal], family.windows.values[window], family.memories.values[memory], offset)
            for (marginal, window, _), memory, offset in zip(
                picks, of_memory, self._offsets.values[of_offset], strict=True
            )
        ]
        probabilities = np.exp(log_weights - logsumexp(log_weights))
        # More rows than were explored may have another mode.
        order = np.arange(len(models))
        if len(rows.mean) > len(self._rows.mean):
            order = np.argsort(-probabilities, kind="stable")
        return Drawn([models[index] for index in order], probabilities[order], weighed.matrices[order])

    def _weigh_marginals(self) -> None:
        marginals = list(self._family.marginals)
        grams = [self._grams(marginal, self._window) for marginal in marginals]
        forms = [(model.kind, model.cumulative, bool(model.power)) for model in marginals]
        priors = np.array(list(self._family.marginals.values()))
        chosen = self._choose("marginal", grams, priors, np.array([forms.index(form) for form in forms]))
        self._marginal = marginals[chosen]
        self._noise = self._rows.table(self._marginal).noise * self._latest.weighed.scales[chosen]

    def _weigh_windows(self) -> None:
        windows = self._family.windows
        grams = [self._grams(self._marginal, window) for window in windows.values]
        self._window = windows.values[self._choose("window", grams, windows.priors, windows.values[:, 0] > 0)]

    def _weigh_series(self) -> None:
        """A long memory and an offset are much alike, so they are weighed together."""
        memories = self._family.memories
        offsets = self._offsets = self._family.offsets(self._noise, self._has_model_error)
        grams = self._rows.grams(
            self._marginal, self._window, memories.values, offsets.values[:, 0], self._model_error
        )
        forms = np.add.outer(2 * (memories.values[:, 0] > 0), offsets.values[:, 0] > 0).ravel()
        priors = np.outer(memories.priors, offsets.priors).ravel()
        chosen = self._choose("series", [grams.without_leading(len(self._model_error))], priors, forms)
        of_memory, of_offset = divmod(chosen, len(offsets.priors))
        self._memory, self._offset = memories.values[of_memory], offsets.values[of_offset]

    def _weigh_model_error(self) -> None:
        """It has one size everywhere, or one in proportion to the signal."""
        basis = self._family.smooth
        grid = Grid.uniform(FAMILY.model_error_lengths, FAMILY.model_error_sizes)
        sds = np.array([size * basis.sds(length) for length, size in grid.values])
        factors = np.pad(sds, ((0, 0), (0, len(self._others))), constant_values=1)
        signal = np.abs(self._rows.mean)
        shapes = [basis.values, basis.values * (signal / (rms(signal) or 1))[:, None]]
        grams = []
        for shape in shapes:
            unit = self._rows.grams(self._marginal, self._window, self._memory[None], self._offset, shape.T)
            matrices = unit.matrices * factors[:, None] * factors[:, :, None]
            grams.append(Grams(matrices, np.repeat(unit.deviances, len(sds))).without_leading(sds.shape[1]))
        priors = np.tile(grid.priors, len(shapes)) / len(shapes)
        of_shape, of_grid = divmod(
            self._choose("model error", grams, priors, np.zeros(len(priors))), len(sds)
        )

        root = shapes[of_shape] * sds[of_grid]
        whitened = self._rows.table(self._marginal).whiten(root)
        variances, directions = np.linalg.eigh(whitened.T @ whitened)
        self._model_error = (root @ directions[:, variances > _SLIGHT**2]).T

    def _grams(self, marginal: ErrorModel, window: np.ndarray) -> Grams:
        grams = self._rows.grams(marginal, window, self._memory[None], self._offset, self._model_error)
        return grams.without_leading(len(self._model_error))

    def _choose(self, name: str, grams: list[Grams], priors: np.ndarray, forms: np.ndarray) -> int:
        joined = Grams(*map(np.concatenate, zip(*grams, strict=True)))
        self._latest = self._parts[name] = Part.of(
            self._rows.weighed(joined, self._others), priors, forms.astype(int)
        )
        return self._latest.chosen


def systematic_draws(probabilities: list[np.ndarray], count: int) -> np.ndarray:
    """Indices from several distributions, as [draws, distributions]. A fixed seed lets a fit repeat."""
    rng = np.random.default_rng(0)
    levels = (np.arange(count) + 0.5) / count
    draws = np.empty((count, len(probabilities)), int)
    for column, weights in zip(draws.T, probabilities, strict=True):
        column[:] = np.searchsorted(np.cumsum(weights), rng.permutation(levels))
    return draws


def _model(marginal: ErrorModel, window: np.ndarray, memory: np.ndarray, offset: np.ndarray) -> ErrorModel:
    return replace(
        marginal,
        window=float(window[0]),
        window_share=float(window[1]),
        memory=float(memory[0]),
        memory_share=float(memory[1]),
        is_smooth=bool(memory[2]),
        offset=float(offset[0]),
    )
