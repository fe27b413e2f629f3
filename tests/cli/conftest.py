import pytest

from rlmanip.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, *words):
        main([*line.split(), *words])
        return capsys.readouterr().out

    return command
