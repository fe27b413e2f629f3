import gc
import pickle
import tracemalloc
import weakref

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlmanip
from helpers import MODES, STATE_IDS, VALVE, VARIANTS, PointEnv, assert_same, cases, noisy_expert
from rlmanip import wrappers
from rlmanip.errors import UsageError
from rlmanip.wrappers import HerReplayBuffer, vector
from stock import make_stock

PICK = "RLManip/FetchPickAndPlace-v0"


class Tagged(gymnasium.Env):
    """Each achieved goal is (env, episode, step, the episode's length). Real goals are negative."""

    observation_space = gymnasium.spaces.Dict(
        dict.fromkeys(
            ("observation", "achieved_goal", "desired_goal"), gymnasium.spaces.Box(-1e6, 1e6, (4,))
        )
    )
    action_space = gymnasium.spaces.Box(-1e6, 1e6, (4,))

    def __init__(self, index=0, longest=7):
        self.index, self.longest, self.episode = index, longest, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        self.length = int(self.np_random.integers(1, self.longest + 1))
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        over, falls = self.steps == self.length, self.episode % 2 == 0
        info = {"steps": self.steps, "success": False, "note": "text"}
        return self.observe(), self.steps, over and falls, over and not falls, info

    def observe(self):
        tag = np.array([self.index, self.episode, self.steps, self.length], np.float32)
        goal = -1 - tag * np.array([1, 1, 0, 0], np.float32)
        return {"observation": tag, "achieved_goal": tag.copy(), "desired_goal": goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["steps"] + 100 * (achieved_goal == desired_goal).all(axis=-1)


def tagged_envs(mode, count=3, longest=7, **arguments):
    makers = [lambda index=index: Tagged(index, longest) for index in range(count)]
    return gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode, **arguments)


def steps_of(envs, count, policy=lambda observation: observation["observation"], seed=0, resets=0):
    """Yields `(observation, action, *step)`. A share `resets` of steps follows a reset by hand."""
    rng, (observation, _) = np.random.default_rng(seed), envs.reset(seed=seed)
    for _ in range(count):
        action = policy(observation)
        step = envs.step(action)
        yield observation, action, *step
        observation, mask = step[0], rng.random(np.shape(step[2])) < resets
        if envs.metadata.get("autoreset_mode") in (None, gymnasium.vector.AutoresetMode.DISABLED):
            mask |= step[2] | step[3]
        if mask.any():
            observation, _ = envs.reset(options={"reset_mask": mask} if mask.ndim else None)


def filled(envs, count, steps=None, **arguments):
    buffer = HerReplayBuffer(envs, **{"capacity": 10_000, "seed": 0} | arguments)
    for step in steps or steps_of(envs, count):
        buffer.add(*step)
    return buffer


def assert_true_to_tags(batch, strategy, whole_episodes=True):
    before, after = batch.observation["observation"], batch.next_observation["observation"]
    np.testing.assert_array_equal(after, before + (0, 0, 1, 0))  # no step spans a reset
    np.testing.assert_array_equal(batch.action, before)
    np.testing.assert_array_equal(batch.info["steps"], after[:, 2])
    goal, new = batch.observation["desired_goal"], batch.is_relabelled
    np.testing.assert_array_equal(goal, batch.next_observation["desired_goal"])
    np.testing.assert_array_equal(goal[~new, :2], -1 - before[~new, :2])
    np.testing.assert_array_equal(batch.reward, after[:, 2] + 100 * (after == goal).all(axis=1))
    over = after[:, 2] == after[:, 3]
    np.testing.assert_array_equal(batch.terminated, over & (after[:, 1] % 2 == 0))
    assert (goal[new] >= 0).all()
    if strategy != "random":
        np.testing.assert_array_equal(goal[new, :2], before[new, :2])
        assert (goal[new, 2] > (0 if strategy == "episode" else before[new, 2])).all()
    if whole_episodes:
        np.testing.assert_array_equal(batch.truncated, over & ~batch.terminated)
        assert strategy != "final" or (goal[new, 2] == goal[new, 3]).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("strategy", ["future", "final", "episode", "random"])
