import importlib.util
from math import pi

import pytest

from pdeinfer.errors import InputError
from pdeinfer.model.meshing import Cad, Cuboid, read_step, shapes
from pdeinfer.model.meshing.occ import process
from tests.model.meshing.shapes import area, meshed, volume

occ = pytest.importorskip("netgen.occ")


def _step(shape, folder):
    shape.WriteStep(str(folder / "shape.step"))
    return (folder / "shape.step").read_bytes()


@pytest.fixture(scope="module")
def block_with_pin(tmp_path_factory):
    block = occ.Box((0, 0, 0), (10, 10, 10))
    block.solids.name = "Heat sink"
    pin = occ.Cylinder((5, 5, 10), occ.Z, r=3, h=5)
    pin.solids.name = "pin"
    pin.faces.Max(occ.Z).name = "top"
    return _step(occ.Compound([block, pin]), tmp_path_factory.mktemp("step"))


def test_solids_are_glued_scaled_and_named(block_with_pin, capfd):
    contents = read_step(block_with_pin)
    assert (contents.unit, contents.regions, contents.boundaries) == (1e-3, ("Heat_sink", "pin"), ("top",))
    mesh = meshed(Cad(block_with_pin, contents.unit), region="z < 0.004").mesh(4)
    assert volume(mesh, "pin") == pytest.approx(45e-9 * pi, rel=2e-5, abs=0)
    assert volume(mesh, "region") == pytest.approx(400e-9, rel=1e-9, abs=0)
    assert area(mesh, "top") == pytest.approx(9e-6 * pi, rel=2e-5)
    assert area(mesh) == pytest.approx(1e-6 * (600 + 30 * pi), rel=2e-5)
    assert capfd.readouterr() == ("", "")


def test_the_numbers_in_a_file_are_kept_whatever_its_unit(block_with_pin):
    in_metres = block_with_pin.replace(b"SI_UNIT(.MILLI.,.METRE.)", b"SI_UNIT($,.METRE.)")
    assert read_step(in_metres).unit == 1
    assert volume(meshed(Cad(in_metres)).mesh(2), "Heat_sink") == pytest.approx(1000)


def test_faces_in_a_plane_are_a_shape_in_two_dimensions(tmp_path):
    plate = occ.WorkPlane(occ.Axes((0, 0, 7), occ.Z, occ.X)).Rectangle(4, 2).Face()
    plate.edges.Min(occ.X).name = "left"
    upside_down = occ.WorkPlane(occ.Axes((4, 0, 7), -occ.Z, occ.Y)).Rectangle(2, 2).Face()
    mesh = meshed(Cad(_step(occ.Compound([plate, upside_down]), tmp_path))).mesh(1)
    assert (volume(mesh), area(mesh), area(mesh, "left")) == pytest.approx((12, 16, 2))


def test_bad_files_are_refused_quietly(block_with_pin, tmp_path, monkeypatch, capfd):
    surfaces = _step(occ.Compound(list(occ.Box((0, 0, 0), (1, 1, 1)).faces)), tmp_path)
    capfd.readouterr()
    for step, message in [
        (b"", "empty"),
        (block_with_pin[:5000], "cut short"),
        (b"ISO-10303-21; nonsense END-ISO-10303-21;", "cannot be read"),
        (surfaces, "no solid"),
    ]:
        with pytest.raises(InputError, match=message):
            read_step(step)
    monkeypatch.setattr(shapes, "MAX_STEP_BYTES", 100)
    with pytest.raises(InputError, match="larger than"):
        read_step(block_with_pin + b" ")
    assert capfd.readouterr() == ("", "")


def test_a_child_that_takes_too_long_is_replaced(block_with_pin, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="took too long"):
        patch.setattr(shapes, "_READING_SECONDS", 1e-4)
        read_step(block_with_pin + b"\n")
    assert read_step(block_with_pin + b"\n").unit == 1e-3


def test_a_missing_ngsolve_is_named(monkeypatch):
    monkeypatch.setattr(process, "_CHILDREN", {})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs NGSolve"):
        meshed(Cuboid(((0, 3), (0, 7))))
