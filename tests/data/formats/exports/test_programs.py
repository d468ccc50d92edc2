"""Each export holds q = 20 + 4*t at t = 0, 0.5, ..., 2.5, in the units that its entry names."""

import numpy as np
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather

TIMES = np.arange(6) / 2


def rows(layout, part=slice(None)):
    return "".join(layout.format(t=t, q=20 + 4 * t, n=n) + "\n" for n, t in list(enumerate(TIMES))[part])


def lvm(x_columns, layout, starts=(0,), stamps=("00,25",), axis=""):
    gap, size = "\t" * (x_columns == "Multi"), 6 // len(starts)
    text = (
        "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t.\n"
        f"X_Columns\t{x_columns}\nDate\t2026/03/14\nTime\t10:12:00.25\n***End_of_Header***\t\n"
    )
    for k, (start, stamp) in enumerate(zip(starts, stamps, strict=True)):
        settings = {"Samples": size, "Date": "2026/03/14", "Time": f"10:12:{stamp}", "Y_Unit_Label": "Volts"}
        settings |= {"X_Dimension": "Time", "X0": f"{start:.6E}", "Delta_X": "0.500000"}
        text += "\t\nChannels\t2\t\t\n" + "".join(f"{a}\t{b}\t{gap}{b}\t\n" for a, b in settings.items())
        text += f"***End_of_Header***\t\t\t\nX_Value\tSupply\t{axis}Probe\tComment\n"
        text += rows(layout, slice(k * size, (k + 1) * size))
    return text


TEKTRONIX_SETTINGS = ["Record Length,6", "Source,CH1", "Vertical Units,V", "Horizontal Units,s", ",", ","]
FLUENT = '(title "Signal")\n(labels "Position" "Static Pressure")\n'
ORIGIN = "2026-03-14 09:00"
LVM = {"t": "X_Value", "q": "Probe"}

