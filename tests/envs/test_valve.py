import gymnasium
import numpy as np
import pytest

import rlmanip
from helpers import VALVE, part, play
from rlmanip.envs.tasks.valve import STEM

GRASPED = "RLManip/FetchValveGrasped-v0"
both_valves = pytest.mark.parametrize("env_id", [VALVE, GRASPED])
CENTRED = {"valve_position": (1.3, 0.75, 0.53), "valve_angle": 0}


def constant(*action):
    return lambda observation: np.tile(action, (len(observation["observation"]), 1))


def turned(first, last):
    return (last["achieved_goal"] - first["achieved_goal"])[:, 0]


@both_valves
def test_starts_and_goals_cover_the_stated_ranges(env_id):
    envs = gymnasium.make_vec(env_id, 4096)
    observation, info = envs.reset(seed=0)
    position = part(envs, observation, "valve_position")
    turn = (observation["desired_goal"] - observation["achieved_goal"])[:, 0]
    for values, low, high in (
        (position[:, 0], 1.18, 1.42),
        (position[:, 1], 0.63, 0.87),
        (observation["achieved_goal"], -np.pi, np.pi),
        (np.abs(turn), 0.5, np.pi),
    ):
        assert [values.min(), values.max()] == pytest.approx([low, high], abs=(high - low) / 200)
    assert (turn > 0).mean() == pytest.approx(0.5, abs=0.03)
    assert not info["is_success"].any()
    assert (info["is_grasped"] == (env_id == GRASPED)).all()
    assert ((info["contact_force"] > 0) == (env_id == GRASPED)).all()
    assert part(envs, observation, "gripper_position")[:, :2].std(axis=0).min() > 0.06


def test_no_episode_starts_solved_under_a_wide_tolerance():
    assert not gymnasium.make_vec(VALVE, 512, tolerance=1.5).reset(seed=0)[1]["is_success"].any()


def flick(envs, aimed=False):
    """Swipe past the valve's hub at full speed. Aimed, the swipe meets the handle's end squarely,
    the way that the goal lies; otherwise it goes along y, whatever the handle and the goal.
    """
    start = envs.reset(seed=0)[0]
    angle, side = start["achieved_goal"], np.sign(start["desired_goal"] - start["achieved_goal"])
    if not aimed:
        angle, side = np.zeros_like(angle), 1
    along = np.hstack([np.cos(angle), np.sin(angle), 0 * angle])
    across = side * np.hstack([-np.sin(angle), np.cos(angle), 0 * angle])
    tip = part(envs, start, "valve_position") + 0.045 * along
    wind_up, up = tip - 0.05 * across, (0, 0, 0.08)
    aims = iter([wind_up + up] * 12 + [wind_up] * 5 + [tip + 0.2 * across] * 33)

    def act(observation):
        move = (next(aims) - part(envs, observation, "gripper_position")) / 0.04
        return np.hstack([move, np.tile((-1, 0), (len(move), 1))])

    return act


@both_valves
@pytest.mark.parametrize("name", ["idle", "random", "spin", "flick"])
def test_mindless_policies_stay_under_three_percent(env_id, name):
    envs, rng = gymnasium.make_vec(env_id, 1000), np.random.default_rng(0)
    policies = {
        "idle": constant(0, 0, 0, 0, 0),
        "random": lambda _: rng.uniform(-1, 1, (1000, 5)),
        "spin": constant(0, 0, 0, -1, 1),
        "flick": flick(envs),
    }
    assert play(envs, policies[name])[2]["is_success"].mean() < 0.03


@both_valves
def test_aimed_flick_is_no_better_than_a_guess_at_the_size_of_the_turn(env_id):
    envs = gymnasium.make_vec(env_id, 1000)
    first, last, info = play(envs, flick(envs, aimed=True))
    assert np.median(np.abs(turned(first, last))) > 0.5
    assert info["is_success"].mean() < 0.2 / (np.pi - 0.5)


def test_valve_turns_only_by_contact():
    envs = gymnasium.make_vec(VALVE, 64)
    first, last, info = play(envs, constant(0, 0, 0, -1, 1))
    assert (turned(first, last) == 0).all()
    assert not info["contact_force"].any()


@pytest.mark.parametrize("sign", [1, -1])
def test_wrist_stops_at_270_degrees(sign):
    envs = gymnasium.make_vec(VALVE, 16)
    _, last, _ = play(envs, constant(0, 0, 0, 0, sign))
    assert part(envs, last, "gripper_yaw") == pytest.approx(sign * 1.5 * np.pi, abs=0.02)


def twist_stem(torque, **arguments):
    """The untouched valve's angle and speed after two seconds under a torque."""
    env = gymnasium.make(VALVE, **arguments)
    env.reset(seed=0, options={"valve_angle": 0})
    sim = env.unwrapped.batch.sim
    sim._batch.qfrc_applied[:, sim.model.joint(STEM).dofadr] = torque
    for _ in range(50):
        observation, *_ = env.step(np.zeros(5))
    return observation["achieved_goal"][0], part(env, observation, "valve_velocity")[0] / 0.04


