"""Bad input is refused with its cause, and leaves the episode as it was."""

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

from helpers import SPARSE_IDS, VALVE, VARIANTS, assert_same, cases, has_motors, part

PICK = "RLManip/FetchPickAndPlace-v0"


def assert_refused(make, misuse, message):
    env, twin = make(), make()
    action = np.full(env.action_space.shape, 0.4)
    for each in (env, twin):
        each.reset(seed=0)
        each.step(action)
    with pytest.raises(ValueError, match=message):
        misuse(env)
    assert_same(*((each.step(action), each.reset()) for each in (env, twin)))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (np.zeros(4), r"shape \(.*5,?\), not \(.*4,?\)"),
        (np.zeros((2, 5)), "shape"),
        ([0, 0, np.nan, 0, 0], r"NaN at index \[.*2\]"),
        (["left"] * 5, "numbers"),
        (None, "shape"),
    ],
)
def test_bad_action(action, message):
    assert_refused(lambda: gymnasium.make(VALVE), lambda env: env.step(action), message)
    assert_refused(
        lambda: gymnasium.make_vec(VALVE, 3), lambda envs: envs.step([action] * 3), message
    )


def test_actions_are_clipped_and_left_unchanged():
    wild, results = np.array([9, -np.inf, 0.5, -3, 2]), []
    for action in (wild, [1, -1, 0.5, -1, 1]):
        env = gymnasium.make(VALVE)
        env.reset(seed=0)
        results.append(env.step(action))
    assert_same(*results)
    assert wild[0] == 9


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        (
            VALVE,
            {"valve_angel": 1},
            "Unknown reset option 'valve_angel'. Did you mean 'valve_angle'",
        ),
        (VALVE, {"object_position": (1.3, 0.7, 0.5)}, "Unknown reset option"),
        (VALVE, {"goal": 100}, "goal .* out of reach"),
        (VALVE, {"goal": np.nan}, "goal .* out of reach"),
        (VALVE, {"goal": 4, "valve_angle": -4}, "out of reach: over 6.28"),
        (VALVE, {"goal": [1, 2]}, "shape"),
        (VALVE, {"goal": "north"}, "numbers"),
        (VALVE, {"valve_position": (3, 0.75, 0.53)}, "valve_position .* out of reach"),
        (VALVE, {"gripper_position": (1.5, 1.15, 0.9)}, "out of the arm's reach"),
        (
            VALVE,
            {"gripper_position": (1.3, 0.7, 0.53), "valve_position": (1.3, 0.7, 0.53)},
            "inside",
        ),
        (PICK, {"goal": (1.3, 0.75, 0.1)}, "goal .* out of reach"),
        (PICK, {"gripper_position": (1.3, 0.75, 0.3)}, "gripper_position .* out of reach"),
        (
            PICK,
            {"gripper_position": (1.3, 0.7, 0.43), "object_position": (1.3, 0.7, 0.425)},
            "inside",
        ),
        ("RLManip/FetchPush-v0", {"goal": (1.3, 0.75, 0.6)}, "goal .* out of reach"),
    ],
)
def test_bad_reset_option(env_id, options, message):
    for make in (lambda: gymnasium.make(env_id), lambda: gymnasium.make_vec(env_id, 3)):
        assert_refused(make, lambda env: env.reset(seed=5, options=options), message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed"),
        ({"seed": [1, 2]}, "3 entries"),
        ({"seed": [1, 2, 2.5]}, "seed"),
        ({"options": {"reset_mask": np.zeros(3, bool)}}, "reset_mask"),
        ({"options": {"reset_mask": np.ones(3, int)}}, "reset_mask"),
        ({"options": {"reset_mask": np.ones(4, bool)}}, "reset_mask"),
    ],
)
def test_bad_vector_reset(arguments, message):
    assert_refused(
        lambda: gymnasium.make_vec(VALVE, 3), lambda envs: envs.reset(**arguments), message
    )


def test_foreign_state():
    for state, message in (
        (gymnasium.make(PICK).unwrapped.get_state(), "PickAndPlace"),
        (gymnasium.make(VALVE, damping=1).unwrapped.get_state(), "'damping': 1"),
        (gymnasium.make_vec(VALVE, 2).get_state(), "'num_envs': 2"),
        (np.zeros(5), "get_state"),
    ):
        assert_refused(
            lambda: gymnasium.make(VALVE), lambda env, s=state: env.unwrapped.set_state(s), message
        )


