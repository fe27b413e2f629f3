"""Where model files live: our own, and the Fetch robot's."""

import importlib.util
from pathlib import Path

DIRECTORY = Path(__file__).parent


def fetch_directory() -> Path:
    """The Fetch models in the installed gymnasium-robotics, which is too slow to import."""
    package = importlib.util.find_spec("gymnasium_robotics")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The Fetch model needs: pip install gymnasium-robotics")
    return Path(package.origin).parent / "envs" / "assets" / "fetch"
