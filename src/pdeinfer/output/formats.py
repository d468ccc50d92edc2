"""What a file's suffix promises. A file is never written in another format than that."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

from pdeinfer.errors import InputError

NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")
PARQUET = (".parquet", ".pq")
VTK = (".vtu", ".pvd")
PICTURES = (".png", ".pdf", ".svg")
_TABLES = (".csv", ".tsv", ".txt", ".xlsx", *PARQUET, *NETCDF)

# Suffixes that name a format. Any other, such as .dat or .out, promises nothing.
_BY_KIND = {
    "text": ".csv .tsv .txt .json .jsonl .toml .yaml .yml .xml .md .tex .ipynb",
    "spreadsheets": ".xlsx .xls .xlsm .xlsb .xltx .ods .numbers",
    "arrays": ".h5 .hdf .hdf5 .he5 .mat .npy .npz .zarr .fits .grib .tdms",
    "tables": ".feather .arrow .orc .avro .db .sqlite .sqlite3 .duckdb .dbf .mdb .accdb",
    "statistics": ".pkl .pickle .rds .rda .rdata .dta .sav .sas7bdat .jld2",
    "meshes": ".vtk .vtu .vti .vtp .vtr .vts .vtm .pvd .xdmf .xmf .exo .cgns .msh .stl .ply .plt .szplt",
    "geometries": ".step .stp .iges .igs .brep .inp",
    "maps": ".shp .geojson .gpkg .kml",
    "documents": ".html .htm .pdf .doc .docx .odt .rtf .ppt .pptx",
    "pictures": ".png .svg .jpg .jpeg .gif .tif .tiff .bmp .webp .eps .ps .mp4",
    "archives": ".gz .bz2 .xz .zst .zip .tar .tgz .7z .rar",
}
_KNOWN = frozenset([*NETCDF, *PARQUET, *" ".join(_BY_KIND.values()).split()])


def check_table(path: str | PathLike[str]) -> None:
    _check(path, _TABLES, "a table", ".csv, .tsv, .xlsx, .parquet or .nc")


def check_predictions(path: str | PathLike[str]) -> None:
    _check(path, (*_TABLES, *VTK), "a prediction", ".csv, .tsv, .xlsx, .parquet, .nc, .vtu or .pvd")


def is_vtk(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in VTK


def check_vtk(path: str | PathLike[str]) -> None:
    if not is_vtk(path):
        raise InputError(f"{path} does not name a VTK file. End it with .vtu, or with .pvd through time.")


def check_result(path: str | PathLike[str]) -> None:
    # A NetCDF-4 file is an HDF5 file too.
    _check(path, (*NETCDF, ".h5", ".hdf5"), "a result", ".nc. From that, predict writes tables")


def check_page(path: str | PathLike[str]) -> None:
    _check(path, (".html", ".htm"), "a report", ".html. A browser can print that as a PDF")


def check_picture(path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() not in PICTURES:
        raise InputError(f"{path} does not name a picture. End it with one of {', '.join(PICTURES)}.")


def _check(path: str | PathLike[str], allowed: Collection[str], content: str, cure: str) -> None:
    suffix = Path(path).suffix.lower()
    if suffix in _KNOWN and suffix not in allowed:
        raise InputError(
            f"cannot write {path}: {content} is not saved as {suffix}. End the name with {cure}."
        )