@pytest.mark.parametrize("seed", range(4))
def test_samples_are_true_through_wrap_around_and_resets(mode, strategy, seed):
    longest, capacity, resets = [(1, 2, 0), (7, 8, 0), (7, 37, 0), (9, 50, 0.1)][seed]
    envs = tagged_envs(mode, longest=longest)
    buffer = HerReplayBuffer(envs, capacity, strategy, seed=seed)
    for step in steps_of(envs, 60, seed=seed, resets=resets):
        buffer.add(*step)
        if len(buffer):
            batch = buffer.sample(1000, envs)
            assert_true_to_tags(batch, strategy, whole_episodes=not resets)
    assert len(np.unique(batch.action, axis=0)) == len(buffer) >= capacity // 2


@pytest.mark.parametrize("mode", MODES)
def test_every_step_of_a_finished_episode_is_sampled_equally_often(mode):
    envs = tagged_envs(mode, longest=150)
    steps = list(steps_of(envs, 300))
    ends = [before["observation"][a | b] for before, _, _, _, a, b, _ in steps]
    expected = {(e, n, t, size) for e, n, _, size in np.vstack(ends) for t in range(int(size))}
    batch = filled(envs, 0, steps).sample(300 * len(expected), envs)
    seen, counts = np.unique(batch.action, axis=0, return_counts=True)
    assert set(map(tuple, seen)) == expected
    assert counts.std() == pytest.approx(300**0.5, rel=0.15)
    assert_true_to_tags(batch, "future")


@pytest.mark.parametrize(
    ("strategy", "shares"),
    [
        ("future", [0, 1 / 3, 1 / 3, 1 / 3]),
        ("final", [0, 0, 0, 1]),
        ("episode", [1 / 4] * 4),
        ({"future": 3, "final": 1}, [0, 1 / 4, 1 / 4, 1 / 2]),
    ],
)
def test_strategy_draws_its_goals_in_the_stated_shares(strategy, shares):
    env = Tagged(longest=5)
    batch = filled(env, 200, strategy=strategy, relabel_share=0.6).sample(100_000, env)
    second_of_four = batch.is_relabelled & (batch.action[:, 2:] == (1, 4)).all(axis=1)
    drawn = batch.observation["desired_goal"][second_of_four, 2].astype(int)
    assert np.bincount(drawn)[1:] / len(drawn) == pytest.approx(shares, abs=0.03)
    assert batch.is_relabelled.mean() == pytest.approx(0.6, abs=0.01)


def test_random_goals_come_from_every_episode():
    envs = tagged_envs("SameStep")
    batch = filled(envs, 20, strategy="random", relabel_share=1).sample(5000, envs)
    goal = batch.observation["desired_goal"]
    assert_same(np.unique(goal[:, :2], axis=0), np.unique(batch.action[:, :2], axis=0))
    assert (goal[:, 0] == batch.action[:, 0]).mean() < 0.5


def test_idle_episodes_are_sampled_less():
    envs = gymnasium.vector.SyncVectorEnv([PointEnv] * 2)
    steps = steps_of(envs, 20, lambda _: np.array([[0, 0], [0.1, 0]]))
    batch = filled(envs, 0, steps, idle_weight=0.25).sample(20_000, envs)
    assert (batch.action[:, 0] == 0).mean() == pytest.approx(0.25 / 1.25, abs=0.01)


@pytest.mark.parametrize("env_id", cases(STATE_IDS + VARIANTS[:-1], quick=np.s_[1::4]))
def test_relabelled_step_is_what_the_env_gives_when_that_is_its_goal(env_id):
    def make():
        return wrappers.StagedReward(gymnasium.make(env_id, terminate_on_success=True))

    env, twin, states = wrappers.HindsightRelabel(make()), make(), []
    policy, (observation, _) = noisy_expert(env), env.reset(seed=3)
    twin.reset()
    while not env.episodes:
        states.append((env.unwrapped.get_state(), policy(observation).astype(np.float32)))
        observation = env.step(states[-1][1])[0]
    (episode,) = env.episodes
    for index, (state, action) in enumerate(states):
        twin.unwrapped.set_state(state | {"goal": episode.observation["desired_goal"][index]})
        reached, reward, terminated, _, _ = twin.step(action)
        assert_same(reached, {key: rows[index] for key, rows in episode.next_observation.items()})
        assert (reward, terminated) == (episode.reward[index], episode.terminated[index])
    assert episode.terminated[-1]


