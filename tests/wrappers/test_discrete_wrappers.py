import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from helpers import MODES, VALVE
from rlmanip.wrappers import DiscreteAction, DiscreteState, TileCoding, vector


def test_state_is_the_histogram_cell():
    env = DiscreteState(gymnasium.make("CartPole-v1"), [3, 5], [-1, 0], [2, 1], entries=[1, -1])
    points = np.random.default_rng(0).uniform(-2, 3, (500, 4)).astype(np.float32)
    rows, columns = (
        np.digitize(points[:, 1], [0, 1]),
        np.digitize(points[:, 3], [0.2, 0.4, 0.6, 0.8]),
    )
    assert [env.observation(point) for point in points] == (5 * rows + columns).tolist()
    assert env.observation_space == gymnasium.spaces.Discrete(15)


def test_whole_numbers_get_a_cell_each():
    env = DiscreteState(gymnasium.make("Blackjack-v1"))
    assert [env.observation(hand) for hand in np.ndindex(32, 11, 2)] == list(range(704))


def test_points_share_tiles_in_proportion_to_their_nearness():
    env = TileCoding(gymnasium.make("MountainCar-v0"), 16, bins=8, low=-1, high=1)
    points = np.random.default_rng(0).uniform(-1, 0.7, (2000, 2))
    tiles = env.observation(points)
    assert all(each in env.observation_space for each in tiles[:50])
    assert (np.diff(tiles // 81, axis=1) == 1).all()  # each tiling has its own 9 x 9 rows
    for widths in (0, 0.25, 0.5, 1):
        for axis in np.eye(2):
            shared = (env.observation(points + 0.25 * widths * axis) == tiles).mean()
            assert shared == pytest.approx(1 - widths, abs=0.01)


def test_actions_are_every_combination_of_levels():
    env = DiscreteAction(gymnasium.make(VALVE), [1, 1, 2, [-1], [0.5, -0.25]])
    assert [env.action(number).tolist() for number in range(env.action_space.n)] == [
        [0, 0, z, -1, turn] for z in (-1, 1) for turn in (0.5, -0.25)
    ]
    assert DiscreteAction(gymnasium.make("Pendulum-v1"), 5).table.ravel().tolist() == [
        -2,
        -1,
        0,
        1,
        2,
    ]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["DiscreteState", "TileCoding"])
def test_vector_form_equals_a_batch_of_single_forms(name, mode):
    def make(wrappers=()):
        mode_only = {"autoreset_mode": mode}
        return gymnasium.make_vec(
            "Pendulum-v1", 3, "sync", mode_only, wrappers, max_episode_steps=4
        )

    single = {"DiscreteState": DiscreteState, "TileCoding": TileCoding}[name]
    ours, looped = (
        vector.DiscreteAction(getattr(vector, name)(make())),
        make([single, DiscreteAction]),
    )
    assert (ours.observation_space, ours.action_space) == (
        looped.observation_space,
        looped.action_space,
    )
    np.testing.assert_array_equal(ours.reset(seed=0)[0], looped.reset(seed=0)[0])
    for action in np.random.default_rng(0).integers(3, size=(4 if mode == "Disabled" else 9, 3)):
        step, expected = ours.step(action), looped.step(action)
        np.testing.assert_array_equal(step[0], expected[0])
        finals = (list(info.get("final_obs", ())) for info in (step[4], expected[4]))
        np.testing.assert_array_equal(*finals)


def test_wrapped_env_survives_its_spec():
    env = TileCoding(gymnasium.make(VALVE), 4, low=np.array([-3.0]), high=3, entries=(-2,))
    env = DiscreteAction(env, (1, 1, 1, (-1,), np.linspace(-1, 1, 3)))
    twin = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert twin.reset(seed=1)[0].tolist() == env.reset(seed=1)[0].tolist()
    assert twin.step(2)[0].tolist() == env.step(2)[0].tolist()


@pytest.mark.parametrize(
    ("env_id", "mistake", "message"),
    [
        ("CartPole-v1", DiscreteState, r"entries \[1, 3\] have no useful bound: give low"),
        ("Pendulum-v1", lambda env: DiscreteState(env, 0), "from 1 up"),
        ("Pendulum-v1", lambda env: DiscreteState(env, 2.5), "whole numbers"),
        ("Pendulum-v1", lambda env: DiscreteState(env, 10**7), "fewer entries or bins"),
        ("Pendulum-v1", lambda env: DiscreteState(env, low=1, high=1), "low must be below"),
        ("Pendulum-v1", lambda env: TileCoding(env, entries=[3]), "each of entries"),
        ("Pendulum-v1", lambda env: DiscreteState(env).observation([np.nan] * 3), "NaN"),
        ("Pendulum-v1", lambda env: DiscreteAction(env, [[3.0]]), "between -2 and 2"),
        ("Pendulum-v1", lambda env: DiscreteAction(env).action(-1), "from 0 to 2"),
        ("CartPole-v1", DiscreteAction, "needs continuous actions"),
        (VALVE, lambda env: DiscreteAction(env, 100), "fewer levels"),
        (VALVE, lambda env: DiscreteAction(env, [2, 2]), "one item per entry"),
    ],
)
def test_mistake_is_named(env_id, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(gymnasium.make(env_id))
