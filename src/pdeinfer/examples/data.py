"""The examples' true fields, and noisy samples of them."""

from collections.abc import Callable

import numpy as np


def cole_hopf(x: np.ndarray, t: np.ndarray, nu: float) -> np.ndarray:
    """Solve Burgers' equation from u = -sin(pi x), by Gauss-Hermite quadrature of the Cole-Hopf formula."""
    nodes, weights = np.polynomial.hermite.hermgauss(200)
    y = np.asarray(x)[:, None] - np.sqrt(4 * nu * np.asarray(t))[:, None] * nodes
    exponent = -np.cos(np.pi * y) / (2 * np.pi * nu) + np.log(weights)
    kernel = np.exp(exponent - exponent.max(axis=1, keepdims=True))
    return -(np.sin(np.pi * y) * kernel).sum(axis=1) / kernel.sum(axis=1)


def wall_and_wake(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The log law with Coles' wake, in a layer that thickens slowly downstream."""
    u_tau = 0.027
    kappa = 0.41
    thickness = 0.1 * (1 + 0.2 * x)
    y_plus = y * u_tau / 1e-6
    wake = 0.3 * np.sin(np.pi / 2 * y / thickness) ** 2
    return u_tau * ((np.log(y_plus) + wake) / kappa + 4.8)


def fin(x: np.ndarray) -> np.ndarray:
    """The fin's temperature, where the air takes heat 2.5 times as fast as its problem file says."""
    decay = np.sqrt(4 * 25 / (200 * 0.01))
    return 20 + 60 * np.cosh(decay * (0.3 - x)) / np.cosh(decay * 0.3)


def infected(t: np.ndarray) -> np.ndarray:
    """The number infected in an SIR epidemic."""
    from scipy.integrate import solve_ivp

    def rates(_: float, state: np.ndarray) -> list[float]:
        susceptible, infectious = state
        infections = 4e-7 * susceptible * infectious
        return [-infections, infections - 0.1 * infectious]

    solution = solve_ivp(rates, (0, 100), [1e6, 25], dense_output=True, rtol=1e-9)
    return solution.sol(t)[1]


def kovasznay(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Kovasznay's flow of water at 4 mm/s behind a grid of 10 mm, which is a Reynolds number of 40."""
    speed = 0.004
    rate = 20 - np.sqrt(400 + 4 * np.pi**2)
    phase = 2 * np.pi * y / 0.01
    decay = np.exp(rate * x / 0.01)
    return {
        "u": speed * (1 - decay * np.cos(phase)),
        "v": speed * rate / (2 * np.pi) * decay * np.sin(phase),
        "p": -1000 * speed**2 * decay**2 / 2,
    }


def _table(columns: dict[str, np.ndarray], separator: str = ",") -> str:
    lines = [separator.join(columns)]
    for row in zip(*columns.values(), strict=True):
        lines.append(separator.join(f"{value:.5g}" for value in row))
    return "\n".join(lines) + "\n"


def _wall() -> str:
    """A traverse as a European spreadsheet saves it, with one outlier."""
    y = np.geomspace(0.002, 0.06, 28).round(5)
    noise = np.random.default_rng(0).normal(0, 0.002, len(y))
    u = (wall_and_wake(np.zeros_like(y), y) + noise).round(4)
    u[11] += 0.3
    table = _table({"Height [mm]": 1e3 * y, "Velocity [cm/s]": 100 * u}, ";")
    return "Traverse 3;\n\n" + table.replace(".", ",")


def _piv() -> str:
    """A .vec file with 12 outliers and a masked region."""
    rng = np.random.default_rng(0)
    x, y = (line.ravel() for line in np.meshgrid(np.linspace(0, 0.012, 21), np.linspace(0, 0.015, 26)))
    truth = kovasznay(x, y)
    vectors = np.array([truth["u"], truth["v"]]) + rng.normal(0, 5e-5, (2, len(x)))
    outliers = rng.uniform(-0.008, 0.008, (2, 12))
    vectors[:, rng.choice(len(x), 12, replace=False)] = outliers
    is_masked = np.hypot(x - 0.008, y - 0.004) < 0.0016  # a reflection
    vectors[:, is_masked] *= 0
    columns = {
        '"X mm"': 1e3 * x,
        '"Y mm"': 1e3 * y,
        '"U m/s"': vectors[0],
        '"V m/s"': vectors[1],
        '"CHC"': np.where(is_masked, -2, 1),
    }
    header, rows = _table(columns, ", ").split("\n", 1)
    return f'TITLE="piv.vec" VARIABLES={header} ZONE I=21, J=26, F=POINT\n{rows}'


def _viscosity() -> str:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    t = rng.uniform(0, 1, 1000)
    return _table({"x": x, "t": t, "u": cole_hopf(x, t, 0.01 / np.pi) + rng.normal(0, 0.05, 1000)})


def _outbreak() -> str:
    t = np.arange(20.0, 45)
    return _table({"t": t, "I": infected(t) + np.random.default_rng(0).normal(0, 8e3, len(t))})


def _burgers() -> str:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 50)
    t = rng.uniform(0, 2, 50)
    return _table({"x": x, "t": t, "u": cole_hopf(x, t, 0.12) + rng.normal(0, 0.05, 50)})


def _boundary_layer() -> str:
    rng = np.random.default_rng(0)
    x = np.repeat([0.02, 0.06, 0.09, 0.13, 0.17], 6)
    y = rng.uniform(0.002, 0.08, 30)
    u = wall_and_wake(x, y) + rng.normal(0, 0.002, 30)
    return _table({"x [mm]": 1e3 * x, "y [mm]": 1e3 * y, "u [m/s]": u})


def _fin() -> str:
    x = np.linspace(0.02, 0.16, 8)
    return _table({"x": x, "T": fin(x) + np.random.default_rng(0).normal(0, 0.5, 8)})


def dosed(t: np.ndarray, dose: float | np.ndarray, volume: float | np.ndarray) -> np.ndarray:
    """The concentration in one compartment with first-order elimination, after a dose every 12 hours."""
    since_dose = np.asarray(t)[:, None] - [0, 12, 24, 36]
    remaining = np.where(since_dose > 0, np.exp(-0.12 * since_dose), 0)
    return dose / volume * np.sum(remaining, axis=1)


def dosing(seed: int = 0) -> str:
    subject = np.repeat(np.arange(12), 10)
    t = np.tile([1.0, 3, 7, 11, 14, 23, 27, 38, 46, 58], 12)
    dose = np.array([80, 100, 120, 150])[subject % 4]
    volume = 20.0 + 3 * subject
    noise = 0.1 * np.random.default_rng(seed).standard_normal(len(t))
    return _table({"experiment": subject + 1, "t": t, "C": dosed(t, dose, volume) * (1 + noise)})


def around_hole(
    rng: np.random.Generator, box: list[tuple[float, float]], radius: float, count: int
) -> np.ndarray:
    """Draw points, as [2, count], uniformly from a box without a disc about the origin."""
    x = rng.uniform(*box[0], 2 * count)
    y = rng.uniform(*box[1], 2 * count)
    is_outside = np.hypot(x, y) > 1.001 * radius
    return np.array([x, y])[:, is_outside][:, :count]


def cylinder(seed: int = 0) -> str:
    from pdeinfer.examples import elements

    rng = np.random.default_rng(seed)
    x, y = around_hole(rng, [(-2, 4), (-2, 2)], 0.5, 200)
    truth = elements.cylinder()(x, y)
    u = truth["u"] + rng.normal(0, 0.005, len(x))
    v = truth["v"] + rng.normal(0, 0.005, len(x))
    return _table({"x": x, "y": y, "u": u, "v": v})


def plate(seed: int = 0) -> str:
    """Displacements around the hole, and a last row with the load."""
    from pdeinfer.examples import elements

    rng = np.random.default_rng(seed)
    x, y = around_hole(rng, [(-0.05, 0.05), (-0.03, 0.03)], 0.01, 200)
    columns = {"x [mm]": 1e3 * x, "y [mm]": 1e3 * y}
    for name, displacement in elements.plate()(x, y).items():
        columns[f"{name} [um]"] = 1e6 * displacement + rng.normal(0, 0.05, len(x))
    columns["load [kN]"] = np.full(len(x), np.nan)
    load_row = f"40,,,,{rng.normal(6, 0.01):.4f}\n"
    return _table(columns).replace("nan", "") + load_row


def _bearing() -> str:
    """Thermocouples on the ring, the pedestal and the foot. Their positions are in millimetres."""
    from pdeinfer.examples import elements

    on_ring = [(0, 0, 66), (24, 0, 50), (-24, 0, 50), (0, -12, 61), (-21, -12, 40)]
    on_pedestal = [(0, -12, 17), (14, -12, 15), (26, 0, 26), (-26, 0, 26)]
    on_foot = [(38, -8, 10), (57, -8, 10), (-38, -8, 10), (-57, -8, 10), (0, -12, 4)]
    x, y, z = np.array([*on_ring, *on_pedestal, *on_foot], float).T
    temperature = elements.bearing()(x / 1e3, y / 1e3, z / 1e3)["T"]
    noise = np.random.default_rng(0).normal(0, 0.3, len(x))
    return _table({"x [mm]": x, "y [mm]": y, "z [mm]": z, "T": (temperature + noise).round(1)})


def _housing() -> str:
    from pdeinfer.examples import elements

    return elements.as_step(elements.bearing_housing())


def conductivity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A log-normal field, by random Fourier features. Its log has a correlation length of 0.2 and sd 0.7."""
    rng = np.random.default_rng(1)
    wavenumbers = rng.normal(0, 5, (2, 60))
    phases = rng.uniform(0, 2 * np.pi, 60)
    features = np.cos(np.stack([x, y], axis=-1) @ wavenumbers + phases)
    return np.exp(0.7 * features.sum(axis=-1) / np.sqrt(30))


def _aquifer() -> str:
    from pdeinfer.examples import elements

    rng = np.random.default_rng(0)
    x, y = rng.random((2, 400))
    head = elements.aquifer(conductivity)(x, y)["h"]
    return _table({"x": x, "y": y, "h": head + rng.normal(0, 4e-4, 400)})


def _plume() -> str:
    """A Gaussian pulse that drifts and diffuses."""
    rng = np.random.default_rng(0)
    x, t = rng.uniform([0, 0], [8, 6], (60, 2)).T
    c = np.exp(-((x - 2 - 0.5 * t) ** 2) / (0.2 + 0.08 * t)) / np.sqrt(1 + 0.4 * t)
    return _table({"x": x, "t": t, "c": c + rng.normal(0, 0.01, len(x))})


def _enzyme() -> str:
    """Michaelis-Menten kinetics, whose solution is Lambert's W function."""
    from scipy.special import lambertw

    t = np.arange(1.0, 13)
    substrate = 2 * lambertw(2.5 * np.exp((5 - t) / 2)).real
    return _table({"t": t, "S": substrate + np.random.default_rng(0).normal(0, 0.15, len(t))})


def _vortex() -> str:
    """The Taylor-Green vortex in two dimensions."""
    rng = np.random.default_rng(0)
    x, y, t = rng.uniform(0, [2 * np.pi, 2 * np.pi, 2.5], (200, 3)).T
    initial = np.array([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)])
    u, v = np.exp(-0.2 * t) * initial + rng.normal(0, 0.05, (2, 200))
    return _table({"x": x, "y": y, "t": t, "u": u, "v": v})


