"""Where model files live: our own, and the robots' meshes."""

import importlib.util
from pathlib import Path

DIRECTORY = Path(__file__).parent


def robotics_directory() -> Path:
    """The models in the installed gymnasium-robotics, which is too slow to import."""
    package = importlib.util.find_spec("gymnasium_robotics")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The robots' models need: pip install gymnasium-robotics")
    return Path(package.origin).parent / "envs" / "assets"