# The text, its columns by name and by position, and the unit that it states for q.
EXPORTS = {
    "lvm": (lvm("One", "{t:f}\t5.0\t{q:f}"), LVM, (1, 3), "V"),
    "lvm with decimal commas": (lvm("One", "{t:f}\t5.0\t{q:f}").replace(".", ","), LVM, (1, 3), "V"),
    "lvm with commas": (lvm("One", "{t:f}\t5.0\t{q:f}", stamps=["00"]).replace("\t", ","), LVM, (1, 3), "V"),
    "lvm with comments": (lvm("One", "{t:f}\t5.0\t{q:f}\tvalve open"), {"q": "Probe"}, (1, 3), "V"),
    "lvm with an axis each": (lvm("Multi", "{t:f}\t5.0\t{t:f}\t{q:f}", axis="X_Value\t"), LVM, (3, 4), "V"),
    "lvm with no axis": (lvm("No", "\t5.0\t{q:f}"), LVM, (1, 3), "V"),
    "lvm in segments": (lvm("One", "{t:f}\t5.0\t{q:f}", TIMES, ["00"] * 6), LVM, (1, 3), "V"),
    "lvm in segments with no axis": (lvm("No", "\t5.0\t{q:f}", [0, 1.5], ["00"] * 2), LVM, (1, 3), "V"),
    "lvm in stamped segments": (lvm("No", "\t5.0\t{q:f}", [0, 0], ["00.25", "01.75"]), LVM, (1, 3), "V"),
    "campbell": (
        '"TOA5","Bench","CR1000X","1001","Std.07","CPU:a.CR1X","2002","Fast"\n"TIMESTAMP","RECORD","q_Avg"\n'
        '"TS","RN","Volts"\n"","","Avg"\n' + rows('"2026-03-14 09:00:0{t}",{n},{q}')
        + '"2026-03-14 09:00:03.0",6,"NAN"\n',
        {"t": "TIMESTAMP", "q": "q_Avg"}, (1, 3), "V",
    ),
    "hobo": (
        '"Plot Title: 17"\n"#","Date Time, GMT-05:00","Volt, V (LGR S/N: 17, SEN S/N: 17)",'
        '"Stopped (LGR S/N: 17)"\n' + rows("{n},2026-03-14 09:00:0{t},{q},")
        + "7,2026-03-14 09:00:03.0,,Logged\n",
        {"t": "Date Time, GMT-05:00", "q": "Volt, V (LGR S/N: 17, SEN S/N: 17)"}, (2, 3), "V",
    ),
    "graphtec": (
        'Vendor,GRAPHTEC Corporation\nModel,GL240\nTotal data points,6\nAMP settings\n'
        'CH,Signal name,Input,Range,Filter,Span\nCH1," CH 1",DC,50V,Off,25.0,-25.0,V\nData\n'
        "Number,Date&Time,ms,CH1,Alarm1-10,AlarmOut\nNO.,Time,ms,V,A1234567890,A1234\n"
        + rows("{n},2026/03/14 09:00:0{t},0,+ {q},LLLLLLLLLL,LLLL"),
        {"t": "Date&Time", "q": "CH1"}, (2, 4), "V",
    ),
    "keysight logger": (
        "Name:,Run 1\nTotal Channels:,1\nChannel,Name,Function,Range,Resolution,Scale,Gain,Offset\n"
        "101,,DC Voltage,Auto,5.5,False,1,0\nScan Control:,Start Action:,Immediately\n"
        "Scan,Time,101 (V),Alarm 101\n" + rows("{n},2026-03-14 09:00:0{t},{q},0"),
        {"t": "Time", "q": "101 (V)"}, (2, 3), "V",
    ),
    "keysight scope": (
        "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:+.3E},{q:+.3E},+0.0E+00"),
        {"t": "x-axis", "q": "1"}, (1, 2), "V",
    ),
    "pico": (
        "Time;Channel A\n(s);(V)\n\n" + rows("{t:f};{q:f}").replace(".", ","),
        {"t": "Time", "q": "Channel A"}, (1, 2), "V",
    ),
    "rigol": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,0.000000e+00,5.000000e-01,\n" + rows("{n},0,{q:e},"),
        {"t": "X", "q": "CH2"}, (1, 3), "V",
    ),
    "tektronix": (
        "Model,MDO3014\nFirmware Version,3.22\n\nHorizontal Units,s\nHorizontal Scale,0.4\n"
        "Horizontal Delay,0\nSample Interval,0.5\nRecord Length,6\nProbe Attenuation,10\nVertical Units,V\n"
        "Vertical Offset,0\nVertical Scale,5\n,\nLabel,\nTIME,CH1\n" + rows("{t:e},{q}"),
        {"t": "TIME", "q": "CH1"}, (1, 2), "V",
    ),
    "tektronix with settings beside": (
        "".join(map("{},,{}".format, TEKTRONIX_SETTINGS, rows("  {t:f},  {q:f},").splitlines(True))),
        {"q": "CH1"}, (4, 5), "V",
    ),
    "instron": (
        'Results Table 1\n,Maximum Load,Modulus\n,(N),(MPa)\n1,"30.0","900"\n\n'
        + "".join(
            f"Specimen,{k}\n,Time,Extension,Load\n,(s),(mm),(N)\n" + rows(',"{t}","0.1","{q}"', part) + "\n"
            for k, part in enumerate([slice(3), slice(3, 6)])
        ),
        {"t": "Time", "q": "Load"}, None, "N",
    ),
    "comsol": (
        "% Model:   a.mph\n% Dimension:   1\n% Nodes:   6\n% Length unit:   mm\n"
        "% t            p (Pa) @ f=1, a=2 p (Pa) @ f=2, a=2\n" + rows("{t}      0      {q}"),
        {"q": "p (Pa) @ f=2, a=2"}, (1, 3), None,
    ),
    "comsol with commas": (
        '% Model,a.mph\n% Date,"Mar 14 2026, 10:12"\n% Table,Table 1\n% Time (s),Pressure (Pa)\n'
        + rows("{t},{q}"),
        {"t": "Time", "q": "Pressure"}, (1, 2), "Pa",
    ),
    "fluent curves": (
        FLUENT + "".join(
            f'\n((xy/key/label "line-{k}")\n' + rows("{t}\t{q}", slice(k, k + 3)) + ")\n" for k in (0, 3)
        ),
        {"t": "Position", "q": "Static Pressure"}, (1, 2), None,
    ),
    "fluent report": (
        '"p-rfile"\n"Time Step" "p etc.."\n("Time Step" "p" "flow-time")\n' + rows("{n} {q} {t}"),
        {"t": "flow-time", "q": "p"}, (3, 2), None,
    ),
    "openfoam probes": (
        "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n#  Probe  0  1\n#  Time\n" + rows("  {t}  1  {q}"),
        {"q": "1"}, (1, 3), None,
    ),
    "openfoam vectors": (
        "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n# Time  0  1\n" + rows("{t}  (1 0 0)  (0 {q} -1e-05)"),
        {"q": "1_y"}, (1, 6), None,
    ),
    "openfoam forces": (
        "# Force\n# CofR : (0 0 0)\n#\n# Time\t(total_x total_y total_z)\n" + rows("{t}\t({q} 0 0)"),
        {"q": "total_x"}, (1, 2), None,
    ),
    "openfoam averages": (
        "# Faces : 20\n# Time\tareaAverage(p)\tareaAverage(U)\n" + rows("{t}\t0\t(0 0 {q})"),
        {"q": "areaAverage(U)_z"}, (1, 5), None,
    ),
    "abaqus history": (
        "\n          X          U2 N: 5   \n\n" + rows("     {t:.1E}      {q:.0f}.   ") + "\n\n",
        {"t": "X", "q": "U2 N: 5"}, (1, 2), None,
    ),
    "abaqus field": (
        "*" * 40 + "\nField Output Report, written Sat Mar 14 10:12:00 2026\n\nSource 1\n---------\n\n"
        "   Frame: Increment      1: Step Time =    1.000\n\nLoc 1 : Nodal values from source 1\n\n"
        "  Node Label   COORD.COOR1       U.U2\n                    @Loc 1     @Loc 1\n" + "-" * 40 + "\n"
        + rows("           {n}    {t}    {q}")
        + "\n\n  Minimum    0.   20.\n     At Node   0   0\n\n  Maximum  2.5  30.\n     At Node   5   5\n"
        "\n       Total   7.5   150.\n",
        {"t": "COORD.COOR1", "q": "U.U2"}, (2, 3), None,
    ),
    "gnuplot": (
        "".join(
            f'\n# Curve {k} of 2, 3 points\n# Curve title: "f"\n# x y type\n'
            + rows(" {t}  {q}  i", slice(3 * k, 3 * k + 3)) + "\n" for k in (0, 1)
        ),
        {"t": "x", "q": "y"}, (1, 2), None,
    ),
    "grace": (
        '# by gmx\n@    title "Energies"\n@    xaxis  label "Time (s)"\n@    yaxis  label "(Pa)"\n@TYPE xy\n'
        '@ s0 legend "Pressure"\n' + rows("  {t}  {q}"),
        {"t": "Time", "q": "Pressure"}, (1, 2), "Pa",
    ),
}  # fmt: skip


