"""A script's torch module as the policy that a run saves, or starts from a saved one."""

import copy

import numpy as np
import onnx
import torch
from gymnasium.vector import VectorEnv
from onnx.compose import add_prefix
from torch import Tensor, nn

from rlmanip.errors import UsageError, check_finite
from rlmanip.policy import Policy, Setting
from rlmanip.policy.layers import LayerPolicy
from rlmanip.policy.network import NetworkPolicy
from rlmanip.training import old_policies, tracing
from rlmanip.training.envs import EnvInfo, describe_env
from rlmanip.training.evaluation import EVALUATION_SEED
from rlmanip.training.export import to_onnx
from rlmanip.training.torch_utils import Tensors, as_tensors


class TorchPolicy:
    """A `PolicySource` whose module maps the env's observations to the env's actions."""

    def __init__(self, module: nn.Module):
        self.module = module
        self.generators: object = _Generators()

    def export(self, setting: Setting, envs: VectorEnv) -> Policy:
        description = tracing.describe(setting, envs.single_observation_space)
        module = copy.deepcopy(self.module).cpu()
        for parameter in module.parameters():  # an argmax would hide it from the actions
            check_finite(parameter.detach().numpy(), "the network's weights")
        with torch.random.fork_rng(devices=[]):  # saving must not change what is learned
            graph = self._trace(module, _observe(envs), description)
        weights = {
            name: tensor.contiguous().numpy()
            for name, tensor in module.state_dict().items()
            if not tensor.isnan().any()  # the graph was checked, so it does without these
        }
        return NetworkPolicy(graph, weights)

    def start_from(self, policy: Policy, envs: VectorEnv) -> None:
        if isinstance(policy, LayerPolicy):
            weights = old_policies.weights_for(self.module, policy, _observe(envs))
        else:
            weights = policy.weights if isinstance(policy, NetworkPolicy) else {}
        if not weights:
            raise UsageError("it holds no weights that this script's network can take")
        own = self.module.state_dict()
        for name in filter(own.__contains__, weights):
            if weights[name].shape != own[name].shape:
                raise UsageError(
                    f"its {name} has the shape {weights[name].shape}, and this script's "
                    f"{tuple(own[name].shape)}: give the network's flags that it was trained with"
                )
        tensors = {name: torch.tensor(values) for name, values in weights.items()}
        self.module.load_state_dict(tensors, strict=False)

    def _trace(self, module: nn.Module, observation: Tensors, description: str) -> bytes:
        return tracing.trace(module, observation, description)


class PerceptionPolicy(TorchPolicy):
    """A module that estimates the state, and a saved policy that acts on the estimate, as one.

    Args:
        module: maps the env's observations to a dict of the vectors that `policy` reads.
        env_id: of an env that observes such dicts.
    """

    def __init__(self, module: nn.Module, policy: Policy, env_id: str):
        super().__init__(module)
        if policy.has_memory:
            raise UsageError("a policy that acts on an estimate may not be recurrent")
        self._tail = to_onnx(policy, describe_env(env_id, {}).observation_space)

    def _trace(self, module: nn.Module, observation: Tensors, description: str) -> bytes:
        tail = onnx.load_from_string(self._tail)
        sizes = {
            each.name: each.type.tensor_type.shape.dim[1].dim_value for each in tail.graph.input
        }
        head = tracing.trace(_Joined(module, list(sizes)), observation, description)
        model = add_prefix(onnx.load_from_string(head), "estimate/", rename_inputs=False)
        graph = model.graph
        tail_graph = add_prefix(tail, "policy/", rename_outputs=False).graph
        entries = [each.name for each in tail_graph.input]
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([*sizes.values()]), "sizes"))
        joined = graph.output.pop().name
        graph.node.append(onnx.helper.make_node("Split", [joined, "sizes"], entries, axis=1))
        graph.node.extend(tail_graph.node)
        graph.initializer.extend(tail_graph.initializer)
        graph.output.extend(tail_graph.output)
        return model.SerializeToString()


def adapt_module(module: nn.Module, envs: VectorEnv | None, env: EnvInfo) -> TorchPolicy:
    """The saved policy acts in the plain env, so it must have learned in that env's spaces."""
    if not isinstance(module, nn.Module):
        raise UsageError(f"Run needs the policy as a torch module, not {module!r}")
    plain_spaces = env.observation_space, env.action_space
    if envs and (envs.single_observation_space, envs.single_action_space) != plain_spaces:
        raise UsageError(
            "a wrapper changes the observation or action space, but the saved policy acts in the "
            "plain env: compute inputs and actions in the policy's forward instead"
        )
    return TorchPolicy(module)


class _Generators:
    """Torch's global random state."""

    def get_state(self) -> list[Tensor]:
        on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return [torch.get_rng_state(), *on_gpus]

    def set_state(self, state: list[Tensor]) -> None:
        torch.set_rng_state(state[0])
        torch.cuda.set_rng_state_all(state[1 : 1 + torch.cuda.device_count()])


class _Joined(nn.Module):
    def __init__(self, module: nn.Module, keys: list[str]):
        super().__init__()
        self.module = module
        self.keys = keys

    def forward(self, observation: Tensors) -> Tensor:
        entries = self.module(observation)
        return torch.cat([entries[key] for key in self.keys], dim=1)


def _observe(envs: VectorEnv) -> Tensors:
    return as_tensors(envs.reset(seed=EVALUATION_SEED)[0])