def eddies(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An initial velocity without divergence, of three modes. It is in centimetres and seconds."""
    oblique = 0.4 * np.cos(3 * x - 2 * y)
    u = np.sin(2 * x) * np.cos(2 * y) + 0.8 * np.cos(y + 1) + oblique
    v = -np.cos(2 * x) * np.sin(2 * y) + 1.5 * oblique
    return u, v


def _tracks() -> str:
    """Particles that the eddies carry through the view of a camera, which is 3 cm wide."""
    from scipy.ndimage import map_coordinates

    from pdeinfer.examples.spectral import evolve

    rng = np.random.default_rng(0)
    size, interval = 64, 0.05
    positions = rng.uniform(0, 2 * np.pi, (2, 800))
    times = interval * np.arange(21)
    frames = []
    for time, field in zip(times, evolve(eddies, 0.01, times, size, 0.01), strict=True):
        cells = positions * size / (2 * np.pi)
        velocities = np.array([map_coordinates(u, cells, order=5, mode="grid-wrap") for u in field])
        measured = velocities + rng.normal(0, 0.02, velocities.shape)
        (seen,) = np.nonzero((positions < 3).all(axis=0))
        frames.append([seen, np.full(len(seen), time), *(10 * positions[:, seen]), *(10 * measured[:, seen])])
        positions = (positions + interval * velocities) % (2 * np.pi)
    names = "particle", "t [s]", "x [mm]", "y [mm]", "u [mm/s]", "v [mm/s]"
    return _table(dict(zip(names, np.hstack(frames), strict=True)))


# For each example, the function that returns the text of its data file.
MAKERS: dict[str, Callable[[], str]] = {
    "burgers": _burgers,
    "boundary-layer": _boundary_layer,
    "fin": _fin,
    "viscosity": _viscosity,
    "outbreak": _outbreak,
    "wall": _wall,
    "piv": _piv,
    "tracks": _tracks,
    "dosing": dosing,
    "plate": plate,
    "cylinder": cylinder,
    "bearing": _bearing,
    "aquifer": _aquifer,
    "plume": _plume,
    "enzyme": _enzyme,
    "vortex": _vortex,
}
# The same for its geometry's file, if it has one.
GEOMETRY_MAKERS: dict[str, Callable[[], str]] = {"bearing": _housing}