def read(tmp_path, text, columns, units, **source):
    (tmp_path / "d.txt").write_text(text, "cp1252", newline="\r\n")
    if "09:00:0" in text:
        columns = {**columns, "t": {"from": columns["t"], "origin": ORIGIN}}
    data = {"columns": columns, **source}
    problem = Problem(fields="q", equations="q_t = 0", domain={"t": [0, 3000]}, units=units, data=data)
    readings = gather(problem, tmp_path / "d.txt").quantities["q"]
    return readings.points[:, 0], readings.values


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_by_name_and_by_position(tmp_path, name):
    text, by_name, positions, unit = EXPORTS[name]
    units, scale = ({"t": "ms", "q": f"m{unit}"}, 1000) if unit else ({}, 1)
    for columns in [by_name, dict(zip("tq", positions, strict=True))] if positions else [by_name]:
        times, values = read(tmp_path, text, columns, units)
        np.testing.assert_allclose([times, values], [scale * TIMES, scale * (20 + 4 * TIMES)])


def test_one_curve_of_several(tmp_path):
    text, columns, *_ = EXPORTS["fluent curves"]
    assert read(tmp_path, text, columns, {}, where="block == 2")[0].tolist() == [1.5, 2, 2.5]


def test_comsols_length_unit(tmp_path):
    (tmp_path / "d.txt").write_text("% Length unit:    µm\n% x      y      T\n5   7   300\n", "utf-8")
    domain, units = {"x": [0, 1], "y": [0, 1]}, {"x": "mm", "y": "m", "T": "K"}
    problem = Problem(fields="T", equations="T_xx + T_yy = 0", domain=domain, units=units)
    np.testing.assert_allclose(gather(problem, tmp_path / "d.txt").quantities["T"].points, [[5e-3, 7e-6]])


def test_lvm_axes_that_differ_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="could both be t"):
        read(tmp_path, lvm("Multi", "{n}\t5.0\t{t:f}\t{q:f}", axis="X_Value\t"), LVM, {})
    with pytest.raises(InputError, match="Delta_X that all its channels share"):
        read(tmp_path, lvm("No", "\t5.0\t{q:f}").replace("Delta_X\t0.5", "Delta_X\t0.1"), LVM, {})


def test_lvm_segments_in_different_units_are_not_joined(tmp_path):
    text = lvm("One", "{t:f}\t5.0\t{q:f}", [0, 1.5], ["00"] * 2).replace("Volts", "mV", 2)
    with pytest.raises(InputError, match=r"line \d+: a new header has 'Supply \[Volts\]'"):
        read(tmp_path, text, LVM, {})


def test_a_long_lvm_file_of_short_segments(tmp_path):
    head, segment = lvm("One", "{t:f}\t5.0\t{q:f}").split("\t\nChannels")
    _, values = read(tmp_path, head + f"\t\nChannels{segment}" * 1300, LVM, {"q": "mV"})
    np.testing.assert_allclose(values, np.tile(20_000 + 4000 * TIMES, 1300))
