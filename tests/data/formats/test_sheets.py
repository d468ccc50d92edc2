from pathlib import Path

import pytest

from pdeinfer import InputError
from pdeinfer.data.formats.sheets import tables_of

LEFTOVERS = ["~$a.csv", ".~lock.a.csv#", "._a.csv", "a.csv~", "#a.csv#", ".DS_Store", "Thumbs.db"]
TABLES = [".b.csv", "a.csv", "~c.csv"]


@pytest.fixture
def folder(tmp_path):
    for name in [*LEFTOVERS, *TABLES]:
        (tmp_path / name).touch()
    (tmp_path / "old.csv").mkdir()
    return tmp_path


def names(given, folder):
    return [path.name for path in tables_of(given, folder, 100)]


def test_leftovers_are_passed_over_in_patterns_and_lists(folder):
    assert names("*", folder) == names("*.csv", folder) == ["a.csv", "~c.csv"]
    assert names([*LEFTOVERS, *TABLES], folder) == TABLES


@pytest.mark.parametrize("given", ["~$a.csv", "~$*"])
def test_a_lock_file_alone_is_named_as_one(folder, given):
    with pytest.raises(InputError, match="lock"):
        names(given, folder)


def test_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    assert tables_of("~/a.*v", Path("elsewhere"), 100) == [folder / "a.csv"]
