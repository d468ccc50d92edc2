"""Solve on one mesh: march through time in steps that follow the error, or find the steady state."""

import math
from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.galerkin.discretisation.radau import Step
from pdeinfer.backends.galerkin.formulation.coupling import speed
from pdeinfer.backends.galerkin.newton import Newton
from pdeinfer.backends.galerkin.ramp_control import StepLimit
from pdeinfer.backends.galerkin.schedule import Schedule
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.start import first_memory, struck

STAGES = (7, 5, 4, 4)  # by the number of axes in space
_SHORTEST = (1e-11, 1e-9, 1e-6, 1e-5)  # step, as a share of the range
_FIRST = 0.03
_MOST_FORCED = 12  # steps of the shortest length in a row. More mean that the solution blows up.
_MOST_STORED = 3e8  # numbers
_GUESSES = (0.0, 1.0, 1e-3, 1e3)  # at a field whose conditions suggest no level
_BLURS = (1.0, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 0.0, 0.0)  # the last sets the widths anew


def steady(newton: Newton, names: Sequence[str], near: Solution | None) -> Solution | None:
    """The search starts from the solution `near`, if there is one."""
    space = newton.space
    for guess in (near, *_GUESSES) if near else _GUESSES:
        memory = first_memory(newton, names, 0.0 if isinstance(guess, Solution) else guess)
        if isinstance(guess, Solution):
            memory[0, 0] = space.transferred(guess.steps[0][0, 0], guess.space)
        step = Step.after(0.0, 1.0, memory, 1)
        increments = _continued(newton, step, _BLURS[-2:] if isinstance(guess, Solution) else _BLURS)
        if increments is not None and newton.is_consistent(step, increments):
            newton.sizes.add(memory[0, 0] + increments)
            values = np.concatenate(
                [[memory[0, 0] + increments], newton.sensitivities(step, increments, names)]
            )
            space.centre(values)
            return Solution(space, tuple(names), np.array([0.0, 1.0]), [values], [newton.sizes.so_far])
    return None


def _continued(newton: Newton, step: Step, blurs: Sequence[float]) -> np.ndarray | None:
    """The steady state, by continuation from wide ramps to narrow ones if there are any."""
    increments = np.zeros((1, newton.space.size))
    for blur in blurs if newton.ramps else (0.0,):
        newton.ramps.blur = blur
        if (converged := newton.converge(step, increments, is_damped=True)) is None:
            return None
        increments = converged
    return increments


def march(newton: Newton, names: Sequence[str], schedule: Schedule) -> Solution | None:
    """As far as it gets, which is short of the end if the solution blows up or the work runs out."""
    space, sizes, stops = newton.space, newton.sizes, schedule.stops(newton.tolerance)
    stages, span, speeds = STAGES[len(space.mesh)], np.ptp(stops), np.zeros((len(names), 1))
    rounding, limit = 1e-13 * np.abs(stops).max(), StepLimit(newton.ramps)
    shortest = max(_SHORTEST[len(space.mesh)] * span, rounding)
    guesses = iter(_GUESSES)
    memory = first_memory(newton, names, next(guesses))
    has_memory = np.isin(space.owners, [slot.field for slot in space.plan.memory])
    times, steps, history, widths = [stops[0]], list[np.ndarray](), [], []
    sizes.add(memory[0, :1])
    wanted, rate, forced, refusals = _FIRST * span, np.zeros(space.size), 0, 0
    while times[-1] < stops[-1] and forced < _MOST_FORCED and not newton.work.is_exhausted:
        time, is_restart = times[-1], times[-1] in schedule.switches
        stop, asked = stops[np.searchsorted(stops, time, "right")], wanted
        count = math.ceil((stop - time) / max(wanted, shortest) - 0.05) or 1
        length, is_forced = (stop - time) / count, min(wanted, stop - time) <= shortest
        reaches_stop = count == 1
        if (longest := max(limit.longest(length), rounding)) < length - rounding:
            length, reaches_stop = longest, False
        step = Step.after(time, length, memory, stages)
        guess = np.outer(step.scheme.stages, rate * length * (refusals < 2))
        increments = newton.converge(
            step, guess, is_damped=is_forced or (is_restart and not has_memory.all())
        )
        if increments is None:
            if is_forced:
                if steps or has_memory.all() or (level := next(guesses, None)) is None:
                    break
                memory = first_memory(newton, names, level)
            wanted, refusals = length / 3 ** (1 + refusals), refusals + 1
            continue

        # Where a field has no memory, the last step says nothing of its start after a switch.
        is_loose = ~has_memory if is_restart else ~has_memory & ~newton.watched[space.owners]
        top = step.scheme.to_legendre[-1]
        error = top[1:] @ increments + top[0] * is_loose * (step.scheme.backward @ increments)
        relative = space.norms(error) / sizes.including(memory[0, 0] + increments)
        excess = np.max(relative[newton.watched]) / newton.tolerance
        wanted = length * float(np.clip(0.85 * (excess + 1e-30) ** (-1 / stages), 0.2, 1 if refusals else 8))
        if excess > 1 and not is_forced:
            # A jump gives the same error in any step, so go quickly to the shortest.
            wanted, refusals = wanted / 5 ** (refusals * is_restart), refusals + 1
            continue

        if not limit.accepts(step, increments, memory, length <= 2 * rounding):
            wanted = asked
            continue

        if stop == stops[-1] and reaches_stop and not newton.is_consistent(step, increments):
            return None
        sizes.add(memory[0, 0] + increments)
        derivatives = step.derivatives(
            np.concatenate([[increments], newton.sensitivities(step, increments, names)]), slice(None)
        )
        start = np.where(is_loose, step.scheme.backward @ derivatives[0], memory[0])
        steps.append(np.concatenate([start[:, None], derivatives[0]], axis=1))
        if speeds.any():
            rates = step.scheme.values(np.append(0, step.scheme.stages), 1) @ steps[-1][0] / length
            steps[-1][1:] -= speeds[:, None] * rates
        space.centre(steps[-1])
        history.append(sizes.so_far)
        widths.append(newton.ramps.widths)
        times.append(stop if reaches_stop else time + length)
        memory = np.array([derivative[:, -1] for derivative in derivatives])
        rate = has_memory * (step.scheme.rates[-1] @ increments) / length * (excess <= 1)
        forced, refusals = (forced + 1) * (asked <= shortest), 0
        wanted = max(wanted, 2 * length) if is_forced and forced == 1 else wanted
        # A step that a stop cut short says little of the next.
        wanted = max(wanted, asked) if length < asked / 10 and (excess < 0.01 or is_forced) else wanted
        if times[-1] in schedule.switches:
            limit.restart()
            before, speeds = speeds, schedule.speeds(times[-1], names)
            memory[:-1, 1:] += (speeds - before) * memory[1:, :1]
            newton.values |= zip(map(speed, names), speeds[:, 0], strict=True)
        if times[-1] in schedule.jumps:
            memory, rate = struck(newton, names, memory, times[-1]), 0 * rate
            sizes.add(memory[0, :1])
        if len(steps) * steps[0].size > _MOST_STORED:
            break
    return Solution(space, tuple(names), np.array(times), steps, history, np.array(widths)) if steps else None
