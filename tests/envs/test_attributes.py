"""Setting an attribute of a live env takes effect everywhere, or is refused."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

import rlmanip
from helpers import VALVE, PointEnv, part
from rlmanip import wrappers
from stock import TASKS, make_stock

PUSH, REACH = "RLManip/FetchPush-v0", "RLManip/FetchReach-v0"
STILL = np.zeros(4)


def test_new_goal_holds_until_the_reset():
    env = gymnasium.make(REACH)
    first, _ = env.reset(seed=0)
    held = env.unwrapped.goal
    env.unwrapped.goal = first["achieved_goal"].tolist()
    observation, reward, *_, info = env.step(STILL)
    assert (reward, info["is_success"]) == (0, True)
    np.testing.assert_array_equal(observation["desired_goal"], first["achieved_goal"])
    env.unwrapped.goal[2] += 0.1
    assert env.step(STILL)[1] == -1
    np.testing.assert_array_equal(env.reset(seed=1)[0]["desired_goal"], env.unwrapped.goal)
    np.testing.assert_array_equal(held, first["desired_goal"])

    envs = gymnasium.make_vec(VALVE, 2)
    envs.reset(seed=0)
    envs.goal = [0.5, -0.5]
    assert envs.step(np.zeros((2, 5)))[0]["desired_goal"].tolist() == [[0.5], [-0.5]]


@pytest.mark.parametrize("name", ["tolerance", "distance_threshold"])
def test_tolerance_is_one_value_everywhere(name):
    base = gymnasium.make(REACH, terminate_on_success=True)
    layers = base, wrappers.StagedReward(base, move=0), wrappers.SparseReward(base)
    before = rlmanip.get_state(base)
    setattr(base.unwrapped, name, 0.01)
    restored = gymnasium.make(REACH, terminate_on_success=True)
    rlmanip.set_state(restored, rlmanip.get_state(base))
    remade = gymnasium.make(base.unwrapped.spec)
    for env in (
        *layers,
        *map(copy.deepcopy, layers),
        pickle.loads(pickle.dumps(base)),
        restored,
        remade,
    ):
        home = env.reset(seed=0)[0]["achieved_goal"]
        for distance, is_there in ((0.03, False), (0.005, True)):
            env.reset(options={"goal": home + (distance, 0, 0)})
            _, reward, terminated, _, info = env.step(STILL)
            assert (reward == 0) == terminated == info["is_success"] == is_there
        assert env.unwrapped.tolerance == env.unwrapped.distance_threshold == 0.01
    base.unwrapped.set_state(remade.unwrapped.get_state())
    assert base.unwrapped.tolerance == 0.01
    rlmanip.set_state(base, before)
    assert base.unwrapped.tolerance == 0.05


def test_settings_take_effect_and_go_with_copies():
    env = gymnasium.make(REACH)
    env.reset(seed=0)
    env.set_wrapper_attr("reward_type", "dense")
    env.unwrapped.render_mode, env.unwrapped.width, env.unwrapped.height = "rgb_array", 32, 16
    for each in env, copy.deepcopy(env):
        observation, reward, *_ = each.step(STILL)
        distance = np.linalg.norm(observation["achieved_goal"] - observation["desired_goal"])
        assert reward == pytest.approx(-distance)
        assert each.unwrapped.reward_bounds == (-np.inf, 0)
        assert each.render().shape == (16, 32, 3)
        each.close()


@pytest.mark.parametrize("task", TASKS)
def test_ranges_give_the_starts_that_they_do_on_v4(task):
    ours, stock = gymnasium.make(f"RLManip/Fetch{task}-v0"), make_stock(task)
    spans = []
    for env in ours, stock:
        env.unwrapped.target_range = 0.03
        if task != "Reach":
            env.unwrapped.obj_range = 0.12
        starts = [env.reset(seed=seed)[0] for seed in range(300)]
        points = [[*each["desired_goal"][:2], *each["achieved_goal"][:2]] for each in starts]
        spans.append([np.min(points, axis=0), np.max(points, axis=0)])
    np.testing.assert_allclose(*spans, atol=0.008)


@pytest.mark.parametrize("task", TASKS)
def test_every_attribute_of_v4_works_or_names_its_replacement(task):
    stock = make_stock(task).unwrapped
    stock.reset()
    names = {name for name in dir(stock) if name[0] != "_"} - set(dir(gymnasium.Env))
    names -= {"action_space", "observation_space"}
    assert len(names) > 20
    for name in sorted(names | {"_sample_goal", "_get_obs", "_utils"}):
        for env in gymnasium.make(f"RLManip/Fetch{task}-v0"), gymnasium.make_vec(PUSH, 2):
            if name in (
                "distance_threshold",
                "goal",
                "reward_type",
                "target_range",
                "dt",
                "width",
                "height",
            ):
                assert getattr(env.unwrapped, name) is not None
            elif not name.startswith("compute_") and (name != "obj_range" or env.spec.id == REACH):
                with pytest.raises(AttributeError, match=r"v4.*: \w+"):
                    getattr(env.unwrapped, name)
                with pytest.raises(AttributeError, match=r"v4.*: \w+"):
                    setattr(env.unwrapped, name, 1)
    assert gymnasium.make(PUSH).unwrapped.dt == pytest.approx(stock.dt)


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("friction_torque", 3, AttributeError, "pass friction_torque=... to make"),
        ("physics", "reference", AttributeError, "pass physics="),
        ("max_episode_steps", 7, AttributeError, "pass max_episode_steps="),
        ("target_range", 0.1, AttributeError, "Valve has no goal_spread"),
        ("compute_reward", max, AttributeError, "define it on a wrapper"),
        ("dt", 0.1, AttributeError, "dt"),
        ("tolerance", -1, ValueError, "tolerance must be"),
        ("reward_type", "shaped", ValueError, "reward_type must be"),
        ("goal", [1, 2], ValueError, "goal must have shape"),
        ("goal", np.nan, ValueError, "goal must be finite"),
    ],
)
def test_what_cannot_take_effect_is_refused_and_changes_nothing(name, value, error, message):
    env, twin = gymnasium.make(VALVE), gymnasium.make(VALVE)
    env.reset(seed=0)
    twin.reset(seed=0)
    with pytest.raises(error, match=message):
        setattr(env.unwrapped, name, value)
    with pytest.raises(error, match=message):
        env.set_wrapper_attr(name, value)
    np.testing.assert_equal(env.step(np.ones(5)), twin.step(np.ones(5)))


def test_attributes_of_a_users_own_are_kept_and_copied():
    env = gymnasium.make(PUSH).unwrapped
    env.note = "mine"
    env.action_space.seed(3)
    twin = copy.deepcopy(env)
    assert twin.note == "mine"
    np.testing.assert_array_equal(twin.action_space.sample(), env.action_space.sample())
    assert part(twin, twin.reset(seed=0)[0], "object_position").shape == (3,)


def test_sparse_reward_may_not_disagree_with_the_ending():
    with pytest.raises(ValueError, match=r"pass that tolerance to gymnasium\.make"):
        wrappers.SparseReward(gymnasium.make(REACH, terminate_on_success=True), tolerance=0.01)

    class EndsOnSuccess(PointEnv):
        def step(self, action):
            observation, reward, _, truncated, info = super().step(action)
            return observation, reward, info["success"], truncated, info

    env = wrappers.SparseReward(EndsOnSuccess(), tolerance=0.01)
    envs = wrappers.vector.SparseReward(gymnasium.vector.SyncVectorEnv([EndsOnSuccess]), 0.01)
    for each in env, envs:
        goal = each.reset(seed=0)[0]["desired_goal"]
        with pytest.raises(ValueError, match="ended an episode as a success"):
            each.step(2 * (goal + 0.1))


def test_tolerance_that_is_set_in_workers_reaches_the_wrappers():
    workers = gymnasium.make_vec(REACH, 2, "async")
    workers.set_attr("tolerance", 0.02)
    envs, goals = wrappers.vector.SparseReward(workers), np.outer([0.005, 0.015, 0.03], [1, 0, 0])
    assert envs.compute_reward(goals, np.zeros(3)).tolist() == [0, 0, -1]
    workers.set_attr("distance_threshold", 0.01)
    assert envs.compute_reward(goals, np.zeros(3)).tolist() == [0, -1, -1]
    workers.close()


def test_curriculums_progress_may_be_set_to_any_numbers_in_its_range():
    envs = wrappers.vector.StartStateCurriculum(gymnasium.make_vec(VALVE, 2, max_episode_steps=1))
    for progress, after in ((0.5, [0.51, 0.51]), (np.array([0, 1]), [0.01, 1])):
        envs.curriculum.progress = progress
        envs.reset()
        envs.step(np.zeros((2, 5)))
        assert envs.curriculum.progress.tolist() == after
    with pytest.raises(ValueError, match="between 0 and 1"):
        envs.curriculum.progress = 50
