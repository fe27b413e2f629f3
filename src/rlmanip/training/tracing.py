"""Turns a torch module into the ONNX graph of a policy."""

import contextlib
import inspect
import io
import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from unittest import mock

import numpy as np
import onnx
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlmanip.errors import UsageError, check_finite, one_line
from rlmanip.policy import Setting, network
from rlmanip.policy.base import METADATA_KEY
from rlmanip.policy.network import PLAIN_INPUT, NetworkPolicy
from rlmanip.training.torch_utils import Tensors

_OPSET = 18  # the oldest that both of torch's exporters write
_TRACED_ROWS = 2
_CHECKED_ROWS = 7  # another number, so that a batch size which was traced as a constant shows
_CHECKED_STEPS = 3
_LONGEST_REASON = 300  # characters


class FlatPolicy(nn.Module):
    """A policy with only tensors as its inputs and outputs, each with the batch axis first."""

    def __init__(self, policy: nn.Module, observation: Tensors):
        super().__init__()
        self.policy = policy
        self.reads_dicts = isinstance(observation, dict)
        entries = observation if isinstance(observation, dict) else {PLAIN_INPUT: observation}
        self.entry_names = list(entries)
        self.entries = list(entries.values())
        self.batch_axes: list[int] = []  # of the parts of the memory
        self.empty_memory: list[Tensor] = []
        if "memory" in inspect.signature(policy.forward).parameters:
            self._measure_memory()
        self.memory_names = [f"memory_{index}" for index in range(len(self.batch_axes))]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        observation = self.observation_of(inputs)
        if not self.batch_axes:
            return (self.policy(observation),)
        memory = zip(inputs[len(self.entries) :], self.batch_axes, strict=True)
        parts = tuple(part.transpose(0, axis).contiguous() for part, axis in memory)
        action, after = self.policy(observation, memory=parts[0] if self.has_one_part else parts)
        memory = zip(_parts(after), self.batch_axes, strict=True)
        return action, *(part.transpose(0, axis) for part, axis in memory)

    def observation_of(self, inputs: Sequence[Tensor]) -> Tensors:
        return dict(zip(self.entry_names, inputs, strict=False)) if self.reads_dicts else inputs[0]

    def example(self, count: int) -> tuple[Tensor, ...]:
        """Inputs for `count` envs at their episodes' start."""
        inputs = self.entries + self.empty_memory
        return tuple(rows[torch.arange(count) % len(rows)] for rows in inputs)

    def _measure_memory(self) -> None:
        """The batch axis is the one that grows with the batch. In `nn.LSTM`, it is the second."""
        _, small = self.policy(self.observation_of(self.example(2)), memory=None)
        _, large = self.policy(self.observation_of(self.example(3)), memory=None)
        self.has_one_part = isinstance(small, Tensor)
        for part, larger in zip(_parts(small), _parts(large), strict=True):
            axes = np.flatnonzero(np.not_equal(part.shape, larger.shape)).tolist()
            if len(axes) != 1:
                raise UsageError("each tensor of a policy's memory needs one batch axis")
            self.batch_axes.append(axes[0])
            self.empty_memory.append(torch.zeros_like(part).transpose(0, axes[0]))


@torch.no_grad()
def trace(policy: nn.Module, observation: Tensors, description: str) -> bytes:
    """The graph, checked to act as `policy` does on a batch of observations."""
    flat = FlatPolicy(policy, observation).eval()
    expected = _actions_of(flat, _CHECKED_ROWS)
    _check_is_a_function(flat, expected)
    for exporter in (_export_by_tracing, _export_by_compiling):
        try:
            with _quiet():
                graph = _completed(exporter(flat), flat, description)
            _check(NetworkPolicy(graph), flat, expected)
        except Exception as error:  # each operator fails in its own way
            failure = error
        else:
            return graph
    raise UsageError(
        f"the policy cannot be saved as ONNX: {_reason(failure)}. Its forward may use only torch's "
        "operators, may not branch on a tensor's value, and must treat a memory of None as zeros"
    )


def describe(setting: Setting, observation_space: spaces.Space) -> str:
    is_numbered = isinstance(observation_space, spaces.Discrete)
    description = {
        "format_version": network.FORMAT_VERSION,
        **setting._asdict(),
        "reads_dicts": isinstance(observation_space, spaces.Dict),
        "num_states": spaces.flatdim(observation_space) if is_numbered else None,
    }
    return json.dumps(description)


