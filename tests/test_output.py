import pytest

from pdeinfer import InputError
from pdeinfer.output import replacing


@pytest.mark.parametrize(
    ("raised", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), InputError)]
)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, raised, seen):
    (tmp_path / "r.nc").write_text("earlier")
    with pytest.raises(seen), replacing(tmp_path / "r.nc") as draft:
        draft.write_text("half")
        raise raised
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_link_and_a_private_mode_are_kept(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)
