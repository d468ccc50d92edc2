"""Do the intervals hold, and are they narrow, when nothing is said of the errors? python -m benchmarks.errors

The equations are right, and their solutions are known in closed form. Each width is set beside that of a fit
which knows the errors' distribution: Student's interval, from the Fisher information at the truth.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy import cos, exp, pi, sin
from scipy import linalg, stats

import pdeinfer

ROWS = (12, 40, 150, 600, 10_000)


@dataclass(frozen=True)
class Model:
    entries: dict
    truth: dict
    solution: Callable  # of x, t and the unknowns, to the measured quantities
    sensors: tuple = (0.0,)  # their x

    @property
    def end(self):
        return self.entries["domain"]["t"][1]

    def problem(self):
        unknowns = {name: {"guess": 1.3 * value, "min": 0} for name, value in self.truth.items()}
        return pdeinfer.Problem(**self.entries, unknowns=unknowns)

    def places(self, rows):
        """The coordinates, as [sensors, readings]."""
        readings = rows // len(self.sensors)
        return np.meshgrid(self.sensors, np.arange(1, readings + 1) / readings * self.end, indexing="ij")


def _ode(fields, equations, conditions, end):
    conditions = [f"{condition} at t = 0" for condition in conditions]
    return {"fields": fields, "equations": equations, "conditions": conditions, "domain": {"t": [0, end]}}


def _spring(x, t, k, b):
    frequency = np.sqrt(k - b**2 / 4)
    return {"y": exp(-b * t / 2) * (cos(frequency * t) + b / 2 / frequency * sin(frequency * t))}


MODELS = {
    "growth": Model(
        _ode(["y"], ["y_t = r*y*(1 - y/K)"], ["y = y0"], 10),
        {"r": 0.8, "K": 100, "y0": 4},
        lambda x, t, r, K, y0: {"y": K / (1 + (K / y0 - 1) * exp(-r * t))},
    ),
    "decay": Model(
        _ode(["y"], ["y_t = -k*y"], ["y = y0"], 8),
        {"k": 0.5, "y0": 50},
        lambda x, t, k, y0: {"y": y0 * exp(-k * t)},
    ),
    "chain": Model(
        _ode(["a", "b"], ["a_t = -k1*a", "b_t = k1*a - k2*b"], ["a = 80", "b = 0"], 6),
        {"k1": 0.7, "k2": 0.3},
        lambda x, t, k1, k2: {
            "a": 80 * exp(-k1 * t),
            "b": 80 * k1 / (k2 - k1) * (exp(-k1 * t) - exp(-k2 * t)),
        },
    ),
    "spring": Model(
        _ode(["y", "v"], ["y_t = v", "v_t = -k*y - b*v"], ["y = 1", "v = 0"], 8), {"k": 2, "b": 0.4}, _spring
    ),
    "rod": Model(
        {
            "fields": ["T"],
            "equations": ["T_t = a*T_xx"],
            "conditions": ["T = A*sin(pi*x) at t = 0", "T = 0 at x = 0", "T = 0 at x = 1"],
            "domain": {"x": [0, 1], "t": [0, 2]},
        },
        {"a": 0.1, "A": 60},
        lambda x, t, a, A: {"T": A * sin(pi * x) * exp(-a * pi**2 * t)},
        (0.1, 0.3, 0.55, 0.8),
    ),
    "river": Model(
        {
            "fields": ["c"],
            "equations": ["c_t + v*c_x = D*c_xx"],
            "conditions": ["c = 50 + 45*sin(2*pi*x) at t = 0"],
            "periodic": ["x"],
            "domain": {"x": [0, 1], "t": [0, 2]},
        },
        {"v": 0.3, "D": 0.01},
        lambda x, t, v, D: {"c": 50 + 45 * exp(-4 * pi**2 * D * t) * sin(2 * pi * (x - v * t))},
        (0.05, 0.2, 0.4, 0.5, 0.7, 0.9),
    ),
}


@dataclass(frozen=True)
class Errors:
    """Gaussian errors have an sd of 2% of the quantity's largest value, or `relative` times its value."""

    correlation: Callable  # of the lags, and the number of readings
    offset: float = 0.0  # over the typical sd
    relative: float = 0.0
    kind: str = "gaussian"
    variation: float = 0.0  # of counts
    clipped: float = 0.0  # the share of the rows at the top that the sensor cannot read
    limited: float = 0.0  # and that at the bottom, which the table marks with <

    def suits(self, model):
        values = np.array(list(model.solution(*model.places(24), **model.truth).values()))
        if self.kind == "totals":
            return bool(np.all(np.diff(values) > 0))
        if self.offset:
            return values.shape[0] * values.shape[1] > 1
        return self.kind == "gaussian" or values.min() > 0

    def sds(self, mean):
        if self.kind in ("counts", "totals"):
            return np.sqrt(mean + (self.variation * mean) ** 2)
        if self.relative:
            return self.relative * np.hypot(mean, 0.01 * np.abs(mean).max() * (self.kind == "gaussian"))
        return np.full(mean.shape, 0.02 * np.abs(mean).max())

    def draw(self, mean, rng):
        if self.kind == "totals":
            return np.cumsum(rng.poisson(np.diff(_TOTAL * mean, prepend=0)), axis=1)
        if self.kind == "counts":
            shape = (self.variation or 1e-6) ** -2
            return rng.poisson(mean * rng.gamma(shape, 1 / shape, mean.shape))
        # By circulant embedding.
        count = mean.shape[1]
        lags = np.minimum(np.arange(8 * count), 8 * count - np.arange(8 * count))
        spectrum = np.maximum(np.fft.rfft(self.correlation(lags, count)).real, 0)
        white = rng.standard_normal((len(mean), 8 * count))
        unit = np.fft.irfft(np.sqrt(spectrum) * np.fft.rfft(white))[:, :count]
        if self.kind == "lognormal":
            return mean * exp(self.relative * unit)
        sds = self.sds(mean)
        values = mean + sds * unit + self.offset * _rms(sds) * rng.standard_normal((len(mean), 1))
        low, high = self.limits(mean)
        values = np.minimum(values, high)
        return np.where(values < low, f"<{low}", values.astype(object)) if self.limited else values

    def limits(self, mean):
        low, high = np.quantile(mean, [self.limited, 1 - self.clipped])
        return low if self.limited else -np.inf, high if self.clipped else np.inf

    def information(self, mean, jacobian):
        """`jacobian` is [sensors, readings, unknowns]."""
        if self.kind == "totals":
            mean, jacobian = (np.diff(_TOTAL * array, axis=1, prepend=0) for array in (mean, jacobian))
        sds = self.sds(mean)
        low, high = self.limits(mean)
        margins = np.clip(np.minimum(mean - low, high - mean) / sds, -8, 8)
        density, kept = stats.norm.pdf(margins), stats.norm.cdf(margins)
        shares = kept - margins * density + density**2 / stats.norm.sf(margins)  # by the Tobit likelihood
        count = mean.shape[1]
        total = 0
        for sensor_jacobian, sensor_sds, sensor_shares in zip(jacobian, sds, shares, strict=True):
            columns = np.column_stack([sensor_jacobian, np.full(count, self.offset * _rms(sds))])
            columns *= (np.sqrt(sensor_shares) / sensor_sds)[:, None]
            gram = columns.T @ linalg.solve_toeplitz(self.correlation(np.arange(count), count), columns)
            total += gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / (1 + gram[-1, -1])
        return total