def scaled(envs):
    return gymnasium.wrappers.vector.TransformReward(envs, lambda reward: 3 * reward + 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "make",
    [
        lambda mode: vector.StagedReward(gymnasium.make_vec(PICK, 2, autoreset_mode=mode)),
        lambda mode: vector.StartStateCurriculum(
            scaled(vector.DenseReward(gymnasium.make_vec(VALVE, 2, autoreset_mode=mode)))
        ),
        lambda mode: gymnasium.make_vec(
            "RLManip/FetchPush-v0",
            2,
            "async",
            {"autoreset_mode": mode, "context": "fork"},
            [wrappers.StagedReward, lambda env: gymnasium.wrappers.ClipReward(env, -0.6, 0)],
        ),
    ],
    ids=["native", "scaled", "async"],
)
def test_real_goals_get_the_reward_that_the_outermost_wrapper_paid(make, mode):
    envs = make(mode)
    steps = list(steps_of(envs, 55, noisy_expert(envs)))
    paid = {
        action.astype(np.float32).tobytes(): reward
        for _, actions, _, rewards, *_ in steps
        for action, reward in zip(actions, rewards, strict=True)
    }
    batch = filled(envs, 0, steps, relabel_share=0).sample(1000, envs)
    assert batch.reward.tolist() == [paid[action.tobytes()] for action in batch.action]
    assert len(set(batch.reward)) > 20
    envs.close()


def test_an_end_at_the_real_goal_does_not_outlive_that_goal():
    class EndsOnSuccess(PointEnv):
        def step(self, action):
            observation, reward, _, truncated, info = super().step(action)
            return observation, reward, info["success"], truncated, info

    class SaysSo(EndsOnSuccess):
        def compute_terminated(self, achieved_goal, desired_goal, info):
            return bool(np.linalg.norm(achieved_goal - desired_goal) <= 0.3)  # not batched

    for env in EndsOnSuccess(), SaysSo():
        steps = steps_of(env, 200, lambda seen: seen["desired_goal"] - seen["achieved_goal"])
        batch = filled(env, 0, steps, strategy="random", relabel_share=0.5).sample(2000, env)
        knows = ~batch.is_relabelled | isinstance(env, SaysSo)
        np.testing.assert_array_equal(batch.terminated, (batch.reward == 7) & knows)
        assert 0.1 < batch.terminated.mean() < 0.9
        assert batch.info.columns == {}  # success would describe the old goal


@pytest.mark.parametrize("env_id", ["FetchPush", "PointMaze_UMaze-v3"])
def test_gymnasium_robotics_envs(env_id):
    is_maze = "Maze" in env_id
    env = gymnasium.make(env_id, continuing_task=False) if is_maze else make_stock("Push")
    env.action_space.seed(0)
    batch = filled(env, 0, steps_of(env, 300, lambda _: env.action_space.sample())).sample(500, env)
    reached = batch.next_observation
    distance = np.linalg.norm(reached["achieved_goal"] - reached["desired_goal"], axis=1)
    near = distance <= (0.45 if is_maze else 0.05)
    np.testing.assert_array_equal(batch.reward, near - (0 if is_maze else 1.0))
    np.testing.assert_array_equal(batch.terminated, near & is_maze)


def test_infos_may_gain_keys_and_widen_and_are_read_either_way():
    class Chatty(Tagged):
        def step(self, action):
            observation, _, *ends, info = super().step(action)
            info["cost"] = 0.5 if self.episode > 3 else 0
            info |= {"late": np.True_} if self.episode == 5 else {}
            return observation, info["cost"] + (self.episode == 5), *ends, info

        def compute_reward(self, achieved_goal, desired_goal, info):
            return np.array([each["cost"] + each.get("late", 0) for each in info])

    for env in Chatty(), gymnasium.vector.SyncVectorEnv([Chatty]):
        batch = filled(env, 60).sample(500, env)
        episode = batch.action[:, 1]
        np.testing.assert_array_equal(batch.reward, 0.5 * (episode > 3) + (episode == 5))
    batch = filled(Chatty(), 60, info_keys=["cost", "late"]).sample(2, Chatty())
    assert list(batch.info[0]) == ["cost", "late"]


