import pytest

from helpers import ROOT, SPARSE_IDS


def test_list_and_baseline(run):
    listing = run("list")
    assert all(env_id in listing for env_id in SPARSE_IDS)
    assert "| 150 " in next(line for line in listing.splitlines() if "MultiTurn" in line)
    row = next(line for line in listing.splitlines() if "PandaValveTilted-v0" in line)
    assert [cell.strip() for cell in row.split("|")[3:-1]] == ["7", "50", "pose", "0.1"]
    for script in (ROOT / "baselines").glob("*.py"):
        assert run("baseline", script.name) == script.read_text(encoding="utf-8")


def test_baseline_is_saved_as_a_new_file(run, tmp_path):
    run("baseline sarsa --out mine.py")
    assert (tmp_path / "mine.py").read_bytes() == (ROOT / "baselines/sarsa.py").read_bytes()
    with pytest.raises(SystemExit, match="exists already"):
        run("baseline cacla --out mine.py")