_TOTAL = 20  # counts for each unit of a quantity that is given as a running total


def _rms(values):
    return np.sqrt(np.mean(values**2))


def _white(lags, count):
    return 1.0 * (lags == 0)


def _lag_one(correlation):
    return lambda lags, count: correlation**lags


def _drift(lags, count):
    return 0.5 * (lags == 0) + 0.5 * exp(-lags * 10 / count)


def _moving_average(lags, count):
    return np.maximum(1 - lags / 5, 0) * 0.98 + 0.02 * (lags == 0)


def _filtered(lags, count):
    """By a Butterworth filter of the second order, and then with a little noise of the converter's own."""
    return 0.999 * exp(-lags / 3) * (cos(lags / 3) + sin(lags / 3)) + 0.001 * (lags == 0)


ERRORS = {
    "white": Errors(_white),
    "lag-one 0.5": Errors(_lag_one(0.5)),
    "lag-one 0.9": Errors(_lag_one(0.9)),
    "moving average": Errors(_moving_average),
    "low-pass filter": Errors(_filtered),
    "drift": Errors(_drift),
    "offsets": Errors(_white, offset=1.5),
    "proportional": Errors(_white, relative=0.07),
    "log-normal": Errors(_white, relative=0.3, kind="lognormal"),
    "counts": Errors(_white, kind="counts"),
    "scattered counts": Errors(_white, kind="counts", variation=0.3),
    "running total": Errors(_white, kind="totals"),
    "clipped": Errors(_white, clipped=0.25),
    "detection limit": Errors(_white, limited=0.3),
    "lag-one 0.7, offsets": Errors(_lag_one(0.7), offset=1.5),
    "lag-one 0.7, proportional": Errors(_lag_one(0.7), relative=0.07),
    "lag-one 0.7, log-normal": Errors(_lag_one(0.7), relative=0.3, kind="lognormal"),
    "lag-one 0.7, clipped": Errors(_lag_one(0.7), clipped=0.25),
    "lag-one 0.7, proportional, offsets": Errors(_lag_one(0.7), offset=0.5, relative=0.07),
}


