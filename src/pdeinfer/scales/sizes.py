"""Scales read off the equations: the sizes of the fields and of the residuals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Face, Formula, Problem, Quantity, Relation, Slot, read
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.structure import fields_up_to_a_constant, given_value
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.corners import stretched_at_corners
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.pole import Pole
from pdeinfer.scales.sampling import spread
from pdeinfer.scales.splitting import constraints, cut, cuts
from pdeinfer.scales.wells import wells, with_domain

_STATES = 6
_STATE_RANGE = 0.8  # as a fraction of each derivative's typical size
_TRIAL_SCALES = 10.0 ** np.arange(-30, 30.1, 0.25)
_TRIAL_VALUES = (1e-3, 0.5, -0.5, 2.0, 1e3)  # a relation should be finite for at least one of these
_CONSTANT_TOLERANCE = 1e-9  # values whose relative range is smaller give no scale
_ROOM_TO_SHRINK = 0.03  # the floor of a scale that only a balance of terms gave, as a fraction of it
_IGNORED_RESCALING = 1.5  # a scale is not changed by less than this factor, so that the objective converges
# A field grows from a seed if it starts with this fraction of the size that it has soon after.
_MIN_SEED_FRACTION = 0.2
# Envelopes are used for a seed that is less than `_LARGEST_SEED` times its field's scale.
_LARGEST_SEED = 0.1
_SMALLEST_SEED = 1e-7

SampledRelations = Sequence[tuple[Relation, np.ndarray]]  # each relation, with points at which it holds


def typical_states(frame: Frame, formula: Formula, points: np.ndarray) -> dict[Slot, np.ndarray]:
    """Return a fixed Latin hypercube of states within the frame's scales: [states, points] for each slot."""
    levels = np.linspace(-_STATE_RANGE, _STATE_RANGE, _STATES)
    states = {}
    for slot in formula.slots:
        fractions = np.random.default_rng([slot.field, *slot.orders]).permutation(levels)
        offset = 0 if any(slot.orders) else frame.offsets[slot.field] * frame.envelope(slot.field, points)
        states[slot] = offset + fractions[:, None] * frame.typical(slot, points)
    return states


