"""Text files in the formats of particular programs, which exports.md and piv.md in docs/reference list."""

from collections.abc import Callable, Collection

from pdeinfer.data.formats.delimited import read_delimited
from pdeinfer.data.formats.exports import instruments, labview, simulations, tecplot
from pdeinfer.data.formats.exports.piv import as_vectors
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.formats.text import Text

_TOP = 20_000  # characters, in which a format shows itself

# A test of the top of a file, and the reader for the files that pass it.
_FORMATS: list[tuple[Callable[[str], object], Callable[[Text, Collection[str]], Sheet]]] = [
    (tecplot.is_tecplot, lambda text, _: tecplot.read_tecplot(text)),
    (labview.SIGNATURE.search, labview.read_lvm),
    (instruments.GRAPHTEC.search, instruments.read_graphtec),
    (instruments.HOBO.search, instruments.read_hobo),
    (instruments.RIGOL.search, instruments.read_rigol),
    (instruments.TEKTRONIX.search, instruments.read_tektronix),
    (simulations.FLUENT_CURVE.search, simulations.read_fluent),
    (simulations.GRACE_LABEL.search, simulations.read_grace),
    (simulations.OPENFOAM.search, simulations.read_openfoam),
]


def read_text(text: Text, wanted: Collection[str]) -> Sheet:
    """By its content, whatever its extension."""
    top = text.top[:_TOP]
    read = next((reader for recognises, reader in _FORMATS if recognises(top)), read_delimited)
    return as_vectors(read(text, wanted), wanted, top)
