import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import Autoreset

from helpers import MODES, VALVE, assert_same
from rlmanip.errors import UsageError
from rlmanip.wrappers import DelayedSensor, StagedReward, vector

KINDS = ["Pendulum-v1", "FrozenLake-v1", "Blackjack-v1", VALVE]


@pytest.mark.parametrize("env_id", KINDS)
@pytest.mark.parametrize("delay", [0, 3])
def test_reading_is_an_earlier_observation_of_the_same_episode(env_id, delay):
    plain = gymnasium.make(env_id, max_episode_steps=6)
    late = DelayedSensor(gymnasium.make(env_id, max_episode_steps=6), delay)
    plain.action_space.seed(0)
    for seed in range(3):
        history, ended = [plain.reset(seed=seed)[0]] * (delay + 1), False
        np.testing.assert_equal(late.reset(seed=seed)[0], history[0])
        while not ended:
            action = plain.action_space.sample()
            (observation, *rest), (reading, *late_rest) = plain.step(action), late.step(action)
            history.append(observation)
            np.testing.assert_equal(reading, history[-1 - delay])
            assert_same(late_rest, rest)
            assert reading in late.observation_space
            ended = rest[1] or rest[2]


@pytest.mark.parametrize("env_id", [*KINDS, "CartPole-v1"])
@pytest.mark.parametrize("mode", MODES)
def test_vector_form_equals_a_batch_of_single_forms(env_id, mode):
    make = functools.partial(
        gymnasium.make_vec, env_id, 3, "sync", {"autoreset_mode": mode}, max_episode_steps=5
    )
    ours, looped = (
        vector.DelayedSensor(make(), 2),
        make([functools.partial(DelayedSensor, delay=2)]),
    )
    np.testing.assert_equal(ours.reset(seed=0)[0], looped.reset(seed=0)[0])
    looped.action_space.seed(0)
    for time in range(20):
        action = looped.action_space.sample()
        step, expected = ours.step(action), looped.step(action)
        np.testing.assert_equal(step[:4], expected[:4])
        np.testing.assert_equal(*(list(s[4].get("final_obs", ())) for s in (step, expected)))
        mask = ((step[2] | step[3]) & (mode == "Disabled")) | (np.arange(3) == time % 9)
        if mask.any():
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": mask})[0] for e in (ours, looped))
            )


def test_delay_and_noise_can_be_read_but_not_set():
    single = DelayedSensor(gymnasium.make("Pendulum-v1"), 2, 0.1)
    batched = vector.DelayedSensor(gymnasium.make_vec("Pendulum-v1"), 2, 0.1)
    for env in single, batched:
        assert (env.delay, env.noise) == (2, 0.1)
        with pytest.raises(AttributeError):
            env.delay = 5


def test_noise_has_its_size_and_spares_the_goal():
    envs, plain = (gymnasium.make_vec(VALVE, 200) for _ in range(2))
    reading, true = vector.DelayedSensor(envs, 1, 0.05).reset(seed=0)[0], plain.reset(seed=0)[0]
    assert (reading["observation"] - true["observation"]).std() == pytest.approx(0.05, rel=0.03)
    assert_same(reading["desired_goal"], true["desired_goal"])


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_noisy_env_is_seeded_and_stays_in_its_space():
    check_env(DelayedSensor(gymnasium.make("RLManip/Docking-v0"), 2, noise=9))


@pytest.mark.parametrize("arguments", [{"delay": -1}, {"delay": 0.5}, {"noise": -1}])
def test_mistake_is_named(arguments):
    with pytest.raises(UsageError, match=f"{next(iter(arguments))} must be"):
        DelayedSensor(gymnasium.make("Pendulum-v1"), **arguments)


@pytest.mark.parametrize("mode", MODES[:2])
def test_noise_of_an_env_in_a_batch_is_that_of_a_single_env_with_its_seed(mode):
    make = functools.partial(gymnasium.make_vec, "Pendulum-v1", 3, "sync", {"autoreset_mode": mode})
    ours = vector.DelayedSensor(make(max_episode_steps=4), 1, 0.1)
    looped = make([functools.partial(DelayedSensor, delay=1, noise=0.1)], max_episode_steps=4)
    for seed in (7, [None, 3, None]):
        assert_same(ours.reset(seed=seed)[0], looped.reset(seed=seed)[0])
        for _ in range(10):
            assert_same(*(envs.step(np.ones((3, 1)))[0] for envs in (ours, looped)))


def test_step_that_only_resets_starts_the_readings_anew_and_pays_nothing():
    def stack(env):
        return DelayedSensor(StagedReward(env), 2, 0.01)

    inside = stack(Autoreset(gymnasium.make(VALVE, max_episode_steps=3)))
    outside = Autoreset(stack(gymnasium.make(VALVE, max_episode_steps=3)))
    assert_same(inside.reset(seed=0), outside.reset(seed=0))
    for _ in range(10):
        assert_same(inside.step(np.ones(5)), outside.step(np.ones(5)))
