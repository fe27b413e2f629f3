"""Reruns the experiments of Vermedal (2019) with its own settings, and draws them.

python benchmarks/thesis.py [--only lake cartpole reach] [--episodes 4000] [--out runs/thesis]
"""

import itertools
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import gymnasium
import numpy as np
import tyro
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlmanip.tabular import Model
from rlmanip.training.scripts import baselines
from rlmanip.training.transition_model import ModelEnvs
from runs import CORES, Result, finals, first_at, fixed_ppo_flags, train
from tables import print_table

ALPHAS, GAMMAS, LAKE_SEEDS = (1, 0.9, 0.1, 0.01), (1, 0.9, 0.5, 0.1), 5
LAKE_EPISODES = 25_000
LAKE_STEPS = 1_300_000  # enough for that many episodes, unless a policy is stuck in the top row
NETWORKS = list(itertools.product((2, 3), (10, 24, 100)))  # layers, units
PLAIN = ["--num-envs=1", "--no-anneal-lr", "--gamma=0.99"]
REINFORCE = [*PLAIN, "--learning-rate=0.001", "--activation=relu", "--no-baseline", "--no-norm-obs"]
TABLE_3_1 = [*PLAIN, "--learning-rate=0.0001", "--ent-coef=0.001", "--update-epochs=10"]
TABLE_3_1 += ["--num-steps=256", "--num-minibatches=4", "--activation=tanh"]
PLAIN_PPO = ["--kl-budget=0", "--weight-decay=0", "--initial-gamma=0.99", "--gae-lambda=0.95"]
PLAIN_PPO += ["--reward=dense", "--episode-steps=0", "--num-layers=2"]


def script(name: str) -> dict:
    return runpy.run_path(str(baselines()[name]))


def exact_chance_of_winning(model: Model, policy: np.ndarray) -> float:
    """Within the thesis's 1,000 steps."""
    rows = policy * model.num_states + np.arange(model.num_states)
    reward, transitions, values = model.reward.ravel()[rows], model.transitions[rows], 0 * policy
    for _ in range(1000):
        values = reward + transitions @ values
    return values[0]


def planners(model: Model) -> None:
    by_policy, by_value = script("policy_iteration")["sweeps"], script("value_iteration")["sweeps"]

    def row(gamma: float) -> list[object]:
        sweeps = list(by_value(model, gamma, 1e-8))
        values, policy = sweeps[-1]
        counts = len(list(by_policy(model, gamma, 1e-8, 0))), len(sweeps)
        wins = exact_chance_of_winning(model, policy)
        return [gamma, *counts, f"{values[0]:.3f}", f"{values[14]:.3f}", f"{wins:.1%}"]

    header = ["Gamma", "Policies evaluated", "Sweeps of value iteration", "Start's value"]
    header += ["Beside the goal", "Wins"]
    print_table("Planners on FrozenLake", header, map(row, (1, 0.9, 0.5, 0.2, 0.1, 0)))


def lake(out: Path) -> None:
    """All Q-learning runs go in one batch, each env on its own 16 rows of the table."""
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=1000)
    model = Model.of(env)
    q_learning = script("q_learning")
    rng = np.random.default_rng(1)
    planners(model)
    gamma, alpha, _ = np.array(list(itertools.product(GAMMAS, ALPHAS, range(LAKE_SEEDS)))).T
    envs, own_rows = ModelEnvs(env, len(gamma)), 16 * np.arange(len(gamma))[:, None]
    # As in the appendix: random values, but 0 for an action that can end the episode.
    never_ends = np.isclose(model.transitions.sum(axis=1), 1).reshape(4, 16).T
    q = (rng.random((len(gamma), 16, 4)) * never_ends).reshape(-1, 4)
    wins, episodes = np.zeros((len(gamma), LAKE_EPISODES + 1)), np.zeros(len(gamma), int)
    observation, _ = envs.reset(seed=1)
    for step in range(LAKE_STEPS):
        state = own_rows + observation[:, None]
        action = q_learning["epsilon_greedy"](q[state[:, 0]], 0.5 * 0.9999 ** (2 * step), rng)
        observation, reward, terminated, truncated, info = envs.step(action)
        target = reward + gamma * ~terminated * q[own_rows[:, 0] + info["final_obs"]].max(axis=1)
        is_learning = episodes < LAKE_EPISODES
        q_learning["update"](q, state, action, target, (alpha * is_learning)[:, None])
        wins[np.arange(len(wins)), episodes] = reward
        episodes += (terminated | truncated) & is_learning

    shape = len(GAMMAS), len(ALPHAS), LAKE_SEEDS
    greedy = [exact_chance_of_winning(model, p) for p in q.argmax(axis=1).reshape(-1, 16)]
    print_table(
        "Q-learning: the final greedy policy's chance of winning, %, by seed",
        ["Gamma", *(f"Alpha {value}" for value in ALPHAS)],
        (
            [value, *(", ".join(f"{100 * chance:.0f}" for chance in seeds) for seeds in by_alpha)]
            for value, by_alpha in zip(GAMMAS, np.reshape(greedy, shape), strict=True)
        ),
    )
    wins[np.arange(LAKE_EPISODES + 1) >= episodes[:, None]] = np.nan
    curves = wins[:, :-1].reshape(*shape, -1, 500).mean(axis=-1)
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    for axes, value, by_alpha in zip(panels, GAMMAS, curves, strict=True):
        for index, seeds in enumerate(by_alpha):
            lines = axes.plot(np.arange(1, 51) * 500, seeds.T, f"C{index}", alpha=0.7, linewidth=1)
            lines[0].set_label(f"alpha {ALPHAS[index]}")
        axes.axhline(14 / 17, color="grey", linestyle=":")
        axes.set(title=f"gamma {value}", xlabel="episodes")
    figure.axes[0].set_ylabel("share of training episodes won")
    figure.axes[-1].legend()
    figure.savefig(out / "thesis_lake.png", dpi=90)


