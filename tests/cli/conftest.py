from pathlib import Path

import pytest

from pdeinfer.cli.main import main

DECAY = 'fields = ["c"]\nequations = ["c_t = -c"]\nconditions = ["c = 1 at t = 0"]\n[domain]\nt = [0, 2]\n'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with p.toml and d.csv, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(DECAY)
    Path("d.csv").write_text("t,c\n0.5,0.61\n1,0.36\n1.5,0.23\n")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run
