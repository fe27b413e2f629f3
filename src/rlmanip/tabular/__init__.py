"""What the tabular scripts import beside `rlmanip.training`. None of it needs torch."""

from rlmanip.tabular.flags import check_grid_flags, list_aids
from rlmanip.tabular.grid import Grid
from rlmanip.tabular.spaces import ActionsFromZero, Inputs, describe_inputs, measure_ranges
from rlmanip.tabular.tables import TablePolicy, table_shape, times_seen
from rlmanip.training.transition_model import Model

__all__ = [
    "ActionsFromZero",
    "Grid",
    "Inputs",
    "Model",
    "TablePolicy",
    "check_grid_flags",
    "describe_inputs",
    "list_aids",
    "measure_ranges",
    "table_shape",
    "times_seen",
]
