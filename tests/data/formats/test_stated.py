import math

import numpy as np
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather


def read(table, wanted=None, name="T", units=None, **columns):
    problem = Problem(
        fields=name,
        equations=f"{name}_t = -{name}",
        domain={"t": [0, 1e4]},
        units={name: wanted, **(units or {})} if wanted else {},
        data={"columns": columns},
    )
    data = gather(problem, {"t": np.arange(len(next(iter(table.values())))), **table})
    return data.quantities[name], data.notes[0]


BY_NAME = (
    "T [°F]|T (degF)|T/°F|T / °F|T, °F|T in °F|T °F|T°F|T_degF|T deg F|T_F|T F|T, F|T in F|T {degF}|T (in °F)"
)


@pytest.mark.parametrize("header", [*BY_NAME.split("|"), "T, °F (probe 2)", "T[Deg F]"])
def test_a_unit_beside_the_name_is_converted_and_shown(header):
    rows, note = read({header: [212.0]}, "K")
    assert rows.values == pytest.approx(373.15)
    assert "converted T from " in note


@pytest.mark.parametrize(
    ("header", "wanted", "value"),
    [
        *[
            (h, "K", 275.15)
            for h in ("T (degC) @ t=600", "temp_c", "TempC", "T_s_degC", "T_in_C", "°C", "Celsius")
        ],
        *[
            (h, "K", 275.15)
            for h in (
                "Temp, °C (LGR S/N: 12, SEN S/N: 34)",
                "AirT_degC_Avg",
                "T [°C] probe 1",
                "T (x=1) [°C]",
            )
        ],
        *[(h, "s", 120) for h in ("minutes", "time_min", "Minutes since start", "age [minutes since start]")],
        *[(h, "g/L", 2e-3) for h in ("c_mg_L", "conc mg/L", "c_mg_per_L", "c g m-3", "c_g_m3")],
        *[(h, "Pa(g)", 2e3) for h in ("p kPa(g)", "p [kPa(g)]", "p_kPag", "p (kPa (g))")],
        ("speed_m_s", "km/h", 7.2),
        ("h W/m2K", "kW/m^2/K", 2e-3),
        ("depth in mm", "m", 2e-3),
        ("RH%", "1", 0.02),
        *[(h, "kg/m^3", 2e-3) for h in ("c mg/l", "c_mgL", "c ug/mL")],
        *[(h, "s", 2e-3) for h in ("TimeMs", "t / 10^-3 s", "t [10^-3 s]")],
        ("u_mps", "cm/s", 200),
        *[(h, "K", 275.15) for h in ("T (C°)", "Temp - Tank (°C)", "T-Top [°C]")],
        # These have labels, and no unit.
        *[
            (h, "K", 2)
            for h in ("T_s", "probe A", "T_10cm", "T 10 cm", "T_min", "T [K] (C)", "T_in", "channel 2")
        ],
        *[(h, "m", 2) for h in ("y/h", "x10", "level in well", "x_1", "h_m")],
        # A difference has no offset.
        *[
            (h, "K", 2)
            for h in ("dT [°C]", "ΔT (°C)", "delta_T_degC", "Temperature rise [°C]", "T - T0 [°C]")
        ],
        ("dp [kPa(g)]", "Pa", 2e3),
    ],
)
def test_the_unit_of_a_mapped_column_is_found_wherever_it_stands(header, wanted, value):
    assert read({header: [2.0]}, wanted, "y", y=header)[0].values == pytest.approx(value)


@pytest.mark.parametrize(
    ("headers", "wanted"),
    [
        (["T_c"], "K"),
        (["probe C", "probe B"], "K"),
        (["level_in"], "m"),
        (["p_atm"], "Pa"),
        (["drawdown at 30 m"], "cm"),
        (["signal_mV"], "K"),
        (["flow mL/min"], "s"),
        (["SIGNAL [MV]", "TIME [S]"], "V"),
        (["p psig"], "Pa"),
        (["x (rod) left"], "m"),
        (["probe 1 °C"], "K"),
        (["10^3 t [s]"], "s"),
        (["x*1000 [m]"], "m"),
        (["heat kcal/h"], "W"),
    ],
)
def test_what_may_be_a_unit_and_does_not_surely_convert_is_asked_about(headers, wanted):
    with pytest.raises(InputError, match="Mend the header"):
        read({header: [2.0] for header in headers}, wanted, "y", y=headers[0])


