"""The folder of the run that this process makes or resumes, from its claim to its upload."""

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlmanip.errors import UsageError, as_command
from rlmanip.training import records as folder
from rlmanip.training import scripts, services
from rlmanip.training.flags import RunFlags

_LIBRARIES = ("rlmanip", "gymnasium", "mujoco", "numpy", "torch")


class RunFolder:
    """Flags and logins are checked before anything is written.

    Args:
        held: keeps the folder locked until it closes.

    Attributes:
        config: the flags, as JSON holds them.
        run_id: tells this run from all others, and stays when it is resumed.
    """

    def __init__(self, args: RunFlags, held: contextlib.ExitStack):
        if args.upload_model and not args.save_model:
            raise UsageError("--upload-model needs the policy that --no-save-model leaves out")
        self._args, self._script = args, scripts.describe(type(args))
        self.config = json.loads(json.dumps(dataclasses.asdict(args), default=str))
        record = folder.run_to_resume(args.run_dir) if args.resume else {}
        if record:
            folder.check_same_flags(self.config, record)
        elif args.run_dir:
            folder.check_holds_no_run(Path(args.run_dir).expanduser())
        self.run_id = record.get("run_id") or secrets.token_hex(4)
        wants_upload = args.upload_model and "uploaded_to" not in record
        self._repository = services.create_repository(args, self.run_id) if wants_upload else None

        self.path = folder.make(args.run_dir, f"{args.env_id}__{args.exp_name}__{args.seed}")
        if not self.has_finished:
            held.enter_context(folder.locked(self.path))
        if not args.resume:  # again: another process may have had the folder until now
            folder.check_holds_no_run(self.path)
        if (self.path / folder.CHECKPOINT).exists():
            self._note_edit(record)

    @property
    def has_finished(self) -> bool:
        return (self.path / folder.RESULT).exists()

    @property
    def resume_flags(self) -> str:
        words = ["--resume", "--run-dir", str(self.path)]
        if ":" in self._args.env_id:  # only a module that is typed is imported
            words += ["--env-id", self._args.env_id]
        return as_command(words)

    def record(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        """What says which run this is, followed by `entries`."""
        return {
            "format_version": folder.FORMAT_VERSION,
            "env_id": self._args.env_id,
            "env_kwargs": self._args.env_kwargs,
            "seed": self._args.seed,
            "run_id": self.run_id,
            "script": self._script,
            "args": self.config,
            "versions": _versions(),
            **entries,
        }

    def write_progress(self, record: Mapping[str, Any]) -> None:
        folder.write_json(self.path / folder.PROGRESS, record)

    def write_result(self, result: Mapping[str, Any]) -> None:
        folder.write_json(self.path / folder.RESULT, result)
        folder.tidy(self.path)

    def upload_if_wanted(self) -> None:
        if self._repository:
            services.upload(self._repository, self.path)
            self.write_result(folder.run_to_resume(self.path) | {"uploaded_to": self._repository})
            print(f"Uploaded to {self._repository}")

    def _note_edit(self, record: Mapping[str, Any]) -> None:
        versions = scripts.versions_after_resuming(record, self._script["version"])
        if versions != self._script["version"]:
            print(f"The script has changed since this run began. Its version is {versions}.")
        self._script["version"] = versions


def _versions() -> dict[str, str]:
    loaded = [name for name in _LIBRARIES if name in sys.modules]
    versions = {name: importlib.metadata.version(name) for name in loaded}
    return {"python": platform.python_version(), **versions}
