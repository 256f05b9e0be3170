from typing import NamedTuple

import pytest

from pyscalar._cli.main import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def pyscalar(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder. Words of a string are arguments."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        try:
            status = main([*words.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Done(status, *capsys.readouterr())

    return run
