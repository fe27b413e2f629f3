"""What has become of the attributes of the stock Fetch v4 envs, which scripts read and set."""

# These work, under either name.
RENAMED = {
    "distance_threshold": "tolerance",
    "target_range": "goal_spread",
    "obj_range": "object_spread",
}

_SCENE = "subclass the task, and edit the model in its build_scene"
_STATE = "use rlmanip.get_state and set_state, or reset(options=...)"
_GOALS = 'set `goal`, use reset(options={"goal": ...}), or override the task\'s sample_start'
_ARM = "see `task.arm`, and override it in a subclass of the task"

# These are refused, with what to do instead.
REPLACED = {
    "model": _SCENE,
    "fullpath": _SCENE,
    "_model_names": _SCENE,
    "_env_setup": _SCENE,
    "data": f"read the observation by `observation_layout`; to change the state, {_STATE}",
    "generate_mujoco_observations": "read the observation by `observation_layout`",
    "_utils": f"read the observation by `observation_layout`; to change the state, {_STATE}",
    "_get_obs": "use the observation that reset or step gave, with `goal` as its desired_goal",
    "initial_qpos": _STATE,
    "initial_qvel": _STATE,
    "initial_time": _STATE,
    "_reset_sim": _STATE,
    "target_in_the_air": _GOALS,
    "target_offset": _GOALS,
    "_sample_goal": _GOALS,
    "_is_success": 'read info["is_success"], and set `tolerance`',
    "initial_gripper_xpos": 'read `task.arm.home`, or use reset(options={"gripper_position": ...})',
    "gripper_extra_height": 'use reset(options={"gripper_position": ...})',
    "height_offset": 'read `task.object_height`, or use reset(options={"object_position": ...})',
    "has_object": "read `task.object_body`, or choose another id",
    "block_gripper": _ARM,
    "_set_action": "use step",
    "_mujoco_step": "use step",
    "_step_callback": "do that in the step of a wrapper",
    "_render_callback": "define goal_marker in a subclass of the task",
    "_get_gripper_xpos": "read the observation by `observation_layout`",
    "_mujoco": "import mujoco",
    "n_substeps": 'a step lasts `dt`; pass physics="reference" for the 20 substeps of v4',
    "mujoco_renderer": "use render, with render_mode, camera_name, width and height",
    "default_camera_config": "use camera_name",
}
