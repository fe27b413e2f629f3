"""Policy format 2: any network, as an ONNX graph that ONNX Runtime runs."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from rlmanip.errors import UsageError
from rlmanip.policy.base import METADATA_KEY, Observation, Policy, Setting

# Its official builds report to Microsoft, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

FORMAT_VERSION = 2
GRAPH = "policy.onnx"  # its name among the file's tensors
PLAIN_INPUT = "observation"  # of an env whose observations are not dicts


class NetworkPolicy(Policy):
    """The graph's inputs are the observation's entries and then the memory. Its outputs are the
    action and then the next memory. Each has a batch axis first.

    Attributes:
        graph: an ONNX file's bytes, whose metadata says where it was trained.
        weights: the torch module's `state_dict`, for `--init-from`. Acting does not use them.
    """

    def __init__(self, graph: bytes, weights: Mapping[str, np.ndarray] | None = None):
        self.graph = graph
        self.weights = dict(weights or {})
        self._session = _start_session(graph)
        description = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        self._description = description
        super().__init__(Setting(*(description[name] for name in Setting._fields)))
        self.num_states = description["num_states"]
        self._reads_dicts = description["reads_dicts"]
        inputs = self._session.get_inputs()
        num_entries = len(inputs) - len(self._session.get_outputs()[1:])
        self._entries = {each.name: _shape_and_type(each) for each in inputs[:num_entries]}
        self._memory_parts = {each.name: _shape_and_type(each) for each in inputs[num_entries:]}
        self.has_memory = bool(self._memory_parts)

    @property
    def description(self) -> str:
        """The file's metadata, with the setting as it is now."""
        return json.dumps(self._description | self.setting._asdict())

    def __call__(self, observation: Observation) -> np.ndarray:
        entries = self._entries_of(observation)
        inputs = {}
        for name, (shape, dtype) in self._entries.items():
            given = np.asarray(entries[name], dtype)
            batch_shape = self._batch_shape(given, shape)
            inputs[name] = given.reshape(-1, *shape)
        count = math.prod(batch_shape)
        if not self._memory or len(self._memory[0]) != count:
            parts = self._memory_parts.values()
            self._memory = [np.zeros((count, *shape), dtype) for shape, dtype in parts]
        inputs |= zip(self._memory_parts, self._memory, strict=True)
        action, *self._memory = self._session.run(None, inputs)
        if np.isnan(action).any() and all(np.isfinite(rows).all() for rows in inputs.values()):
            raise UsageError(f"this policy for {self.env_id} is damaged: its action is not finite")
        return action.reshape(batch_shape + action.shape[1:])[()]

    def __reduce__(self) -> tuple:
        """A session cannot be pickled, so a copy starts its own."""
        state = self.setting._asdict() | {"_memory": self._memory}
        return NetworkPolicy, (self.graph, self.weights), state

    def save(self, path: Path) -> None:
        tensors = self.weights | {GRAPH: np.frombuffer(self.graph, np.uint8)}
        path.write_bytes(safetensors.numpy.save(tensors, {METADATA_KEY: self.description}))

    def _entries_of(self, observation: Observation) -> Mapping:
        if isinstance(observation, Mapping):
            if self._reads_dicts and observation.keys() >= self._entries.keys():
                return observation
            given = str(list(observation))
        elif self._reads_dicts:
            given = "a plain array"
        elif isinstance(observation, tuple):  # of a Tuple space, whose batch is a tuple of arrays
            return {PLAIN_INPUT: np.stack(observation, axis=-1)}
        else:
            return {PLAIN_INPUT: observation}
        wanted = list(self._entries) if self._reads_dicts else "a plain array"
        raise ValueError(
            f"this policy, trained on {self.env_id}, cannot read {given}: it needs {wanted}"
        )


def _start_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more would spin on the cores that the simulation needs
    options.log_severity_level = 4  # its errors are raised, too
    # A graph may name files to read its weights from. No file lies under this folder.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def _shape_and_type(node: onnxruntime.NodeArg) -> tuple[tuple[int, ...], np.dtype]:
    name = node.type.removeprefix("tensor(").removesuffix(")")
    return tuple(node.shape[1:]), np.dtype("float32" if name == "float" else name)