@cache
def known_half_widths(model_name, errors_name, rows):
    """Of each unknown's logarithm."""
    model, errors = MODELS[model_name], ERRORS[errors_name]
    x, t = model.places(rows)
    means = model.solution(x, t, **model.truth)
    nudged = [
        model.solution(x, t, **model.truth | {name: value * (1 + 1e-6)})
        for name, value in model.truth.items()
    ]
    information = 0
    for name, mean in means.items():
        information += errors.information(mean, np.dstack([(other[name] - mean) / 1e-6 for other in nudged]))
    quantile = stats.t.ppf(0.975, x.size * len(means) - len(model.truth))
    return quantile * np.sqrt(np.linalg.inv(information).diagonal())


def table_of(model, errors, rows, rng):
    x, t = model.places(rows)
    table = {"x": x.ravel()} if len(model.sensors) > 1 else {}
    means = model.solution(x, t, **model.truth)
    return table | {"t": t.ravel()} | {name: errors.draw(mean, rng).ravel() for name, mean in means.items()}


def trial(model_name, errors_name, rows, seed, method="auto"):
    """The coverage of the constants and of the fields, the ratio of widths, the verdict, and the seconds."""
    model, errors = MODELS[model_name], ERRORS[errors_name]
    table = table_of(model, errors, rows, np.random.default_rng([seed, rows, *model_name.encode()]))
    gain = _TOTAL if errors.kind == "totals" else 1
    truth = {name: value * (gain if name in ("K", "y0") else 1) for name, value in model.truth.items()}
    started = time.process_time()
    result = pdeinfer.fit(Model(model.entries, truth, model.solution).problem(), table, method=method)
    seconds = time.process_time() - started
    low, high = (
        np.array([ends[name] for name in truth]) for ends in (result.unknowns.low, result.unknowns.high)
    )
    values = np.array(list(truth.values()))
    with np.errstate(divide="ignore"):
        ratios = np.log(high / low) / 2 / known_half_widths(model_name, errors_name, rows)

    x, t = np.random.default_rng(0).random((2, 50)) * [[1], [model.end]]
    bands = result.predict({"x": x, "t": t} if len(model.sensors) > 1 else {"t": t})
    fields = model.solution(x, t, **truth)
    covered = [
        (bands[f"{name}_low"] <= field) & (field <= bands[f"{name}_high"]) for name, field in fields.items()
    ]
    holds = np.mean((low <= values) & (values <= high))
    return (
        holds,
        np.mean(covered),
        np.median(ratios),
        result.physics_contradicted,
        not result.converged,
        seconds,
    )


def summarise(title, scores):
    print(f"\n| {title} | Fits | Constants | Fields | Width | Contradicted | Not converged | Seconds |")
    for label, table in scores.items():
        constants, fields, _, contradicted, failed, _ = np.mean(table, axis=0)
        _, _, width, _, _, seconds = np.median(table, axis=0)
        cells = f"{constants:.3f} | {fields:.3f} | {width:.2f} | {contradicted:.1%} | {failed:.1%}"
        print(f"| {label} | {len(table)} | {cells} | {seconds:.2f} |")


def time_many_rows():
    """The targets are at most 3 times the time of white noise, and linear growth."""
    model = MODELS["growth"]
    print("| Rows | White, s | Lag-one 0.9, s |")
    for rows in (100, 10_000, 100_000, 1_000_000):
        seconds = []
        for errors in (ERRORS["white"], ERRORS["lag-one 0.9"]):
            table = table_of(model, errors, rows, np.random.default_rng(0))
            seconds.append(min(pdeinfer.fit(model.problem(), table).seconds for _ in range(2)))
        print(f"| {rows:,} | {seconds[0]:.2f} | {seconds[1]:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--draws", type=int, default=100, help="for each model and kind, spread over the rows"
    )
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--errors", nargs="+", default=ERRORS)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--time", action="store_true", help="time many rows instead")
    options = parser.parse_args()
    if options.time:
        time_many_rows()
        return
    by_errors, by_model, by_rows = {}, {}, {}
    for errors_name in options.errors:
        for model_name in options.models:
            if not ERRORS[errors_name].suits(MODELS[model_name]):
                continue
            for draw in range(options.draws):
                rows = options.rows[draw % len(options.rows)]
                seed = options.first_seed + draw + 1000 * list(ERRORS).index(errors_name)
                score = trial(model_name, errors_name, rows, seed, options.method)
                for scores, key in ((by_errors, errors_name), (by_model, model_name), (by_rows, rows)):
                    scores.setdefault(key, []).append(score)
    summarise("Errors", by_errors)
    summarise("Model", by_model)
    summarise("Rows", by_rows)


if __name__ == "__main__":
    main()
