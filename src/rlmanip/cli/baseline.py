"""`rlmanip baseline`."""

import shutil
from pathlib import Path

from rlmanip.files import check_can_make, write_new
from rlmanip.training.scripts import find_script


def print_baseline(name: str, /, out: Path | None = None) -> None:
    """Print a baseline script, or save a copy to change.

    Args:
        name: the script's name, such as ppo_continuous
        out: a new file to save the script as, instead of printing it
    """
    script = find_script(name)
    if out is None:
        print(script.read_text(encoding="utf-8"), end="")
    else:
        saved = write_new(check_can_make(out), lambda to: shutil.copyfile(script, to))
        print(f"Saved {saved}")