def test_buffer_keeps_no_env_and_a_copy_goes_on_alike():
    envs = gymnasium.make_vec(VALVE, 2)
    steps = list(steps_of(envs, 120, noisy_expert(envs)))
    buffer, alive = filled(envs, 0, steps[:70]), weakref.ref(envs)
    del envs
    gc.collect()
    assert alive() is None
    copy, env = pickle.loads(pickle.dumps(buffer)), gymnasium.make(VALVE)
    for step in steps[70:]:
        buffer.add(*step)
        copy.add(*step)
    assert len(copy) == 200
    assert_same(buffer.sample(64, env)[:6], copy.sample(64, env)[:6])


@pytest.mark.parametrize("has_empty_weights", [False, True], ids=["today", "0.1.0"])
@pytest.mark.parametrize(
    "old_capacity", [23, 37, 150], ids=["wrapped", "wrapped once", "part full"]
)
def test_larger_buffer_goes_on_from_a_smaller_ones_state(old_capacity, has_empty_weights):
    envs = tagged_envs("SameStep")
    steps = list(steps_of(envs, 40))
    small = filled(envs, 0, steps[:20], capacity=old_capacity, strategy="episode")
    state = pickle.loads(pickle.dumps(small.get_state()))
    if has_empty_weights:
        weights, *totals = state["weights"]
        state["weights"] = np.pad(weights, (0, old_capacity - len(weights))), *totals
    large = filled(envs, 60, capacity=300, strategy="episode")
    large.set_state(state)

    def held(buffer):
        batch = buffer.sample(5000, envs)
        assert_true_to_tags(batch, "episode")
        actions = set(map(tuple, batch.action))
        assert len(actions) == len(buffer)
        return actions

    old_steps = held(small)
    assert held(large) == old_steps
    for step in steps[20:]:
        large.add(*step)
    new_steps = held(filled(envs, 0, steps)) - held(filled(envs, 0, steps[:20]))
    assert held(large) == old_steps | new_steps


@pytest.mark.parametrize(("old_capacity", "capacity"), [(37, 37), (500, 500), (500, 900)])
def test_restored_buffer_goes_on_bit_for_bit(old_capacity, capacity):
    envs = tagged_envs("SameStep")
    steps = list(steps_of(envs, 40))
    original = filled(envs, 0, steps[:20], capacity=old_capacity)
    restored = HerReplayBuffer(envs, capacity)
    restored.set_state(original.get_state())
    for step in steps[20:]:
        original.add(*step)
        restored.add(*step)
    assert_same(restored.sample(64, envs)[:6], original.sample(64, envs)[:6])


def test_state_that_does_not_fit_is_refused():
    with pytest.raises(UsageError, match="raise the capacity"):
        HerReplayBuffer(Tagged(), 20).set_state(filled(Tagged(), 50).get_state())


def test_size_of_a_state_follows_the_steps_stored():
    states = [filled(Tagged(), 50, capacity=capacity).get_state() for capacity in (100, 10**6)]
    assert len(pickle.dumps(states[0])) == len(pickle.dumps(states[1]))


class Unscored(gymnasium.Env):
    observation_space = Tagged.observation_space
    action_space = Tagged.action_space


@pytest.mark.parametrize("user", [HerReplayBuffer, wrappers.HindsightRelabel])
def test_env_that_cannot_score_goals_is_refused(user):
    for env in gymnasium.make("Pendulum-v1"), Unscored(), wrappers.DelayedSensor(Unscored()):
        with pytest.raises(UsageError, match="hindsight needs a goal env"):
            user(env)
    user(wrappers.DenseReward(Unscored()))


def test_a_million_steps_fit_in_250_megabytes():
    envs = gymnasium.make_vec("RLManip/FetchSlide-v0", 2, autoreset_mode="SameStep")
    steps = list(steps_of(envs, 50, noisy_expert(envs)))
    tracemalloc.start()
    buffer = filled(envs, 0, steps, capacity=1_020_000)  # it allocates all of that at once
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(buffer) == 100
    assert 1e6 * 4 * (25 + 3 + 3 + 4) < peak < 250e6


