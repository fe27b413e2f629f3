"""To import a module is to run it, so a file that someone sent may not ask for that."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rlmanip.errors import UsageError, as_command
from rlmanip.training.envs import find_spec, is_task


class UntypedImportError(UsageError):
    """Its arguments are the words with which the user would ask for the import themselves."""

    def explained(self, command: Sequence[str]) -> UsageError:
        if not "".join(self.args).isprintable():
            return UsageError(f"this file names a module that cannot be one: {self.args!r}")
        return UsageError(
            "this file names a module, and only one that you type is imported. If you trust it, "
            f"run: {as_command([*command, *self.args])}"
        )


def check_imports_were_typed(
    env_id: str, env_kwargs: Mapping[str, Any], typed_id: str | None, typed: Mapping[str, Any]
) -> None:
    missing = []
    if ":" in env_id and env_id != typed_id and not _imports_nothing_new(env_id):
        missing += ["--env-id", env_id]
    for key in ("task", "robot"):
        name = env_kwargs.get(key)
        is_untyped = isinstance(name, str) and key not in typed and not _imports_nothing_new(name)
        # To other envs, these are no modules.
        if is_untyped and (missing or is_task(find_spec(env_id))):
            missing += ["--env-kwargs", f"{key}={name}"]
    if missing:
        raise UntypedImportError(*missing)


def _imports_nothing_new(name: str) -> bool:
    module = name.strip().rpartition(":")[0]
    return (
        name in ("fetch", "panda")
        or module in sys.modules
        or module.startswith("rlmanip.envs.tasks.")
    )
