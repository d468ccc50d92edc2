import math

import numpy as np
import pint
import pytest

from pdeinfer import InputError
from pdeinfer.units import AmbiguousUnitError, conversion

# From the definitions of the units, as NIST Special Publication 811 has them.
FOOT, POUND, BTU, GRAVITY = 0.3048, 0.45359237, 1055.056, 9.80665
PSI = POUND * GRAVITY / 0.0254**2

# The wanted unit, what 2 of the stated unit are in it, and spellings of the stated unit.
CASES = [
    (
        "K",
        275.15,
        "°C|degC|Deg C|DEG C|deg. C|deg_C|ºC|˚C|℃|oC|C|° C|Celsius|degrees_C|degree_Celsius|degrees Celsius",
    ),
    ("degC", -30 / 1.8, "°F|degF|Deg F|F|℉|Fahrenheit|degrees F"),
    ("°C", -271.15, "K|Kelvin|kelvin|degK|°K|deg K|k"),
    ("K", 2, "delta_degC|Δ°C|ΔK|delta degC"),
    ("delta_degC", 2 / 1.8, "°F"),
    ("K/s", 2 / 60, "°C/min|degC min-1|K/min|C/min|K per minute"),
    (
        "kW/m^2/K",
        2e-3,
        "W/(m^2*K)|W/m2K|W/m²K|W/m2 K|W/m^2.K|W/m2-K|W/(m²·K)|W m-2 K-1|Wm-2K-1|W·m⁻²·K⁻¹|W/m2°C",
    ),
    ("kW/m^2/K", 2e-3, "W/m**2/K|W/m^2*K|W_m2K|W_m2_K|W.m-2.K-1|W m^{-2} K^{-1}|W/M2K|W/m2/degC"),
    ("W/m/K", 200, "W/cmK|W/(cm K)"),
    ("W/mK", 2e-3, "mW/mK|mW/(m*K)"),
    ("J/kg/K", 2 * BTU / POUND * 1.8, "Btu/lb°F|BTU/lb-F|Btu/(lb degF)"),
    ("J/kgK", 2e3, "kJ/kg K|kJ/kgK|J/gK"),
    ("g/cm^3", 2e-3, "kg m-3|kgm-3|kg/m3|kg/m³|kg/㎥|KG/M3|kg_m3|kg per cubic meter|g/L|Kg/m3"),
    ("m/s", 2e-3, "mm/s|mms-1|mm s^-1|mm/sec|MM/S|mm_per_s|10^-3 m/s|1e-3 m/s|x10⁻³ m/s|mm/sec."),
    ("m", 2e-6, "µm|\u03bcm|um|microns|Microns|micrometres"),
    ("m", 5.08e-5, "mil|mils"),
    ("m^2", 2 * FOOT**2, "ft2|sq ft|FT^2"),
    ("m/s^2", 2 * GRAVITY, "g"),
    ("s", 7200, "h|hr|hrs|Hours|HR|H|hour"),
    ("s", 120, "min|Min|mins|MIN|minutes|min."),
    ("1/s", 2 / 60, "1/min|min-1|/min|per min|bpm"),
    ("N*m", 2e3, "kNm|kN-m|kN.m|kN m"),
    ("N", 2 * POUND * GRAVITY, "lbf|lb|lbs"),
    ("Pa*s", 2e-3, "cP|mPas|mPa·s|mPa.s|CP"),
    ("Pa", 2 * 98.0665, "cmH2O|cm H2O|cmH₂O|CMH2O|cmWC"),
    ("Pa", 2 * 133.3224, "mmHg|mm Hg|Torr|MMHG"),
    ("kPa", 2e-3 * PSI, "psi|PSI|psia|psi(a)|psid"),
    ("Pa(g)", 2e5, "barg|bar(g)|bar g|BARG|bar (gauge)"),
    ("psig", 2e3 / PSI, "kPa(g)|kPag|KPA(G)"),
    ("mV", 2e3, "V|Volts|volt|VOLTS|VDC|v"),
    ("A", 2e-3, "mA|ma|milliamps"),
    ("ohm", 2e3, "kΩ|k\u2126|kOhm|KOHM|kohms"),
    ("1", 2e-3, "mV/V|‰|g/kg|mm/m"),
    ("m/m", 2e-6, "µε|microstrain|ue|um/m|µstrain"),
    ("-", 0.02, "%|percent|%RH|% RH|wt%|wt.%|vol %|% v/v|% (w/w)|pct"),
    ("%", 2e-4, "ppm|PPM|ppmv|mg/kg"),
    ("ppm", 2e-3, "ppb"),
    ("mol/m^3", 2, "mM|mmol/L|mmol/l|µmol/mL|mmol L-1|mmolL-1"),
    ("mg/L", 20, "mg/dL|mg/100 mL|mg/100ml"),
    ("cells/L", 2e3, "cells/mL|Cells/ml"),
    ("L/s", 2 / 60, "lpm|LPM|L/min"),
    ("Hz", 2 / 60, "rpm|RPM|rev/min|r/min|1/min"),
    ("Hz", 2, "rps|1/s|rev/s|cycles/s|hz"),
    ("Hz", 1 / math.pi, "rad/s"),
    ("rad/s", 4 * math.pi, "Hz|rps"),
    ("rad/s", 4e3 * math.pi, "kHz"),
    ("rad/s", math.pi / 15, "rpm"),
    ("rad/s", 2, "1/s"),
    ("1/s", math.pi / 90, "deg/s|°/s"),
    ("rad", math.pi / 90, "deg|°|degrees|Deg"),
    ("deg", 720, "rev|revolutions|turns"),
    ("mW", 10**0.2, "dBm|DBM|dB re 1 mW"),
    ("dBW", -28, "dBm"),
    ("dBm", 10 * math.log10(2e3), "W"),
    ("V", 10**0.1, "dBV"),
    ("Pa", 2e-5 * 10**0.1, "dB SPL|dB re 20 µPa|dB(SPL)"),
    ("dB/m", 2e-3, "dB/km"),
    ("pixel/frame", 2, "px/frame"),
]


