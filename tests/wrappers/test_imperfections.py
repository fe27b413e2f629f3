"""`ActionDelay` and `SensorNoise`."""

import functools
import itertools
import pickle
import re
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import Autoreset, RescaleAction

import rlmanip
from helpers import MODES, VALVE, PointEnv, Treadmill, assert_same, part, row
from rlmanip import wrappers
from rlmanip.envs.tasks.reach import Reach
from rlmanip.errors import UsageError
from rlmanip.wrappers import ActionDelay, HerReplayBuffer, SensorNoise, vector

REACH = "RLManip/FetchReach-v0"


class Echo(gymnasium.Env):
    """Shows the action that it got, twice, and zeros. Episodes last 3 to 6 steps."""

    def __init__(self):
        self.observation_space = spaces.Box(-99, 99, (7,))
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_layout = {
            "got": slice(0, 2),
            "last_action": slice(2, 4),
            "hand_position": slice(4, 5),
            "tip_position": slice(5, 6),
            "angle": slice(6, 7),
        }
        self.observation_units = {"hand_position": "m", "tip_position": "m", "angle": "rad"}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(3, 7)
        return np.zeros(7, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.array([*action, *action, 0, 0, 0], np.float32), 0.0, not self.left, False, {}


@dataclass(frozen=True, kw_only=True)
class Lopsided(Reach):
    """Its achieved goal repeats no part as it is, and reads a hidden one."""

    hidden = ("origin",)

    def observe(self, sim, robot):
        return super().observe(sim, robot) | {"origin": np.ones((len(robot.position), 3))}

    def achieved_goal(self, state):
        return 2 * state["gripper_position"][:, ::-1] - state["origin"]


gymnasium.register("Echo-v0", Echo)


def imperfect(env):
    forms = vector if isinstance(env, gymnasium.vector.VectorEnv) else wrappers
    return forms.SensorNoise(forms.ActionDelay(env, (0, 3)), {"*": 0.01}, {"*_position": 0.1})


def sync(env_id, mode, *single_wrappers):
    arguments = {"autoreset_mode": mode}
    return gymnasium.make_vec(env_id, 3, "sync", arguments, single_wrappers, max_episode_steps=5)


@pytest.mark.parametrize("delay", [0, 1, 4, (1, 3), [0, 2], np.array([2, 2])])
def test_env_gets_this_episodes_earlier_action_and_the_agent_sees_the_last_sent(delay):
    env, rng, seen = ActionDelay(Echo(), delay), np.random.default_rng(0), set()
    action = np.zeros(2, np.float32)  # one array, which the caller writes into
    for seed in range(30):
        observation, info = env.reset(seed=seed)
        steps = info["action_delay"]
        seen.add(steps)
        assert not observation.any()
        sent, ended = [np.zeros(2)] * steps, False
        while not ended:
            action[:] = rng.uniform(-2, 2, 2)
            sent.append(action.copy())
            observation, _, ended, _, info = env.step(action)
            assert observation[:2].tolist() == sent[-1 - steps].tolist()
            assert observation[2:4].tolist() == action.clip(-1, 1).tolist()
            assert info["action_delay"] == steps
    assert seen == set(range(np.min(delay), np.max(delay) + 1))


@pytest.mark.parametrize(
    ("env_id", "control"),
    [("RLManip/PandaValveTilted-v0", "pose"), ("RLManip/FetchPickAndPlace-v0", "torque")],
)
def test_motors_get_late_actions_and_their_positions_and_angles_get_noise(env_id, control):
    plain, envs = (gymnasium.make_vec(env_id, 40, control=control) for _ in range(2))
    envs = vector.SensorNoise(vector.ActionDelay(envs, 1), {"m": 0.003, "rad": 0.02})
    plain.reset(seed=0)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (6, *plain.action_space.shape))
    errors = []
    for late, action in itertools.pairwise([0 * actions[0], *actions]):
        true, *_, true_info = plain.step(late)
        seen, *_, info = envs.step(action)
        assert_same(info["joint_torques"], true_info["joint_torques"])
        np.testing.assert_allclose(part(envs, seen, "last_action"), action, atol=1e-6)
        errors.append(seen["observation"] - true["observation"])
    for name, span in plain.observation_layout.items():
        is_length = re.search("(?<!joint)_positions?$|offset", name)
        is_angle = re.search("joint_pos|tion$|axis|yaw|angle|alignment", name)
        if name != "last_action":
            deviation = 0.003 if is_length else 0.02 if is_angle else 0
            assert np.std(np.array(errors)[..., span]) == pytest.approx(deviation, rel=0.15), name


