import numpy as np
import pytest

from pdeinfer.data.formats.sheet import Wanted
from pdeinfer.data.formats.sheets import sheet_of
from pdeinfer.data.formats.text import Text, decode

MARKS = {"cp1252": "", "utf-8": "", "utf-8-sig": "", "utf-16-le": "\ufeff", "utf-16-be": "\ufeff"}


@pytest.mark.parametrize("encoding", MARKS)
@pytest.mark.parametrize("count", [1, 30_000])
def test_short_and_long_tables_in_every_encoding(tmp_path, encoding, count):
    text = "x [µm]\tT [°C]\r\n" + "".join(f"{k}.25\t{k % 7}.125\r\n" for k in range(count))
    (tmp_path / "d.txt").write_bytes((MARKS[encoding] + text).encode(encoding))
    sheet = sheet_of(tmp_path / "d.txt", Wanted(["x", "T"]))
    assert sheet.headers == ["x [µm]", "T [°C]"]
    np.testing.assert_equal(sheet.columns[0].to_numpy(), np.arange(count) + 0.25)


@pytest.mark.parametrize("encoding", MARKS)
def test_random_short_headers_are_not_taken_for_another_code_page(encoding):
    rng = np.random.default_rng(0)
    words = ["T (°C)", "x [µm]", "Länge", "m²", "‰", "ø", "température", "±", "€", "m³/h", "ß", "°", "t"]
    for _ in range(100):
        text = str(rng.choice([",", "\t", " "])).join(rng.choice(words, rng.integers(1, 4))) + "\n1,2\n"
        assert decode((MARKS[encoding] + text).encode(encoding))[0] == text


@pytest.mark.parametrize("shift", range(3))
def test_the_top_of_a_long_file_ends_between_characters(tmp_path, shift):
    (tmp_path / "d.txt").write_text(" " * shift + "°C\n" + "1,€€€€\n" * 40_000, "utf-8")
    assert Text.open(tmp_path / "d.txt", "d.txt").top.startswith(" " * shift + "°C\n1,€")


def test_windows_letters_that_first_show_deep_in_a_file(tmp_path):
    (tmp_path / "d.txt").write_text("x,u,site\n" + "1.25,2.5,Bonn\n" * 40_000 + "3,4,Köln\n", "cp1252")
    assert sheet_of(tmp_path / "d.txt", Wanted(["x"])).columns[2].iloc[-1] == "Köln"