def _export_by_tracing(flat: FlatPolicy) -> onnx.ModelProto:
    """This takes milliseconds, but knows fewer operators."""
    inputs, outputs = _names(flat)
    file = io.BytesIO()
    # A branch on a tensor's value would be traced as if it always went one way.
    warnings.filterwarnings("error", "Converting a tensor to a", module=r"(?!torch\.)")
    torch.onnx.export(
        flat,
        flat.example(_TRACED_ROWS),
        file,  # type: ignore[arg-type]
        input_names=inputs,
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
        opset_version=_OPSET,
        dynamo=False,
    )
    return onnx.load_from_string(file.getvalue())


def _export_by_compiling(flat: FlatPolicy) -> onnx.ModelProto:
    """This takes about a second."""
    inputs, outputs = _names(flat)
    program = torch.onnx.export(
        flat,
        flat.example(_TRACED_ROWS),
        input_names=inputs,
        output_names=outputs,
        dynamic_shapes=(tuple({0: "batch"} for _ in inputs),),
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the user's paths
    return model


def _completed(model: onnx.ModelProto, flat: FlatPolicy, description: str) -> bytes:
    """With every input, also one that the network ignores, and with every shape spelled out."""
    inputs, outputs = _names(flat)
    example = flat.example(1)
    del model.graph.input[:], model.graph.output[:]
    model.graph.input.extend(map(_value_info, inputs, example, strict=True))
    model.graph.output.extend(map(_value_info, outputs, flat(*example), strict=True))
    onnx.helper.set_model_props(model, {METADATA_KEY: description})
    return model.SerializeToString()


def _actions_of(flat: FlatPolicy, count: int) -> np.ndarray:
    """Of the first steps of an episode in which the observation stays the same."""
    observation = flat.observation_of(flat.example(count))
    actions = []
    memory = None
    for _ in range(_CHECKED_STEPS if flat.batch_axes else 1):
        if flat.batch_axes:
            action, memory = flat.policy(observation, memory=memory)
        else:
            action = flat.policy(observation)
        if not isinstance(action, Tensor):
            raise UsageError(
                "a policy's forward(observation) must return the env's action alone, and "
                "forward(observation, memory=None) the action and the next memory"
            )
        check_finite(action.numpy(), "the network's outputs")
        actions.append(action.numpy())
    return np.array(actions)


def _check_is_a_function(flat: FlatPolicy, expected: np.ndarray) -> None:
    """Or an evaluation could not be repeated, with the same or another number of envs."""
    if not np.array_equal(_actions_of(flat, _CHECKED_ROWS), expected):
        raise UsageError(
            "a policy's forward must be deterministic, and keep no state but its memory: "
            "sample actions in another method"
        )
    alone = _actions_of(flat, 1)
    if alone.ndim != expected.ndim or not _are_close(alone, expected[:, :1]):
        raise UsageError(
            "a policy's forward must give each row of a batch the action that it gives it alone, "
            "with the batch axis first"
        )


def _check(policy: NetworkPolicy, flat: FlatPolicy, expected: np.ndarray) -> None:
    observation = flat.observation_of(flat.example(_CHECKED_ROWS))
    for action in expected:
        if not _are_close(policy(observation), action):
            raise ValueError("the graph acts differently")


def _are_close(actions: np.ndarray, expected: np.ndarray) -> bool:
    return np.allclose(actions, expected, rtol=1e-3, atol=1e-3)


def _reason(failure: BaseException) -> str:
    """Torch wraps the cause in pages of advice."""
    while failure.__cause__:
        failure = failure.__cause__
    return one_line(failure).partition(". ")[0][:_LONGEST_REASON]


def _names(flat: FlatPolicy) -> tuple[list[str], list[str]]:
    outputs = ["action", *(f"next_{name}" for name in flat.memory_names)]
    return flat.entry_names + flat.memory_names, outputs


def _value_info(name: str, example: Tensor) -> onnx.ValueInfoProto:
    kind = onnx.helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
    return onnx.helper.make_tensor_value_info(name, kind, ["batch", *example.shape[1:]])


def _parts(memory: Tensor | Sequence[Tensor]) -> list[Tensor]:
    parts = [memory] if isinstance(memory, Tensor) else list(memory)
    if not all(isinstance(part, Tensor) for part in parts):
        raise UsageError("a policy's memory must be a tensor, or a tuple of tensors")
    return parts


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of much that `_check` rules out."""
    logging.disable(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stderr(io.StringIO()),
            # With its log on, tracing prints the whole graph at an operator that it does not know.
            mock.patch.object(torch._C, "_jit_set_onnx_log_enabled", create=True),
        ):
            yield
    finally:
        logging.disable(logging.NOTSET)
