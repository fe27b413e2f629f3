import functools
import inspect

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import rlmanip
from helpers import MODES, VALVE, PointEnv, assert_same
from rlmanip import wrappers
from rlmanip.errors import UsageError
from rlmanip.wrappers import vector
from rlmanip.wrappers.layers import reward_bounds

PICK = "RLManip/FetchPickAndPlace-v0"
UNBOUNDED = (-np.inf, np.inf)


def test_rewards_and_flattening_on_a_foreign_goal_env():
    def step(wrapper):
        env = wrapper(PointEnv())
        env.reset(seed=0)
        env.unwrapped.goal = np.array([0.5, 0.25])
        return env.step([0.7, 0.1])  # to (0.35, 0.05), 0.25 from the goal

    assert step(wrappers.DenseReward)[1] == pytest.approx(-0.25)
    assert step(wrappers.SparseReward)[1] == 0
    assert step(functools.partial(wrappers.SparseReward, tolerance=0.2))[1] == -1
    observation, reward, *_ = step(wrappers.FlattenGoal)
    assert observation == pytest.approx([0.35, 0.05, 0.5, 0.25, 0.15, 0.2, 0.15 / 0.27, 0.2 / 0.27])
    assert observation in wrappers.FlattenGoal(PointEnv()).observation_space
    assert reward == 7


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["SparseReward", "DenseReward"])
def test_vector_forms_equal_single_forms_on_a_foreign_goal_env(name, mode):
    def single(horizon):
        return wrappers.FlattenGoal(getattr(wrappers, name)(PointEnv(horizon)))

    expected, envs = (
        SyncVectorEnv([functools.partial(make, h) for h in (1, 3, 4)], autoreset_mode=mode)
        for make in (single, PointEnv)
    )
    envs = vector.FlattenGoal(getattr(vector, name)(envs))
    assert envs.observation_space == expected.observation_space
    assert_same(envs.reset(seed=0), expected.reset(seed=0))
    rng = np.random.default_rng(0)
    for _ in range(40):
        action = rng.uniform(-1, 1, (3, 2))
        result = envs.step(action)
        assert_same(result, expected.step(action))
        mask = result[3] if mode == "Disabled" else rng.random(3) < 0.2
        if mask.any():
            assert_same(*(each.reset(options={"reset_mask": mask}) for each in (envs, expected)))


def test_vector_wrapper_finds_the_tolerance_in_worker_processes():
    envs = vector.SparseReward(AsyncVectorEnv([PointEnv] * 2))
    assert envs.compute_reward(np.array([[0.29, 0], [0.31, 0]]), np.zeros((2, 2))).tolist() == [
        0,
        -1,
    ]
    envs.close()


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda: wrappers.DenseReward(gymnasium.make("Pendulum-v1")), "needs a goal env"),
        (lambda: wrappers.StagedReward(PointEnv()), "needs an RLManip env"),
        (lambda: wrappers.DenseReward(gymnasium.make_vec(VALVE, 2)), "wrappers.vector.DenseReward"),
        (lambda: vector.DenseReward(gymnasium.make(VALVE)), "wrappers.DenseReward"),
        (
            lambda: vector.StartStateCurriculum(gymnasium.make_vec(VALVE, 2, "sync")),
            "each single env",
        ),
        (lambda: wrappers.StartStateCurriculum(gymnasium.make(VALVE), "easy"), "kind"),
        (lambda: wrappers.StartStateCurriculum(gymnasium.make(VALVE), episodes=0), "episodes"),
        (lambda: wrappers.StagedReward(gymnasium.make(VALVE), reach=-1), "reach"),
        (
            lambda: wrappers.SparseReward(
                type("Bare", (PointEnv,), {"distance_threshold": None})()
            ),
            "tolerance",
        ),
    ],
)
def test_misuse_is_explained(wrap, message):
    with pytest.raises(UsageError, match=message):
        wrap()


@pytest.mark.parametrize("infos", [None, {}, [{}, {}]])
def test_staged_reward_without_its_infos_says_how_to_get_them(infos):
    with pytest.raises(ValueError, match="copy_info_dict=True"):
        wrappers.StagedReward(gymnasium.make(VALVE)).compute_reward(
            np.zeros((2, 1)), np.ones((2, 1)), infos
        )


@pytest.mark.parametrize("env_id", [VALVE, PICK])
def test_each_stage_pays_and_the_expert_ends_near_zero(env_id):
    envs = vector.StagedReward(gymnasium.make_vec(env_id, 64))
    expert, (observation, _) = rlmanip.expert(envs), envs.reset(seed=0)
    rewards, stages = [], []
    for _ in range(50):
        observation, reward, _, _, info = envs.step(expert(observation))
        rewards.append(reward)
        near, held = info["reach_distance"] < 0.03, info["is_grasped"]
        stages.append(near * (1 + held * (1 + info["is_success"])))
    means = [np.array(rewards)[np.array(stages) == stage].mean() for stage in range(4)]
    assert -1 < means[0] < means[1] < means[2] < means[3]
    assert rewards[-1].mean() > -0.1


def test_rewards_are_right_after_a_state_is_restored_at_an_episode_end():
    envs = vector.DenseReward(gymnasium.make_vec(VALVE, 2, max_episode_steps=2))
    envs.reset(seed=0)
    states, rewards = [], []
    for _ in range(5):
        states.append(envs.unwrapped.get_state())
        rewards.append(envs.step(np.ones((2, 5)))[1])
    for index in (0, 2, 1, 3, 2):
        envs.unwrapped.set_state(states[index])
        assert_same(envs.step(np.ones((2, 5)))[1], rewards[index])


class OwnReward(gymnasium.Wrapper):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return 5.0


def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("stack", "bounds"),
    [
        ([], (-1, 0)),
        ([wrappers.DenseReward, wrappers.FlattenGoal], (-np.inf, 0)),
        ([doubled, wrappers.StagedReward, gymnasium.wrappers.ClipAction], (-1, 0)),
        ([wrappers.StagedReward, doubled], UNBOUNDED),
        ([doubled, wrappers.FlattenGoal], UNBOUNDED),
        ([gymnasium.wrappers.NormalizeReward], UNBOUNDED),
        ([OwnReward], UNBOUNDED),
    ],
)
def test_reward_bounds_hold_until_a_layer_changes_the_rewards(stack, bounds):
    envs = gymnasium.make_vec(VALVE, 1, "sync", wrappers=stack)
    assert reward_bounds(envs.envs[0]) == reward_bounds(envs) == bounds
    assert reward_bounds(gymnasium.wrappers.vector.ClipReward(envs, -0.5)) == UNBOUNDED


def test_env_that_states_no_reward_bounds_has_none():
    assert reward_bounds(wrappers.FlattenGoal(PointEnv())) == UNBOUNDED


@pytest.mark.parametrize("name", vector.__all__)
def test_both_forms_take_the_same_arguments(name):
    def arguments(form):
        return list(inspect.signature(getattr(form, name).__init__).parameters.values())[2:]

    assert arguments(vector) == arguments(wrappers)