def test_a_declared_name_is_not_split_into_a_name_and_a_unit():
    assert read({"T_C": [300.0]}, "K", "T_C")[0].values == 300
    assert read({"T": [300.0], "T_degF": [80.0]}, "K")[0].values == 300


def test_a_unit_tells_apart_names_that_differ_in_letter_case():
    columns = {"t": "when"}
    assert read({"when": [1], "t [°c]": [2.0]}, "K", **columns, units={"t": "s"})[0].values == 275.15
    with pytest.raises(InputError, match="no column for T"):
        read({"when": [1], "t [min]": [2.0]}, "h", **columns, units={"t": "s"})


def test_two_spellings_of_one_unit_are_not_a_mixture():
    problem = Problem(fields="T", equations="T_t = -T", domain={"t": [0, 1]})
    assert len(gather(problem, [{"t": [0], "T [°C]": [1]}, {"t": [1], "T_degC": [1]}])) == 2


@pytest.mark.parametrize(
    ("table", "wanted", "sd"),
    [
        ({"T [°F]": 50, "T_sd": 1.8}, "K", 1),
        ({"T [K]": 50, "T_sd [°C]": 2}, "degF", 3.6),
        ({"T_degF": 50, "T_degF_sd": 1.8}, "degC", 1),
        ({"T [°C]": 50, "T_sd_F": 1.8}, "K", 1),
        ({"T [m]": 50, "T_sd [mm]": 2}, None, 2e-3),
        # Half of the distance between the values at one standard deviation to each side.
        ({"T [dBm]": 10, "T_sd": 0.01}, "mW", (10**1.001 - 10**0.999) / 2),
        ({"T [dBm]": 10, "T_sd [dB]": 0.01}, "W", (10**1.001 - 10**0.999) / 2e3),
        ({"T [dBm]": 10, "T_sd [uW]": 3}, "mW", 3e-3),
        ({"T [W]": 2, "T_sd": 0.001}, "dBm", 5 * math.log10(2.001 / 1.999)),
        ({"T [dBm]": 10, "T_sd": 0.5}, "dBW", 0.5),
    ],
)
def test_a_standard_deviation_is_scaled_and_never_shifted(table, wanted, sd):
    assert read({header: [value] for header, value in table.items()}, wanted)[0].sd == pytest.approx(
        sd, rel=1e-5
    )


def test_a_standard_deviation_follows_the_scale_of_its_quantity():
    rows, _ = read({"raw [mV]": [3.0], "raw_sd [uV]": [100.0]}, "K", T={"from": "raw", "scale": 25})
    assert (rows.values, rows.sd) == pytest.approx((75, 2.5))


def test_no_power_has_no_level():
    with pytest.raises(InputError, match=r"row 2: .* 0 mW has no value in dBm"):
        read({"T [mW]": [1.0, 0.0]}, "dBm")


@pytest.mark.parametrize(
    ("header", "cells", "wanted", "values"),
    [
        ("T", ["40%", "0", "7.5 %"], "%", [40, 0, 7.5]),
        ("T [%]", ["40%", None, "7,5%"], "1", [0.4, 0.075]),
        ("T [%]", ["40%", "7.5%"], None, [40, 7.5]),
        ("T", ["40%", "0.075"], None, [0.4, 0.075]),
        ("T", ["12 mm", "-3mm"], "m", [0.012, -0.003]),
        ("T", ["20 °C", "NA"], "K", [293.15]),
    ],
)
def test_cells_may_carry_their_unit(header, cells, wanted, values):
    assert read({header: cells}, wanted)[0].values == pytest.approx(values)


@pytest.mark.parametrize("cells", [["40%", "41", "42%"], ["12", "13m", "14"], ["1 mm", "2 cm", "3 mm"]])
def test_cells_in_different_units_are_refused(cells):
    with pytest.raises(InputError, match="row 2"):
        read({"T": cells})
