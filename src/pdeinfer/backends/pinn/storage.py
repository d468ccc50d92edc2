"""A network's posteriors in a result file, with every constant of its inputs and of its modes."""

from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pdeinfer.backends.pinn.posterior import TangentMixture, WeightDraws
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.model import Problem
from pdeinfer.outcomes.detail import Details
from pdeinfer.outcomes.posterior import Codec
from pdeinfer.output.groups import Group
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes
from pdeinfer.scales.pole import Pole
from pdeinfer.scales.wells import with_domain

# The keys in the file for those attributes of an `Axis` that go by another name there.
_AXIS_KEYS = {
    "layers": "boundary_layers",
    "steps": "interior_layers",
    "kinks": "truncated_powers",
    "cuts": "interfaces",
}


def _save_network(network: Network, description: str) -> Group:
    """Save what evaluates the network. The rest of its frame serves only to train it."""
    frame = network.frame
    axes = [{_AXIS_KEYS.get(key, key): value for key, value in asdict(axis).items()} for axis in frame.axes]
    group = Group.of(
        description=description,
        activation="tanh",
        layer_sizes=[int(size) for size in network.sizes],
        axes=axes,
        poles=TypeAdapter(tuple[Pole, ...]).dump_python(frame.poles),
        output_offsets=[float(offset) for offset in frame.offsets],
        output_scales=[float(scale) for scale in frame.scales],
    )
    group.add("network", ["weight"], network.weights, "for each layer, its matrix by rows and then its bias")
    return group


def _load_network(group: Group, problem: Problem) -> Network:
    if group.attributes["activation"] != "tanh":
        raise ValueError("the activation is not known")
    scales = tuple(map(float, group.json("output_scales")))
    frame = Frame(
        axes=tuple(map(_load_axis, group.json("axes"))),
        offsets=tuple(map(float, group.json("output_offsets"))),
        scales=scales,
        floors=scales,
        poles=TypeAdapter(tuple[Pole, ...]).validate_python(group.json("poles")),
    )
    return Network(with_domain(frame, problem), tuple(group.json("layer_sizes")), group["network"])


def _load_axis(entries: dict[str, Any]) -> Axis:
    renamed = {attribute: entries[key] for attribute, key in _AXIS_KEYS.items()}
    return TypeAdapter(Axis).validate_python(entries | renamed)


def _save_mixture(posterior: TangentMixture, problem: Problem) -> Group:
    description = (
        "A network that is linearised in its weights, plus cosine modes. Their coefficients are "
        "shift + basis @ z, where z is a mixture of Gaussians."
    )
    group = _save_network(posterior.network, description)
    group.set(
        unknowns={name: float(value) for name, value in posterior.values.items()},
        noise_sd={name: sds.tolist() for name, sds in posterior.noise.items()},
    )
    tangent = posterior.tangent
    for name, modes in zip(problem.fields, tangent.modes, strict=True):
        description = f"number along each coordinate of each mode of {name}"
        group.add(f"modes_{name}", [f"mode_{name}", "axis"], modes.numbers, description, margin=modes.margin)
    group.add("shift", ["coefficient"], tangent.shift, "change of each weight, and then each field's modes")
    group.add("basis", ["coefficient", "latent"], posterior.basis, "derivative of the coefficients by z")
    of_unknowns = posterior.of_unknowns.reshape(len(posterior.values), posterior.basis.shape[1])
    group.add("unknowns_basis", ["unknown", "latent"], of_unknowns, "derivative of the unknowns by z")
    group.add("weights", ["component"], posterior.weights, "probability of each component")
    group.add("means", ["component", "latent"], posterior.means, "mean of z")
    group.add(
        "factors", ["component", "rank", "latent"], posterior.factors, "factor F of the covariance F'F of z"
    )
    group.groups |= posterior.details.to_groups(problem)
    return group


def _load_mixture(group: Group, problem: Problem) -> TangentMixture:
    network = _load_network(group, problem)
    # Fields with equal modes get the same object, by which they share the work of evaluating them.
    distinct: dict[tuple[bytes, float], Modes] = {}
    modes = []
    for name in problem.fields:
        _, numbers, attributes = group.variables[f"modes_{name}"]
        margin = float(attributes["margin"])
        modes.append(
            distinct.setdefault((numbers.tobytes(), margin), Modes(network.frame.axes, numbers, margin))
        )
    return TangentMixture(
        Tangent(network, tuple(modes), group["shift"]),
        basis=group["basis"],
        weights=group["weights"],
        means=group["means"],
        factors=group["factors"],
        noise={name: np.array(sds, float) for name, sds in group.json("noise_sd").items()},
        values=group.json("unknowns"),
        of_unknowns=group["unknowns_basis"],
        details=Details.from_groups(group.groups, problem),
    )


def _save_draws(posterior: WeightDraws, problem: Problem) -> Group:
    group = _save_network(posterior.network, "Equally likely draws of a network's weights.")
    group.set(noise_scales=dict(posterior.noise_units), noise_sd=dict(posterior.known_noise))
    group.add("draws", ["component", "weight"], posterior.draws, "draws of the weights")
    return group


def _load_draws(group: Group, problem: Problem) -> WeightDraws:
    network = _load_network(group, problem)
    return WeightDraws(network, group["draws"], group.json("noise_scales"), group.json("noise_sd"))


TANGENT_MIXTURE = Codec(TangentMixture.kind, 1, _save_mixture, _load_mixture)
WEIGHT_DRAWS = Codec(WeightDraws.kind, 1, _save_draws, _load_draws)
