"""Separable networks in a result file, with every weight of their subnetworks."""

from pdeinfer.backends.common.storage import codec, round_sensitivities
from pdeinfer.backends.separable.network import Network
from pdeinfer.backends.separable.posterior import SeparableMixture, WindowedFields
from pdeinfer.backends.separable.subnetwork import Subnetwork
from pdeinfer.model import Problem
from pdeinfer.output.groups import Group


def _save(fields: WindowedFields, problem: Problem) -> Group:
    group = Group.of(
        description="A separable tanh network for each window. Overlapping windows are blended.",
        windows_along=problem.coordinates[fields.time],
        sensitivities=fields.names,
        draws=fields.draws,
    )
    for index, network in enumerate(fields.networks):
        group.groups[f"window-{index}"] = _save_network(network, problem)
    return group


def _save_network(network: Network, problem: Problem) -> Group:
    group = Group()
    for name, subnetwork in zip(problem.coordinates, network.subnetworks, strict=True):
        group.add(
            f"hidden_{name}",
            [f"input_{name}", f"neuron_{name}"],
            subnetwork.hidden,
            "weights of the hidden layer, and then its biases",
            low=subnetwork.low,
            high=subnetwork.high,
        )
        dimensions = [f"neuron_and_bias_{name}", f"output_{name}"]
        group.add(
            f"outputs_{name}", dimensions, subnetwork.output, "weights of the outputs, and then their biases"
        )
    weights = network.weights.copy()
    round_sensitivities(weights, weights.size)
    dimensions = ["column", "field", *(f"output_{name}" for name in problem.coordinates)]
    group.add(
        "weights", dimensions, weights, "weights of the outputs' products, and then their sensitivities"
    )
    return group


def _load(group: Group, problem: Problem) -> WindowedFields:
    networks = tuple(_load_network(window, problem) for window in group.numbered("window"))
    time = problem.coordinates.index(group.attributes["windows_along"])
    return WindowedFields(networks, time, tuple(group.json("sensitivities")), int(group.attributes["draws"]))


def _load_network(group: Group, problem: Problem) -> Network:
    subnetworks = []
    for name in problem.coordinates:
        _, hidden, ends = group.variables[f"hidden_{name}"]
        subnetworks.append(
            Subnetwork(float(ends["low"]), float(ends["high"]), hidden, group[f"outputs_{name}"])
        )
    return Network(tuple(subnetworks), group["weights"])


SEPARABLE_MIXTURE = codec(SeparableMixture, 1, _save, _load)
