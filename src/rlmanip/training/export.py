"""A saved policy as an ONNX file."""

from gymnasium import spaces

from rlmanip.errors import UsageError, import_extra
from rlmanip.policy import Policy
from rlmanip.policy.layers import LayerPolicy
from rlmanip.policy.network import NetworkPolicy


def to_onnx(policy: Policy, observation_space: spaces.Space) -> bytes:
    """The file's bytes. Only a policy of format 1 needs torch for that."""
    if isinstance(policy, NetworkPolicy):
        return policy.graph
    if not isinstance(policy, LayerPolicy) or policy.is_table:
        raise UsageError("this policy is a table, and only networks are exported")
    return import_extra("rlmanip.training.old_policies", "train").to_onnx(policy, observation_space)