@pytest.mark.parametrize("mode", [*MODES, None])
@pytest.mark.parametrize("strategy", ["future", "final", "episode", "random"])
def test_wrapper_passes_steps_through_and_hands_out_each_episode(mode, strategy):
    plain, inner = (tagged_envs(mode) if mode else Tagged() for _ in range(2))
    form = vector if mode else wrappers
    env, ended = form.HindsightRelabel(inner, strategy, copies=2, capacity=20), 0
    for expected, step in zip(steps_of(plain, 50), steps_of(env, 50), strict=True):
        assert_same(step[:6], expected[:6])
        assert step[6].keys() == expected[6].keys()
        lasts = np.atleast_2d(step[1])[np.atleast_1d(step[4] | step[5])].repeat(2, axis=0)
        for last, episode in zip(lasts, env.episodes, strict=True):
            assert episode.action.tolist() == [[*last[:2], t, last[3]] for t in range(int(last[3]))]
            assert episode.is_relabelled.all()
            assert_true_to_tags(episode, strategy)
            ended += 1
    assert ended > 10


def test_wrapper_hands_out_an_episode_that_a_reset_cuts_short():
    envs = vector.HindsightRelabel(gymnasium.make_vec(VALVE, 3))
    list(steps_of(envs, 4, noisy_expert(envs)))
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    (episode,) = envs.episodes
    assert episode.truncated.tolist() == [False, False, False, True]


def test_wrapper_is_seeded_by_reset_and_survives_its_spec():
    env = wrappers.HindsightRelabel(gymnasium.make(VALVE), {"future": 2, "episode": 1})
    twin = gymnasium.make(gymnasium.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    episodes = [
        [each.episodes for _ in steps_of(each, 50, noisy_expert(each), seed=2**63 + 5)][-1]
        for each in (env, twin)
    ]
    assert_same(episodes[0][0][:6], episodes[1][0][:6])
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)


def sample_under_normalised_rewards():
    env = gymnasium.wrappers.NormalizeReward(Tagged())
    filled(env, 20).sample(4, env)


def sample_staged_without_its_infos():
    env = wrappers.StagedReward(gymnasium.make(VALVE))
    filled(env, 0, steps_of(env, 50, noisy_expert(env)), info_keys=[]).sample(4, env)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: HerReplayBuffer(gymnasium.make("CartPole-v1")), "needs a goal env"),
        (lambda: HerReplayBuffer(Tagged(), strategy="futur"), "strategy must be one of"),
        (lambda: HerReplayBuffer(Tagged(), strategy={"final": 0}), "positive weight"),
        (lambda: HerReplayBuffer(Tagged(), relabel_share=4), "relabel_share must be"),
        (lambda: HerReplayBuffer(Tagged(), capacity=0), "capacity must be"),
        (lambda: HerReplayBuffer(Tagged()).sample(1, Tagged()), "until an episode has ended"),
        (lambda: filled(Tagged(), 50, capacity=4), "outgrown the capacity"),
        (lambda: filled(tagged_envs("SameStep", copy=False), 5), "one array"),
        (lambda: filled(Tagged(), 0, steps_of(tagged_envs("SameStep"), 1)), "must have shape"),
        (lambda: vector.HindsightRelabel(Tagged()), "rlmanip.wrappers.HindsightRelabel"),
        (sample_under_normalised_rewards, "depend on history"),
        (sample_staged_without_its_infos, "copy_info_dict=True"),
    ],
)
def test_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


class ActionCost(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 0.1 * float(np.square(action).sum()), *rest


HONEST = [
    wrappers.StagedReward,
    wrappers.DenseReward,
    wrappers.SparseReward,
    lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward - 1),
    lambda env: gymnasium.wrappers.ClipReward(env, -0.7, 0),
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.ClipAction,
    lambda env: gymnasium.wrappers.TimeLimit(env, 7),
]
TRICKY = [
    ActionCost,
    lambda env: wrappers.DelayedSensor(env, 2),
    lambda env: wrappers.DelayedSensor(env, 0, 0.02),
]


