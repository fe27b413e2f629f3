"""The folder of the run that this process makes or resumes, from its claim to its upload."""

import contextlib
import importlib.metadata
import platform
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path

from rlmanip.errors import UsageError, as_command
from rlmanip.training import records, scripts, services
from rlmanip.training.flags import LENGTH_FLAGS, ScriptArgs, as_config

_LIBRARIES = ("rlmanip", "gymnasium", "mujoco", "numpy", "torch")


class RunDir:
    """Flags and logins are checked before anything is written.

    Args:
        held: keeps the folder locked until it closes.

    Attributes:
        config: the flags, as JSON holds them.
        run_id: tells this run from all others, and stays when it is resumed.
        has_finished: whether it has a result, and the flags ask for no more.
    """

    def __init__(self, args: ScriptArgs, held: contextlib.ExitStack):
        flags = args.run
        if flags.upload_model and not flags.save_model:
            raise UsageError("--upload-model needs the policy that --no-save-model leaves out")
        self._args = args
        self._script = scripts.describe(type(args))
        self.config = as_config(args)
        record = records.run_to_resume(flags.run_dir) if flags.resume else {}
        if flags.run_dir and not record:
            records.check_holds_no_run(Path(flags.run_dir).expanduser())
        saved_flags = record.get("args", self.config)
        is_longer = any(self.config.get(flag) != saved_flags.get(flag) for flag in LENGTH_FLAGS)
        self.run_id = record.get("run_id") or secrets.token_hex(4)
        wants_upload = flags.upload_model and (is_longer or "uploaded_to" not in record)
        self._repository = services.create_repository(args, self.run_id) if wants_upload else None

        self.path = records.make(flags.run_dir, f"{args.env_id}__{flags.exp_name}__{args.seed}")
        self.checkpoint = self.path / records.CHECKPOINT
        has_result = (self.path / records.RESULT).exists()
        if has_result and is_longer and not self.checkpoint.exists():
            raise UsageError(
                f"the run in {self.path} has no checkpoint to go on from. To start a new run from "
                f"its policy: {as_command(['--init-from', str(self.path)])}"
            )
        self.has_finished = has_result and not is_longer
        if not self.has_finished:
            held.enter_context(records.locked(self.path))
        if not flags.resume:  # again: another process may have had the folder until now
            records.check_holds_no_run(self.path)
        if self.checkpoint.exists() and not self.has_finished:
            self._note_edit(record)

    @property
    def resume_flags(self) -> str:
        words = ["--resume", "--run-dir", str(self.path)]
        if ":" in self._args.env_id:  # only a module that is typed is imported
            words += ["--env-id", self._args.env_id]
        return as_command(words)

    def record(self, entries: Mapping[str, object]) -> dict:
        """What says which run this is, followed by `entries`."""
        return {
            "format_version": records.FORMAT_VERSION,
            "env_id": self._args.env_id,
            "env_kwargs": self._args.env_kwargs,
            "seed": self._args.seed,
            "run_id": self.run_id,
            "script": self._script,
            "args": self.config,
            "versions": _versions(),
            **entries,
        }

    def write_progress(self, record: Mapping[str, object]) -> None:
        records.write_json(self.path / records.PROGRESS, record)
        (self.path / records.RESULT).unlink(missing_ok=True)  # of a run that now trains further

    def write_result(self, result: Mapping[str, object]) -> None:
        records.write_json(self.path / records.RESULT, result)
        records.tidy(self.path)

    def upload_if_wanted(self) -> None:
        if self._repository:
            services.upload(self._repository, self.path)
            self.write_result(records.run_to_resume(self.path) | {"uploaded_to": self._repository})
            print(f"Uploaded to {self._repository}")

    def _note_edit(self, record: Mapping[str, object]) -> None:
        versions = scripts.versions_after_resuming(record, self._script["version"])
        if versions != self._script["version"]:
            print(f"The script has changed since this run began. Its version is {versions}.")
        self._script["version"] = versions


def _versions() -> dict[str, str]:
    loaded = [name for name in _LIBRARIES if name in sys.modules]
    versions = {name: importlib.metadata.version(name) for name in loaded}
    return {"python": platform.python_version(), **versions}
