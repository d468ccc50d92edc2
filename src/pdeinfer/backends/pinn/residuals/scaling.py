"""Sizes read off the equations: of the fields, of the residuals, and of thin layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.frame import Corner, Frame
from pdeinfer.backends.pinn.representation.pole import Pole
from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.backends.pinn.residuals.splitting import constraints, cut, cuts
from pdeinfer.backends.pinn.residuals.wells import all_holes
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Face, Formula, Problem, Quantity, Relation, Slot, read
from pdeinfer.model.analysis.completeness import is_complete, open_axes
from pdeinfer.model.analysis.structure import floating_fields, given_value, jumps_in_conditions

_STATES = 6
_DECADES = 10.0 ** np.arange(-30, 30.1, 0.25)
# Above this share of the span, a plain network resolves a layer.
_THIN = 0.03
THINNEST = 1e-8
_CORNER_LAYER = 1e-4
_CORNER_LAYER_IN_TIME = 1e-6
# Residuals count for less inside a layer, so a thin one would leak what a given flux brings in.
_FLUX_LAYER = 1e-2
_ROOM_TO_SHRINK = 0.03
_MOST_CORNERS = 64  # more are the steps of a logged signal, and too many to stretch each


def typical_states(frame: Frame, formula: Formula, points: np.ndarray) -> dict[Slot, np.ndarray]:
    """A few fixed states within the scales of the frame: [states, points] for each slot."""
    states = {}
    for slot in formula.slots:
        shares = np.random.default_rng([slot.field, *slot.orders]).permutation(
            np.linspace(-0.8, 0.8, _STATES)
        )
        offset = 0 if any(slot.orders) else frame.offsets[slot.field] * frame.envelope(slot.field, points)
        states[slot] = offset + shares[:, None] * frame.typical(slot, points)
    return states


def _strengths(frame: Frame, formula: Formula, points: np.ndarray) -> dict[Slot, np.ndarray]:
    """How much the formula moves, at each point, when a slot changes by its typical size."""
    _, slopes = formula.linearise(points, typical_states(frame, formula, points))
    # The median, since a reaction rate may be huge in a state that never occurs.
    return {
        slot: np.sort(np.abs(slope), axis=0)[_STATES // 2] * frame.typical(slot, points)
        for slot, slope in slopes.items()
    }


def residual_scale(frame: Frame, formula: Quantity, points: np.ndarray) -> np.ndarray:
    """The size of a residual that goes with an error as large as the fields, at each point."""

    def local(own: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
        for part in own:
            rest, floating = sums = np.zeros((2, len(nodes)))
            for slot, strength in _strengths(frame, part, nodes).items():
                sums[int(slot.field in frame.floating)] += strength
            # A pressure balances the other terms. Its peak at a corner says nothing of its size elsewhere.
            yield rest + np.where(rest > 0, np.minimum(floating, rest), floating)

    # The sides of a joint add up, and so do their sizes.
    scale = read([formula], points, local, frame.panels)[0]
    return np.where(scale > 0, scale, scale.max() or 1.0)


def first_frame(
    problem: Problem,
    layers: Mapping[Face, float],
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
) -> Frame:
    """`scaled_frame`, stretched at the corners where conditions jump."""
    frame = scaled_frame(problem, layers, measured, rng)
    jumps = sorted(jumps_in_conditions(problem, frame.scales))
    for face, axis, position in jumps if len(jumps) <= _MOST_CORNERS else ():
        frame = _with_corner(frame, face, axis, position, flux_faces(problem))
    return frame


def scaled_frame(
    problem: Problem,
    layers: Mapping[Face, float],
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
) -> Frame:
    """Offsets and scales from the values that conditions set and data shows, else by balance of terms."""
    axes = tuple(_axis(problem, index) for index in range(len(problem.coordinates)))
    count = len(problem.fields)
    frame = Frame(
        axes, (0.0,) * count, (0.0,) * count, (), floating_fields(problem), time=_leading_axis(problem)
    )
    holes, poles = all_holes(problem), []
    for hole in (hole for hole in holes if hole.extent):
        centre, radii = (tuple(own.tolist()) for own in hole.extent or ())
        poles.append(Pole(tuple(hole.axes), centre, radii, hole not in problem.holes))
    frame = replace(frame, poles=tuple(poles), holes=holes)
    for face, thickness in layers.items():
        frame = frame.with_layer(face, thickness)
    sites = [(relation, spread(frame, relation.place, 128, rng)) for relation in constraints(problem)]
    for relation, points in sites[: len(problem.relations)]:
        _check_finite(frame, relation, points)

    values = [[measured[name]] if name in measured else [] for name in problem.fields]
    for relation, points in sites:
        if relation.place and not relation.jump and (given := given_value(relation)):
            values[given[0]].append(given[1](points, {}))
            if relation.face == (frame.time, 0) and not values[given[0]][-1].any():
                frame = replace(frame, unseeded=(*frame.unseeded, given[0]))
    known = [(joined := np.concatenate([*parts, []]))[np.isfinite(joined)] for parts in values]
    offsets = tuple(float(v.max() + v.min()) / 2 if len(v) else 0.0 for v in known)
    scales = [float(np.ptp(v)) / 2 if len(v) and np.ptp(v) > 1e-9 * np.abs(v).max() else 0.0 for v in known]

    seen = [bool(scale) for scale in scales]
    for _ in range(count + 1):
        frame = replace(frame, offsets=offsets, scales=tuple(scales))
        for field in range(count):
            if not scales[field]:
                found = [size for site in sites if (size := _balance(frame, field, *site))]
                scales[field] = float(np.exp(np.mean(np.log(found)))) if found else 0.0
    # A balance of terms overestimates, and nothing drives the fields that it leaves without a scale.
    # Only the one solution of a complete problem can show that a field is smaller.
    room = _ROOM_TO_SHRINK if is_complete(problem) else 1
    shares = [room if scale and not sure else 1 for scale, sure in zip(scales, seen, strict=True)]
    scales = [scale or abs(offset) or 1.0 for scale, offset in zip(scales, offsets, strict=True)]
    return replace(frame, scales=tuple(scales), floors=tuple(np.multiply(scales, shares).tolist()))


def flux_faces(problem: Problem) -> set[Face]:
    """Those whose conditions all have a slope across them."""
    pairs = [(c.face, c.formula.order(c.face.axis)) for c in problem.conditions if c.face]
    return {face for face, _ in pairs} - {face for face, order in pairs if not order}


def _with_corner(frame: Frame, face: Face, index: int, position: float, fluxes: set[Face]) -> Frame:
    """Stretch both axes at a jump in the conditions, and excuse the condition right beside it."""
    axis = frame.axes[index]
    if axis.periodic:
        return frame
    # Diffusion spreads as the root of time, so time needs the thinner layer.
    across, along = (_CORNER_LAYER_IN_TIME if i == frame.time else _CORNER_LAYER for i in (face.axis, index))
    across = _FLUX_LAYER if face in fluxes else across
    if position in (axis.low, axis.high):
        side = int(position == axis.high)
        along = _FLUX_LAYER if (index, side) in fluxes else along
        along = min(axis.layers[side] or 1, along)
        frame = frame.with_layer(Face(index, side), along)
    elif (position, along) not in axis.steps:
        frame = frame.with_axis(index, replace(axis, steps=(*axis.steps, (position, along))))
    frame = frame.with_layer(face, min(frame.axes[face.axis].layers[face.side] or 1, across))
    return replace(frame, corners=(*frame.corners, Corner(*face, index, position, 10 * along * axis.span)))


def _axis(problem: Problem, index: int) -> Axis:
    name = problem.coordinates[index]
    return cut(Axis(*problem.domain[name], name in problem.periodic), cuts(problem, index))


def _leading_axis(problem: Problem) -> int | None:
    """An axis with conditions at its start and none at its end, so that the solution can be marched."""
    faces = {condition.face for condition in problem.conditions}
    names = sorted(problem.coordinates, key=lambda name: name != "t")
    for axis in map(problem.coordinates.index, names):
        if Face(axis, 0) in faces and Face(axis, 1) not in faces:
            return axis if len(names) == 1 or problem.coordinates[axis] == "t" else None
    return None


def _check_finite(frame: Frame, relation: Relation, points: np.ndarray) -> None:
    formula = relation.formula
    trials = {
        s: np.array([[1e-3], [0.5], [-0.5], [2.0], [1e3]]) * np.ones(len(points)) for s in formula.slots
    }
    broken = ~np.isfinite(formula(points, trials)).any(axis=0)
    if broken.any() and (formula.is_linear or not broken.all()):
        place = ", ".join(
            f"{c} = {x:.4g}" for c, x in zip(relation.coordinates, points[broken][0], strict=True)
        )
        raise InputError(
            f"{quoted(relation.text)} has no finite value at {place}. Look for an overflow, a division by "
            "zero, or the root or logarithm of a negative number, and mend the formula or the domain."
        )


def _balance(frame: Frame, field: int, relation: Relation, points: np.ndarray) -> float:
    """The least scale at which a field answers what the rest of the relation drives, or 0."""
    formula, points = relation.formula, points[:: max(len(points) // 32, 1)]
    if all(slot.field != field for slot in formula.slots):
        return 0.0
    # A joint holds differences, in which the offsets cancel.
    frame = replace(frame, offsets=(0.0,) * len(frame.scales)) if relation.jump else frame
    still = typical_states(frame, formula, points)
    unit = typical_states(
        replace(frame, offsets=(0.0,) * len(frame.scales), scales=(1.0,) * len(frame.scales)), formula, points
    )
    moved = {s: still[s] + _DECADES[:, None, None] * unit[s] * (s.field == field) for s in formula.slots}
    with np.errstate(all="ignore"):
        drive = formula(points, still)
        change = np.abs(formula(points, moved) - drive)
        drive, change = (np.where(np.isfinite(a), np.abs(a), 0) for a in (drive, change))
        enough = change.mean(axis=1) >= drive.mean(axis=0)
    return float(np.mean(_DECADES[enough.argmax(axis=0)] * (enough.any(axis=0) & ~enough[0])))


def possible_layers(problem: Problem, frame: Frame, rng: np.random.Generator) -> dict[Face, float]:
    """Faces with a condition where the highest derivative balances the others only over a short distance."""
    faces = sorted({condition.face for condition in problem.conditions if condition.face})
    found = {face: _thickness(problem, frame, face.axis, spread(frame, face, 32, rng)) for face in faces}
    return {face: thickness for face, thickness in found.items() if thickness < _THIN}


def open_layers(problem: Problem, frame: Frame, rng: np.random.Generator) -> dict[Face, float]:
    """Faces that lack a condition and lie beside a singularity, as a well does. A layer is likely there."""
    layers = {}
    for axis in open_axes(problem):
        inside = _thickness(problem, frame, axis, spread(frame, None, 32, rng))
        for face in (Face(axis, 0), Face(axis, 1)):
            if (thickness := _thickness(problem, frame, axis, spread(frame, face, 32, rng))) < _THIN * inside:
                layers[face] = thickness
    return layers


def _thickness(problem: Problem, frame: Frame, index: int, points: np.ndarray) -> float:
    axis, thickness = frame.axes[index], 1.0
    for formula in (equation.formula for equation in problem.equations):
        by_order, top = np.zeros(5), formula.order(index)
        for slot, strength in _strengths(frame, formula, points).items():
            by_order[slot.orders[index]] += np.median(strength)
        # On an axis of symmetry the coefficients are infinite or zero, and the field is smooth.
        if by_order[top] and np.isfinite(formula(points, typical_states(frame, formula, points))).any():
            ratios = [(by_order[top] / by_order[k]) ** (1 / (top - k)) for k in range(top) if by_order[k]]
            length = float(axis.length(points[:1, index])[0]) / axis.span
            thickness = min([thickness, *(length * ratio for ratio in ratios)])
    return max(float(thickness), THINNEST)


def refitted(frame: Frame, fields: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> Frame:
    """The frame, with the sizes that `fields` turn out to have."""
    points = spread(frame, None, 512 if len(frame.axes) == 1 else 1024, rng)
    values = fields(points)
    low, high = values.min(axis=1), values.max(axis=1)
    scales = np.maximum((high - low) / 2, frame.floors)
    # Small changes are ignored, so that the objective settles.
    keep = np.abs(np.log(scales / frame.scales)) < np.log(1.5)
    offsets, scales = np.where(keep, frame.offsets, (high + low) / 2), np.where(keep, frame.scales, scales)
    frame = replace(frame, offsets=tuple(offsets.tolist()), scales=tuple(scales.tolist()), envelopes=())
    if frame.time is None:
        return frame

    when = frame.axes[frame.time].stretched(points[:, frame.time])[0]
    so_far = np.stack(
        [np.abs(values[:, when <= end]).max(axis=1) for end in np.linspace(0.02, 1, 32)], axis=1
    )
    shares = np.minimum(so_far / scales[:, None], 1)
    # Only a small start that is not zero can be a seed.
    start = np.abs(fields(spread(frame, Face(frame.time, 0), 64, rng))).max(axis=1)
    start[list(frame.unseeded)] = 0
    seed = max(shares[(start > 0.2 * so_far[:, 0]) & (high - low > frame.floors), 0].min(initial=1), 1e-7)
    return (
        replace(frame, envelopes=tuple(map(tuple, np.maximum(shares, seed).tolist())))
        if seed < 0.1
        else frame
    )
