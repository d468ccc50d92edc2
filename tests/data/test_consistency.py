"""Measurements that cannot have the errors that are stated."""

import re

import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather

TOTAL = {"kind": "counts", "cumulative": True}


def growth(noise, **entries):
    data = {"noise": {"n": noise}}
    return Problem(fields="n", equations="n_t = n", domain={"t": [0, 9]}, data=data, **entries)


@pytest.mark.parametrize(
    ("noise", "times", "values", "message"),
    [
        ({"kind": "counts"}, [1, 2, 3], [0, -1, 2], "row 2: n is -1, and counts cannot be negative"),
        ({"kind": "counts"}, [1, 2, 3], [0, 1, 2.5], "row 3: n is 2.5, and counts are whole"),
        ({"kind": "lognormal"}, [1, 2, 3], [1, 0, 2], "row 2: n is 0, and log-normal values are positive"),
        (TOTAL, [3, 1, 2], [4, 1, 5], "row 1: n is 4, which is less than the row before"),
        (TOTAL, [1, 2, 2], [1, 3, 2], "row 3: n is 2, and another row gives"),
        ({"cumulative": True}, [1, 2], ["<1", "3"], "row 1: n is 1, as a limit of detection"),
        ({"kind": "lognormal", "cumulative": True}, [1, 2], [3, 3], "row 2: n is 3, as in the row before"),
    ],
)
def test_the_row_that_breaks_a_statement_is_named(noise, times, values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        gather(growth(noise), {"t": times, "n": values})


def test_what_a_statement_allows_is_read():
    gather(growth({"kind": "lognormal", "below": 0.5}), {"t": [1, 2], "n": [0, 2]})
    gather(growth({"kind": "counts"}), {"t": [1, 2], "n": ["<0.5", "2"]})
    gather(growth({"cumulative": True}), {"t": [1, 2], "n": [2, 1.9]})
    gather(growth(TOTAL), {"t": [1, 1, 2, 2, 2], "n": [7, 1, 8, 1, 1], "sensor": list("ababb")})


def test_a_column_of_sds_follows_the_kind():
    table = {"t": [1, 2], "n [mg]": [1000, 2000], "n_sd": [0.1, 0.2]}
    data = gather(growth({"kind": "lognormal"}, units={"n": "g"}), table)
    assert data.quantities["n"].sd.tolist() == [0.1, 0.2]
    assert "ignored 'n_sd'" in gather(growth({"kind": "counts"}), table).notes[0]
    with pytest.raises(InputError, match="has no unit"):
        gather(growth({"kind": "lognormal"}), {"t": [1], "n": [1], "n_sd [mg]": [0.1]})
