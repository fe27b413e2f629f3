"""Checks for the mistakes that the authors of goal envs make."""

import contextlib
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import SupportsFloat

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env

from rlmanip import wrappers
from rlmanip.analysis import reach_check, robot_checks, scene_checks
from rlmanip.analysis.subject import FaultError, SkippedError, Subject
from rlmanip.envs.base import TaskEnv
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv
from rlmanip.wrappers.infos import SUCCESS_KEYS
from rlmanip.wrappers.layers import achieved_goal, check_goal_env, reward_for

STARTS = 400
MOST_SOLVED = 0.15  # of the starts. In stock Push, one in fourteen is solved by chance
BATCH = 7  # unlike the size of any vector, so that no mistake is hidden by broadcasting


def passes_gymnasiums_checker(subject: Subject) -> None:
    with subject.make() as env, warnings.catch_warnings(action="ignore"):
        check_env(env.unwrapped, skip_render_check=True)


def starts_are_not_solved(subject: Subject) -> None:
    with subject.make() as env:
        solved = [_starts_solved(env, seed) for seed in range(STARTS)]
    if np.mean(solved) > MOST_SOLVED:
        raise FaultError(f"{np.mean(solved):.0%} of them are: draw goals further from the start")


def observation_does_not_hold_the_goal(subject: Subject) -> None:
    with subject.make() as env:
        starts = [env.reset(seed=seed)[0] for seed in range(STARTS)]
        steps = [next(_random_steps(env, seed))[0] for seed in range(STARTS)]
    if _tells_the_goal(starts) or _tells_the_goal(steps):
        raise FaultError(
            "the goal can be read from `observation`, where hindsight would not replace it. "
            "Observe nothing that depends on the goal, and draw the goal by itself"
        )


def rewards_equal_compute_reward(subject: Subject) -> None:
    with subject.make() as env:
        _compare_rewards(env)


def a_batch_replays_single_envs(subject: Subject) -> None:
    envs = subject.make_batch(BATCH, max_episode_steps=-1)
    with contextlib.closing(envs), subject.make(max_episode_steps=-1) as env:
        actions = np.random.default_rng(0).uniform(-1, 1, (5, *(envs.action_space.shape or ())))
        batch = _play(envs, 0, actions)
        for index in range(BATCH):
            for together, alone in zip(batch, _play(env, index, actions[:, index]), strict=True):
                for key, value in alone.items():
                    shape = np.shape(together[key])
                    if shape[:1] != (BATCH,):
                        raise FaultError(f"{key} has shape {shape} in {BATCH} envs")
                    if not np.array_equal(together[key][index], value):
                        raise FaultError(
                            f"{key} differs in env {index}. Take random numbers only from `rng`, "
                            "and compute each row from itself alone, without matrix products"
                        )


def staged_reward_is_pure_and_bounded(subject: Subject) -> None:
    with wrappers.StagedReward(subject.make()) as env:
        rewards = _compare_rewards(env)
    if not -1 <= rewards.min() <= rewards.max() <= 0:
        raise FaultError("each of `stages` must lie between 0 and 1")


