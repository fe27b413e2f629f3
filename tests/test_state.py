"""State is restored whole, and does not leak from one env or wrapper into another."""

import copy
import functools
import os
import pickle
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as gym_wrappers

import rlmanip
from helpers import MODES, VALVE, assert_same, python
from rlmanip import wrappers
from rlmanip.envs.sim import profiler
from rlmanip.wrappers import vector


class Smoother:
    mean = 0.0

    def __call__(self, value):
        self.mean += 0.1 * (value - self.mean)
        return self.mean


class Counting(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """A user's own, with state of many kinds, beside an env, a lock and a function."""

    def __init__(self, env, scale=1.0):
        gymnasium.utils.RecordConstructorArgs.__init__(self, scale=scale)
        super().__init__(env)
        self.scale, self.closed, self.smooth = scale, False, Smoother()
        self.core, self.lock, self.bonus = env.unwrapped, threading.Lock(), lambda n: 0.01 * n
        self.steps = []

    def step(self, action):
        assert self.core is self.unwrapped
        self.steps.append(action)
        observation, reward, *rest = self.env.step(action)
        if len(self.steps) == 12:
            assert not hasattr(self, "late")
            self.late = True
        self.scale *= 0.9
        self.closed = not self.closed
        extra = self.bonus(len(self.steps)) + self.scale + self.closed + self.rng.random()
        return observation, self.smooth(reward + extra), *rest

    def reset(self, **arguments):
        start = self.env.reset(**arguments)
        self.rng = self.np_random
        return start


def single_stack():
    env = wrappers.StartStateCurriculum(gymnasium.make(VALVE, max_episode_steps=9), episodes=3)
    env = wrappers.HindsightRelabel(wrappers.StagedReward(wrappers.DelayedSensor(env, 2, 0.01)))
    env = gym_wrappers.NormalizeObservation(wrappers.FlattenGoal(Counting(env)))
    return gym_wrappers.Autoreset(gym_wrappers.FrameStackObservation(env, 2))


def vector_stack(mode):
    envs = gymnasium.make_vec(VALVE, 3, max_episode_steps=9, autoreset_mode=mode)
    envs = vector.DelayedSensor(vector.StartStateCurriculum(envs, "adaptive", 3), 1, 0.01)
    envs = vector.HindsightRelabel(vector.DenseReward(envs))
    noisy = gym_wrappers.vector.TransformReward(envs, lambda r: r + envs.np_random.random())
    return gym_wrappers.vector.NormalizeReward(noisy)


def motor_stack():
    arguments = {"control": "joint_position", "motor_gain": (0.8, 1.2), "joint_friction": (0, 0.1)}
    envs = gymnasium.make_vec("RLManip/PandaValveTilted-v0", 2, max_episode_steps=9, **arguments)
    envs = vector.ActionDelay(vector.StartStateCurriculum(envs, "adaptive", 3), (0, 2))
    return vector.SensorNoise(envs, {"m": 0.003}, {"rad": 0.02})


MAKERS = {
    "plain": lambda: gymnasium.make(VALVE),
    "single": single_stack,
    **{mode: functools.partial(vector_stack, mode) for mode in MODES[:2]},
    "sync": lambda: vector.DelayedSensor(gymnasium.make_vec(VALVE, 2, "sync", max_episode_steps=9)),
    "motors": motor_stack,
    "Docking": lambda: gym_wrappers.Autoreset(gymnasium.make("RLManip/Docking-v0")),
    "CartPole": lambda: gym_wrappers.Autoreset(gymnasium.make("RLManip/ThesisCartPole-v0")),
}


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("steps", [4, 9])
def test_every_rollout_from_a_saved_state_is_the_same(kind, steps):
    env, new = MAKERS[kind](), MAKERS[kind]()
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(30)]
    for action in actions[:steps]:
        env.step(action)
    state = pickle.loads(pickle.dumps(rlmanip.get_state(env)))
    expected = [env.step(action) for action in actions], env.reset()
    for each in (env, env, env, new, new):
        rlmanip.set_state(each, state)
        assert_same(([each.step(action) for action in actions], each.reset()), expected)


def test_normaliser_that_is_shared_stays_shared():
    env = gym_wrappers.NormalizeObservation(wrappers.FlattenGoal(gymnasium.make(VALVE)))
    env.reset(seed=0)
    shared, state = env.obs_rms, rlmanip.get_state(env)
    env.step(np.ones(5))
    rlmanip.set_state(env, state)
    assert env.obs_rms is shared
    assert shared.count == pytest.approx(1, abs=0.01)


