import sys

import pytest

from boxseek import cli


@pytest.fixture
def call(monkeypatch, capsys):
    """Runs the command line in this process. Returns the exit status, stdout and stderr."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["boxseek", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
