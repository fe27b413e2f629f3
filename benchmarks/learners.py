"""The replay buffer, the adapter and the scripts, beside Stable-Baselines3 or a plain loop."""

import functools
import json
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from sb3_contrib import TQC
from stable_baselines3.common.vec_env import DummyVecEnv

from rlmanip.wrappers import HerReplayBuffer, TileCoding
from rlmanip.wrappers.sb3 import make_vec_env
from runs import Result, train
from simulation import Rows, compared, ours
from stock import make_stock
from tables import print_table

PICK = "RLManip/FetchPickAndPlace-v0"


def per_second(call: Callable[[], object], count: float, repeats: int = 1) -> float:
    return count * repeats / timeit.timeit(call, number=repeats)


def fresh_run(script: str, task: str, *flags: str) -> Result:
    with tempfile.TemporaryDirectory() as out:
        flags = (*flags, "--evaluations=1", "--eval-episodes=1")
        return train(script, task, [1], flags, Path(out))[0]


def script_rate(script: str, task: str, *flags: str) -> float:
    result = fresh_run(script, task, *flags)
    return result["steps"] / result["train_seconds"]


def replay(threads: int) -> None:
    """Both buffers are filled by repeating one batch of real episodes."""
    envs, peer_envs = ours("PickAndPlace", 100, autoreset_mode="SameStep"), make_vec_env(PICK, 100)
    actions = np.random.default_rng(0).uniform(-1, 1, (50, 100, 4)).astype(np.float32)
    seen, peer_seen, steps, peer_steps = envs.reset(seed=0)[0], peer_envs.reset(), [], []
    for action in actions:
        step, (reached, *rest) = envs.step(action), peer_envs.step(action)
        steps.append((seen, action, *step))
        peer_steps.append((peer_seen, reached, action, *rest))
        seen, peer_seen = step[0], reached

    def rows() -> Rows:
        for size in (10_000, 100_000, 1_000_000):
            spaces: Any = peer_envs.observation_space, peer_envs.action_space
            peer = sb3.HerReplayBuffer(size, *spaces, env=peer_envs, device="cpu", n_envs=100)  # type: ignore[misc]
            own = HerReplayBuffer(envs, size * 51 // 50)
            filling = [
                per_second(lambda b=b, s=s: [b.add(*step) for step in s], 5000, size // 5000)  # type: ignore[misc]
                for b, s in ((peer, peer_steps), (own, steps))
            ]
            yield [f"{size:,}", "add, 100 envs", *compared(*filling)]
            for batch in (256, 4096):
                calls = (
                    functools.partial(peer.sample, batch),
                    functools.partial(own.sample, batch, envs),
                )
                rates = (per_second(call, batch, 100) for call in calls)
                yield [f"{size:,}", f"sample {batch:,}", *compared(*rates)]

    header = ["Steps held", "Call", "Stable-Baselines3", "`HerReplayBuffer`"]
    print_table("Hindsight replay on PickAndPlace, transitions per second", header, rows())


def clients(threads: int) -> None:
    def ppo(envs: Any, rollouts: int) -> float:
        model = sb3.PPO(
            "MultiInputPolicy", envs, n_steps=50, batch_size=1600, n_epochs=4, device="cpu"
        )
        return per_second(lambda: model.learn(rollouts * 6400), rollouts * 6400)

    def rows() -> Rows:
        for task in ("Reach", "PickAndPlace"):
            stock = DummyVecEnv([functools.partial(make_stock, task)] * 128)
            native = make_vec_env(f"RLManip/Fetch{task}-v0", 128, num_threads=threads)
            yield [task, *compared(ppo(stock, 1), ppo(native, 8))]

    torch.set_num_threads(1)
    title = (
        "Stable-Baselines3's PPO (128 envs x 50 steps, 4 epochs of 4 minibatches), steps per second"
    )
    print_table(title, ["Task", "On stock", "On `make_vec_env`"], rows())


def neural(threads: int) -> None:
    """Each side has its default settings, but TQC has its published ones."""

    def peer(model: Any, steps: int, warm_up: int = 0) -> float:
        model.learn(warm_up)
        return per_second(lambda: model.learn(steps, reset_num_timesteps=False), steps)

    def rows() -> Rows:
        for task in ("Reach", "Push", "PickAndPlace"):
            theirs = peer(sb3.PPO("MultiInputPolicy", make_stock(task, dense=True)), 2048)
            own = script_rate("ppo_continuous", task, "--total-timesteps=100000")
            yield ["`ppo_continuous`", task, "PPO on stock", *compared(theirs, own)]
        tqc = TQC(
            "MultiInputPolicy",
            make_stock("PickAndPlace"),
            batch_size=512,
            replay_buffer_class=sb3.HerReplayBuffer,
            policy_kwargs={"net_arch": [512] * 3, "n_critics": 2},
        )
        own = script_rate(
            "td3_her", "PickAndPlace", "--total-timesteps=12000", "--learning-starts=0"
        )
        yield ["`td3_her`", "PickAndPlace", "TQC+HER on stock", *compared(peer(tqc, 80, 100), own)]
        for script, task, kind in (
            ("ppo_discrete", "CartPole-v1", sb3.PPO),
            ("reinforce", "CartPole-v1", sb3.A2C),
            ("cacla", "InvertedPendulum-v5", sb3.A2C),
            ("cacla_predictive", "RLManip/Docking-v0", sb3.A2C),
        ):
            rates = (
                peer(kind("MlpPolicy", task), 4096),
                script_rate(script, task, "--total-timesteps=40000"),
            )
            yield [f"`{script}`", task, kind.__name__, *compared(*rates)]

    torch.set_num_threads(threads)
    header = ["Script", "Task", "Stable-Baselines3's", "Theirs", "Ours"]
    print_table("Neural learners, steps per second", header, rows())


def plain_q_learning(env: Any, rows: int, steps: int) -> None:
    """The loop that a course would print. A state may be several active tiles."""
    q, rng = np.zeros((rows, env.action_space.n)), np.random.default_rng(0)
    state, _ = env.reset(seed=0)
    read = (lambda s: q[s].sum(axis=0)) if np.ndim(state) else q.__getitem__
    for _ in range(steps):
        scores = read(state)
        action = int(rng.integers(len(scores)) if rng.random() < 0.1 else scores.argmax())
        reached, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += 0.01 * (
            reward + 0.99 * (not terminated) * read(reached).max() - scores[action]
        )
        state = env.reset()[0] if terminated or truncated else reached


def tabular(threads: int) -> None:
    def rows() -> Rows:
        for task in ("FrozenLake-v1", "Taxi-v4", "MountainCar-v0"):
            env: Any = gymnasium.make(task)
            if task == "MountainCar-v0":
                env = TileCoding(env, 16, 15)
            size = getattr(env, "num_tiles", None) or env.observation_space.n
            peer = per_second(functools.partial(plain_q_learning, env, size, 30_000), 30_000)
            length = "--total-timesteps=" + ("100000" if task == "MountainCar-v0" else "1000000")
            own = (
                script_rate(name, task, length) for name in ("q_learning", "sarsa", "actor_critic")
            )
            yield [task, *compared(peer, *own)]

    header = ["Env", "Plain Q-learning loop", "`q_learning`", "`sarsa`", "`actor_critic`"]
    print_table("Tabular learners, steps per second", header, rows())


def plain_value_iteration(table: Any, patience: float = 3) -> str:
    values, start = [0.0] * len(table), time.perf_counter()
    while (seconds := time.perf_counter() - start) < patience:
        old = values
        values = [
            max(sum(p * (r + old[s] * (not end)) for p, s, r, end in each) for each in row.values())
            for row in table.values()
        ]
        if max(abs(a - b) for a, b in zip(old, values, strict=True)) <= 1e-8:
            return f"{seconds:.2g}"
    return f"over {patience}"


def planners(threads: int) -> None:
    def rows() -> Rows:
        for size, frozen in ((4, 0.8), (100, 0.8), (100, 0.9), (100, 0.97), (100, 1.0)):
            lake = generate_random_map(size, frozen, seed=1)
            env: Any = gymnasium.make("FrozenLake-v1", desc=lake)
            flags = "--env-kwargs", json.dumps({"desc": lake})
            runs = (
                fresh_run(f"{name}_iteration", "FrozenLake-v1", *flags)
                for name in ("value", "policy")
            )
            seconds = (f"{run['train_seconds']:.2g}" for run in runs)
            yield [
                f"{size**2:,}",
                f"{1 - frozen:.0%}",
                plain_value_iteration(env.unwrapped.P, 10),
                *seconds,
            ]

    header = ["States", "Holes", "Plain value iteration", "`value_iteration`", "`policy_iteration`"]
    print_table("Planners on slippery lakes at gamma 1, seconds", header, rows())