def term_sizes(frame: Frame, formula: Formula, points: np.ndarray) -> dict[Slot, np.ndarray]:
    """Return how much the formula changes, at each point, when each slot changes by its typical size."""
    _, partials = formula.linearise(points, typical_states(frame, formula, points))
    sizes = {}
    for slot, partial in partials.items():
        # Not the mean, since a reaction rate may be huge in a state that never occurs.
        median = np.sort(np.abs(partial), axis=0)[_STATES // 2]
        sizes[slot] = median * frame.typical(slot, points)
    return sizes


def residual_scale(frame: Frame, formula: Quantity, points: np.ndarray) -> np.ndarray:
    """Return the size of the residual that an error as large as the fields would leave, at each point."""

    def at_nodes(parts: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
        for part in parts:
            pressure_terms = np.zeros(len(nodes))  # those of fields that are defined up to a constant
            other_terms = np.zeros(len(nodes))
            for slot, size in term_sizes(frame, part, nodes).items():
                if slot.field in frame.up_to_a_constant:
                    pressure_terms += size
                else:
                    other_terms += size
            # A pressure balances the other terms. Its peak at a corner says nothing of its size elsewhere.
            capped = np.where(other_terms > 0, np.minimum(pressure_terms, other_terms), pressure_terms)
            yield other_terms + capped

    # The two sides of a jump condition add up, and so do their sizes.
    scale = read([formula], points, at_nodes, frame.panels)[0]
    return np.where(scale > 0, scale, scale.max() or 1.0)


def first_frame(
    problem: Problem,
    layers: Mapping[Face, float],
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
) -> Frame:
    """Return `scaled_frame`, stretched at the corners where conditions jump."""
    return stretched_at_corners(scaled_frame(problem, layers, measured, rng), problem)


def scaled_frame(
    problem: Problem,
    layers: Mapping[Face, float],
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
) -> Frame:
    """Return a frame with the fields' sizes in the conditions and the data, or else by dominant balance."""
    frame = _unscaled_frame(problem, layers)
    relations = [(relation, spread(frame, relation.place, 128, rng)) for relation in constraints(problem)]
    for relation, points in relations[: len(problem.relations)]:
        _check_finite(relation, points)

    known_values, starting_at_zero = _known_values(problem, frame, relations, measured)
    offsets, known_scales = zip(*map(_offset_and_scale, known_values), strict=True)
    frame = replace(frame, offsets=offsets, scales=known_scales, unseeded=starting_at_zero)
    balanced_scales = _scales_by_balance(frame, relations)

    # A balance of terms overestimates, and nothing drives the fields that it leaves without a scale.
    # Only the one solution of a complete problem can show that a field is smaller.
    may_shrink = is_complete(problem)
    scales, floors = [], []
    for offset, known_scale, balanced_scale in zip(offsets, known_scales, balanced_scales, strict=True):
        scale = balanced_scale or abs(offset) or 1.0
        is_from_balance = balanced_scale and not known_scale
        scales.append(scale)
        floors.append(scale * _ROOM_TO_SHRINK if may_shrink and is_from_balance else scale)
    return replace(frame, scales=tuple(scales), floors=tuple(floors))


def _unscaled_frame(problem: Problem, layers: Mapping[Face, float]) -> Frame:
    """Return a frame with the problem's geometry, in which all offsets and scales are still zero."""
    axes = []
    for index, name in enumerate(problem.coordinates):
        axis = Axis(*problem.domain[name], name in problem.periodic)
        axes.append(cut(axis, cuts(problem, index)))
    poles = []
    for hole in (*problem.holes, *wells(problem).values()):
        if hole.extent:
            centre, radii = hole.extent
            is_well = hole not in problem.holes
            poles.append(Pole(tuple(hole.axes), tuple(centre.tolist()), tuple(radii.tolist()), is_well))
    zeros = (0.0,) * len(problem.fields)
    frame = Frame(
        tuple(axes),
        offsets=zeros,
        scales=zeros,
        floors=(),
        up_to_a_constant=fields_up_to_a_constant(problem),
        time=_time_like_axis(problem),
        poles=tuple(poles),
    )
    for face, thickness in layers.items():
        frame = frame.with_layer(face, thickness)
    return with_domain(frame, problem)


def _time_like_axis(problem: Problem) -> int | None:
    """Return an axis with conditions at its start and none at its end, along which a solution can march."""
    names = problem.coordinates
    if "t" in names:
        axis = names.index("t")
    elif len(names) == 1:
        axis = 0
    else:
        return None
    faces = {condition.face for condition in problem.conditions}
    is_initial_value_problem = Face(axis, 0) in faces and Face(axis, 1) not in faces
    return axis if is_initial_value_problem else None


def _check_finite(relation: Relation, points: np.ndarray) -> None:
    formula = relation.formula
    trials = {slot: np.outer(_TRIAL_VALUES, np.ones(len(points))) for slot in formula.slots}
    is_undefined = ~np.isfinite(formula(points, trials)).any(axis=0)
    # A nonlinear formula that is undefined everywhere may only need other values of the fields.
    if is_undefined.any() and (formula.is_linear or not is_undefined.all()):
        point = zip(relation.coordinates, points[is_undefined][0], strict=True)
        place = ", ".join(f"{name} = {x:.4g}" for name, x in point)
        raise InputError(
            f"{quoted(relation.text)} has no finite value at {place}. Look for an overflow, a division by "
            "zero, or the root or logarithm of a negative number, and mend the formula or the domain."
        )


def _known_values(
    problem: Problem, frame: Frame, relations: SampledRelations, measured: Mapping[str, np.ndarray]
) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Return each field's values in the data and Dirichlet conditions, and the fields that start at zero."""
    parts = [[measured.get(name, np.empty(0))] for name in problem.fields]
    starting_at_zero = []
    for relation, points in relations:
        if not relation.place or relation.jump:
            continue
        given = given_value(relation)
        if not given:
            continue
        field, formula = given
        values = formula(points, {})
        parts[field].append(values)
        if relation.face == (frame.time, 0) and not values.any():
            starting_at_zero.append(field)
    return [np.concatenate(field_parts, dtype=float) for field_parts in parts], tuple(starting_at_zero)


def _offset_and_scale(values: np.ndarray) -> tuple[float, float]:
    """Return the middle and half of the range of the finite values. The scale is 0 if they are constant."""
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 0.0
    middle = float(values.max() + values.min()) / 2
    if np.ptp(values) > _CONSTANT_TOLERANCE * np.abs(values).max():
        return middle, float(np.ptp(values)) / 2
    return middle, 0.0


def _scales_by_balance(frame: Frame, relations: SampledRelations) -> list[float]:
    """Replace each scale of 0 with the geometric mean of those at which the field balances a relation."""
    scales = list(frame.scales)
    # A scale that one sweep finds can drive another field in the next.
    for _ in range(len(scales) + 1):
        frame = replace(frame, scales=tuple(scales))
        for field in range(len(scales)):
            if scales[field]:
                continue
            estimates = [_balancing_scale(frame, field, relation, points) for relation, points in relations]
            estimates = [estimate for estimate in estimates if estimate]
            if estimates:
                scales[field] = float(np.exp(np.mean(np.log(estimates))))
    return scales


def _balancing_scale(frame: Frame, field: int, relation: Relation, points: np.ndarray) -> float:
    """Return the least scale at which a field's terms are as large as the rest of the relation, or 0."""
    formula = relation.formula
    if all(slot.field != field for slot in formula.slots):
        return 0.0
    points = points[:: max(len(points) // 32, 1)]
    zeros = (0.0,) * len(frame.scales)
    ones = (1.0,) * len(frame.scales)
    if relation.jump:
        # A jump condition holds differences, in which the offsets cancel.
        frame = replace(frame, offsets=zeros)
    states = typical_states(frame, formula, points)
    unit_states = typical_states(replace(frame, offsets=zeros, scales=ones), formula, points)
    trial_states = {}
    for slot in formula.slots:
        trial_scales = _TRIAL_SCALES if slot.field == field else np.zeros_like(_TRIAL_SCALES)
        trial_states[slot] = states[slot] + trial_scales[:, None, None] * unit_states[slot]
    with np.errstate(all="ignore"):
        rest = formula(points, states)
        change = formula(points, trial_states) - rest
        is_enough = _finite_sizes(change).mean(axis=1) >= _finite_sizes(rest).mean(axis=0)  # [trials, points]
    is_bracketed = is_enough.any(axis=0) & ~is_enough[0]
    return float(np.mean(np.where(is_bracketed, _TRIAL_SCALES[is_enough.argmax(axis=0)], 0.0)))


def _finite_sizes(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), np.abs(values), 0)


def refitted(frame: Frame, fields: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> Frame:
    """Return the frame with the offsets, scales and envelopes that `fields` turn out to have."""
    points = spread(frame, None, 512 if len(frame.axes) == 1 else 1024, rng)
    values = fields(points)
    low, high = values.min(axis=1), values.max(axis=1)
    scales = np.maximum((high - low) / 2, frame.floors)
    is_kept = np.abs(np.log(scales / frame.scales)) < np.log(_IGNORED_RESCALING)
    offsets = np.where(is_kept, frame.offsets, (high + low) / 2)
    scales = np.where(is_kept, frame.scales, scales)
    frame = replace(frame, offsets=tuple(offsets.tolist()), scales=tuple(scales.tolist()), envelopes=())
    if frame.time is None:
        return frame
    times = frame.axes[frame.time].stretched(points[:, frame.time])[0]
    initial_values = fields(spread(frame, Face(frame.time, 0), 64, rng))
    return replace(frame, envelopes=_envelopes(frame, times, values, initial_values))


def _envelopes(
    frame: Frame, times: np.ndarray, values: np.ndarray, initial_values: np.ndarray
) -> tuple[tuple[float, ...], ...]:
    """Return each field's running maximum over its scale, if some field grows from a small seed."""
    ends = np.linspace(0.02, 1, 32)
    running_maxima = np.stack([np.abs(values[:, times <= end]).max(axis=1) for end in ends], axis=1)
    envelopes = np.minimum(running_maxima / np.array(frame.scales)[:, None], 1)
    # Only a start that is not zero can be a seed.
    initial_sizes = np.abs(initial_values).max(axis=1)
    initial_sizes[list(frame.unseeded)] = 0
    is_seeded = initial_sizes > _MIN_SEED_FRACTION * running_maxima[:, 0]
    varies = np.ptp(values, axis=1) > frame.floors
    seed = max(envelopes[is_seeded & varies, 0].min(initial=1), _SMALLEST_SEED)
    if seed < _LARGEST_SEED:
        return tuple(map(tuple, np.maximum(envelopes, seed).tolist()))
    return ()