@pytest.mark.parametrize(("wanted", "value", "spellings"), CASES)
def test_usual_spellings_convert(wanted, value, spellings):
    for stated in spellings.split("|"):
        assert conversion(stated, wanted).apply(np.array(2.0)) == pytest.approx(value, rel=1e-6), stated


@pytest.mark.parametrize(
    ("stated", "wanted"),
    [
        ("rpm", "1/s"),
        ("rps", "1/s"),
        ("psig", "Pa"),
        ("kPa", "barg"),
        ("dB", "1"),
        ("ppt", "ppm"),
        ("mpa", "Pa"),
    ],
)
def test_a_unit_with_two_meanings_is_asked_about(stated, wanted):
    with pytest.raises(AmbiguousUnitError):
        conversion(stated, wanted)


def test_capitals_do_not_tell_milli_from_mega():
    assert conversion("MV", "V").scale == 1e6
    assert conversion("MV", "mV", has_case=False).is_identity
    assert conversion("MM", "m", has_case=False).scale == 1e-3
    with pytest.raises(AmbiguousUnitError, match=r"megavolt.*millivolt"):
        conversion("MV", "V", has_case=False)


@pytest.mark.parametrize(
    ("stated", "wanted"),
    [
        *[
            ("px", "m"),
            ("mV/V", "microstrain"),
            ("wt%", "vol%"),
            ("mg/L", "ppm"),
            ("m2", "mm"),
            ("mg/kg", "m"),
            ("mM", "mm"),
            ("deg", "K"),
        ],
        *[("c", "m/s"), ("A", "s"), ("10 m", "m"), ("a.u.", "m"), ("cells/mL", "1/L"), ("2", "1")],
    ],
)
def test_units_of_different_kinds_are_refused(stated, wanted):
    with pytest.raises(InputError):
        conversion(stated, wanted)


def test_any_text_converts_or_is_refused():
    rng = np.random.default_rng(0)
    parts = [*"()^^*/ ._-9910%°²⁻", "m", "mK", "kg", "10^99", "dB re ", "degC", "Hz", "e", "delta", "x"]
    converted = 0
    for _ in range(1500):
        try:
            scale = conversion(
                "".join(rng.choice(parts, rng.integers(1, 9))), rng.choice(["m", "K", "1"])
            ).scale
        except InputError:
            continue
        converted += 1
        assert 0 < scale < math.inf
    assert converted > 20


def test_plain_products_convert_as_pint_has_it_and_no_others_do():
    registry, rng = pint.UnitRegistry(), np.random.default_rng(0)
    kinds = [
        "m mm cm km ft",
        "s ms min h day",
        "kg g mg",
        "K mK",
        "mol mmol",
        "N kN",
        "J kJ",
        "W mW",
        "Pa bar",
        "L mL",
    ]
    kinds = [kind.split() for kind in kinds]

    def written(factors):
        return "*".join(f"{rng.choice(kinds[kind])}^{power}" for kind, power in factors)

    def drawn():
        return [(rng.integers(len(kinds)), rng.choice([-2, -1, 1, 2])) for _ in range(rng.integers(1, 4))]

    for _ in range(300):
        factors = drawn()
        stated, wanted = written(factors), written(factors if rng.random() < 0.5 else drawn())
        if registry(stated).dimensionality != registry(wanted).dimensionality:
            with pytest.raises(InputError):
                conversion(stated, wanted)
        elif not registry(stated).dimensionless:
            assert conversion(stated, wanted).scale == pytest.approx(registry(stated).to(wanted).magnitude)
