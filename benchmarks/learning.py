"""How soon a baseline solves each task. By default runs go one at a time, on every core.

python benchmarks/learning.py [--script td3_her] [--tasks Valve CartPole-v1] [--seeds 1 2 3]
                              [--flags="--reward dense"] [--workers 2]
"""

import shlex

import numpy as np
import tyro

import rlmanip
from rest import action_change
from runs import finals, first_at, train
from tables import print_table

_VALVES = ("Valve", "ValveGrasped", "ValveMultiTurn", "ValveRandomized")
_FETCH = (*_VALVES, "Reach", "Push", "PickAndPlace", "Slide")
_WITH_MOTORS = (
    "ValveTilted",
    "PandaValveTilted",
    "PandaValve",
    "PandaReach",
    "PandaPush",
    "PandaPickAndPlace",
)
TASKS = {
    "ppo_continuous": (*_FETCH, *_WITH_MOTORS),
    "td3_her": _FETCH,
    "sac_her": ("Valve", "PickAndPlace"),
    "valve_vision": ("ValvePixels",),
    "ppo_discrete": ("CartPole-v1",),
    "reinforce": ("CartPole-v1", "Reach"),
    "cacla": ("InvertedPendulum-v5", "Reach", "ValveGrasped"),
    "q_learning": ("FrozenLake-v1", "CliffWalking-v1", "ValveGrasped"),
    "sarsa": ("FrozenLake-v1", "CliffWalking-v1", "MountainCar-v0"),
    "actor_critic": ("FrozenLake-v1", "CliffWalking-v1"),
}
# Success rates, or mean returns. FrozenLake's is 3 points under the optimum for its 100 steps.
MARKS = {"Slide": 0.9, "ValveMultiTurn": 0.9, "ValvePixels": 0.9}
MARKS |= {"CartPole-v1": 475, "InvertedPendulum-v5": 950}
MARKS |= {"FrozenLake-v1": 0.714, "CliffWalking-v1": -17, "MountainCar-v0": -110}


def main(
    script: str = "ppo_continuous",
    tasks: tuple[str, ...] = (),
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5),
    flags: str = "",
    workers: int = 1,
) -> None:
    def row(task: str) -> list[str]:
        results = train(script, task, seeds, shlex.split(flags), workers=workers)
        mark = MARKS.get(task, 0.95)
        policies = [rlmanip.load_policy(result["folder"]) for result in results]
        is_robot = results[0]["env_id"].startswith(("RLManip/Fetch", "RLManip/Panda"))
        steps, seconds = ([first_at(r, mark, key) for r in results] for key in ("step", "seconds"))
        whole, last = np.median([result["train_seconds"] for result in results]), results[-1]
        each = ", ".join(f"{step / 1000:,.{int(step < 1e4)}f}" for step in steps)
        return [
            task,
            ", ".join(last["aids"]) or "none",
            f"{mark:g}" if last["success_rate"] is None else f"{mark:.0%}",
            f"**{np.median(steps) / 1000:,.{int(np.median(steps) < 1e4)}f}k** ({each})",
            f"**{np.median(seconds):.1f}**",
            f"{last['steps'] / 1000:,.0f}k, {whole:.0f} s",
            finals(results),
            f"{max(map(action_change, policies)):.3f}" if is_robot else "",
        ]

    header = ["Task", "Aids", "Target", "Steps to target", "Seconds to target", "Whole run"]
    header += ["Final", "Change of action"]
    print_table(f"{script} {flags}, seeds {seeds}", header, map(row, tasks or TASKS[script]))


if __name__ == "__main__":
    tyro.cli(main)
