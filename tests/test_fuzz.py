import pytest

import pdeinfer
from benchmarks import fuzz
from pdeinfer.data.gather import gather


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_damaged_input_is_read_or_refused():
    tally, faults, _ = fuzz.run(480, 0)
    assert not faults and tally["read"] > 10 and tally["refused"] > 100


def test_a_tecplot_setting_with_no_name_is_refused(tmp_path):
    (tmp_path / "a.dat").write_text('VARIABLES = "x", "y", "u", "v"\nZONE =4, J=3\n0 0 1 1\n')
    with pytest.raises(pdeinfer.InputError):
        gather(pdeinfer.Problem(**fuzz.PLANE), tmp_path / "a.dat")
