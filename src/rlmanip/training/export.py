"""A saved policy as an ONNX file."""

from gymnasium import spaces

from rlmanip.errors import UsageError, import_extra
from rlmanip.policy import Policy
from rlmanip.policy.base import METADATA_KEY
from rlmanip.policy.layers import LayerPolicy
from rlmanip.policy.network import NetworkPolicy


def to_onnx(policy: Policy, observation_space: spaces.Space) -> bytes:
    """The file's bytes. Only a policy of format 1 needs torch for that."""
    if isinstance(policy, NetworkPolicy):
        return _with_present_setting(policy)
    if not isinstance(policy, LayerPolicy) or policy.is_table:
        raise UsageError("this policy is a table, and only networks are exported")
    return import_extra("rlmanip.training.old_policies", "train").to_onnx(policy, observation_space)


def _with_present_setting(policy: NetworkPolicy) -> bytes:
    """The graph's metadata names the env that commands make for it."""
    if NetworkPolicy(policy.graph).setting == policy.setting:
        return policy.graph
    onnx = import_extra("onnx", "train")
    model = onnx.load_from_string(policy.graph)
    onnx.helper.set_model_props(model, {METADATA_KEY: policy.description})
    return model.SerializeToString()
