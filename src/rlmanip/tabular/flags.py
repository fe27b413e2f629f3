"""The flags that the tabular learners share."""

from dataclasses import dataclass
from typing import Literal

from rlmanip.training.flags import GoalFlags, limited


@dataclass
class TabularFlags(GoalFlags):
    env_id: str = "FrozenLake-v1"
    """a registered id, or module:Id; continuous observations and actions are discretised"""
    total_timesteps: int | None = limited(None, 1)
    """env steps to train for"""
    num_envs: int | None = limited(None, 1, 65_536)
    """envs that run side by side; with 1, updates are the textbook's, one at a time"""
    gamma: float | None = limited(None, 0, 1)
    """discount factor"""
    learning_rate: float | None = limited(None, 0, 1)
    """alpha: the share of its error by which a value moves"""
    tilings: int | None = limited(None, 1, 1024)
    """shifted grids over a continuous observation: 16, but 1, a plain grid, in a goal env"""
    bins: tuple[int, ...] | None = None
    """of a grid, for all entries or for each; by default fewer the more entries there are"""
    entries: tuple[int, ...] | None = None
    """indices of the observation to use: all, but in a goal env the goal delta"""
    low: tuple[float, ...] | None = None
    """where the grid starts; by default the space's bound, or else what random play reaches"""
    high: tuple[float, ...] | None = None
    """where the grid ends, likewise"""
    action_levels: tuple[int, ...] | None = None
    """levels of each entry of a continuous action: 3, but at a valve, shut fingers and 7 turns"""


@dataclass
class ActionValueFlags(TabularFlags):
    end_learning_rate: float | None = limited(None, 0, 1)
    """alpha falls geometrically to this"""
    initial_value: float = limited(0.0, -1e9, 1e9)
    """of every action; one above all true values makes the agent try everything"""
    exploration: Literal["epsilon-greedy", "softmax"] = "epsilon-greedy"
    """how actions are chosen in training"""
    start_e: float | None = limited(None, 0, 1)
    """the first chance of a random action"""
    end_e: float | None = limited(None, 0, 1)
    """the last"""
    start_temperature: float = limited(0.1, 0)
    """the first softmax temperature, in the units of the values"""
    end_temperature: float = limited(0.005, 0)
    """the last"""
    exploration_fraction: float = limited(0.3, 1e-9, 1)
    """the share of the run over which exploration falls to its last level"""
