"""The four stock tasks, beside the real gymnasium-robotics envs."""

import gymnasium
import numpy as np
import pytest

import rlmanip
from stock import TASKS, make_stock

every_task = pytest.mark.parametrize("task", TASKS)


def largest_cdf_gap(first, second):
    """The Kolmogorov-Smirnov statistic, blind to shifts under 0.2 mm."""
    first, second = np.sort(first), np.sort(second)
    return max(
        (np.searchsorted(a, a) / len(a) - np.searchsorted(b, a + 2e-4) / len(b)).max()
        for a, b in ((first, second), (second, first))
    )


@every_task
@pytest.mark.parametrize("physics", ["fast", "reference"])
def test_starts_and_goals_are_distributed_as_in_stock(task, physics):
    stock = make_stock(task)
    theirs = [stock.reset(seed=seed)[0] for seed in range(2000)]
    envs = gymnasium.make_vec(f"RLManip/Fetch{task}-v0", 2000, physics=physics)
    ours, _ = envs.reset(seed=0)
    assert envs.single_action_space == stock.action_space
    assert envs.spec.max_episode_steps == stock.spec.max_episode_steps
    assert envs.tolerance == stock.unwrapped.distance_threshold

    def columns(observation):
        state, goal = observation["observation"], observation["desired_goal"]
        distance = np.linalg.norm(state[:, 3:5] - state[:, :2], axis=1, keepdims=True)
        return np.hstack([state[:, :3], observation["achieved_goal"], goal, distance]).T

    stacked = {key: np.array([each[key] for each in theirs]) for key in ours}
    assert ours["observation"].shape == stacked["observation"].shape
    for own, other in list(zip(columns(ours), columns(stacked), strict=True))[
        : 9 + (task != "Reach")
    ]:
        assert largest_cdf_gap(own, other) < 0.06  # chance exceeds this once in 700


def side_by_side(task, physics, seed, steps):
    """Our observations and stock's, from the same start under the expert's actions on ours."""
    stock, env = (
        make_stock(task, dense=True),
        gymnasium.make(f"RLManip/Fetch{task}Dense-v0", physics=physics),
    )
    theirs, _ = stock.reset(seed=seed)
    options = {"goal": theirs["desired_goal"]}
    if task != "Reach":
        options["object_position"] = theirs["achieved_goal"]
    ours, expert = env.reset(options=options)[0], rlmanip.expert(env)
    sim = env.unwrapped.batch.sim
    for name in sim.qpos:
        if "slide" not in name:  # our base is moved, where stock's slides into place
            joint = stock.unwrapped.data.joint(name)
            sim.qpos[name][:], sim.qvel[name][:] = joint.qpos, joint.qvel
    sim.refresh()
    for _ in range(steps):
        action = expert(ours)
        (ours, own_reward, *_), (theirs, reward, *_) = (
            env.step(action),
            stock.step(action.astype(float)),
        )
        yield (
            np.array([*ours["observation"], own_reward]),
            np.array([*theirs["observation"], reward]),
        )


@pytest.mark.parametrize("task", ["Reach", "Push", "Slide"])
def test_reference_physics_replays_stock(task):
    errors = [
        max(
            np.abs(ours - theirs).max()
            for ours, theirs in side_by_side(task, "reference", seed, 15)
        )
        for seed in range(9)
    ]
    assert np.median(errors) < 1e-4  # float32 rounding, which strikes amplify


def test_reference_pick_and_place_differs_from_stock_by_its_one_substep_lag():
    for seed in range(5):
        ours, theirs = np.array(list(side_by_side("PickAndPlace", "reference", seed, 25))).swapaxes(
            0, 1
        )
        assert np.abs(ours - theirs)[:, :11].max() < 0.004


@every_task
def test_expert_transfers_to_stock(task):
    stock, expert, successes = make_stock(task), rlmanip.expert(f"RLManip/Fetch{task}-v0"), 0
    for seed in range(30):
        observation, _ = stock.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = stock.step(expert(observation))
        successes += info["is_success"]
    assert successes >= (17 if task == "Slide" else 29)