@pytest.mark.parametrize("friction", [0.05, 0.5, 10, 300])
@pytest.mark.parametrize("damping", [0, 0.4, 20])
def test_valve_stays_put_under_the_breakaway_torque(friction, damping):
    assert abs(twist_stem(0.95 * friction, friction_torque=friction, damping=damping)[0]) < 0.003


@pytest.mark.parametrize(("friction", "damping"), [(0, 0.4), (0.5, 0.4), (10, 2), (2, 100)])
def test_speed_is_the_spare_torque_over_the_damping(friction, damping):
    _, speed = twist_stem(-friction - 1.5 * damping, friction_torque=friction, damping=damping)
    assert speed == pytest.approx(-1.5, rel=0.01)


@pytest.mark.parametrize("force_limit", [10, 200, 3000])
def test_arm_stalls_at_its_force_limit(force_limit):
    envs = gymnasium.make_vec(VALVE, 1, force_limit=force_limit, friction_torque=1e4)
    options = CENTRED | {"gripper_position": (1.3, 0.75, 0.6)}
    _, _, info = play(envs, constant(0, 0, -1, -1, 0), options=options)
    assert info["contact_force"] == pytest.approx(force_limit, rel=0.02)
    assert not info["is_grasped"].any()


@both_valves
def test_valve_too_stiff_for_the_arm_turns_only_for_a_stronger_one(env_id):
    weak, strong = (
        gymnasium.make_vec(env_id, 64, friction_torque=50, force_limit=force)
        for force in (200, 5000)
    )
    assert np.abs(turned(*play(weak, rlmanip.expert(weak))[:2])).max() < 0.02
    assert play(strong, rlmanip.expert(strong))[2]["is_success"].mean() > 0.9


@pytest.mark.parametrize(("length", "thickness"), [(0.06, 0.016), (0.12, 0.024), (0.3, 0.05)])
def test_handle_has_the_stated_size(length, thickness):
    envs = gymnasium.make_vec(VALVE, 128, handle_length=length, handle_thickness=thickness)
    _, last, info = play(envs, rlmanip.expert(envs))
    assert info["is_success"].mean() > 0.97
    gap = (
        np.median(part(envs, last, "finger_positions").sum(axis=1)) + 0.0018
    )  # shut, they leave this
    assert gap == pytest.approx(thickness, rel=0.15)  # the squeeze presses a little way in

    # Shut fingers, 27 mm wide, come down just inside and just outside the handle's tip.
    envs = gymnasium.make_vec(VALVE, 2, handle_length=length, handle_thickness=thickness)
    above = [(1.25 + length / 2 + 0.0135 + gap, 0.75, 0.6) for gap in (-0.008, 0.004)]
    envs.reset(options=CENTRED | {"valve_position": (1.25, 0.75, 0.53), "gripper_position": above})
    forces = [
        envs.step(np.tile((0, 0, -0.2, -1, 0), (2, 1)))[4]["contact_force"] for _ in range(11)
    ]
    assert np.any(forces, axis=0).tolist() == [True, False]


@both_valves
def test_options_keep_the_rest_of_the_start_consistent(env_id):
    envs = gymnasium.make_vec(env_id, 256)
    for options in ({"goal": 5.0}, {"valve_angle": [-6.0]}, {"valve_position": (1.2, 0.8, 0.53)}):
        first, _, info = play(envs, rlmanip.expert(envs), options=options)
        assert np.abs(first["desired_goal"] - first["achieved_goal"]).min() > 0.499
        assert info["is_success"].all()
        for name, value in options.items():
            got = first["desired_goal"] if name == "goal" else part(envs, first, name)
            np.testing.assert_allclose(got, np.broadcast_to(value, got.shape), atol=1e-6)


@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        *(("Valve", {"friction_torque": torque}) for torque in (8, 11, 14)),
        ("Valve", {"friction_torque": 20, "max_episode_steps": 200}),
        ("Valve", {"friction_torque": 2, "tolerance": 0.02}),
        ("Valve", {"friction_torque": 2, "force_limit": 40}),
        ("ValveGrasped", {"friction_torque": 8}),
        ("ValveRandomized", {"friction_torque": 4}),
        *(("ValveMultiTurn", {"friction_torque": torque}) for torque in (3, 7)),
    ],
    ids=str,
)
def test_expert_turns_a_stiff_valve(task, arguments):
    envs = gymnasium.make_vec(f"RLManip/Fetch{task}-v0", 200, **arguments)
    _, _, info = play(envs, rlmanip.expert(envs), seed=70_000, steps=envs.max_episode_steps)
    assert info["is_success"].mean() >= 0.95
