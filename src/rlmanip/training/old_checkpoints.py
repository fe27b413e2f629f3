"""Reads checkpoint format 1, in which 0.1.0's scripts saved their parts by position."""

import numpy as np

_PREDICTIVE_MODULES = {"0": "actor", "1": "critic", "2": "elman", "3": "episodes"}


def name_parts(states: list, names: list[str]) -> dict[str, object]:
    """`names` are those of today's script: the run's own three, its parts, and "torch"."""
    envs, curve, seconds, *kept = states
    if "replay_buffer" in names:
        kept = _of_td3(kept)
    elif "episodes" in names:
        kept = _of_cacla_predictive(kept)
    elif "estimator" in names:
        kept = _of_valve_vision(kept, envs)
    elif "actor_lr_scale" in names:  # ppo_continuous.py kept three factors, and used the first
        kept[2] = kept[2][:1]
    return dict(zip(names, [_of_envs(envs), curve, seconds, *kept], strict=True))


def _of_envs(envs: dict) -> dict[str, object]:
    """The env held the curriculum's progress, and a sensor had one generator for all envs."""
    cores = envs["envs"]
    num_envs = len(envs["_returns"])
    wrappers: dict[str, object] = {}
    if isinstance(cores[0], dict) and cores[0].get("progress") is not None:
        under_way = {"steps": cores[0]["steps"], "success": np.zeros(num_envs, bool)}
        wrappers["StartStateCurriculum"] = {"progress": cores[0]["progress"], **under_way}
    if isinstance(cores[-1], tuple) and len(cores[-1]) == 2:
        queues, shared = cores.pop()
        generators = np.random.default_rng(shared["state"]["state"]).spawn(num_envs)
        sensor = queues, [generator.bit_generator.state for generator in generators]
        wrappers["DelayedSensor"] = sensor, np.zeros(num_envs, bool)
    return {
        "steps": envs["steps"],
        "episodes": envs["episodes"],
        "observation": envs["raw_observation"],
        "returns": envs["_returns"],
        "lengths": envs["_lengths"],
        "envs": cores,
        "wrappers": wrappers,
    }


def _of_td3(kept: list) -> list:
    normalize, agent, target, *others = kept
    agent |= {f"normalize.{key.partition('.')[2]}": value for key, value in normalize.items()}
    agent |= {f"target_{key}": value for key, value in target.items()}
    return [agent, *others]


def _of_cacla_predictive(kept: list) -> list:
    networks, *others = kept
    agent = {_PREDICTIVE_MODULES[key[0]] + key[1:]: value for key, value in networks.items()}
    episodes = {key.partition(".")[2]: agent.pop(key) for key in list(agent) if "episodes" in key}
    return [agent, episodes, *others]


def _of_valve_vision(kept: list, envs: dict) -> list:
    estimator, optimizer, rng, *columns, generators = kept
    buffer = envs["steps"], columns
    return [estimator, optimizer, rng, buffer, columns[-1].new_tensor(envs["targets"]), generators]
