"""Runs baseline scripts as a user would, and reads their results."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

BASELINES = Path(__file__).parent.parent / "baselines"


def train(script: str, task: str, seed: int, folder: Path, *flags: str) -> dict[str, Any]:
    """The result of one run. A run that has finished in `folder` is not repeated."""
    if not (folder / "result.json").exists():
        command = [sys.executable, BASELINES / f"{script}.py", "--run-dir", folder, *flags]
        command += ["--env-id", f"RLManip/Fetch{task}-v0", "--seed", str(seed)]
        process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if process.returncode:
            sys.exit(process.stderr)
    return json.loads((folder / "result.json").read_text())


def first_at(result: dict[str, Any], success_rate: float, key: str) -> float:
    """The "step" or "seconds" of the first evaluation that reached `success_rate`."""
    return next((p[key] for p in result["curve"] if p["success_rate"] >= success_rate), np.inf)


def percentages(results: list[dict[str, Any]]) -> str:
    return ", ".join(f"{100 * result['success_rate']:.1f}" for result in results)
