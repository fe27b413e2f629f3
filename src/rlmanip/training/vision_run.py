"""A run that learns to see a valve for a state policy, and saves the two as one policy."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import nn

from rlmanip.errors import UsageError, check_finite
from rlmanip.policy import Layer, Policy, load_policy
from rlmanip.training.envs import task_name
from rlmanip.training.flags import TorchFlags
from rlmanip.training.run import Run
from rlmanip.training.training_envs import TrainingEnvs
from rlmanip.vision import as_valve_observation, estimator_inputs, estimator_targets, run_estimator


class PictureEnvs(TrainingEnvs):
    """`observation` is the estimator's targets. The pictures are in `raw_observation`."""

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"targets": self.observation}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.observation = state["targets"]

    def encode(self, observations: Any) -> np.ndarray:
        return estimator_targets(observations, self.raw_info)


class VisionRun(Run):
    """Its actor is an estimator: a module with convolutions and linear layers, in that order."""

    def __init__(self, args: TorchFlags, steps: int, num_envs: int, policy: str):
        if task_name(args.env_id) != "ValvePixels":
            raise UsageError(f"this script is for RLManip/FetchValvePixels-v0, not {args.env_id}")
        if args.reward or args.goal_inputs or args.activation not in (None, "relu"):
            raise UsageError("the estimator has no use for --reward, --goal-inputs or --activation")
        if not args.aids:
            raise UsageError("true poses and a state policy are this method: --no-aids cannot hold")
        super().__init__(args, steps, num_envs)
        try:
            self.state_policy = load_policy(policy)
            self.state_policy(
                as_valve_observation(self.envs.raw_observation, self.envs.observation)
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"--policy must be one for RLManip/FetchValve-v0: {error}") from None
        self._aids["labels"] = "true valve poses as labels"
        self._aids["policy"] = "a trained state policy"

    def _check(self, envs: VectorEnv, actions: Any) -> None:
        pass  # the id was checked

    def _adapt(self, envs: VectorEnv, seed: int) -> TrainingEnvs:
        return PictureEnvs(envs, seed)

    def _policy(self, actor: nn.Module) -> Policy:
        network = copy.deepcopy(actor).cpu()
        for parameter in network.parameters():
            check_finite(parameter.detach().numpy(), "the estimator's weights")
        pictures, own = estimator_inputs(self.envs.raw_observation)
        arrays = {"size": np.array(pictures.shape[1:3])}
        weighted = (m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Linear))
        for index, module in enumerate(weighted):
            weight, bias = (p.detach().numpy() for p in module.parameters())
            arrays[f"weight{index}"] = np.moveaxis(weight, 1, -1)  # channels last
            arrays[f"bias{index}"] = bias
        expected = network(torch.as_tensor(pictures), torch.as_tensor(own)).detach().numpy()
        if not np.allclose(run_estimator(pictures, own, arrays), expected, atol=1e-3):
            raise RuntimeError("the exported estimator does not act as the network does")
        eyes: Layer = ("valve_estimator", arrays)
        state, args = self.state_policy, self._args
        layers = [eyes, *(layer for layer in state.layers if layer[0] != eyes[0])]
        return Policy(layers, state.input_shape, state.action_shape, args.env_id, args.env_kwargs)