@pytest.mark.parametrize(
    "arguments",
    [
        {"reward_type": "shaped"},
        {"physics": "slow"},
        {"physics": "reference"},
        {"tolerance": 0},
        {"tolerance": "0.1"},
        {"friction_torque": -1},
        {"force_limit": np.nan},
        {"handle_length": 12},
        {"terminate_on_success": "false"},
        {"render_mode": "ascii"},
        {"camera_name": "back"},
        {"width": 10**6},
        {"friction": 1},
        {"num_envs": 0},
        {"num_envs": 10**9},
        {"num_envs": 2.5},
        {"num_threads": -1},
        {"autoreset_mode": "sometimes"},
        {"max_episode_steps": 0},
    ],
    ids=str,
)
def test_bad_argument(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gymnasium.make_vec(VALVE, **arguments)


def test_step_needs_a_reset():
    with pytest.raises(ResetNeeded):
        gymnasium.make(VALVE).unwrapped.step(np.zeros(5))
    envs = gymnasium.make_vec(VALVE, 2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros((2, 5)))
    envs.reset()
    envs.step(np.zeros((2, 5)))
    envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(ResetNeeded, match=r"\[1\]"):
        envs.step(np.zeros((2, 5)))


@pytest.mark.parametrize("poison", [np.nan, 1e30])
def test_diverged_env_is_truncated_and_flagged_while_the_others_go_on(
    poison, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    envs, twin = (gymnasium.make_vec(VALVE, 3) for _ in range(2))
    action = np.full((3, 5), 0.3)
    for each in (envs, twin):
        each.reset(seed=0)
        before = each.step(action)[0]
    envs.batch.sim.all_qvel[1] = poison
    observation, _, terminated, truncated, info = envs.step(action)
    assert truncated.tolist() == info["diverged"].tolist() == [False, True, False]
    assert not terminated.any()
    assert_same(observation["observation"][1], before["observation"][1])
    assert_same(observation["observation"][::2], twin.step(action)[0]["observation"][::2])
    observation, *_, info = envs.step(action)
    assert not info["diverged"].any()
    assert observation["desired_goal"][1] != before["desired_goal"][1]

    env = gymnasium.make(VALVE)
    env.reset(seed=0)
    env.unwrapped.batch.sim.all_qvel[:] = poison
    observation, _, _, truncated, info = env.step(action[0])
    assert truncated is info["diverged"] is True
    assert not list(tmp_path.iterdir())  # no log of MuJoCo's
    assert observation in env.observation_space


FREE_STARTS = [name for name in SPARSE_IDS if "Grasped" not in name and "Tilted" not in name]


@pytest.mark.parametrize("env_id", cases(FREE_STARTS + VARIANTS[:1], quick=np.s_[3:4]))
def test_gripper_starts_exactly_where_asked_or_is_refused(env_id):
    env, placed = gymnasium.make(env_id), 0
    low, high = env.unwrapped.task.arm.start_bounds
    for position in np.random.default_rng(0).uniform(low + (0, 0, 0.2), high, (100, 3)):
        try:
            observation, _ = env.reset(options={"gripper_position": position})
        except ValueError as error:
            is_in_its_own_way = has_motors(env_id) and "inside 'robot0:" in str(error)
            assert "reach" in str(error) or is_in_its_own_way  # noqa: PT017
            continue
        placed += 1
        np.testing.assert_allclose(observation["observation"][:3], position, atol=1e-4)
        resting = part(env, env.step(np.zeros(env.action_space.shape))[0], "gripper_position")
        np.testing.assert_allclose(resting, position, atol=1e-3)
    assert placed > 30


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_the_time_limit_has_one_name(make):
    with pytest.raises(ValueError, match="The time limit is max_episode_steps"):
        make(VALVE, horizon=7)


@pytest.mark.parametrize("env_id", [env_id for env_id in SPARSE_IDS if "Reach" not in env_id])
def test_object_may_start_at_any_of_the_tasks_own_goals(env_id):
    envs = gymnasium.make_vec(env_id, 4 if "Pixels" in env_id else 300)
    observation, _ = envs.reset(seed=0)
    goals = observation["desired_goal"]
    options = {"valve_angle": goals, "goal": goals}
    if "Valve" not in env_id:
        above = np.add(envs.task.arm.fetch_base, (0.55, 0, 0.95))
        goals = goals[:, :2] @ np.eye(2, 3) + (0, 0, envs.task.object_height)
        options = {"object_position": goals, "goal": goals, "gripper_position": above}
    assert envs.reset(options=options)[1]["is_success"].all()