def train_all(name: str, task: str, settings: list[list[str]], out: Path) -> list[Result]:
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(lambda flags: train(name, task, [1], flags, out, CORES)[0], settings))


def draw_returns(axes: Axes, result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Plots, and returns, the training episodes so far and their mean return since the last."""
    log = EventAccumulator(str(result["folder"])).Reload()
    counts = {event.step: event.value for event in log.Scalars("charts/episodes")}
    points = [(counts[event.step], event.value) for event in log.Scalars("charts/episodic_return")]
    episodes, returns = np.array(points).T
    axes.plot(episodes, returns, linewidth=0.8, label=f"{result['args']['hidden_size']} units")
    axes.set(xlabel="episodes", ylabel="return")
    return episodes, returns


def cartpole(out: Path, episodes: int) -> None:
    figure, rows = Figure(figsize=(11, 5.5), layout="constrained"), []
    length = [f"--total-episodes={episodes}", f"--total-timesteps={500 * episodes}"]
    methods = {"reinforce": REINFORCE, "ppo_discrete": [*TABLE_3_1, "--no-norm-obs"]}
    for by_layers, (name, flags) in zip(figure.subplots(2, 2), methods.items(), strict=True):
        settings = [
            [f"--num-layers={n}", f"--hidden-size={h}", *length, *flags] for n, h in NETWORKS
        ]
        results = train_all(name, "RLManip/ThesisCartPole-v0", settings, out)
        for (layers, units), result in zip(NETWORKS, results, strict=True):
            by_layers[layers - 2].set_title(f"{name}, {layers} layers")
            counts, returns = draw_returns(by_layers[layers - 2], result)
            first = (returns >= 475).argmax()
            solved = [f"{counts[first]:.0f}", f"{returns[first:].min():.0f}"]
            scores = solved if returns[first] >= 475 else ["never", ""]
            scores += [f"{result['mean_return']:.0f}", f"{result['train_seconds']:.0f}"]
            rows.append([f"`{name}`", f"{layers} x {units}", *scores])
    header = ["Script", "Network", "First episode at 475", "Lowest after that", "Final", "Seconds"]
    print_table(f"The thesis's CartPole, {episodes:,} episodes", header, rows)
    figure.axes[-1].legend(loc="lower right")
    figure.savefig(out / "thesis_cartpole.png", dpi=90)


def reach(out: Path) -> None:
    flags = [*fixed_ppo_flags("Reach"), "--total-timesteps=50000", "--evaluations=100"]
    flags += ["--eval-episodes=200", *TABLE_3_1, *PLAIN_PPO]
    settings = [[f"--hidden-size={units}", *flags] for units in (24, 128)]
    figure, rows = Figure(figsize=(5.5, 3), layout="constrained"), []
    axes = figure.subplots()
    for result in train_all("ppo_continuous", "Reach", settings, out):
        draw_returns(axes, result)
        solved = first_at(result, 0.95, "step") / 50
        rows.append([result["args"]["hidden_size"], f"{solved:.0f}", finals([result])])
    print_table("PPO on Reach", ["Units", "Episodes to 95%", "Final success, %"], rows)
    axes.legend(loc="lower right")
    figure.savefig(out / "thesis_reach.png", dpi=90)


def main(
    only: tuple[Literal["lake", "cartpole", "reach"], ...] = (),
    episodes: int = 4000,
    out: Path = Path("runs/thesis"),
) -> None:
    """Prints tables, and draws thesis_*.png into `out`. `episodes` is for CartPole."""
    out.mkdir(parents=True, exist_ok=True)
    experiments = {"lake": lake, "cartpole": lambda out: cartpole(out, episodes), "reach": reach}
    for name in only or experiments:
        experiments[name](out)


if __name__ == "__main__":
    tyro.cli(main)
