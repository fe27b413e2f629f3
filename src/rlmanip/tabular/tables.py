"""Tables with a row for each state or tile, and a column for each action."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.errors import UsageError, check_finite
from rlmanip.policy import Policy, Setting
from rlmanip.policy.layers import Layer, LayerPolicy
from rlmanip.wrappers import vector
from rlmanip.wrappers.layers import AnyEnv, layers
from rlmanip.wrappers.observations import array_space

_MOST_ENTRIES = 10**8


def table_shape(envs: VectorEnv) -> tuple[int, int]:
    """The rows and columns that discretised envs need."""
    rows = int(np.max(array_space(envs.single_observation_space).high)) + 1
    columns = spaces.flatdim(envs.single_action_space)
    if rows * columns > _MOST_ENTRIES:
        raise UsageError(f"the table would have over {_MOST_ENTRIES:,} entries: use fewer bins")
    return rows, columns


def times_seen(cells: np.ndarray) -> np.ndarray:
    """For each entry of `cells`, how many entries equal it."""
    _, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return counts[index].reshape(cells.shape)


class TablePolicy:
    """For `Run`: the policy that takes the action with the best score in `table`.

    It is saved with the `TileCoding` and `DiscreteAction` of `env`, so it acts in the plain env.
    Change the table only in place.
    """

    generators: object = None

    def __init__(self, table: np.ndarray, env: AnyEnv):
        self._table = table
        self._state_layers: list[Layer] = []
        self._action_layers: list[Layer] = []
        for wrapper in layers(env):
            if isinstance(wrapper, vector.TileCoding):
                self._state_layers = [("tiles", wrapper.grid)]
            if isinstance(wrapper, vector.DiscreteAction):
                actions = wrapper.table.reshape(len(wrapper.table), -1)
                self._action_layers = [("lookup", {"table": actions})]

    def export(self, setting: Setting, envs: VectorEnv) -> Policy:
        check_finite(self._table, "the table's values")
        choice: list[Layer] = [("lookup", {"table": self._table.copy()}), ("argmax", {})]
        space = envs.single_action_space
        if isinstance(space, spaces.Discrete) and space.start:
            choice.append(("affine", {"scale": np.ones(1, int), "shift": np.array([space.start])}))
        has_own_dtype = isinstance(space, spaces.Box) and space.dtype != np.float32
        return LayerPolicy(
            self._state_layers + choice + self._action_layers,
            input_shape=array_space(envs.single_observation_space).shape,
            action_shape=space.shape or (),
            setting=setting,
            action_dtype=str(space.dtype) if has_own_dtype else None,
        )

    def start_from(self, policy: Policy, envs: VectorEnv) -> None:
        if not (isinstance(policy, LayerPolicy) and policy.is_table):
            raise UsageError("it holds no table")
        table = next(arrays["table"] for kind, arrays in policy.layers if kind == "lookup")
        if table.shape != self._table.shape:
            raise UsageError(
                f"its table has the shape {table.shape}, and this script's {self._table.shape}: "
                "give the flags that it was trained with"
            )
        saved_grid = dict(policy.layers).get("tiles", {})
        own_grid = dict(self._state_layers).get("tiles", {})
        if not all(np.array_equal(saved_grid.get(name, ()), own_grid[name]) for name in own_grid):
            raise UsageError("its grid lies elsewhere: give the flags and --seed that it had")
        self._table[:] = table