@pytest.mark.parametrize("seed", range(60))
def test_sample_with_its_real_goal_has_the_reward_that_was_paid_or_is_refused(seed):
    rng, choices = np.random.default_rng(seed), HONEST + TRICKY * (seed % 2)
    env = gymnasium.make(rng.choice(STATE_IDS).item(), max_episode_steps=20)
    stack = [choices[index] for index in rng.permutation(len(choices))[: rng.integers(1, 5)]]
    for wrap in stack:
        env = wrap(env)
    steps = list(steps_of(env, 45, noisy_expert(env, seed)))
    paid = {np.float32(action).tobytes(): reward for _, action, _, reward, *_ in steps}
    buffer = filled(env, 0, steps, relabel_share=0.5)
    try:
        batch = buffer.sample(400, env)
    except ValueError as error:
        assert set(stack) & set(TRICKY), error  # noqa: PT017
        return
    real = ~batch.is_relabelled
    expected = [paid[action.tobytes()] for action in batch.action[real]]
    np.testing.assert_allclose(batch.reward[real], expected, rtol=1e-5)


@pytest.mark.parametrize("wrap", TRICKY[:2])
def test_reward_that_cannot_be_recomputed_is_refused(wrap):
    env = wrap(wrappers.StagedReward(gymnasium.make("RLManip/FetchReach-v0")))
    buffer = filled(env, 0, steps_of(env, 50, noisy_expert(env)), relabel_share=0)
    for each in buffer, buffer, pickle.loads(pickle.dumps(buffer)):
        with pytest.raises(ValueError, match=r"a step paid .* but compute_reward gives"):
            each.sample(8, env)
    with pytest.raises(ValueError, match="a step paid"):
        list(steps_of(wrappers.HindsightRelabel(env), 2, noisy_expert(env)))


def test_sample_may_take_its_rewards_from_another_env():
    env = gymnasium.make(VALVE)
    batch = filled(env, 0, steps_of(env, 50, noisy_expert(env))).sample(
        9, wrappers.DenseReward(env)
    )
    reached = batch.next_observation
    assert batch.reward == pytest.approx(
        -abs(reached["achieved_goal"] - reached["desired_goal"])[:, 0]
    )


def test_autoresets_of_a_single_env_are_not_stored():
    env = wrappers.HindsightRelabel(gymnasium.wrappers.Autoreset(Tagged()))
    buffer, (observation, _) = HerReplayBuffer(env, 1000, seed=0), env.reset(seed=0)
    for _ in range(60):
        step = env.step(observation["observation"])
        buffer.add(observation, observation["observation"], *step)
        observation = step[0]
        for episode in env.episodes:
            assert_true_to_tags(episode, "future")
    assert_true_to_tags(buffer.sample(2000, env), "future")


@pytest.mark.parametrize("how", ["set_state", "reset"])
@pytest.mark.parametrize("mode", [None, "vector_entry_point", "sync"])
def test_jump_behind_the_wrappers_back_is_not_stored(mode, how):
    reach, up = "RLManip/FetchReach-v0", np.array([0, 0, 0.3, 0])
    base = gymnasium.make_vec(reach, 1, mode) if mode else gymnasium.make(reach)
    env, action = (vector if mode else wrappers).HindsightRelabel(base), up[None] if mode else up
    env.reset(seed=0)
    start, episodes = rlmanip.get_state(base), []
    for step in range(90):
        if step == 20:
            rlmanip.set_state(base, start) if how == "set_state" else base.reset(seed=1)
        elif step == 10:  # looking ahead and coming back is no jump
            here = rlmanip.get_state(base)
            base.step(-action)
            rlmanip.set_state(base, here)
        env.step(action)
        episodes += env.episodes
    assert [len(episode.reward) for episode in episodes[:2]] == [20, 49]
    for episode in episodes[:2]:
        rise = episode.next_observation["achieved_goal"] - episode.observation["achieved_goal"]
        assert np.abs(rise).max() < 0.02


@pytest.mark.parametrize("user", [HerReplayBuffer, wrappers.HindsightRelabel, wrappers.DenseReward])
def test_stacked_goals_are_refused(user):
    with pytest.raises(ValueError, match="inside FrameStackObservation"):
        user(gymnasium.wrappers.FrameStackObservation(gymnasium.make(VALVE), 3))


def test_end_that_a_wrapper_makes_at_the_real_goal_does_not_outlive_that_goal():
    class EndsOnSuccess(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, info["is_success"], truncated, info

    env = EndsOnSuccess(gymnasium.make("RLManip/FetchReach-v0"))
    batch = filled(env, 0, steps_of(env, 200, noisy_expert(env)), strategy="random").sample(
        999, env
    )
    np.testing.assert_array_equal(batch.terminated, (batch.reward == 0) & ~batch.is_relabelled)
