"""What has become of the attributes of the stock Fetch v4 envs, which scripts read and set."""

# These work, under either name.
RENAMED = {
    "distance_threshold": "tolerance",
    "target_range": "goal_spread",
    "obj_range": "object_spread",
}

_OBSERVE = "read the observation by `observation_layout`"
_RESTORE = "use rlmanip.get_state and set_state, or reset(options=...)"
_SET_GOAL = 'set `goal`, use reset(options={"goal": ...}), or override the task\'s sample_start'

_ADVICE = {
    "model fullpath _model_names _env_setup": "edit the model in a subclass's build_scene",
    "data _utils": f"{_OBSERVE}; to change the state, {_RESTORE}",
    "generate_mujoco_observations _get_gripper_xpos": _OBSERVE,
    "_get_obs": "use the observation that reset or step gave, with `goal` as its desired_goal",
    "initial_qpos initial_qvel initial_time _reset_sim": _RESTORE,
    "target_in_the_air target_offset _sample_goal": _SET_GOAL,
    "_is_success": 'read info["is_success"], and set `tolerance`',
    "initial_gripper_xpos": 'read `task.arm.home`, or use reset(options={"gripper_position": ...})',
    "gripper_extra_height": 'use reset(options={"gripper_position": ...})',
    "height_offset": 'read `task.object_height`, or use reset(options={"object_position": ...})',
    "has_object": "read `task.object_body`, or choose another id",
    "block_gripper": "see `task.arm`, and override it in a subclass of the task",
    "_set_action _mujoco_step": "use step",
    "_step_callback": "do that in the step of a wrapper",
    "_render_callback": "define goal_marker in a subclass of the task",
    "_mujoco": "import mujoco",
    "n_substeps": 'a step lasts `dt`; pass physics="reference" for the 20 substeps of v4',
    "mujoco_renderer": "use render, with render_mode, camera_name, width and height",
    "default_camera_config": "use camera_name",
}
# These are refused, with what to do instead.
REPLACED = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