def test_state_of_another_env_is_refused_and_changes_nothing():
    env = gymnasium.make(VALVE)
    env.reset(seed=0)
    env.step(np.ones(5))
    before = rlmanip.get_state(env)
    for state, message in (
        (rlmanip.get_state(wrappers.DenseReward(gymnasium.make(VALVE))), "from the layers"),
        (rlmanip.get_state(gymnasium.make(VALVE, damping=1)), "'damping': 1"),
        (env.unwrapped.get_state(), r"rlmanip\.get_state"),
    ):
        with pytest.raises(ValueError, match=message):
            rlmanip.set_state(env, state)
    np.testing.assert_equal(rlmanip.get_state(env)["states"], before["states"])
    with pytest.raises(ValueError, match="PendulumEnv has no state"):
        rlmanip.get_state(gymnasium.make("Pendulum-v1"))


def test_reading_the_seed_changes_nothing():
    env, restored = gymnasium.make(VALVE), gymnasium.make(VALVE)
    env.reset(seed=5)
    restored.unwrapped.set_state(env.unwrapped.get_state())
    twins = restored, copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    assert [twin.np_random_seed for twin in twins] == [5, 5, 5]
    expected = env.reset()
    for twin in twins:
        assert_same(twin.reset(), expected)


@pytest.mark.parametrize("num_envs", [None, 4])
def test_env_under_a_curriculum_keeps_its_plain_starts(num_envs):
    make = (
        functools.partial(gymnasium.make_vec, VALVE, 4)
        if num_envs
        else lambda: gymnasium.make(VALVE)
    )
    base, plain = make(), make()
    helped = (vector if num_envs else wrappers).StartStateCurriculum(base, probability=1)
    assert (helped.reset(seed=0)[0]["observation"] != plain.reset(seed=0)[0]["observation"]).any()
    episodes = [
        [env.reset(seed=0), *(env.step(np.ones(env.action_space.shape)) for _ in range(52))]
        for env in (base, plain)
    ]
    assert_same(*episodes)
    assert not helped.curriculum.progress.any()
    with pytest.raises(ValueError, match="already"):
        type(helped)(helped)


@pytest.mark.parametrize("is_seeded", [False, True])
@pytest.mark.parametrize(("kind", "gain"), [("thesis", 0.1), ("adaptive", -0.05)])
def test_curriculum_advances_inside_a_time_limit(kind, gain, is_seeded):
    inner = wrappers.StartStateCurriculum(gymnasium.make(VALVE), kind, episodes=10)
    inner.curriculum.progress[:] = 0.5
    env = gym_wrappers.TimeLimit(inner, 3)
    for episode in range(4):
        env.reset(seed=episode if is_seeded else None)
        assert inner.curriculum.progress == pytest.approx(0.5 + episode * gain)
        while not env.step(np.zeros(5))[3]:
            pass


def test_reset_without_seeds_lets_the_wrappers_streams_go_on():
    def noise_and_goals(first_seed):
        envs = gymnasium.make_vec(VALVE, 2, max_episode_steps=20)
        envs = vector.HindsightRelabel(vector.DenseReward(vector.DelayedSensor(envs, 0, 0.1)))
        envs.reset(seed=first_seed)
        noises = []
        for _ in range(2):
            reading = envs.reset(seed=[None, None])[0]["achieved_goal"]
            noises.append((reading - envs.unwrapped.batch.observe()[0]["achieved_goal"]).round(4))
        return noises, envs._relabeller._ring.rng.random()

    (first, second), draw = noise_and_goals(0)
    assert not np.array_equal(first, second)
    assert draw == noise_and_goals(0)[1] != noise_and_goals(1)[1]


FORK = """
import os, gymnasium, numpy as np, rlmanip

envs = gymnasium.make_vec("RLManip/FetchValveRandomized-v0", 8, num_threads=2, max_episode_steps=3)
panda = gymnasium.make_vec("RLManip/PandaValve-v0", 8, num_threads=2, motor_gain=(0.5, 1.5))
idle = gymnasium.make_vec("RLManip/FetchValve-v0", 8, num_threads=2)
envs.reset(seed=0)
panda.reset(seed=0)
panda.step(np.full((8, 5), 0.02))
is_child = not os.fork()
if not is_child:
    assert os.wait()[1] == 0
steps = [each.step(np.full((8, 5), size)) for size in (0.02, 1) * 3 for each in (envs, panda)]
print(sum(step[0]["observation"].sum(dtype=float) for step in steps))
envs.close()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threaded_env_goes_on_in_a_forked_child():
    process = python("-c", FORK, timeout=120)
    assert process.returncode == 0, process.stderr
    of_child, of_parent = process.stdout.split()
    assert of_child == of_parent


def test_profiler_is_on_again_after_threads_have_stepped():
    def step(envs):
        envs.reset(seed=0)
        for _ in range(300):
            envs.step(np.zeros((2, 5)))

    threads = [threading.Thread(target=step, args=[gymnasium.make_vec(VALVE, 2)]) for _ in range(3)]
    before = profiler.profiler_off.clock.value
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert profiler.profiler_off.clock.value == before is not None


def test_profiler_that_cannot_be_found_is_no_error(monkeypatch):
    monkeypatch.setattr(profiler, "_LIBRARY_NAMES", ("moved",))
    with profiler._ProfilerPause():
        assert profiler.profiler_off.clock.value is not None
