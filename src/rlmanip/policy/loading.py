"""Finds a policy's file, and reads it in any format."""

import json
import os
import re
from pathlib import Path

import numpy as np
import safetensors

from rlmanip import assets
from rlmanip.errors import UsageError, one_line
from rlmanip.policy import layers, network
from rlmanip.policy.base import FILE_NAME, METADATA_KEY, Policy, Setting
from rlmanip.registration import upgrade_env_kwargs

_BUILT_IN_ID = re.compile(r"(?:rlmanip:)?RLManip/(\w+?)(?:Dense)?(-v\d+)")


def shipped_path(name: str) -> Path:
    """Of the trained policy for an id without its namespace, such as "FetchValve-v0"."""
    return assets.DIRECTORY / "policies" / f"{name}.safetensors"


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Load a policy file, the one in a run folder, or the one that ships for an env id."""
    built_in = _BUILT_IN_ID.fullmatch(str(path))
    if built_in is None:
        file = Path(path).expanduser()
        return _read(file / FILE_NAME if file.is_dir() else file)
    file = shipped_path("".join(built_in.groups()))
    if not file.is_file():
        names = ", ".join(sorted(each.stem for each in file.parent.iterdir()))
        raise FileNotFoundError(f"no policy ships for {built_in[0]}, only for {names}")
    policy = _read(file)
    policy.env_id = built_in[0].removeprefix("rlmanip:")
    return policy


def _read(path: Path) -> Policy:
    if not path.is_file():
        raise FileNotFoundError(f"there is no policy file at {path}")
    try:
        if path.suffix.lower() == ".onnx":
            return network.NetworkPolicy(path.read_bytes())
        return _read_safetensors(path)
    except UsageError, OSError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no other base in common
        reason = f"{type(error).__name__}: {one_line(error)}"
        raise UsageError(f"{path} is damaged or not an RLManip policy file: {reason}") from None


def _read_safetensors(path: Path) -> Policy:
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads((file.metadata() or {})[METADATA_KEY])
        version = description["format_version"]
        if version > network.FORMAT_VERSION:
            raise UsageError(
                f"{path} has policy format {version}, and this RLManip reads up to "
                f"{network.FORMAT_VERSION}: upgrade RLManip"
            )
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    for name, values in tensors.items():
        is_a_bound = version == network.FORMAT_VERSION or name.endswith(("low", "high"))
        if (np.isnan(values) if is_a_bound else ~np.isfinite(values)).any():
            raise UsageError(f"{path} is damaged: its {name} is not finite")
    env_id = description["env_id"]
    env_kwargs = upgrade_env_kwargs(env_id, description["env_kwargs"])
    setting = Setting(env_id, env_kwargs, description.get("sensor"))
    if version == network.FORMAT_VERSION:
        graph = tensors.pop(network.GRAPH).tobytes()
        neural = network.NetworkPolicy(graph, tensors)
        neural.env_id, neural.env_kwargs, neural.sensor = setting
        return neural

    stack = [
        (layer["kind"], {name: tensors[f"{index}.{name}"] for name in layer["arrays"]})
        for index, layer in enumerate(description["layers"])
    ]
    policy = layers.LayerPolicy(
        stack,
        tuple(description["input_shape"]),
        tuple(description["action_shape"]),
        setting,
        description.get("action_dtype"),
    )
    policy(np.zeros(policy.input_shape))  # unknown layers and missing arrays fail here
    policy.reset()
    return policy
