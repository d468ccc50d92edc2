import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import filelock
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


WRITER = """
import sys
from pdeinfer.output import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


def half_written(path):
    """Another process, which finishes the file when its input is closed."""
    run = subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    run.stdout.readline()
    return run


def write(path, text="ours"):
    with replacing(path) as draft:
        draft.write_text(text)


def test_a_killed_run_is_cleared_up_and_a_live_one_is_left_alone(tmp_path):
    (tmp_path / "download.part").touch()
    (tmp_path / ".notes.part").touch()
    with half_written(tmp_path / "same.csv") as live, half_written(tmp_path / "other.csv") as killed:
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.glob("*.part"))) == 4
        write(tmp_path / "same.csv")
        assert len(list(tmp_path.glob("*.part"))) == 3
    assert live.returncode == 0 and (tmp_path / "same.csv").read_text() == "theirs"
    assert {path.name for path in tmp_path.iterdir()} == {"same.csv", "download.part", ".notes.part"}


def test_many_writers_at_once_lose_no_draft(tmp_path):
    names = [f"{number % 5}.csv" for number in range(100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [tmp_path / name for name in names], names))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: name for name in names}


def test_a_file_system_without_locks_is_written_and_not_cleared(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    (tmp_path / ".0123456789ab.part").touch()
    write(tmp_path / "r.csv")
    assert {path.name for path in tmp_path.iterdir()} == {"r.csv", ".0123456789ab.part"}
