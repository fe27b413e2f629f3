"""A run trains on what was asked for, and lists every aid that it has."""

import importlib
import json
from unittest import mock

import gymnasium
import numpy as np
import pytest

import rlmanip
from helpers import VALVE, make_args, run_script
from rlmanip.training import Monitor, as_tensors

DENSE, REACH = "RLManip/FetchValveDense-v0", "RLManip/FetchReach-v0"
BRIEF = "--total-timesteps 128 --num-envs 2 --eval-episodes 1 --evaluations 1"
BRIEFER = {
    "ppo_continuous": "--num-steps 64",
    "td3_her": "--batch-size 4",
    "sac_her": "--batch-size 4",
}
SCRIPTS = ["ppo_continuous", "td3_her", "sac_her", "cacla", "reinforce"]


def train(script, line, folder):
    """The result, and the training envs with the steps that they returned."""
    steps = []

    def step(self, *arguments, **more):
        transition = original(self, *arguments, **more)
        steps.append((self, transition))
        return transition

    original = Monitor.step
    words = f"{BRIEF} {BRIEFER.get(script, '')} {line}".split()
    with mock.patch.object(Monitor, "step", step):
        run_script(script, "--run-dir", folder, *words)
    result = json.loads((folder / "result.json").read_text())
    return result, steps[0][0], [step for _, step in steps]


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("line", "reward"),
    [
        (f"--env-id {DENSE}", "dense"),
        (f"--env-id {VALVE} --env-kwargs reward_type=dense", "dense"),
        (f"--env-id {DENSE} --env-kwargs reward_type=sparse", "sparse"),
        (f"--env-id {DENSE} --reward staged", "staged"),
        (f"--env-id {VALVE}", "staged"),
    ],
)
def test_chosen_reward_is_the_one_trained_on(script, line, reward, tmp_path):
    result, _, [(observation, paid, *_), *_] = train(script, line, tmp_path)
    distance = np.abs(observation["achieved_goal"] - observation["desired_goal"])[:, 0]
    is_dense, is_sparse = np.allclose(paid, -distance), (paid == -1).all()
    assert (is_dense, is_sparse) == (reward == "dense", reward == "sparse")
    assert ("staged reward" in result["aids"]) == (reward == "staged")


@pytest.mark.parametrize("script", SCRIPTS)
def test_without_aids_the_learner_gets_the_plain_env(script, tmp_path):
    result, envs, steps = train(script, f"--env-id {VALVE} --no-aids", tmp_path)
    assert result["aids"] == []
    assert envs.env is envs.unwrapped
    assert [step[3].all() for step in steps[:50]] == [False] * 49 + [True]
    observation = steps[0][0]
    plain = np.hstack(
        [observation[key] for key in ("observation", "desired_goal", "achieved_goal")]
    )
    module = importlib.import_module(script)
    args = make_args(module, env_id=VALVE, aids=False)
    space = [] if script.endswith("_her") else [envs.single_observation_space]
    inputs = module.features(as_tensors(observation), *space, args)
    np.testing.assert_allclose(inputs, plain, atol=1e-6)
    assert rlmanip.load_policy(tmp_path)(observation).shape == (2, 5)


def test_aid_that_is_named_stays_on(tmp_path):
    line = f"--env-id {VALVE} --no-aids --curriculum thesis --goal-inputs delta"
    assert train("cacla", line, tmp_path)[0]["aids"] == ["thesis curriculum", "goal-delta inputs"]


def test_default_episodes_are_never_longer_than_the_envs_own(tmp_path):
    result, _, steps = train("cacla", "--env-kwargs max_episode_steps=4", tmp_path)
    assert steps[3][3].all()
    assert result["aids"] == ["staged reward", "goal-delta inputs"]


OFF = "--reward sparse --curriculum none --episode-steps 0"


@pytest.mark.parametrize(
    ("line", "aids"),
    [
        (
            f"--env-id {VALVE} {OFF}",
            ["goal-delta inputs", "only the goal delta as the state", "only grip-and-turn actions"],
        ),
        (f"--env-id {VALVE} --no-aids --entries 12 22", ["only some entries as the state"]),
        (f"--env-id {REACH} --no-aids --action-levels 2", []),
    ],
)
def test_tabular_aids_are_listed_and_can_be_turned_off(line, aids, tmp_path):
    assert train("q_learning", line, tmp_path)[0]["aids"] == aids


@pytest.mark.parametrize(
    ("script", "line", "message"),
    [
        ("q_learning", "--bins 3", "numbered states already, so drop --bins"),
        ("sarsa", "--env-id MountainCar-v0 --action-levels 2", "drop --action-levels"),
        ("sarsa", f"--env-id {REACH} --goal-inputs plain --entries -4", "picks the goal delta"),
        ("ppo_discrete", "--goal-inputs delta", "needs a goal env"),
        ("ppo_discrete", "--upload-model --no-save-model", "needs the policy"),
    ],
)
def test_flag_that_would_have_no_effect_is_refused(script, line, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run_script(script, "--run-dir", tmp_path / "run", *line.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("line", ["--activation tanh", "--reward dense"])
def test_valve_vision_has_no_flag_that_it_would_ignore(line, capsys):
    with pytest.raises(SystemExit):
        run_script("valve_vision", *line.split())
    assert "Unrecognized" in "".join(capsys.readouterr())


TILTED = "RLManip/PandaValveTilted-v0"


def test_unused_parts_do_not_reach_the_saved_policy(tmp_path):
    result, envs, steps = train("ppo_continuous", f"--env-id {TILTED}", tmp_path)
    assert {"chosen inputs", "contact penalty"} <= set(result["aids"])
    policy, observation = rlmanip.load_policy(tmp_path), steps[0][0]
    for part, is_used in (("joint_positions", False), ("grip_offset", True)):
        changed = observation | {"observation": observation["observation"].copy()}
        changed["observation"][:, envs.unwrapped.observation_layout[part]] += 0.05
        assert (policy(changed) != policy(observation)).any() == is_used


def test_contact_penalty_fades_in_and_spares_gentle_contact():
    ppo = importlib.import_module("ppo_continuous")
    envs = gymnasium.make_vec("RLManip/PandaReach-v0", 2)
    penalised = ppo.ContactPenalty(envs, ppo.Args(contact_coef=3, gentle_force=100), total_steps=80)
    penalised.reset(seed=0)
    down_and_idle = np.array([[0, 0, -1, 0], [0, 0, 0, 0]])
    for step in range(1, 31):
        observation, reward, _, _, info = penalised.step(down_and_idle)
        plain = envs.compute_reward(observation["achieved_goal"], observation["desired_goal"])
        excess = np.clip(info["peak_contact_force"] / 100 - 1, 0, 2)
        weight = 3 * np.clip((step - 10) / 16, 0, 1)
        np.testing.assert_allclose(plain - reward, weight * excess, atol=1e-12)
    assert plain[0] - reward[0] > 0.1
    assert plain[1] == reward[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"--env-id {VALVE} --contact-coef 1", "needs an RLManip env with motors"),
        (f"--env-id {TILTED} --unused-parts joint_position", "Did you mean 'joint_positions'"),
        (f"--env-id {TILTED} --bold-actions 7", "indices of 7 actions"),
        (f"--env-id {TILTED} --no-aids --gentle-force 100", "needs --contact-coef"),
        ("--env-id Pendulum-v1 --unused-parts angle", "RLManip"),
    ],
)
def test_ppo_refuses_motor_flags_that_do_not_fit(line, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run_script("ppo_continuous", "--run-dir", tmp_path / "run", *line.split())
    assert not list(tmp_path.iterdir())
