"""`--env-kwargs`, as people type it: the env gets what they meant, and the records hold that."""

import json
from typing import Literal

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import rlmanip
from helpers import VALVE, run_script
from rlmanip.cli import main
from rlmanip.errors import UsageError
from rlmanip.training.env_kwargs import fit_to_env, with_one_env_kwargs

LAKE = "FrozenLake-v1"
ROWS = ["SFFF", "FHFH", "FFFH", "HFFG"]


def read(env_id, *words):
    return fit_to_env(env_id, json.loads(with_one_env_kwargs(["--env-kwargs", *words])[-1]))


@pytest.mark.parametrize(
    "words",
    [
        ['{"physics": "fast", "tolerance": 0.2, "terminate_on_success": false}'],
        ["{'physics':", "'fast', 'tolerance': .2, 'terminate_on_success': False}"],
        ["physics=fast", "tolerance=2e-1", "terminate_on_success=false"],
        ["physics='fast'", "tolerance=.2", "terminate_on_success=False"],
        ["physics=fast, tolerance=0.2,terminate_on_success=False,"],
        ["physics", "=", "fast", "tolerance=0.2 terminate_on_success=false"],
        ["physics=fast;", "tolerance='0.2'", "terminate-on-success=NO"],
        [
            "physics=fast",
            "--env_kwargs",
            '{"tolerance": 0.2}',
            "--env-kwargs=terminate_on_success=off",
        ],
    ],
)
def test_as_people_type_them(words):
    expected = {"physics": "fast", "tolerance": 0.2, "terminate_on_success": False}
    assert read(VALVE, *words) == expected


@pytest.mark.parametrize(
    "text", ["FALSE", "no", "False,", "0", "Off", "'false'", "False map-name=4x4"]
)
def test_every_spelling_of_false_gives_firm_ice(text):
    assert read(LAKE, f"is_slippery={text}")["is_slippery"] is False


@pytest.mark.parametrize(
    ("env_id", "text", "message"),
    [
        (LAKE, "is_slippery=flase", "true or false, not 'flase'"),
        (LAKE, "is_slippery=False 8x8", "true or false"),
        (LAKE, "is_slippery", "key=value pairs"),
        (LAKE, "is_slippery=True is_slippery=False", "twice"),
        (LAKE, "success_rate=0,5", "decimals with a point"),
        (LAKE, "reward_schedule={1,2}", "JSON"),
        (LAKE, "reward_schedule={1:2}", "JSON"),
        ("Pendulum-v1", "g=9.8m/s", "g is a number"),
        (VALVE, "autoreset_mode=NextStep", "may not set autoreset_mode"),
        (VALVE, "num_threads=1", "--threads"),
        (LAKE, "desc=[SF,FG] map_name=8x8", "not as both"),
        (LAKE, "desc=[FF,FG]", "no start"),
        (LAKE, "desc=[SF,FFG]", "row 2 of desc has 3 cells"),
        (LAKE, "desc=[SF,XG]", "row 2 of desc has 'X'"),
        (LAKE, "desc=4", "list of rows"),
    ],
)
def test_what_is_unclear_is_refused(env_id, text, message):
    with pytest.raises(UsageError, match=message):
        read(env_id, text)


@pytest.mark.parametrize(
    "desc",
    [
        json.dumps([row.lower() for row in ROWS]),
        json.dumps([row + "\r" for row in ROWS]),
        json.dumps([" ".join(row) for row in ROWS]),
        json.dumps(["\ufeff" + ROWS[0], *ROWS[1:], ""]),
        json.dumps([list(row) for row in ROWS]),
        json.dumps([list(row) for row in ROWS]).replace('"', ""),
        json.dumps(ROWS).replace('"', ""),
        "\ufeff" + "\r\n".join(ROWS) + "\r\n\r\n",
        "\n".join(map(" ".join, ROWS)),
        "\n".join(map(",".join, ROWS)),
        *(separator.join(ROWS) for separator in (",", " ", "/", "\\n")),
    ],
)
def test_a_lake_is_the_same_however_it_is_written(desc):
    assert read(LAKE, f"desc={desc}", "is_slippery=1") == {"desc": ROWS, "is_slippery": True}


def test_typed_lake_is_the_one_that_is_solved(tmp_path):
    typed = "desc=" + "\r\n".join(ROWS).lower()
    run_script("value_iteration", "--run-dir", tmp_path, "--env-kwargs", typed)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["values"][0] == pytest.approx(14 / 17, abs=1e-5)


def test_lake_that_each_env_would_draw_anew_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="each draw another lake"):
        run_script("value_iteration", "--run-dir", tmp_path, "--env-kwargs", "map_name=None")


def test_second_flag_adds_to_the_first(capsys):
    flags = "--env-kwargs friction_torque=1000 --episodes 10 --env-kwargs damping=0.4"
    main(["eval", VALVE, *flags.split()])
    assert "(0 of 10;" in capsys.readouterr().out


class Spy(FrozenLakeEnv):
    received = []

    def __init__(self, flag=True, size=1.0, mode: Literal["on", "off"] = "on", label="", **more):
        super().__init__()
        self.received.append(dict(flag=flag, size=size, mode=mode, label=label, **more))


gymnasium.register("Spy-v0", Spy, max_episode_steps=3)
SPELLINGS = {
    "flag": [("FALSE", False), ("yes", True), ("0", False)],
    "size": [("1e-3", 0.001), ("-2", -2), ("'7'", 7), ("007", 7), ("inf", float("inf"))],
    "mode": [("off", "off"), ("'on'", "on")],
    "label": [("no", "no"), ("'a b=c, d'", "a b=c, d"), ("it's", "it's"), ("$(x);y", "$(x);y")],
    "extra": [("(1, 2)", [1, 2]), ('{"a": [1, "b=c"]}', {"a": [1, "b=c"]}), ("NONE", None)],
    "other_one": [("No", False), ("4x4", "4x4"), ("[]", [])],
}


@pytest.mark.parametrize("seed", range(8))
def test_what_is_recorded_is_what_the_env_received(seed, tmp_path):
    rng, words, meant = np.random.default_rng(seed), [], {}
    for key in rng.permutation(list(SPELLINGS)).tolist():
        text, meant[key] = SPELLINGS[key][rng.integers(len(SPELLINGS[key]))]
        words += ["--env-kwargs"] * (not words or bool(rng.random() < 0.4))
        words.append(key.replace("_", rng.choice(["_", "-"])) + f"={text}" + rng.choice(["", ","]))
    Spy.received.clear()
    run_script("value_iteration", "--env-id", "Spy-v0", "--run-dir", tmp_path, *words)
    main(["eval", str(tmp_path), "--episodes", "2"])
    result = json.loads((tmp_path / "result.json").read_text())
    records = (
        result["env_kwargs"],
        result["args"]["env_kwargs"],
        rlmanip.load_policy(tmp_path).env_kwargs,
    )
    assert len(Spy.received) > 3
    assert {json.dumps(each, sort_keys=True) for each in (*records, *Spy.received)} == {
        json.dumps(meant, sort_keys=True)
    }
    assert all(each == meant for each in Spy.received)