def test_neutral_action_lies_in_the_space():
    env = ActionDelay(Treadmill(), 2)  # which asserts that
    env.reset()
    assert env.step(np.float32([20]))[1] == 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env_id", ["Echo-v0", REACH])
def test_vector_forms_equal_a_batch_of_single_forms(env_id, mode):
    looped = sync(env_id, mode, imperfect)
    if env_id == REACH:
        ours = imperfect(gymnasium.make_vec(REACH, 3, autoreset_mode=mode, max_episode_steps=5))
    else:
        ours = imperfect(sync(env_id, mode))

    def assert_same_entries(info, expected):
        for key in ("action_delay", "_action_delay", "true_achieved_goal"):
            np.testing.assert_equal(info.get(key), expected.get(key))

    looped.action_space.seed(0)
    for seed in (7, [None, 3, None]):
        assert_same(ours.reset(seed=seed)[0], looped.reset(seed=seed)[0])
        for time in range(70):  # past the end of a block of noise
            action = looped.action_space.sample()
            (*step, info), (*expected, expected_info) = ours.step(action), looped.step(action)
            np.testing.assert_equal(step, expected)
            np.testing.assert_equal(*(list(i.get("final_obs", ())) for i in (info, expected_info)))
            assert_same_entries(info, expected_info)
            assert_same_entries(info.get("final_info", {}), expected_info.get("final_info", {}))
            mask = ((step[2] | step[3]) & (mode == "Disabled")) | (np.arange(3) == time % 11)
            if mask.any():
                first, second = (e.reset(options={"reset_mask": mask}) for e in (ours, looped))
                assert_same(first[0], second[0])
                assert_same_entries(first[1], second[1])


def test_step_that_only_resets_starts_anew():
    inside, outside = imperfect(Autoreset(Echo())), Autoreset(imperfect(Echo()))
    assert_same(inside.reset(seed=0), outside.reset(seed=0))
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 2)):
        assert_same(inside.step(action), outside.step(action))


def test_refused_step_changes_nothing():
    envs, twin = (
        imperfect(gymnasium.make_vec(REACH, 2, autoreset_mode="Disabled", max_episode_steps=4))
        for _ in range(2)
    )
    actions = np.random.default_rng(0).uniform(-1, 1, (7, 2, 4))
    for each in envs, twin:
        each.reset(seed=0)
        each.step(actions[0])
        each.reset(options={"reset_mask": np.array([True, False])})
        for action in actions[1:4]:
            each.step(action)
    with pytest.raises(ResetNeeded):
        envs.step(actions[4])
    with pytest.raises(ValueError, match="NaN"):
        envs.step(np.full((2, 4), np.nan))
    with pytest.raises(ValueError, match="shape"):
        envs.step(np.zeros(4))
    for each in envs, twin:
        each.reset(options={"reset_mask": np.array([False, True])})
    assert_same(envs.step(actions[5]), twin.step(actions[5]))


@pytest.mark.parametrize("batch", [(), (2,)])
def test_saved_state_and_pickle_go_on_alike(batch):
    def make():
        if batch:
            return imperfect(gymnasium.make_vec(REACH, *batch, max_episode_steps=4))
        return imperfect(Autoreset(gymnasium.make(REACH, max_episode_steps=4)))

    env, restored = make(), make()
    actions = np.random.default_rng(0).uniform(-1, 1, (20, *batch, 4))
    env.reset(seed=0)
    for action in actions[:7]:
        env.step(action)
    state, copy = rlmanip.get_state(env), pickle.loads(pickle.dumps(env))
    expected = [env.step(action) for action in actions[7:]]
    rlmanip.set_state(restored, state)
    rlmanip.set_state(env, state)
    for each in copy, restored, env:
        assert_same([each.step(action) for action in actions[7:]], expected)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_spec_makes_the_same_env_which_passes_the_checker():
    env = ActionDelay(gymnasium.make(REACH), np.array([0, 2]))
    env = SensorNoise(env, {"*": np.float32(0.5)}, {"gripper_position": 1})
    remade = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert_same(env.reset(seed=1), remade.reset(seed=1))
    assert remade.env.delay == (0, 2)
    check_env(env, skip_render_check=True)


