"""The shape of a problem file: its keys and their types."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    Tag,
    ValidationError,
    model_validator,
)

from pdeinfer.errors import InputError, did_you_mean, quoted

MAX_COORDINATES = 4
MAX_FIELDS = 24
MAX_ENTRIES = 500
MAX_HOLES = 200
MAX_CONDITIONS = 1000
MAX_CORNERS = 2000
MAX_BASIS_FUNCTIONS = 1000
MAX_TABLE_ROWS = 1_000_000

# A function's cosines belong to a range that is larger by this fraction at each end, so that nothing is
# special about the ends of the real one.
_BASIS_MARGIN = 0.25

_SAVED_HEADROOM = 20
_headroom = ContextVar("headroom", default=1)


def limit(usual: int) -> int:
    """A limit on the size of a problem, which is higher while a saved result is being opened."""
    return usual * _headroom.get()


def is_saved() -> bool:
    """Whether a saved result is being opened. Its problem has passed every check before."""
    return _headroom.get() > 1


@contextmanager
def saved_problem() -> Iterator[None]:
    """Raise the limits of size. An earlier release may have solved a problem that this one would refuse."""
    token = _headroom.set(_SAVED_HEADROOM)
    try:
        yield
    finally:
        _headroom.reset(token)


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("true and false are not numbers")
    return value


def _text_as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _entry_as_list(value: Any) -> Any:
    return [value] if isinstance(value, Mapping) else value


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _equality_as_test(text: str) -> str:
    """A boundary may be written as its place in a condition is: x = 0."""
    return re.sub(r"(?<![<>=!])=(?!=)", "==", text)


Number = Annotated[StrictStr | float, BeforeValidator(_not_a_truth_value)]
Texts = Annotated[list[str], BeforeValidator(_text_as_list)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")


class BasisEntry(_Table):
    ranges: list[tuple[float, float]]
    size: int = Field(ge=0, le=MAX_BASIS_FUNCTIONS)  # the number of cosines
    margin: float = Field(ge=0)
    scale: float | None = Field(None, gt=0)  # of a function with no bounds
    subspace: Any = None  # the `Subspace` of the finer cosines that the data informs
    fine_variance: float = Field(0.0, ge=0)  # the prior variance of the sum of all the finer cosines

    @model_validator(mode="before")
    @classmethod
    def _with_margin(cls, entries: Any) -> Any:
        """A description leaves out what has its default value, and a result must keep the margin."""
        return {"margin": _BASIS_MARGIN, **entries} if isinstance(entries, Mapping) else entries


class UnknownEntry(_Table):
    guess: Number | None = None
    min: Number | None = None
    max: Number | None = None
    prior: str | None = None
    per: Literal["experiment"] | None = None
    of: Texts = Field([], max_length=3)
    basis: BasisEntry | None = None  # of a function. The fit chooses it, and a result keeps it.


def _header_as_entry(value: Any) -> Any:
    """A header or a position alone is short for { from = ... }."""
    return value if isinstance(value, Mapping) else {"from": value}


class ColumnEntry(_Table):
    header: StrictInt | StrictStr | None = Field(None, alias="from")
    scale: Number | None = None
    offset: Number | None = None
    value: Number | None = None
    origin: Annotated[str, BeforeValidator(str)] | None = None


class _FileEntry(_Table):
    path: Annotated[str, BeforeValidator(_path_as_text)] | None = None
    columns: dict[str, Annotated[ColumnEntry, BeforeValidator(_header_as_entry)]] = {}
    sheet: str | None = None
    axes: Texts = Field([], max_length=MAX_COORDINATES + 1)


def _label(value: Any) -> Any:
    """Subjects and runs are often numbered."""
    return " ".join(str(value).split()) if type(value) in (int, str) else value


class NoiseEntry(_Table):
    kind: StrictStr | None = None
    sd: Number | None = None
    memory: Number | None = None
    offset: Number | None = None
    window: Number | None = None
    cumulative: StrictBool | None = None
    below: Number | None = None
    above: Number | None = None


def _noise_form(value: Any) -> str:
    return "table" if isinstance(value, Mapping | NoiseEntry) else "sd"


_Noise = Annotated[
    Annotated[Number, Tag("sd")] | Annotated[NoiseEntry, Tag("table")], Discriminator(_noise_form)
]


class DataEntry(_FileEntry):
    noise: dict[str, _Noise] = {}
    where: str | None = None
    experiment: Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(_label)] | None = None
    constants: dict[str, Number] = Field({}, max_length=MAX_ENTRIES)

    @property
    def noise_entries(self) -> dict[str, NoiseEntry]:
        """The entries of `noise`. A number or a formula alone is short for { sd = ... }."""
        return {
            name: entry if isinstance(entry, NoiseEntry) else NoiseEntry(sd=entry)
            for name, entry in self.noise.items()
        }


def _by_column(value: Any) -> Any:
    """A DataFrame is not a Mapping, but has items."""
    return dict(value.items()) if hasattr(value, "items") else value


_TableColumn = Annotated[list[float], Field(max_length=MAX_TABLE_ROWS)]


class TableEntry(_FileEntry):
    of: Texts = Field(min_length=1, max_length=MAX_COORDINATES)
    between: Literal["linear", "hold"] = "linear"
    # The rows themselves, by column. Reading the file fills them in, so that a result needs no other file.
    data: Annotated[dict[str, _TableColumn], BeforeValidator(_by_column)] | None = None


class GeometryEntry(_Table):
    path: Annotated[str, BeforeValidator(_path_as_text)] | None = None
    polygon: Annotated[list[tuple[Number, Number]], Field(max_length=MAX_CORNERS)] | None = None
    scale: Number | None = None
    coordinates: Texts = []
    data: Any = None  # the `Part`. Reading fills it in, so that a result needs no other file.


class Description(_Table):
    fields: Texts = Field(min_length=1, max_length=MAX_FIELDS)
    equations: Texts = Field(min_length=1, max_length=2 * MAX_FIELDS)
    conditions: Texts = Field([], max_length=MAX_CONDITIONS)
    periodic: Texts = []
    domain: dict[str, tuple[Number, Number]] = Field({}, max_length=MAX_COORDINATES)
    geometry: GeometryEntry | None = None
    constants: dict[str, Number] = Field({}, max_length=MAX_ENTRIES)
    unknowns: dict[str, UnknownEntry] = Field({}, max_length=MAX_ENTRIES)
    define: dict[str, Number] = Field({}, max_length=MAX_ENTRIES)
    tables: dict[str, TableEntry] = Field({}, max_length=MAX_ENTRIES)
    holes: dict[str, str] = Field({}, max_length=MAX_HOLES)
    boundaries: dict[str, Annotated[str, AfterValidator(_equality_as_test)]] = Field({}, max_length=MAX_HOLES)
    regions: dict[str, str] = Field({}, max_length=MAX_HOLES)
    units: dict[str, str] = {}
    data: Annotated[list[DataEntry], BeforeValidator(_entry_as_list)] = Field([], max_length=MAX_ENTRIES)

    @property
    def ranges(self) -> dict[str, tuple[float | str, float | str]]:
        """The ends of each coordinate, in order. A geometry's come first, unless [domain] lists them all."""
        if self.geometry is None:
            return self.domain
        of_part = dict(
            zip(self.geometry.coordinates, map(tuple, self.geometry.data.ends.tolist()), strict=True)
        )
        if [name for name in self.domain if name != "t"] == list(of_part):
            return self.domain | of_part
        return of_part | {name: ends for name, ends in self.domain.items() if name not in of_part}


