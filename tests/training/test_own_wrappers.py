"""A copy of a script, outside the checkout, with a researcher's own wrappers and network."""

import pytest

from helpers import ROOT, as_words, cut_power_at, outcome, run_script

BRIEF = dict(total_timesteps=240, num_envs=4, num_steps=10, num_minibatches=2, update_epochs=1)
BRIEF |= dict(evaluations=1, eval_episodes=2, episode_steps=7)
WRAPPERS = """
from gymnasium.wrappers import vector as stock


class Smoothing(gymnasium.vector.VectorWrapper):
    last_action = None

    def step(self, action):
        if self.last_action is not None:
            action = (action + self.last_action) / 2
        self.last_action = action
        return self.env.step(action)


class Jitter(gymnasium.vector.VectorRewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.default_rng(0)
        self.recent = collections.deque(maxlen=3)

    def rewards(self, rewards):
        self.recent.append(rewards)
        return np.mean(self.recent, axis=0) + self.rng.normal(size=len(rewards))


class PayForLength(gymnasium.vector.VectorWrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if "episode" in info:
            reward = reward + info["episode"]["l"] + info["episode"]["r"]
        return observation, reward, terminated, truncated, info


class Doubled(gymnasium.vector.VectorWrapper):
    single_observation_space = gymnasium.spaces.Box(-16, 16, (3,))

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return 2 * observation, info


ACTIVATIONS = dict.fromkeys(ACTIVATIONS, nn.GELU)
"""


def copy_of_ppo(folder, wrapped):
    text = (ROOT / "baselines/ppo_continuous.py").read_text()
    for old, new in [
        ("def make_envs(", f"import collections\n{WRAPPERS}\n\ndef make_envs("),
        ("return training.Monitor(envs)", f"return training.Monitor({wrapped})"),
    ]:
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


@pytest.mark.parametrize(
    "wrapped",
    [
        "Smoothing(Jitter(Smoothing(envs)))",
        "stock.NormalizeReward(PayForLength(stock.RecordEpisodeStatistics(envs)))",
    ],
)
def test_wrappers_with_state_resume_exactly(wrapped, tmp_path):
    script = copy_of_ppo(tmp_path, wrapped)
    run_script(script, "--run-dir", tmp_path / "whole", *as_words(**BRIEF))
    with cut_power_at(120):
        run_script(script, "--run-dir", tmp_path / "cut", *as_words(**BRIEF, checkpoint_seconds=0))
    run_script(script, "--run-dir", tmp_path / "cut", "--resume")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    ("wrapped", "env_id", "message"),
    [
        ("Doubled(envs)", "Pendulum-v1", "changes the observation or"),
        ("stock.RescaleAction(envs, -1, 1)", "Pendulum-v1", "changes the observation or action"),
    ],
)
def test_wrapper_that_changes_a_space_is_refused(wrapped, env_id, message, tmp_path):
    script = copy_of_ppo(tmp_path, wrapped)
    with pytest.raises(SystemExit, match=message):
        run_script(script, "--run-dir", tmp_path / "run", *as_words(**BRIEF, env_id=env_id))
    assert not (tmp_path / "run").exists()
