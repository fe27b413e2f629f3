import gymnasium
import pytest
from scipy import stats

import rlmanip
from helpers import VALVE
from rlmanip.cli.eval import wilson_interval


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (7, 20), (995, 1000), (50, 50)])
def test_interval_is_wilsons(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(expected, abs=1e-9)


def test_eval_counts_what_the_plain_env_gives(run):
    env, policy, wins = gymnasium.make(VALVE, tolerance=0.02), rlmanip.load_policy(VALVE), 0
    for seed in range(5, 35):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        wins += info["is_success"]
    assert 0 < wins < 30
    assert f"({wins} of 30;" in run(
        f"eval {VALVE} --episodes 30 --seed 5 --env-kwargs tolerance=0.02"
    )


def test_eval_under_other_physics_in_another_env_and_of_an_expert(run):
    assert "(4 of 4;" in run(
        "eval RLManip/FetchReach-v0 --episodes 4 --env-kwargs physics=reference"
    )
    assert "(4 of 4;" in run(
        f"eval {VALVE} --episodes 4 --env-id RLManip/FetchValveGraspedDense-v0"
    )
    assert "(0 of 4;" in run(f"eval {VALVE} --expert --episodes 4 --env-kwargs friction_torque=900")


def test_eval_reports_on_motors_only(run):
    assert "Peak" not in run("eval RLManip/FetchReach-v0 --expert --episodes 2")
    printed = run("eval RLManip/PandaReach-v0 --expert --episodes 3 --sensor-noise joint_vel*=9")
    rows = [line.split("|") for line in printed.splitlines() if line.startswith("|")]
    worst = {row[1].strip(): float(row[4]) for row in rows[2:]}
    assert 0.1 < worst["Peak joint speed, share of limit"] < 1.05
    assert worst["Peak contact force, N"] == 0
    assert worst["Tool speed at the goal, m/s"] < 0.001
