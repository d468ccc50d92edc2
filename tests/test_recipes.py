"""Each recipe of the manual, run as it is printed, on noisy data from an exact solution."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import exp1

import pdeinfer

PAGE = Path(__file__).parents[1] / "docs/how-to/recipes.md"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def block(heading, language):
    section = PAGE.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def fit_recipe(heading, *columns):
    """Fit the problem under `heading` to the columns, which take the headers of the table on the page."""
    problem = block(heading, "toml")
    shown = pd.read_csv(io.StringIO(block(heading, "csv")))
    table = pd.DataFrame(np.column_stack(columns), columns=shown.columns)

    table.to_csv(re.search(r'path = "(.*?)"', problem)[1], index=False)
    Path("problem.toml").write_text(problem, encoding="utf-8")
    result = pdeinfer.fit("problem.toml")
    assert result.converged and not result.physics_contradicted
    assert result.set_aside.empty and not result.warnings
    return result


def assert_recovered(result, precision, **truth):
    """Each estimate is within three standard deviations of the truth, and has this relative precision."""
    for name, value in truth.items():
        unknown = result.unknowns.loc[name]
        assert abs(unknown.estimate - value) < 3 * unknown.sd, name
        assert unknown.sd < precision * abs(value), name


def test_laser_flash(rng):
    """The series for a slab with the same Biot number on both faces."""
    alpha, rise, biot, thickness = 1.2e-5, 1.8, 0.15, 0.002
    t = np.linspace(0.01, 0.5, 99)

    def characteristic(root):
        return (root**2 - biot**2) * np.sin(root) - 2 * biot * root * np.cos(root)

    signal = np.zeros_like(t)
    for n in range(30):
        root = brentq(characteristic, n * np.pi + 1e-9, (n + 1) * np.pi)
        weight = 2 * (-1) ** n * root**2 / (root**2 + biot**2 + 2 * biot)
        signal += rise * weight * np.exp(-(root**2) * alpha * t / thickness**2)

    result = fit_recipe("Laser flash", 1000 * t, rng.normal(signal, 0.01))
    assert_recovered(result, 0.02, alpha=alpha, rise=rise, Bi=biot)


def test_a_logger(rng):
    alpha, length, depth = 4e-6, 0.0202, 0.011
    t = np.arange(2, 101.0, 2)
    wavenumbers = np.arange(1, 100, 2)[:, None] * np.pi / (2 * length)

    def kelvins(x):
        modes = 2 / (wavenumbers * length) * np.sin(wavenumbers * x) * np.exp(-alpha * wavenumbers**2 * t)
        return rng.normal(353.15 - 60 * modes.sum(axis=0), 0.1)

    result = fit_recipe("A logger with several thermocouples", t, *map(kelvins, [0.004, depth, length]))
    assert_recovered(result, 0.02, alpha=alpha, L=length, depth=depth)


def test_angstroms_rod(rng):
    alpha, loss, length, frequency = 3.5e-5, 2e-3, 0.3, 2 * np.pi / 200
    t = np.arange(0, 400, 5.0)

    def decay(x, rate):
        wavenumber = np.sqrt(rate / alpha)
        return np.cosh(wavenumber * (length - x)) / np.cosh(wavenumber * length)

    def temperature(x):
        wave = (3 - 4j) * decay(x, loss + 1j * frequency) * np.exp(1j * frequency * t)
        return 20 + 15 * decay(x, loss) + wave.real

    near = rng.normal(temperature(0), 0.05)
    far = rng.normal(temperature(0.05), 0.05)
    result = fit_recipe("Ångström's rod", t, near, far)
    assert_recovered(result, 0.02, alpha=alpha, m=loss, mean=35, a=3, b=4)


def test_contact_resistance(rng):
    resistance, length, k_hot, k_cold = 2e-4, 0.05, 167, 110
    x = np.linspace(0.005, 0.045, 5)
    flux = (70 - 15) / (length / k_hot + resistance + length / k_cold)
    hot = rng.normal(70 - flux * (length - x) / k_hot, 0.1)
    cold = rng.normal(15 + flux * (length - x) / k_cold, 0.1)

    result = fit_recipe("Contact resistance", 1000 * x, hot, cold)
    assert_recovered(result, 0.02, R=resistance, T_hot=70, T_cold=15)


def test_sensor_lag(rng):
    """Each term of the slab's Fourier series passes through the sensor's first-order lag."""
    alpha, tau, length = 1.1e-6, 6, 0.01
    t = np.arange(2, 121, 2.0)
    n = np.arange(200)[:, None]
    wavenumbers = (n + 0.5) * np.pi / length
    rates = alpha * wavenumbers**2

    def weights(x):
        return 2 * (-1) ** n * np.cos(wavenumbers * x) / (wavenumbers * length)

    def reading(x):
        lagged = (np.exp(-rates * t) - np.exp(-t / tau)) / (1 - rates * tau)
        return 20 + 60 * (np.exp(-t / tau) + np.sum(weights(x) * lagged, axis=0))

    centre = rng.normal(reading(0), 0.2)
    outer = rng.normal(reading(0.007), 0.2)
    result = fit_recipe("Sensor lag", t, centre, outer)
    assert_recovered(result, 0.02, alpha=alpha, tau=tau)

    unlagged = 20 + 60 * np.sum(weights(0.007) * np.exp(-rates * t), axis=0)
    predicted = result.predict({"x": np.full_like(t, 0.007), "t": t})
    np.testing.assert_allclose(predicted["T"], unlagged, atol=0.3)


def test_a_frequency_response(rng):
    alpha, gain, thickness = 8e-7, 2.5, 0.001
    f = np.geomspace(0.02, 3, 25)
    response = gain / np.cosh(thickness * np.sqrt(2j * np.pi * f / alpha))

    in_phase = rng.normal(response.real, 0.01)
    quadrature = rng.normal(response.imag, 0.01)
    result = fit_recipe("A frequency response", f, in_phase, quadrature)
    assert_recovered(result, 0.02, alpha=alpha, gain=gain)


def test_inverse_heat_conduction(rng):
    """Duhamel's integral of the flux peak*sin(pi*t/60)**2, for each cosine mode of the plate."""
    peak, length, k, rho_c, frequency = 5e4, 0.01, 15, 3.8e6, 2 * np.pi / 60
    t = np.arange(1, 61.0)
    wavenumbers = np.arange(1, 2000)[:, None] * np.pi / length
    rates = k / rho_c * wavenumbers**2
    decayed = np.exp(-rates * t)
    steady = (1 - decayed) / rates
    oscillating = ((np.exp(1j * frequency * t) - decayed) / (rates + 1j * frequency)).real
    modes = 2 * np.cos(wavenumbers * 0.002) * (steady - oscillating)
    mean = t - np.sin(frequency * t) / frequency
    temperature = 20 + peak / (2 * rho_c * length) * (mean + modes.sum(axis=0))

    result = fit_recipe("Inverse heat conduction", t, rng.normal(temperature, 0.1))
    flux = result.predict({"t": np.linspace(0, 60, 100)})
    error = flux.q - peak * np.sin(np.pi * flux.t / 60) ** 2
    assert np.sqrt(np.mean(error**2)) < 0.01 * peak
    assert np.all(error.abs() < 3 * flux.q_sd)
    assert flux.q_sd.iloc[-1] > 2 * flux.q_sd.median()


def test_a_pumping_test(rng):
    """Theis's solution."""
    transmissivity, storativity = 450, 2e-4
    minutes = np.geomspace(1, 1440, 30)
    u = 30**2 * storativity / (4 * transmissivity * minutes / 1440)
    drawdown = 800 / (4 * np.pi * transmissivity) * exp1(u)

    result = fit_recipe("A pumping test", minutes, rng.normal(100 * drawdown, 0.5))
    assert_recovered(result, 0.02, T=transmissivity, S=storativity)
