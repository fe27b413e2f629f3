import gymnasium
import numpy as np
import pytest

import rlmanip
import valve_vision
from helpers import PIXELS, VALVE, noisy_expert, play, train
from rlmanip.training import as_tensors


def test_a_right_estimate_gives_the_valve_tasks_own_observation():
    pixels, states = gymnasium.make_vec(PIXELS, 4, image_size=8), gymnasium.make_vec(VALVE, 4)
    pixels.reset(seed=0)
    policy, (true, _) = noisy_expert(states, noise=0.1), states.reset(seed=0)
    for _ in range(20):
        action = policy(true)
        (seen, *_, info), true = pixels.step(action), states.step(action)[0]
        seen = as_tensors(seen)
        rebuilt = valve_vision.as_valve_observation(seen, valve_vision.targets(seen, info))
        for key in true:
            np.testing.assert_allclose(rebuilt[key], true[key], atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"env_id": VALVE}, "is for RLManip/FetchValvePixels"),
        ({"policy": "RLManip/FetchValveMultiTurn-v0", "num_envs": 1}, "--policy must"),
    ],
)
def test_mistake_is_named(flags, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(valve_vision, tmp_path, **flags)


@pytest.mark.parametrize(
    ("steps", "least"), [(8000, 0.4), pytest.param(60_000, 0.9, marks=pytest.mark.slow)]
)
def test_vision_policy_turns_the_valve_from_observations_alone(steps, least, tmp_path):
    flags = {"total_timesteps": steps, "num_envs": 16, "evaluations": 1, "eval_episodes": 1}
    train(valve_vision, tmp_path, seed=17, **flags)
    policy, envs = rlmanip.load_policy(tmp_path), gymnasium.make_vec(PIXELS, 40)
    _, last, info = play(envs, policy)
    assert info["is_success"].mean() >= least
    assert policy({key: rows[0] for key, rows in last.items()}) == pytest.approx(
        policy(last)[0], abs=1e-3
    )
