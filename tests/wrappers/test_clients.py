"""The libraries that people train with, each driving RLManip for real."""

import functools

import gymnasium
import minari
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.wrappers import vector as gym_vector
from stable_baselines3.common import callbacks, env_checker, env_util, logger, vec_env
from torchrl.envs import GymWrapper, check_env_specs

import rlmanip
from helpers import MODES, VALVE, assert_same, noisy_expert, python
from rlmanip import wrappers
from rlmanip.wrappers import vector
from rlmanip.wrappers.sb3 import make_vec_env

REACH = "RLManip/FetchReach-v0"


@pytest.fixture(autouse=True)
def one_torch_thread():
    """More only wait for each other on networks this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def small():
    """New each time, because Stable-Baselines3 writes into `policy_kwargs`."""
    return {"policy_kwargs": {"net_arch": [32]}, "device": "cpu", "seed": 0}


def her(env, **buffer_arguments):
    return sb3.SAC(
        "MultiInputPolicy",
        env,
        buffer_size=1000,
        learning_starts=110,
        replay_buffer_class=sb3.HerReplayBuffer,
        replay_buffer_kwargs=buffer_arguments,
        **small(),
    )


def test_sb3_checker_accepts_a_wrapped_env():
    env_checker.check_env(wrappers.StagedReward(gymnasium.make(VALVE)))


@pytest.mark.parametrize("make", [gymnasium.make, functools.partial(make_vec_env, n_envs=2)])
def test_sb3_her_relabels_with_our_reward(make):
    batch = her(make(REACH)).learn(120).replay_buffer.sample(200)
    reached = batch.next_observations
    near = (reached["achieved_goal"] - reached["desired_goal"]).norm(dim=1) <= 0.05
    assert 0 < near.sum() < 200
    assert batch.rewards.flatten().tolist() == (near.float() - 1).tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.StagedReward(gymnasium.make(VALVE)),
        lambda: make_vec_env(VALVE, 2, wrappers=[vector.StagedReward]),
    ],
)
def test_sb3_her_needs_infos_for_a_staged_reward(make):
    with pytest.raises(ValueError, match="copy_info_dict=True"):
        her(make()).learn(120)
    rewards = her(make(), copy_info_dict=True).learn(120).replay_buffer.sample(200).rewards
    assert len(rewards.unique()) > 50
    assert -1 <= rewards.min() < rewards.max() <= 0


@pytest.mark.parametrize(
    ("env_id", "limit", "options"),
    [
        (VALVE, 14, None),
        (VALVE, 14, {"goal": 1.0}),
        (VALVE, 14, [{"goal": 1.0}, {}, {"valve_angle": 0.5}]),
        ("RLManip/PandaValve-v0", 18, {"goal": 1.0}),
    ],
    ids=str,
)
def test_native_vec_env_acts_as_sb3s_own(env_id, limit, options):
    arguments = {"terminate_on_success": True, "max_episode_steps": limit}
    ours = make_vec_env(env_id, 3, seed=5, wrappers=[wrappers.StagedReward], **arguments)
    theirs = vec_env.VecMonitor(
        vec_env.DummyVecEnv(
            [lambda: wrappers.StagedReward(gymnasium.make(env_id, **arguments))] * 3
        )
    )
    theirs.seed(5)
    ours.set_options(options)
    theirs.set_options(options)
    observation, policy, endings = ours.reset(), noisy_expert(env_id, noise=0.1), set()
    assert_same(observation, dict(theirs.reset()))
    for _ in range(60):
        action = policy(observation)
        (observation, *rest), expected = ours.step(action), theirs.step(action)
        for info in rest[2] + expected[3]:
            if info.get("episode", {}).pop("t", None) is not None:
                endings.add(info["TimeLimit.truncated"])
        assert_same((observation, *rest), (dict(expected[0]), *expected[1:]))
        np.testing.assert_equal(ours.unwrapped.reset_infos, theirs.unwrapped.reset_infos)
    assert endings == {True, False}


def test_sb3_ppo_learns_with_normalisation_evaluation_and_a_logged_success_rate(tmp_path):
    def make(count, **arguments):
        stack = [vector.StagedReward, vector.FlattenGoal]
        return vec_env.VecNormalize(make_vec_env(REACH, count, 99, wrappers=stack, **arguments))

    envs = make(32, monitor_dir=tmp_path / "new", env_kwargs={"max_episode_steps": 10})
    settings = {"n_steps": 20, "batch_size": 320, "learning_rate": 5e-3, "gamma": 0.8}
    model = sb3.PPO("MlpPolicy", envs, **settings, **small())
    model.set_logger(logger.configure(str(tmp_path), ["csv"]))
    evaluation = callbacks.EvalCallback(make(20), n_eval_episodes=20, eval_freq=400, verbose=0)
    model.learn(32 * 400, evaluation)
    log = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)
    assert np.nanmax(log["evalsuccess_rate"]) >= 0.9
    assert log["rolloutsuccess_rate"][0] < 0.2 < log["rolloutsuccess_rate"][-1]
    envs.save(tmp_path / "statistics.pkl")
    assert (tmp_path / "new/monitor.csv").read_text().count("\n") == 2 + 32 * 40


def test_native_vec_env_attributes_and_pictures():
    stack = [vector.DenseReward, gym_vector.FlattenObservation]
    envs = make_vec_env(f"rlmanip:{VALVE}", 2, wrappers=stack, render_mode="rgb_array", width=32)
    assert envs.reset().shape == (2, *envs.observation_space.shape)
    assert envs.render().shape == (960, 32, 3)
    assert envs.env_is_wrapped(wrappers.DenseReward) == [True, True]
    assert envs.env_is_wrapped(vector.StagedReward, 0) == [False]
    assert envs.env_method("compute_reward", [0], [2], {}, indices=[0]) == [-2]
    envs.set_attr("max_episode_steps", 1)
    assert envs.get_attr("max_episode_steps") == [1, 1]
    assert envs.step(np.zeros((2, 5)))[2].all()
    assert not envs.has_attr("action_masks")
    with pytest.raises(ValueError, match="for all of them"):
        envs.set_attr("max_episode_steps", 5, indices=[1])
    with pytest.raises(ValueError, match="not an RLManip env"):
        make_vec_env("CartPole-v1")


def test_sb3s_own_make_vec_env():
    envs = env_util.make_vec_env(VALVE, 2, seed=0, wrapper_class=wrappers.StagedReward)
    assert_same(dict(envs.reset()), make_vec_env(VALVE, 2, seed=0).reset())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("vectorisation", ["sync", "async"])
def test_gymnasium_vectorisation_equals_the_native_env(vectorisation, mode):
    native = gymnasium.make_vec(VALVE, 2, autoreset_mode=mode, max_episode_steps=3)
    looped = gymnasium.make_vec(
        VALVE, 2, vectorisation, {"autoreset_mode": mode}, max_episode_steps=3
    )
    native, looped = map(gym_vector.RecordEpisodeStatistics, (native, looped))
    policy, (observation, _) = noisy_expert(looped), looped.reset(seed=1)
    assert_same(native.reset(seed=1)[0], observation)
    for _ in range(3 if mode == "Disabled" else 12):
        action = policy(observation)
        (observation, *rest, _), expected = native.step(action), looped.step(action)
        assert_same((observation, *rest), expected[:4])
    assert list(native.return_queue) == list(looped.return_queue) != []
    assert set(native.length_queue) == {3}
    looped.close()


def test_gymnasium_vector_wrappers_stack():
    envs = vector.StagedReward(gymnasium.make_vec(VALVE, 8))
    envs = gym_vector.NormalizeObservation(gym_vector.FlattenObservation(envs))
    envs = gym_vector.DictInfoToList(gym_vector.NormalizeReward(gym_vector.ClipAction(envs)))
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    steps = [envs.step(rng.normal(size=(8, 5))) for _ in range(60)]
    assert np.array([step[0] for step in steps]).std() == pytest.approx(1, abs=0.2)
    assert [info["is_success"] for info in steps[0][4]] == [False] * 8


@pytest.mark.parametrize("mode", [None, "Disabled"])
def test_torchrl_rollout_is_the_envs_own_episode(mode):
    def make():
        if mode is None:
            return wrappers.StagedReward(gymnasium.make(VALVE))
        return vector.StagedReward(gymnasium.make_vec(VALVE, 2, autoreset_mode=mode))

    check_env_specs(GymWrapper(make()))
    env, expert = GymWrapper(make()), rlmanip.expert(VALVE)
    env.set_seed(7)

    def policy(tensordict):
        return tensordict.set("action", torch.as_tensor(expert(tensordict.numpy())))

    data = env.rollout(60, policy, break_when_any_done=False).reshape(-1, 60)[0]
    twin = wrappers.StagedReward(gymnasium.make(VALVE))
    twin.reset(seed=7)  # as `set_seed` does
    observation, _ = twin.reset()
    for step in data:
        np.testing.assert_array_equal(step["observation"], observation["observation"])
        observation, reward, _, truncated, _ = twin.step(expert(observation))
        np.testing.assert_array_equal(step["next", "observation"], observation["observation"])
        assert step["next", "reward"].item() == pytest.approx(reward)
        assert step["next", "truncated"].item() == truncated
        observation = twin.reset()[0] if truncated else observation


@pytest.mark.filterwarnings("ignore::UserWarning:minari")  # about optional descriptions
def test_minari_data_set_loads_and_replays_in_its_recovered_env(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = wrappers.StagedReward(gymnasium.make(VALVE, damping=0.3), grasp=1.0)
    env, expert = minari.DataCollector(env, record_infos=True), rlmanip.expert(VALVE)
    for _ in range(2):
        observation, _ = env.reset()
        for _ in range(50):
            observation = env.step(expert(observation))[0]
    env.create_dataset("valve/expert-v0")

    data = minari.load_dataset("valve/expert-v0")
    recovered = data.recover_environment()
    assert (data.total_steps, recovered.unwrapped.task.damping) == (100, 0.3)
    for episode, details in zip(data, data.storage.get_episode_metadata([0, 1]), strict=True):
        recovered.reset(seed=int(details["seed"]))
        observations, rewards, *_ = zip(*map(recovered.step, episode.actions), strict=True)
        assert list(rewards) == episode.rewards.tolist()
        assert_same(observations[-1]["observation"], episode.observations["observation"][-1])
        assert episode.infos["is_success"][-1]


def test_no_client_is_needed_by_the_core():
    program = (
        "import sys, rlmanip; rlmanip.wrappers.HerReplayBuffer; "
        "assert not {'torch', 'stable_baselines3', 'torchrl', 'minari'} & set(sys.modules)"
    )
    assert python("-c", program).returncode == 0


def test_torchrl_makes_the_env_by_its_id():
    from torchrl.envs import GymEnv

    assert GymEnv(VALVE, frame_skip=2).rollout(60).shape == (25,)


def test_adapter_takes_or_refuses_gymnasiums_wrappers():
    singles, vectors = gymnasium.wrappers, gymnasium.wrappers.vector
    clipped = functools.partial(singles.ClipReward, min_reward=-0.5)
    envs = make_vec_env(VALVE, 2, wrappers=[singles.FlattenObservation, clipped])
    envs.reset()
    assert envs.step(np.zeros((2, 5)))[1].tolist() == [-0.5, -0.5]
    for wrapper, message in (
        (vectors.NormalizeObservation, "VecNormalize"),
        (singles.NormalizeObservation, "VecNormalize"),
        (functools.partial(singles.FrameStackObservation, stack_size=2), "VecFrameStack"),
    ):
        with pytest.raises(ValueError, match=message):
            make_vec_env(VALVE, 2, wrappers=[vector.FlattenGoal, wrapper])


def test_adapter_gives_her_no_rewards_that_differ_from_the_paid_ones():
    envs = make_vec_env("RLManip/FetchReachDense-v0", 2, wrappers=[vector.DelayedSensor])
    goals = envs.reset()["desired_goal"]
    envs.step(np.ones((2, 4)))
    with pytest.raises(ValueError, match="a step paid"):
        envs.env_method("compute_reward", goals, goals, [{}, {}], indices=[0])