_EXAMPLES = {
    "fields": 'fields = ["u"]',
    "equations": 'equations = ["u_t = u_xx"]',
    "conditions": 'conditions = ["u = 0 at x = 0"]',
    "periodic": 'periodic = ["x"]',
    "domain": "x = [0, 1] under [domain], for one to four coordinates",
    "constants": "nu = 0.01 under [constants]",
    "unknowns": "nu = { guess = 1, min = 0 } under [unknowns]",
    "define": 'flux = "-k*u_x" under [define]',
    "tables": 'I = { path = "log.csv", of = ["t"] } under [tables]',
    "holes": 'cylinder = "x**2 + y**2 < 0.25" under [holes]',
    "geometry": 'path = "part.msh" or polygon = [[0, 0], [2, 0], [0, 1]] under [geometry]',
    "boundaries": 'base = "z < 1e-6" under [boundaries]',
    "regions": 'core = "x**2 + y**2 < 0.25" under [regions]',
    "units": 'x = "m" under [units]',
    "data": 'path = "file.csv" under [[data]], with columns, noise and where if needed',
}
_KEYS = [
    *_EXAMPLES,
    *(
        key
        for entry in (UnknownEntry, DataEntry, TableEntry, ColumnEntry, GeometryEntry)
        for key in entry.model_fields
    ),
    "from",
]


