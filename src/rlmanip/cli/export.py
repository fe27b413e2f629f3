"""`rlmanip export`."""

import dataclasses
from pathlib import Path

from tyro.conf import Suppress

from rlmanip.cli.actor import Actor, ActorFlags
from rlmanip.errors import UsageError
from rlmanip.files import check_can_make, write_new
from rlmanip.policy.network import onnxruntime  # as loaded there, with its telemetry off
from rlmanip.training.export import to_onnx


@dataclasses.dataclass
class ExportFlags(ActorFlags):
    expert: Suppress[bool] = False
    seed: Suppress[int] = 0
    out: Path = Path("policy.onnx")
    """the .onnx file to make"""


def export(flags: ExportFlags) -> None:
    path = check_can_make(flags.out)
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"--out must end in .onnx, not {path.name!r}")
    actor = Actor(flags)
    assert actor.policy is not None
    actor.policy.env_id = actor.env_id
    actor.policy.env_kwargs = actor.env_kwargs
    with actor.make_env()[0] as env:
        graph = to_onnx(actor.policy, env.observation_space)
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    for kind, nodes in ("Input", session.get_inputs()), ("Output", session.get_outputs()):
        for node in nodes:
            print(f"{kind} {node.name}: {node.type}, shape ({', '.join(map(str, node.shape))})")
    print(f"Saved {write_new(path, lambda to: to.write_bytes(graph))}")
