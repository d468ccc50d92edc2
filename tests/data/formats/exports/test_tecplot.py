import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdeinfer import InputError
from pdeinfer.data.formats.exports.tecplot import is_tecplot, read_tecplot
from pdeinfer.data.formats.text import Text

TABLE = [[0, 0, 0.5], [1, 0, 0.5], [0, 2, 0.5], [1, 2, -3]]
POINTS = "0 0 0.5\n1 0 0.5\n0 2 0.5\n1 2 -3\n"
NAMES = 'VARIABLES = "X" "Y" "T"\n'
SAME = {
    "points": f"{NAMES}ZONE I=2 J=2 DATAPACKING=POINT\n{POINTS}",
    "no zone": f"variables=X,Y,T\n{POINTS}",
    "as Tecplot writes it": 'TITLE = "a zone, i=3"\nVARIABLES = "X"\n"Y"\n"T"\n'
    'DATASETAUXDATA a="1"\nZONE T="b"\n STRANDID=0\n I=2, J=2, K=1, ZONETYPE=Ordered\n'
    f" DATAPACKING=POINT\n DT=(SINGLE SINGLE SINGLE )\n{POINTS}",
    "blocks": f"{NAMES}ZONE I=2, J=2, F=BLOCK\n0 1 0\n1 0 0\n2 2 .5\n.5 5D-1 -3",
    "blocks by default": f"{NAMES}ZONE I=4, ZONETYPE=Ordered\n0 1 0 1\n0 0 2 2\n.5 .5 .5 -3\n",
    "blocks by their lines": f"{NAMES}ZONE I=4\n0 1 0\n1\n0 0 2\n2\n.5 .5 .5\n-3\n",
    "points by their lines": f"{NAMES}ZONE I=4\n0 0 .5 1 0 .5\n0 2 .5 1 2 -3\n",
    "notes": f'{NAMES}VARAUXDATA 1 I="9"\nZONE I=4\nAUXDATA N="2" AUXDATA F="BLOCK"\nAUXDATA J=7\n{POINTS}',
    "repeats": f"{NAMES}ZONE I=4, DATAPACKING=BLOCK\n0, 1, 0, 1, 2*0, 2*2\n3*0.5, -3\n",
    "wrapped": f"{NAMES}ZONE I=4 F=POINT\n0 0\n0.5\n1 0\n0.5\n\n# half\n0 2\n0.5\n1 2\n-3\n",
    "a mesh": f"{NAMES}ZONE N=4, E=2, F=FEPOINT, ET=TRIANGLE\n{POINTS}1 2 3\n2 3 4\n",
    "decimal commas": f"{NAMES}ZONE I=4\n{POINTS.replace('.', ',')}",
    "text and shapes": f'{NAMES}ZONE I=4\n{POINTS}TEXT X=1, Y=2, T="note"\n'
    "GEOMETRY X=1, T=LINE\n1\n2\n0 0\n1 1\n",
    "shared": f"{NAMES}ZONE I=2\n0 0 0.5\n1 0 0.5\n\nZONE I=2, VARSHARELIST=([1]=1)\n2 0.5\n2 -3\n",
    "duplicated": f"{NAMES}ZONE I=2\n0 0 0.5\n1 0 0.5\nZONE I=2, D=(1), F=BLOCK\n2 2 0.5 -3\n",
}


@pytest.mark.parametrize("name", SAME)
def test_every_packing_gives_the_same_table(name):
    sheet = read_tecplot(Text.of(SAME[name], "d.dat"))
    assert is_tecplot(SAME[name])
    assert (sheet.headers[:3], np.transpose(sheet.columns[:3]).tolist()) == (["X", "Y", "T"], TABLE)


def test_zones_have_their_times_and_lines():
    sheet = read_tecplot(
        Text.of(f"{NAMES}ZONE SOLUTIONTIME=0.5\n{POINTS}ZONE SOLUTIONTIME=2\n{POINTS}", "d.dat")
    )
    assert sheet.columns[sheet.aliases["t"]].to_dict() == dict.fromkeys([3, 4, 5, 6], 0.5) | dict.fromkeys(
        [8, 9, 10, 11], 2
    )


@pytest.mark.parametrize(
    "notes",
    [
        "# x: X [mm] Y [mm] T [K]\n",
        'DATASETAUXDATA LengthUnit="mm"\nVARAUXDATA 3 Units="K"\n',
        "# Length unit: mm\n# Temperature unit: K\n",
    ],
)
def test_units_in_comments_and_notes(notes):
    sheet = read_tecplot(Text.of(f"{NAMES}{notes}ZONE I=4\n{POINTS}", "d.dat"))
    assert sheet.headers == ["X [mm]", "Y [mm]", "T [K]"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"ZONE I=5\n{POINTS}", "line 6: the zone ends after 12 numbers.*15"),
        (f"ZONE I=3\n{POINTS}", "calls for 9"),
        ("ZONE\n0 0 1\n1 0\n0 1\n1 1\n", "line 4: it has 2 numbers"),
        ("ZONE I=2\n0 0 1\n1 0 2e\n", "line 4: '2e' is not a number"),
        ("ZONE I=2 J=2 F=BLOCK VARLOCATION=([3]=CELLCENTERED)\n0 1 0 1 0 0 2 2 1\n", "cell centres"),
        ("ZONE I=999999999999 F=BLOCK\n999999999999*1\n", "limit"),
        ("ZONE I=2\n", "ends after 0"),
        ("ZONE I=2\n0\n1\n2\n3\n4\n5\n", "DATAPACKING=BLOCK"),
        ("ZONE I=9\n1 2 3\n4 5 6\n7 8 9\n" + "0 0 0\n" * 6, "DATAPACKING=BLOCK"),
        ("", "no rows"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read_tecplot(Text.of(NAMES + text, "d.dat"))


WORDS = [
    "\n",
    "\n",
    "ZONE",
    "I=2",
    "J=x",
    "N=1",
    "F=BLOCK",
    "D=(1)",
    "=",
    '"',
    "1",
    "2*3",
    "0.5",
    "VARIABLES=",
    "a",
]


@given(st.lists(st.sampled_from(WORDS), max_size=14))
def test_random_words_are_read_or_refused(words):
    try:
        sheet = read_tecplot(Text.of(NAMES + " ".join(words), "d.dat"))
        assert len(sheet.headers) == len(sheet.columns)
    except InputError as error:
        assert "d.dat" in str(error)
