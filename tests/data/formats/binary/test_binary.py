import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import savemat

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather

X, T = np.array([0.125, 1.25, 2.5]), np.array([1.0, 2.0])
U = X[:, None] + 10 * T
FRAME = pd.DataFrame({"x": np.repeat(X, 2), "t": np.tile(T, 3), "u": U.ravel()})


def read(path, units=None, **data):
    domain = {"x": [-1, 3], "t": [0, 5]}
    problem = Problem(fields="u", equations="u_t = u_xx", domain=domain, data=data, units=units or {})
    rows = gather(problem, path).quantities["u"]
    return sorted(np.column_stack([rows.points, rows.values]).tolist())


def version_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({"x": X[None], "t": T[None], "run/u": U.T})


def with_notes(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame([["Operator", "room 4"], ["Rate", 100]]).to_excel(book, sheet_name="notes", index=False)
        FRAME.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
        book.sheets["data"]["A1"] = "Run 12"


GRID = xr.Dataset({"u": (("x", "t"), U)}, {"x": X, "t": T})
WRITERS = {
    "plain.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "notes.xlsx": with_notes,
    "d.parquet": lambda path: FRAME.set_index("t").to_parquet(path),
    "grid.nc": lambda path: GRID.to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path: GRID.transpose().to_netcdf(path, engine="scipy"),
    "scattered.nc": lambda path: FRAME.to_xarray().to_netcdf(path),
    "grid.npz": lambda path: np.savez(path, x=X, t=T, u=U, other=np.ones((4, 5)), nu=0.1, note="a"),
    "turned.npz": lambda path: np.savez(path, x=X, t=T, u=U.T),
    "meshgrid.npz": lambda path: np.savez(path, X=X + 0 * U.T, t=T[:, None] + 0 * U.T, u=U.T),
    "scattered.npz": lambda path: np.savez_compressed(path, **FRAME),
    "records.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "grid.mat": lambda path: savemat(path, {"x": X[:, None], "t": T, "u": U + 1e-14j, "title": "a"}),
    "struct.MAT": lambda path: savemat(path, {"run": {"x": X, "t": T, "u": U}}, appendmat=False),
    "hdf.mat": version_7_3,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name), FRAME)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=rf"{name}.*cut short"):
        read(path)


def test_a_matrix_is_a_table_without_a_header(tmp_path):
    savemat(tmp_path / "d.mat", {"data": FRAME.to_numpy(), "rate": 100})
    np.testing.assert_allclose(read(tmp_path / "d.mat", columns={"x": 1, "t": 2, "u": 3}), FRAME)


def test_a_square_grid_needs_the_order_of_its_axes(tmp_path):
    np.savez(tmp_path / "d.npz", x=X[:2], t=T, u=U[:2].T)
    with pytest.raises(InputError, match=r'2 by 2.*axes = \["x", "t"\]'):
        read(tmp_path / "d.npz")
    np.testing.assert_allclose(read(tmp_path / "d.npz", axes=["t", "x"]), FRAME[:4])


def test_two_sheets_of_data_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "d.xlsx") as book:
        (FRAME / 2).to_excel(book, sheet_name="raw")
        FRAME.to_excel(book, sheet_name="final")
    with pytest.raises(InputError, match="'raw' and 'final'"):
        read(path)
    with pytest.raises(InputError, match="Did you mean 'final'"):
        read(path, sheet="Finall")
    np.testing.assert_allclose(read(path, sheet="final"), FRAME)


def test_a_bad_cell_of_a_workbook_is_named_by_its_row(tmp_path):
    FRAME.astype(object).replace(11.25, "11..2").to_excel(tmp_path / "d.xlsx", startrow=3, index=False)
    with pytest.raises(InputError, match=r"row 7: 'u' holds '11..2'"):
        read(tmp_path / "d.xlsx")


def test_netcdf_units_and_fill_values_count(tmp_path):
    grid = GRID.where(GRID.u < 22).assign_coords(x=("x", 1000 * X, {"units": "mm"}))
    grid.to_netcdf(tmp_path / "d.nc", encoding={"u": {"_FillValue": -999.0}})
    np.testing.assert_allclose(read(tmp_path / "d.nc", {"x": "m"}), FRAME[:5])


def test_a_pickle_is_never_loaded(tmp_path, monkeypatch):
    np.savez(tmp_path / "d.npz", **FRAME, settings={"rate": 100})
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("it was unpickled"))
    np.testing.assert_allclose(read(tmp_path / "d.npz"), FRAME)


@pytest.mark.parametrize(
    ("path", "name", "rows"), [("burgers_shock.mat", "usol", 25_600), ("phiflow.npz", "base", 100_000)]
)
def test_real_files(shared_data, path, name, rows):
    table = np.array(read(shared_data / "burgers" / path, columns={"u": name}))
    start = table[table[:, 1] == table[:, 1].min()]
    assert len(table) == rows
    np.testing.assert_allclose(start[:, 2], -np.sin(np.pi * start[:, 0]), atol=0.05)


def test_a_matlab_file_that_crashes_its_reader_is_refused(tmp_path):
    savemat(tmp_path / "d.mat", {"u": X})
    tag = np.array([9, X.nbytes], "<u4").tobytes()  # the type and length of the numbers
    (tmp_path / "d.mat").write_bytes((tmp_path / "d.mat").read_bytes().replace(tag, b"\0" + tag[1:]))
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "d.mat")
