"""What training tells of its progress, and the answer if time runs out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pdeinfer.backends.pinn.posterior import without_bands
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.model import Problem
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.progress import Report, silent


@dataclass
class Progress:
    """Of one experiment. Training writes its latest network and unknowns here, and never reads them."""

    report: Report = silent
    network: Network | None = None
    values: Mapping[str, float] = field(default_factory=dict)


def in_training(problem: Problem, progresses: Sequence[Progress], method: str, reason: str) -> Outcome:
    """The networks as they stand, with no bands. An experiment that has no network yet has no fields."""
    trained = {name: value for progress in progresses for name, value in progress.values.items()}
    values = {name: trained.get(name, value) for name, value in problem.values.items()}
    posteriors: list[Posterior] = []
    for experiment, progress in zip(problem.experiments, progresses, strict=True):
        if progress.network:
            experiment_values = {name: values[name] for name in experiment.unknowns}
            posteriors.append(without_bands(progress.network, experiment_values))
        else:
            posteriors.append(NoFields.of(experiment))
    return Outcome(problem, posteriors, without_intervals(problem, values), method, reason)
