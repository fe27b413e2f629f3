import functools

import gymnasium
import mujoco
import numpy as np
import pytest

import rlmanip
from helpers import SPARSE_IDS, VALVE, assert_same, cases, play
from rlmanip import wrappers
from rlmanip.envs.curriculum import KINDS
from rlmanip.wrappers import vector

PICK = "RLManip/FetchPickAndPlace-v0"


def helped_share(envs, seed=0):
    plain = gymnasium.make_vec(envs.spec.id, envs.num_envs).reset(seed=seed)[0]
    eased = envs.reset(seed=seed)[0]
    assert_same(eased["desired_goal"], plain["desired_goal"])
    return (eased["observation"] != plain["observation"]).any(axis=1).mean()


def test_thesis_curriculum_helps_half_at_first_and_fades_out():
    envs = gymnasium.make_vec(VALVE, 1000, max_episode_steps=1, autoreset_mode="SameStep")
    envs = vector.StartStateCurriculum(envs, episodes=4)
    info = envs.reset(seed=0)[1]
    assert info["is_grasped"].mean() == pytest.approx(0.25, abs=0.04)
    for share in (0.5, 0.375, 0.25, 0.125):
        assert helped_share(envs) == pytest.approx(share, abs=0.04)
        assert helped_share(envs, seed=1000) == pytest.approx(share, abs=0.04)  # resets don't count
        envs.step(np.zeros((1000, 5)))
    assert helped_share(envs) == 0


@pytest.mark.parametrize("kind", ["adaptive", "reverse"])
def test_difficulty_follows_success(kind):
    envs = vector.StartStateCurriculum(
        gymnasium.make_vec(PICK, 64), kind, episodes=4, probability=1
    )
    distances = []
    for episode in range(4):
        distances.append(envs.reset(seed=0)[1]["reach_distance"].mean())
        play(envs, rlmanip.expert(envs))
        assert (envs.curriculum.progress == (episode + 1) / 4).all()
    assert distances[0] < 0.03 < 0.08 < distances[-1]
    assert distances == sorted(distances)
    assert helped_share(envs) == 0
    success = play(envs, lambda _: np.zeros((64, 4)))[2]["is_success"]
    assert (envs.curriculum.progress == np.where(success, 1, 0.875)).all()


def experts_return(envs):
    expert = rlmanip.expert(envs)
    observation, _ = envs.reset(seed=0)
    total = 0
    for _ in range(50):
        observation, reward, *_ = envs.step(expert(observation))
        total += reward.mean()
    return total


@functools.cache
def experts_return_without_help(env_id):
    return experts_return(gymnasium.make_vec(env_id, 200))


@pytest.mark.parametrize(("env_id", "kind"), cases(SPARSE_IDS, KINDS, quick=np.s_[:0]))
def test_helped_starts_are_sound_unsolved_and_quicker_to_solve(env_id, kind, monkeypatch):
    monkeypatch.setattr(mujoco, "mjr_render", lambda *_: None)  # nothing here looks at pictures
    plain = gymnasium.make_vec(env_id, 200)
    envs = vector.StartStateCurriculum(gymnasium.make_vec(env_id, 200), kind, probability=1)
    plain_start = plain.reset(seed=0)
    helped_start = envs.reset(seed=0)
    assert (helped_start[1]["is_success"] == plain_start[1]["is_success"]).all()
    if kind != "reverse":
        batch = envs.unwrapped.batch
        assert max((depth for *_, depth in batch.sim.overlaps(batch.everyone)), default=0) < 0.004
    staged, rewards = vector.StagedReward(plain), []
    for start, info in (plain_start, helped_start):
        achieved = (info if "Pixels" in env_id else start)["achieved_goal"]
        rewards.append(staged.compute_reward(achieved, start["desired_goal"], info))
    assert rewards[1].mean() > rewards[0].mean()
    if "Slide" in env_id and kind != "reverse":
        return  # its expert backs away from the puck, for a run-up
    assert experts_return(envs) > experts_return_without_help(env_id) + 0.5


def test_reset_options_override_the_curriculum():
    env = wrappers.StartStateCurriculum(gymnasium.make(VALVE), probability=1)
    observation, _ = env.reset(seed=0, options={"gripper_position": (1.3, 0.8, 0.7)})
    assert observation["observation"][:3] == pytest.approx([1.3, 0.8, 0.7], abs=1e-4)