def audit(env_id: str, arguments: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Yields for each check "ok", "skipped" or "FAILED", and its claim with the reason, if any."""
    subject = Subject(env_id, arguments)
    for check in _checks_for(subject):
        claim = check.__name__.replace("_", " ")
        claim = claim.replace("compute reward", "compute_reward").replace("mujoco", "MuJoCo")
        try:
            check(subject)
        except SkippedError as reason:
            yield "skipped", f"{claim}: {reason}"
        except (FaultError, UsageError) as error:
            yield "FAILED", f"{claim}: {error}"
        except Exception as error:  # the env's own code can fail in any way
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{frame.filename}:{frame.lineno}"
            yield "FAILED", f"{claim}: {type(error).__name__} at {place}: {error}"
        else:
            yield "ok", claim


def _checks_for(subject: Subject) -> Iterator[Callable[[Subject], None]]:
    try:
        env = subject.make()
    except UsageError as error:  # no check can run, but one can say where the robot should stand
        if "base_position" in str(error) and "out of the reach" in str(error):
            yield reach_check.starts_and_goals_are_within_reach
        raise
    has_motors = isinstance(env.unwrapped, TaskEnv) and env.unwrapped.task.has_motors
    with env:
        if has_motors:
            yield reach_check.starts_and_goals_are_within_reach
        yield passes_gymnasiums_checker
        try:
            check_goal_env(env, "this check", may_be_hidden=True)
        except ValueError:
            return
    yield starts_are_not_solved
    yield observation_does_not_hold_the_goal
    yield rewards_equal_compute_reward
    if isinstance(env.unwrapped, TaskEnv):
        yield a_batch_replays_single_envs
        yield staged_reward_is_pure_and_bounded
        yield scene_checks.starts_are_physically_sound
        if not env.unwrapped.task.has_built_in_scene:  # which is fitted to the stock model instead
            yield scene_checks.scene_moves_as_in_plain_mujoco
            yield scene_checks.nothing_gives_way_to_the_gripper
    if has_motors:
        yield robot_checks.robot_holds_still_under_gravity
        yield robot_checks.joints_reach_their_speeds
        yield robot_checks.fingers_open_and_hold_a_block
        yield robot_checks.linkage_holds_together
        yield robot_checks.expert_succeeds


def _play(env: AnyEnv, seed: int, actions: np.ndarray) -> list[dict[str, np.ndarray]]:
    """The entries of the info and the observation, at the start and after each action."""
    results: list[tuple] = [env.reset(seed=seed), *map(env.step, actions)]
    return [info | observation for observation, *_, info in results]


def _starts_solved(env: gymnasium.Env, seed: int) -> bool:
    observation, info = env.reset(seed=seed)
    if not info.keys() & SUCCESS_KEYS:  # some envs say so only after a step
        observation, *_, info = env.step(np.zeros_like(env.action_space.sample()))
    if flags := [info[key] for key in SUCCESS_KEYS if key in info]:
        return flags[0]
    goal = observation["desired_goal"]
    reward = reward_for(env, achieved_goal(observation, info), goal, info)
    return bool(reward == reward_for(env, goal, goal, info))


def _tells_the_goal(observations: list[dict[str, np.ndarray]]) -> bool:
    """Whether a linear function of `observation` gives an entry of the goal, or its distance."""

    def rows(key: str) -> np.ndarray:
        return np.array([np.ravel(each[key]) for each in observations], float)

    state = rows("observation")
    goal = rows("desired_goal")
    achieved = rows("achieved_goal") if "achieved_goal" in observations[0] else 0 * goal
    varies = np.ptp(goal, axis=0) > 1e-6
    if not varies.any() or state.shape[1] > len(state) // 4:
        return False  # a fixed goal tells nothing, and so many entries would fit anything
    distance = np.linalg.norm((goal - achieved)[:, varies], axis=1)
    inputs = np.column_stack([state, np.ones(len(state))])
    targets = np.column_stack([goal[:, varies], distance])
    misfit = (targets - inputs @ np.linalg.lstsq(inputs, targets)[0]).std(axis=0)
    return bool(((misfit < 0.02 * targets.std(axis=0)) & (targets.std(axis=0) > 1e-4)).any())


def _random_steps(env: gymnasium.Env, seed: int) -> Iterator[tuple[dict, SupportsFloat, dict]]:
    env.reset(seed=seed)
    env.action_space.seed(STARTS + seed)  # with one seed, the first action would tell the goal
    for _ in range(50):
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        yield observation, reward, info
        if terminated or truncated:
            return


def _compare_rewards(env: gymnasium.Env) -> np.ndarray:
    steps = [step for seed in range(20) for step in _random_steps(env, seed)]
    observations, paid, infos = zip(*steps, strict=True)
    achieved = np.array(list(map(achieved_goal, observations, infos, strict=True)))
    goals = np.array([observation["desired_goal"] for observation in observations])
    for how, computed in (
        ("one step", [reward_for(env, *step) for step in zip(achieved, goals, infos, strict=True)]),
        ("a batch", reward_for(env, achieved, goals, np.array(infos))),
    ):
        if np.shape(computed) != np.shape(paid):
            raise FaultError(f"for {how}, {len(paid)} steps give {np.shape(computed)} rewards")
        is_close = np.isclose(computed, paid, rtol=1e-5, atol=1e-6)
        if not is_close.all():
            i = is_close.argmin()
            raise FaultError(f"step paid {paid[i]}, but for {how} it gives {computed[i]}")
    return np.array(paid)
