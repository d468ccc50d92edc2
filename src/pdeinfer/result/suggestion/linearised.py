"""The posterior as a Gaussian in which every quantity is linear."""

import math
from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.data.points import by_experiment
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model import Formula, Quantity
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.numerics.points import blocks
from pdeinfer.outcomes.posterior import BLOCK
from pdeinfer.result.record import Record
from pdeinfer.result.suggestion.options import DESIGN


class LinearisedPosterior:
    """The quantities of all experiments, as affine functions of one standard normal vector of size `rank`."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.posteriors: list[SolutionMixture | TangentMixture] = []
        for posterior in record.posteriors:
            assert isinstance(posterior, SolutionMixture | TangentMixture)
            self.posteriors.append(posterior)
        ranks = [posterior.unknowns[1].shape[0] for posterior in self.posteriors]
        # Each embedding maps an experiment's standard normal vector into the common one.
        if isinstance(self.posteriors[0], SolutionMixture):
            # The solutions of all experiments depend on the same unknowns.
            self._embeddings = [np.eye(ranks[0])] * len(ranks)
        else:
            # The networks were linearised separately.
            self._embeddings = np.split(np.eye(sum(ranks)), np.cumsum(ranks)[:-1])
        self.rank = self._embeddings[0].shape[1]

    def evaluate(self, experiment: int, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """Return each value and then its sensitivities, as [formulas, points, 1 + rank]."""
        posterior = self.posteriors[experiment]
        with np.errstate(all="ignore"):
            parts = [posterior.linear(formulas, points[block]) for block in blocks(len(points), BLOCK)]
        table = np.nan_to_num(np.concatenate(parts, axis=1), posinf=0, neginf=0)
        if len(self._embeddings) == 1:
            return table
        return np.dstack([table[..., :1], table[..., 1:] @ self._embeddings[experiment]])

    def quantities(self, names: Sequence[str], points: np.ndarray) -> np.ndarray:
        """Return what `evaluate` does, at points of any of the experiments."""
        tables = np.empty((len(names), len(points), 1 + self.rank))
        for index, rows, coordinates in by_experiment(self.record.problem, points) if len(points) else ():
            problem = self.record.problem.experiments[index]
            formulas = [problem.quantities[name] for name in names]
            tables[:, rows] = self.evaluate(index, formulas, problem.predictable.clip(coordinates))
        return tables

    def target(self, name: str | None) -> np.ndarray:
        """Return the matrix T of the criterion trace(T C T'), where C is the covariance after measuring.

        T is the truncated SVD of the sensitivities of `name`, or of all the fields, scaled to unit norm.
        """
        rows = []
        for index in range(len(self.posteriors)):
            rows += self._target_sensitivities(index, name)
        if not rows:
            raise self._unknown_target(name)
        _, singular_values, right_vectors = np.linalg.svd(np.vstack(rows), full_matrices=False)
        if not singular_values.any():
            raise InputError(
                "this fit takes the equations as exact, and leaves nothing to learn. Use --method prior."
            )
        return (singular_values[:, None] / singular_values[0] * right_vectors)[: DESIGN.target_rank]

    def _target_sensitivities(self, index: int, name: str | None) -> list[np.ndarray]:
        """Return the target's sensitivities in one experiment, as blocks of [points, rank]."""
        problem = self.record.problem.experiments[index]
        points = problem.extent.probes()
        if name in problem.reported or name in problem.derived:
            constant = problem.derived.get(name) or Formula(symbol(name), problem.coordinates)
            return [self.evaluate(index, [constant], points[:1])[0, :, 1:]]
        if name in problem.quantities:
            formula = problem.latent(name) if name in problem.functions else problem.quantities[name]
            if not is_pointwise(formula):
                points = points[: DESIGN.integral_target_points]
            return [self.evaluate(index, [formula], points)[0, :, 1:]]
        if name is not None:
            return []
        # Each field is scaled by its range, so that its unit does not matter.
        scaled = []
        for table in self.evaluate(index, [problem.quantities[field] for field in problem.fields], points):
            values, sensitivities = table[:, 0], table[:, 1:]
            scaled.append(sensitivities / math.hypot(np.ptp(values), sensitivities.std(), 1e-150))
        return scaled

    def _unknown_target(self, name: str | None) -> InputError:
        findings = self.record.findings
        problem = self.record.problem
        names = [*findings.unknowns, *problem.derived, *problem.quantities]
        targets = [target for target in names if target not in problem.noise_unknowns]
        return InputError(
            f"{quoted(name)} is no unknown or quantity of the fields.{did_you_mean(str(name), targets)} "
            f"Use one of {', '.join(targets[:12])}."
        )
