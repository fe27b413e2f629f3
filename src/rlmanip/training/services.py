"""Weights & Biases and the Hugging Face Hub. A wrong login or name is found before training."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlmanip.errors import UsageError, import_extra, one_line
from rlmanip.policy import FILE_NAME
from rlmanip.training.flags import ScriptArgs
from rlmanip.training.records import LEARNING_CURVE, RESULT

_UPLOADED_FILES = [FILE_NAME, RESULT, LEARNING_CURVE, "videos/*"]
_LONGEST_NAME = 96  # of a repository


def public_name(args: ScriptArgs, run_id: str) -> str:
    """A run's name outside its folder. Those of a sweep differ only in their parents."""
    name = f"{args.env_id}__{args.run.exp_name}__{args.seed}__{run_id}"
    return re.sub(r"[^A-Za-z0-9-]|-(?=-)", "_", name)[-_LONGEST_NAME:].lstrip("-")


def start_tracking(args: ScriptArgs, config: Mapping[str, Any], folder: Path, run_id: str) -> Any:
    wandb = import_extra("wandb", "track")
    with _explained("--track cannot reach Weights & Biases"):
        tracker = wandb.init(
            project=args.run.wandb_project_name,
            entity=args.run.wandb_entity,
            name=public_name(args, run_id),
            id=run_id,
            resume="allow",
            dir=folder,
            config=dict(config),
            allow_val_change=True,  # --resume itself is in the config
            save_code=True,
        )
    tracker.define_metric("*", step_metric="global_step")
    return tracker


def create_repository(args: ScriptArgs, run_id: str) -> str:
    hub, name = import_extra("huggingface_hub", "track"), public_name(args, run_id)
    with _explained("--upload-model cannot make its repository"):
        full_name = f"{args.run.hf_entity}/{name}" if args.run.hf_entity else name
        return str(hub.create_repo(full_name, private=True, exist_ok=True).repo_id)


def upload(repository: str, folder: Path) -> None:
    hub = import_extra("huggingface_hub", "track")
    with _explained(f"the run is saved in {folder}, and --resume tries again to upload it"):
        hub.upload_folder(repo_id=repository, folder_path=folder, allow_patterns=_UPLOADED_FILES)


@contextlib.contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # of the network, the login or the service, in many types
        raise UsageError(f"{failure}: {one_line(error)}") from None