def test_noise_is_new_at_each_step_and_bias_in_each_episode():
    envs = gymnasium.make_vec("Echo-v0", 500, "sync")
    envs = vector.SensorNoise(envs, noise={"m": 0.1}, bias={"angle": 0.3, "tip_position": 0.2})
    first, second = envs.reset(seed=0)[0], envs.step(np.zeros((500, 2)))[0]
    third = envs.reset()[0]
    assert first.std(axis=0) == pytest.approx([0, 0, 0, 0, 0.1, 0.05**0.5, 0.3], rel=0.1)
    assert np.abs(first.mean(axis=0)).max() < 0.04
    assert (second - first).std(axis=0)[4:] / 2**0.5 == pytest.approx([0.1, 0.1, 0], rel=0.1)
    assert np.abs(np.corrcoef(np.hstack([first[:, 4:], third[:, 4:]]).T) - np.eye(6)).max() < 0.15


def test_name_beats_pattern_which_beats_unit():
    env = SensorNoise(Echo(), {"angle": 0, "[at]*": 2, "m": 3, "rad": 4})
    assert env.noise == {"angle": 0, "tip_position": 2, "hand_position": 3}
    assert env.reset(seed=0)[0].astype(bool).tolist() == [0, 0, 0, 0, 1, 1, 0]
    with pytest.raises(TypeError):
        env.noise["angle"] = 1


@pytest.mark.parametrize(
    ("task", "name"),
    [("Valve", "valve_angle"), ("Push", "object_position"), ("Reach", "gripper_position")],
)
@pytest.mark.parametrize("is_reward_outside", [False, True])
def test_achieved_goal_has_its_parts_error_and_all_else_is_true(task, name, is_reward_outside):
    make = functools.partial(gymnasium.make_vec, f"RLManip/Fetch{task}-v0", 3)
    noisy = functools.partial(vector.SensorNoise, noise={"*": 0.1}, bias={name: 0.1})
    plain = vector.StagedReward(make())
    if is_reward_outside:
        envs = vector.StagedReward(noisy(make()))
    else:
        envs = noisy(vector.StagedReward(make()))
    envs.reset(seed=0), plain.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1, 1, (5, *envs.action_space.shape)):
        (seen, *rest, info), (true, *true_rest, true_info) = envs.step(action), plain.step(action)
        assert (seen["observation"] != true["observation"]).all()
        assert_same(seen["achieved_goal"], part(envs, seen, name))
        assert_same(seen["desired_goal"], true["desired_goal"])
        assert_same(info["true_achieved_goal"], true["achieved_goal"])
        assert_same([*rest, info["is_success"]], [*true_rest, true_info["is_success"]])


def test_achieved_goal_that_is_computed_from_parts_is_computed_from_their_readings():
    env = SensorNoise(gymnasium.make(REACH, task=f"{__name__}:Lopsided"), {"gripper_position": 1})
    seen = env.reset(seed=0)[0]
    expected = 2 * part(env, seen, "gripper_position")[::-1] - 1
    assert seen["achieved_goal"] == pytest.approx(expected, abs=1e-5)


def test_other_envs_parts_are_their_keys_and_readings_stay_in_the_space():
    seen = SensorNoise(PointEnv(), {"achieved_goal": 1e4}).reset(seed=0)[0]
    assert (np.abs(seen["achieved_goal"]).tolist(), seen["observation"].any()) == ([9, 9], False)
    pendulum = SensorNoise(gymnasium.make("Pendulum-v1"), bias={"observation": 1e4})
    assert np.abs(pendulum.reset(seed=0)[0]).tolist() == [1, 1, 8]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("info_keys", [None, ()])