def describe(entries: Mapping[str, Any]) -> Description:
    """Check keys and types, and word the first fault for a reader who has never seen pydantic."""
    try:
        description = Description.model_validate(entries)
    except ValidationError as error:
        raise _worded(error.errors(), entries) from None
    if not (description.domain or description.geometry):
        raise InputError(f"'domain' is missing. Write {_EXAMPLES['domain']}, or give a [geometry].")
    return description


def _worded(faults: list[Any], entries: Mapping[str, Any]) -> InputError:
    # A misspelled key comes first, since it may be why another key is missing.
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    section = str(fault["loc"][0])
    key = str(fault["loc"][-1])
    if section == "data" and fault["loc"][2:3] == ("noise",):
        return _noise_error(fault["loc"][3:], fault["type"] == "extra_forbidden")
    if fault["type"] == "extra_forbidden":
        place = f" of [{section}]" if len(fault["loc"]) > 1 else ""
        cure = " It belongs in another section." if key in _KEYS else did_you_mean(key, _KEYS)
        return InputError(f"{quoted(key)} is not a key{place}.{cure or ' Remove it.'}")
    for name in ("fields", "equations", "conditions", "periodic"):
        if any(isinstance(table, Mapping) and name in table for table in entries.values()):
            return InputError(f"'{name}' stands under a [section]. Move it to the top of the file.")
    if fault["type"] == "missing" and len(fault["loc"]) == 1:
        return InputError(f"'{section}' is missing. Write {_EXAMPLES[section]}.")
    place = ".".join(str(part) for part in fault["loc"][:2] if isinstance(part, str))
    return InputError(f"{quoted(place)} is not valid ({fault['msg'].lower()}). Write {_EXAMPLES[section]}.")


def _noise_error(location: tuple[int | str, ...], is_unknown_key: bool) -> InputError:
    """The fault in `noise`. In a table, its location is the quantity, the word table, and the key."""
    if location[1:2] != ("table",):
        return InputError(
            "'noise' is not valid. Give each quantity a number, a formula or a table, as in "
            'noise = { u = 0.01, v = { kind = "lognormal", below = 0.5 } }.'
        )
    name, key = quoted(location[0]), str(location[2])
    if is_unknown_key:
        cure = did_you_mean(key, NoiseEntry.model_fields) or f" Use {', '.join(NoiseEntry.model_fields)}."
        return InputError(f"in noise, at {name}: {quoted(key)} is not a key.{cure}")
    cures = {"kind": 'a name in quotes, such as "lognormal"', "cumulative": "true or false, without quotes"}
    cure = cures.get(key, "a number, or a formula in quotes")
    return InputError(f"in noise, at {name}: {key} is not valid. Write {cure}.")
