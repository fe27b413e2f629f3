import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import rlmanip
from helpers import MODES, SPARSE_IDS, VALVE, PointEnv, assert_same, play
from rlmanip import wrappers
from rlmanip.envs.curriculum import KINDS
from rlmanip.wrappers import vector

PICK = "RLManip/FetchPickAndPlace-v0"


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
    with pytest.raises(ValueError, match=message):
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


@pytest.mark.parametrize("env_id", SPARSE_IDS)
@pytest.mark.parametrize("kind", KINDS)
def test_helped_starts_are_sound_unsolved_and_quicker_to_solve(env_id, kind):
    plain = gymnasium.make_vec(env_id, 200)
    envs = vector.StartStateCurriculum(gymnasium.make_vec(env_id, 200), kind, probability=1)
    assert (envs.reset(seed=0)[1]["is_success"] == plain.reset(seed=0)[1]["is_success"]).all()
    if kind != "reverse":
        batch = envs.unwrapped.batch
        assert max((depth for *_, depth in batch.sim.overlaps(batch.everyone)), default=0) < 0.004
    staged, rewards = vector.StagedReward(plain), []
    for start, info in (plain.reset(seed=0), envs.reset(seed=0)):
        achieved = (info if "Pixels" in env_id else start)["achieved_goal"]
        rewards.append(staged.compute_reward(achieved, start["desired_goal"], info))
    assert rewards[1].mean() > rewards[0].mean()
    if "Slide" in env_id and kind != "reverse":
        return  # its expert backs away from the puck, for a run-up
    returns = []
    for each in (plain, envs):
        expert, (observation, _), total = rlmanip.expert(each), each.reset(seed=0), 0
        for _ in range(50):
            observation, reward, *_ = each.step(expert(observation))
            total += reward.mean()
        returns.append(total)
    assert returns[1] > returns[0] + 0.5


def test_reset_options_override_the_curriculum():
    env = wrappers.StartStateCurriculum(gymnasium.make(VALVE), probability=1)
    observation, _ = env.reset(seed=0, options={"gripper_position": (1.3, 0.8, 0.7)})
    assert observation["observation"][:3] == pytest.approx([1.3, 0.8, 0.7], abs=1e-4)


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
