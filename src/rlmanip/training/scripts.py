"""Scripts as files: where the baselines are, and which script made a run."""

import hashlib
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import rlmanip
from rlmanip.errors import UsageError


def baselines() -> dict[str, Path]:
    """The scripts by name: inside the installed package, or beside it in a checkout."""
    package = Path(rlmanip.__file__).parent
    installed = package / "baselines"
    folder = installed if installed.is_dir() else package / "../../baselines"
    return {path.stem: path.resolve() for path in sorted(folder.glob("*.py"))}


def find_script(name: str) -> Path:
    """A script of the user's, by path, or a baseline, by name."""
    if (path := Path(name).expanduser()).is_file():
        return path.resolve()
    if (stem := name.removeprefix("baselines/").removesuffix(".py")) in (known := baselines()):
        return known[stem]
    raise UsageError(f"{name!r} is neither a file nor one of the baselines: {', '.join(known)}")


def version_of(script: Path) -> str:
    """A short name for a script's text, whichever line endings it was saved with."""
    return hashlib.sha256(script.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:8]


def describe(flags: type) -> dict[str, str | None]:
    """The name and version of the script that defines these flags. A notebook has neither."""
    file = getattr(sys.modules.get(flags.__module__), "__file__", None)
    if file is None or not Path(file).is_file():
        return {"name": None, "version": None}
    return {"name": Path(file).stem, "version": version_of(Path(file))}


def versions_after_resuming(record: Mapping[str, Any], version: str | None) -> str | None:
    """All versions that have had a part in a run, such as 12ff35b5+bd2ba4d9."""
    earlier = record.get("script", {}).get("version")
    if version in (None, _latest_version(record)):
        return earlier
    return f"{earlier or 'unknown'}+{version}"


def check_made(record: Mapping[str, Any], args_type: type, flags: Collection[str]) -> None:
    """That this record's run is by the script with these flags: as it is, renamed or edited."""
    own = describe(args_type)
    if "script" in record:
        name = record["script"]["name"]
        is_own = name == own["name"] or _latest_version(record) == own["version"]
    else:  # 0.1.0 kept only --exp-name, which is the script's name unless it was given
        name = record["args"]["exp_name"]
        is_own = name == own["name"] or name not in baselines()
    saved_flags = {flag for flag, value in record["args"].items() if value is not None}
    if not is_own or saved_flags.difference(flags):
        raise UsageError(f"this run was made by another script, {name}: resume it with that one")


def _latest_version(record: Mapping[str, Any]) -> str:
    return (record.get("script", {}).get("version") or "").rpartition("+")[2]
