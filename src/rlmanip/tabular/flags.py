"""Checks the flags that discretise an env, and names those that are aids."""

from typing import Literal, Protocol

from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.errors import UsageError
from rlmanip.tabular.spaces import describe_inputs


class GridArgs(Protocol):
    goal_inputs: Literal["delta", "plain"]
    entries: tuple[int, ...]
    action_levels: tuple[int, ...] | Literal["grip-and-turn"]


def check_grid_flags(args: GridArgs, envs: VectorEnv) -> None:
    """Refuse a flag that cannot take effect in these envs, which are not yet discretised."""
    inputs = describe_inputs(envs.single_observation_space)
    for flag in ("tilings", "bins", "entries", "low", "high"):
        if inputs.is_numbered and getattr(args, flag) not in (1, ()):
            raise UsageError(f"this env has numbered states already, so drop --{flag}")
    if isinstance(envs.single_action_space, spaces.Discrete) and args.action_levels:
        raise UsageError("this env has numbered actions already, so drop --action-levels")
    if args.goal_inputs == "plain" and inputs.has_goal_delta(args.entries):
        raise UsageError("--entries picks the goal delta, which needs --goal-inputs delta")


def list_aids(args: GridArgs, envs: VectorEnv) -> list[str]:
    """For `Run(aids=...)`: how far the state and the actions are cut down for the learner."""
    inputs = describe_inputs(envs.unwrapped.single_observation_space)
    aids = []
    if args.entries and args.entries == inputs.goal_delta:
        aids.append("only the goal delta as the state")
    elif args.entries not in ((), inputs.plain) and len(set(args.entries)) < inputs.size:
        aids.append("only some entries as the state")
    if args.action_levels == "grip-and-turn":
        aids.append("only grip-and-turn actions")
    return aids