def test_hindsight_keeps_the_readings_and_scores_true_goals(mode, info_keys):
    envs = imperfect(gymnasium.make_vec(REACH, 1, autoreset_mode=mode, max_episode_steps=6))
    buffer = HerReplayBuffer(envs, 100, "final", 1.0, info_keys=info_keys, seed=0)
    observation, truths = envs.reset(seed=0)[0], {}
    for action in np.float32(np.random.default_rng(0).uniform(0, 1, (6, 1, 4))):
        step = envs.step(action)
        buffer.add(observation, action, *step)
        last = step[4].get("final_info", step[4])["true_achieved_goal"][0]
        truths[action.tobytes()] = row(observation, 0)["achieved_goal"], last
        observation = step[0]
    batch = buffer.sample(100, envs)
    seen, true = map(np.array, zip(*(truths[a.tobytes()] for a in batch.action), strict=True))
    assert_same(batch.observation["achieved_goal"], seen)
    assert (batch.observation["desired_goal"] == last).all()
    assert batch.reward.tolist() == (-1.0 * (np.linalg.norm(true - last, axis=1) > 0.05)).tolist()
    assert set(batch.reward) == {0, -1}


def test_noise_does_not_pass_for_movement_in_hindsight():
    envs = vector.SensorNoise(gymnasium.make_vec(VALVE, 1, max_episode_steps=5), {"*": 0.1})
    buffer = HerReplayBuffer(envs, 100, idle_weight=0.25)
    observation, action = envs.reset(seed=0)[0], np.zeros((1, 5))
    for _ in range(5):
        step = envs.step(action)
        buffer.add(observation, action, *step)
        observation = step[0]
    assert buffer.get_state()["weights"][0].tolist() == [0] + [0.25] * 5


@pytest.mark.parametrize("is_outside", [False, True])
def test_relabelling_wrapper_records_the_actions_that_pass_through_it(is_outside):
    relabel = functools.partial(wrappers.HindsightRelabel, strategy="final")
    delay = functools.partial(ActionDelay, delay=1)
    env = relabel(delay(PointEnv())) if is_outside else delay(relabel(PointEnv()))
    env.reset(seed=0)
    for push in (1, -1, 1, 0.5):
        env.step(np.float32([push, 0]))
    (episode,) = env.get_wrapper_attr("episodes")
    assert episode.action[:, 0].tolist() == ([1, -1, 1, 0.5] if is_outside else [0, 1, -1, 1])
    assert episode.reward.tolist() == [0, 7, 0, 7]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        *(
            (functools.partial(ActionDelay, Echo(), delay), "delay must be")
            for delay in (-1, 0.5, True, "1", None, 1001, (2, 1), (1,), (0, 1, 2), (0, 1.5))
        ),
        (lambda: ActionDelay(gymnasium.make("CartPole-v1"), 1), "continuous"),
        (lambda: ActionDelay(ActionDelay(Echo(), 1), 1), "already"),
        (lambda: ActionDelay(RescaleAction(Echo(), *np.float32([0, 1])), 1), "put it inside"),
        (lambda: ActionDelay(wrappers.DiscreteState(Echo(), 2), 1), "put it inside"),
        (lambda: ActionDelay(sync("Echo-v0", "SameStep"), 1), "vector.ActionDelay"),
        (lambda: SensorNoise(Echo(), {"angel": 1}), r"'angel' matches no part.*angle \(rad\)"),
        (lambda: SensorNoise(Echo(), bias={"*_speed": 1}), "matches no part"),
        (lambda: SensorNoise(PointEnv(), {"m": 1}), "matches no part"),
        (lambda: SensorNoise(PointEnv(), {"desired_goal": 1}), "matches no part"),
        (lambda: SensorNoise(Echo(), 0.1), "noise must be a dict"),
        (lambda: SensorNoise(Echo(), bias={"m": -1}), "bias of 'm' must be"),
        (lambda: SensorNoise(Echo(), {"m": np.nan}), "noise of 'm' must be"),
        (lambda: SensorNoise(SensorNoise(Echo())), "already"),
        (lambda: SensorNoise(gymnasium.make("FrozenLake-v1")), "real-valued"),
        (lambda: SensorNoise(wrappers.FlattenGoal(gymnasium.make(REACH))), "put it inside"),
    ],
)
def test_mistake_is_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()
