"""Long or random use. Each test has a brief form, and a long one behind the `slow` marker."""

import gc
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rlmanip
from helpers import (
    IDS,
    MODES,
    SPARSE_IDS,
    VARIANTS,
    assert_same,
    cases,
    has_motors,
    noisy_expert,
    row,
)
from rlmanip.envs.rendering import opengl

pytestmark = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads /proc")
ENVS = IDS + VARIANTS


def brief_and_long(name, brief, long):
    return pytest.mark.parametrize(name, [brief, pytest.param(long, marks=pytest.mark.slow)])


@pytest.fixture(autouse=True, scope="module")
def _older_objects_are_not_collected():
    """To search torch's objects for garbage would take longer than the brief tests."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def threads():
    return len(list(Path("/proc/self/task").iterdir()))


@pytest.mark.parametrize("env_id", cases(ENVS, quick=np.s_[10:16]))  # each control
@brief_and_long("steps", 4000, 630_000)  # 10 million in all under mocap, and 3 with motors
def test_rough_play_stays_finite_in_bounds_and_in_flat_memory(env_id, steps):
    count, steps = (4, steps // 30) if "Pixels" in env_id else (64, steps)
    if has_motors(env_id):
        count, steps = count // 4, steps // 4
    envs, rng = gymnasium.make_vec(env_id, count), np.random.default_rng(ENVS.index(env_id))
    expert, (observation, _) = rlmanip.expert(envs), envs.reset(seed=ENVS.index(env_id) * count)
    shape, memory = envs.action_space.shape, []
    style, corner = np.zeros((count, 1), int), np.zeros(shape)
    for step in range(steps // count):
        # The expert brings the gripper into contact. Then it shakes, leans or jumps about.
        changes = rng.random((count, 1)) < 0.1
        style = np.where(changes, rng.integers(4, size=(count, 1)), style)
        corner = np.where(changes, rng.choice((-1.0, 1.0), shape), corner)
        styles = expert(observation), corner * (-1) ** step, corner * 1e9, rng.uniform(-1, 1, shape)
        observation, reward, _, _, info = envs.step(np.choose(style, styles))
        for key, space in envs.single_observation_space.items():
            assert ((observation[key] >= space.low) & (observation[key] <= space.high)).all()
        assert all(np.isfinite(values).all() for values in (reward, *info.values()))
        assert not info["diverged"].any()
        if step in (steps // count // 4, steps // count - 1):
            memory.append(megabytes())
    assert memory[1] - memory[0] < 10


@pytest.mark.parametrize("env_id", ["RLManip/Docking-v0", "RLManip/ThesisCartPole-v0"])
@brief_and_long("steps", 2000, 300_000)
def test_small_envs_stay_in_bounds(env_id, steps):
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    for step in range(steps):
        action = env.action_space.sample() if step % 500 < 250 or not step else action  # noqa: F821
        observation, reward, terminated, truncated, _ = env.step(action)
        assert observation in env.observation_space
        assert np.isfinite(reward)
        if terminated or truncated:
            env.reset()


@brief_and_long("cycles", 18, 1000)
def test_closed_envs_leave_no_thread_or_gl_context(cycles, monkeypatch):
    create, open_contexts, closed_envs = opengl.create_context, set(), []

    def counted(*size):
        context = create(*size)
        free = context.free
        open_contexts.add(key := object())
        context.free = lambda: (open_contexts.discard(key), free())
        return context

    def cycle(index):
        env_id, arguments = SPARSE_IDS[index % len(SPARSE_IDS)], {"width": 16, "height": 16}
        arguments["render_mode"] = "rgb_array" if index % 5 == 0 else None
        make = (
            gymnasium.make
            if index % 2
            else lambda *a, **k: gymnasium.make_vec(*a, 3, num_threads=3, **k)
        )
        env = make(env_id, **arguments)
        env.reset()
        env.step(env.action_space.sample())
        env.unwrapped.render()
        env.close()
        closed_envs[:] = [env]  # closing must be enough, without the garbage collector

    monkeypatch.setattr(opengl, "create_context", counted)
    for index in range(len(SPARSE_IDS) + 3):
        cycle(index)
    closed_envs.clear()
    before = megabytes(), threads(), threading.active_count()
    gc.disable()
    try:
        for index in range(cycles):
            cycle(index)
            assert not open_contexts
            assert threads() <= before[1]
    finally:
        gc.enable()
    assert megabytes() - before[0] < 100
    assert threading.active_count() == before[2]


@pytest.mark.parametrize("env_id", cases(SPARSE_IDS + VARIANTS, quick=np.s_[4::5]))
@brief_and_long("calls", 60, 3000)
def test_any_sequence_of_calls_matches_a_loop_of_single_envs(env_id, calls):
    rng, count, limit = np.random.default_rng(ENVS.index(env_id) + calls), 3, 7
    mode, arguments = rng.choice(MODES).item(), {"terminate_on_success": True}
    envs = gymnasium.make_vec(
        env_id, count, autoreset_mode=mode, max_episode_steps=limit, **arguments
    )
    singles = [gymnasium.make(env_id, **arguments).unwrapped for _ in range(count)]
    policy, ages, ended = noisy_expert(envs), np.zeros(count, int), np.zeros(count, bool)

    def reset(mask, seed):
        observation, _ = envs.reset(seed=seed, options={"reset_mask": mask})
        for i in np.flatnonzero(mask).tolist():
            assert_same(row(observation, i), singles[i].reset(seed=seed and seed + i)[0])
        ages[mask], ended[mask] = 0, False
        return observation

    def step(action):
        observation, *flags, info = envs.step(action)
        for i, env in enumerate(singles):
            if ended[i]:
                seen, expected, ages[i] = env.reset()[0], [0, False, False], 0
            else:
                (seen, reward, terminated, _, _), ages[i] = env.step(action[i]), ages[i] + 1
                expected = [reward, terminated, ages[i] == limit]
            ended[i] = any(expected[1:])
            if ended[i] and mode == "SameStep":
                assert_same(info["final_obs"][i], seen)
                seen, ages[i], ended[i] = env.reset()[0], 0, False
            assert_same(row(observation, i), seen)
            assert [each[i] for each in flags] == expected
        return observation

    observation, saved = reset(np.ones(count, bool), 1), None
    for call in rng.choice(["step"] * 6 + ["reset", "partial reset", "save", "restore"], calls):
        if call == "step":
            if mode == "Disabled" and ended.any():
                observation = reset(ended.copy(), None)
            observation = step(policy(observation))
        elif "reset" in call:
            mask = (np.arange(count) == rng.integers(count)) | (call == "reset")
            observation = reset(mask, int(rng.integers(1, 99)) if rng.random() < 0.5 else None)
        elif call == "save":
            saved = (
                [env.get_state() for env in (envs, *singles)],
                ages.copy(),
                ended.copy(),
                observation,
            )
        elif saved:
            states, ages[:], ended[:], observation = saved
            for env, state in zip((envs, *singles), states, strict=True):
                env.set_state(state)
